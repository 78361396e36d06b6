"""Weighted rows of a table, added up, for answering. The table is sparse, or full for a small catalogue."""

import numpy as np

from endcap.arrays import Floats, Indices, Mask, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.hashing import MULTIPLIER, SHIFT
from endcap.kernels.selection import Number, key_of, select, write_best
from endcap.kernels.sparse import product_work


@subroutine()
def _hashing(entries: int, width: int, total: Number) -> tuple[int, int, int]:
    """Size, multiplier and shift of a table for `entries` columns. Where it pays, one slot a column."""
    size = 8
    while size < 3 * entries:
        size *= 2
    if width > max(size, total):
        return size, MULTIPLIER, SHIFT
    while size < width:
        size *= 2
    while size >= 2 * width and size > 8:
        size //= 2
    return size, 1, 0


@subroutine(inline="always")
def _slot(held: Indices, multiplier: int, shift: int, column: Number) -> Number:
    mask = len(held) - 1
    slot = np.uint64((column * multiplier >> shift) & mask)
    # Neither free nor its own, in one predictable branch.
    while (held[slot] + 1) * (held[slot] - column) != 0:
        slot = np.uint64((np.int64(slot) + 1) & mask)
    return slot


@kernel()
def top_of_sums(
    sources: tuple[Offsets, Indices, Floats],
    table: tuple[Offsets, Indices, Floats],
    k: int,
    allowed: Mask,
    excluded_offsets: Offsets,
    excluded: Indices,
    scaling: tuple[Floats, Floats, bool, float, int] | None,
) -> tuple[Indices, Floats]:
    """Each row's k best allowed columns of sources @ table, padded with -1. Scratch follows the work.

    `scaling` holds the row norms, column norms, union, shrinkage and min_support of `top_of_product`.
    """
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
        if scaling is not None:
            row_norms, column_norms, union, shrinkage, min_support = scaling
            support = np.zeros(size if min_support > 1 else 0, np.int32)
            for at in range(offsets[row], offsets[row + 1] if min_support > 1 else 0):
                for entry in range(table_offsets[inner[at]], table_offsets[inner[at] + 1]):
                    support[_slot(held, multiplier, shift, columns[entry])] += 1
            for used in touched[:count]:
                dot, own, other = sums[used], row_norms[row], column_norms[held[used]]
                counts = dot > 0 and (min_support == 1 or support[used] >= min_support)
                scale = own + other - dot if union else own * other
                sums[used] = dot / (scale + shrinkage) if counts else -np.inf
        for at in range(excluded_offsets[row], excluded_offsets[row + 1]):
            if excluded[at] >= 0:
                slot = _slot(held, multiplier, shift, excluded[at])
                if held[slot] >= 0:
                    sums[slot] = -np.inf
        floor, kept = key_of(np.float32(-np.inf), np.uint32(0)), np.int64(0)
        for at in range(count):
            slot = np.uint64(touched[at])
            column = np.uint32(held[slot])
            key = key_of(sums[slot], column)
            held[slot], sums[slot] = -1, 0
            keys[np.uint64(kept)] = key
            kept += (key > floor) & allowed[column]
            if kept == len(keys):
                floor, kept = select(keys, kept, k), np.int64(k)
        write_best(keys, kept, k, stops, top, best, row * k)
    return top.reshape(rows, k), best.reshape(rows, k)


@kernel()
def sums_at(
    sources: tuple[Offsets, Indices, Floats], table: tuple[Offsets, Indices, Floats], wanted: Indices
) -> tuple[Floats, Floats, Indices]:
    """Wanted entries of sources @ table: the sum (-inf with no term), its largest term, and whose that is."""
    offsets, inner, factors = sources
    table_offsets, columns, weights = table
    rows, width = wanted.shape
    # Most look-ups miss, and a roomy table tells them so at the first slot.
    size, multiplier, shift = _hashing(width * (4 if width < 1024 else 1), 2**31, np.int64(0))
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


@kernel()
def top_of_full_sums(
    sources: tuple[Offsets, Indices, Floats],
    table: Floats,
    k: int,
    allowed: Mask,
    excluded_offsets: Offsets,
    excluded: Indices,
) -> tuple[Indices, Floats]:
    """`top_of_sums` for a full table, in which a sum of 0 stands for no term."""
    offsets, inner, factors = sources
    rows, width = len(offsets) - 1, table.shape[1]
    sums = np.zeros(width, np.float32)
    keys, stops = np.empty(4 * k + 64, np.int64), np.empty(k + 1, np.int64)
    top, best = np.full(rows * k, -1, np.int32), np.full(rows * k, -np.inf, np.float32)
    for row in range(rows):
        for at in range(offsets[row], offsets[row + 1]):
            factor, weights = factors[at], table[inner[at]]
            for column in range(width):
                sums[column] += factor * weights[column]
        for at in range(excluded_offsets[row], excluded_offsets[row + 1]):
            if excluded[at] >= 0:
                sums[excluded[at]] = 0
        floor, kept = key_of(np.float32(-np.inf), np.uint32(0)), np.int64(0)
        for column in range(width):
            key = key_of(sums[column], np.uint32(column))
            keys[np.uint64(kept)] = key
            kept += (key > floor) & allowed[column] & (sums[column] != 0)
            sums[column] = 0
            if kept == len(keys):
                floor, kept = select(keys, kept, k), np.int64(k)
        write_best(keys, kept, k, stops, top, best, row * k)
    return top.reshape(rows, k), best.reshape(rows, k)


@kernel()
def full_sums_at(
    sources: tuple[Offsets, Indices, Floats], table: Floats, wanted: Indices
) -> tuple[Floats, Floats, Indices]:
    """`sums_at` for a full table."""
    offsets, inner, factors = sources
    rows, width = wanted.shape
    sums, largest = np.zeros((rows, width), np.float32), np.zeros((rows, width), np.float32)
    source = np.full((rows, width), -1, np.int32)
    for row in range(rows):
        for at in range(offsets[row], offsets[row + 1]):
            factor, weights = factors[at], table[inner[at]]
            for to in range(width):
                term = factor * weights[np.uint32(max(wanted[row, to], 0))]
                sums[row, to] += term
                if term > largest[row, to]:
                    largest[row, to], source[row, to] = term, inner[at]
        for to in range(width):
            if wanted[row, to] < 0 or sums[row, to] == 0:
                sums[row, to], largest[row, to], source[row, to] = -np.inf, 0, -1
    return sums, largest, source
