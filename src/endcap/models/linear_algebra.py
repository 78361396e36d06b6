"""Dense linear algebra in fixed tiles, one BLAS thread each, so the thread count never changes a result."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from endcap import compute
from endcap.arrays import Floats
from endcap.data.ragged import Weighted
from endcap.kernels.sparse import add_lower_product, add_through_rows
from endcap.models.sparse import column_sums, row_sums

Result = TypeVar("Result")

_TILE = 160  # rows and columns; three tiles fit the L2 cache
_STRIP = 64  # vectors that pass through a sparse matrix together
_TALL_TILE = 4096  # rows of a narrow table


def _in_tiles(work: Callable[[slice], Result], count: int, size: int) -> list[Result]:
    # In reverse, so that a triangle's longest rows start first.
    tiles = [slice(*tile) for tile in reversed(compute.even_blocks(count, size))]
    if len(tiles) == 1 and compute.thread_count() > 1:
        with compute.limit_threads(1):
            return [work(tiles[0])]
    return compute.run(work, tiles)


def lower_gram(vectors: Weighted, width: int) -> Floats:
    """The dot products of sparse rows, up to the diagonal."""
    gram = np.zeros((len(vectors), len(vectors)), np.float32)
    sides = vectors.arrays, vectors.transposed(width).arrays
    _in_tiles(lambda rows: add_lower_product(*sides, (rows.start, rows.stop), gram), len(gram), _TILE)
    return gram


def invert(matrix: Floats) -> None:
    """Turn the lower triangle of a positive definite matrix into its whole inverse, in place.

    Gauss-Jordan sweeps by tiles take as many operations as Cholesky's way, but all are matrix products.
    """
    for start, stop in compute.even_blocks(len(matrix), _TILE):
        pivot = slice(start, stop)
        panel = np.concatenate([matrix[pivot, :start].T, matrix[start:, pivot]])
        inverse = _in_tiles(partial(_small_inverse, panel[pivot]), stop - start, _TILE)[0]
        _in_tiles(partial(_sweep, matrix, pivot, panel, inverse), len(matrix), _TILE)
    _in_tiles(partial(_mirror, matrix), len(matrix), _TILE)


def _small_inverse(lower: Floats, _: slice) -> Floats:
    return np.linalg.inv(np.tril(lower).astype(np.float64) + np.tril(lower, -1).T).astype(np.float32)


def _sweep(matrix: Floats, pivot: slice, panel: Floats, inverse: Floats, rows: slice) -> None:
    if rows == pivot:
        matrix[pivot, pivot] = -inverse
        matrix[pivot, : pivot.start] = inverse @ panel[: pivot.start].T
        return
    solved = panel[rows] @ inverse
    matrix[rows, : rows.stop] -= solved @ panel[: rows.stop].T
    if rows.start > pivot.start:
        matrix[rows, pivot] = solved


def _mirror(matrix: Floats, rows: slice) -> None:
    matrix[rows, : rows.stop] *= -1  # sweeps leave the negated inverse
    matrix[: rows.start, rows] = matrix[rows, : rows.start].T


def _strip(table: Floats) -> int:
    """Columns do not mix, so a narrow table may be shared among the threads with the same result."""
    return min(_STRIP, 16 * -(-max(table.shape[1], 1) // (16 * compute.thread_count())))


def _through_rows(inputs: Weighted, targets: Weighted, table: Floats) -> Floats:
    sums = np.zeros(table.shape, np.float32)  # numpy asks for huge pages, and numba does not
    add_through_rows(inputs.arrays, targets.arrays, table, sums)
    return sums


def passed_through(inputs: Weighted, targets: Weighted, table: Floats) -> Floats:
    """`targets.T @ inputs @ table`."""
    result = np.empty_like(table)

    def multiply(strip: slice) -> None:
        result[:, strip] = _through_rows(inputs, targets, table[:, strip].copy())

    _in_tiles(multiply, table.shape[1], _strip(table))
    return result


def truncated_svd(
    matrix: Weighted, width: int, count: int, iterations: int, seed: int
) -> tuple[Floats, Floats]:
    """The largest singular values of a sparse matrix, and its right singular vectors as columns.

    There are fewer than `count` where the rank is lower; a matrix of zeros gives one, which is zero.
    """

    def in_gram(rows: Weighted) -> Floats:
        sizes = np.abs(rows.weights)
        return sizes * row_sums(rows, sizes).repeat(rows.lengths)

    # No eigenvalue of the Gram matrix is larger than its largest absolute row sum.
    bound = column_sums(matrix, width, in_gram).max(initial=0)
    if not bound:
        return np.zeros(1, np.float32), np.zeros((width, 1), np.float32)
    scale = np.float32(bound**-0.5)
    weights = np.multiply(matrix.weights, scale, out=compute.empty_like(matrix.items, np.float32))
    scaled = Weighted(matrix.offsets, matrix.items, weights)
    values, vectors = leading_eigenvectors(scaled, width, count, iterations, seed)
    return (np.sqrt(values) / scale).astype(np.float32), vectors


def leading_eigenvectors(
    matrix: Weighted, width: int, count: int, iterations: int, seed: int
) -> tuple[Floats, Floats]:
    """The largest eigenvalues of `matrix.T @ matrix`, and their vectors as columns, by subspace iteration.

    None may exceed 1. There are fewer than `count` where the rank is lower.
    """
    basis = np.random.default_rng(seed).standard_normal(
        (width, min(count + count // 8 + 8, width)), np.float32
    )
    basis /= np.float32(np.sqrt(width))
    shift = np.float32(0)

    def multiply(source: Floats, target: Floats, steps: int, strip: slice) -> None:
        vectors = np.ascontiguousarray(source[:, strip])
        for _ in range(steps):
            vectors = _through_rows(matrix, matrix, vectors) - shift * vectors
        target[:, strip] = vectors

    for _ in range(iterations):
        # Two steps at once only while float32 can still tell the weakest direction from the strongest.
        steps = 2 if shift > 0.04 else 1
        _in_tiles(partial(multiply, basis, basis, steps), basis.shape[1], _strip(basis))
        squares, turn = _eigen(basis, basis, basis.shape[1])
        basis = _turned(basis, (turn / np.sqrt(squares)).astype(np.float32))
        # Centring the unwanted eigenvalues on zero makes them die out faster.
        shift = np.float32(0.45 * (squares.min(initial=1) ** (0.5 / steps) + shift))
    image, shift = np.empty_like(basis), np.float32(0)
    _in_tiles(partial(multiply, basis, image, 1), basis.shape[1], _strip(basis))
    values, turn = _eigen(basis, image, count)
    del image
    return values, _turned(basis, turn)


def _eigen(left: Floats, right: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues of `left.T @ right` that stand above rounding error, and their vectors."""
    product = sum(_in_tiles(lambda rows: left[rows].T @ right[rows], len(left), _TALL_TILE))
    with compute.limit_threads(1):
        values, vectors = np.linalg.eigh(np.asarray(product, np.float64))
    kept = np.flatnonzero(values > 1e-6 * values.max(initial=0))[::-1][:count]
    return values[kept].astype(np.float32), vectors[:, kept].astype(np.float32)


def _turned(basis: Floats, turn: Floats) -> Floats:
    turned = np.empty((len(basis), turn.shape[1]), np.float32)
    _in_tiles(lambda rows: np.matmul(basis[rows], turn, out=turned[rows]), len(basis), _TALL_TILE)
    return turned
