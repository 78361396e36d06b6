"""Numbering and ordering the rows of a large file."""

import numpy as np

from endcap.arrays import Array, Indices, Mask, Offsets, Times
from endcap.kernels.compiling import kernel, subroutine

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by it: Fibonacci hashing
_NEWLINE, _QUOTE, _BACKSLASH = b'\n"\\'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"


@subroutine(inline="always")
def _slot(table: Indices, seen: Array, base: int, key: int) -> int:
    """Where `key` is, or belongs. Numbers below `base` are an earlier row's, so their slots are free."""
    slot = np.int64(key * _GOLDEN_RATIO >> np.uint64(32)) & (len(table) - 1)
    while table[slot] >= base and seen[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot  # type: ignore[return-value]


@kernel()
def number_distinct(offsets: Offsets, keys: Array, among: Mask) -> tuple[Indices, Indices]:
    """A number for each distinct uint64 key of each row (-1 outside `among`), and where it first stands."""
    numbers = np.empty(len(keys), np.int32)
    firsts = np.empty(len(keys), np.int32)
    seen = np.empty(len(keys), np.uint64)
    table = np.full(256, -1, np.int32)
    count = 0
    for row in range(len(offsets) - 1):
        base = count
        for at in range(offsets[row], offsets[row + 1]):
            if not among[at]:
                numbers[at] = -1
                continue
            slot = _slot(table, seen, base, keys[at])
            if table[slot] >= base:
                numbers[at] = table[slot]
                continue
            table[slot], numbers[at], seen[count], firsts[count] = count, count, keys[at], at
            count += 1
            if 2 * (count - base) > len(table):
                table = np.full(4 * len(table), -1, np.int32)
                for number in range(base, count):
                    table[_slot(table, seen, base, seen[number])] = number
    return numbers, firsts[:count]


@kernel()
def sort_rows(offsets: Offsets, positions: Offsets, keys: Times) -> None:
    """Order each row's `positions` by their `keys`, in place. A merge sort, so ties keep their order."""
    longest = 0
    for row in range(len(offsets) - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    key = np.empty((2, longest), np.float64)
    place = np.empty((2, longest), np.int64)
    for row in range(len(offsets) - 1):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        for at in range(size):
            place[0, at] = positions[start + at]
            key[0, at] = keys[place[0, at]]
        source, width = 0, 1
        while width < size:
            for low in range(0, size, 2 * width):
                middle, high = min(low + width, size), min(low + 2 * width, size)
                left, right = low, middle
                for at in range(low, high):
                    if right == high or (left < middle and key[source, left] <= key[source, right]):
                        taken, left = left, left + 1
                    else:
                        taken, right = right, right + 1
                    key[1 - source, at], place[1 - source, at] = key[source, taken], place[source, taken]
            source, width = 1 - source, 2 * width
        for at in range(size):
            positions[start + at] = place[source, at]


@kernel()
def spans(groups: Indices, count: int, times: Times, among: Mask) -> tuple[Offsets, Times, Times]:
    """For each group, how many of its entries are in `among`, and their first and last time."""
    sizes = np.zeros(count, np.int64)
    first, last = np.full(count, np.inf), np.full(count, -np.inf)
    for at, group in enumerate(groups):
        if among[at]:
            sizes[group] += 1
            first[group], last[group] = min(first[group], times[at]), max(last[group], times[at])
    return sizes, first, last


@kernel()
def deepest_nesting(json: Array) -> int:
    """How deep the brackets of JSON bytes go, outside its strings."""
    depth = deepest = 0
    quoted = escaped = False
    for byte in json:
        if quoted:
            quoted = byte != _NEWLINE and (escaped or byte != _QUOTE)
            escaped = quoted and not escaped and byte == _BACKSLASH
        elif byte == _QUOTE:
            quoted = True
        elif byte in (_OPEN_LIST, _OPEN_OBJECT):
            depth += 1
            deepest = max(deepest, depth)
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            depth = max(depth - 1, 0)
    return deepest


@kernel()
def rows_by_person(people: Indices, count: int, rows: Offsets) -> Offsets:
    """Fill `rows` with each person's in turn, leaving out those of -1, and return where each person's start."""
    offsets = np.zeros(count + 1, np.int64)
    for person in people:
        offsets[person + 1] += person >= 0
    for person in range(count):
        offsets[person + 1] += offsets[person]
    cursor = offsets[:-1].copy()
    for row, person in enumerate(people):
        if person >= 0:
            rows[cursor[person]] = row
            cursor[person] += 1
    return offsets
