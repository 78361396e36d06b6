"""One placement's stages, from queries to lists: exclude, retrieve and rank, then apply the rules.

A backtest, a batch and a live request all come through `Pipeline.run`.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.placements import Exclusion, Policy, Seeds, exclusions
from endcap.data.queries import CURRENT_BASKET, Eligible, Queries, TopK
from endcap.data.ragged import Ragged
from endcap.engine.repurchases import Repurchases
from endcap.engine.sizes import PersonalSizes, Sizes, moved_to_the_end
from endcap.engine.visit import Intent, Interest, VisitPrior, actions_of, backtest_actions
from endcap.kernels.arranging import RANKED, strongest_kinds
from endcap.kernels.rows import fill_in_order
from endcap.merchandising.controls import BaseRequest
from endcap.merchandising.merchandiser import Gate, Merchandiser, RuleContext
from endcap.merchandising.reasons import ReasonSettings
from endcap.merchandising.reranking.arranging import Arranged, Moves, Ranking, arranged, by_group, with_room
from endcap.merchandising.reranking.slots import Claim, RulesInForce, SlotPlan
from endcap.merchandising.shelf import Shelf
from endcap.models.base import Evidence, Model, Why
from endcap.models.fixed_order import FixedOrder
from endcap.models.search import Search
from endcap.models.together import Together

_ORDERED_BY_TASTE = 100  # of the best candidates; comparing each pair of them is quadratic


@dataclass(slots=True, eq=False)
class QueryBatch:
    """What a pipeline is asked, a row for each request. A backtest gives only the queries."""

    queries: Queries
    requests: Sequence[BaseRequest] | None = None
    excluded: Sequence[tuple[Exclusion, Ragged]] = ()  # beyond what the history excludes
    earlier: Ragged | None = None  # the products of earlier pages, which still crowd this one
    offsets: Sequence[int] | None = None  # how many slots those pages had
    seeds: Ragged | None = None  # each visit's latest products, which lend cold items their scores
    visits: Sequence[BaseRequest] | None = None  # the requests, less what the models may not see


class SlotOrigin(NamedTuple):
    """How a slot came by its product."""

    placed_by: str
    moved_by: tuple[str, ...] = ()
    claim: Claim | None = None  # that it met


_UNMOVED = (SlotOrigin("model"), SlotOrigin("fallback"))
_NOT_STEERED: Mapping[int, Interest] = {}


@dataclass(slots=True, eq=False)
class RankedLists:
    """A pipeline's lists. The arrays are (rows, n), padded with -1."""

    placement: str
    batch: QueryBatch
    queries: Queries  # as the model saw them
    contexts: Sequence[RuleContext]  # by row, like the next two
    plans: Sequence[SlotPlan]
    intents: Sequence[Intent | None]
    items: Indices
    scores: Floats
    filled: Mask  # slots whose product the model did not propose
    causes: Indices  # for `SlotPlan.cause`
    more: Mask  # by row: eligible products remain

    def steered(self, row: int) -> Mapping[int, Interest]:
        """Return the products that a row's visit moved up, each with the interest that did."""
        intent = self.intents[row]
        return intent.moved if intent else _NOT_STEERED

    def origins(self, row: int) -> list[SlotOrigin]:
        """Return, for each slot of a row, what placed its product and what moved it up or down."""
        plan, items, causes = self.plans[row], self.items[row], self.causes[row].tolist()
        origins, steered = [], self.steered(row)
        if not (plan.boosts or steered or items[-1] < 0) and causes.count(RANKED) == len(causes):
            return list(map(_UNMOVED.__getitem__, self.filled[row].tolist()))
        boosts = [(f"rule:{boost.name}", boost.degree.take(items).tolist()) for boost in plan.boosts]
        slots = zip(items.tolist(), self.filled[row].tolist(), causes, strict=True)
        for at, (item, filled, code) in enumerate(slots):
            if item < 0:
                break
            if code == RANKED and not boosts and item not in steered:
                origins.append(_UNMOVED[filled])
                continue
            cause = plan.cause(code)
            if cause and 0 <= code < len(plan.claims):
                origins.append(SlotOrigin(cause, claim=plan.claims[code]))
                continue
            moved_by = [name for name, degrees in boosts if degrees[at]]
            if item in steered:
                moved_by.append("visit")
            if cause:
                moved_by.append(cause)
            origins.append(SlotOrigin("fallback" if filled else "model", tuple(moved_by)))
        return origins


