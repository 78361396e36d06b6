"""Which of a row's seed items gives a candidate the most support."""

from typing import NamedTuple

import numpy as np
from numba import njit

from endcap.arrays import Floats, Indices
from endcap.kernels.ranker.seeds import SeedItems, Sparse

_DEPTH = 40  # a link further down an item's list is too weak to give as a reason
_NAMED_SHARE = 0.25  # of a candidate's support, that one seed must give to be named
_ABOVE_EVEN = 1.2  # and this many times an even share of it


class Support(NamedTuple):
    """(seeds of all rows, candidates)."""

    total: Floats
    peak: Floats  # the most that one table gave
    table: Indices  # that table


@njit(cache=True, nogil=True)
def add_support(
    seeds: SeedItems,
    table: Sparse,
    number: int,
    trust: float,
    candidates: Indices,
    slots: Indices,
    support: Support,
) -> None:
    """A link's support is its seed's weight, times its strength against the seed's closest link, times `trust`."""
    offsets, columns, values = table
    for row in range(len(candidates)):
        for place in range(candidates.shape[1]):
            if candidates[row, place] >= 0:
                slots[candidates[row, place]] = place + 1
        for seed in range(seeds.offsets[row], seeds.offsets[row + 1]):
            start, stop = offsets[seeds.items[seed]], offsets[seeds.items[seed] + 1]
            weight = np.float32(trust) * (seeds.lasting[seed] + seeds.recent[seed])
            for entry in range(start, min(stop, start + _DEPTH)):
                place = slots[columns[entry]] - 1
                if place >= 0 and values[start] > 0:
                    given = weight * values[entry] / values[start]
                    support.total[seed, place] += given
                    if given > support.peak[seed, place]:
                        support.peak[seed, place], support.table[seed, place] = given, number
        for place in range(candidates.shape[1]):
            slots[max(candidates[row, place], 0)] = 0


@njit(cache=True, nogil=True)
def main_supporters(
    own: SeedItems, seeds: SeedItems, support: Support, candidates: Indices, slots: Indices
) -> tuple[Indices, Indices]:
    """(rows, candidates): the item to name, and the table behind the strongest link. Either may be -1.

    One of the row's `own` items names itself. A seed is named if it gives clearly more than its part of the support.
    """
    named, tables = np.full(candidates.shape, -1, np.int32), np.full(candidates.shape, -1, np.int32)
    for row in range(len(candidates)):
        first, last = seeds.offsets[row], seeds.offsets[row + 1]
        needed = max(_NAMED_SHARE, _ABOVE_EVEN / max(last - first, 1.25))
        for at in range(own.offsets[row], own.offsets[row + 1]):
            slots[own.items[at]] = 1
        for place in range(candidates.shape[1]):
            total, most, strongest = np.float32(1e-20), np.float32(0), -1
            for seed in range(first, last):
                total += support.total[seed, place]
                if support.total[seed, place] > most:
                    most, strongest = support.total[seed, place], seed
            if strongest >= 0:
                tables[row, place] = support.table[strongest, place]
                if most >= needed * total:
                    named[row, place] = seeds.items[strongest]
            if candidates[row, place] >= 0 and slots[candidates[row, place]]:
                named[row, place] = candidates[row, place]
        for at in range(own.offsets[row], own.offsets[row + 1]):
            slots[own.items[at]] = 0
    return named, tables
