"""What a candidate's score rests on: the person's own past with it, or the seed item that supports it most."""

import numpy as np

from endcap.arrays import Codes, Floats, Indices, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.ranker.seeds import MONTH, DecayedEvents, SeedItems

_SEEDS_NAMED = 12  # a fainter one hardly moves a score
_DEPTH = 40  # a link further down an item's list is too weak to give as a reason
_LEAST_SHARE, _AMPLE_SHARE = 0.25, 0.9  # of a candidate's support, that one seed must give to be named
_ABOVE_ITS_WEIGHT = 2.0  # between the two, it must give this many times its share of the seeds' weight
_PURCHASE, _RATING = 0, 5  # `data.events.Kind`
_LATELY = 0.5  # of an event is left, at the rate MONTH
# A glance months ago means nothing to the shopper, yet moves the score more than any link does.
_UNSEEN, _GLANCED, _REMEMBERED = range(3)
_TOTAL, _PEAK, _TABLE = range(3)  # of a seed's support: over all tables, the most that one gave, and that one


@subroutine()
def _own_past(events: DecayedEvents, row: int, candidates: Indices, slots: Indices, past: Indices) -> bool:
    """Fill in one row's `past`, and return whether every candidate was bought, rated or looked at lately."""
    start, stop, remembered = events.offsets[row], events.offsets[row + 1], 0
    for at in range(start, stop):
        if events.weights[at] > 0:
            is_clear = events.kinds[at] in (_PURCHASE, _RATING) or events.decay[at, MONTH] >= _LATELY
            slots[events.items[at]] = max(slots[events.items[at]], _REMEMBERED if is_clear else _GLANCED)
    for place in range(len(candidates)):
        past[place] = slots[candidates[place]] if candidates[place] >= 0 else _UNSEEN
        remembered += past[place] == _REMEMBERED
    for at in range(start, stop):
        slots[events.items[at]] = 0
    return remembered == len(candidates)


@kernel()
def evidence_of(
    events: DecayedEvents,
    seeds: SeedItems,
    tables: tuple[tuple[Offsets, Indices, Floats], ...],
    trusts: Floats,
    table_whys: Codes,
    item_whys: Codes,
    again: int,
    people_like_you: int,
    candidates: Indices,
    slots: Indices,
) -> tuple[Codes, Indices]:
    """(rows, candidates): each one's `Why`, and the item to name or -1. `seeds` come strongest first.

    A link's support is its seed's weight, times its strength against the seed's closest link, times its table's
    trust. A seed is named if it gives clearly more than its part of the support. Otherwise it lifts the candidate's
    rivals as much, and is no reason for this one.
    """
    width = candidates.shape[1]
    whys, named = np.empty(candidates.shape, np.uint8), np.empty(candidates.shape, np.int32)
    past, support = np.empty(width, np.int32), np.empty((3, width, _SEEDS_NAMED), np.float32)
    for row in range(len(candidates)):
        own, first = candidates[row], seeds.offsets[row]
        count = (
            0
            if _own_past(events, row, own, slots, past)
            else min(seeds.offsets[row + 1] - first, _SEEDS_NAMED)
        )
        for place in range(width):
            for seed in range(count):
                support[_TOTAL, place, seed], support[_PEAK, place, seed] = 0, 0
            if own[place] >= 0:
                slots[own[place]] = place + 1
        all_weights = 1e-20
        for seed in range(count):
            item, weight = seeds.items[first + seed], seeds.lasting[first + seed] + seeds.recent[first + seed]
            all_weights += weight
            for number in range(len(tables)):
                offsets, columns, values = tables[number]
                start = offsets[item]
                for entry in range(start, min(offsets[item + 1], start + _DEPTH)):
                    place = slots[np.uint32(columns[entry])] - 1
                    if place >= 0 and values[start] > 0:
                        given = trusts[number] * weight * values[entry] / values[start]
                        support[_TOTAL, place, seed] += given
                        if given > support[_PEAK, place, seed]:
                            support[_PEAK, place, seed], support[_TABLE, place, seed] = given, number
        for place in range(width):
            slots[max(own[place], 0)] = 0
            whys[row, place], named[row, place] = item_whys[own[place]], -1
            total, most, strongest = np.float32(1e-20), np.float32(0), -1
            for seed in range(count):
                total += support[_TOTAL, place, seed]
                if support[_TOTAL, place, seed] > most:
                    most, strongest = support[_TOTAL, place, seed], seed
            if past[place] == _REMEMBERED:
                whys[row, place], named[row, place] = again, own[place]
            elif strongest >= 0:
                table, at = int(support[_TABLE, place, strongest]), first + strongest
                its_part = (seeds.lasting[at] + seeds.recent[at]) / all_weights
                needed = min(max(_ABOVE_ITS_WEIGHT * its_part, _LEAST_SHARE), _AMPLE_SHARE)
                if past[place] == _UNSEEN and most / total >= needed:
                    whys[row, place], named[row, place] = table_whys[table], seeds.items[at]
                elif trusts[table] >= 1:
                    whys[row, place] = people_like_you
    return whys, named
