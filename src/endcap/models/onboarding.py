"""Questions for a new visitor, and their answers as events that any model can read."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.attributes import ItemAttributes
from endcap.data.dataset import Dataset
from endcap.data.queries import Event
from endcap.errors import ConfigError, did_you_mean
from endcap.models.features import item_features
from endcap.models.popularity import popularity

_POOL = 500
_REPRESENTATIVES = 3  # the bestsellers that speak for a category
_SAMPLE_EVENTS = 1_000_000  # of whole people, since each worker reads them again for each new model


class Onboarding:
    """`offered` marks what is on sale now, where that has changed since training."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._appeal, _ = popularity(data, data.half_life_days)
        self._ranked = np.argsort(-self._appeal, kind="stable").astype(np.int32)
        self._categories = data.catalogue.labels("category")

    def __repr__(self) -> str:
        return (
            f"Onboarding({self._data.offered.sum():,} products, {len(self._categories.names):,} categories)"
        )

    def items(self, n: int = 12, exclude: Iterable[object] = (), offered: Mask | None = None) -> list[str]:
        """Well-known products, each unlike those before it, so that an answer tells the most."""
        _check(n)
        allowed = (self._data.offered if offered is None else offered).copy()
        allowed[self._data.items.known(exclude)] = False
        pool, similarity = self._pool
        appeal = np.where(allowed[pool], np.sqrt(self._appeal[pool]) + 1e-3, -np.inf)
        covered = np.zeros(len(pool))
        picks = []
        for _ in range(min(n, int(allowed[pool].sum()))):
            at = int(np.argmax(appeal * (1.001 - covered) ** 4))
            picks.append(pool[at])
            appeal[at], allowed[pool[at]] = -np.inf, False
            covered = np.maximum(covered, similarity[at])
        picks += self._on_sale(allowed)[: n - len(picks)].tolist()
        return [self._data.items[item] for item in picks]

    def categories(self, n: int = 12, offered: Mask | None = None) -> list[str]:
        """The categories that sell most; in a new shop, the largest."""
        _check(n)
        codes, names = self._categories
        items = self._on_sale(offered)
        items = items[codes[items] >= 0]
        demand = np.bincount(codes[items], self._appeal[items] + 1e-6, len(names))
        return [names[code] for code in np.argsort(-demand, kind="stable")[:n] if demand[code] > 0]

    def events(
        self, items: Iterable[object] = (), categories: Iterable[str] = (), disliked: Iterable[object] = ()
    ) -> list[Event]:
        """The answers, for `Visit.events`. A product that has since left the catalogue is skipped."""
        ids, (codes, names) = self._data.items, self._categories
        refused = ids.known(disliked)
        events = []
        for name in categories:
            if name not in names:
                raise ConfigError(f"There is no category {name!r}.{did_you_mean(name, names)}")
            members = self._ranked[codes[self._ranked] == names.index(name)]
            representatives = members[~np.isin(members, refused)][:_REPRESENTATIVES]
            events += [Event(ids[item], "pick_category") for item in representatives]
        events += [Event(ids[item], "pick") for item in ids.known(items)]
        return events + [Event(ids[item], "dismiss") for item in refused]

    def _on_sale(self, offered: Mask | None) -> Indices:
        return self._ranked[(self._data.offered if offered is None else offered)[self._ranked]]

    @cached_property
    def _pool(self) -> tuple[Indices, Floats]:
        """The bestsellers and each category's own, and how alike each pair is, in content or in buyers."""
        data, on_sale = self._data, self._on_sale(None)
        leaders = np.sort(np.unique(self._categories.codes[on_sale], return_index=True)[1])[:_POOL]
        pool = on_sale[np.union1d(np.arange(len(on_sale))[:_POOL], leaders)]
        similarity = np.zeros((len(pool), len(pool)), np.float32)
        if not len(pool):
            return pool, similarity
        # Only the pool is described, since a server does this for its first new visitor.
        events = data.histories
        if stride := data.n_events // _SAMPLE_EVENTS:
            events = events.take(np.arange(0, data.n_people, stride + 1, dtype=np.int32))
        events = events.where(np.isin(events.items, pool, kind="table"))
        buyers = events.interests(data.end, data.half_life_days).transposed(data.n_items).take(pool)
        for rows, columns in (
            item_features(ItemAttributes(data.catalogue.frame[pool])),
            (buyers, len(events)),
        ):
            if columns:
                matrix = rows.to_scipy(columns)
                shared = (matrix @ matrix.T).toarray()
                lengths = np.sqrt(shared.diagonal()).clip(1e-15)
                similarity = np.maximum(similarity, shared / lengths / lengths[:, None])
        return pool, similarity


def _check(n: int) -> None:
    if n < 1:
        raise ConfigError(f"n is the number of choices to propose, so it must be at least 1, not {n}.")
