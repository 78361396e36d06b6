"""Features of the person, and of their own past with each candidate."""

import numpy as np

from endcap.arrays import Floats, Indices, Times
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.queries import Queries
from endcap.data.sums import Sums, summed
from endcap.kernels.ranker import habits
from endcap.kernels.rhythms import RHYTHM_FEATURES
from endcap.models.base import State
from endcap.models.product_types import product_types
from endcap.models.rhythms import Rhythms, rhythms_of
from endcap.ranking.components import BuiltInComponent, FeatureBlock, Reads, SharedFits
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
    reads = Reads.PERSON

    def _learn(self, fits: SharedFits) -> State:
        data, pace = fits.data, self.config.pace
        counts = summed(count_by_period, data, pace)["counts"]
        return {
            "period_ends": _period_ends(data, pace),
            "shares": (counts / np.maximum(counts.sum(axis=0, dtype=np.float64), 1)).astype(np.float32),
            "present": statistics_of(fits, pace).column("popularity: in small orders, 5 days"),
        }

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        state, events, slots = self.state, self.profile(queries).events, scratch(self.n_items).slots
        habits.exposure_features(
            events, state["period_ends"], state["shares"], state["present"], candidates, slots, out
        )


def _period_ends(data: Dataset, pace: float) -> Times:
    return data.end - np.array(_PERIOD_ENDS[::-1]) * DAY * pace


def count_by_period(partition: Dataset, pace: float) -> Sums:
    ends = _period_ends(partition, pace)
    counts = np.zeros((partition.n_items, len(ends)), np.float32)
    for events, _ in partition.histories.blocks():
        periods = np.searchsorted(ends, events.times).clip(0, len(ends) - 1)
        cells = events.items * np.int64(len(ends)) + periods
        np.add.at(counts.ravel(), cells[events.weights > 0], np.float32(1))
    return {"counts": counts}


class Repurchase(BuiltInComponent, FeatureBlock, name="repurchase-features"):
    """How far the candidate is from being due, by the person's rhythm, the product's and the quantity bought."""

    names = tuple(f"rhythm: {name}" for name in RHYTHM_FEATURES)
    reads = Reads.PERSON

    def _learn(self, fits: SharedFits) -> State:
        return rhythms_of(fits.data).state

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self._rhythms = Rhythms(self.state)

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        self._rhythms.write(queries, candidates, out)


class Loyalty(BuiltInComponent, FeatureBlock, name="loyalty-features"):
    """How often the person chooses the candidate's type of product, and how often it is then this one."""

    names = tuple(f"loyalty: {name}" for name in habits.LOYALTY_FEATURES)
    reads = Reads.PERSON

    def _learn(self, fits: SharedFits) -> State:
        return {"types": product_types(fits.catalogue.data).codes}

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        events, slots = self.profile(queries).events, scratch(2 * self.n_items + 2).slots
        habits.loyalty_features(events, queries.now, self.state["types"], candidates, slots, out)


class OwnOrders(BuiltInComponent, FeatureBlock, name="own-order-features"):
    """What this person has put in one order with the products that are in their cart."""

    names = tuple(f"own orders: {name}" for name in habits.OWN_ORDER_FEATURES)
    reads = Reads.PERSON_AND_CART

    def _learn(self, fits: SharedFits) -> State:
        return {"types": product_types(fits.catalogue.data).codes}

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        events, cart, slots = self.profile(queries).events, queries.cart, scratch(self.n_items).slots
        habits.own_order_features(
            events, cart.offsets, cart.items, self.state["types"], candidates, slots, out
        )
