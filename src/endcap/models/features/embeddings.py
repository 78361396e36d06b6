"""Dense vectors for products: from a text model, an image model, or a column of the shop's own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field, model_validator

from endcap.arrays import Array, Floats
from endcap.errors import DataError
from endcap.models.factors import unit
from endcap.models.features.fields import as_text, require_columns
from endcap.models.features.words import without_markup
from endcap.options import Options

_TEXT_COLUMNS = ("title", "brand", "category", "tags", "description")


def _absolute(name: object) -> object:
    """A service that embeds a new product may run from another working folder."""
    if name and isinstance(name, str | Path) and (folder := Path(name).expanduser()).is_dir():
        return str(folder.absolute())
    return str(name) if isinstance(name, Path) else name


ModelName = Annotated[str | None, BeforeValidator(_absolute)]  # on the Hugging Face hub, or a folder


class EmbeddingSettings(Options):
    text_model: ModelName = None
    image_model: ModelName = None
    image_folder: Annotated[str | None, BeforeValidator(_absolute)] = None
    vector_column: str | None = None
    embedding_share: Annotated[float, Field(gt=0, le=1)] = 0.5  # of a similarity; terms make up the rest
    dimensions: Annotated[int, Field(ge=2, le=4096)] = 128  # kept of each embedding

    @model_validator(mode="after")
    def _pictures_need_both(self) -> Self:
        if bool(self.image_model) != bool(self.image_folder):
            raise ValueError("Image embeddings need both image_model and image_folder")
        return self

    @property
    def has_embeddings(self) -> bool:
        return bool(self.text_model or self.image_model or self.vector_column)


def learn_embeddings(frame: pl.DataFrame, settings: EmbeddingSettings) -> tuple[dict[str, Array], Floats]:
    """The arrays that `embed` needs later, and a unit vector for each row (zero where it has none)."""
    require_columns(frame, [settings.vector_column] if settings.vector_column else [], "catalogue")
    arrays: dict[str, Array] = {}
    parts = []
    for source, raw in _raw(frame, settings):
        present = raw[raw.any(axis=1)]
        if not len(present):
            raise DataError(f"No product has {_MISSING[source]}")
        # Pretrained vectors all lean one way, which makes any two look alike until their mean is taken off.
        mean = present.mean(axis=0) if source != "own" and len(present) > 2 else np.zeros_like(raw[0])
        axes = np.eye(raw.shape[1], dtype=np.float32)
        if raw.shape[1] > settings.dimensions:
            present -= mean
            axes = np.linalg.eigh(present.T @ present)[1][:, -settings.dimensions :].copy()
        arrays |= {f"{source}_mean": mean, f"{source}_axes": axes}
        parts.append(_projected(raw, source, arrays))
    return arrays, _joined(parts, frame.height)


def embed(frame: pl.DataFrame, settings: EmbeddingSettings, arrays: dict[str, Array]) -> Floats:
    return _joined([_projected(raw, source, arrays) for source, raw in _raw(frame, settings)], frame.height)


_MISSING = {
    "text": "a title or description for text_model to read. Add them to the catalogue.",
    "image": "a picture in image_folder. Name each file after its item_id, or as in its image_url.",
    "own": "a vector in vector_column. Fill it with lists of numbers, such as [0.1, 0.7].",
}


def _raw(frame: pl.DataFrame, settings: EmbeddingSettings) -> Iterator[tuple[str, Floats]]:
    if settings.text_model:
        from endcap.models.features.pretrained import text_vectors

        yield "text", unit(text_vectors(_sentences(frame), settings.text_model))
    if settings.image_model and settings.image_folder:
        from endcap.models.features.pretrained import image_vectors, pictures_of

        yield "image", unit(image_vectors(pictures_of(frame, settings.image_folder), settings.image_model))
    if settings.vector_column:
        yield "own", unit(_own_vectors(frame, settings.vector_column))


def _sentences(frame: pl.DataFrame) -> list[str]:
    texts = [without_markup(as_text(frame[column])) for column in _TEXT_COLUMNS if column in frame.columns]
    if not texts:
        return [""] * frame.height
    return (
        pl.select(pl.concat_str(texts, separator=". ", ignore_nulls=True).str.strip_chars(". "))
        .to_series()
        .to_list()
    )


def _own_vectors(frame: pl.DataFrame, column: str) -> Floats:
    if column not in frame.columns or frame[column].null_count() == frame.height:
        return np.zeros((frame.height, 0), np.float32)
    values = frame[column]
    if not values.dtype.is_nested():
        values = values.cast(pl.String).str.extract_all(r"[^\s,;|\[\]()]+")
    values = values.cast(pl.List(pl.Float32), strict=False)
    lengths = values.list.len().fill_null(0).to_numpy()
    filled = lengths > 0
    width = int(np.bincount(lengths[filled], minlength=1).argmax())
    vectors = np.zeros((frame.height, width), np.float32)
    if usual := np.flatnonzero(filled & (lengths == width)).tolist():
        vectors[usual] = values.gather(usual).explode().to_numpy().reshape(-1, width)
    if len(bad := np.flatnonzero((filled & (lengths != width)) | ~np.isfinite(vectors).all(axis=1))):
        which = repr(frame["item_id"][int(bad[0])]) if "item_id" in frame.columns else f"in row {bad[0] + 1}"
        raise DataError(
            f"The {column!r} of the product {which} is not {width} finite numbers. Correct it or leave it blank."
        )
    return vectors


def _projected(raw: Floats, source: str, arrays: dict[str, Array]) -> Floats:
    mean, axes = arrays[f"{source}_mean"], arrays[f"{source}_axes"]
    if not raw.any():
        return np.zeros((len(raw), axes.shape[1]), np.float32)
    if raw.shape[1] != len(mean):
        raise DataError(
            f"These vectors have {raw.shape[1]} numbers, and training had {len(mean)}. Train again."
        )
    return unit((raw - mean) @ axes * raw.any(axis=1, keepdims=True))


def _joined(parts: list[Floats], rows: int) -> Floats:
    return unit(np.concatenate([np.zeros((rows, 0), np.float32), *parts], axis=1))
