"""Immutable columns and look-ups that are cheap to change: a large shared base, under a small private patch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Generic, TypeVar, overload

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Mask
from endcap.catalogue.changes import Stamp
from endcap.catalogue.fields import Value, Values
from endcap.times import epoch_seconds

Key = TypeVar("Key")
Found = TypeVar("Found")

# Each change copies the patch, and a full patch is folded into a new base: this keeps both costs small.
_LARGEST_PATCH = 2048
_ROWS_UNINTERRUPTED = 8192  # converted in one call, which keeps the GIL from requests for a millisecond
_FEW_ROWS = 256  # up to here a Python loop is quicker than a new base


class Base:
    """A field's values at the last snapshot, and who wrote each."""

    def __init__(
        self,
        values: pl.Series,
        stamp_codes: Indices,
        stamps: tuple[Stamp | None, ...],
        read_again: Callable[[], pl.Series] | None = None,
    ) -> None:
        self.values, self.stamp_codes = values, stamp_codes  # into `stamps`
        self.stamps = stamps  # None for a row that was never written
        self._read_again = read_again

    @staticmethod
    def of(values: pl.Series, stamp: Stamp | None) -> "Base":
        return Base(values, np.zeros(len(values), np.int32), (stamp,))

    @cached_property
    def values(self) -> pl.Series:
        assert self._read_again  # or they would never have been released
        return self._read_again()

    @cached_property
    def listed(self) -> list[Value]:
        values, size = self.values, _ROWS_UNINTERRUPTED
        return [each for start in range(0, len(values), size) for each in values.slice(start, size).to_list()]

    def release(self) -> None:
        """Let go of values that a file has, until they are next read."""
        if self._read_again:
            vars(self).pop("values", None)


@dataclass(frozen=True, eq=False)
class Field:
    """One field of every product, or of every variant, with each value's stamp. Rows past the end are blank."""

    base: Base
    patch: Mapping[int, tuple[Value, Stamp | None]] = field(default_factory=dict)

    @staticmethod
    def blank(dtype: pl.DataType) -> "Field":
        return Field(Base.of(pl.Series(dtype=dtype), None))

    @cached_property
    def dtype(self) -> pl.DataType:
        return self.base.values.dtype

    @cached_property
    def has_values(self) -> bool:
        return self.base.values.count() > 0 or any(value is not None for value, _ in self.patch.values())

    def at(self, row: int) -> Value:
        if row in self.patch:
            return self.patch[row][0]
        if row >= len(self.base.stamp_codes):
            return None
        value = self.base.values.item(row)
        return value.to_list() if isinstance(value, pl.Series) else value

    def stamp_at(self, row: int) -> Stamp | None:
        if row in self.patch:
            return self.patch[row][1]
        codes = self.base.stamp_codes
        return self.base.stamps[codes[row]] if row < len(codes) else None

    def series(self, rows: Indices | int) -> pl.Series:
        """The values of some rows, or of the first so many."""
        if not isinstance(rows, int):
            return pl.Series([self.at(row) for row in rows.tolist()], dtype=self.dtype)
        return self.folded(rows).values

    def numbers(self, rows: Indices | int, words: Sequence[str] = ()) -> Array:
        """`series` as float64, NaN where blank: a time in seconds, and a text as its place among `words`."""
        if not isinstance(rows, int):
            return np.array([_number(self.at(row), words) for row in rows.tolist()], np.float64)
        values = self.series(rows)
        if words:
            values = values.cast(pl.Enum(words)).to_physical()
        elif values.dtype == pl.Datetime:
            values = epoch_seconds(values)
        return values.cast(pl.Float64).to_numpy()

    def is_filled(self, rows: Indices | int) -> Mask:
        if isinstance(rows, int):
            return self.series(rows).is_not_null().to_numpy()
        return np.array([self.at(row) is not None for row in rows.tolist()], np.bool_)

    def stamped(self, rows: Indices) -> tuple[Indices, tuple[Stamp | None, ...]]:
        """For each row, the place of its stamp among the second result."""
        if len(rows) <= _FEW_ROWS:
            return np.arange(len(rows), dtype=np.int32), tuple(map(self.stamp_at, rows.tolist()))
        base = self.folded(int(rows.max()) + 1)
        return base.stamp_codes[rows], base.stamps

    def newer_than(self, rows: Indices, moment: float) -> Mask:
        codes, stamps = self.stamped(rows)
        return np.array([each is not None and each.as_of > moment for each in stamps], np.bool_)[codes]

    def unwritten(self, rows: Indices) -> Mask:
        codes, stamps = self.stamped(rows)
        return np.array([each is None for each in stamps], np.bool_)[codes]

    def written(self, rows: Indices, values: Values, stamp: Stamp | None) -> tuple["Field", bool]:
        """The field with these values, which are of its type, and whether any of them may differ from before."""
        if len(rows) > _FEW_ROWS:
            news = Base.of(pl.Series(values, dtype=self.dtype), stamp)
            return Field(_overwritten(self.folded(0, whole=True), rows, news)), True
        pairs = list(
            zip(rows.tolist(), values.to_list() if isinstance(values, pl.Series) else values, strict=True)
        )
        differs = any(self.at(row) != value for row, value in pairs)
        after = Field(self.base, {**self.patch, **{row: (value, stamp) for row, value in pairs}})
        vars(after)["has_values"] = self.has_values or any(value is not None for _, value in pairs)
        return (Field(after.folded(0, whole=True)) if len(after.patch) > _LARGEST_PATCH else after), differs

    def folded(self, size: int, whole: bool = False) -> Base:
        """The first `size` rows as one base; with `whole`, every row that has been written."""
        base = self.base
        if self.patch:
            values, stamps = zip(*self.patch.values(), strict=True)
            news = Base(pl.Series(values, dtype=self.dtype), np.arange(len(stamps), dtype=np.int32), stamps)
            base = _overwritten(base, np.fromiter(self.patch, np.int32), news)
        return base if whole else _resized(base, size)

    def gathered(self, rows: Indices) -> "Field":
        """A field whose rows are these of this one; -1 gives a blank row."""
        size = int(rows.max(initial=-1)) + 1
        base, rows = _resized(self.folded(size), size + 1), np.where(rows < 0, size, rows)
        return Field(Base(base.values.gather(rows), base.stamp_codes[rows], base.stamps))

    def cast(self, dtype: pl.DataType) -> "Field":
        """Under another type. A value that does not suit it becomes blank."""
        base = self.folded(0, whole=True)
        if base.values.dtype.is_nested() or dtype.is_nested():
            values = pl.Series(dtype=dtype).extend_constant(None, len(base.values))
        else:
            values = base.values.cast(dtype, strict=False)
        return Field(Base(values, base.stamp_codes, base.stamps))

    def restamped(self, new: Mapping[Stamp | None, Stamp | None]) -> "Field":
        base = self.folded(0, whole=True)
        return Field(Base(base.values, base.stamp_codes, tuple(new.get(each, each) for each in base.stamps)))

    def stamps(self) -> set[Stamp]:
        return {each for each in (*self.base.stamps, *(stamp for _, stamp in self.patch.values())) if each}


