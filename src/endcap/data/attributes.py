"""Attributes of products or customers, as arrays that a request can read without a data frame."""

from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from endcap.arrays import Floats, Indices
from endcap.data.packed import PackedFrame


class Labels(NamedTuple):
    codes: Indices  # -1 where blank
    names: list[str]


class Attributes:
    """One row for each index of an `IdMap`. A column that is absent reads as blank."""

    frame = PackedFrame("frame")

    def __init__(self, frame: pl.DataFrame | bytes) -> None:
        self.frame = frame
        self.columns = list(pl.read_parquet_schema(frame)) if isinstance(frame, bytes) else frame.columns
        self._columns = frozenset(self.columns)
        self.awaited: list[str] = []  # columns that live changes have brought, and the next training will
        self._labels: dict[str, Labels] = {}
        self._numbers: dict[str, Floats] = {}
        self._values: dict[str, list[Any]] = {}

    def __len__(self) -> int:
        return self.frame.height

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def column(self, name: str) -> pl.Series:
        return self.frame[name] if name in self else pl.repeat(None, len(self), dtype=pl.String, eager=True)

    def values(self, name: str) -> list[Any]:
        if name not in self._values:
            self._values[name] = self.column(name).to_list()
        return self._values[name]

    def numbers(self, name: str) -> Floats:
        """NaN where blank."""
        if name not in self._numbers:
            self._numbers[name] = self.column(name).cast(pl.Float32, strict=False).to_numpy(writable=True)
        return self._numbers[name]

    def labels(self, name: str) -> Labels:
        if name not in self._labels:
            text = self.column(name).cast(pl.String)
            codes = (text.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy(writable=True)
            self._labels[name] = Labels(codes, text.drop_nulls().unique().sort().to_list())
        return self._labels[name]


class ItemAttributes(Attributes):
    """The products, with the standard item columns."""

    @cached_property
    def titles(self) -> list[str]:
        """A product with no title goes by its id."""
        return self.column("title").fill_null(self.frame["item_id"]).to_list()
