"""Which of a row's seed items gives a candidate the most support."""

from typing import NamedTuple

import numpy as np
from numba import njit

from endcap.arrays import Floats, Indices
from endcap.kernels.ranker.seeds import MONTH, DecayedEvents, SeedItems, Sparse

_DEPTH = 40  # a link further down an item's list is too weak to give as a reason
_LEAST_SHARE, _AMPLE_SHARE = 0.25, 0.9  # of a candidate's support, that one seed must give to be named
_ABOVE_ITS_WEIGHT = 2.0  # between the two, it must give this many times its share of the seeds' weight
_PURCHASE, _RATING = 0, 5  # `data.events.Kind`
_LATELY = 0.5  # of an event is left, at the rate MONTH
UNSEEN, GLANCED, REMEMBERED = range(3)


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
def main_supporters(seeds: SeedItems, support: Support, rows: int) -> tuple[Indices, Indices]:
    """(rows, candidates): the seed to name, and the table behind the strongest link. Either may be -1.

    A seed is named if it gives clearly more than its part of the support. Otherwise it lifts the candidate's
    rivals as much, and is no reason for this one.
    """
    shape = rows, support.total.shape[1]
    named, tables = np.full(shape, -1, np.int32), np.full(shape, -1, np.int32)
    for row in range(rows):
        first, last = seeds.offsets[row], seeds.offsets[row + 1]
        all_weights = 1e-20
        for seed in range(first, last):
            all_weights += seeds.lasting[seed] + seeds.recent[seed]
        for place in range(shape[1]):
            total, most, strongest = np.float32(1e-20), np.float32(0), -1
            for seed in range(first, last):
                total += support.total[seed, place]
                if support.total[seed, place] > most:
                    most, strongest = support.total[seed, place], seed
            if strongest >= 0:
                tables[row, place] = support.table[strongest, place]
                its_part = (seeds.lasting[strongest] + seeds.recent[strongest]) / all_weights
                if most / total >= min(max(_ABOVE_ITS_WEIGHT * its_part, _LEAST_SHARE), _AMPLE_SHARE):
                    named[row, place] = seeds.items[strongest]
    return named, tables


@njit(cache=True, nogil=True)
def own_past(events: DecayedEvents, candidates: Indices, slots: Indices) -> Indices:
    """(rows, candidates): UNSEEN, GLANCED at long ago, or REMEMBERED, as bought, rated or looked at lately."""
    found = np.full(candidates.shape, UNSEEN, np.int32)
    for row in range(len(candidates)):
        start, stop = events.offsets[row], events.offsets[row + 1]
        for at in range(start, stop):
            if events.weights[at] > 0:
                is_clear = events.kinds[at] in (_PURCHASE, _RATING) or events.decay[at, MONTH] >= _LATELY
                slots[events.items[at]] = max(slots[events.items[at]], REMEMBERED if is_clear else GLANCED)
        for place in range(candidates.shape[1]):
            if candidates[row, place] >= 0:
                found[row, place] = slots[candidates[row, place]]
        for at in range(start, stop):
            slots[events.items[at]] = 0
    return found
