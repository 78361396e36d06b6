"""Work on all of a shop's events that keeps them in mapped files, where they are many."""

from dataclasses import replace

import numpy as np

from endcap.arrays import Mask, Offsets
from endcap.compute import balanced_blocks
from endcap.data.histories import Histories, Weigher
from endcap.data.long_arrays import PIECE_ROWS, empty, selected
from endcap.kernels.rows import kept_offsets


def people_in_blocks(offsets: Offsets) -> list[tuple[int, int]]:
    return balanced_blocks(offsets, int(offsets[-1]) // PIECE_ROWS + 1)


def kept_events(events: Histories, keep: Mask) -> Histories:
    """As `Histories.where`."""
    return Histories(
        kept_offsets(events.offsets, keep), *(selected(each, keep) for each in events.arrays[1:])
    )


def weighed(events: Histories, weigh: Weigher, first_guest: int) -> Histories:
    """Weigh a run of people at a time, and then all the guests, whose refunds may undo each other's sales."""
    offsets, weights = events.offsets, empty(len(events.items), np.float32)
    for start, stop in people_in_blocks(offsets[: first_guest + 1]):
        weights[offsets[start] : offsets[stop]] = weigh(events.between(start, stop)).weights
    weights[offsets[first_guest] :] = weigh(events.between(first_guest, len(events)), 0).weights
    return replace(events, weights=weights)
