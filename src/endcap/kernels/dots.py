"""Scores that are a dot product plus a bias."""

import numpy as np

from endcap.arrays import Floats, Indices, Offsets
from endcap.kernels.compiling import kernel


@kernel(fastmath={"reassoc", "contract"})
def row_dot(left: Floats, row: int, right: Floats, item: int) -> np.float32:
    """The dot product of one row of each table."""
    total = np.float32(0)
    for factor in range(left.shape[1]):
        total += left[row, factor] * right[item, factor]
    return total


@kernel()
def score_candidates(vectors: Floats, factors: Floats, bias: Floats, candidates: Indices) -> Floats:
    """-inf for the padding -1, and for a zero vector."""
    scores = np.full(candidates.shape, -np.inf, np.float32)
    for row in range(len(candidates)):
        if row_dot(vectors, row, vectors, row) > 0:
            for column in range(candidates.shape[1]):
                item = candidates[row, column]
                if item >= 0:
                    scores[row, column] = row_dot(vectors, row, factors, item) + bias[item]
    return scores


@kernel()
def entry_products(offsets: Offsets, items: Indices, vectors: Floats, factors: Floats) -> Floats:
    """For each entry, its row's vector times its item's."""
    products = np.empty(len(items), np.float32)
    for row in range(len(vectors)):
        for at in range(offsets[row], offsets[row + 1]):
            products[at] = row_dot(vectors, row, factors, items[at])
    return products


@kernel()
def strongest_sources(
    offsets: Offsets, items: Indices, weights: Floats, sources: Floats, factors: Floats, candidates: Indices
) -> Indices:
    """For each candidate, the item of its row with the largest positive weight x product, or -1."""
    strongest = np.full(candidates.shape, -1, np.int32)
    largest = np.zeros(candidates.shape, np.float32)
    for row in range(len(candidates)):
        for at in range(offsets[row], offsets[row + 1]):
            for column in range(candidates.shape[1]):
                item = candidates[row, column]
                if weights[at] > 0 and item >= 0:
                    share = weights[at] * row_dot(sources, np.int64(items[at]), factors, item)  # type: ignore[arg-type]
                    if share > largest[row, column]:
                        largest[row, column], strongest[row, column] = share, items[at]
    return strongest


@kernel()
def weighted_sums(offsets: Offsets, items: Indices, weights: Floats, factors: Floats) -> Floats:
    """Each row's items' vectors, weighted and added."""
    sums = np.zeros((len(offsets) - 1, factors.shape[1]), np.float32)
    for row in range(len(sums)):
        for at in range(offsets[row], offsets[row + 1]):
            item, weight = items[at], weights[at]
            for factor in range(factors.shape[1]):
                sums[row, factor] += weight * factors[item, factor]
    return sums
