"""A 64-bit hash of text that, unlike polars' and Python's, is the same in every version and process."""

import numpy as np

from endcap.arrays import Array, Codes, Indices, Offsets
from endcap.kernels.compiling import kernel

_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


@kernel()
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


@kernel()
def find_text(wanted: bytes, hashes: Array, rows: Indices, offsets: Offsets, text: Codes) -> int:
    """The row whose bytes are `wanted`, or -1. `hashes` are ascending, and `rows` says whose each is."""
    state = _FNV_OFFSET
    for byte in wanted:
        state = (state ^ np.uint64(byte)) * _FNV_PRIME
    low, high = 0, len(hashes)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if hashes[middle] < state else (low, middle)
    while low < len(hashes) and hashes[low] == state:
        start = offsets[rows[low]]
        is_same = offsets[rows[low] + 1] - start == len(wanted)
        for at in range(len(wanted)):
            is_same = is_same and text[start + at] == wanted[at]
        if is_same:
            return rows[low]
        low += 1
    return -1
