"""What is bought with a product far more often than chance."""

from dataclasses import dataclass, replace
from math import exp
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveInt

from endcap import compute
from endcap.arrays import Array, Floats, Indices
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE
from endcap.data.histories import decay_rate
from endcap.data.ragged import Ragged, Weighted
from endcap.data.sums import lengthened, without
from endcap.kernels.pairs import are_paired, count_pairs
from endcap.kernels.rows import group_order, last_of_each
from endcap.models.base import Evidence, State, Why
from endcap.models.product_types import product_types
from endcap.models.sparse import only
from endcap.models.table import TableModel, matrix_in, state_of, strongest

_PARTNERS = 300  # of each product or type, by weight, that are kept for scoring and for reasons
_ROWS_PER_BLOCK = 2048
_USUAL_LINES, _MOST_LINES = 100, 1000  # a longer order is a restock, unless a tenth of the shop's are as long
_LATEST_LINES = 20_000_000  # of a large shop; older orders would add time and no pairs
_PRIOR_ORDERS = 8.0  # what the pair's types count for, against the pair's own orders
_UNCOUNTED = np.int32(2**30)  # the buyers of a pair, in a model that was saved without their number
_REPEATED_TYPE = (
    0.5  # after n better partners of its type, one keeps this much of its score to the power n squared
)


class _Measure(NamedTuple):
    """How a fit read the shop's orders. An increment is read alike."""

    only_purchases: float  # 1 or 0
    most_lines: float
    unit: float  # the weight that counts as 1


class _Orders(NamedTuple):
    """Each buyer's orders are consecutive, the latest first."""

    lines: Ragged
    buyers: Indices
    weights: Floats  # of one pair of lines; the mean is 1
    measure: _Measure


@dataclass(frozen=True, eq=False)
class _Pairs(Weighted):
    buyers: Indices  # how many people have ordered each


@dataclass(frozen=True, eq=False)
class _Listed(_Pairs):
    """Pairs that enough people have bought."""

    priors: Floats  # the lift of each one's types; 0 where an increment has brought the pair


class _Counts(NamedTuple):
    pairs: _Pairs  # the observed weight of orders
    totals: Array  # of each label, over all its partners
    demand: Array  # likewise, with the orders that hold it alone

    def expected(self) -> Array:
        """Beside each pair, its weight if orders were filled at random.

        A label's chance of filling a line beside another is its share of all that is ordered, alone or not.
        """
        odds = self.demand / np.maximum(self.demand.sum() - self.demand, 1e-9)
        return self.totals.repeat(self.pairs.lengths) * odds[self.pairs.items]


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
    fits_on_workers = True

    def _fit(self, data: Dataset) -> State:
        config, types = self.config, _types_of(data)
        orders = _orders_of(data, config.size_damping)
        counts = _count(orders, orders.lines.items, data.n_items, config.min_buyers)
        of_types = _count(
            orders, types[orders.lines.items], int(types.max(initial=-1)) + 1, config.min_buyers
        )
        lifts = (of_types.pairs.weights + _PRIOR_ORDERS) / (of_types.expected() + _PRIOR_ORDERS)
        pairs = counts.pairs
        priors = _values_at(replace(of_types.pairs, weights=lifts), types[pairs.rows], types[pairs.items], 1)
        return _state_of(self._scored(counts, priors, types), counts, priors, orders.measure)

    def _scored(self, counts: _Counts, priors: Array, types: Indices) -> Weighted:
        """`priors` has the lift of each pair's types. Where it is 0, the two products count as types of their own."""
        pairs, expected = counts.pairs, counts.expected()
        priors = np.where(priors > 0, priors, (pairs.weights + _PRIOR_ORDERS) / (expected + _PRIOR_ORDERS))
        lift = (pairs.weights + _PRIOR_ORDERS) / (expected + _PRIOR_ORDERS / priors)
        scores = (lift - 1) * np.sqrt(expected)
        kept = (pairs.weights >= self.config.min_lift * expected) & (lift > 1)
        table = Weighted(pairs.offsets, pairs.items, scores.astype(np.float32)).where(kept)
        return strongest(_varied(table, types), self.config.neighbors)

    @property
    def is_incremental(self) -> bool:
        return "measure" in self.state

    def updated(self, change: DataChange) -> Self:
        """An increment corrects the pairs of the products that its people bought, and scores those again."""
        data, state = change.data, self.state
        if data.increment is None or not self.is_incremental:
            return self.refitted(data)
        measure, width = _Measure(*state["measure"].tolist()), data.n_items
        old, new = (
            _orders_of(each, self.config.size_damping, measure)
            for each in (data.increment.old, data.increment.new)
        )
        taken, added = (_count(each, each.lines.items, width, 1) for each in (old, new))
        share = np.float32(exp(-decay_rate(data.half_life_days) * data.increment.elapsed))
        totals = without(lengthened(state["totals"], width), taken.totals) * share + added.totals
        demand = without(lengthened(state["demand"], width), taken.demand) * share + added.demand

        touched, rows = (taken.demand > 0) | (added.demand > 0), change.origins
        stored = matrix_in(state, "pair").take(rows)
        buyers = state.get("pair_buyers", np.broadcast_to(_UNCOUNTED, stored.items.shape))
        listed = _Listed(stored.offsets, stored.items, stored.weights, buyers, state["pair_priors"])
        own = _corrected(
            only(listed, touched), taken.pairs, added.pairs, float(share), self.config.min_buyers
        )
        scored = self._scored(_Counts(own, totals, demand), own.priors, _types_of(data))
        listed = only(replace(listed, weights=listed.weights * share), ~touched).followed_by(own)
        table = change.carried_table(matrix_in(state), ~touched).followed_by(scored)
        return self.unfitted().restore(
            _state_of(table, _Counts(listed, totals, demand), listed.priors, measure), {}, data
        )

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


