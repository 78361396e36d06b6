"""Joining two sets of people's rows into one."""

import numpy as np

from endcap.arrays import Array, Indices, Offsets
from endcap.kernels.compiling import kernel


@kernel()
def interleave(starts: Offsets, offsets: Offsets, first: Array, second: Array, out: Array) -> None:
    """Fill each row of `out` from its start in `first`, or in `second` as if that followed `first`."""
    for row, start in enumerate(starts):
        source = first[start:] if start < len(first) else second[start - len(first) :]
        target = out[offsets[row] : offsets[row + 1]]
        for at in range(len(target)):
            target[at] = source[at]


@kernel()
def renumber_in_order(numbers: Indices, count: int) -> Indices:
    """Give numbers below `count` new ones in order of first sight, in place. Return the earlier one of each."""
    new, earlier, used = np.full(count, -1, np.int32), np.empty(count, np.int32), 0
    for at, number in enumerate(numbers):
        if new[number] < 0:
            new[number], earlier[used] = used, number
            used += 1
        numbers[at] = new[number]
    return earlier[:used]
