"""A product attribute as arrays that a condition can test. Numbers, flags and times are float64, NaN if blank."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Mask
from endcap.times import epoch_seconds

Scalar = str | float | tuple[Any, ...] | None

_MOST_LOOKED_UP = 20_000  # distinct texts worth a dictionary
_MOST_COMPARED = 6


def scalar(value: Any) -> Scalar:
    """A value as conditions compare it: text in lower case, a time in seconds, None where blank."""
    if isinstance(value, str):
        return value.strip().lower() or None
    if isinstance(value, (int, np.integer, np.bool_)):
        return int(value)
    if isinstance(value, (float, np.floating, Decimal)):
        return float(value) if value == value else None
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, list | tuple | set):
        return tuple(map(scalar, value))
    return None


@dataclass(frozen=True, eq=False)
class Texts:
    codes: Indices  # into `names`; -1 where blank
    names: pl.Series  # distinct, in lower case

    def where(self, test: Callable[[pl.Series], pl.Series]) -> Mask:
        """Each distinct text is tested once."""
        passed = test(self.names).to_numpy()
        found = np.flatnonzero(passed)
        if len(found) == 1:
            return self.codes == int(found[0])
        return np.append(passed, False).take(self.codes)

    def among(self, names: Iterable[str]) -> Mask:
        wanted = list(names)
        if len(self.names) > _MOST_LOOKED_UP or len(wanted) > _MOST_COMPARED:
            return self.where(lambda known: known.is_in(wanted))
        found = [self._narrow == self._codes[name] for name in wanted if name in self._codes]
        return reduce(np.logical_or, found) if found else np.zeros(len(self.codes), np.bool_)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self._listed)}

    @cached_property
    def _narrow(self) -> Array:
        """Half the memory to scan."""
        return self.codes.astype(np.int16)

    @cached_property
    def _listed(self) -> list[str]:
        return self.names.to_list()

    def at(self, item: int) -> str | None:
        if (code := int(self.codes[item])) < 0:
            return None
        return self.names[code] if len(self.names) > _MOST_LOOKED_UP else self._listed[code]

    def expanded(self) -> pl.Series:
        return self.names.gather(pl.Series(self.codes).replace(-1, None))

    def recoded(self, other: "Texts") -> "Texts":
        """`other`, under these names and any more that it needs."""
        names = pl.concat([self.names, other.names.filter(~other.names.is_in(self.names.implode()))])
        shared = names.is_in(other.names.implode())
        places = dict(zip(names.filter(shared), shared.arg_true(), strict=True))
        codes = np.array([*(places[name] for name in other.names), -1], np.int32)[other.codes]
        return replace(self, codes=codes, names=names)


@dataclass(frozen=True, eq=False)
class Categories(Texts):
    """A product is in each of its categories, and in all those above them.

    Each of `names` has a product's main category on its first line, and any others on later ones.
    """

    def where(self, test: Callable[[pl.Series], pl.Series]) -> Mask:
        known = pl.Series(list(self._members), dtype=pl.String)
        return self.among(known.filter(test(known)))

    def among(self, names: Iterable[str]) -> Mask:
        passed = np.zeros(len(self.names) + 1, np.bool_)
        for name in names:
            passed[self._members.get(_spaced(name), [])] = True
        return passed.take(self.codes)

    def at(self, item: int) -> str | None:
        text = super().at(item)
        return text and text.partition("\n")[0]

    def expanded(self) -> pl.Series:
        return super().expanded().str.extract(r"^([^\n]*)")

    def main(self) -> Texts:
        """Each product's main category alone."""
        distinct = _texts(self.names.str.extract(r"^([^\n]*)"))
        return Texts(np.append(distinct.codes, np.int32(-1))[self.codes], distinct.names)

    @cached_property
    def _members(self) -> dict[str, list[int]]:
        members: dict[str, list[int]] = {}
        for code, text in enumerate(self._listed):
            for name in _memberships(text):
                members.setdefault(name, []).append(code)
        return members


def _spaced(path: str) -> str:
    return re.sub(r"\s*>\s*", " > ", path.strip())


