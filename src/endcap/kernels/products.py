"""The best entries of each row of a sparse product: one kernel for fitting, one for answering.

An entry travels as one int64 key that sorts by value and then by lower column, so selection needs no branches
and ties always fall the same way. Indices are made unsigned to spare numba's check for negative ones.
"""

import numpy as np
from numba import njit

from endcap.arrays import Array, Floats, Indices, Mask, Offsets

_LOW = 0x7FFFFFFF
_SHORT_RUN = 48  # up to here, counting each key's rank beats partitioning


@njit(cache=True, nogil=True)
def _key(value: float, column: int) -> int:
    bits = np.int64(np.float32(value).view(np.int32))
    return ((bits ^ ((bits >> 31) & _LOW)) << 32) | (_LOW - np.int64(column))  # type: ignore[return-value]


@njit(cache=True, nogil=True)
def _entry(key: int) -> tuple[int, float]:
    bits = key >> 32
    return _LOW - (key & _LOW), np.int32(bits ^ ((bits >> 31) & _LOW)).view(np.float32)  # type: ignore[return-value]


@njit(cache=True, nogil=True)
def _partition(keys: Offsets, start: int, stop: int) -> int:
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


@njit(cache=True, nogil=True)
def _select(keys: Offsets, count: int, k: int) -> int:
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
    return keys[k - 1]  # type: ignore[no-any-return]


@njit(cache=True, nogil=True)
def _write_best(
    keys: Offsets, count: int, k: int, stops: Offsets, items: Indices, values: Floats, to: int
) -> int:
    """Write the k best entries from position `to`, best first; return how many. `stops` is scratch."""
    if count > k:
        _select(keys, count, k)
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
            items[rank], values[rank] = _entry(key)
        start, depth = stop, depth - 1
    return count


@njit(cache=True, nogil=True)
def product_work(offsets: Offsets, items: Indices, right_offsets: Offsets) -> Offsets:
    """The running total of multiplications that the rows of a product take."""
    work = np.zeros(len(offsets), np.int64)
    for row in range(len(offsets) - 1):
        total = work[row]
        for at in range(offsets[row], offsets[row + 1]):
            total += right_offsets[items[at] + 1] - right_offsets[items[at]]
        work[row + 1] = total
    return work


@njit(cache=True, nogil=True, error_model="numpy")
def top_of_product(
    left: tuple[Offsets, Indices, Floats],
    right: tuple[Offsets, Indices, Floats],
    work: Offsets,
    rows: tuple[int, int],
    k: int,
    row_norms: Floats,
    column_norms: Floats,
    union: bool,
    shrinkage: float,
    min_support: int,
    skip_diagonal: bool,
) -> tuple[Offsets, Indices, Floats]:
    """The k largest positive normalised entries of rows (start, stop): lengths, columns, values."""
    offsets, inner, factors = left
    right_offsets, columns, weights = right
    width, room = len(column_norms), 0
    for row in range(*rows):
        room += min(k, work[row + 1] - work[row])
    lengths = np.empty(rows[1] - rows[0], np.int64)
    items, values = np.empty(room, np.int32), np.empty(room, np.float32)
    sums, support = np.zeros(width, np.float32), np.zeros(width, np.int32)
    touched, every = np.empty(2 * width + 1, np.int32), np.empty(width, np.int32)
    for column in range(width):
        every[column] = column
    keys, stops = np.empty(4 * k + 64, np.int64), np.empty(k + 1, np.int64)
    shrink = np.float32(max(shrinkage, 1e-30))
    filled = np.int64(0)
    for row in range(*rows):
        crowded = (
            work[row + 1] - work[row] > 2 * width
        )  # then a scan costs less than a list of touched columns
        count = 0
        for at in range(offsets[row], offsets[row + 1]):
            factor = factors[at]
            start, stop = np.uint64(right_offsets[inner[at]]), np.uint64(right_offsets[inner[at] + 1])
            if crowded:
                for place in range(start, stop):
                    sums[np.uint32(columns[place])] += factor * weights[place]
            else:
                for place in range(start, stop):
                    column = np.uint32(columns[place])
                    before = sums[column]
                    sums[column] = before + factor * weights[place]
                    touched[np.uint64(count)] = column
                    count += before == 0
            if min_support > 1:
                for place in range(start, stop):
                    support[np.uint32(columns[place])] += 1
        if skip_diagonal:
            sums[row] = 0
        seen = every if crowded else touched[:count]
        if min_support > 1:
            for column in seen:
                sums[column] *= support[column] >= min_support
            for column in seen:
                support[column] = 0
        norm, floor, held = row_norms[row], np.int64(_LOW), np.int64(0)
        for at in range(len(seen)):
            column = np.uint32(seen[at])
            dot = sums[column]
            sums[column] = 0
            scale = norm + column_norms[column] - dot if union else norm * column_norms[column]
            key = _key(dot / (scale + shrink), column)
            keys[np.uint64(held)] = key
            held += key > floor
            if held == len(keys):
                floor, held = _select(keys, held, k), k
        lengths[row - rows[0]] = _write_best(keys, held, k, stops, items, values, filled)
        filled += lengths[row - rows[0]]
    return lengths, items[:filled], values[:filled]


