"""Item-to-item counts: products that share an order, and products that follow each other."""

from math import log
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from endcap import compute
from endcap.arrays import Array, Mask, Times
from endcap.data.dataset import Dataset
from endcap.data.events import CART, PURCHASE
from endcap.data.histories import Histories, decay_rate
from endcap.data.partitions import stacked_rows
from endcap.data.queries import Queries
from endcap.data.ragged import Ragged, Weighted
from endcap.kernels.histories import events_around
from endcap.kernels.ranker.seeds import steps_back
from endcap.kernels.rows import fill_group_order, sum_decayed
from endcap.models.base import State, Why
from endcap.models.sparse import column_sums, in_pieces, only, row_squares, top_products
from endcap.models.table import PairFactors, PairModel, matrix_in, state_of, strongest

Fraction = Annotated[float, Field(gt=0, le=1)]
_LINKS_TO_HOP = 40
_PAIRS_AT_ONCE = 40_000_000


class Cooccurrence(PairModel, name="cooccurrence"):
    """Items that share orders or visits, with recent and small orders counting most.

    An order of n lines weighs `decay / (n - 1) ** size_damping`. With c the weight of the orders that hold
    the given items and p the `popularity_damping`, j scores
    `c(i, j) / (c(i) ** (1 - p) * c(j) ** p + shrinkage)`.
    """

    class Config(PairModel.Config):
        neighbors: PositiveInt = 100
        half_life_days: PositiveFloat | None = None  # the shop's default if not set
        size_damping: Annotated[float, Field(ge=0, le=2)] = 0.5
        popularity_damping: Annotated[float, Field(ge=0, le=1)] = 0.25
        shrinkage: NonNegativeFloat = 1.0
        min_support: PositiveInt = 1  # orders that a pair must share
        max_order: Annotated[int, Field(ge=2)] = 250  # a longer order is read in pieces of this many lines

    why = Why.TOGETHER

    def _fit(self, data: Dataset, among: Mask | None = None) -> State:
        config = self.config
        by_item, orders, totals = self._pairs(data)
        row_norms, column_norms = self._norms(totals)
        table = top_products(
            only(by_item, among),
            orders,
            data.n_items,
            config.neighbors,
            row_norms=row_norms,
            column_norms=column_norms,
            shrinkage=config.shrinkage,
            min_support=config.min_support,
            skip_diagonal=True,
        )
        return state_of(table) | ({"totals": totals} if config.min_support == 1 else {})

    def _pairs(self, data: Dataset) -> PairFactors:
        orders = stacked_rows(self._orders, data)
        by_item = orders.transposed(data.n_items)
        return PairFactors(by_item, orders, row_squares(by_item))

    def _orders(self, data: Dataset) -> Weighted:
        baskets, ages = data.baskets
        freshness = np.exp(-np.minimum(self._decay_rate(data) * ages, 30))
        weights = freshness / np.maximum(baskets.lengths - 1, 1) ** self.config.size_damping
        # Each side of the product carries the root of an order's weight.
        roots = np.repeat(np.sqrt(weights).astype(np.float32), baskets.lengths)
        return in_pieces(Weighted(baskets.offsets, baskets.items, roots), self.config.max_order)

    def _decay_rate(self, data: Dataset) -> float:
        return decay_rate(self.config.half_life_days or data.half_life_days)


class StepCounter:
    def __init__(self, data: Dataset) -> None:
        self._by_basket = data.has_orders
        self._bundled = np.zeros(256, np.bool_)
        self._bundled[CART] = True
        self._bundled[PURCHASE] = data.has_orders or data.has_time

    def __call__(self, events: Histories) -> Times:
        return steps_back(
            events.offsets, events.kinds, events.baskets, events.times, self._bundled, self._by_basket
        )


