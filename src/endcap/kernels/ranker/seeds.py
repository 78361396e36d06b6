"""A history, reduced to the weighted seed items that candidates and features start from."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Codes, Floats, Indices, Mask, Offsets, Times
from endcap.kernels.compiling import kernel, subroutine

LASTING, RECENT, MONTH, WEEK = range(4)  # the columns of `DecayedEvents.decay`
_SMALLEST_EXPONENT = -30.0  # keeps decayed weights clear of denormal floats, which are slow


class DecayedEvents(NamedTuple):
    """Each row's events, oldest first."""

    offsets: Offsets
    items: Indices
    kinds: Codes
    values: Floats
    weights: Floats
    times: Times
    steps: Times  # views or whole orders between the event and its row's end
    decay: Floats  # (events, 4): what is left of the event at each rate of forgetting


class SeedItems(NamedTuple):
    """Each row's distinct items. Each of the three weights has unit length over the row's whole history."""

    offsets: Offsets
    items: Indices
    lasting: Floats  # interest over months
    recent: Floats  # interest over the last few steps
    last: Floats  # membership of the last step


class Sparse(NamedTuple):
    """A matrix by rows."""

    offsets: Offsets
    columns: Indices
    values: Floats


@kernel()
def steps_back(
    offsets: Offsets, kinds: Codes, baskets: Indices, times: Times, bundled: Mask, by_basket: bool
) -> Times:
    """How many steps before its row's end each entry is. A run of a `bundled` kind at one go is one step."""
    steps = np.zeros(len(kinds))
    for row in range(len(offsets) - 1):
        for at in range(offsets[row + 1] - 2, offsets[row] - 1, -1):
            together = bundled[kinds[at]] and kinds[at] == kinds[at + 1] and baskets[at] == baskets[at + 1]
            steps[at] = steps[at + 1] + (not (together and (by_basket or times[at] == times[at + 1])))
    return steps


@kernel()
def decay_of(times: Times, steps: Times, now: float, per_second: Times, per_step: Times) -> Floats:
    """(events, rates): what is left of each event, at rates of forgetting by time and by step."""
    decay = np.empty((len(times), len(per_second)), np.float32)
    for at in range(len(times)):
        same_moment = at > 0 and times[at] == times[at - 1] and steps[at] == steps[at - 1]
        for rate in range(len(per_second)):
            if same_moment:
                decay[at, rate] = decay[at - 1, rate]
            else:
                exponent = per_second[rate] * max(now - times[at], 0.0) + per_step[rate] * steps[at]
                decay[at, rate] = np.exp(np.float32(max(-exponent, _SMALLEST_EXPONENT)))
    return decay


@subroutine()
def _to_unit_length(weights: Floats) -> None:
    squares = 1e-30
    for at in range(len(weights)):
        squares += weights[at] ** 2
    length = np.sqrt(squares)
    for at in range(len(weights)):
        weights[at] /= length


@kernel()
def seed_items(events: DecayedEvents, slots: Indices) -> SeedItems:
    """Each row's distinct items of interest, latest first."""
    offsets, items, weights, steps, decay = (
        events.offsets,
        events.items,
        events.weights,
        events.steps,
        events.decay,
    )
    ends, distinct = np.zeros(len(offsets), np.int64), np.empty(len(items), np.int32)
    lasting = np.zeros(len(items), np.float32)
    recent = np.zeros(len(items), np.float32)
    last = np.zeros(len(items), np.float32)
    filled = 0
    for row in range(len(offsets) - 1):
        last_step, first = -1.0, filled
        for at in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            if weights[at] <= 0:
                continue
            if last_step < 0:
                last_step = steps[at]
            if slots[items[at]] == 0:
                distinct[filled] = items[at]
                filled += 1
                slots[items[at]] = filled
            seed = slots[items[at]] - 1
            lasting[seed] += weights[at] * decay[at, LASTING]
            recent[seed] += np.sqrt(weights[at]) * decay[at, RECENT]
            last[seed] += steps[at] == last_step
        ends[row + 1] = filled
        for seed in range(first, filled):
            slots[distinct[seed]] = 0
            lasting[seed] = np.log1p(lasting[seed])
        _to_unit_length(lasting[first:filled])
        _to_unit_length(recent[first:filled])
        _to_unit_length(last[first:filled])
    return SeedItems(ends, distinct[:filled], lasting[:filled], recent[:filled], last[:filled])


@kernel()
def strongest_seeds(seeds: SeedItems, limit: int) -> SeedItems:
    """Each row's `limit` seeds with the most weight, lasting and recent together, strongest first."""
    offsets, lasting, recent = seeds.offsets, seeds.lasting, seeds.recent
    ends = np.zeros(len(offsets), np.int64)
    chosen, strengths = np.empty(len(lasting), np.int64), np.empty(len(lasting), np.float32)
    for row in range(len(offsets) - 1):
        first, end = ends[row], ends[row]
        for seed in range(offsets[row], offsets[row + 1]):
            strength = lasting[seed] + np.float32(0.5) * recent[seed]
            if end - first < limit:
                end += 1
            elif strength <= strengths[end - 1]:
                continue
            place = end - 1
            while place > first and strength > strengths[place - 1]:
                strengths[place], chosen[place] = strengths[place - 1], chosen[place - 1]
                place -= 1
            strengths[place], chosen[place] = strength, seed
        ends[row + 1] = end
    count = ends[-1]
    kept = SeedItems(
        ends,
        np.empty(count, np.int32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
    )
    for at in range(count):
        seed = chosen[at]
        kept.items[at], kept.last[at] = seeds.items[seed], seeds.last[seed]
        kept.lasting[at], kept.recent[at] = lasting[seed], recent[seed]
    return kept


@kernel(fastmath={"reassoc", "contract"})
def seed_vectors(seeds: SeedItems, factors: Floats) -> Floats:
    """(rows, 2, factors): the seeds' vectors, added up by their LASTING and by their RECENT weights."""
    vectors = np.zeros((len(seeds.offsets) - 1, 2, factors.shape[1]), np.float32)
    for row in range(len(vectors)):
        lasting, recent = vectors[row, LASTING], vectors[row, RECENT]
        for seed in range(seeds.offsets[row], seeds.offsets[row + 1]):
            vector = factors[seeds.items[seed]]
            lasting_weight, recent_weight = seeds.lasting[seed], seeds.recent[seed]
            for factor in range(len(vector)):
                lasting[factor] += lasting_weight * vector[factor]
                recent[factor] += recent_weight * vector[factor]
    return vectors
