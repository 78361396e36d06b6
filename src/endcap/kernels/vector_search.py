"""The exact best k items by dot product plus bias.

A search walks items from the longest vector to the shortest, and stops when none that is left can reach the
list. Every score that is returned comes from `row_dot` and ties go to the lower index, so a row gets the same
list alone as in a batch.
"""

import numpy as np

from endcap.arrays import Array, Floats, Indices, Mask, Offsets
from endcap.kernels.byte_products import is_supported, lowest_bit, mark_reaching, rounded_queries
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.dots import row_dot

MAX_UNSORTED_EXCLUDED = 256  # a row that excludes more items must hold them in rising order

_TILE_ROWS, _TILE_ITEMS = 256, 256  # their products stay in the L2 cache
_BYTE_ROWS = 32  # fewer do not repay rounding a tile to bytes
_MOST_MARKS = 12  # a row; scoring more of a tile's items one by one costs more than its matrix product
_BYTES_REST = 8  # tiles, after one where they marked too much
_ITEM_CODE = 127  # the largest that a byte holds
_ROUNDING = 1e-4  # more than float32 can lose in a product, as a share of its bound


@subroutine(inline="always")
def _worse(score: float, item: int, other_score: float, other: int) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other))


@subroutine()
def _replace_worst(top: Indices, best: Floats, row: int, size: int, item: int, score: float) -> None:
    """The row's first `size` slots are a heap with its worst entry first."""
    slot, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += _worse(best[row, child + 1], top[row, child + 1], best[row, child], top[row, child])
        if not _worse(best[row, child], top[row, child], score, item):
            break
        top[row, slot], best[row, slot] = top[row, child], best[row, child]
        slot, child = child, 2 * child + 1
    top[row, slot], best[row, slot] = item, score


@subroutine()
def _sort_heaps(top: Indices, best: Floats) -> None:
    for row in range(len(top)):
        for size in range(top.shape[1] - 1, 0, -1):
            item, score = top[row, size], best[row, size]
            top[row, size], best[row, size] = top[row, 0], best[row, 0]
            _replace_worst(top, best, row, size, item, score)


@subroutine()
def _is_excluded(offsets: Offsets, excluded: Indices, row: int, item: int) -> bool:
    start, stop, found = offsets[row], offsets[row + 1], False
    while stop - start > MAX_UNSORTED_EXCLUDED:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if excluded[middle] <= item else (start, middle)
    for at in range(np.uint64(start), np.uint64(stop)):  # unsigned, so that it vectorises
        found |= excluded[at] == item
    return found


@subroutine()
def _round_into(codes: Array, factors: Floats, row: int, largest: int) -> np.float32:
    """Write the row as integers up to `largest`, and return what one of them is worth."""
    peak = 1e-30
    for factor in range(len(codes)):
        peak = max(peak, abs(factors[row, factor]))
    for factor in range(len(codes)):
        codes[factor] = np.rint(factors[row, factor] * (largest / peak))
    return np.float32(peak / largest)


@kernel()
def quantize(factors: Floats, order: Indices) -> tuple[Array, Floats]:
    """A byte for each factor of the items in `order`, and each item's unit: a quarter as much to read."""
    codes, units = np.empty((len(order), factors.shape[1]), np.int8), np.empty(len(order), np.float32)
    for place in range(len(order)):
        units[place] = _round_into(codes[place], factors, np.int64(order[place]), _ITEM_CODE)  # type: ignore[arg-type]
    return codes, units


