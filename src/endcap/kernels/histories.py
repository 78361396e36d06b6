"""Loops over people's events: joining a request's history, repurchase gaps, and neighbouring events."""

import numpy as np

from endcap.arrays import Array, Codes, Floats, Indices, Mask, Offsets, Times
from endcap.kernels.compiling import kernel
from endcap.kernels.simd import prefetch_entry

Columns = tuple[Offsets, Indices, Times, Codes, Floats, Indices, Floats]  # the fields of `Histories`
_AHEAD = 12  # rows between asking for memory and using it
_DAY = 86400  # seconds


@kernel()
def extended(trained: Columns, people: Indices, recent: Array) -> Columns:
    """Each person's row, or none for -1, then their `recent` events, with a weight of 0.

    recent: (events, 6), in order of row: the row, item, time, kind, value and basket.
    """
    starts, old_items, old_times, old_kinds, old_values, old_baskets, old_weights = trained
    size = len(recent)
    for person in people:
        if person >= 0:
            size += starts[person + 1] - starts[person]
    offsets, times, kinds = np.zeros(len(people) + 1, np.int64), np.empty(size), np.empty(size, np.uint8)
    items, baskets = np.empty(size, np.int32), np.empty(size, np.int32)
    values, weights = np.empty(size, np.float32), np.zeros(size, np.float32)
    at = event = 0
    for row, person in enumerate(people):
        if person >= 0:
            for old in range(starts[person], starts[person + 1]):
                items[at], times[at], kinds[at] = old_items[old], old_times[old], old_kinds[old]
                values[at], baskets[at], weights[at] = old_values[old], old_baskets[old], old_weights[old]
                at += 1
        while event < len(recent) and recent[event, 0] == row:
            items[at], times[at], kinds[at] = recent[event, 1], recent[event, 2], recent[event, 3]
            values[at], baskets[at] = recent[event, 4], recent[event, 5]
            at, event = at + 1, event + 1
        offsets[row + 1] = at
    return offsets, items, times, kinds, values, baskets, weights


@kernel()
def repurchase_gaps(
    offsets: Offsets, items: Indices, times: Times, among: Mask, columns: int
) -> tuple[Array, Array, Array]:
    """For each column: its entries, those that repeat one in their row, and their summed log(1 + days apart)."""
    entries, repeats, log_gaps = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    last_at = np.full(columns, -1, np.int64)
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            if not among[at]:
                continue
            item = items[at]
            entries[item] += 1
            if last_at[item] >= offsets[row]:
                repeats[item] += 1
                log_gaps[item] += np.log1p((times[at] - times[last_at[item]]) / _DAY)
            last_at[item] = at
    return entries, repeats, log_gaps


@kernel()
def events_around(
    items: Indices, people: Indices, positions: Offsets, shifts: Offsets, worth: Floats
) -> tuple[Offsets, Indices, Floats]:
    """A sparse row for each position: the items that lie `shifts` away, each with that shift's `worth`."""
    offsets = np.zeros(len(positions) + 1, np.int64)
    near = np.empty(len(positions) * len(shifts), np.int32)
    weights = np.empty(len(near), np.float32)
    filled = 0
    for row in range(len(positions)):
        coming = positions[min(row + _AHEAD, len(positions) - 1)]
        for edge in (-8, 8):
            prefetch_entry(items, coming + edge)
            prefetch_entry(people, coming + edge)
        for column in range(len(shifts)):
            at = positions[row] + shifts[column]
            if 0 <= at < len(items) and people[at] == people[positions[row]]:
                near[filled], weights[filled] = items[at], worth[column]
                filled += 1
        offsets[row + 1] = filled
    return offsets, near[:filled], weights[:filled]
