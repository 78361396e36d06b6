"""The one path from queries to lists, in a backtest, a batch and the service alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from endcap.arrays import Array, Floats, Indices, Mask
from endcap.catalogue.new_products import seat
from endcap.data.placements import POLICIES, excluded_items
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged
from endcap.kernels.arranging import RANKED
from endcap.kernels.rows import fill_in_order
from endcap.merchandising.controls import BaseRequest
from endcap.merchandising.merchandiser import Merchandiser, RuleContext
from endcap.merchandising.reranking.arranging import Arranged, Ranking, arranged, with_room
from endcap.merchandising.reranking.layouts import Claim, SlotPlan
from endcap.models.base import Evidence, Model, Why
from endcap.models.fixed_order import FixedOrder

Sources = list[tuple[str, tuple[str, ...], Claim | None]]

_UNMOVED = (("model", (), None), ("fallback", (), None))
_MATCHES_TO_ORDER = 100
_PERSONAL_SAY = 0.5  # the person's favourite match beats one that fits the words up to 50% better


@dataclass(slots=True, eq=False)
class RankedLists:
    """(rows, n), padded with -1."""

    placement: str
    asked: Queries  # as the model saw them
    layouts: Sequence[SlotPlan]  # by row
    items: Indices
    scores: Floats
    filled: Mask  # slots whose product the model did not propose
    causes: Indices
    more: Mask  # by row: eligible products remain
    leads: Ragged | None = None  # as `Pipeline.lists` took them

    def sources(self, row: int) -> Sources:
        """For each slot: what placed its product, what moved it up or down, and the claim that it met."""
        layout, items = self.layouts[row], self.items[row].astype(np.intp)
        boosts = [(f"rule:{boost.name}", boost.degree.take(items).tolist()) for boost in layout.boosts]
        slots: Sources = []
        for at, (item, filled, code) in enumerate(
            zip(items.tolist(), self.filled[row].tolist(), self.causes[row].tolist(), strict=True)
        ):
            if item < 0:
                break
            if code == RANKED and not boosts:
                slots.append(_UNMOVED[filled])
                continue
            cause = layout.cause(code)
            if cause and 0 <= code < len(layout.claims):
                slots.append((cause, (), layout.claims[code]))
                continue
            moved = tuple([name for name, degrees in boosts if degrees[at]]) if boosts else ()
            slots.append(("fallback" if filled else "model", (*moved, cause) if cause else moved, None))
        return slots


@dataclass(frozen=True, eq=False)
class Pipeline:
    """One placement's stages."""

    placement: str
    kind: str
    model: Model
    fallback: FixedOrder
    rules: Merchandiser
    taste: Model | None = None  # orders a search's matches for the person

    def lists(
        self,
        queries: Queries,
        n: int,
        excluded: Ragged | None = None,
        *,
        asks: Sequence[BaseRequest] | None = None,
        seen: Ragged | None = None,
        shown: Sequence[int] | None = None,
        on_sale: Mask | None = None,
        now: float | None = None,
        leads: Ragged | None = None,
    ) -> RankedLists:
        """`shown` counts each row's slots on earlier pages; those of their products in `seen` still crowd this one.

        With `leads`, the latest products of each visit, those added since training join the ranking.
        """
        rules, asked, excluded = self.rules, self.focus(queries), self.excluded(queries, excluded)
        situations = rules.situations(queries, asks, shown, now)
        if seen is None:
            seen = Ragged.empty(len(situations))
        if situations and situations.count(situations[0]) == len(situations):
            layout, allowed = rules.layout(situations[0], n), rules.allowed(situations[0].limits, on_sale)
            done = self._arrange(asked, Eligible(allowed, excluded), layout, seen, leads)
            return RankedLists(self.placement, asked, [layout] * len(situations), *done[:-1], leads)
        alike: dict[RuleContext, list[int]] = defaultdict(list)
        for row, situation in enumerate(situations):
            alike[situation].append(row)
        layouts = {}
        parts: list[Sequence[Array]] = []
        for situation, rows in alike.items():
            layouts[situation] = layout = rules.layout(situation, n)
            eligible = Eligible(rules.allowed(situation.limits, on_sale), excluded)
            some = np.array(rows, np.int32)
            own = seen.take(some), None if leads is None else leads.take(some)
            parts.append(self._arrange(asked.take(some), eligible.take(some), layout, *own)[:-1])
        if not parts:
            nothing = [np.empty((0, n), kind) for kind in (np.int32, np.float32, np.bool_, np.int32)]
            parts.append((*nothing, np.empty(0, np.bool_)))
        order = np.argsort([row for rows in alike.values() for row in rows])
        items, scores, filled, causes, more = (
            np.concatenate(column)[order] for column in zip(*parts, strict=True)
        )
        in_order = [layouts[situation] for situation in situations]
        return RankedLists(self.placement, asked, in_order, items, scores, filled, causes, more, leads)

    def excluded(self, queries: Queries, excluded: Ragged | None) -> Ragged:
        own = excluded_items(self.kind, queries, self.rules.shelf.data)
        excluded = own if excluded is None else own.followed_by(excluded)
        return self.rules.products.variants.with_siblings(excluded)

    def focus(self, queries: Queries) -> Queries:
        """A product page and a cart are about their products, whoever is looking."""
        if self.kind not in ("similar", "cart"):
            return queries
        data, nobody = self.rules.shelf.data, np.full(len(queries), -1, np.int32)
        about = queries.viewed if self.kind == "similar" else queries.cart
        viewed, cart = (about, None) if self.kind == "similar" else (None, about)
        if len(queries.history.items) > len(about.items):
            return data.queries_for(nobody, viewed, cart)
        clock, blank, nothing = (
            (data.end, data.half_life_days),
            [None] * len(nobody),
            Ragged.empty(len(nobody)),
        )
        return Queries(
            nobody, queries.history, viewed or nothing, cart or nothing, *clock, blank, blank, blank
        )

    def shortlist(
        self, asked: Queries, wanted: int, eligible: Eligible, leads: Ragged | None = None
    ) -> Ranking:
        """At least `wanted` deep, in whole bands, so that a later page goes on from the same ranking."""
        band = self.rules.settings.shortlist
        items, scores = self._rank(asked, -(-wanted // band) * band, self._as_trained(eligible))
        if leads is not None:
            self._seat_newcomers(asked, items, scores, eligible, leads)
        empty = items < 0
        if POLICIES[self.kind].pads and np.count_nonzero(empty):
            excluded = eligible.excluded
            fill_in_order(
                items, self.rules.products.bestsellers, eligible.allowed, excluded.offsets, excluded.items
            )
            scores = np.where(empty, np.maximum(self.fallback.score(asked, self._known(items)), 0), scores)
        return Ranking(items, scores, empty)

    def evidence(self, lists: RankedLists) -> Evidence:
        evidence, shelf = self._evidence(lists), self.rules.shelf
        if lists.leads is not None and (
            shelf.newcomers.unlearned
            or max(lists.items.max(), lists.leads.items.max(initial=0)) >= shelf.data.n_items
        ):
            evidence = Evidence(evidence.why.copy(), evidence.sources.copy())
            shelf.newcomers.explain(evidence, lists.items, lists.leads, self.kind)
        return evidence

    def _seat_newcomers(
        self, asked: Queries, items: Indices, scores: Floats, eligible: Eligible, leads: Ragged
    ) -> None:
        newcomers = self.rules.shelf.newcomers
        for row, text in enumerate(asked.texts):
            if self.kind == "search":
                places = newcomers.matching(text or "", alone=items[row, 0] < 0)
            else:
                places = newcomers.places(self.kind, items[row].tolist(), leads[row].tolist())
            if places:
                seat(items[row], scores[row], places, eligible, row, newcomers.is_new)

    def _evidence(self, lists: RankedLists) -> Evidence:
        items = self._known(lists.items)
        if not np.count_nonzero(lists.filled):
            return self.model.explain(lists.asked, items)
        evidence = self.fallback.explain(lists.asked, items)
        if items is not lists.items:
            evidence.why[items != lists.items] = Why.NEW.value
        if np.count_nonzero(lists.filled) == lists.filled.size:
            return evidence
        ranked = self.model.explain(lists.asked, np.where(lists.filled, np.int32(-1), items))
        why = np.where(lists.filled, evidence.why, ranked.why)
        return Evidence(why, np.where(lists.filled, evidence.sources, ranked.sources))

    def _arrange(
        self, asked: Queries, eligible: Eligible, layout: SlotPlan, seen: Ragged, leads: Ragged | None
    ) -> Arranged:
        before = int(seen.lengths.max()) if len(seen.items) else 0
        shortlist = self.shortlist(asked, before + layout.n + 1, eligible, leads)
        done = arranged(self.rules, layout, shortlist, eligible, asked.history, seen)
        if np.count_nonzero(done.dry):
            for row in np.flatnonzero(done.dry & (shortlist.items[:, -1] >= 0)).tolist():
                span = row, row + 1
                one = Ranking._make(part[slice(*span)] for part in shortlist)
                deeper = self._dig(
                    asked.between(*span), eligible.between(*span), layout, seen.between(*span), one
                )
                for whole, part in zip(done, deeper, strict=True):
                    whole[row] = part[0]
        return done

    def _dig(
        self, asked: Queries, eligible: Eligible, layout: SlotPlan, seen: Ragged, pool: Ranking
    ) -> Arranged:
        """Caps or variants have used up one row's shortlist: go on asking for what the list has room for."""
        excluded = eligible.excluded.followed_by(self.rules.products.variants.with_siblings(seen))
        while (done := arranged(self.rules, layout, pool, eligible, asked.history, seen)).dry[0]:
            room = eligible.allowed & with_room(self.rules, layout, done)
            room[pool.items[pool.items >= 0]] = False
            more = self.shortlist(asked, layout.n, Eligible(room, excluded))
            if more.items[0, 0] < 0 and (done.items[0, -1] < 0):
                # Nothing is left within the caps, so those that may give way need something to give way to.
                room = eligible.allowed & with_room(self.rules, layout, done, only_strict=True)
                room[pool.items[pool.items >= 0]] = False
                more = self.shortlist(asked, layout.n, Eligible(room, excluded))
            if more.items[0, 0] < 0:
                break
            pool = Ranking(*(np.concatenate(pair, axis=1) for pair in zip(pool, more, strict=True)))
        return done._replace(more=done.more | (done.items[:, -1] >= 0))

    def _known(self, items: Indices) -> Indices:
        """A product added since training is padding to a model."""
        shelf = self.rules.shelf
        return (
            items
            if len(shelf) == shelf.data.n_items
            else np.where(items < shelf.data.n_items, items, np.int32(-1))
        )

    def _as_trained(self, eligible: Eligible) -> Eligible:
        known = self.rules.shelf.data.n_items
        if len(eligible.allowed) == known:
            return eligible
        return replace(
            eligible,
            allowed=eligible.allowed[:known],
            excluded=eligible.excluded.where(eligible.excluded.items < known),
        )

    def _rank(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        matches, fit = top = self.model.retrieve(queries, k, eligible)
        if self.taste is None or not len(queries.history.items):
            return top
        head = slice(min(_MATCHES_TO_ORDER, self.rules.settings.shortlist))
        taste = self.taste.score(queries, np.ascontiguousarray(matches[:, head]))
        place = (taste[:, None, :] > taste[:, :, None]).sum(axis=2)
        personal = np.isfinite(taste) & (queries.history.lengths > 0)[:, None]
        fit[:, head] *= 1 + np.where(personal, _PERSONAL_SAY / np.sqrt(1 + place), 0)
        order = np.argsort(-fit, axis=1, kind="stable")
        return TopK(np.take_along_axis(matches, order, 1), np.take_along_axis(fit, order, 1))
