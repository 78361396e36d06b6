"""Gathers what a layout needs to know of a shortlist, and has the kernel arrange it."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.histories import Histories
from endcap.data.placements import POLICIES
from endcap.data.queries import Eligible
from endcap.data.ragged import Ragged
from endcap.kernels.arranging import GAVE_WAY, arrange
from endcap.kernels.rows import fill_in_order, look_up
from endcap.merchandising.merchandiser import Merchandiser
from endcap.merchandising.reranking.diversity import CATEGORY, OPENING
from endcap.merchandising.reranking.layouts import SlotPlan

_NOTHING = np.empty((0, 0), np.float32)
_NO_GROUPS = np.empty(0, np.int32)


class Ranking(NamedTuple):
    """(rows, width): the model's best, then the fallback's, then -1."""

    items: Indices
    scores: Floats
    filled: Mask


class Arranged(NamedTuple):
    """(rows, n), padded with -1; then by row."""

    items: Indices
    scores: Floats
    filled: Mask  # not from the model
    causes: Indices  # for `SlotPlan.cause`
    more: Mask  # eligible products remain
    dry: Mask  # the shortlist held too few that the caps and variants let in


def arranged(
    rules: Merchandiser,
    layout: SlotPlan,
    shortlist: Ranking,
    eligible: Eligible,
    history: Histories,
    seen: Ragged,
) -> Arranged:
    pool, scores, filled = (
        _with_reserves(rules, layout, shortlist, eligible) if layout.reserved else shortlist
    )
    rows, width = pool.shape
    (_, variants, traits, _), dial = rules.products, rules.diversity.dial
    places = pool.astype(np.intp)  # or each `take` would convert them anew
    lift, familiar = layout.lift(places) if layout.boosts else _NOTHING, _NOTHING
    if dial and len(history.items):
        familiar = look_up(history.offsets, history.items, history.weights, pool, 0.0)
    members = np.zeros((rows, len(layout.claims), width), np.bool_)
    for at, claim in enumerate(layout.claims):
        if claim.members is not None:
            members[:, at] = claim.members.take(places)
        elif claim.stage == "serendipity":
            members[:, at] = _unfamiliar(traits, history, pool)
    buckets = np.empty((rows, len(layout.caps), width), np.int32)
    for at, cap in enumerate(layout.caps):
        buckets[:, at] = cap.buckets.take(places)
    ranking = pool, scores, filled, layout.reserved, rules.settings.shortlist, lift
    groups = _NO_GROUPS if variants.members is None else variants.groups
    likeness = familiar, traits, groups, dial, seen.offsets, seen.items
    return Arranged(*arrange(*ranking, *likeness, layout.table, layout.due, members, layout.limits, buckets))


def with_room(rules: Merchandiser, layout: SlotPlan, done: Arranged, only_strict: bool = False) -> Mask:
    """The products that one row's list could still take without passing a cap or repeating a product."""
    placed = done.items[(done.items >= 0) & ((done.causes != GAVE_WAY) | only_strict)]
    groups = rules.products.variants.groups
    room = ~np.isin(groups, groups[placed])
    for cap, (most, strict) in zip(layout.caps, layout.limits, strict=True):
        if only_strict and not strict:
            continue
        buckets, counts = np.unique(cap.buckets[placed], return_counts=True)
        room &= ~np.isin(cap.buckets, buckets[(counts >= most) & (buckets >= 0)])
    return room


def _with_reserves(rules: Merchandiser, layout: SlotPlan, shortlist: Ranking, eligible: Eligible) -> Ranking:
    rows, excluded, reserves = len(shortlist.items), eligible.excluded, []
    for claim in layout.claims:
        if claim.size:
            reserves.append(np.full((rows, claim.size), -1, np.int32))
            fill_in_order(reserves[-1], claim.reserve, eligible.allowed, excluded.offsets, excluded.items)
    pool = np.concatenate([*reserves, shortlist.items], axis=1)
    first = layout.reserved
    if not POLICIES[rules.kind].pads:
        pool[:, :first][(pool[:, :first, None] != shortlist.items[:, None, :]).all(axis=2)] = -1
    scores, filled = np.zeros(pool.shape, np.float32), np.ones(pool.shape, np.bool_)
    scores[:, first:], filled[:, first:] = shortlist.scores, shortlist.filled
    return Ranking(pool, scores, filled)


def _unfamiliar(traits: Indices, history: Histories, pool: Indices) -> Mask:
    """Of a category that the history lacks; in a shop with no categories, of another kind."""

    def aisles(items: Indices) -> Indices:
        category = traits[items, CATEGORY]
        return np.maximum(np.where(category >= 0, category, traits[items, OPENING]), 0)

    return look_up(history.offsets, aisles(history.items), history.weights, aisles(pool), -1.0) < 0