def _number(value: Value, words: Sequence[str]) -> float:
    if value is None:
        return np.nan
    if isinstance(value, datetime):
        return value.timestamp()
    return words.index(value) if words else value


def _resized(base: Base, size: int) -> Base:
    if (more := size - len(base.values)) <= 0:
        return Base(base.values.head(size), base.stamp_codes[:size], base.stamps) if more else base
    codes = np.concatenate([base.stamp_codes, np.full(more, len(base.stamps), np.int32)])
    return Base(base.values.extend_constant(None, more), codes, (*base.stamps, None))


def _overwritten(base: Base, rows: Indices, news: Base) -> Base:
    """Where a row comes twice, the later value stays. Stamps that no row has any more are dropped."""
    base = _resized(base, max(len(base.values), int(rows.max()) + 1))
    places = np.arange(len(base.values))
    places[rows] = len(places) + np.arange(len(rows))
    codes = np.concatenate([base.stamp_codes, news.stamp_codes + len(base.stamps)])[places]
    stamps = (*base.stamps, *news.stamps)
    kept: dict[Stamp | None, int] = {}
    renumbering = np.zeros(len(stamps), np.int32)
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        renumbering[code] = kept.setdefault(stamps[code], len(kept))
    return Base(pl.concat([base.values, news.values]).gather(places), renumbering[codes], tuple(kept))


class LayeredTexts(Sequence[str]):
    """Text by product, from the first of some fields that is not blank. The last of them never is."""

    def __init__(self, fields: Sequence[Field], size: int) -> None:
        self._layers = [(each.patch, each.base) for each in fields]
        self._size = size

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(self._size))

    @overload
    def __getitem__(self, row: int) -> str: ...
    @overload
    def __getitem__(self, row: slice) -> list[str]: ...
    def __getitem__(self, row: int | slice) -> str | list[str]:
        if isinstance(row, slice):
            return [self[at] for at in range(self._size)[row]]
        for patch, base in self._layers:
            if row in patch:
                text = patch[row][0]
            else:
                listed = base.listed
                text = listed[row] if row < len(listed) else None
            if text is not None:
                return text
        raise IndexError(row)

    def take(self, rows: Sequence[int]) -> list[str]:
        """Those of several products, in a third of the time."""
        patch, base = self._layers[0]
        listed = base.listed
        size = len(listed)
        return [(row < size and row not in patch and listed[row]) or self[row] for row in rows]


class Lookup(Generic[Key, Found]):
    """A dictionary. Only a `draft` of one is written to, and only until it is `finished`."""

    def __init__(self, base: dict[Key, Found], patch: dict[Key, Found] | None = None) -> None:
        self._base, self._patch = base, patch or {}

    def get(self, key: Key) -> Found | None:
        found = self._patch.get(key)
        return self._base.get(key) if found is None else found

    def get_each(self, keys: Sequence[Key]) -> list[Found | None]:
        """Many at once, in a loop so tight that the waits for memory overlap."""
        found = list(map(self._base.get, keys))
        return list(map(self._patch.get, keys, found)) if self._patch else found

    def __setitem__(self, key: Key, found: Found) -> None:
        self._patch[key] = found

    def items(self) -> Iterator[tuple[Key, Found]]:
        return iter((self._base | self._patch).items())

    def draft(self) -> "Lookup[Key, Found]":
        return Lookup(self._base, self._patch.copy())

    def finished(self) -> "Lookup[Key, Found]":
        return Lookup(self._base | self._patch) if len(self._patch) > _LARGEST_PATCH else self
