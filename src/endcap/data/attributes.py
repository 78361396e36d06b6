"""Attributes of products or customers, as arrays that a request can read without a data frame."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import orjson
import polars as pl

from endcap.arrays import Floats, Indices
from endcap.compute import by_path
from endcap.data.packed import Packed, PackedFrame, columns_of, unpacked
from endcap.data.text_arrays import TextColumn
from endcap.times import epoch_seconds


class Labels(NamedTuple):
    codes: Indices  # -1 where blank
    names: list[str]


class Attributes:
    """One row for each index of an `IdMap`. A column that is absent reads as blank."""

    frame = PackedFrame("frame")

    def __init__(self, frame: pl.DataFrame | Packed) -> None:
        self.frame, self.columns = frame, columns_of(frame)
        self._given, self._columns = frame, frozenset(self.columns)
        self.awaited: list[str] = []  # columns that live changes have brought, and the next training will
        self._labels: dict[str, Labels] = {}
        self._numbers: dict[str, Floats] = {}
        self._values: dict[str, list[Any]] = {}

    def __len__(self) -> int:
        return self.frame.height

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def release(self) -> None:
        """Go back to the packed form, if it came in one, until the frame is next read."""
        self.frame = self._given

    def column(self, name: str) -> pl.Series:
        return self.frame[name] if name in self else pl.repeat(None, len(self), dtype=pl.String, eager=True)

    def values(self, name: str) -> list[Any]:
        if name not in self._values:
            self._values[name] = self.column(name).to_list()
        return self._values[name]

    def value(self, name: str, row: int) -> Any:
        return self.values(name)[row]

    def row(self, row: int) -> dict[str, Any]:
        return self.frame.row(row, named=True)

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


class MappedAttributes(Attributes):
    """Those of many customers, in files that all workers share. `value` keeps nothing in this process."""

    def __init__(self, packed: Packed, cells: Mapping[str, TextColumn]) -> None:
        """`cells` are `as_cells` of each column."""
        super().__init__(packed)
        self.cells = cells

    @property
    def frame(self) -> pl.DataFrame:
        """Unpacked at each use."""
        return unpacked(self._packed)

    @frame.setter  # type: ignore[override]
    def frame(self, packed: Packed) -> None:
        self._packed = packed

    def __getstate__(self) -> dict[str, Any]:
        return by_path(vars(self))

    def __len__(self) -> int:
        return len(self.cells[self.columns[0]])

    def value(self, name: str, row: int) -> Any:
        """A time comes as seconds since 1970."""
        cell = self.cells[name][row] if name in self else None
        return cell and orjson.loads(cell)[""]

    def row(self, row: int) -> dict[str, Any]:
        return pl.scan_parquet(self._packed.tobytes()).slice(row, 1).collect().row(0, named=True)


def as_cells(values: pl.Series) -> TextColumn:
    """Return each value as JSON."""
    if values.dtype in (pl.Date, pl.Datetime):
        values = epoch_seconds(values)
    elif values.dtype.is_decimal() or values.dtype.is_float():
        values = values.cast(pl.Float64)
    cells = pl.when(pl.first().is_not_null()).then(pl.struct(pl.first().alias("")).struct.json_encode())
    return TextColumn.of(values.to_frame("value").select(cells).to_series())


class ItemAttributes(Attributes):
    """The products, with the standard item columns."""

    @cached_property
    def titles(self) -> list[str]:
        """A product with no title goes by its id."""
        return self.column("title").fill_null(self.frame["item_id"]).to_list()
