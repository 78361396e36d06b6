"""Scoring products by their terms: content profiles, and the posting lists of search."""

import numpy as np

from endcap.arrays import Floats, Indices, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.hashing import MULTIPLIER, SHIFT

Sparse = tuple[Offsets, Indices, Floats]


@subroutine(fastmath={"reassoc", "contract"})
def _dot(left: Floats, right: Floats) -> float:
    total = np.float32(0)
    for at in range(len(left)):
        total += left[at] * right[at]
    return total  # type: ignore[return-value]


@subroutine(inline="always")
def _slot(held: Indices, mask: int, term: int) -> int:
    """Where `term` is, or the free (-1) slot where it belongs. One predictable branch tests for both."""
    slot = np.uint64((term * MULTIPLIER >> SHIFT) & mask)
    while (held[slot] + 1) * (held[slot] - term) != 0:
        slot = np.uint64((np.int64(slot) + 1) & mask)
    return slot  # type: ignore[return-value]


@subroutine()
def _room(profiles: Sparse, row: int, term_offsets: Offsets) -> int:
    """Most look-ups miss, and a roomy table tells them so at the first slot."""
    entries, size = 0, 512
    for item in profiles[1][profiles[0][row] : profiles[0][row + 1]]:
        entries += term_offsets[item + 1] - term_offsets[item]
    while size < 4 * entries:
        size *= 2
    return size


@kernel()
def profile_similarities(
    profiles: Sparse,
    terms: Sparse,
    vectors: Floats,
    other_terms: Sparse,
    other_vectors: Floats,
    wanted: Indices,
) -> Floats:
    """Each row of `profiles` sums described items; `wanted` are others. -inf unless positive."""
    offsets, items, shares = profiles
    term_offsets, codes, weights = terms
    other_offsets, other_codes, other_weights = other_terms
    largest = 0
    for row in range(len(wanted)):
        largest = max(largest, _room(profiles, row, term_offsets))
    held, sums = np.empty(largest, np.int32), np.empty(largest, np.float32)
    dense = np.empty(vectors.shape[1], np.float32)
    found = np.full(wanted.shape, -np.inf, np.float32)
    for row in range(len(wanted)):
        size = _room(profiles, row, term_offsets)
        held[:size], sums[:size], dense[:] = -1, 0, 0
        for at in range(offsets[row], offsets[row + 1]):
            item, share = items[at], shares[at]
            for place in range(np.uint64(term_offsets[item]), np.uint64(term_offsets[item + 1])):
                slot = _slot(held, size - 1, codes[place])
                held[slot] = codes[place]
                sums[slot] += share * weights[place]
            for axis in range(len(dense)):
                dense[axis] += share * vectors[item, axis]
        for column in range(wanted.shape[1] if offsets[row + 1] > offsets[row] else 0):
            item = wanted[row, column]
            if item >= 0:
                total = _dot(dense, other_vectors[item]) if len(dense) else np.float32(0)
                for place in range(np.uint64(other_offsets[item]), np.uint64(other_offsets[item + 1])):
                    total += sums[_slot(held, size - 1, other_codes[place])] * other_weights[place]
                if total > 0:
                    found[row, column] = total
    return found


@kernel()
def merge(
    left: Indices, left_values: Floats, right: Indices, right_values: Floats, add: bool
) -> tuple[Indices, Floats]:
    """Their union. An item of both gets the sum of its values, or else the larger."""
    items = np.empty(len(left) + len(right), np.int32)
    values = np.empty(len(items), np.float32)
    at = other = filled = 0
    while at < len(left) or other < len(right):
        if other == len(right) or (at < len(left) and left[at] < right[other]):
            items[filled], values[filled] = left[at], left_values[at]
            at += 1
        elif at == len(left) or right[other] < left[at]:
            items[filled], values[filled] = right[other], right_values[other]
            other += 1
        else:
            first, second = left_values[at], right_values[other]
            items[filled], values[filled] = left[at], first + second if add else max(first, second)
            at += 1
            other += 1
        filled += 1
    return items[:filled], values[:filled]
