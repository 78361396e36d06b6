"""From a ranking to a list: fixed slots, quotas, caps and diversity, greedily and in one pass."""

import numpy as np

from endcap.arrays import Array, Codes, Floats, Indices, Mask, Offsets
from endcap.kernels.compiling import kernel, subroutine

# Why a slot holds what it does: a claim's row, a cap's row plus the number of claims, or one of these.
RANKED, DIVERSITY, GAVE_WAY = -1, -2, -3
BOOST = -4  # only in a record of moves
# The columns of `claims`. One with START < STOP takes those columns of the pool, in their order.
START, STOP, FIXED, OVER_CAPS = range(4)
# How closed a candidate is.
_OPEN, _CAPPED, _SHUT, _GONE = range(4)
# The rows of `values`: relevance with boosts, the same after crowding, the crowd, and how much of it is felt.
_BOOSTED, _WORTH, _CROWD, _FELT = range(4)
# The rows of `near`: what makes a candidate like another.
_TYPE, _FAMILY, _GROUP = range(3)
_BLANK = -2  # unlike any code, and unlike the -1 of another blank
_LOWEST_EXPONENT = -600.0  # keeps a worth above zero, so that the order still counts
_LEADERS = 20  # of the ranking, from which a reserve borrows its relevance
_RESERVE = 2**30  # the band of what is in the pool only for a claim
_FAMILIAR = 0.5  # a product that the person already buys feels this much of a crowd


@subroutine()
def _measure(
    pool: Indices, scores: Floats, filled: Mask, first: int, size: int, bands: Indices, scale: Array
) -> None:
    """Cut a ranking into bands, and put each band's scores on (0, 1]: `scale` gets the zero and the span."""
    start, band = first, 0
    while start < len(pool):
        stop = start + 1
        if pool[start] >= 0:
            while (
                stop < len(pool)
                and pool[stop] >= 0
                and (stop - first) % size
                and filled[stop] == filled[start]
            ):
                stop += 1
            spread = np.float64(scores[start]) - scores[stop - 1]
            margin = spread / (stop - start) if spread > 0 else max(abs(np.float64(scores[start])), 1.0)
            for at in range(start, stop):
                bands[at], scale[0, at], scale[1, at] = band, scores[stop - 1] - margin, spread + margin
            band += 1
        start = stop


@subroutine()
def _best(
    bands: Indices, values: Array, which: int, closed: Codes, limit: int, member: Mask, falling: int
) -> int:
    """From column `falling` on, relevance only falls, so the search can end early."""
    best, band, worth = -1, _RESERVE + 1, 0.0
    for at in range(len(bands)):
        if not member[at] or closed[at] > limit:
            continue
        if bands[at] < band or (bands[at] == band and values[which, at] > worth):
            best, band, worth = at, bands[at], values[which, at]
        elif at >= falling and (bands[at] > band or values[_BOOSTED, at] <= worth):
            break
    return best


@subroutine()
def _crowd(
    item: int,
    types: Indices,
    families: Indices,
    groups: Indices,
    near: Indices,
    closed: Codes,
    values: Array,
    dial: float,
) -> None:
    """Once `item` is shown, its variants are out, and what is like it is worth less: at first barely."""
    group = groups[item] if len(groups) else item
    for at in range(len(closed)):
        if near[_GROUP, at] == group:
            closed[at] = _GONE
    if dial == 0:
        return
    # Worth falls with the cube of the crowd. At a dial of 0.25, a crowd of four leaves 1 / e of it.
    rate = -3 * dial / max(1 - dial, 1e-3) / 4**3
    for at in range(len(closed)):
        same_type = near[_TYPE, at] == types[item]
        if same_type or near[_FAMILY, at] == families[item]:
            crowd = values[_CROWD, at] + (1.0 if same_type else dial / 2) * values[_FELT, at]
            values[_CROWD, at] = crowd
            values[_WORTH, at] = values[_BOOSTED, at] * np.exp(max(rate * crowd**3, _LOWEST_EXPONENT))


@subroutine()
def _count(
    pick: int, buckets: Indices, caps: Indices, tally: Indices, closed: Codes, stopped_by: Indices
) -> None:
    for cap in range(len(caps)):
        bucket = buckets[cap, pick]
        if bucket >= 0:
            for at in range(len(closed)):
                if buckets[cap, at] == bucket:
                    tally[cap, at] += 1
                    if tally[cap, at] >= caps[cap, 0] and closed[at] < _CAPPED + caps[cap, 1]:
                        closed[at], stopped_by[at] = _CAPPED + caps[cap, 1], cap


