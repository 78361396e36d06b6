"""What a ranker's scores rest on, in terms that a shopper can be told."""

import numpy as np

from endcap.arrays import Indices
from endcap.data.queries import Queries
from endcap.kernels.ranker.reasons import evidence_of
from endcap.models.base import Evidence, Why
from endcap.ranking.profiles import scratch
from endcap.ranking.sources import Neighbours
from endcap.ranking.store import FeatureStore
from endcap.ranking.tasks import QueryParts

_AGAIN, _PEOPLE_LIKE_YOU = Why.AGAIN.value, Why.PEOPLE_LIKE_YOU.value


class Explainer:
    """Names the person's own past with a product, or else the seed item that gives it the most support."""

    def __init__(self, store: FeatureStore) -> None:
        sources = [source for source in store.sources.values() if isinstance(source, Neighbours)]
        self._profile, self._n_items = sources[0].profile, store.n_items
        self._known = (
            tuple((source.table.offsets, source.table.columns, source.table.values) for source in sources),
            np.array([source.trust for source in sources], np.float32),
            np.array([source.why for source in sources], np.uint8),
            store.state["whys"],
            _AGAIN,
            _PEOPLE_LIKE_YOU,
        )

    def __call__(self, queries: QueryParts, candidates: Indices) -> Evidence:
        """A visit that has been read apart speaks first, and the person's history where it has nothing to say."""
        evidence = self._evidence(queries.main, candidates)
        if queries.visit is not None and len(queries.visit.history.items):
            of_visit = self._evidence(queries.visit, candidates)
            named = (of_visit.sources >= 0) & (evidence.why != _AGAIN)
            evidence.why[named], evidence.sources[named] = of_visit.why[named], of_visit.sources[named]
        return evidence

    def _evidence(self, queries: Queries, candidates: Indices) -> Evidence:
        profile, slots = self._profile(queries), scratch(self._n_items).slots
        return Evidence(*evidence_of(profile.events, profile.seeds, *self._known, candidates, slots))
