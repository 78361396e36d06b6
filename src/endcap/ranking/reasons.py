"""What a ranker's scores rest on, in terms that a shopper can be told."""

import numpy as np

from endcap.arrays import Indices, Mask
from endcap.data.queries import Queries
from endcap.kernels.ranker.reasons import REMEMBERED, UNSEEN, Support, add_support, main_supporters, own_past
from endcap.kernels.ranker.seeds import SeedItems, strongest_seeds
from endcap.models.base import Evidence, Why
from endcap.ranking.profiles import scratch
from endcap.ranking.sources import Neighbours
from endcap.ranking.store import FeatureStore
from endcap.ranking.tasks import QueryParts

_SEEDS_NAMED = 12  # a fainter one hardly moves a score


class Explainer:
    """Names the person's own past with a product, or else the seed item that gives it the most support."""

    def __init__(self, store: FeatureStore) -> None:
        self._tables = [source for source in store.sources.values() if isinstance(source, Neighbours)]
        self._whys, self._n_items = store.state["whys"], store.n_items
        # By table; the last entry answers for -1, which is no table.
        self._table_whys = np.array([*(table.why for table in self._tables), Why.CATALOGUE], np.uint8)
        self._from_shoppers = np.array([*(table.trust >= 1 for table in self._tables), False])

    def __call__(self, queries: QueryParts, candidates: Indices) -> Evidence:
        """A visit that has been read apart speaks first, and the person's history where it has nothing to say."""
        evidence = self._evidence(queries.main, candidates)
        if queries.visit is not None and len(queries.visit.history.items):
            of_visit = self._evidence(queries.visit, candidates)
            named = (of_visit.sources >= 0) & (evidence.why != Why.AGAIN.value)
            evidence.why[named], evidence.sources[named] = of_visit.why[named], of_visit.sources[named]
        return evidence

    def _evidence(self, queries: Queries, candidates: Indices) -> Evidence:
        profile, slots = self._tables[0].profile(queries), scratch(self._n_items).slots
        past = own_past(profile.events, candidates, slots)
        is_own = past == REMEMBERED
        if np.count_nonzero(is_own) == is_own.size:
            return Evidence.of(Why.AGAIN, candidates, candidates.copy())
        # A glance months ago means nothing to the shopper, yet moves the score more than any link does.
        evidence = self._by_links(strongest_seeds(profile.own, _SEEDS_NAMED), candidates, past == UNSEEN)
        evidence.why[is_own] = Why.AGAIN.value
        np.copyto(evidence.sources, candidates, where=is_own)
        return evidence

    def _by_links(self, seeds: SeedItems, candidates: Indices, may_name: Mask) -> Evidence:
        slots = scratch(self._n_items).slots
        shape = len(seeds.items), candidates.shape[1]
        support = Support(np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.int32))
        for number, source in enumerate(self._tables):
            add_support(seeds, source.table, number, source.trust, candidates, slots, support)
        named, tables = main_supporters(seeds, support, len(candidates))
        named[~may_name] = -1
        whys = self._whys[candidates]
        whys[self._from_shoppers[tables]] = Why.PEOPLE_LIKE_YOU.value
        return Evidence(np.where(named >= 0, self._table_whys[tables], whys), named)
