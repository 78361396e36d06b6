"""Nearest neighbours, as the best entries of each row of a sparse product."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any, Literal, TypeVar

import numpy as np

from endcap import compute
from endcap.arrays import Array, Floats, Indices, Mask, Offsets
from endcap.data.ragged import Ragged, Weighted
from endcap.kernels.sparse import product_work, top_of_product

Rows = TypeVar("Rows", bound=Ragged)
Similarity = Literal["cosine", "pearson", "adjusted-cosine", "jaccard"]


def top_products(
    left: Weighted,
    right: Weighted,
    columns: int,
    k: int,
    *,
    row_norms: Array | None = None,
    column_norms: Array | None = None,
    union: bool = False,
    shrinkage: float = 0.0,
    min_support: int = 1,
    skip_diagonal: bool = False,
) -> Weighted:
    """The k largest positive entries of each row of `left @ right`, best first; of equals, the lower column.

    An entry is `dot / (row_norm * column_norm + shrinkage)`, or with `union`
    `dot / (row_norm + column_norm - dot + shrinkage)`. One with fewer than `min_support` terms is left out.
    """
    work = product_work(left.offsets, left.items, right.offsets)
    norms = [
        np.ones(count, np.float32) if given is None else np.ascontiguousarray(given, np.float32)
        for given, count in ((row_norms, len(left)), (column_norms, columns))
    ]
    k = max(1, min(k, columns))
    product = left.arrays, right.arrays, work
    rules = k, *norms, union, float(shrinkage), min_support, skip_diagonal
    blocks = list(chain.from_iterable(compute.spread(_top_of_rows, compute.shares(work), (product, rules))))
    offsets = np.concatenate([np.zeros(1, np.int64), *[lengths for lengths, _, _ in blocks]]).cumsum()
    items, values = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    stop = len(items)
    while blocks:  # each block is freed as it is copied, so the table is never held twice
        _, block_items, block_values = blocks.pop()
        start = stop - len(block_items)
        items[start:stop], values[start:stop], stop = block_items, block_values, start
    return Weighted(offsets, items, values)


def _top_of_rows(
    start: int, stop: int, job: tuple[tuple[Any, ...], tuple[Any, ...]]
) -> list[tuple[Offsets, Indices, Floats]]:
    (left, right, work), rules = job
    blocks = compute.balanced_blocks(work[start : stop + 1] - work[start])
    return compute.run(
        lambda rows: top_of_product(left, right, work, (start + rows[0], start + rows[1]), *rules), blocks
    )


def nearest_columns(
    matrix: Weighted,
    columns: int,
    k: int,
    similarity: Similarity = "cosine",
    *,
    shrinkage: float = 0.0,
    min_support: int = 1,
    among: Mask | None = None,
) -> Weighted:
    """For each column, the k most similar others: items, given people by items or words by items.

    Pearson first takes each column's mean from its entries, and adjusted cosine each row's.
    """
    if similarity == "jaccard":
        matrix = replace(matrix, weights=np.ones_like(matrix.weights))
    elif similarity != "cosine":
        matrix = centred(matrix, matrix.items if similarity == "pearson" else matrix.rows)
    vectors = matrix.transposed(columns)
    norms = norms_of(vectors, similarity)
    return top_products(
        only(vectors, among),
        matrix,
        columns,
        k,
        row_norms=norms,
        column_norms=norms,
        union=similarity == "jaccard",
        shrinkage=shrinkage,
        min_support=min_support,
        skip_diagonal=True,
    )


def only(matrix: Rows, rows: Mask | None) -> Rows:
    """With the other rows emptied; None keeps them all."""
    if rows is None or not matrix.lengths[~rows].any():
        return matrix
    if len(kept := np.flatnonzero(rows)) and len(kept) == kept[-1] - kept[0] + 1:  # one run needs no copy
        first, last = matrix.offsets[[kept[0], kept[-1] + 1]]
        return matrix.pick(matrix.offsets.clip(first, last) - first, slice(first, last))
    return matrix.where(rows.repeat(matrix.lengths))


def norms_of(vectors: Weighted, similarity: Similarity) -> Floats:
    """Each row's length, or for Jaccard its count of entries."""
    if similarity == "jaccard":
        return vectors.lengths.astype(np.float32)
    return np.sqrt(row_squares(vectors))


def centred(matrix: Weighted, groups: Indices) -> Weighted:
    """Each entry less the mean of its group."""
    means = np.bincount(groups, matrix.weights) / np.maximum(np.bincount(groups), 1)
    return replace(matrix, weights=matrix.weights - means.astype(np.float32)[groups])


def row_sums(matrix: Weighted, values: Floats | None = None) -> Floats:
    """Each row's total of its weights, or of `values` that run beside them."""
    sums = np.zeros(len(matrix), np.float32)
    used = np.flatnonzero(matrix.lengths)
    sums[used] = np.add.reduceat(matrix.weights if values is None else values, matrix.offsets[used])
    return sums


def row_squares(matrix: Weighted) -> Floats:
    """Each row's total of its squared weights."""
    return np.concatenate([row_sums(run, np.square(run.weights)) for run, _ in matrix.runs()])


def column_sums(matrix: Weighted, columns: int, values: Callable[[Weighted], Array]) -> Array:
    """Each column's total of the `values` that run beside the entries, which are asked for some rows at a time."""
    return reduce(np.add, (np.bincount(run.items, values(run), columns) for run, _ in matrix.runs()))


def in_pieces(matrix: Weighted, longest: int) -> Weighted:
    """Long rows cut into rows of at most `longest`, so that a row's pairs grow in step with its length."""
    cuts = [
        np.linspace(
            matrix.offsets[row], matrix.offsets[row + 1], -(-length // longest), False, dtype=np.int64
        )[1:]
        for row in np.flatnonzero(matrix.lengths > longest)
        for length in [matrix.offsets[row + 1] - matrix.offsets[row]]
    ]
    return replace(matrix, offsets=np.sort(np.concatenate([matrix.offsets, *cuts]))) if cuts else matrix