@njit(cache=True, nogil=True)
def strongest_entries(offsets: Offsets, weights: Floats, limit: int) -> Mask:
    """Marks the `limit` entries of each row that are furthest from zero. Of equals, the later stay."""
    keep = np.ones(len(weights), np.bool_)
    for row in range(len(offsets) - 1):
        start, count = offsets[row], offsets[row + 1] - offsets[row]
        if count > limit:
            keys = np.empty(count, np.int64)
            for at in range(count):
                keys[at] = _key(abs(weights[start + at]), count - at)
            floor = _select(keys, count, limit)
            for at in range(count):
                keep[start + at] = _key(abs(weights[start + at]), count - at) >= floor
    return keep


@njit(cache=True, nogil=True)
def _hashing(entries: int, width: int, total: int) -> tuple[int, int, int]:
    """Size, multiplier and shift of a table for `entries` columns. Where it pays, one slot a column."""
    size = 8
    while size < 3 * entries:
        size *= 2
    if width > max(size, total):
        return size, 2654435761, 12
    while size < width:
        size *= 2
    while size >= 2 * width and size > 8:
        size //= 2
    return size, 1, 0


@njit(cache=True, nogil=True, inline="always")
def _slot(held: Indices, multiplier: int, shift: int, column: int) -> Array:
    mask = len(held) - 1
    slot = np.uint64((column * multiplier >> shift) & mask)
    while (held[slot] + 1) * (
        held[slot] - column
    ) != 0:  # neither free nor its own, in one predictable branch
        slot = np.uint64((np.int64(slot) + 1) & mask)
    return slot  # type: ignore[return-value]


@njit(cache=True, nogil=True)
def top_of_sums(
    sources: tuple[Offsets, Indices, Floats],
    table: tuple[Offsets, Indices, Floats],
    k: int,
    allowed: Mask,
    barred_offsets: Offsets,
    barred: Indices,
) -> tuple[Indices, Floats]:
    """Each row's k best allowed columns of sources @ table, padded with -1. Scratch follows the work."""
    offsets, inner, factors = sources
    table_offsets, columns, weights = table
    rows = len(offsets) - 1
    work, most = product_work(offsets, inner, table_offsets), 0
    for row in range(rows):
        most = max(most, work[row + 1] - work[row])
    size, multiplier, shift = _hashing(most, len(allowed), work[rows])
    held, sums = np.full(size, -1, np.int32), np.zeros(size, np.float32)
    touched = np.empty(min(most, size) + 1, np.int32)
    keys, stops = np.empty(4 * k + 64, np.int64), np.empty(k + 1, np.int64)
    top, best = np.full(rows * k, -1, np.int32), np.full(rows * k, -np.inf, np.float32)
    for row in range(rows):
        count = 0
        for at in range(offsets[row], offsets[row + 1]):
            factor = factors[at]
            for place in range(np.uint64(table_offsets[inner[at]]), np.uint64(table_offsets[inner[at] + 1])):
                slot = _slot(held, multiplier, shift, columns[place])
                touched[np.uint64(count)] = slot
                count += held[slot] < 0
                held[slot] = columns[place]
                sums[slot] += factor * weights[place]
        for at in range(barred_offsets[row], barred_offsets[row + 1]):
            slot = _slot(held, multiplier, shift, barred[at])
            if held[slot] >= 0:
                sums[slot] = -np.inf
        floor, kept = _key(np.float32(-np.inf), 0), np.int64(0)
        for at in range(count):
            place = np.uint32(touched[at])
            column = np.uint32(held[place])
            key = _key(sums[place], column)
            held[place], sums[place] = -1, 0
            keys[np.uint64(kept)] = key
            kept += (key > floor) & allowed[column]
            if kept == len(keys):
                floor, kept = _select(keys, kept, k), k
        _write_best(keys, kept, k, stops, top, best, row * k)
    return top.reshape(rows, k), best.reshape(rows, k)


@njit(cache=True, nogil=True)
def sums_at(
    sources: tuple[Offsets, Indices, Floats], table: tuple[Offsets, Indices, Floats], wanted: Indices
) -> tuple[Floats, Floats, Indices]:
    """Wanted entries of sources @ table: the sum (-inf with no term), its largest term, and whose that is."""
    offsets, inner, factors = sources
    table_offsets, columns, weights = table
    rows, width = wanted.shape
    # Most look-ups miss, and a roomy table tells them so at the first slot.
    size, multiplier, shift = _hashing(width * (4 if width < 1024 else 1), _LOW, np.int64(0))
    held, first = np.empty(size, np.int32), np.empty(size, np.int32)
    sums, largest = np.full((rows, width), -np.inf, np.float32), np.zeros((rows, width), np.float32)
    source = np.full((rows, width), -1, np.int32)
    for row in range(rows):
        held[:] = -1
        for at in range(width):
            if wanted[row, at] >= 0:
                slot = _slot(held, multiplier, shift, wanted[row, at])
                held[slot], first[slot] = wanted[row, at], at
        for at in range(offsets[row], offsets[row + 1]):
            factor = factors[at]
            for place in range(np.uint64(table_offsets[inner[at]]), np.uint64(table_offsets[inner[at] + 1])):
                slot = _slot(held, multiplier, shift, columns[place])
                if held[slot] >= 0:
                    to, term = np.uint32(first[slot]), factor * weights[place]
                    sums[row, to] = term if sums[row, to] == -np.inf else sums[row, to] + term
                    if term > largest[row, to]:
                        largest[row, to], source[row, to] = term, inner[at]
        for at in range(width):
            if wanted[row, at] >= 0:  # a column may be wanted twice
                to = np.uint32(first[_slot(held, multiplier, shift, wanted[row, at])])
                sums[row, at], largest[row, at], source[row, at] = (
                    sums[row, to],
                    largest[row, to],
                    source[row, to],
                )
    return sums, largest, source
