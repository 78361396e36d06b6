"""A 64-bit hash of text that, unlike polars' and Python's, is the same in every version and process."""

import numpy as np
from numba import njit

from endcap.arrays import Array, Codes

_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


@njit(cache=True, nogil=True)
def fnv1a(text: Codes, lengths: Array) -> Array:
    """The FNV-1a hash of each run of bytes, or 0 for an empty one."""
    hashes = np.zeros(len(lengths), np.uint64)
    start = 0
    for row, length in enumerate(lengths):
        if length:
            state = _FNV_OFFSET
            for at in range(start, start + length):
                state = (state ^ np.uint64(text[at])) * _FNV_PRIME
            hashes[row] = state
            start += length
    return hashes