@subroutine()
def _record_passing(
    record: Indices,
    pool: Indices,
    first: int,
    pick: int,
    claim: int,
    claims: int,
    closed: Codes,
    stopped_by: Indices,
    boosted: Array,
) -> None:
    """Note why a slot's product passed each waiting candidate that ranks above it. `claim` is -1 if none placed it."""
    record[-1] = pool[pick]
    for at in range(first, len(pool)):
        if pool[at] == pool[pick]:
            break
        if closed[at] == _GONE:
            continue
        if claim >= 0:
            record[at] = claim
        elif closed[at] != _OPEN:
            record[at] = claims + stopped_by[at]
        else:
            record[at] = BOOST if boosted[pick] > boosted[at] else DIVERSITY


@subroutine()
def _record_removals(record: Indices, item: int, closed: Codes) -> None:
    for at in range(len(closed)):
        if closed[at] == _GONE and record[at] == RANKED:
            record[at] = item


@kernel()
def arrange(
    pool: Indices,
    scores: Floats,
    filled: Mask,
    first: int,
    band_size: int,
    lift: Floats,
    familiar: Floats,
    types: Indices,
    families: Indices,
    groups: Indices,
    dial: float,
    seen_offsets: Offsets,
    seen: Indices,
    claims: Indices,
    due: Indices,
    members: Mask,
    caps: Indices,
    buckets: Indices,
    record: Indices,
) -> tuple[Indices, Floats, Mask, Indices, Mask, Mask]:
    """Each row's items, scores, fallback flags and causes, then whether more remain and whether it ran dry.

    pool: (rows, width). Reserves for the claims, then from `first` the ranking, best first; -1 is padding.
    lift, familiar: like `pool`, or empty. The log of each boost; above 0 for what the person has chosen before,
        and below 0 for what feels no crowd.
    groups: by product, or empty where none has a variant. seen: by row, what earlier pages showed.
    due: (claims, n). A fixed claim's slots; for a quota, how many members the list must have by each slot.
    members: (rows, claims, width). caps: (caps, 2), the most and whether strict. buckets: (rows, caps, width).
    record: empty, or (n + 1, width + 1) for one row, to be filled in. A slot's row gets the cause for which its
        product passed each candidate, and last the product. The last row gets the product that took each one out.
    """
    rows, width, n = len(pool), pool.shape[1], due.shape[1]
    items, causes = np.full((rows, n), -1, np.int32), np.full((rows, n), RANKED, np.int32)
    shown, fillers = np.full((rows, n), -np.inf, np.float32), np.zeros((rows, n), np.bool_)
    more, dry = np.zeros(rows, np.bool_), np.zeros(rows, np.bool_)
    bands, stopped_by, picks = np.empty(width, np.int32), np.empty(width, np.int32), np.empty(n, np.int32)
    near, tally = np.empty((3, width), np.int32), np.empty((len(caps), width), np.int32)
    closed, anyone, counts = (
        np.empty(width, np.uint8),
        np.ones(width, np.bool_),
        np.empty(len(claims), np.int32),
    )
    scale = np.empty((2, width))
    values = np.empty((4, width))
    falling = width if len(lift) else first
    for row in range(rows):
        bands[:], tally[:], picks[:], counts[:] = _RESERVE, 0, -1, 0
        _measure(pool[row], scores[row], filled[row], first, band_size, bands, scale)
        for at in range(width):
            item = pool[row, at]
            closed[at] = _OPEN if item >= 0 else _GONE
            near[_GROUP, at] = groups[item] if item >= 0 and len(groups) else item
            near[_TYPE, at] = types[item] if item >= 0 and types[item] >= 0 else _BLANK
            near[_FAMILY, at] = families[item] if item >= 0 and families[item] >= 0 else _BLANK
        for at in range(width - 1, -1, -1):
            item = pool[row, at]
            relevance = 0.0
            if item >= 0 and at >= first:
                relevance = (scores[row, at] - scale[0, at]) / scale[1, at]
            elif item >= 0:
                # A reserve has no score, so it borrows from the leaders of its family.
                relevance = 0.1 / (at + 1)
                for other in range(first, min(first + _LEADERS, width)):
                    if near[_FAMILY, at] >= 0 and near[_FAMILY, at] == near[_FAMILY, other]:
                        relevance += values[_BOOSTED, other]
            values[_BOOSTED, at] = (
                relevance * np.exp(lift[row, at]) if len(lift) and lift[row, at] else relevance
            )
            values[_WORTH, at], values[_CROWD, at] = values[_BOOSTED, at], 0.0
            values[_FELT, at] = 1.0
            if len(familiar) and familiar[row, at]:
                values[_FELT, at] = _FAMILIAR if familiar[row, at] > 0 else 0.0
        for item in seen[seen_offsets[row] : seen_offsets[row + 1]]:
            _crowd(item, types, families, groups, near, closed, values, dial)

        # The fixed claims take their slots in order of precedence; the last round fills the rest.
        for turn in range(len(claims) + 1):
            if turn < len(claims) and not claims[turn, FIXED]:
                continue
            for slot in range(n):
                if picks[slot] >= 0:
                    continue
                pick, cause = -1, RANKED
                for claim in range(len(claims)):
                    if turn < len(claims):
                        wanting = claim == turn and due[claim, slot] > 0
                    else:
                        wanting = not claims[claim, FIXED] and counts[claim] < due[claim, slot]
                    if wanting and pick < 0:
                        limit = _SHUT if claims[claim, OVER_CAPS] else _OPEN
                        for at in range(claims[claim, START], claims[claim, STOP]):
                            if pick < 0 and closed[at] <= limit:
                                pick = at
                        if claims[claim, START] == claims[claim, STOP]:
                            pick = _best(bands, values, _WORTH, closed, limit, members[row, claim], falling)
                        cause = claim
                if pick < 0 and turn == len(claims):
                    pick, cause = _best(bands, values, _WORTH, closed, _OPEN, anyone, falling), RANKED
                    if pick < 0 or pick < first:
                        dry[row] = True
                    if pick < 0:
                        pick, cause = _best(bands, values, _WORTH, closed, _CAPPED, anyone, falling), GAVE_WAY
                    elif dial > 0 or len(caps):
                        plain = _best(bands, values, _BOOSTED, closed, _SHUT, anyone, falling)
                        if plain != pick:
                            cause = DIVERSITY if closed[plain] == _OPEN else len(claims) + stopped_by[plain]
                if pick < 0:
                    continue
                picks[slot], causes[row, slot] = pick, cause
                if not 0 <= cause < len(claims) and pick >= first:
                    own = scale[0, pick] + values[_WORTH, pick] * scale[1, pick]
                    moved = values[_CROWD, pick] > 0 or (len(lift) > 0 and lift[row, pick] != 0)
                    shown[row, slot] = 0 if filled[row, pick] else own if moved else scores[row, pick]
                for claim in range(len(claims)):
                    counts[claim] += members[row, claim, pick]
                if len(record):
                    by = cause if 0 <= cause < len(claims) else -1
                    boosted = values[_BOOSTED]
                    _record_passing(
                        record[slot], pool[row], first, pick, by, len(claims), closed, stopped_by, boosted
                    )
                _count(pick, buckets[row], caps, tally, closed, stopped_by)
                _crowd(pool[row, pick], types, families, groups, near, closed, values, dial)
                if len(record):
                    _record_removals(record[n], pool[row, pick], closed)

        # Close the gaps of a short list. Scores never rise down a list; a placed product takes its neighbour's.
        length, floor = 0, np.float32(np.inf)
        for slot in range(n):
            if picks[slot] >= 0:
                score = shown[row, slot]
                if score > -np.inf:
                    score = floor = min(score, floor)
                items[row, length], fillers[row, length] = pool[row, picks[slot]], filled[row, picks[slot]]
                shown[row, length], causes[row, length] = score, causes[row, slot]
                length += 1
        floor = floor if floor < np.inf else np.float32(0)
        for slot in range(n - 1, -1, -1):
            if slot >= length:
                shown[row, slot], causes[row, slot] = -np.inf, RANKED
            else:
                floor = shown[row, slot] = max(floor, shown[row, slot])
        more[row] = length > 0 and (
            pool[row, width - 1] >= 0 or _best(bands, values, _BOOSTED, closed, _SHUT, anyone, falling) >= 0
        )
    return items, shown, fillers, causes, more, dry