@kernel()
def best_by_scan(
    vectors: Floats,
    factors: Floats,
    bias: Floats,
    order: Indices,
    norms: Floats,
    ceilings: Floats,
    codes: Array,
    units: Floats,
    places: Indices,
    allowed: Mask,
    excluded_offsets: Offsets,
    excluded: Indices,
    k: int,
) -> tuple[Indices, Floats]:
    """Row by row, over ascending `places` of `order`. Their `quantize`d copy picks out the items worth scoring.

    `bias` runs beside `order`; `norms` and `ceilings` are the greatest length and bias from each place on.
    """
    count, width = vectors.shape
    top = np.full((count, k), -1, np.int32)
    best = np.full((count, k), -np.inf, np.float32)
    query = np.empty(width, np.int16)
    for row in range(count):
        length = np.float32(np.sqrt(row_dot(vectors, row, vectors, row)) * (1 + _ROUNDING))
        # The sums fit int32.
        unit = _round_into(query, vectors, row, np.int64(min(2**15 - 1, 2**23 // width)))  # type: ignore[arg-type]
        slack = np.float32(0)  # each code, on either side, is off by at most a half
        for factor in range(width):
            slack += np.float32(0.51 * (abs(query[factor]) + _ITEM_CODE + 1))
        for at in range(len(places) if length > 0 else 0):
            place, floor = np.uint32(places[at]), best[row, 0]
            if length * norms[place] + ceilings[place] < floor:
                break
            rough = np.int32(0)
            for factor in range(width):
                rough = np.int32(rough + np.int32(codes[place, factor]) * np.int32(query[factor]))
            item = order[place]
            if (np.float32(rough) + slack) * unit * units[place] + bias[place] >= floor and allowed[item]:
                score = row_dot(vectors, row, factors, item) + bias[place]
                if _worse(floor, top[row, 0], score, item):  # noqa: SIM102
                    if not _is_excluded(excluded_offsets, excluded, row, item):
                        _replace_worst(top, best, row, k, item, score)
    _sort_heaps(top, best)
    return top, best


@subroutine()
def _count_bits(marks: Array) -> int:
    count = 0
    for word in marks.reshape(-1):
        while word:  # LLVM knows this for a population count
            word &= word - np.uint64(1)
            count += 1
    return count


@subroutine()
def _offer_marked(
    marks: Array,
    rows: Offsets,
    items: Indices,
    vectors: Floats,
    factors: Floats,
    bias: Floats,
    excluded_offsets: Offsets,
    excluded: Indices,
    top: Indices,
    best: Floats,
) -> None:
    for at in range(len(marks)):
        for word in range(marks.shape[1]):
            row, bits = rows[at], marks[at, word]
            while bits:
                item = items[64 * word + lowest_bit(bits)]
                bits &= bits - np.uint64(1)
                score = row_dot(vectors, row, factors, item) + bias[item]
                if _worse(best[row, 0], top[row, 0], score, item):  # noqa: SIM102
                    if not _is_excluded(excluded_offsets, excluded, row, item):
                        _replace_worst(top, best, row, top.shape[1], item, score)


@kernel()
def best_by_tiles(
    vectors: Floats,
    factors: Floats,
    bias: Floats,
    order: Indices,
    norms: Floats,
    ceilings: Floats,
    excluded_offsets: Offsets,
    excluded: Indices,
    k: int,
) -> tuple[Indices, Floats]:
    """As `best_by_scan` over all of `order`. Products of bytes pick out the items worth scoring.

    Where they cannot tell the items apart, or the processor lacks them, a matrix product of floats does.
    """
    count, width = vectors.shape
    top = np.full((count, k), -1, np.int32)
    best = np.full((count, k), -np.inf, np.float32)
    lengths, rows = np.empty(count, np.float32), np.empty(count, np.int64)
    searching = vectors.copy()  # the rows still searching are kept at its head
    for row in range(count):
        lengths[row], rows[row] = np.sqrt(row_dot(vectors, row, vectors, row)) * (1 + _ROUNDING), row
    tile, tile_bias = np.zeros((_TILE_ITEMS, width), np.float32), np.empty(_TILE_ITEMS, np.float32)
    products = np.empty((_TILE_ROWS, _TILE_ITEMS), np.float32)
    scoring = vectors, factors, bias, excluded_offsets, excluded, top, best
    queries, rest = rounded_queries(vectors, lengths), 1  # the first tile fills the heaps
    for start in range(0, len(order), _TILE_ITEMS):
        at = 0
        while at < count:
            row = rows[at]
            if lengths[row] > 0 and lengths[row] * norms[start] + ceilings[start] >= best[row, 0]:
                at += 1
            else:
                count -= 1
                rows[at] = rows[count]
                for factor in range(width):
                    searching[at, factor] = searching[count, factor]
        if count == 0:
            break
        size = min(_TILE_ITEMS, len(order) - start)
        for column in range(_TILE_ITEMS):
            item = order[start + min(column, size - 1)]
            tile_bias[column] = bias[item]
            for factor in range(width):
                tile[column, factor] = factors[item, factor]
        rest -= 1
        if is_supported() and rest < 0 and count >= _BYTE_ROWS and size == _TILE_ITEMS:
            marks = mark_reaching(queries, rows[:count], best, tile, norms[start], tile_bias.max())
            if _count_bits(marks) <= _MOST_MARKS * count:
                _offer_marked(marks, rows, order[start:], *scoring)
                continue
            rest = _BYTES_REST
        for first in range(0, count, _TILE_ROWS):
            height = min(_TILE_ROWS, count - first)
            np.dot(searching[first : first + height], tile.T, products[:height])
            for line in range(height):
                row = rows[first + line]
                slack = np.float32(_ROUNDING * lengths[row] * norms[start])
                floor, reached = best[row, 0], False
                for column in range(_TILE_ITEMS):
                    reached |= products[line, column] + slack + tile_bias[column] >= floor
                for column in range(size if reached else 0):
                    if products[line, column] + slack + tile_bias[column] >= floor:
                        item = order[start + column]
                        score = row_dot(vectors, row, factors, item) + bias[item]
                        if _worse(floor, top[row, 0], score, item):  # noqa: SIM102
                            if not _is_excluded(excluded_offsets, excluded, row, item):
                                _replace_worst(top, best, row, k, item, score)
                                floor = best[row, 0]
    _sort_heaps(top, best)
    return top, best
