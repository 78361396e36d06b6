"""The products as they are now, and everything compiled from them."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from copy import deepcopy
from threading import RLock
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from endcap.arrays import Array, Mask
from endcap.catalogue.attribute_types import STANDARD_TYPES, as_attribute, is_plain
from endcap.catalogue.columns import Column, Tags, Texts, column_of, patched, with_rows
from endcap.catalogue.derived import DERIVED
from endcap.catalogue.new_products import Newcomers
from endcap.catalogue.read_write_lock import Steady
from endcap.data.availability import Status
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE
from endcap.ids import id_text

Made = TypeVar("Made")
Describer = Callable[[pl.DataFrame], Array]  # a row of the result depends on that row of the frame alone

_DESCRIBED_FROM = ("title", "category", "brand")
_MADE_ANEW = ("_columns", "_described", "_cache", "_lock", "steady")
_CACHE_BYTES = 2**25  # were every entry one mask
# Backtests make many engines on one dataset.
_of_datasets: WeakKeyDictionary[Dataset, dict[Hashable, Any]] = WeakKeyDictionary()


class Shelf:
    """Starts as the dataset's catalogue. `update` holds from the next request, in every engine that shares it.

    A product added by `update` gets an index from `data.n_items` up, which no model knows.
    """

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.offered: Mask = data.offered
        self.ids: list[str] = data.items.names
        self.titles: list[str] = data.catalogue.titles
        self._types = {name: kind for name, kind in data.catalogue.frame.schema.items() if is_plain(kind)}
        self._added: dict[str, int] = {}
        self._changes: dict[str, dict[int, Any]] = {}
        self._columns: dict[str, Column] = {}
        self._described: dict[Describer, Array] = {}
        self._cache: OrderedDict[Hashable, tuple[Any, Collection[str]]] = OrderedDict()
        self._capacity = min(max(_CACHE_BYTES // max(data.n_items, 1), 128), 2048)
        self._lock = RLock()
        self._aliases: dict[str, int] = {}  # the ids of added products, and of added variants
        self.newcomers = Newcomers(data.n_items)
        self.steady = Steady()
        self.version = 0  # counts updates

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the updates so far, and compiles the rest for itself."""
        with self._lock:
            updated = {name: value for name, value in vars(self).items() if name not in _MADE_ANEW}
            return Shelf, (self.data,), updated | {"_changes": deepcopy(self._changes)}

    def __len__(self) -> int:
        return len(self.offered)

    def __contains__(self, name: str) -> bool:
        if name in self._types or name == "available":
            return True
        return name in DERIVED and all(needed in self._types for needed in DERIVED[name].needs)

    @property
    def names(self) -> list[str]:
        """The attributes that a condition may read."""
        return [name for name in dict.fromkeys([*self._types, "available", *DERIVED]) if name in self]

    def find(self, name: object) -> int:
        item = self.data.items.find(name)
        return self._aliases.get(id_text(name), -1) if item < 0 and self._aliases else item

    def known(self, names: Iterable[object]) -> list[int]:
        return [item for item in map(self.find, names) if item >= 0]

    def may_be_a_draft(self, item: int) -> bool:
        """Not on sale, and no shopper had come across it by the time of training."""
        return not self.offered[item] and not (item < self.data.n_items and self.of_data(_met)[0][item])

    def is_on_show(self, item: int) -> bool:
        """On sale, or bought until its stock ran out: either way, its page is public."""
        if self.offered[item]:
            return True
        was_bought = item < self.data.n_items and self.of_data(_met)[1][item]
        return bool(was_bought and self.numbers("stock")[item] <= 0)

    def warm(self) -> None:
        """Load the usual columns now, so that no shopper's request waits for them."""
        self.of_data(_met)
        for name in self.names:
            if name not in ("description", "url", "image_url"):
                self.column(name)

    def value(self, name: str, item: int) -> Any:
        """As the shop wrote it."""
        if item in self._changes.get(name, ()):
            return self._changes[name][item]
        catalogue = self.data.catalogue
        return catalogue.frame[name][item] if name in catalogue and item < len(catalogue) else None

    def series(self, name: str) -> pl.Series:
        """A whole column, as the shop wrote it."""
        column = self.data.catalogue.column(name).alias(name)
        if rows := sorted(self._changes.get(name, ())):
            column = column.cast(self._type(name)).extend_constant(None, len(self) - len(column))
            return column.scatter(rows, self._series(name, rows))
        return column.extend_constant(None, len(self) - len(column))

    def column(self, name: str) -> Column:
        if name == "available":
            return self.cached(name, (name,), lambda: self.offered.astype(np.float64))
        if (column := self._columns.get(name)) is None:
            with self._lock:
                if name in DERIVED and name not in self._types:
                    column = DERIVED[name].make(self)
                else:
                    column = column_of(self.data.catalogue.column(name).cast(self._type(name)))
                    if name in self._changes or self._added:
                        column = self._patched(column, name, list(self._changes.get(name, ())))
                self._columns[name] = column
        return column

    def numbers(self, name: str) -> Array:
        """float64; NaN where blank, and throughout a column that is absent or holds text."""
        column = self.column(name) if name in self else None
        return column if isinstance(column, np.ndarray) else np.full(len(self), np.nan)

    def texts(self, name: str) -> Texts:
        """Equal values have equal codes, whatever the column holds; of a list, the first."""
        column = self.column(name)
        if isinstance(column, Texts):
            return column
        if isinstance(column, Tags):
            codes = np.full(len(self), -1, np.int32)
            codes[column.owners[::-1]] = column.texts.codes[::-1]
            return Texts(codes, column.texts.names)
        text = pl.Series(column, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
        return column_of(text)  # type: ignore[return-value]

    def cached(self, key: Hashable, reads: Collection[str], make: Callable[[], Made]) -> Made:
        """`make()`, kept until one of the columns that it `reads` changes, or it falls out of use."""
        if (entry := self._cache.get(key)) is not None:
            try:  # noqa: SIM105  # a request comes here a dozen times, and `suppress` is slow
                self._cache.move_to_end(key)
            except KeyError:
                pass  # dropped by another thread just now
            return entry[0]
        with self._lock:
            made = make()
            self._cache[key] = made, reads
            if len(self._cache) > self._capacity:
                self._cache.popitem(last=False)
        return made

    def of_data(self, make: Callable[[Dataset], Made], key: Hashable = None) -> Made:
        """Something about the training data, which no update changes."""
        known, key = _of_datasets.setdefault(self.data, {}), key or make
        if key not in known:
            known[key] = make(self.data)
        return known[key]

    def described(self, describe: Describer) -> Array:
        """What `describe` makes of titles, categories and brands. An update redoes only its own rows."""
        if (array := self._described.get(describe)) is None:
            with self._lock:
                array = self.of_data(lambda data: describe(_words_of(data)), describe)
                changed = {item for name in _DESCRIBED_FROM for item in self._changes.get(name, ())}
                array = self._redescribed(describe, array, [*changed | set(self._added.values())])
                self._described[describe] = array
        return array

    def update(
        self, changes: Mapping[str, Mapping[str, Any]], aliases: Mapping[str, str] | None = None
    ) -> None:
        """Set attributes, by item id; an unknown id is a new product. On an error, nothing changes.

        A change of `stock` or `available` decides anew whether the product is on sale. `aliases` are
        more ids for products, such as those of new variants.
        """
        with self.steady.changing(), self._lock:
            by_column: dict[str, dict[str, Any]] = {}
            for name, values in changes.items():
                for column, value in values.items():
                    by_column.setdefault(column, {})[name] = value
            by_column.pop("item_id", None)
            typed = {column: self.typed(column, [*values.values()]) for column, values in by_column.items()}
            added = self._add([id_text(name) for name in changes if self.find(name) < 0])
            rows = {column: self.known(values) for column, values in by_column.items()}
            for column, series in typed.items():
                if series.dtype != pl.Null:
                    if column not in self._types:
                        self._columns.pop(column, None)
                    self._types[column] = series.dtype
                self._changes.setdefault(column, {}).update(zip(rows[column], series.to_list(), strict=True))
            stale = {*typed} - {"available"} | self._restock(changes, added)
            self._refresh(stale, rows | {"item_id": added}, added)
            self._aliases = {
                alias: self.find(name) for alias, name in (aliases or {}).items()
            } | self._aliases
            self.version += 1

    def typed(self, name: str, values: list[Any]) -> pl.Series:
        """Values as `update` would hold them, or a `DataError`."""
        return as_attribute(name, values, self._types.get(name))

    def _type(self, name: str) -> Any:
        return STANDARD_TYPES.get(name) or self._types.get(name, pl.String)

    def _add(self, names: list[str]) -> list[int]:
        if not (added := {name: len(self) + at for at, name in enumerate(dict.fromkeys(names))}):
            return []
        self.ids, self.titles = [*self.ids, *added], [*self.titles, *added]
        self._added |= added
        self._aliases |= added
        self._changes.setdefault("item_id", {}).update(zip(added.values(), added, strict=True))
        return list(added.values())

    def _restock(self, changes: Mapping[str, Mapping[str, Any]], added: list[int]) -> set[str]:
        offered = np.concatenate([self.offered, np.ones(len(added), np.bool_)])
        for name, values in changes.items():
            item = self.find(name)
            if item < self.data.n_items and self.data.status[item] == Status.NOT_A_PRODUCT:
                continue
            if values.get("available") is not None:
                offered[item] = self.value("available", item)
            elif values.get("stock") is not None:
                offered[item] = self.value("stock", item) > 0 and not self._is_hidden(item)
        if np.array_equal(offered, self.offered):
            return set()
        self.offered = offered
        return {"available"}

    def _is_hidden(self, item: int) -> bool:
        """Marked unavailable for a reason other than its stock, so that new stock does not bring it back."""
        if self.value("available", item) is not False:
            return False
        if item in self._changes.get("available", ()):
            return True
        stock = self.data.catalogue.column("stock")[item]
        return stock is None or stock > 0

    def _refresh(self, stale: set[str], rows: dict[str, list[int]], added: list[int]) -> None:
        derived = {name for name, how in DERIVED.items() if added or stale & {*how.needs, *how.also_reads}}
        for name, column in list(self._columns.items()):
            if name in derived and name not in self._types:
                del self._columns[name]
            elif added or name in stale:
                self._columns[name] = self._patched(column, name, rows.get(name, []))
        if reworded := [*{*added, *(item for name in _DESCRIBED_FROM for item in rows.get(name, ()))}]:
            self._described = {
                how: self._redescribed(how, was, reworded) for how, was in self._described.items()
            }
        if "title" in stale:
            self.titles = self.titles.copy()
            for item in rows["title"]:
                self.titles[item] = self.value("title", item) or self.ids[item]
        stale |= derived
        self._cache = OrderedDict(
            [] if added else [entry for entry in self._cache.copy().items() if stale.isdisjoint(entry[1][1])]
        )

    def _series(self, name: str, rows: list[int]) -> pl.Series:
        return pl.Series(name, [self.value(name, item) for item in rows], strict=False).cast(self._type(name))

    def _patched(self, column: Column, name: str, rows: list[int]) -> Column:
        return patched(column, len(self), np.array(rows, np.int32), self._series(name, rows))

    def _redescribed(self, describe: Describer, array: Array, rows: list[int]) -> Array:
        if not rows:
            return array
        frame = pl.DataFrame([self._series(name, rows) for name in _DESCRIBED_FROM])
        return with_rows(array, len(self), np.array(rows, np.int32), describe(frame), 0)


def _met(data: Dataset) -> Mask:
    """Two rows: the products that have any event, and those that have a purchase."""
    met, events = np.zeros((2, data.n_items), np.bool_), data.histories
    met[0, events.items] = met[1, events.items[events.kinds == PURCHASE]] = True
    return met


def _words_of(data: Dataset) -> pl.DataFrame:
    columns = {name: data.catalogue.column(name) for name in _DESCRIBED_FROM}
    return pl.DataFrame(columns).cast(pl.String)