def _state_of(table: Weighted, counts: _Counts, priors: Array, measure: _Measure) -> State:
    sums = {"pair_priors": priors, "totals": counts.totals, "demand": counts.demand}
    sums = {name: each.astype(np.float32) for name, each in sums.items()}
    others: State = {"pair_buyers": counts.pairs.buyers, "measure": np.array(measure, np.float64)}
    return state_of(table) | state_of(counts.pairs, "pair") | sums | others


def _types_of(data: Dataset) -> Indices:
    """A product of no known type is a type of its own."""
    types = product_types(data).codes
    return np.where(types >= 0, types, types.max(initial=0) + np.cumsum(types < 0)).astype(np.int32)


def _corrected(listed: _Listed, taken: _Pairs, added: _Pairs, share: float, min_buyers: int) -> _Listed:
    """Return the listed pairs with some people's orders replaced. One that enough of them bought joins the list."""
    rows, items, proven = listed.rows, listed.items, added.where(added.buyers >= min_buyers)
    then, now = (_entries_at(each, rows, items) for each in (taken, added))
    rest = without(listed.weights, np.append(taken.weights, 0)[then])
    weights = (rest * share + np.append(added.weights, 0)[now]).astype(np.float32)
    gain = np.append(added.buyers, 0)[now] - np.append(taken.buyers, 0)[then]
    gain[(now < 0) & (added.lengths[rows] == _PARTNERS)] = 0  # a full row may have had no room for it
    buyers = (listed.buyers + gain).astype(np.int32)
    stands = ((rest > 0) & (buyers >= min_buyers)) | listed.found_in(proven)
    new = proven.where(~proven.found_in(listed))
    arrivals = _Listed(new.offsets, new.items, new.weights, new.buyers, np.zeros(len(new.items), np.float32))
    return replace(listed, weights=weights, buyers=buyers).where(stands).followed_by(arrivals)


