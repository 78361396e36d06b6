"""Gathers what a slot plan needs to know of a ranking, and has the kernel arrange it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.histories import Histories
from endcap.data.queries import Eligible, Queries
from endcap.data.ragged import Ragged
from endcap.kernels.arranging import GAVE_WAY, RANKED, arrange, mark_asked_for
from endcap.kernels.rows import fill_in_order, look_up
from endcap.merchandising.merchandiser import Merchandiser
from endcap.merchandising.reranking.slots import SlotPlan

_NOTHING = np.empty((0, 0), np.float32)
_NO_GROUPS = np.empty(0, np.int32)
_NO_RECORD = np.empty((0, 0), np.int32)


class Ranking(NamedTuple):
    """(rows, width): the model's best candidates, then the fallback's, then -1."""

    items: Indices
    scores: Floats
    filled: Mask  # not from the model

    def between(self, start: int, stop: int) -> "Ranking":
        return Ranking(self.items[start:stop], self.scores[start:stop], self.filled[start:stop])

    def followed_by(self, other: "Ranking") -> "Ranking":
        return Ranking(*(np.concatenate(pair, axis=1) for pair in zip(self, other, strict=True)))


class Arranged(NamedTuple):
    """(rows, n), padded with -1; then by row."""

    items: Indices
    scores: Floats
    filled: Mask  # not from the model
    causes: Indices  # for `SlotPlan.cause`
    more: Mask  # eligible products remain
    dry: Mask  # the ranking held too few that the caps and variants let in

    @staticmethod
    def blank(rows: int, n: int) -> "Arranged":
        return Arranged(
            items=np.empty((rows, n), np.int32),
            scores=np.empty((rows, n), np.float32),
            filled=np.empty((rows, n), np.bool_),
            causes=np.empty((rows, n), np.int32),
            more=np.empty(rows, np.bool_),
            dry=np.empty(rows, np.bool_),
        )

    def put(self, rows: Indices | slice, part: "Arranged") -> None:
        for whole, values in zip(self, part, strict=True):
            whole[rows] = values


@dataclass(eq=False)
class Moves:
    """The kernel's record of one row: what took each candidate out, and why each slot's product passed it."""

    candidates: Indices = field(init=False)
    record: Indices = field(init=False)  # as `arrange` describes it

    def passed_by(self, item: int) -> list[tuple[int, int]]:
        """Return each slot's product, with the cause for which it passed this one, or RANKED."""
        if not len(columns := np.flatnonzero(self.candidates == item)):
            return []
        return list(zip(self.record[:-1, -1].tolist(), self.record[:-1, columns[-1]].tolist(), strict=True))


def arranged(
    rules: Merchandiser,
    plan: SlotPlan,
    ranking: Ranking,
    eligible: Eligible,
    queries: Queries,
    earlier: Ragged,
    steered: Mapping[int, Collection[int]],
    moves: Moves | None = None,
) -> Arranged:
    """Fill each row's slots from its ranking. `earlier` has the products of earlier pages.

    `steered` has, by row, those that the visit asked for, which diversity does not mark down.
    """
    pool, scores, filled = _with_reserves(rules, plan, ranking, eligible) if plan.reserved else ranking
    (rows, width), history = pool.shape, queries.history
    tables, dial = rules.products.types, rules.diversity.dial
    places = pool.astype(np.intp)  # or each `take` would convert them anew
    lift = plan.lift(places) if plan.boosts else _NOTHING
    familiar = _NOTHING
    if dial and (len(history.items) or steered):
        familiar = look_up(history.offsets, history.items, history.weights, pool, 0.0)
        for row, items in steered.items():
            mark_asked_for(familiar[row], pool[row], np.fromiter(items, np.int32, len(items)))
    members = np.zeros((rows, len(plan.claims), width), np.bool_)
    for at, claim in enumerate(plan.claims):
        if claim.members is not None:
            members[:, at] = claim.members.take(places)
        elif claim.stage == "serendipity":
            members[:, at] = _unfamiliar(tables.families, history, pool)
    buckets = np.empty((rows, len(plan.caps), width), np.int32)
    for at, cap in enumerate(plan.caps):
        buckets[:, at] = cap.buckets.take(places)
        if cap.spares_sets:
            _spare_sets(rules, buckets[:, at], pool, queries.cart)
    record = _NO_RECORD
    if moves is not None:
        record = np.full((plan.n + 1, width + 1), RANKED, np.int32)
        moves.candidates, moves.record = pool[0], record
    return Arranged(
        *arrange(
            pool,
            scores,
            filled,
            plan.reserved,
            rules.settings.shortlist,
            lift,
            familiar,
            tables.types,
            tables.families,
            _NO_GROUPS,
            dial,
            earlier.offsets,
            earlier.items,
            plan.claim_table,
            plan.due,
            members,
            plan.cap_table,
            buckets,
            record,
        )
    )


