"""The placement `new_arrivals`: the newest products, in one person's order."""

import numpy as np

from endcap.arrays import Floats, Indices
from endcap.data.queries import Eligible, TopK
from endcap.engine.pipeline import Pipeline, RankedLists, Rows
from endcap.kernels.rows import fill_in_order
from endcap.merchandising.reranking.arranging import Ranking
from endcap.models.base import Evidence, Why

_NEW_DAYS = 30
_FEWEST, _MOST = 20, 500  # products; a range that seldom changes still has some that are its newest
_STILL_NEW_DAYS = 90  # an older product may be among the newest, but no reason calls it new
# Reciprocal rank fusion of the person's order with the order of arrival.
_RANK_OFFSET, _NEWNESS_WEIGHT = 10, 0.3


class NewArrivals(Pipeline):
    """Someone of whom nothing is known gets the newest first."""

    def score_of(self, lists: RankedLists, item: int) -> None:
        return None

    def evidence(self, lists: RankedLists) -> Evidence:
        why, sources = super().evidence(lists)
        # A first sale is only a guess at the day of arrival.
        is_dated = (lists.items >= self.shelf.data.n_items) | ("created_at" in self.shelf)
        is_new = is_dated & (self.shelf.numbers("age_days")[lists.items] <= _STILL_NEW_DAYS) & (sources < 0)
        return Evidence(np.where(is_new, np.uint8(Why.NEW.value), why), sources)

    def _ranking(self, rows: Rows, depth: int, eligible: Eligible) -> Ranking:
        newest, excluded = self._newest(eligible), eligible.excluded
        items = np.full((len(rows.queries), len(newest) + 1), -1, np.int32)
        fill_in_order(items, newest, eligible.allowed, excluded.offsets, excluded.items)
        arrival = np.arange(items.shape[1], dtype=np.float32)
        scores = np.tile(_NEWNESS_WEIGHT / (_RANK_OFFSET + arrival), (len(items), 1))
        if (is_known := rows.queries.history.lengths > 0).any():
            places = _places(self.model.score(rows.queries, self._known(items)))
            scores[is_known] += 1 / (_RANK_OFFSET + places[is_known])
        scores[items < 0] = -np.inf
        order = np.argsort(-scores, axis=1, kind="stable")
        top = TopK(np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1))
        nothing_else = Eligible(np.zeros_like(eligible.allowed), excluded)
        for row, intent in enumerate(rows.intents):
            if intent and self.visit:
                self.visit.steer(intent, top, row, rows.queries, nothing_else, self.rules.products.types)
        return Ranking(*top, top.items < 0)

    def _newest(self, eligible: Eligible) -> Indices:
        """Return the new products that the rules allow, newest first."""
        shelf, ages = self.shelf, self.shelf.numbers("age_days")

        def by_age() -> Indices:
            order = self.rules.products.bestsellers
            order = order[~np.isnan(ages[order]) & shelf.offered[order]]
            order = order[np.argsort(ages[order], kind="stable")]
            return order[: max(np.count_nonzero(ages[order] <= _NEW_DAYS), _FEWEST)]

        newest = shelf.cached((self.rules, "newest"), ("age_days", "available"), by_age)
        return newest[eligible.allowed[newest]][:_MOST]


def _places(scores: Floats) -> Floats:
    """Return each score's place in its row, from 0. Products that the model has no opinion of share the middle."""
    places = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1).astype(np.float32)
    return np.where(np.isfinite(scores), places, np.float32(scores.shape[1] / 2))
