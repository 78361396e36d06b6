"""Gives the interests of a visit their share of a ranking."""

import numpy as np

from endcap.arrays import Floats, Indices, Mask, Offsets
from endcap.kernels.compiling import kernel, subroutine

DEPTH = 30  # places of a ranking in which the visit has a share
_HEAD_START = 0.6  # of a slot: the first falls due a little before its share adds up to one
_STEP_DOWN = 0.05  # of the last score, for a product that follows all of the model's


@subroutine()
def _holds(items: Indices, item: int) -> bool:
    for each in items:  # noqa: SIM110  # numba compiles no generator here
        if each == item:
            return True
    return False


@subroutine()
def _first_free(order: Indices, taken: Indices, seeds: Indices, allowed: Mask, excluded: Indices) -> int:
    for item in order:
        if allowed[item] and not (_holds(taken, item) or _holds(seeds, item) or _holds(excluded, item)):
            return item
    return -1


@kernel()
def steer(
    items: Indices,
    scores: Floats,
    share: float,
    weights: Floats,
    wanted: Indices,
    offsets: Offsets,
    candidates: Indices,
    seeds: Indices,
    types: Indices,
    allowed: Mask,
    excluded: Indices,
) -> Indices:
    """Rearrange one ranking in place, so that each part of its top gives `share` of its places to the visit.

    What the model ranked there unaided counts, so a model that follows the visit is left alone. Returns,
    for each place, the interest that moved its product up, or -1.

    weights, wanted: by interest, its weight and the product type that meets it, or -1 if only its candidates do.
    offsets, candidates: each interest's products, in order. seeds: the visit's own products, which meet none.
    """
    width, interests = len(items), len(weights)
    ranked, ranked_scores = items.copy(), scores.copy()
    meets = np.full(width, -1, np.int32)
    for at in range(width):
        item = ranked[at]
        for interest in range(interests if item >= 0 else 0):
            if wanted[interest] >= 0:
                is_met = types[item] == wanted[interest]
            else:
                is_met = _holds(candidates[offsets[interest] : offsets[interest + 1]], item)
            if is_met and not _holds(seeds, item):
                meets[at] = interest
                break
    moved_by = np.full(width, -1, np.int32)
    given, is_spent = np.zeros(interests, np.int32), np.zeros(interests, np.bool_)
    is_moved = np.zeros(width, np.bool_)
    following, met = 0, 0
    for place in range(width):
        while following < width and is_moved[following]:
            following += 1
        has_next = following < width and ranked[following] >= 0
        # Once the model has nothing left, the visit's whole share comes before any filler.
        due = int(share * (place + 1 if has_next else DEPTH) + _HEAD_START) if place < DEPTH else 0
        pick = -1
        while pick < 0 and met < due and not (has_next and meets[following] >= 0):
            neediest, claim = -1, 0.0
            for interest in range(interests):
                if not is_spent[interest] and weights[interest] / (1 + given[interest]) > claim:
                    neediest, claim = interest, weights[interest] / (1 + given[interest])
            if neediest < 0:
                break
            # What the model has ranked suits this person, so it comes before what merely sells.
            for at in range(following, width):
                if meets[at] == neediest and not is_moved[at]:
                    pick = ranked[at]
                    break
            if pick < 0:
                own = candidates[offsets[neediest] : offsets[neediest + 1]]
                pick = _first_free(own, items[:place], seeds, allowed, excluded)
            if pick < 0:
                is_spent[neediest] = True
            else:
                moved_by[place] = neediest
        if pick >= 0:
            for at in range(following, width):
                is_moved[at] |= ranked[at] == pick
            last = scores[place - 1] if place else 1.0
            items[place] = pick
            scores[place] = ranked_scores[following] if has_next else last - abs(last) * _STEP_DOWN
            given[moved_by[place]] += 1
            met += 1
        elif has_next:
            items[place], scores[place] = ranked[following], ranked_scores[following]
            if meets[following] >= 0:
                given[meets[following]] += 1
                met += 1
            following += 1
        else:
            items[place:], scores[place:] = -1, -np.inf
            break
    return moved_by
