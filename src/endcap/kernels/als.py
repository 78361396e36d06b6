"""Weighted least squares, row by row, in a basis where the fixed side's regularized Gram matrix is the identity."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from endcap.arrays import Floats, Indices, Offsets
from endcap.kernels.compiling import kernel
from endcap.kernels.simd import Width, dot, load, prefetch, store, zeros

_AHEAD = 8  # entries: about the time that memory takes to answer
_ROUNDING = 1e-10  # a squared residual below this share of the squared solution is noise


@kernel()
def improve_rows(
    offsets: Offsets,
    columns: Indices,
    confidences: Floats,
    fixed: Floats,
    solved: Floats,
    from_zero: bool,
    steps: int,
    tolerance: float,
    width: Width,
) -> None:
    """Conjugate gradient on (I + sum (c - 1) y y') x = sum c y, for each row x of `solved`, in place.

    A row is done when its squared residual has fallen to `tolerance` of what it was.
    """
    one, last = np.float32(1), np.uint64(max(offsets[-1] - 1, 0))
    for row in range(len(solved)):
        start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        x = zeros(width) if from_zero or start == stop else load(solved, row, width)
        store(solved, row, x)
        residual = zeros(width) - x
        for at in range(start, stop):
            prefetch(fixed, columns[min(at + np.uint64(_AHEAD), last)], width)
            y, confidence = load(fixed, columns[at], width), confidences[at]
            pull = confidence if from_zero else confidence - (confidence - one) * dot(y, x)
            residual = residual + pull * y
        direction, size = residual, dot(residual, residual)
        enough = max(tolerance * size, _ROUNDING * dot(x, x))
        for step in range(steps):
            if size <= enough:
                break
            image = direction
            for at in range(start, stop):
                if step == 0:  # this row is in the cache by now, so memory is free to bring the next
                    prefetch(fixed, columns[min(at + (stop - start), last)], width)
                y = load(fixed, columns[at], width)
                image = image + ((confidences[at] - one) * dot(y, direction)) * y
            curvature = dot(direction, image)
            if curvature <= 0:
                break
            store(solved, row, load(solved, row, width) + (size / curvature) * direction)
            residual = residual - (size / curvature) * image
            previous, size = size, dot(residual, residual)
            direction = residual + (size / previous) * direction


def multiply_by_triangle(table: Floats, triangle: Floats, is_upper: bool) -> None:
    """`table @= triangle`, at half the cost of a full product. Both are contiguous."""
    rows, width = (ctypes.byref(ctypes.c_int(size)) for size in table.shape)
    # BLAS sees both transposed.
    options = b"L", b"L" if is_upper else b"U", b"N", b"N"
    one = ctypes.byref(ctypes.c_float(1))
    _strmm()(*options, width, rows, one, triangle.ctypes.data, width, table.ctypes.data, width)


@cache
def _strmm() -> Any:
    """scipy's own wrapper would hold the GIL."""
    address = get_cython_function_address("scipy.linalg.cython_blas", "strmm")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 11)(address)
