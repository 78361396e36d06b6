"""What a ranker's scores rest on, in terms that a shopper can be told."""

import numpy as np

from endcap.arrays import Indices
from endcap.data.queries import Queries
from endcap.kernels.ranker.reasons import Support, add_support, main_supporters
from endcap.models.base import Evidence, Why
from endcap.ranking.profiles import scratch
from endcap.ranking.sources import Neighbours
from endcap.ranking.store import FeatureStore
from endcap.ranking.tasks import QueryParts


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
        shape = len(profile.seeds.items), candidates.shape[1]
        support = Support(np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.int32))
        for number, source in enumerate(self._tables):
            add_support(profile.seeds, source.table, number, source.trust, candidates, slots, support)
        named, tables = main_supporters(profile.own, profile.seeds, support, candidates, slots)
        whys = self._whys[candidates]
        whys[self._from_shoppers[tables]] = Why.PEOPLE_LIKE_YOU.value
        has_source = named >= 0
        whys[has_source] = self._table_whys[tables[has_source]]
        whys[has_source & (named == candidates)] = Why.AGAIN.value
        return Evidence(whys, named)
