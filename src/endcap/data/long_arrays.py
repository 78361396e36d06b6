"""Arrays with an entry for each event. Long ones lie in mapped files, and are worked on a piece at a time."""

import numpy as np
from numpy.typing import DTypeLike

from endcap.arrays import Array, Mask
from endcap.compute import even_blocks, run, scratch_array

LARGE_ROWS = 4_000_000  # an event takes about 150 bytes while its ids are text
PIECE_ROWS = 2**19


def empty(length: int, dtype: DTypeLike) -> Array:
    """Return an array with an entry for each event, in a mapped file if they are many."""
    return np.empty(length, dtype) if length < LARGE_ROWS else scratch_array(length, dtype)


def spans_of(length: int) -> list[slice]:
    """Return runs of entries, each short enough for its temporary arrays not to matter."""
    return [slice(*block) for block in even_blocks(length, PIECE_ROWS)]


def taken(values: Array, places: Array) -> Array:
    """`values[places]`, on every core, into an array from `empty`."""
    flat, out = places.ravel(), empty(places.size, values.dtype)
    run(lambda span: values.take(flat[span], out=out[span], mode="wrap"), spans_of(len(flat)))
    return out.reshape(places.shape)


def selected(values: Array, keep: Mask) -> Array:
    """`values[keep]`, into an array from `empty`."""
    if len(values) < LARGE_ROWS:
        return values[keep]
    out, filled = empty(int(np.count_nonzero(keep)), values.dtype), 0
    for span in spans_of(len(values)):
        kept = values[span][keep[span]]
        out[filled : filled + len(kept)] = kept
        filled += len(kept)
    return out


def counts_of(codes: Array, size: int) -> Array:
    """`np.bincount`, without its 64-bit copy of the input."""
    counts = np.zeros(size, np.int64)
    np.add.at(counts, codes, 1)
    return counts
