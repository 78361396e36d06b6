"""Features of the person, and of their own past with each candidate."""

import numpy as np

from endcap.arrays import Floats, Indices
from endcap.data.events import DAY
from endcap.data.queries import Queries
from endcap.kernels.ranker import habits
from endcap.models.base import State
from endcap.ranking.components import BuiltInComponent, FeatureBlock, SharedFits
from endcap.ranking.features.items import statistics_of
from endcap.ranking.profiles import scratch

_PERIOD_ENDS = (0, 4, 8, 14, 21, 30, 42, 56, 75, 95, 120, 150, 185, 225, 270, 320)  # days ago


class Customer(BuiltInComponent, FeatureBlock, name="customer-features"):
    """How much, and how lately, the person shops."""

    names = tuple(f"customer: {name}" for name in habits.CUSTOMER_FEATURES)

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        habits.customer_features(self.profile(queries).events, queries.now, out)


class OwnHistory(BuiltInComponent, FeatureBlock, name="own-history-features"):
    """How often, how lately and at what gaps the person has chosen the candidate."""

    names = (*(f"own history: {name}" for name in habits.OWN_FEATURES), "customer: repeats")
    ranked = ("own history: lasting",)

    def _learn(self, fits: SharedFits) -> State:
        return {"cycles": statistics_of(fits, self.config.pace).column("repurchase cycle")}

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        events, slots = self.profile(queries).events, scratch(self.n_items).slots
        habits.own_features(events, queries.now, self.state["cycles"], candidates, slots, out[:-1], out[-1])


class Exposure(BuiltInComponent, FeatureBlock, name="exposure-features"):
    """How often the person chose the candidate, against how often the crowd did while the person was active.

    It tells a taste from a product that was simply in season, or on offer, when they shopped.
    """

    names = tuple(f"against the crowd: {name}" for name in habits.EXPOSURE_FEATURES)

    def _learn(self, fits: SharedFits) -> State:
        data, pace = fits.data, self.config.pace
        ends = data.end - np.array(_PERIOD_ENDS[::-1]) * DAY * pace
        counts = np.zeros((data.n_items, len(ends)))
        for events, _ in data.histories.blocks():
            periods = np.searchsorted(ends, events.times).clip(0, len(ends) - 1)
            cells = events.items * np.int64(len(ends)) + periods
            np.add.at(counts.ravel(), cells[events.weights > 0], 1.0)
        return {
            "period_ends": ends,
            "shares": (counts / np.maximum(counts.sum(axis=0), 1)).astype(np.float32),
            "present": statistics_of(fits, pace).column("popularity: in small orders, 5 days"),
        }

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        state, events, slots = self.state, self.profile(queries).events, scratch(self.n_items).slots
        habits.exposure_features(
            events, state["period_ends"], state["shares"], state["present"], candidates, slots, out
        )
