"""Catalogue rows as TF-IDF vectors of unit length."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.data.catalogue import Catalogue
from endcap.data.ragged import Weighted
from endcap.models.features.fields import FeatureSettings, Field, fields_of
from endcap.models.features.words import packed, unpacked

_TERMS_PER_FIELD = 48  # of a long description, the most telling


@dataclass(frozen=True, eq=False)
class Encoder:
    """What was learned from one catalogue, to encode rows that come later."""

    fields: list[Field]
    language: str
    vocabulary: pl.DataFrame  # `term`, its `code` and its `idf`

    @classmethod
    def fitted(cls, frame: pl.DataFrame, settings: FeatureSettings) -> tuple[Self, Weighted]:
        """An encoder, and the frame's own rows."""
        fields = fields_of(frame, settings)
        terms = _terms(frame, fields, settings.language)
        holders = terms.group_by("term").agg(pl.col("row").n_unique()).sort("term").with_row_index("code")
        # The floor lets a term that every product has still count in a catalogue of two.
        idf = ((frame.height + 1) / pl.col("row")).log() + 0.1
        vocabulary = holders.select("term", "code", idf=idf.cast(pl.Float32))
        encoder = cls(fields, settings.language, vocabulary)
        return encoder, encoder._rows(terms, frame.height)

    def encode(self, frame: pl.DataFrame) -> Weighted:
        """Absent columns read as blank, and terms that training never saw are skipped."""
        return self._rows(_terms(frame, self.fields, self.language), frame.height)

    def _rows(self, terms: pl.DataFrame, count: int) -> Weighted:
        value, field = pl.col("value"), ("row", "field")
        # A field weighs as much as its rarest term, however long it is.
        scale = (pl.col("idf").max() / value.pow(2).sum().sqrt()).over(field)
        cells = (
            terms.join(self.vocabulary, on="term")
            .select(*field, "code", "idf", "weight", value=pl.col("amount") * pl.col("idf"))
            .sort(*field, "value", "code", descending=[False, False, True, False])
            .filter(pl.int_range(pl.len()).over(field) < _TERMS_PER_FIELD)
            .with_columns(value * scale * pl.col("weight"))
            .group_by("row", "code")
            .agg(value.sum())
            .sort("row", "value", "code", descending=[False, True, False])
            .with_columns(value / value.pow(2).sum().sqrt().over("row"))
        )
        return Weighted(
            np.append(0, np.bincount(cells["row"].to_numpy(), minlength=count).cumsum()),
            cells["code"].cast(pl.Int32).to_numpy(writable=True),
            cells["value"].cast(pl.Float32).to_numpy(writable=True),
        )

    def arrays(self) -> dict[str, Array]:
        return {
            "fields": packed([field.model_dump_json() for field in self.fields]),
            "vocabulary": packed(self.vocabulary["term"].to_list()),
            "idf": self.vocabulary["idf"].to_numpy(writable=True),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], language: str) -> Self:
        terms = pl.Series(unpacked(arrays["vocabulary"]), dtype=pl.String)
        vocabulary = pl.DataFrame({"term": terms, "idf": np.asarray(arrays["idf"])}).with_row_index("code")
        return cls(
            [Field.model_validate_json(text) for text in unpacked(arrays["fields"])], language, vocabulary
        )


def _terms(frame: pl.DataFrame, fields: list[Field], language: str) -> pl.DataFrame:
    schema = {
        "row": pl.UInt32,
        "term": pl.String,
        "amount": pl.Float64,
        "field": pl.Int32,
        "weight": pl.Float64,
    }
    found = [
        field.terms(frame[field.column], language).with_columns(field=at, weight=field.weight)
        for at, field in enumerate(fields)
        if field.column in frame.columns
    ]
    return pl.concat([pl.DataFrame(schema=schema), *found], how="vertical_relaxed")


def item_features(catalogue: Catalogue, settings: FeatureSettings | None = None) -> tuple[Weighted, int]:
    """Each product's terms, heaviest first, in a row of unit length (empty if all is blank); and the term count."""
    encoder, rows = Encoder.fitted(catalogue.frame, settings or FeatureSettings())
    return rows, encoder.vocabulary.height
