"""Models that need no history: bestsellers, trending products and a random baseline."""

from copy import copy
from typing import Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from endcap.arrays import Array, Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.long_arrays import counts_of
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged, Weighted
from endcap.data.sums import HIGHEST, Sums, summed
from endcap.errors import did_you_mean
from endcap.kernels.hashing import MULTIPLIER
from endcap.kernels.rows import group_order, last_of_each, look_up, sum_decayed
from endcap.models.base import Evidence, Model, State, Why, best_entries
from endcap.models.fixed_order import FixedOrder
from endcap.models.product_types import product_types


def popularity(data: Dataset, half_life_days: float | None) -> tuple[Floats, Array]:
    """Decayed interest in each item, and its buyers. Repeats count less and less, so no one makes a bestseller."""
    sums = summed(count_interest, data, half_life_days and float(half_life_days))
    return sums["votes"], sums["buyers"]


def count_interest(partition: Dataset, half_life_days: float | None) -> Sums:
    interests = partition.histories.interests(partition.end, half_life_days)
    votes = np.log2(1 + interests.weights / max(*partition.settings.weights.values(), 1e-9))
    return {
        "votes": np.bincount(interests.items, votes, partition.n_items),
        "buyers": counts_of(interests.items, partition.n_items),
    }


class Popular(FixedOrder, name="popular"):
    """Bestsellers, recent sales counting most; it has an opinion on every product, so it fills short lists."""

    class Config(Model.Config):
        half_life_days: PositiveFloat | None = 21.0

    counts_in_sums = True

    def _fit(self, data: Dataset) -> State:
        scores, buyers = popularity(data, self.config.half_life_days)
        # Calling something popular must be true: it takes more than one buyer, and more than the middling item has.
        middling = np.median(scores[buyers > 0]) if buyers.any() else 0
        return {"scores": scores, "popular": (buyers > 1) & (scores >= middling)}

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        evidence = Evidence.of(Why.CATALOGUE, candidates)
        evidence.why[self.state["popular"][candidates]] = Why.POPULAR.value
        return evidence


