"""A customer's own products, when they are due."""

import numpy as np
from pydantic import PositiveFloat

from endcap.arrays import Array, Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, PURCHASE
from endcap.data.histories import decay_rate
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.data.sums import Sums, summed
from endcap.kernels.histories import repurchase_gaps
from endcap.kernels.rows import last_of_each, look_up, sum_decayed
from endcap.models.base import Evidence, Model, State, Why, best_entries

_PRIOR_BUYERS = 5  # an item with few buyers is taken to be like the shop's average


def repurchase_habits(data: Dataset) -> tuple[Floats, Floats]:
    """For each item: the share of its purchases that were followed by another, and the usual days between."""
    sums = summed(count_repurchases, data)
    purchases, repeats, log_gaps = sums["purchases"], sums["repeats"], sums["log gaps"]

    def shrunk(total: Array, count: Array) -> Array:
        return (total + _PRIOR_BUYERS * total.sum() / max(count.sum(), 1)) / (count + _PRIOR_BUYERS)

    return shrunk(repeats, purchases).astype(np.float32), np.expm1(shrunk(log_gaps, repeats)).astype(
        np.float32
    )


def count_repurchases(partition: Dataset) -> Sums:
    events = partition.histories
    bought = (events.kinds == PURCHASE) & (events.weights > 0)
    counts = repurchase_gaps(events.offsets, events.items, events.times, bought, partition.n_items)
    return dict(zip(("purchases", "repeats", "log gaps"), counts, strict=True))


class BuyAgain(Model, name="buy-again"):
    """What the customer bought often and lately, weighed by how much and how soon people rebuy it."""

    class Config(Model.Config):
        half_life_days: PositiveFloat | None = 90.0
        lead_days: PositiveFloat = 7.0  # how far ahead a product counts as due

    counts_in_sums = True

    def _fit(self, data: Dataset) -> State:
        repeat_rates, cycles = repurchase_habits(data)
        return {"repeat_rates": repeat_rates, "cycles": cycles}

    def _due(self, queries: Queries) -> Weighted:
        events = queries.history
        weights = events.weights * (events.kinds == PURCHASE)
        rate = decay_rate(self.config.half_life_days)
        own = Weighted(*sum_decayed(events.offsets, events.items, weights, events.times, queries.now, rate))
        latest = last_of_each(events.offsets, events.items, weights > 0)
        items = events.items[latest]
        idle_days = np.maximum(queries.now - events.times[latest], 0) / DAY
        readiness = -np.expm1(-4 * (idle_days + self.config.lead_days) / (self.state["cycles"][items] + 1))
        # Both list each row's distinct items, in different orders.
        rows = own.rows.astype(np.int64) * self.n_items
        counts = np.empty(len(items), np.float32)
        counts[np.argsort(rows + items)] = own.weights[np.argsort(rows + own.items)]
        scores = counts * readiness * np.sqrt(self.state["repeat_rates"][items] + 1e-3)
        return Weighted(own.offsets, items, scores.astype(np.float32))

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        due = self._due(queries)
        return look_up(*due.arrays, candidates, -np.inf)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        due = self._due(queries)
        return best_entries(*due.arrays, k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.of(Why.AGAIN, candidates, candidates)