class Rows(NamedTuple):
    """Some rows of a batch, on their way through the stages."""

    queries: Queries  # as the model sees them
    personal: Queries  # with the person, even where the model does not see them
    earlier: Ragged
    seeds: Ragged | None
    intents: Sequence[Intent | None]
    visits: Sequence[BaseRequest] | None
    requests: Sequence[BaseRequest] | None
    contexts: Sequence[RuleContext]

    def take(self, rows: Indices) -> "Rows":
        if len(rows) == len(self.intents):
            return self
        queries = self.queries.take(rows)
        return Rows(
            queries,
            queries if self.personal is self.queries else self.personal.take(rows),
            self.earlier.take(rows),
            None if self.seeds is None else self.seeds.take(rows),
            [self.intents[row] for row in rows.tolist()],
            None if self.visits is None else [self.visits[row] for row in rows.tolist()],
            None if self.requests is None else [self.requests[row] for row in rows.tolist()],
            [self.contexts[row] for row in rows.tolist()],
        )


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
    visit: VisitPrior | None = None
    repurchases: Repurchases | None = None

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
        rules, count = self.rules, len(batch.queries)
        earlier = Ragged.empty(count) if batch.earlier is None else batch.earlier
        contexts = rules.contexts(batch.queries, batch.requests, batch.offsets, now)
        n = self._slots_needed(n, contexts)
        every = Rows(
            self._focused(batch.queries),
            batch.queries,
            earlier,
            batch.seeds,
            self._intents(batch),
            batch.visits,
            batch.requests,
            contexts,
        )
        excluded = self._excluded(batch, trace)
        if contexts and contexts.count(contexts[0]) == count:
            plans = [rules.plan(contexts[0], n)] * count
            eligible = Eligible(rules.allowed(contexts[0].restrictions, on_sale), excluded)
            done = self._arranged(every, eligible, plans[0], trace)
        else:
            rows_by_context: dict[RuleContext, list[int]] = defaultdict(list)
            for row, context in enumerate(contexts):
                rows_by_context[context].append(row)
            plan_of = {context: rules.plan(context, n) for context in rows_by_context}
            plans = [plan_of[context] for context in contexts]
            done = Arranged.blank(count, n)
            for context, listed in rows_by_context.items():
                rows = np.array(listed, np.int32)
                eligible = Eligible(rules.allowed(context.restrictions, on_sale), excluded.take(rows))
                done.put(rows, self._arranged(every.take(rows), eligible, plan_of[context], None))
        lists = RankedLists(
            self.placement,
            batch,
            every.queries,
            contexts,
            plans,
            every.intents,
            done.items,
            done.scores,
            done.filled,
            done.causes,
            done.more,
        )
        if trace:
            trace.gates = list(rules.gates(contexts[0].restrictions))
            trace.slot_rules, trace.lists = rules.slot_rules(contexts[0]), lists
        return lists

    def current_model(self) -> Model:
        """Return the model. That of a search also knows today's products, and which of them may be shown."""
        if self.policy.seeds is not Seeds.QUERY or not isinstance(self.model, Search):
            return self.model
        model = self.shelf.cold_items.extended(self.model, len(self.shelf))
        allowed = self.rules.allowed_for_anyone()
        # The copy holds the mask, so no other can take its id.
        return self.shelf.cached((model, id(allowed)), (), lambda: model.among(allowed))

    def score_of(self, lists: RankedLists, item: int) -> float | None:
        """Return the model's score of a product for the first row, or None if it has no opinion."""
        score = float(self.model.score(lists.queries, self._known(np.array([[item]], np.int32)))[0, 0])
        return score if np.isfinite(score) else None

    def evidence(self, lists: RankedLists) -> Evidence:
        """Return what each slot's score rests on."""
        evidence, shelf, seeds = self._model_evidence(lists), self.shelf, lists.batch.seeds
        if self.pairs:
            evidence = self.pairs.vetted(evidence, lists.items)
        if self.policy.seeds is not Seeds.ITEM and Why.RESEMBLES.value in evidence.why.tobytes():
            evidence = self._similar_within_families(evidence, lists.items)
        if seeds is not None:
            evidence = shelf.cold_items.explain(evidence, lists.items, seeds, self.policy)
        if any(lists.intents):
            evidence = Evidence(evidence.why.copy(), evidence.sources.copy())
            for row, items in enumerate(lists.items.tolist()):
                steered = lists.steered(row)
                for slot, item in enumerate(items if steered else ()):
                    if interest := steered.get(item):
                        evidence.why[row, slot], evidence.sources[row, slot] = (
                            interest.why(item, self.rules.products.types.types).value,
                            interest.seed,
                        )
        return evidence

    def sizes_of(self, lists: RankedLists, row: int, items: Sequence[int]) -> PersonalSizes | None:
        """Return the sizes of a row's person, if any are known, for asking about `items`."""
        batch, restrictions = lists.batch, lists.contexts[row].restrictions
        if batch.visits is None:
            return None
        return Sizes(self.rules).of(batch.queries.users.item(row), batch.visits[row], restrictions, items)

    def source_events(self, lists: RankedLists, sources: Indices) -> Indices:
        """Return the kind of event that a reason should cite for each slot's source, or -1."""
        history = lists.queries.history
        return strongest_kinds(history.offsets, history.items, history.kinds, history.weights, sources)

    def _slots_needed(self, n: int, contexts: Sequence[RuleContext]) -> int:
        return n

    def _intents(self, batch: QueryBatch) -> list[Intent | None]:
        """Return what each row's visit is after, where it has one and the placement follows it."""
        prior, queries = self.visit, batch.queries
        if prior is None or (batch.visits is None and CURRENT_BASKET not in queries.history.baskets):
            return [None] * len(queries)
        if batch.visits is None:
            types = self.rules.products.types
            return [prior.intent(backtest_actions(queries, row), types) for row in range(len(queries))]
        return [
            prior.intent(actions_of(visit, self.shelf), self.rules.products.types)
            if visit.events or visit.viewed or visit.cart or visit.text
            else None
            for visit in batch.visits
        ]

    def _excluded(self, batch: QueryBatch, trace: Trace | None) -> Ragged:
        """Return each row's products that its history and its request rule out, as they are known now."""
        found = [*batch.excluded, *exclusions(self.policy, batch.queries, self.shelf.data)]
        if trace:
            trace.exclusions = [(cause, rows.items) for cause, rows in found]
        excluded = found[0][1]
        for _, rows in found[1:]:
            excluded = excluded.followed_by(rows)
        return self.shelf.with_successors(excluded)

    def _focused(self, queries: Queries) -> Queries:
        """Drop the person from a list that is about products, if their history would swamp those in its model."""
        if not self.policy.is_about_products or self.model.reads_person:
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

    def _arranged(self, rows: Rows, eligible: Eligible, plan: SlotPlan, trace: Trace | None) -> Arranged:
        """Rank, and apply the rules, for rows that share their masks and their plan."""
        before = int(rows.earlier.lengths.max()) if len(rows.earlier.items) else 0
        ranking = self._in_size_first(rows, self._ranking(rows, before + plan.n + 1, eligible))
        if plan.groups is not None:
            ranking = by_group(ranking, plan.groups)
        done = self._with_rules(rows, eligible, plan, ranking, trace)
        if np.count_nonzero(done.dry):
            for row in np.flatnonzero(done.dry & (ranking.items[:, -1] >= 0)).tolist():
                one = np.array([row], np.int32)
                ranked = ranking.between(row, row + 1)
                done.put(one, self._dug_deeper(rows.take(one), eligible.take(one), plan, ranked, trace))
        return done

    def _with_rules(
        self, rows: Rows, eligible: Eligible, plan: SlotPlan, ranking: Ranking, trace: Trace | None
    ) -> Arranged:
        if trace:
            trace.ranking = ranking
        moves = trace.moves if trace else None
        steered = {row: intent.moved.keys() for row, intent in enumerate(rows.intents) if intent}
        return arranged(self.rules, plan, ranking, eligible, rows.queries, rows.earlier, steered, moves)

    def _ranking(self, rows: Rows, depth: int, eligible: Eligible) -> Ranking:
        """Return at least `depth` candidates, in whole bands, so that a later page goes on from the same ranking."""
        band, queries = self.rules.settings.shortlist, rows.queries
        model = self.current_model()
        top = model.retrieve(queries, -(-depth // band) * band, self._as_trained(eligible, model))
        items, scores = top = self._by_taste(top, rows)
        if self.repurchases:
            self.repurchases.move_down(top, queries, rows.visits)
        if rows.seeds is not None:
            self.shelf.cold_items.add_candidates(top, self.policy, rows.seeds, eligible)
        if self.visit and any(rows.intents):
            for row, intent in enumerate(rows.intents):
                if intent:
                    self.visit.steer(intent, top, row, queries, eligible, self.rules.products.types)
        empty = items < 0
        if self.policy.pads and np.count_nonzero(empty):
            excluded, bestsellers = eligible.excluded, self.rules.products.bestsellers
            fill_in_order(items, bestsellers, eligible.allowed, excluded.offsets, excluded.items)
            scores = np.where(empty, np.maximum(self.fallback.score(queries, self._known(items)), 0), scores)
        return Ranking(items, scores, empty)

    def _in_size_first(self, rows: Rows, ranking: Ranking) -> Ranking:
        marked = self._sold_out_in_size(rows, ranking.items)
        return ranking if marked is None else moved_to_the_end(ranking, marked)

    def _sold_out_in_size(self, rows: Rows, items: Indices) -> Mask | None:
        if self.shelf.variants is None or rows.visits is None or not self.policy.follows_sizes:
            return None
        return Sizes(self.rules).sold_out(
            items, rows.personal.users, rows.visits, rows.contexts[0].restrictions
        )

    def _by_taste(self, top: TopK, rows: Rows) -> TopK:
        """Let the person's tastes reorder the best candidates of a model that does not know them."""
        if self.taste is None:
            return top
        (items, scores), personal = top, rows.personal
        has_history = personal.history.lengths > (
            personal.cart.lengths if self.policy.is_about_products else 0
        )
        if not has_history.any():
            return top
        head = slice(min(_ORDERED_BY_TASTE, self.rules.settings.shortlist))
        taste = self.taste.score(personal, self._known(np.ascontiguousarray(items[:, head])))
        place = (taste[:, None, :] > taste[:, :, None]).sum(axis=2)
        is_liked = np.isfinite(taste) & has_history[:, None] & (scores[:, head] > 0)
        scores[:, head] *= 1 + np.where(is_liked, self.policy.taste_weight / np.sqrt(1 + place), 0)
        order = np.argsort(-scores, axis=1, kind="stable")
        return TopK(np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1))

    def _dug_deeper(
        self, row: Rows, eligible: Eligible, plan: SlotPlan, ranking: Ranking, trace: Trace | None
    ) -> Arranged:
        """Caps or variants have used up one row's candidates: go on asking for what the list has room for."""
        excluded = eligible.excluded.followed_by(self.shelf.with_successors(row.earlier))
        unsteered = row._replace(seeds=None, intents=[None])

        def further(only_strict: bool) -> Ranking:
            room = eligible.allowed & with_room(self.rules, plan, done, only_strict)
            room[ranking.items[ranking.items >= 0]] = False
            return self._in_size_first(row, self._ranking(unsteered, plan.n, Eligible(room, excluded)))

        while (done := self._with_rules(row, eligible, plan, ranking, trace)).dry[0]:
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

    def _similar_within_families(self, evidence: Evidence, items: Indices) -> Evidence:
        """A hand warmer with an owl on it is not "similar to" an owl doorstop, though that is why it is shown."""
        families = self.rules.products.types.families
        own, named = families[items], families[evidence.sources]
        is_unlike = (evidence.why == Why.RESEMBLES.value) & (own != named) & (np.minimum(own, named) >= 0)
        return Evidence(np.where(is_unlike, np.uint8(Why.ALSO_LIKED), evidence.why), evidence.sources)

    def _known(self, items: Indices) -> Indices:
        """Replace products that were added since training with padding, since no model has a row for them."""
        trained = self.shelf.data.n_items
        return items if len(self.shelf) == trained else np.where(items < trained, items, np.int32(-1))

    def _as_trained(self, eligible: Eligible, model: Model) -> Eligible:
        trained, excluded = model.n_items, eligible.excluded
        if len(eligible.allowed) == trained:
            return eligible
        return Eligible(eligible.allowed[:trained], excluded.where(excluded.items < trained))
