"""The gaps between a person's purchases of one product. Purchases only hours apart count as one."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Array, Codes, Floats, Indices, Offsets, Times
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.hashing import MULTIPLIER, SHIFT

_DAY = 86400.0
_PURCHASE = 0  # `data.events.Kind`
_SAME_PURCHASE_DAYS = 0.25
_GAP_DECAY = 0.85  # each gap counts this much beside the one after it, since habits change
_USUAL_VARIANCE = 0.6  # of the logarithm of a gap: within one person's gaps, and between people's
_MOST_STOCKED = 4.0  # a purchase counts as at most this many times the usual quantity, or that fraction of it


class Purchases(NamedTuple):
    """Each row's events, oldest first. Only purchases that stand, with a weight above 0, are read."""

    offsets: Offsets
    items: Indices
    times: Times
    kinds: Codes
    quantities: Floats
    weights: Floats


class RhythmSums(NamedTuple):
    """Sums, so that those of separate people can be added. The first four are by product."""

    purchases: Array
    log_quantities: Array
    gaps: Array
    log_gaps: Array
    # Over a person's consecutive gaps, of the change in log quantity: times the change in log gap, and squared.
    covariance: float
    variance: float


@kernel()
def rhythm_sums(events: Purchases, n_items: int) -> RhythmSums:
    offsets, items, times, kinds, quantities, weights = events
    purchases, log_quantities = np.zeros(n_items), np.zeros(n_items)
    gaps, log_gaps = np.zeros(n_items), np.zeros(n_items)
    covariance, variance = 0.0, 0.0
    latest = np.full(n_items, -1, np.int64)
    quantity, earlier_quantity, earlier_gap = np.zeros(n_items), np.zeros(n_items), np.zeros(n_items)
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            if kinds[at] != _PURCHASE or weights[at] <= 0:
                continue
            item, bought = items[at], quantities[at] if quantities[at] > 0 else 1.0
            if latest[item] < offsets[row]:
                earlier_gap[item] = 0
            else:
                gap = (times[at] - times[latest[item]]) / _DAY
                if gap < _SAME_PURCHASE_DAYS:
                    quantity[item] += bought
                    continue
                gaps[item] += 1
                log_gaps[item] += np.log(gap)
                if earlier_gap[item] > 0 and quantity[item] != earlier_quantity[item]:
                    change = np.log(quantity[item] / earlier_quantity[item])
                    covariance += change * np.log(gap / earlier_gap[item])
                    variance += change * change
                earlier_gap[item], earlier_quantity[item] = gap, quantity[item]
            purchases[item] += 1
            if bought != 1:
                log_quantities[item] += np.log(bought)
            latest[item], quantity[item] = at, bought
    return RhythmSums(purchases, log_quantities, gaps, log_gaps, covariance, variance)


RHYTHM_FEATURES = ("days since bought", "expected gap", "share of gap", "irregularity", "stocked up")


@kernel()
def own_rhythms(
    events: Purchases,
    now: float,
    cycles: Floats,
    usual_quantities: Floats,
    elasticity: float,
    candidates: Indices,
    out: Floats,
) -> None:
    """Fill `out`, (features, rows, candidates), for the candidates that the row has bought; leave the rest.

    The expected gap is the mean of the row's own log gaps and the product's `cycles`, each weighted by its
    precision, times (the last quantity / their usual one) ** `elasticity`. Nothing is due more often than they order.
    """
    days_since, expected_gap, share_of_gap, irregularity, stocked_up = out
    offsets, items, times, kinds, quantities, weights = events
    width, size = candidates.shape[1], 8
    while size < 8 * width:
        size *= 2
    keys, places = np.empty(size, np.int32), np.empty(size, np.int32)
    latest, quantity = np.empty(width), np.empty(width, np.float32)
    count, log_quantities = np.empty(width, np.float32), np.empty(width, np.float32)
    log_gaps, squares = np.empty(width, np.float32), np.empty(width, np.float32)
    kept = np.float32(_GAP_DECAY)
    for row in range(len(candidates)):
        keys[:], quantity[:], count[:], log_quantities[:], log_gaps[:], squares[:] = -1, 0, 0, 0, 0, 0
        for place in range(width):
            if candidates[row, place] >= 0:
                slot = _slot(keys, candidates[row, place])
                keys[slot], places[slot] = candidates[row, place], place
        orders, first_order, last_order = 0, 0.0, -np.inf
        for at in range(offsets[row], offsets[row + 1]):
            if kinds[at] != _PURCHASE or weights[at] <= 0:
                continue
            if times[at] - last_order >= _SAME_PURCHASE_DAYS * _DAY:
                first_order = first_order if orders else times[at]
                orders, last_order = orders + 1, times[at]
            slot = _slot(keys, items[at])
            if keys[slot] < 0:
                continue
            place = places[slot]
            if quantity[place] > 0 and times[at] - latest[place] >= _SAME_PURCHASE_DAYS * _DAY:
                log_gap = np.log(np.float32((times[at] - latest[place]) / _DAY))
                count[place] = kept * count[place] + 1
                log_gaps[place] = kept * log_gaps[place] + log_gap
                squares[place] = kept * squares[place] + log_gap * log_gap
                log_quantities[place] *= kept
                if quantity[place] != 1:
                    log_quantities[place] += np.log(quantity[place])
                quantity[place] = 0
            quantity[place] += quantities[at] if quantities[at] > 0 else 1
            latest[place] = times[at]
        between_orders = (last_order - first_order) / _DAY / (orders - 1) if orders > 1 else 0.0
        for place in range(width):
            item = candidates[row, place]
            if item < 0:
                continue
            own = places[_slot(keys, item)]
            if quantity[own] == 0:
                continue
            log_gap, variance = np.log(max(cycles[item], between_orders)), _USUAL_VARIANCE
            if count[own] > 0:
                scatter = max(squares[own] - log_gaps[own] ** 2 / count[own], 0.0)
                variance = (scatter + _USUAL_VARIANCE) / count[own]
                prior = variance / _USUAL_VARIANCE / count[own]
                log_gap = (log_gaps[own] + prior * log_gap) / (count[own] + prior)
                stocked = quantity[own] / np.exp(log_quantities[own] / count[own])
            else:  # a large first purchase may as well mean a large household
                stocked = np.sqrt(quantity[own] / usual_quantities[item])
            stocked = min(max(stocked, 1 / _MOST_STOCKED), _MOST_STOCKED)
            days, gap = max(now - latest[own], 0.0) / _DAY, np.exp(log_gap + elasticity * np.log(stocked))
            days_since[row, place], expected_gap[row, place], share_of_gap[row, place] = days, gap, days / gap
            irregularity[row, place], stocked_up[row, place] = variance, stocked


@subroutine(inline="always")
def _slot(keys: Indices, item: np.int32) -> int:
    """Where an open hash table, whose size is a power of two, holds the item or would put it."""
    slot = (np.int64(item) * MULTIPLIER >> SHIFT) & (len(keys) - 1)
    while keys[slot] != item and keys[slot] >= 0:
        slot = (slot + 1) & (len(keys) - 1)
    return slot  # type: ignore[return-value]