class PopularByCategory(Model, name="popular-by-category"):
    """Bestsellers of the categories that the person, the cart or the viewed product belongs to."""

    class Config(Popular.Config):
        attribute: str = "category"  # a column, or "product_type" for the types that endcap works out

    counts_in_sums = True

    def obstacle(self, data: Dataset) -> str | None:
        name, columns = self.config.attribute, data.catalogue.columns
        # As a hybrid's part, it must suit a shop with no categories.
        if name in columns or name in ("category", "product_type"):
            return None
        return (
            f"the products have no column {name!r}.{did_you_mean(name, columns)} "
            f"Set `attribute` to one of: {', '.join(columns)}."
        )

    def _fit(self, data: Dataset) -> State:
        scores, _ = popularity(data, self.config.half_life_days)
        by_type = self.config.attribute == "product_type"
        labels = product_types(data) if by_type else data.catalogue.labels(self.config.attribute)
        ranked = np.argsort(-scores, kind="stable").astype(np.int32)
        ranked = ranked[(labels.codes[ranked] >= 0) & (scores[ranked] > 0)]
        offsets, positions = group_order(labels.codes[ranked], len(labels.names))
        return {
            "scores": scores,
            "categories": labels.codes,
            "offsets": offsets,
            "members": ranked[positions],
        }

    def _prepare(self, data: Dataset) -> None:
        self._members = Ragged(self.state["offsets"], self.state["members"])

    def _tastes(self, queries: Queries) -> Weighted:
        """Each row's interest in each category."""
        interests = queries.interests()
        categories = self.state["categories"][interests.items]
        weights = np.where(categories >= 0, interests.weights, 0)
        return Weighted(*sum_decayed(interests.offsets, categories, weights, queries.history.times, 0.0, 0.0))

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        tastes = self._tastes(queries)
        taste = look_up(
            tastes.offsets, tastes.items, tastes.weights, self.state["categories"][candidates], 0.0
        )
        scores = taste * self.state["scores"][candidates]
        return np.where((scores > 0) & (candidates >= 0), scores, np.float32(-np.inf))

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        tastes = self._tastes(queries)
        members = self._members.take(tastes.items)
        scores = tastes.weights[members.rows] * self.state["scores"][members.items]
        return best_entries(members.offsets[tastes.offsets], members.items, scores, k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.of(Why.POPULAR_IN_CATEGORY, candidates)


def count_people_by_period(partition: Dataset, period: float, periods: int) -> Sums:
    """How many people showed interest in each item, in the last period and in those before it, a column each.

    Each counts once in a period, so one person's flood is no trend.
    """
    events = partition.histories
    within = (events.times > partition.end - period * periods) & (events.weights > 0)
    events = events.where(within & (events.times <= partition.end))
    back = ((partition.end - events.times) // max(period, 1e-9)).clip(0, periods - 1)
    people = np.zeros((partition.n_items, periods), np.float32)
    for column in range(periods):
        counted = last_of_each(events.offsets, events.items, back == column)
        people[:, column] = np.bincount(events.items[counted], minlength=partition.n_items)
    return {"people": people}


def count_start(partition: Dataset) -> Sums:
    return {f"{HIGHEST}-time": np.array([-partition.histories.times.min(initial=np.inf)])}


def surprise(recent: Array, usual: Array, min_people: int) -> Floats:
    """The rise over the usual count, in standard deviations of chance; -inf where there is none."""
    rise = (recent - usual) / np.sqrt(usual + 3)
    return np.where((rise > 0) & (recent >= min_people), rise, -np.inf).astype(np.float32)


class Trending(FixedOrder, name="trending"):
    """Products that more people chose lately than their earlier weeks and the shop's own growth predict."""

    class Config(Model.Config):
        days: PositiveFloat = 7.0
        earlier_periods: PositiveInt = 6
        min_people: PositiveInt = 3

    counts_in_sums = True

    def _fit(self, data: Dataset) -> State:
        span = max(data.end + summed(count_start, data)[f"{HIGHEST}-time"].item(), 0)
        period = min(self.config.days * DAY, span / 3)
        people = summed(count_people_by_period, data, period, self.config.earlier_periods + 1)["people"]
        recent, *earlier = people.T.astype(np.float64)
        before = np.sum(earlier, axis=0)
        periods = max(sum(counts.any() for counts in earlier), 1)
        # In a busy week everything rises; in a quiet one, falling slowly is still no rise.
        usual = before * max(recent.sum() / max(before.sum(), 1), 1 / periods)
        return {
            "scores": surprise(recent, usual, self.config.min_people),
            "recent": recent.astype(np.float32),
            "usual": usual.astype(np.float32),
        }

    def rescored(self, scores: Floats) -> Self:
        """A copy that ranks by `scores`, which count live events too. Its `state` is still what was fitted."""
        live = copy(self)
        rising = np.flatnonzero(np.isfinite(scores)).astype(np.int32)
        live._scores = np.append(scores, np.float32(-np.inf))
        live.order = rising[np.argsort(-scores[rising], kind="stable")]
        return live

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.of(Why.TRENDING, candidates)


class Random(Model, name="random"):
    """Products in a random order, which differs between histories and is fixed by the seed."""

    class Config(Model.Config):
        seed: int = 0

    def _fit(self, data: Dataset) -> State:
        rng = np.random.default_rng(self.config.seed)
        return {"keys": rng.integers(0, 2**32, data.n_items, dtype=np.uint32)}

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        keys, history = self.state["keys"], queries.history
        running = np.append(np.uint32(0), np.cumsum(keys[history.items], dtype=np.uint32))
        mixed = (keys[candidates] ^ np.diff(running[history.offsets])[:, None]) * np.uint32(MULTIPLIER)
        return np.where(candidates >= 0, (mixed >> 8) / 2**24, -np.inf).astype(np.float32)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.of(Why.CATALOGUE, candidates)
