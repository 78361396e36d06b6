"""One placement's stages, from queries to lists: exclude, retrieve and rank, then apply the rules.

A backtest, a batch and a live request all come through `Pipeline.run`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.catalogue.new_products import seat
from endcap.catalogue.shelf import Shelf
from endcap.data.placements import Exclusion, Policy, Seeds, exclusions
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged
from endcap.kernels.arranging import RANKED
from endcap.kernels.rows import fill_in_order
from endcap.merchandising.controls import BaseRequest
from endcap.merchandising.merchandiser import Gate, Merchandiser, RuleContext
from endcap.merchandising.reasons import ReasonSettings
from endcap.merchandising.reranking.arranging import Arranged, Moves, Ranking, arranged, with_room
from endcap.merchandising.reranking.slots import Claim, RulesInForce, SlotPlan
from endcap.models.base import Evidence, Model, Why
from endcap.models.fixed_order import FixedOrder
from endcap.models.together import Together

_ORDERED_BY_TASTE = 100  # of the best candidates; comparing each pair of them is quadratic
_TASTE_WEIGHT = 0.5  # the person's favourite candidate beats one that scores up to 50% higher


@dataclass(slots=True, eq=False)
class QueryBatch:
    """What a pipeline is asked, a row for each request. A backtest gives only the queries."""

    queries: Queries
    requests: Sequence[BaseRequest] | None = None
    excluded: Sequence[tuple[Exclusion, Ragged]] = ()  # beyond what the history excludes
    earlier: Ragged | None = None  # the products of earlier pages, which still crowd this one
    offsets: Sequence[int] | None = None  # how many slots those pages had
    seeds: Ragged | None = None  # each visit's latest products, beside which cold items are placed


class SlotOrigin(NamedTuple):
    """How a slot came by its product."""

    placed_by: str
    moved_by: tuple[str, ...] = ()
    claim: Claim | None = None  # that it met


_UNMOVED = (SlotOrigin("model"), SlotOrigin("fallback"))


@dataclass(slots=True, eq=False)
class RankedLists:
    """A pipeline's lists. The arrays are (rows, n), padded with -1."""

    placement: str
    batch: QueryBatch
    queries: Queries  # as the model saw them
    plans: Sequence[SlotPlan]  # by row
    items: Indices
    scores: Floats
    filled: Mask  # slots whose product the model did not propose
    causes: Indices  # for `SlotPlan.cause`
    more: Mask  # by row: eligible products remain

    def origins(self, row: int) -> list[SlotOrigin]:
        """Return, for each slot of a row, what placed its product and what moved it up or down."""
        plan, items = self.plans[row], self.items[row].astype(np.intp)
        boosts = [(f"rule:{boost.name}", boost.degree.take(items).tolist()) for boost in plan.boosts]
        slots = zip(items.tolist(), self.filled[row].tolist(), self.causes[row].tolist(), strict=True)
        origins = []
        for at, (item, filled, code) in enumerate(slots):
            if item < 0:
                break
            if code == RANKED and not boosts:
                origins.append(_UNMOVED[filled])
                continue
            cause = plan.cause(code)
            if cause and 0 <= code < len(plan.claims):
                origins.append(SlotOrigin(cause, claim=plan.claims[code]))
                continue
            moved_by = [name for name, degrees in boosts if degrees[at]]
            if cause:
                moved_by.append(cause)
            origins.append(SlotOrigin("fallback" if filled else "model", tuple(moved_by)))
        return origins


@dataclass(eq=False)
class Trace:
    """What each stage did with one request. A pipeline fills it in as it runs, and `explain` reads it."""

    gates: list[Gate] = field(default_factory=list)
    exclusions: list[tuple[Exclusion, Indices]] = field(default_factory=list)  # before adding variants
    slot_rules: RulesInForce = ()
    ranking: Ranking = field(init=False)
    moves: Moves = field(default_factory=Moves)
    lists: RankedLists = field(init=False)