class Transitions(PairModel, name="transitions"):
    """The next step of a visit or a run of purchases, from what followed the latest products for others.

    A pair d events apart counts `distance_decay ** (d - 1)`, times `forward` or `backward`; a product s steps back
    in the query counts `recency_decay ** s`. Counts are normalised as `cooccurrence` does.
    """

    class Config(PairModel.Config):
        neighbors: PositiveInt = 100
        window: Annotated[int, Field(ge=1, le=50)] = 6
        forward: NonNegativeFloat = 1.0
        backward: NonNegativeFloat = 0.5
        distance_decay: Fraction = 0.7
        recency_decay: Fraction = 0.6
        half_life_days: PositiveFloat | None = None  # the shop's default if not set
        popularity_damping: Annotated[float, Field(ge=0, le=1)] = 0.2
        shrinkage: NonNegativeFloat = 1.0
        hops: Literal[1, 2] = 1  # 2 goes on to what followed the followers, which fills a sparse table

    def _fit(self, data: Dataset, among: Mask | None = None) -> State:
        if self.config.hops == 1:
            return self._one_hop(data, among)
        closest = strongest(matrix_in(self._one_hop(data, None)), _LINKS_TO_HOP)
        return state_of(
            top_products(
                only(closest, among), closest, data.n_items, self.config.neighbors, skip_diagonal=True
            )
        )

    def _one_hop(self, data: Dataset, among: Mask | None) -> State:
        config, surroundings = self.config, _Surroundings(self.config, data, self._decay_rate(data), among)
        row_norms, column_norms = self._norms(surroundings.totals)

        def rows_of_table(start: int, stop: int) -> Weighted:
            left, right, _ = surroundings.pairs(start, stop)
            return top_products(
                left,
                right,
                data.n_items,
                config.neighbors,
                row_norms=row_norms,
                column_norms=column_norms,
                shrinkage=config.shrinkage,
                skip_diagonal=True,
            ).between(start, stop)

        table = Weighted.stacked([rows_of_table(*block) for block in surroundings.blocks()])
        return state_of(table) | {"totals": surroundings.totals}

    def _pairs(self, data: Dataset) -> PairFactors:
        return _Surroundings(self.config, data, self._decay_rate(data)).pairs(0, data.n_items)

    def _decay_rate(self, data: Dataset) -> float:
        return decay_rate(self.config.half_life_days or data.half_life_days)

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self._steps = StepCounter(data)

    def _weigh(self, queries: Queries) -> Weighted:
        events, rate = queries.history, -log(self.config.recency_decay)
        return Weighted(
            *sum_decayed(
                events.offsets, events.items, np.sqrt(events.weights), -self._steps(events), 0.0, rate
            )
        )


def _liked_events(data: Dataset, rate: float) -> Weighted:
    """Each person's events that show interest, weighted by how fresh they are."""
    liked = data.histories.weights > 0
    events = data.histories.plain().where(liked)
    ages = (data.end - data.histories.times).astype(np.float32)[liked]
    return Weighted(events.offsets, events.items, np.exp(-(np.float32(rate) * ages).clip(0, 30)))


class _Surroundings:
    """Each item's events, times the items around each event. Only the items `among` have any."""

    def __init__(
        self, config: Transitions.Config, data: Dataset, rate: float, among: Mask | None = None
    ) -> None:
        events = stacked_rows(lambda partition: _liked_events(partition, rate), data)
        self._items, self._freshness = events.items, events.weights
        self._people, before = compute.empty_like(events.items, np.int32), 0
        for run, span in events.runs():
            self._people[span] = run.rows + before
            before += len(run)
        self.totals = column_sums(events, data.n_items, lambda run: run.weights).astype(np.float32)
        ways = [(sign, weight) for sign, weight in ((1, config.forward), (-1, config.backward)) if weight]
        distances = np.arange(1, config.window + 1)
        self._shifts = np.outer([sign for sign, _ in ways], distances).ravel().astype(np.int64)
        worth = np.outer([weight for _, weight in ways], config.distance_decay ** (distances - 1))
        self._worth = worth.ravel().astype(np.float32)
        positions = compute.empty_like(events.items, np.int64)
        by_item = only(Ragged(fill_group_order(events.items, data.n_items, positions), positions), among)
        self._offsets = by_item.offsets
        self._positions: Array = by_item.items

    def blocks(self) -> list[tuple[int, int]]:
        """Runs of items, of which each has few enough pairs to hold at once."""
        count = 1 + len(self._positions) * len(self._shifts) // _PAIRS_AT_ONCE
        return compute.balanced_blocks(self._offsets, count)

    def pairs(self, start: int, stop: int) -> PairFactors:
        first, last = self._offsets[start], self._offsets[stop]
        own, ends = self._positions[first:last], self._offsets.clip(first, last) - first
        around = events_around(self._items, self._people, own, self._shifts, self._worth)
        events = Weighted(ends, np.arange(len(own), dtype=np.int32), self._freshness[own])
        return PairFactors(events, Weighted(*around), self.totals)
