"""Joining two sets of people's rows into one."""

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
def renumber_in_order(numbers: Indices, new: Indices, earlier: Indices, used: int) -> int:
    """Replace numbers by their `new` ones. Where that is -1, it becomes the next that is not `used`."""
    for at, number in enumerate(numbers):
        if new[number] < 0:
            new[number], earlier[used] = used, number
            used += 1
        numbers[at] = new[number]
    return used
