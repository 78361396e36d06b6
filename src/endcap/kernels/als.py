"""Weighted least squares, row by row, in a basis where the Gram matrix of the fixed side is diagonal."""

import numpy as np
from numba import njit

from endcap.arrays import Floats, Indices, Offsets
from endcap.kernels.simd import Width, dot, load, prefetch, store, zeros

_AHEAD = 8  # entries: about the time that memory takes to answer
_ROUNDING = 1e-10  # a squared residual below this share of the squared solution is noise


@njit(cache=True, nogil=True)
def improve_rows(
    offsets: Offsets,
    columns: Indices,
    confidences: Floats,
    fixed: Floats,
    diagonal: Floats,
    solved: Floats,
    steps: int,
    tolerance: float,
    width: Width,
) -> None:
    """Conjugate gradient on (D + sum (c - 1) y y') x = sum c y, from each row x of `solved`, in place.

    `diagonal` has two rows: D, and its inverse, which is the preconditioner. A row is done when its
    squared residual has fallen to `tolerance` of what it was.
    """
    one, last = np.float32(1), np.uint64(max(offsets[-1] - 1, 0))
    for row in range(len(solved)):
        start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        if start == stop:
            store(solved, row, zeros(width))
            continue
        x = load(solved, row, width)
        residual = zeros(width) - load(diagonal, 0, width) * x
        for at in range(start, stop):
            prefetch(fixed, columns[min(at + np.uint64(_AHEAD), last)], width)
            y, confidence = load(fixed, columns[at], width), confidences[at]
            residual = residual + (confidence - (confidence - one) * dot(y, x)) * y
        direction = load(diagonal, 1, width) * residual
        size = dot(residual, direction)
        enough = max(tolerance * size, _ROUNDING * dot(x, load(diagonal, 0, width) * x))
        for _ in range(steps):
            if size <= enough:
                break
            image = load(diagonal, 0, width) * direction
            for at in range(start, stop):
                y = load(fixed, columns[at], width)
                image = image + ((confidences[at] - one) * dot(y, direction)) * y
            curvature = dot(direction, image)
            if curvature <= 0:
                break
            store(solved, row, load(solved, row, width) + (size / curvature) * direction)
            residual = residual - (size / curvature) * image
            scaled = load(diagonal, 1, width) * residual
            previous, size = size, dot(residual, scaled)
            direction = scaled + (size / previous) * direction
