"""Stored lists, added together for each request."""

import numpy as np

from endcap.arrays import Array, Codes, Floats, Indices, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.hashing import MULTIPLIER, SHIFT

FULL_SHARE = 65535  # a stored score is a uint16 share of its list's best
_STEPS = 8  # only the latest events of a visit count
_FADE = 0.7  # with each step back
_HALF_TRUSTED = 4  # a list made from this many events gets half of `stored_weight`

ListArrays = tuple[Indices, Array, Codes, Indices]  # (rows, depth): items, shares, whys and sources
BlendedLists = tuple[Offsets, Indices, Floats, Codes, Indices]


@subroutine()
def _add(
    table: ListArrays,
    row: int | np.int64,
    weight: float,
    slots: Indices,
    largest: Floats,
    blend: BlendedLists,
    used: int,
) -> int:
    """An item's reason comes from the list that gave it most."""
    listed, shares, listed_whys, listed_sources = table
    _, items, scores, whys, sources = blend
    mask = len(slots) - 1
    for column in range(listed.shape[1]):
        item = listed[row, column]
        if item < 0:
            break
        slot = (item * MULTIPLIER >> SHIFT) & mask
        while slots[slot] >= 0 and items[slots[slot]] != item:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], items[used], scores[used], largest[used] = used, item, 0, -1
            used += 1
        at, gain = slots[slot], weight * shares[row, column] / FULL_SHARE
        scores[at] += gain
        if gain > largest[at]:
            largest[at], whys[at], sources[at] = gain, listed_whys[row, column], listed_sources[row, column]
    return used


@kernel()
def blend_lists(
    people: Indices,
    offsets: Offsets,
    history: Indices,
    weights: Floats,
    trained: Offsets,
    by_person: ListArrays,
    by_item: ListArrays,
    shared: ListArrays,
    stored_weight: float,
    top_up_weight: float,
) -> BlendedLists:
    """Each row's own list, the lists of what it has done since training, and the top-ups, summed by item.

    `trained` are the offsets of the histories that the lists were made from. The first row of `shared` is
    a cold user's list, and the others are top-ups. An empty `by_item` leaves the visit out.
    """
    steps = _STEPS if len(by_item[0]) else 0
    most = by_person[0].shape[1] + steps * by_item[0].shape[1] + shared[0].size
    size, room = 4, len(people) * most
    while size < 2 * most:
        size *= 2
    ends, largest = np.zeros(len(people) + 1, np.int64), np.empty(room, np.float32)
    items, sources = np.empty(room, np.int32), np.empty(room, np.int32)
    scores, whys = np.empty(room, np.float32), np.empty(room, np.uint8)
    blend, slots = (ends, items, scores, whys, sources), np.empty(size, np.int32)
    visit, step_weights = np.empty(_STEPS, np.int32), np.empty(_STEPS)
    used = 0
    for row in range(len(people)):
        slots[:] = -1
        person = people[row]
        known = trained[person + 1] - trained[person] if person >= 0 else 0
        first = offsets[row] + known
        count, total, fade = 0, 0.0, 1.0
        for at in range(offsets[row + 1] - 1, first - 1, -1):
            if count == steps:
                break
            if weights[at] > 0 and history[at] < len(by_item[0]):
                visit[count], step_weights[count] = history[at], np.sqrt(weights[at]) * fade
                total, fade, count = total + step_weights[count], fade * _FADE, count + 1
        # The longer the history behind a list, the less one visit changes it.
        own_weight = stored_weight * (known + 1) / (known + 1 + _HALF_TRUSTED) if count else 1.0
        if 0 <= person < len(by_person[0]) and by_person[0][person, 0] >= 0:
            used = _add(by_person, np.int64(person), own_weight, slots, largest, blend, used)
        elif own_weight:
            used = _add(shared, np.int64(0), own_weight, slots, largest, blend, used)
        for step in range(count):
            used = _add(
                by_item,
                np.int64(visit[step]),
                (1 - own_weight) * step_weights[step] / total,
                slots,
                largest,
                blend,
                used,
            )
        for extra in range(1, len(shared[0])):
            used = _add(shared, extra, top_up_weight, slots, largest, blend, used)
        ends[row + 1] = used
    return blend


@kernel()
def evidence_in(blend: BlendedLists, candidates: Indices, no_reason: int) -> tuple[Codes, Indices]:
    """The reason and source that a blend holds for each candidate."""
    ends, items, _, whys, sources = blend
    why, source = np.full(candidates.shape, no_reason, np.uint8), np.full(candidates.shape, -1, np.int32)
    for row in range(len(candidates)):
        for column in range(candidates.shape[1]):
            for at in range(ends[row], ends[row + 1]):
                if items[at] == candidates[row, column]:
                    why[row, column], source[row, column] = whys[at], sources[at]
                    break
    return why, source