def _orders_of(data: Dataset, size_damping: float, measure: _Measure | None = None) -> _Orders:
    """Purchases, where the shop has any; else whatever shows interest in one visit."""
    events = data.histories
    counted = events.weights > 0
    bought = counted & (events.kinds == PURCHASE)
    if only_purchases := measure.only_purchases if measure else bought.any():
        counted = bought
    if data.has_time and (surplus := np.count_nonzero(counted) - _LATEST_LINES) > 0:
        counted &= events.times >= np.partition(events.times[counted], surplus)[surplus]
    chosen = np.flatnonzero(counted)
    offsets, order = group_order(*_numbered_anew(events.baskets[chosen]))
    chosen = chosen[order]
    lines = Ragged(offsets, events.items[chosen])
    lines = lines.where(last_of_each(offsets, lines.items, np.ones(len(chosen), np.bool_)))

    sizes = lines.lengths
    longest = np.quantile(sizes[sizes > 1], 0.9) if (sizes > 1).any() else 0
    most_lines = measure.most_lines if measure else np.clip(longest, _USUAL_LINES, _MOST_LINES)
    used = np.flatnonzero((sizes > 0) & (sizes <= most_lines))
    first_events = chosen[offsets[used]]
    latest_first = np.argsort(-first_events)  # events run by person, and then by time
    used, first_events = used[latest_first], first_events[latest_first]
    buyers = np.searchsorted(events.offsets, first_events, side="right") - 1
    ages = np.maximum(data.end - events.times[first_events], 0)
    weights = (
        np.exp(-np.minimum(decay_rate(data.half_life_days) * ages, 30))
        / np.maximum(sizes[used] - 1, 1) ** size_damping
    )
    if measure is None:
        unit = np.average(weights, weights=sizes[used]) if len(used) else 1.0
        measure = _Measure(float(only_purchases), float(most_lines), float(unit))
    in_units = (weights / measure.unit).astype(np.float32)
    return _Orders(lines.take(used.astype(np.int32)), buyers.astype(np.int32), in_units, measure)


def _numbered_anew(baskets: Indices) -> tuple[Indices, int]:
    """Number these baskets from 0 in the same order, and count them. Most of a shop's are visits with no order."""
    occurs = np.zeros(int(baskets.max(initial=-1)) + 1, np.bool_)
    occurs[baskets] = True
    return np.cumsum(occurs, dtype=np.int32)[baskets] - 1, int(np.count_nonzero(occurs))


def _count(orders: _Orders, labels: Indices, width: int, min_buyers: int) -> _Counts:
    """Count the pairs of `labels`, which run beside the orders' lines."""
    offsets, positions = group_order(labels, width)
    # Only the labels that occur are numbered, since the kernel's scratch has a place for each.
    occurs = np.diff(offsets) > 0
    used, places = np.flatnonzero(occurs).astype(np.int32), np.cumsum(occurs, dtype=np.int32) - 1
    by_label, lines = (np.append(offsets[used], len(labels)), positions), (places[labels], orders.lines.rows)
    about_orders = orders.lines.offsets, orders.buyers, orders.weights
    blocks = compute.run(
        lambda rows: count_pairs(by_label, lines, about_orders, rows, min_buyers, _PARTNERS),
        compute.even_blocks(len(used), _ROWS_PER_BLOCK) or [(0, 0)],
    )
    own_lengths, partners, weights, buyers, own_totals = map(np.concatenate, zip(*blocks, strict=True))
    lengths, totals = np.zeros(width, np.int64), np.zeros(width, np.float32)
    lengths[used], totals[used] = own_lengths, own_totals
    alone = orders.lines.lengths == 1
    demand = totals + np.bincount(labels[orders.lines.offsets[:-1][alone]], orders.weights[alone], width)
    return _Counts(_Pairs(np.append(0, lengths.cumsum()), used[partners], weights, buyers), totals, demand)


def _values_at(table: Weighted, rows: Indices, columns: Indices, blank: float) -> Array:
    """The value of a square table at each row and column."""
    return np.append(table.weights, blank)[_entries_at(table, rows, columns)]


def _entries_at(table: Weighted, rows: Indices, columns: Indices) -> Array:
    """The place of a square table's entry at each row and column, or -1."""
    width = len(table)
    keys = np.append(table.rows.astype(np.int64) * width + table.items, width**2)
    order, wanted = np.argsort(keys), rows.astype(np.int64) * width + columns
    found = order[np.searchsorted(keys[order], wanted)]
    return np.where(keys[found] == wanted, found, -1)


def _varied(table: Weighted, types: Indices) -> Weighted:
    """Lower each row's second and later partners of one type, so that flavours do not crowd out what goes with them."""
    groups = table.rows.astype(np.int64) * (int(types.max(initial=0)) + 1) + types[table.items]
    order = np.lexsort((-table.weights, groups))
    places = np.empty(len(order), np.float32)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    discounts = np.power(_REPEATED_TYPE, np.square(places.clip(max=6)), dtype=np.float32)
    return Weighted(table.offsets, table.items, table.weights * discounts)
