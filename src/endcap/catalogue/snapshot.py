"""The catalogue at one version. `apply` makes the next one, so a reader needs no lock."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import inf
from time import time

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.catalogue import fields as f
from endcap.catalogue.assortment import Assortment
from endcap.catalogue.cache import Cache, Revision
from endcap.catalogue.cached_view import PricePeriod
from endcap.catalogue.changes import Change, Conflict
from endcap.catalogue.editing import Editor
from endcap.catalogue.records import NONE, CatalogueTables
from endcap.errors import ConfigError, did_you_mean
from endcap.ids import id_text

_HOUR = 3600.0


class Catalogue:
    """Products, their variants and their offers by market, with the source and time of each value.

    A product's index never changes: one that is deleted, merged or undone keeps its place.
    """

    def __init__(
        self,
        records: CatalogueTables | None = None,
        revision: Revision | None = None,
        caches: dict[tuple[str, ...], Cache] | None = None,
    ) -> None:
        self.records = records or CatalogueTables()
        self._revision = revision or Revision.first()
        self._caches = {} if caches is None else caches  # by market; shared with earlier and later snapshots
        self._assortments: dict[str | None, Assortment] = {}

    def __repr__(self) -> str:
        return f"Catalogue({len(self):,} products, {self.records.variants.size:,} variants)"

    def __reduce__(self) -> tuple[type["Catalogue"], tuple[CatalogueTables]]:
        return Catalogue, (self.records,)

    def __bool__(self) -> bool:
        return True  # even with no products

    def __len__(self) -> int:
        return self.records.products.size

    @property
    def version(self) -> int:
        """Counts the snapshots that this process has made on the way to this one."""
        return self._revision.number

    @property
    def markets(self) -> list[str]:
        return list(self.records.facts.markets)

    @property
    def ids(self) -> pl.Series:
        """Each product's own id."""
        return self.records.products.series(f.ITEM_ID)

    def id_of(self, item: int) -> str:
        return self.records.products.at(f.ITEM_ID, item)

    def find(self, name: object) -> int:
        """The product that has this id, alias, variant id or SKU; or -1."""
        return self.records.find_any(name)

    def market_of(self, name: object) -> str | None:
        """The language of the translation that has this id, if it is one's."""
        products = self.records.products
        if f.LOCAL_ID not in products.names or (item := self.find(name)) < 0:
            return None
        layers = products.layers_of(f.LOCAL_ID)
        return next(
            (layer for layer in layers if products.at(f.LOCAL_ID, item, layer) == id_text(name)), None
        )

    def translated_ids(self) -> dict[str, str]:
        """The id of each translation, with its product's own."""
        products = self.records.products
        pairs = (
            each for layer in products.layers_of(f.LOCAL_ID) for each in products.filled(f.LOCAL_ID, layer)
        )
        return {name: self.id_of(item) for name, item in pairs}

    def at(self, market: str | None = None, now: float | None = None) -> Assortment:
        """Return what is on sale in a market, and at what price.

        Args:
            market: A country, language or store. "fr-ch" also draws on "fr" and "ch". None is the shop as a whole.
            now: Seconds since 1970; by default, the clock's.

        Raises:
            ConfigError: The catalogue has no such market.
        """
        now = time() if now is None else now
        found = self._assortments.get(market)
        if found is None or not found.period.start <= now < found.period.end:
            layers = self._layers(market)
            cache = self._caches.get(layers) or self._caches.setdefault(
                layers, Cache(self.records.variants.size)
            )
            common = self.at(None, now) if layers[0] != f.EVERYWHERE else None
            found = Assortment(self.records, self._revision, layers, self._period(now), cache, common)
            if market is None or market in self.records.facts.markets or len(self._assortments) < 100:
                self._assortments[market] = found
        return found

    def _layers(self, market: str | None) -> tuple[str, ...]:
        if market is None or not (name := f.market_name(market)):
            return (f.EVERYWHERE, f.AT_HOME)
        markets = self.records.facts.markets
        parts = name.split("-") if name.count("-") == 1 else []
        if layers := [each for each in dict.fromkeys([name, *parts]) if each in markets]:
            return (*layers, f.EVERYWHERE)
        known = (
            f" There are: {', '.join(list(markets)[:20])}."
            if markets
            else " This shop has none: leave it out."
        )
        raise ConfigError(
            f"There is no market {str(market)[:60]!r}.{did_you_mean(name[:60], markets) or known}"
        )

    def _period(self, now: float) -> PricePeriod:
        moments = self.records.facts.moments
        passed = bisect_right(moments, now)
        since, until = (
            moments[passed - 1] if passed else -inf,
            moments[passed] if passed < len(moments) else inf,
        )
        hour = now // _HOUR * _HOUR
        return PricePeriod(since, max(since, hour), min(until, hour + _HOUR))

    def apply(
        self, changes: Iterable[Change], *, strict: bool = True, conflicts: list[Conflict] | None = None
    ) -> "Catalogue":
        """Return the catalogue after these changes, in their order. This one stays as it is.

        Args:
            changes: What was imported, patched or sent by a platform.
            strict: Refuse a value of the wrong type. A log that is replayed skips it.
            conflicts: Gets the live changes on which an imported list disagreed.

        Raises:
            DataError: A change is refused. Then none is applied.
        """
        if not (changes := list(changes)):
            return self
        editor = Editor(self.records, strict=strict)
        editor.apply(changes)
        if conflicts is not None:
            conflicts += editor.conflicts
        records, draft, before = editor.finished(), editor.draft, self.records
        facts = replace(records.facts, moments=before.facts.moments, markets=before.facts.markets)
        if (
            editor.touches_all
            or draft.has_new_types
            or facts != before.facts
            or _counts_more(before, records)
        ):
            return self.with_records(records)
        fields = draft.products.changed | draft.variants.changed
        revision = self._revision.next(
            editor.touched, fields, not fields.isdisjoint((f.OWNER, f.MERGED_INTO))
        )
        return Catalogue(records, revision, self._caches)

    def with_records(self, records: CatalogueTables) -> "Catalogue":
        """The next version, in which anything may differ."""
        return Catalogue(records, Revision.first(self.version + 1))

    def apart(self) -> "Catalogue":
        """The same snapshot for another engine, which shares its columns but not what that engine's rules cache."""
        layers = self.at().layers
        return Catalogue(
            self.records,
            self._revision,
            {layers: Cache(self.records.variants.size, self._caches[layers].lasting)},
        )

    def fields_changed_since(self, earlier: "Catalogue") -> set[str]:
        """The names of the fields that differ from an earlier snapshot, where `changed_since` knows the products."""
        before = earlier._revision.fields
        return {name for name, token in self._revision.fields.items() if before.get(name) is not token}

    def changed_since(self, earlier: "Catalogue") -> Indices | None:
        """The products that may differ from an earlier snapshot. None if any may."""
        return self._revision.changed_since(earlier._revision.token)

    def aligned(self, ids: pl.Series) -> "Catalogue":
        """The same catalogue with these products first and in this order, which is how a model knows them.

        A model that was fitted on this catalogue finds it so already. Another may come from a release that numbered
        products anew at each training, or know a product that has since become part of another.
        """
        products = self.records.products
        successors = products.series(f.MERGED_INTO).head(len(ids))
        if self.ids.head(len(ids)).equals(ids, check_names=False) and not (successors >= len(ids)).any():
            return self
        index, names = self.records.index, ids.to_list()
        order = np.array([index.product(name) for name in names], np.int32)
        taken: set[int] = set()
        for place, item in enumerate(order.tolist()):
            order[place] = NONE if item in taken else item
            taken.add(item)
        for place in np.flatnonzero(order < 0).tolist():
            unused = index.unused.get(names[place])
            rows = self.records.find(names[place]), NONE if unused is None else unused
            order[place] = item = next((row for row in rows if row >= 0 and row not in taken), NONE)
            taken.add(item)
        if np.array_equal(order, np.arange(len(order))):
            return self
        rest = np.setdiff1d(np.arange(len(self), dtype=np.int32), order)
        return self.with_records(self.records.reordered(np.concatenate([order, rest]), ids))

    def unmatched_deletions(self) -> Mapping[str, float]:
        """The ids that a platform has deleted and that no product is known by yet, each with the time."""
        return {name: stamp.as_of for name, stamp in self.records.chronology.unmatched.items()}


def _counts_more(before: CatalogueTables, after: CatalogueTables) -> bool:
    """Whether a store has begun to count its stock, which bears on the products that it has not counted."""
    new: Sequence[tuple[str, str]] = list(after.variants.fields.keys() - before.variants.fields.keys())
    return any(name == f.STOCK and layer != f.EVERYWHERE for name, layer in new)
