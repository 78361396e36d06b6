"""What is bought with a product far more often than chance."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from endcap import compute
from endcap.arrays import Array, Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE
from endcap.data.histories import decay_rate
from endcap.data.ragged import Ragged, Weighted
from endcap.kernels.pairs import are_paired, count_pairs
from endcap.kernels.rows import group_order, last_of_each
from endcap.models.base import Evidence, State, Why
from endcap.models.product_types import product_types
from endcap.models.table import TableModel, state_of, strongest

_PARTNERS = 300  # of each product or type, by weight, that are kept for scoring and for reasons
_ROWS_PER_BLOCK = 2048
_USUAL_LINES, _MOST_LINES = 100, 1000  # a longer order is a restock, unless a tenth of the shop's are as long
_LATEST_LINES = 20_000_000  # of a large shop; older orders would add time and no pairs
_PRIOR_ORDERS = 8.0  # what the pair's types count for, against the pair's own orders
_REPEATED_TYPE = (
    0.5  # after n better partners of its type, one keeps this much of its score to the power n squared
)


class _Orders(NamedTuple):
    """Each buyer's orders are consecutive, the latest first."""

    lines: Ragged
    buyers: Indices
    weights: Floats  # of one pair of lines; the mean is 1


class _Pairs(NamedTuple):
    observed: Weighted
    expected: Array  # beside each entry: its weight if orders were filled at random


class Together(TableModel, name="together"):
    """Products that several people bought with this one, and far more often than chance.

    A pair's lift is its observed weight of orders over the expected one, drawn towards the lift of the two products'
    types. It scores `(lift - 1) * sqrt(expected)`, which is `(observed - expected) / sqrt(expected)`.
    """

    class Config(TableModel.Config):
        neighbors: PositiveInt = 30
        min_buyers: Annotated[int, Field(ge=2)] = 3  # distinct people who bought the pair in one order
        min_lift: Annotated[float, Field(ge=1)] = 1.5
        size_damping: Annotated[float, Field(ge=0, le=2)] = (
            0.5  # an order of n weighs 1 / (n - 1) to this power
        )

    why = Why.TOGETHER

    def _fit(self, data: Dataset) -> State:
        config = self.config
        orders = _orders_of(data, config.size_damping)
        types = product_types(data).codes
        # A product of no known type is a type of its own.
        types = np.where(types >= 0, types, types.max(initial=0) + np.cumsum(types < 0)).astype(np.int32)
        pairs, expected = _count(orders, orders.lines.items, data.n_items, config.min_buyers)
        rows = pairs.rows
        prior = _lifts_of_types(orders, types, types[rows], types[pairs.items], config.min_buyers)
        lift = (pairs.weights + _PRIOR_ORDERS) / (expected + _PRIOR_ORDERS / prior)
        scores = (lift - 1) * np.sqrt(expected)
        kept = (pairs.weights >= config.min_lift * expected) & (lift > 1)
        table = Weighted(pairs.offsets, pairs.items, scores.astype(np.float32)).where(kept)
        table = strongest(_varied(table, types), config.neighbors)
        return state_of(table) | {"pair_offsets": pairs.offsets, "pair_items": pairs.items}

    def vetted(self, evidence: Evidence, items: Indices) -> Evidence:
        """Return any model's evidence, claiming "often chosen with" only where several buyers bear it out.

        The other pairs still name their source, as the cause of the suggestion.
        """
        claimed = evidence.why == Why.TOGETHER.value
        if not np.count_nonzero(claimed):
            return evidence
        pairs = self.state["pair_offsets"], self.state["pair_items"]
        holds = are_paired(*pairs, evidence.sources[claimed], items[claimed])
        why = evidence.why.copy()
        why[claimed] = np.where(holds, Why.TOGETHER.value, Why.ALSO_LIKED.value)
        return Evidence(why, evidence.sources)


