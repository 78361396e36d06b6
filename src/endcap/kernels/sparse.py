"""Sparse matrices in fitting: their products, vectors passed through them, and groups of linked rows."""

import numpy as np

from endcap.arrays import Floats, Indices, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.selection import Number, entry_of, key_of, select, write_best
from endcap.kernels.simd import prefetch_entry

_AHEAD = 8  # entries; short rows of a large matrix cost little but the wait for memory
_ROWS_AHEAD = 12  # entries; a large table's rows come from main memory
_FLOATS_A_LINE = 16  # in a cache line
_LINES_AHEAD = 6  # of a row that is about to be read; the processor fetches the rest by itself
_LANES_A_PLACE = 2
_LEAST_SCORE = np.finfo(np.float32).smallest_subnormal
_GROWTH_STEPS = 24  # in small steps, a group keeps to its own kind


@kernel()
def product_work(offsets: Offsets, items: Indices, right_offsets: Offsets) -> Offsets:
    """The running total of multiplications that the rows of a product take."""
    work = np.zeros(len(offsets), np.int64)
    for row in range(len(offsets) - 1):
        total = work[row]
        for at in range(offsets[row], offsets[row + 1]):
            total += right_offsets[items[at] + 1] - right_offsets[items[at]]
        work[row + 1] = total
    return work


@subroutine(inline="always")
def _normalised(dot: Number, row_norm: Number, column_norm: Number, union: bool, shrinkage: Number) -> Number:
    return dot / ((row_norm + column_norm - dot if union else row_norm * column_norm) + shrinkage)


@subroutine()
def _least_of_best(scores: Floats, count: int, k: int, maxima: Floats, keys: Offsets) -> Number:
    """A positive score that the k best all reach, and few others.

    Scores are dealt into lanes. Each lane's highest is a different entry, so the kth of those is no higher than
    the kth of all.
    """
    lanes = len(maxima)
    if count < 2 * lanes:
        return _LEAST_SCORE
    for lane in range(lanes):
        maxima[lane] = _LEAST_SCORE
    for start in range(0, count, lanes):
        for lane in range(min(lanes, count - start)):
            score = scores[np.uint64(start + lane)]
            maxima[lane] = score if score > maxima[lane] else maxima[lane]
    for lane in range(lanes):
        keys[lane] = key_of(maxima[lane], lane)
    return entry_of(select(keys, lanes, k))[1]


@kernel()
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
    touched, every = np.empty(width + 1, np.int32), np.empty(width, np.int32)
    scores, passing = np.empty(width + 1, np.float32), np.empty(width + 1, np.uint32)
    maxima = np.empty(_LANES_A_PLACE * k, np.float32)
    for at in range(width):
        every[at] = at
    keys, stops = np.empty(4 * k + 64, np.int64), np.empty(k + 1, np.int64)
    shrink = np.float32(max(shrinkage, 1e-30))
    filled = np.int64(0)
    for row in range(*rows):
        # In a crowded row, a scan of every column costs less than a list of those touched.
        crowded = work[row + 1] - work[row] > width // 2
        count = 0
        for at in range(offsets[row], offsets[row + 1]):
            prefetch_entry(right_offsets, inner[min(at + 2 * _AHEAD, len(inner) - 1)])
            coming = right_offsets[inner[min(at + _AHEAD, len(inner) - 1)]]
            factor = factors[at]
            start, stop = np.uint64(right_offsets[inner[at]]), np.uint64(right_offsets[inner[at] + 1])
            for line in range(_LINES_AHEAD if crowded else 1):
                prefetch_entry(columns, coming + line * _FLOATS_A_LINE)
                prefetch_entry(weights, coming + line * _FLOATS_A_LINE)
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
            for each in seen:
                sums[each] *= support[each] >= min_support
            for each in seen:
                support[each] = 0
        norm = row_norms[row]
        if crowded:  # the same twice, so that this loop can be vectorised
            for at in range(width):
                scores[at] = _normalised(sums[at], norm, column_norms[at], union, shrink)
                sums[at] = 0
        else:
            for at in range(count):
                column = np.uint32(touched[at])
                scores[at] = _normalised(sums[column], norm, column_norms[column], union, shrink)
                sums[column] = 0
        least, count = _least_of_best(scores, len(seen), k, maxima, keys), 0
        for at in range(len(seen)):
            passing[np.uint64(count)] = at
            count += scores[at] >= least
        floor, held = key_of(np.float32(0), np.uint32(0)), np.int64(0)
        for at in range(count):
            key = key_of(scores[passing[at]], np.uint32(seen[passing[at]]))
            keys[np.uint64(held)] = key
            held += key > floor
            if held == len(keys):
                floor, held = select(keys, held, k), np.int64(k)
        lengths[row - rows[0]] = write_best(keys, held, k, stops, items, values, filled)
        filled += lengths[row - rows[0]]
    return lengths, items[:filled], values[:filled]


