"""The one path from queries to lists, in a backtest, a batch and the service alike."""

from dataclasses import dataclass

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.placements import NEVER_PADDED
from endcap.data.queries import Eligible, Queries, TopK
from endcap.models.base import Evidence, Model, best_of
from endcap.models.fixed_order import FixedOrder

_MATCHES_TO_ORDER = 100
_PERSONAL_SAY = 0.5  # the person's favourite match beats one that fits the words up to 50% better


@dataclass(frozen=True, eq=False)
class Lists:
    """(rows, n), padded with -1."""

    items: Indices
    scores: Floats
    filled: Mask  # slots that the fallback filled
    asked: Queries  # as the model saw them


@dataclass(frozen=True, eq=False)
class Pipeline:
    """One placement's stages."""

    kind: str
    data: Dataset
    model: Model
    fallback: FixedOrder
    taste: Model | None = None  # orders a search's matches for the person

    def lists(self, queries: Queries, n: int, eligible: Eligible) -> Lists:
        asked = self._focus(queries)
        items, scores = self._rank(asked, n, eligible)
        filled = np.zeros(items.shape, np.bool_)
        if self.kind not in NEVER_PADDED and items[:, -1].min(initial=0) < 0:
            empty = items < 0
            self.fallback.fill(items, eligible)
            filled = empty & (items >= 0)
            floor = scores.min(axis=1, initial=0, where=~empty, keepdims=True)
            scores = np.where(filled, floor, scores)
        return Lists(items, scores, filled, asked)

    def evidence(self, lists: Lists) -> Evidence:
        if not lists.filled.any():
            return self.model.explain(lists.asked, lists.items)
        ranked = self.model.explain(lists.asked, np.where(lists.filled, -1, lists.items))
        filling = self.fallback.explain(lists.asked, lists.items)
        return Evidence(*(np.where(lists.filled, *pair) for pair in zip(filling, ranked, strict=True)))

    def _focus(self, queries: Queries) -> Queries:
        """A product page and a cart are about their products, whoever is looking."""
        if self.kind not in ("similar", "cart"):
            return queries
        nobody = np.full(len(queries), -1, np.int32)
        if self.kind == "similar":
            return self.data.queries_for(nobody, viewed=queries.viewed)
        return self.data.queries_for(nobody, cart=queries.cart)

    def _rank(self, queries: Queries, n: int, eligible: Eligible) -> TopK:
        if self.taste is None:
            return self.model.retrieve(queries, n, eligible)
        matches, fit = self.model.retrieve(queries, max(n, _MATCHES_TO_ORDER), eligible)
        taste = self.taste.score(queries, matches)
        place = (taste[:, None, :] > taste[:, :, None]).sum(axis=2)
        boost = np.where(np.isfinite(taste), _PERSONAL_SAY / np.sqrt(1 + place), 0)
        return best_of(matches, (fit * (1 + boost)).astype(np.float32), n, eligible)