@lru_cache(2**16)
def _memberships(text: str) -> frozenset[str]:
    """ "kitchen > mugs, gifts" is in "kitchen", "mugs", "kitchen > mugs" and "gifts".

    A comma may also be part of one name, so both readings count, unless the categories came as a list.
    """
    main, *listed = text.split("\n")
    found = set()
    for path in (main, *(listed or re.split(r"[,|;]", main))):
        steps = [step for step in _spaced(path).split(" > ") if step]
        found |= {*steps, *(" > ".join(steps[: depth + 1]) for depth in range(len(steps)))}
    return frozenset(found)


def categories_of(lines: pl.Series) -> Categories:
    texts = _texts(lines)
    return Categories(texts.codes, texts.names)


@dataclass(frozen=True, eq=False)
class Tags:
    """Several texts for each product."""

    size: int
    owners: Indices  # the product of each text
    texts: Texts
    spread: Indices | None = None  # where the rows are variants: the product of each

    def marking(self, chosen: Mask) -> Mask:
        marked = np.zeros(self.size, np.bool_)
        marked[self.owners[chosen]] = True
        return marked if self.spread is None else marked[self.spread]


Column = Array | Texts | Tags


def column_of(values: pl.Series) -> Column:
    kind = values.dtype
    if isinstance(kind, pl.List | pl.Array):
        pairs = values.to_frame("text").with_row_index("owner").explode("text").drop_nulls()
        return Tags(len(values), pairs["owner"].cast(pl.Int32).to_numpy(), _texts(pairs["text"]))
    if kind in (pl.Datetime, pl.Date):
        return epoch_seconds(values).to_numpy()
    if kind.is_numeric() or kind == pl.Boolean:
        return values.cast(pl.Float64).to_numpy()
    return _texts(values)


def _texts(values: pl.Series) -> Texts:
    text = values.cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None).alias("")
    names = text.drop_nulls().unique(maintain_order=True)
    # A cast to an Enum would keep the GIL, and hold up requests while a server loads a model.
    codes = text.replace_strict(
        names, pl.int_range(len(names), eager=True), default=-1, return_dtype=pl.Int32
    )
    return Texts(codes.to_numpy(writable=True), names)


def value_at(column: Column, item: int) -> Scalar:
    if isinstance(column, Texts):
        return column.at(item)
    if isinstance(column, Tags):
        return tuple(column.texts.at(at) for at in np.flatnonzero(column.owners == item).tolist())
    return scalar(column[item])


def is_blank(column: Column) -> Mask:
    if isinstance(column, Tags):
        return ~column.marking(column.texts.codes >= 0)
    return column.codes < 0 if isinstance(column, Texts) else np.isnan(column)


def with_rows(array: Array, size: int, rows: Indices, values: Any, blank: Any) -> Array:
    """A copy grown to `size`, with new values in `rows`; or the array itself, if that is what it holds."""
    if size == len(array) and np.array_equal(array[rows], values, equal_nan=array.dtype.kind == "f"):
        return array
    grown = np.concatenate([array, np.full((size - len(array), *array.shape[1:]), blank, array.dtype)])
    grown[rows] = values
    return grown


def patched(column: Column, size: int, rows: Indices, values: pl.Series) -> Column:
    change: Any = column_of(values)
    if isinstance(column, Texts):
        change = column.recoded(change)
        return replace(change, codes=with_rows(column.codes, size, rows, change.codes, -1))
    if isinstance(column, Tags):
        kept, texts = ~np.isin(column.owners, rows), column.texts.recoded(change.texts)
        codes = np.concatenate([column.texts.codes[kept], texts.codes])
        return Tags(
            size, np.concatenate([column.owners[kept], rows[change.owners]]), Texts(codes, texts.names)
        )
    return with_rows(column, size, rows, change, np.nan)


def spread(column: Column, owners: Indices) -> Column:
    """A column by product as one by variant."""
    if isinstance(column, Texts):
        return replace(column, codes=column.codes.take(owners))
    return replace(column, spread=owners) if isinstance(column, Tags) else column.take(owners)
