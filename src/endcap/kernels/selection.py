"""Choosing the k best of many entries.

An entry travels as one int64 key that sorts by value and then by lower column, so selection needs no branches
and ties always fall the same way. Indices are made unsigned to spare numba's check for negative ones.

The helpers are not cached on their own: they are compiled into the kernels that call them.
"""

from typing import Any

import numpy as np

from endcap.arrays import Floats, Indices, Mask, Offsets
from endcap.kernels.compiling import kernel, subroutine

Number = Any  # to numba, a Python number and a numpy scalar are the same thing

_LOW = 0x7FFFFFFF  # the bits of a key that hold its column
_SHORT_RUN = 48  # up to here, counting each key's rank beats partitioning


@subroutine()
def key_of(value: Number, column: Number) -> Number:
    """Pack an entry into a key."""
    bits = np.int64(np.float32(value).view(np.int32))
    return ((bits ^ ((bits >> 31) & _LOW)) << 32) | (_LOW - np.int64(column))


@subroutine()
def entry_of(key: Number) -> tuple[Number, Number]:
    """Unpack a key into its column and value."""
    bits = key >> 32
    return _LOW - (key & _LOW), np.int32(bits ^ ((bits >> 31) & _LOW)).view(np.float32)


@subroutine()
def _partition(keys: Offsets, start: Number, stop: Number) -> Number:
    """Move a middling key to its place in descending order, and return that place."""
    last, chosen = stop - 1, (start + stop) // 2
    if (keys[start] > keys[chosen]) != (keys[start] > keys[last]):
        chosen = start
    elif (keys[last] > keys[chosen]) != (keys[last] > keys[start]):
        chosen = last
    pivot = keys[chosen]
    keys[chosen] = keys[last]
    edge = start
    for at in range(start, last):
        key = keys[np.uint64(at)]
        keys[np.uint64(at)] = keys[np.uint64(edge)]
        keys[np.uint64(edge)] = key
        edge += key > pivot
    keys[last] = keys[edge]
    keys[edge] = pivot
    return edge


@subroutine()
def select(keys: Offsets, count: Number, k: Number) -> Number:
    """Bring the k largest of `count` keys to the front, and return the least of them."""
    start, stop = np.int64(0), count
    while stop - start > 1:
        edge = _partition(keys, start, stop)
        if edge == k - 1:
            break
        if edge < k:
            start = edge + 1
        else:
            stop = edge
    return keys[k - 1]


@subroutine()
def write_best(
    keys: Offsets, count: Number, k: Number, stops: Offsets, items: Indices, values: Floats, to: Number
) -> Number:
    """Write the k best entries from position `to`, best first; return how many. `stops` is scratch."""
    if count > k:
        select(keys, count, k)
        count = k
    start, depth = np.int64(0), 0
    stops[0] = count
    while depth >= 0:
        stop = stops[depth]
        if stop - start > _SHORT_RUN:
            depth += 1
            stops[depth] = max(_partition(keys, start, stop), start + 1)
            continue
        for at in range(start, stop):
            key, rank = keys[at], to + start
            for other in range(start, stop):
                rank += keys[np.uint64(other)] > key
            items[rank], values[rank] = entry_of(key)
        start, depth = stop, depth - 1
    return count


@kernel()
def strongest_entries(offsets: Offsets, weights: Floats, limit: Number) -> Mask:
    """A mask of the `limit` entries of each row that are furthest from zero. Of equals, the later stay."""
    keep = np.ones(len(weights), np.bool_)
    for row in range(len(offsets) - 1):
        start, count = offsets[row], offsets[row + 1] - offsets[row]
        if count > limit:
            keys = np.empty(count, np.int64)
            for at in range(count):
                keys[at] = key_of(abs(weights[start + at]), count - at)
            floor = select(keys, count, limit)
            for at in range(count):
                keep[start + at] = key_of(abs(weights[start + at]), count - at) >= floor
    return keep