def _orders_of(data: Dataset, size_damping: float) -> _Orders:
    """Purchases, where the shop has any; else whatever shows interest in one visit."""
    events = data.histories
    counted = events.weights > 0
    if (bought := counted & (events.kinds == PURCHASE)).any():
        counted = bought
    if data.has_time and (surplus := np.count_nonzero(counted) - _LATEST_LINES) > 0:
        counted &= events.times >= np.partition(events.times[counted], surplus)[surplus]
    chosen = np.flatnonzero(counted)
    offsets, order = group_order(events.baskets[chosen], int(events.baskets.max(initial=-1)) + 1)
    chosen = chosen[order]
    lines = Ragged(offsets, events.items[chosen])
    lines = lines.where(last_of_each(offsets, lines.items, np.ones(len(chosen), np.bool_)))

    sizes = lines.lengths
    longest = np.quantile(sizes[sizes > 1], 0.9) if (sizes > 1).any() else 0
    used = np.flatnonzero((sizes > 0) & (sizes <= np.clip(longest, _USUAL_LINES, _MOST_LINES)))
    first_events = chosen[offsets[used]]
    latest_first = np.argsort(-first_events)  # events run by person, and then by time
    used, first_events = used[latest_first], first_events[latest_first]
    buyers = np.searchsorted(events.offsets, first_events, side="right") - 1
    ages = np.maximum(data.end - events.times[first_events], 0)
    weights = (
        np.exp(-np.minimum(decay_rate(data.half_life_days) * ages, 30))
        / np.maximum(sizes[used] - 1, 1) ** size_damping
    )
    if len(used):
        weights /= np.average(weights, weights=sizes[used])
    return _Orders(lines.take(used.astype(np.int32)), buyers.astype(np.int32), weights.astype(np.float32))


def _count(orders: _Orders, labels: Indices, width: int, min_buyers: int) -> _Pairs:
    """Count the pairs of `labels`, which run beside the orders' lines."""
    by_label, lines = group_order(labels, width), (labels, orders.lines.rows)
    about_orders = orders.lines.offsets, orders.buyers, orders.weights
    blocks = compute.run(
        lambda rows: count_pairs(by_label, lines, about_orders, rows, min_buyers, _PARTNERS),
        compute.even_blocks(width, _ROWS_PER_BLOCK) or [(0, 0)],
    )
    lengths, partners, weights, totals = map(np.concatenate, zip(*blocks, strict=True))
    observed = Weighted(np.append(0, lengths.cumsum()), partners, weights)
    # A label's chance of filling a line beside another is its share of all that is ordered, alone or not.
    alone = orders.lines.lengths == 1
    demand = totals + np.bincount(labels[orders.lines.offsets[:-1][alone]], orders.weights[alone], width)
    odds = demand / np.maximum(demand.sum() - demand, 1e-9)
    return _Pairs(observed, totals.repeat(lengths) * odds[partners])


def _lifts_of_types(orders: _Orders, types: Indices, left: Indices, right: Indices, min_buyers: int) -> Array:
    """The lift of each pair of types in `left` and `right`; 1 for one that too few bought."""
    width = int(types.max(initial=-1)) + 1
    pairs, expected = _count(orders, types[orders.lines.items], width, min_buyers)
    lifts = np.append((pairs.weights + _PRIOR_ORDERS) / (expected + _PRIOR_ORDERS), 1)
    keys = np.append(pairs.rows.astype(np.int64) * width + pairs.items, width**2)
    order, wanted = np.argsort(keys), left.astype(np.int64) * width + right
    found = order[np.searchsorted(keys, wanted, sorter=order)]
    return np.where(keys[found] == wanted, lifts[found], 1)


def _varied(table: Weighted, types: Indices) -> Weighted:
    """Lower each row's second and later partners of one type, so that flavours do not crowd out what goes with them."""
    groups = table.rows.astype(np.int64) * (int(types.max(initial=0)) + 1) + types[table.items]
    order = np.lexsort((-table.weights, groups))
    places = np.empty(len(order), np.float32)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return Weighted(
        table.offsets,
        table.items,
        table.weights * np.float32(_REPEATED_TYPE) ** np.square(places.clip(max=6)),
    )
