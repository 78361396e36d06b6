"""The catalogue as an engine reads it: the newest snapshot, or the one that the running request began with."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from threading import RLock, local
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import polars as pl

from endcap.arrays import Array, Mask
from endcap.catalogue.assortment import Assortment, Describer
from endcap.catalogue.changes import Change
from endcap.catalogue.columns import Column, Texts
from endcap.catalogue.patches import patch
from endcap.catalogue.snapshot import Catalogue
from endcap.catalogue.variant_columns import VariantColumns
from endcap.data.dataset import Dataset
from endcap.data.product_view import ProductIds
from endcap.data.queries import Queries, Visit
from endcap.data.ragged import Ragged
from endcap.merchandising.cold_items import ColdItems
from endcap.times import ClosedGap

Made = TypeVar("Made")

# Backtests make many engines on one dataset.
_of_datasets: WeakKeyDictionary[Dataset, dict[Hashable, Any]] = WeakKeyDictionary()


class _Held(local):
    assortment: Assortment | None = None


class _Holding:
    """Within it, this thread reads one assortment."""

    __slots__ = ("_assortment", "_held", "_outer")

    def __init__(self, held: _Held, assortment: Assortment) -> None:
        self._held, self._assortment = held, assortment

    def __enter__(self) -> None:
        self._outer, self._held.assortment = self._held.assortment, self._assortment

    def __exit__(self, *_: object) -> None:
        self._held.assortment = self._outer


class Shelf:
    """Joins a catalogue to the data that the models know. It holds no product's state itself.

    The first `data.n_items` products are the models'. A later one was added since they were trained.
    Most methods are those of `Assortment`, which describes them.
    """

    def __init__(self, data: Dataset, catalogue: Catalogue | None = None) -> None:
        self.data = data
        self.gap = ClosedGap()  # in the times of `data`
        self.catalogue = (data.own_catalogue if catalogue is None else catalogue).apart()
        self.unsaved: list[Change] = []  # made by `update`, and stored only if the engine is saved
        self.cold_items = ColdItems(data.n_items)
        self.changing = RLock()  # for writers; a reader takes no lock
        self._held = _Held()

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"unsaved": self.unsaved, "cold_items": self.cold_items, "gap": self.gap}
        return Shelf, (self.data, self.catalogue), state

    def update(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Set attributes in memory, by the id of a product or variant. An unknown id is a new product.

        It takes the fields of `Shop.update_items`, which also stores them. On an error, nothing changes.
        """
        change = patch([{**values, "item_id": name} for name, values in changes.items()], source="Python")
        with self.changing:
            self.catalogue = self.catalogue.apply([change])
            self.unsaved.append(change)

    @property
    def version(self) -> int:
        return self.catalogue.version

    @property
    def assortment(self) -> Assortment:
        """The one that this thread holds; else that of the whole shop, now."""
        held = self._held.assortment
        return self.catalogue.at() if held is None else held

    @property
    def steady(self) -> _Holding:
        """A context in which no change shows, so that all the arrays of one request agree."""
        return _Holding(self._held, self.assortment)

    def in_market(self, market: str | None, now: float | None = None) -> _Holding:
        """As `steady`, with the prices, stock, titles and ids of one market."""
        return _Holding(self._held, self.catalogue.at(market, now))

    def __len__(self) -> int:
        return len(self.assortment)

    def __contains__(self, name: str) -> bool:
        return name in self.assortment

    @property
    def names(self) -> list[str]:
        return self.assortment.names

    @property
    def ids(self) -> Sequence[str]:
        return self.assortment.ids

    @property
    def titles(self) -> Sequence[str]:
        return self.assortment.titles

    @property
    def offered(self) -> Mask:
        return self.assortment.offered

    @property
    def variants(self) -> VariantColumns | None:
        return self.assortment.variants

    def find(self, name: object) -> int:
        item = self.assortment.find(name)
        # A backtest's catalogue has only each product's own id.
        return self.data.items.find(name) if item < 0 and self.data.products is None else item

    def known(self, names: Iterable[object]) -> list[int]:
        if not (texts := ["" if name is None else str(name) for name in names]):
            return []
        by_own_id = zip(self.assortment.records.index.products.get_each(texts), texts, strict=True)
        items = [self.find(name) if item is None or item < 0 else item for item, name in by_own_id]
        return [item for item in items if item >= 0]

    def may_be_a_draft(self, item: int) -> bool:
        return self.assortment.may_be_a_draft(item)

    def is_on_show(self, item: int) -> bool:
        return bool(self.assortment.on_show[item])

    def value(self, name: str, item: int) -> Any:
        return self.assortment.value(name, item)

    def series(self, name: str) -> pl.Series:
        return self.assortment.series(name)

    def column(self, name: str) -> Column:
        return self.assortment.column(name)

    def numbers(self, name: str) -> Array:
        return self.assortment.numbers(name)

    def texts(self, name: str) -> Texts:
        return self.assortment.texts(name)

    def described(self, describe: Describer) -> Array:
        return self.assortment.described(describe)

    def cached(self, key: Hashable, reads: Collection[str], make: Callable[[], Made]) -> Made:
        assortment = self.assortment
        if self._held.assortment is assortment:
            return assortment.cached(key, reads, make)
        with _Holding(self._held, assortment):  # or `make` might read a later snapshot than the entry names
            return assortment.cached(key, reads, make)

    def warm(self) -> None:
        self.assortment.warm()

    def of_data(self, make: Callable[[Dataset], Made], key: Hashable = None) -> Made:
        """Something about the training data, which no change to the catalogue touches."""
        known, key = _of_datasets.setdefault(self.data, {}), key or make
        if key not in known:
            known[key] = make(self.data)
        return known[key]

    def queries(self, visits: Sequence[Visit]) -> Queries:
        """As `Dataset.queries`, also knowing the ids that products have gained since training."""
        return self.data.queries(visits, ProductIds(self, self.data.items.ids))

    def with_successors(self, rows: Ragged) -> Ragged:
        """Replace each product that has become a variant of another with that one."""
        successors = self.assortment.successors
        return rows if successors is None else Ragged(rows.offsets, successors[rows.items])
