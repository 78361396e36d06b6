"""Operations on ragged rows: offsets, and flat arrays that they index.

Scratch space follows the longest row and never the number of columns, so one short row costs microseconds.
"""

import numpy as np

from endcap.arrays import Array, Codes, Floats, Indices, Mask, Offsets, Times
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.hashing import MULTIPLIER, SHIFT


@subroutine()
def _table_size(entries: int) -> int:
    """A power of two that leaves a hash table at most half full."""
    size = 4
    while size < 2 * entries:
        size *= 2
    return size


@subroutine()
def _largest_table(offsets: Offsets) -> int:
    longest = 0
    for row in range(len(offsets) - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    return _table_size(longest)


@subroutine(inline="always")
def _slot(keys: Indices, size: int, key: int) -> int:
    """Where `key` is, or the free (-1) slot where it belongs."""
    slot = (key * MULTIPLIER >> SHIFT) & (size - 1)
    while keys[slot] != -1 and keys[slot] != key:
        slot = (slot + 1) & (size - 1)
    return slot


@kernel()
def row_positions(offsets: Offsets, rows: Indices) -> tuple[Offsets, Offsets]:
    """Offsets and flat positions of the chosen rows. Row -1 is empty."""
    taken = np.zeros(len(rows) + 1, np.int64)
    for at, row in enumerate(rows):
        taken[at + 1] = taken[at] + (offsets[row + 1] - offsets[row] if row >= 0 else 0)
    positions = np.empty(taken[-1], np.int64)
    for at, row in enumerate(rows):
        for step in range(taken[at + 1] - taken[at]):
            positions[taken[at] + step] = offsets[row] + step
    return taken, positions


@kernel()
def kept_offsets(offsets: Offsets, keep: Mask) -> Offsets:
    """The offsets of the same rows with only the entries in `keep`."""
    kept = np.zeros(len(offsets), np.int64)
    for row in range(len(offsets) - 1):
        count = 0
        for at in range(offsets[row], offsets[row + 1]):
            count += keep[at]
        kept[row + 1] = kept[row] + count
    return kept


@kernel()
def joined_positions(left: Offsets, right: Offsets) -> Offsets:
    """Positions in two concatenated flat arrays that put each right row after its left row."""
    positions = np.empty(left[-1] + right[-1], np.int64)
    filled = 0
    for row in range(len(left) - 1):
        for at in range(left[row], left[row + 1]):
            positions[filled] = at
            filled += 1
        for at in range(right[row], right[row + 1]):
            positions[filled] = left[-1] + at
            filled += 1
    return positions


@kernel()
def group_order(groups: Indices, count: int) -> tuple[Offsets, Offsets]:
    """A stable counting sort: offsets of each group, and the positions that fill them."""
    positions = np.empty(len(groups), np.int64)
    return fill_group_order(groups, count, positions), positions


@kernel()
def fill_group_order(groups: Indices, count: int, positions: Offsets) -> Offsets:
    """`group_order`, into the caller's `positions`."""
    offsets = np.zeros(count + 1, np.int64)
    for group in groups:
        offsets[group + 1] += 1
    for group in range(count):
        offsets[group + 1] += offsets[group]
    cursor = offsets[:-1].copy()
    for at, group in enumerate(groups):
        positions[cursor[group]] = at
        cursor[group] += 1
    return offsets


@kernel()
def sum_decayed(
    offsets: Offsets, items: Indices, weights: Floats, times: Times, now: float, rate: float
) -> tuple[Offsets, Indices, Floats]:
    """Each row's distinct items in order of first sight, with positive weights decayed and summed.

    With a rate of 0, `times` is not read.
    """
    keys = np.empty(_largest_table(offsets), np.int32)
    places = np.empty(len(keys), np.int64)
    ends = np.zeros(len(offsets), np.int64)
    distinct = np.empty(len(items), np.int32)
    sums = np.empty(len(items), np.float32)
    filled = 0
    for row in range(len(offsets) - 1):
        size = _table_size(offsets[row + 1] - offsets[row])
        keys[:size] = -1
        moment, decay = np.inf, 1.0
        for at in range(offsets[row], offsets[row + 1]):
            if weights[at] <= 0:
                continue
            if rate > 0 and times[at] != moment:
                moment = times[at]
                # The floor keeps a very old event from vanishing in float32.
                decay = np.exp(-min(rate * max(now - moment, 0.0), 30.0))
            slot = _slot(keys, size, items[at])
            if keys[slot] == -1:
                keys[slot], places[slot] = items[at], filled
                distinct[filled], sums[filled] = items[at], 0
                filled += 1
            sums[places[slot]] += weights[at] * decay
        ends[row + 1] = filled
    return ends, distinct[:filled], sums[:filled]


@kernel()
def last_of_each(offsets: Offsets, items: Indices, among: Mask) -> Mask:
    """A mask of each item's last entry in its row, of the entries in `among`."""
    keys = np.empty(_largest_table(offsets), np.int32)
    last = np.zeros(len(items), np.bool_)
    for row in range(len(offsets) - 1):
        size = _table_size(offsets[row + 1] - offsets[row])
        keys[:size] = -1
        for at in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            if among[at]:
                slot = _slot(keys, size, items[at])
                last[at] = keys[slot] == -1
                keys[slot] = items[at]
    return last


@kernel()
def uncancelled_share(
    offsets: Offsets, items: Indices, kinds: Codes, amounts: Floats, credit: int, debit: int
) -> Floats:
    """What is left of each `credit` entry once later `debit` entries have cancelled the latest first."""
    keys = np.empty(_largest_table(offsets), np.int32)
    owed = np.empty(len(keys), np.float32)
    share = np.ones(len(items), np.float32)
    for row in range(len(offsets) - 1):
        size = _table_size(offsets[row + 1] - offsets[row])
        keys[:size] = -1
        for at in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            slot = _slot(keys, size, items[at])
            amount = amounts[at] if amounts[at] > 0 else 1.0
            if kinds[at] == debit:
                if keys[slot] == -1:
                    keys[slot], owed[slot] = items[at], 0
                owed[slot] += amount
            elif kinds[at] == credit and keys[slot] != -1:
                cancelled = min(amount, owed[slot])
                owed[slot] -= cancelled
                share[at] = 1 - cancelled / amount
    return share


@kernel()
def found_in_rows(offsets: Offsets, items: Indices, other_offsets: Offsets, other: Indices) -> Mask:
    """For each entry, whether the same row of `other` holds its item."""
    keys = np.empty(_largest_table(other_offsets), np.int32)
    found = np.zeros(len(items), np.bool_)
    for row in range(len(offsets) - 1):
        size = _table_size(other_offsets[row + 1] - other_offsets[row])
        keys[:size] = -1
        for at in range(other_offsets[row], other_offsets[row + 1]):
            keys[_slot(keys, size, other[at])] = other[at]
        for at in range(offsets[row], offsets[row + 1]):
            found[at] = keys[_slot(keys, size, items[at])] != -1
    return found


@kernel()
def look_up(offsets: Offsets, items: Indices, values: Floats, wanted: Indices, missing: float) -> Floats:
    """The value that each row holds for each of its `wanted` (rows, columns) items."""
    keys = np.empty(_largest_table(offsets), np.int32)
    held = np.empty(len(keys), np.float32)
    found = np.full(wanted.shape, missing, np.float32)
    for row in range(len(wanted)):
        size = _table_size(offsets[row + 1] - offsets[row])
        keys[:size] = -1
        for at in range(offsets[row], offsets[row + 1]):
            slot = _slot(keys, size, items[at])
            keys[slot], held[slot] = items[at], values[at]
        for column in range(wanted.shape[1]):
            slot = _slot(keys, size, wanted[row, column])
            if keys[slot] != -1:
                found[row, column] = held[slot]
    return found


@kernel()
def fill_in_order(
    lists: Indices, order: Indices, allowed: Mask, excluded_offsets: Offsets, excluded: Indices
) -> None:
    """Fill each list's trailing -1 slots from `order`, skipping what is excluded or already there."""
    width = lists.shape[1]
    keys = np.empty(_largest_table(excluded_offsets) * 2 + _table_size(width) * 2, np.int32)
    for row in range(len(lists)):
        if lists[row, width - 1] >= 0:
            continue
        size = _table_size(excluded_offsets[row + 1] - excluded_offsets[row] + width)
        keys[:size] = -1
        for at in range(excluded_offsets[row], excluded_offsets[row + 1]):
            keys[_slot(keys, size, excluded[at])] = excluded[at]
        filled = 0
        while lists[row, filled] >= 0:
            keys[_slot(keys, size, lists[row, filled])] = lists[row, filled]
            filled += 1
        for item in order:
            if allowed[item] and keys[_slot(keys, size, item)] == -1:
                lists[row, filled] = item
                filled += 1
                if filled == width:
                    break


@kernel()
def best_in_rows(
    offsets: Offsets,
    items: Indices,
    values: Floats,
    k: int,
    allowed: Mask,
    excluded_offsets: Offsets,
    excluded: Indices,
) -> tuple[Indices, Array]:
    """Each row's k best allowed entries, padded with -1. Ties keep their order; -inf never takes a slot."""
    keys = np.empty(_largest_table(excluded_offsets), np.int32)
    top = np.full((len(offsets) - 1, k), -1, np.int32)
    best = np.full((len(offsets) - 1, k), -np.inf, np.float32)
    for row in range(len(top)):
        size = _table_size(excluded_offsets[row + 1] - excluded_offsets[row])
        keys[:size] = -1
        for at in range(excluded_offsets[row], excluded_offsets[row + 1]):
            keys[_slot(keys, size, excluded[at])] = excluded[at]
        filled = 0
        for at in range(offsets[row], offsets[row + 1]):
            item, value = items[at], values[at]
            if value > best[row, k - 1] and item >= 0 and allowed[item]:
                if keys[_slot(keys, size, item)] != -1:
                    continue
                slot = min(filled, k - 1)
                while slot > 0 and value > best[row, slot - 1]:
                    best[row, slot], top[row, slot] = best[row, slot - 1], top[row, slot - 1]
                    slot -= 1
                best[row, slot], top[row, slot] = value, item
                filled += 1
    return top, best


@kernel()
def transpose(
    offsets: Offsets, items: Indices, weights: Floats, columns: int, rows: Indices, values: Floats
) -> Offsets:
    """The columns of a sparse matrix, as rows: fill their entries in, and return their offsets."""
    starts = np.zeros(columns + 2, np.int64)
    for item in items:
        starts[item + 2] += 1
    for column in range(columns):
        starts[column + 2] += starts[column + 1]
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            to = starts[items[at] + 1]
            starts[items[at] + 1] += 1
            rows[to], values[to] = row, weights[at]
    return starts[:-1]
