"""Catalogue rows as TF-IDF vectors of unit length."""

from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from endcap.arrays import Array, Floats
from endcap.compute import even_blocks
from endcap.data.attributes import ItemAttributes
from endcap.data.long_arrays import counts_of
from endcap.data.ragged import Weighted
from endcap.kernels.rows import group_order, sum_decayed
from endcap.models.features.fields import FeatureColumn, FeatureSettings, fields_of
from endcap.models.features.words import packed, unpacked
from endcap.models.sparse import row_sums
from endcap.models.table import strongest

_ROWS_AT_ONCE = 2**14
_TERMS_PER_FIELD = 48  # of a long description, the most telling
# Encoding a large catalogue takes longer than fitting a factor model, and each of those needs it.
_features: WeakKeyDictionary[ItemAttributes, dict[str, tuple[Weighted, int]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Encoder:
    """What was learned from one catalogue, to encode rows that come later."""

    fields: list[FeatureColumn]
    language: str
    vocabulary: pl.Enum
    idf: Floats

    @classmethod
    def fitted(cls, frame: pl.DataFrame, settings: FeatureSettings) -> tuple[Self, Weighted]:
        """An encoder, and the frame's own rows."""
        fields = fields_of(frame, settings)
        terms = [field.terms(frame[field.column], settings.language) for field in fields]
        names = pl.concat([pl.Series(dtype=pl.String), *(each["term"].unique() for each in terms)])
        vocabulary = pl.Enum(names.unique().sort())
        counts = [
            _counts(terms.pop(0), vocabulary, frame.height) for _ in fields
        ]  # the text is freed as it goes
        holders = counts_of(_sum(counts, frame.height).items, names.n_unique())
        # The floor lets a term that every product has still count in a catalogue of two.
        idf = (np.log((frame.height + 1) / holders) + 0.1).astype(np.float32)
        encoder = cls(fields, settings.language, vocabulary, idf)
        return encoder, encoder._rows(fields, counts, frame.height)

    def encode(self, frame: pl.DataFrame) -> Weighted:
        """Absent columns read as blank, and terms that training never saw are skipped."""
        fields = [field for field in self.fields if field.column in frame.columns]
        terms = [field.terms(frame[field.column], self.language) for field in fields]
        return self._rows(
            fields, [_counts(each, self.vocabulary, frame.height) for each in terms], frame.height
        )

    def _rows(self, fields: list[FeatureColumn], counts: list[Weighted], rows: int) -> Weighted:
        blocks = []
        for field, block in zip(fields, counts, strict=True):
            amounts = 1 + np.log(block.weights) if field.kind == "text" else block.weights
            block = strongest(replace(block, weights=amounts * self.idf[block.items]), _TERMS_PER_FIELD)
            # A field weighs as much as its rarest term, however long it is.
            rarest = np.zeros(rows, np.float32)
            np.maximum.at(rarest, block.rows, self.idf[block.items])
            blocks.append(_of_length(block, rarest * np.float32(field.weight)))
        return _of_length(_sum(blocks, rows), np.ones(rows, np.float32))

    def arrays(self) -> dict[str, Array]:
        return {
            "fields": packed([field.model_dump_json() for field in self.fields]),
            "vocabulary": packed(self.vocabulary.categories.to_list()),
            "idf": self.idf,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], language: str) -> Self:
        fields = [FeatureColumn.model_validate_json(text) for text in unpacked(arrays["fields"])]
        return cls(fields, language, pl.Enum(unpacked(arrays["vocabulary"])), arrays["idf"])


def _counts(terms: pl.DataFrame, vocabulary: pl.Enum, rows: int) -> Weighted:
    code = pl.col("term").cast(vocabulary, strict=False).to_physical()
    known = terms.select(pl.col("row").cast(pl.Int32), code.cast(pl.Int32), pl.col("amount").cast(pl.Float32))
    owners, codes, amounts = (column.to_numpy(writable=True) for column in known.drop_nulls())
    offsets, order = group_order(owners, rows)
    return _sum([Weighted(offsets, codes[order], amounts[order])], rows)


def _sum(blocks: list[Weighted], rows: int) -> Weighted:
    """Each row's distinct terms, with their weights added."""

    def between(start: int, stop: int) -> Weighted:
        joined = Weighted(
            np.zeros(stop - start + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
        )
        for block in blocks:
            joined = joined.followed_by(block.between(start, stop))
        return Weighted(*sum_decayed(*joined.arrays, np.empty(0), 0.0, 0.0))

    return Weighted.stacked([between(*run) for run in even_blocks(rows, _ROWS_AT_ONCE) or [(0, 0)]])


def _of_length(block: Weighted, lengths: Floats) -> Weighted:
    scale = lengths / np.maximum(np.sqrt(row_sums(block, np.square(block.weights))), 1e-20)
    return replace(block, weights=block.weights * scale.astype(np.float32).repeat(block.lengths))


def item_features(catalogue: ItemAttributes, settings: FeatureSettings | None = None) -> tuple[Weighted, int]:
    """Each product's terms, in a row of unit length (empty if all is blank); and how many terms there are.

    Callers share them: do not write.
    """
    settings = settings or FeatureSettings()
    known, key = _features.setdefault(catalogue, {}), settings.model_dump_json()
    if key not in known:
        encoder, rows = Encoder.fitted(catalogue.frame, settings)
        known[key] = rows, len(encoder.idf)
    return known[key]