@kernel()
def mark_asked_for(familiar: Floats, pool: Indices, items: Indices) -> None:
    """Mark these products in one row of `arrange`'s `familiar` as feeling no crowd."""
    for item in items:
        for at in range(len(pool)):
            if pool[at] == item:
                familiar[at] = -1.0


@kernel()
def strongest_kinds(
    offsets: Offsets, items: Indices, kinds: Codes, weights: Floats, sought: Indices
) -> Indices:
    """The kind of each row's weightiest event with each sought item, or -1."""
    found = np.full(sought.shape, -1, np.int32)
    for row in range(len(sought)):
        for column in range(sought.shape[1]):
            most, item = 0.0, sought[row, column]
            for at in range(offsets[row], offsets[row + 1] if item >= 0 else 0):
                if items[at] == item and weights[at] > most:
                    most, found[row, column] = weights[at], kinds[at]
    return found


@kernel()
def bits_chosen(
    offsets: Offsets, items: Indices, kinds: Codes, weights: Floats, glances: Mask, bits: Array
) -> Array:
    """For each row, the union of its items' bits, over events of some weight whose kind is no glance."""
    found = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(found)):
        for at in range(offsets[row], offsets[row + 1]):
            if weights[at] > 0 and not glances[kinds[at]]:
                found[row] |= bits[items[at]]
    return found