@dataclass(frozen=True, eq=False)
class Pipeline:
    """One placement's model and rules."""

    placement: str
    kind: str
    policy: Policy
    shelf: Shelf
    model: Model
    fallback: FixedOrder
    rules: Merchandiser
    wording: ReasonSettings
    taste: Model | None = None  # orders the model's candidates for the person
    pairs: Together | None = None  # knows which products several people chose together

    def run(
        self,
        batch: QueryBatch,
        n: int,
        *,
        on_sale: Mask | None = None,
        now: float | None = None,
        trace: Trace | None = None,
    ) -> RankedLists:
        """Make a list of up to `n` products for each row.

        Args:
            on_sale: Replaces what the catalogue offers.
            now: The time for rules' schedules, where a request has none.
            trace: Records each stage. The batch must have one row.
        """
        rules, queries = self.rules, self._focused(batch.queries)
        excluded = self._excluded(batch, trace)
        contexts = rules.contexts(batch.queries, batch.requests, batch.offsets, now)
        earlier = Ragged.empty(len(contexts)) if batch.earlier is None else batch.earlier
        if trace:
            trace.gates = list(rules.gates(contexts[0].restrictions))
            trace.slot_rules = rules.slot_rules(contexts[0])
        if contexts and contexts.count(contexts[0]) == len(contexts):
            plan = rules.plan(contexts[0], n)
            eligible = Eligible(rules.allowed(contexts[0].restrictions, on_sale), excluded)
            plans = [plan] * len(contexts)
            done = self._arranged(queries, eligible, plan, earlier, batch.seeds, trace)
        else:
            rows_by_context: dict[RuleContext, list[int]] = defaultdict(list)
            for row, context in enumerate(contexts):
                rows_by_context[context].append(row)
            plan_of = {context: rules.plan(context, n) for context in rows_by_context}
            plans = [plan_of[context] for context in contexts]
            done = Arranged.blank(len(contexts), n)
            for context, listed in rows_by_context.items():
                rows = np.array(listed, np.int32)
                eligible = Eligible(rules.allowed(context.restrictions, on_sale), excluded.take(rows))
                seeds = None if batch.seeds is None else batch.seeds.take(rows)
                plan = plan_of[context]
                done.put(rows, self._arranged(queries.take(rows), eligible, plan, earlier.take(rows), seeds))
        lists = RankedLists(
            self.placement,
            batch,
            queries,
            plans,
            done.items,
            done.scores,
            done.filled,
            done.causes,
            done.more,
        )
        if trace:
            trace.lists = lists
        return lists

    def score_of(self, lists: RankedLists, item: int) -> float | None:
        """Return the model's score of a product for the first row, or None if it has no opinion."""
        score = float(self.model.score(lists.queries, self._known(np.array([[item]], np.int32)))[0, 0])
        return score if np.isfinite(score) else None

    def evidence(self, lists: RankedLists) -> Evidence:
        """Return what each slot's score rests on."""
        evidence, shelf, seeds = self._model_evidence(lists), self.shelf, lists.batch.seeds
        if self.pairs:
            evidence = self.pairs.vetted(evidence, lists.items)
        if seeds is None:
            return evidence
        if (
            shelf.newcomers.unlearned
            or max(lists.items.max(), seeds.items.max(initial=0)) >= shelf.data.n_items
        ):
            evidence = Evidence(evidence.why.copy(), evidence.sources.copy())
            shelf.newcomers.explain(evidence, lists.items, seeds, self.kind)
        return evidence

    def _excluded(self, batch: QueryBatch, trace: Trace | None) -> Ragged:
        """Return each row's products that its history and its request rule out, with their variants."""
        found = [*batch.excluded, *exclusions(self.policy, batch.queries, self.shelf.data)]
        if trace:
            trace.exclusions = [(cause, rows.items) for cause, rows in found]
        excluded = found[0][1]
        for _, rows in found[1:]:
            excluded = excluded.followed_by(rows)
        return self.rules.products.variants.with_siblings(excluded)

    def _focused(self, queries: Queries) -> Queries:
        """Drop the person from a list that is about products, since their history would swamp those."""
        if not self.policy.is_about_products:
            return queries
        data, nobody = self.shelf.data, np.full(len(queries), -1, np.int32)
        nothing = Ragged.empty(len(nobody))
        is_cart = self.policy.seeds is Seeds.CART
        seeds = queries.cart if is_cart else queries.viewed
        if len(queries.history.items) > len(seeds.items):
            return data.queries_for(nobody, cart=seeds) if is_cart else data.queries_for(nobody, viewed=seeds)
        blank = [None] * len(nobody)
        return replace(
            queries,
            users=nobody,
            viewed=nothing if is_cart else seeds,
            cart=seeds if is_cart else nothing,
            texts=blank,
            attributes=blank,
            contexts=blank,
        )

    def _arranged(
        self,
        queries: Queries,
        eligible: Eligible,
        plan: SlotPlan,
        earlier: Ragged,
        seeds: Ragged | None,
        trace: Trace | None = None,
    ) -> Arranged:
        """Rank, and apply the rules, for rows that share their masks and their plan."""
        before = int(earlier.lengths.max()) if len(earlier.items) else 0
        ranking = self._ranking(queries, before + plan.n + 1, eligible, seeds)
        done = self._with_rules(plan, ranking, eligible, queries, earlier, trace)
        if np.count_nonzero(done.dry):
            for row in np.flatnonzero(done.dry & (ranking.items[:, -1] >= 0)).tolist():
                span = row, row + 1
                own = queries.between(*span), eligible.between(*span), plan, earlier.between(*span)
                done.put(slice(*span), self._dug_deeper(*own, ranking.between(*span), trace))
        return done

    def _with_rules(
        self,
        plan: SlotPlan,
        ranking: Ranking,
        eligible: Eligible,
        queries: Queries,
        earlier: Ragged,
        trace: Trace | None,
    ) -> Arranged:
        if trace:
            trace.ranking = ranking
        moves = trace.moves if trace else None
        return arranged(self.rules, plan, ranking, eligible, queries.history, earlier, moves)

    def _ranking(
        self, queries: Queries, depth: int, eligible: Eligible, seeds: Ragged | None = None
    ) -> Ranking:
        """Return at least `depth` candidates, in whole bands, so that a later page goes on from the same ranking."""
        band = self.rules.settings.shortlist
        items, scores = self._retrieved(queries, -(-depth // band) * band, self._as_trained(eligible))
        if seeds is not None:
            self._place_cold_items(queries, items, scores, eligible, seeds)
        empty = items < 0
        if self.policy.pads and np.count_nonzero(empty):
            excluded, bestsellers = eligible.excluded, self.rules.products.bestsellers
            fill_in_order(items, bestsellers, eligible.allowed, excluded.offsets, excluded.items)
            scores = np.where(empty, np.maximum(self.fallback.score(queries, self._known(items)), 0), scores)
        return Ranking(items, scores, empty)

    def _retrieved(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        items, scores = top = self.model.retrieve(queries, k, eligible)
        if self.taste is None or not len(queries.history.items):
            return top
        head = slice(min(_ORDERED_BY_TASTE, self.rules.settings.shortlist))
        taste = self.taste.score(queries, np.ascontiguousarray(items[:, head]))
        place = (taste[:, None, :] > taste[:, :, None]).sum(axis=2)
        is_personal = np.isfinite(taste) & (queries.history.lengths > 0)[:, None]
        scores[:, head] *= 1 + np.where(is_personal, _TASTE_WEIGHT / np.sqrt(1 + place), 0)
        order = np.argsort(-scores, axis=1, kind="stable")
        return TopK(np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1))

    def _place_cold_items(
        self, queries: Queries, items: Indices, scores: Floats, eligible: Eligible, seeds: Ragged
    ) -> None:
        newcomers = self.shelf.newcomers
        for row, text in enumerate(queries.texts):
            if self.policy.seeds is Seeds.QUERY:
                places = newcomers.matching(text or "", alone=items[row, 0] < 0)
            else:
                places = newcomers.places(self.kind, items[row].tolist(), seeds[row].tolist())
            if places:
                seat(items[row], scores[row], places, eligible, row, newcomers.is_new)

    def _dug_deeper(
        self,
        queries: Queries,
        eligible: Eligible,
        plan: SlotPlan,
        earlier: Ragged,
        ranking: Ranking,
        trace: Trace | None,
    ) -> Arranged:
        """Caps or variants have used up one row's candidates: go on asking for what the list has room for."""
        excluded = eligible.excluded.followed_by(self.rules.products.variants.with_siblings(earlier))

        def further(only_strict: bool) -> Ranking:
            room = eligible.allowed & with_room(self.rules, plan, done, only_strict)
            room[ranking.items[ranking.items >= 0]] = False
            return self._ranking(queries, plan.n, Eligible(room, excluded))

        while (done := self._with_rules(plan, ranking, eligible, queries, earlier, trace)).dry[0]:
            more = further(only_strict=False)
            if more.items[0, 0] < 0 and done.items[0, -1] < 0:
                # Nothing is left within the caps, so those that may give way need something to give way to.
                more = further(only_strict=True)
            if more.items[0, 0] < 0:
                break
            ranking = ranking.followed_by(more)
        return done._replace(more=done.more | (done.items[:, -1] >= 0))

    def _model_evidence(self, lists: RankedLists) -> Evidence:
        items = self._known(lists.items)
        if not np.count_nonzero(lists.filled):
            return self.model.explain(lists.queries, items)
        evidence = self.fallback.explain(lists.queries, items)
        if items is not lists.items:
            evidence.why[items != lists.items] = Why.NEW.value
        if np.count_nonzero(lists.filled) == lists.filled.size:
            return evidence
        ranked = self.model.explain(lists.queries, np.where(lists.filled, np.int32(-1), items))
        why = np.where(lists.filled, evidence.why, ranked.why)
        return Evidence(why, np.where(lists.filled, evidence.sources, ranked.sources))

    def _known(self, items: Indices) -> Indices:
        """Replace products that were added since training with padding, since no model has a row for them."""
        trained = self.shelf.data.n_items
        return items if len(self.shelf) == trained else np.where(items < trained, items, np.int32(-1))

    def _as_trained(self, eligible: Eligible) -> Eligible:
        trained, excluded = self.shelf.data.n_items, eligible.excluded
        if len(eligible.allowed) == trained:
            return eligible
        return Eligible(eligible.allowed[:trained], excluded.where(excluded.items < trained))
