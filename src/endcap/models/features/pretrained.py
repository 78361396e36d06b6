"""Pretrained text and image models, run by ONNX Runtime from a folder or from the Hugging Face hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from endcap import compute, progress
from endcap.arrays import Floats
from endcap.errors import ConfigError, DataError, ModelError

try:
    import onnxruntime
    import tokenizers
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError
    from PIL import Image, ImageOps
except ImportError as error:
    raise ConfigError(
        f"Pretrained embeddings need {error.name}. Install it with: pip install 'endcap[embeddings]'"
    ) from error

_PUBLISHERS = ("sentence-transformers", "Xenova")  # where a bare name is sought
_BATCH = 32
_MOST_TOKENS = 128
_POOLED_OUTPUTS = ("sentence_embedding", "text_embeds", "image_embeds")
_PICTURE_TYPES = (".jpg", ".jpeg", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff")
_IMAGENET: dict[str, Any] = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


def text_vectors(texts: list[str], model: str) -> Floats:
    """Zero for a blank text."""
    session, tokenizer = _session(model, compute.thread_count()), _tokenizer(model)
    first_token = _settings(model, "1_Pooling/config.json").get("pooling_mode_cls_token")
    distinct = sorted(set(texts) - {""}, key=lambda text: (len(text), text))  # like lengths need no padding
    vectors: dict[str, Floats] = {}
    for start, stop in compute.even_blocks(len(distinct), _BATCH):
        progress.report(f"Embedding texts: {start:,} of {len(distinct):,}")
        encoded = tokenizer.encode_batch(
            distinct[start:stop], padding=tokenizers.Padding(), truncation=tokenizers.Truncation(_MOST_TOKENS)
        )
        mask = np.array([each.attention_mask for each in encoded], np.int64)
        ids = np.array([each.ids for each in encoded], np.int64)
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        with _blaming(model):
            output = _run(session, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})
        if output.ndim == 3:
            output = output[:, 0] if first_token else (output * mask[:, :, None]).sum(axis=1)
        vectors.update(zip(distinct[start:stop], output, strict=True))
    return _in_order(texts, vectors)


def pictures_of(frame: pl.DataFrame, folder: str) -> list[Path | None]:
    """Each product's file: the one named after its id, or else as the end of its image_url. Nothing is fetched."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise ConfigError(
            f"The image_folder {folder!r} is not a folder. Name the one that holds the pictures."
        )
    files = sorted(path for path in root.rglob("[!.]*") if path.suffix.lower() in _PICTURE_TYPES)
    by_id, by_name = {path.stem: path for path in files}, {path.name: path for path in files}
    ids, urls = (
        frame[column].cast(pl.String).fill_null("") if column in frame.columns else [""] * frame.height
        for column in ("item_id", "image_url")
    )
    return [
        by_id.get(item) or by_name.get(unquote(url.partition("?")[0].rpartition("/")[2]))
        for item, url in zip(ids, urls, strict=True)
    ]


def image_vectors(pictures: list[Path | None], model: str) -> Floats:
    """Zero where there is no picture."""
    session = _session(model, compute.thread_count())
    settings: dict[str, Any] = _IMAGENET | _settings(model, "preprocessor_config.json")
    wanted = session.get_inputs()[0]
    size = settings.get("crop_size") or settings.get("size") or 224
    side = wanted.shape[-1] if isinstance(wanted.shape[-1], int) else size
    side = side if isinstance(side, int) else min(side.values())
    distinct = sorted({path for path in pictures if path})
    vectors: dict[Path, Floats] = {}
    for start, stop in compute.even_blocks(len(distinct), 1 if wanted.shape[0] == 1 else _BATCH):
        progress.report(f"Embedding pictures: {start:,} of {len(distinct):,}")
        pixels = np.array(compute.run(lambda path: _pixels(path, side), distinct[start:stop]))
        pixels = (pixels / 255 - settings["image_mean"]) / settings["image_std"]
        with _blaming(model):
            output = _run(session, {wanted.name: pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")})
        # A transformer sums a picture up in its first token; a convolutional network gives a map.
        output = output[:, 0] if output.ndim == 3 else output.reshape(*output.shape[:2], -1).mean(axis=2)
        vectors.update(zip(distinct[start:stop], output, strict=True))
    return _in_order(pictures, vectors)


def _pixels(path: Path, side: int) -> Any:
    """The whole picture, upright and on white, as product photographs are shown."""
    try:
        with Image.open(path) as picture:
            picture.draft("RGB", (side, side))
            square = ImageOps.pad(ImageOps.exif_transpose(picture).convert("RGBA"), (side, side), color=0)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise DataError(f"The picture {path} cannot be read ({error}). Replace or remove it.") from error
    return np.asarray(Image.alpha_composite(Image.new("RGBA", square.size, "white"), square))[:, :, :3]


def _in_order(keys: list[Any], vectors: dict[Any, Floats]) -> Floats:
    blank = np.zeros(len(next(iter(vectors.values()), ())), np.float32)
    return np.array([vectors.get(key, blank) for key in keys], np.float32).reshape(len(keys), len(blank))


def _run(session: Any, inputs: dict[str, Any]) -> Floats:
    names = [output.name for output in session.get_outputs()]
    output: Floats = session.run([next((n for n in _POOLED_OUTPUTS if n in names), names[0])], inputs)[0]
    return output


@contextmanager
def _blaming(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise ModelError(
            f"The embedding model {model!r} cannot be run ({type(error).__name__}: {error}). "
            "Use the ONNX export of a text encoder for text_model, and of an image encoder for image_model."
        ) from error


@lru_cache(maxsize=2)
def _session(model: str, threads: int) -> Any:
    path = _required(model, "onnx/model.onnx", "model.onnx", "onnx/vision_model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with _blaming(model):
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@lru_cache(maxsize=2)
def _tokenizer(model: str) -> Any:
    path = _required(model, "tokenizer.json")
    with _blaming(model):
        return tokenizers.Tokenizer.from_file(path).compile()


@lru_cache(maxsize=4)
def _settings(model: str, name: str) -> dict[str, Any]:
    path = _find(model, name)
    with _blaming(model):
        return dict(json.loads(path.read_bytes())) if path else {}


def _required(model: str, *names: str) -> Path:
    for name in names:
        if path := _find(model, name):
            return path
    raise ModelError(
        f"There is no {names[0]} in {model!r}, as a folder or on the Hugging Face hub. Check the name "
        "and the connection, and use an ONNX export such as 'Xenova/all-MiniLM-L6-v2'."
    )


def _find(model: str, name: str) -> Path | None:
    folder = Path(model).expanduser()
    if folder.exists() or folder.is_absolute() or model.startswith("."):
        return folder / name if (folder / name).is_file() else None
    for repository in [model] if "/" in model else [f"{publisher}/{model}" for publisher in _PUBLISHERS]:
        with suppress(OSError, ValueError, EntryNotFoundError):
            return Path(hf_hub_download(repository, name))
    return None