@kernel()
def add_lower_product(
    left: tuple[Offsets, Indices, Floats],
    right: tuple[Offsets, Indices, Floats],
    rows: tuple[int, int],
    out: Floats,
) -> None:
    """Add rows (start, stop) of the product to `out`, up to the diagonal. Rows of `right` are sorted."""
    offsets, inner, factors = left
    right_offsets, columns, weights = right
    for row in range(*rows):
        sums = out[row]
        for at in range(offsets[row], offsets[row + 1]):
            factor = factors[at]
            for place in range(np.uint64(right_offsets[inner[at]]), np.uint64(right_offsets[inner[at] + 1])):
                if columns[place] > row:
                    break
                sums[np.uint32(columns[place])] += factor * weights[place]


@kernel()
def add_through_rows(
    inputs: tuple[Offsets, Indices, Floats],
    targets: tuple[Offsets, Indices, Floats],
    table: Floats,
    sums: Floats,
) -> None:
    """Add `targets.T @ (inputs @ table)`, a row at a time, so that no vector is kept for every person or order."""
    offsets, items, weights = inputs
    target_offsets, target_items, target_weights = targets
    width = table.shape[1]
    vector = np.empty(width, np.float32)
    for row in range(len(offsets) - 1):
        for factor in range(width):
            vector[factor] = 0
        for at in range(offsets[row], offsets[row + 1]):
            coming = items[min(at + _ROWS_AHEAD, len(items) - 1)] * width
            for line in range(0, width + _FLOATS_A_LINE - 1, _FLOATS_A_LINE):
                prefetch_entry(table, coming + line)
            item, weight = items[at], weights[at]
            for factor in range(width):
                vector[factor] += weight * table[item, factor]
        for at in range(target_offsets[row], target_offsets[row + 1]):
            coming = target_items[min(at + _ROWS_AHEAD, len(target_items) - 1)] * width
            for line in range(0, width + _FLOATS_A_LINE - 1, _FLOATS_A_LINE):
                prefetch_entry(sums, coming + line)
            item, weight = target_items[at], target_weights[at]
            for factor in range(width):
                sums[item, factor] += weight * vector[factor]


@kernel()
def grouped_order(links: tuple[Offsets, Indices, Floats], seeds: Indices, size: int) -> Indices:
    """The rows that have links, ordered so that each run of `size` is a group. Weights are positive.

    A group grows outward from a seed, the most strongly linked first, and takes a new seed when it cannot.
    """
    offsets, columns, weights = links
    rows = len(offsets) - 1
    order, reached = np.empty(rows, np.int32), np.empty(rows, np.int32)
    taken, strengths, unused = (
        np.zeros(rows, np.bool_),
        np.zeros(rows, np.float32),
        np.empty(rows, np.float32),
    )
    keys, stops = np.empty(rows, np.int64), np.empty(size + 1, np.int64)
    filled = np.int64(0)
    for seed in seeds:
        if taken[seed] or offsets[seed] == offsets[seed + 1]:
            continue
        order[filled], joining, count = seed, 1, 0
        while joining:
            newest = order[filled : filled + joining]
            filled += joining
            for row in newest:
                taken[row] = True
            for row in newest:
                for at in range(offsets[row], offsets[row + 1]):
                    if strengths[columns[at]] == 0:
                        reached[count] = columns[at]
                        count += 1
                    strengths[columns[at]] += weights[at]
            waiting = np.int64(0)
            for row in reached[: count if filled % size else 0]:
                keys[waiting] = key_of(strengths[row], np.uint32(row))
                waiting += not taken[row]
            step = min(size // _GROWTH_STEPS + 1, size - filled % size)
            joining = write_best(keys, waiting, step, stops, order, unused, filled)
        for row in reached[:count]:
            strengths[row] = 0
    return order[:filled]