def by_group(ranking: Ranking, groups: Indices) -> Ranking:
    """Reorder a ranking by the summed scores of each product's group, which become its scores."""
    result = Ranking(ranking.items.copy(), ranking.scores.copy(), ranking.filled)
    for items, scores, filled in zip(*result, strict=True):
        ranked = np.flatnonzero((items >= 0) & ~filled)
        _, codes = np.unique(groups[items[ranked]], return_inverse=True)
        sums = np.bincount(codes, scores[ranked] - scores[ranked].min(initial=0))[codes]
        order = np.argsort(-sums, kind="stable")
        items[ranked], scores[ranked] = items[ranked][order], sums[order]
    return result


def with_room(rules: Merchandiser, plan: SlotPlan, done: Arranged, only_strict: bool = False) -> Mask:
    """Return the products that one row's list could still take without passing a cap or repeating a product."""
    placed = done.items[(done.items >= 0) & ((done.causes != GAVE_WAY) | only_strict)]
    room = np.ones(len(rules.shelf), np.bool_)
    room[placed] = False
    for cap in plan.caps:
        if cap.strict or not only_strict:
            buckets, counts = np.unique(cap.buckets[placed], return_counts=True)
            full = buckets[(counts >= cap.most) & (buckets >= 0)]
            room &= ~np.isin(cap.buckets, full, kind="sort")  # for a few values, a comparison with each
    return room


def _with_reserves(rules: Merchandiser, plan: SlotPlan, ranking: Ranking, eligible: Eligible) -> Ranking:
    """Put each claim's eligible reserve before the ranking."""
    rows, excluded, reserves = len(ranking.items), eligible.excluded, []
    for claim in plan.claims:
        if claim.size:
            reserves.append(np.full((rows, claim.size), -1, np.int32))
            fill_in_order(reserves[-1], claim.reserve, eligible.allowed, excluded.offsets, excluded.items)
            if not (rules.policy.pads or claim.adds):
                reserves[-1][(reserves[-1][:, :, None] != ranking.items[:, None, :]).all(axis=2)] = -1
    pool = np.concatenate([*reserves, ranking.items], axis=1)
    first = plan.reserved
    scores, filled = np.zeros(pool.shape, np.float32), np.ones(pool.shape, np.bool_)
    scores[:, first:], filled[:, first:] = ranking.scores, ranking.filled
    return Ranking(pool, scores, filled)


def _spare_sets(rules: Merchandiser, types: Indices, pool: Indices, cart: Ragged) -> None:
    """Give the candidates of a set that the cart has begun a bucket for each title, in place of their type."""
    tables = rules.products.types
    in_cart = tables.types[cart.items]
    if np.count_nonzero(is_set := tables.is_set[in_cart]) and "title" in rules.shelf:
        is_begun = look_up(cart.offsets, in_cart + 1, is_set.astype(np.float32), types + 1, 0.0) > 0
        types[is_begun] = len(tables.is_set) + rules.shelf.texts("title").codes[pool[is_begun]]


def _unfamiliar(families: Indices, history: Histories, pool: Indices) -> Mask:
    """Mark the candidates of a family that the history lacks."""
    met, asked = families[history.items] + 1, families[pool] + 1  # `look_up` takes -1 for padding
    return look_up(history.offsets, met, history.weights, asked, -1.0) < 0
