"""A pipeline's lists as a caller gets them: with ids, titles, reasons and notes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from math import isnan
from typing import NamedTuple

from endcap.arrays import Floats, Indices
from endcap.data.placements import Seeds
from endcap.engine.fields import add_fields
from endcap.engine.indexing import lists_of
from endcap.engine.offers import offers_of
from endcap.engine.pipeline import Pipeline, RankedLists, SlotOrigin, Trace
from endcap.engine.requests import Recommendation, Recommendations, Request, cursor_after, shown_before
from endcap.engine.totals import add_totals
from endcap.merchandising.reasons import Reason, plain_reason, reason_for
from endcap.merchandising.reranking.slots import Claim
from endcap.merchandising.shelf import Shelf
from endcap.models.base import Why
from endcap.models.search import Search

_BY_CATEGORY = Why.POPULAR_IN_CATEGORY.value
_OPTED_OUT = "This shopper has opted out of personalisation, so their history is not used."
_GAVE_WAY = "A cap gave way, because too few other products are eligible."
_NO_MATCH = "No product matches this search."
_PARTIAL_MATCH = "No product matches every word of this search."
HELD_OUT = "This shopper is shown no recommendations here, as part of an experiment."


class ExplainedRow(NamedTuple):
    """By slot."""

    reasons: list[Reason]
    origins: list[SlotOrigin]


def answers_of(
    pipeline: Pipeline, requests: Sequence[Request], trace: Trace | None = None
) -> list[Recommendations]:
    """Run a pipeline, and return each request's list with its reasons and notes."""
    lists = lists_of(pipeline, requests, trace)
    rows = zip(requests, reasons_of(pipeline, lists), strict=True)
    return [
        _answer(pipeline, request, lists, row, explained) for row, (request, explained) in enumerate(rows)
    ]


def indices_of(pipeline: Pipeline, requests: Sequence[Request]) -> list[tuple[Indices, Floats]]:
    """Run a pipeline, and return only each request's item indices and scores."""
    lists = lists_of(pipeline, requests)
    counts = (lists.items >= 0).sum(axis=1).tolist()
    return [(lists.items[row, :count], lists.scores[row, :count]) for row, count in enumerate(counts)]


def reasons_of(pipeline: Pipeline, lists: RankedLists) -> list[ExplainedRow]:
    """Put each slot's evidence, or the rule that placed it, into words."""
    shelf, rules, assortment = pipeline.shelf, pipeline.rules, pipeline.shelf.assortment
    why, sources = pipeline.evidence(lists)
    events = pipeline.source_events(lists, sources)
    rows = zip(lists.items.tolist(), why.tolist(), sources.tolist(), events.tolist(), strict=True)
    explained = []
    for row, columns in enumerate(rows):
        templates = pipeline.wording.templates_for(lists.batch.queries.contexts[row], shelf.assortment.market)
        origins, reasons, nameable = lists.origins(row), [], rules.nameable(lists.contexts[row].restrictions)
        made: dict[tuple[int, int, int], Reason] = {}  # most of a list rests on a few products
        for origin, item, code, source, event in zip(origins, *columns, strict=False):
            reason = _rule_as_reason(origin.claim, shelf, templates) if origin.claim else None
            key = code, source, item if code == _BY_CATEGORY else -1
            if reason is None and (reason := made.get(key)) is None:
                named = item if code == _BY_CATEGORY else source
                if named < 0 or nameable[named]:
                    reason = made[key] = reason_for(item, code, source, event, assortment, templates)
                else:
                    reason = made[key] = plain_reason("suggested", templates)
            reasons.append(reason)
        explained.append(ExplainedRow(reasons, origins))
    return explained


def _answer(
    pipeline: Pipeline, request: Request, lists: RankedLists, row: int, explained: ExplainedRow
) -> Recommendations:
    if request.held_out and not pipeline.policy.is_listing:
        return Recommendations(pipeline.placement, [], notes=(HELD_OUT,), trusted=request.trusted)
    shelf, policy, (reasons, origins) = pipeline.shelf, pipeline.policy, explained
    is_cold, earlier = _is_cold(pipeline, lists, row), shown_before(request.cursor)
    if policy.seeds is Seeds.CART and request.item is not None:
        reasons = _not_carted(reasons, request, pipeline)
    if request.trusted:
        scores = lists.scores[row].tolist()
    else:
        # A boost shows in a score, and would tell a browser each product's margin.
        scores = [1 / (len(earlier) + at + 1) for at in range(len(reasons))]
    assortment, listed, steered = (
        shelf.assortment,
        lists.items[row].tolist()[: len(reasons)],
        lists.steered(row),
    )
    ids = assortment.ids.take(listed)
    slots = zip(listed, ids, assortment.titles.take(listed), scores, reasons, origins, strict=False)
    items = [
        Recommendation(
            item_id,
            title,
            score,
            reason,
            reason.kind == "sponsored",
            placed_by == "fallback" or (is_cold and claim is None and item not in steered),
            placed_by,
            moved_by,
        )
        for item, item_id, title, score, reason, (placed_by, moved_by, claim) in slots
    ]
    if assortment.has_offers:
        for slot, offer in zip(items, offers_of(pipeline, lists, row), strict=True):
            slot.offer = offer
    if policy.only_bought and pipeline.repurchases:
        visit = lists.batch.visits[row] if lists.batch.visits else None
        due_times = pipeline.repurchases.due_times(
            lists.items[row], lists.queries.between(row, row + 1), visit
        )
        for slot, due in zip(items, due_times.tolist(), strict=False):
            slot.due_at = None if isnan(due) else datetime.fromtimestamp(round(due), UTC)
    is_cold = is_cold and not steered
    notes = []
    if request.opted_out and not policy.is_about_products:
        notes.append(_OPTED_OUT)
    elif is_cold and policy.cold_note and not request.held_out:
        notes.append(policy.cold_note)
    if policy.seeds is Seeds.QUERY:
        if not items and not earlier:
            notes.append(_NO_MATCH)
        elif isinstance(model := pipeline.current_model(), Search) and model.is_partial(lists.queries, row):
            notes.append(_PARTIAL_MATCH)
    elif len(items) < request.n and not policy.lists_all:
        notes.append(f"Only {len(items)} of the {request.n} products asked for are eligible.")
    caps = lists.plans[row].caps
    if caps and any(cap.name for cap in caps) and any("cap_gave_way" in item.moved_by for item in items):
        notes.append(_GAVE_WAY)
    first_ranked = next((origin.placed_by for origin in origins if origin.claim is None), None)
    has_more = lists.more[row] and not request.group_by
    answer = Recommendations(
        pipeline.placement,
        items,
        fallback=is_cold or first_ranked == "fallback",
        notes=tuple(notes),
        next_cursor=cursor_after(earlier + ids) if has_more else None,
        trusted=request.trusted,
    )
    if request.fields or request.group_by:
        add_fields(items, lists.items[row].tolist(), request, pipeline.rules)
    if policy.is_listing or request.facets or request.items is not None:
        add_totals(answer, request, pipeline, lists, row)
    return answer


def _is_cold(pipeline: Pipeline, lists: RankedLists, row: int) -> bool:
    """Whether the list needs a person or a product to start from, and has none."""
    offsets, seeds = lists.queries.history.offsets, lists.batch.seeds
    if pipeline.policy.is_about_products:
        offsets = (
            lists.queries.cart if pipeline.policy.seeds is Seeds.CART else lists.queries.viewed
        ).offsets
    if pipeline.policy.cold_note is None or offsets[row] < offsets[row + 1]:
        return False
    return seeds is None or not len(seeds[row]) or bool(lists.filled[row].all())


def _rule_as_reason(claim: Claim, shelf: Shelf, templates: Mapping[str, str]) -> Reason | None:
    """Return the reason where a rule is the reason. A product that meets a quota keeps the model's."""
    if claim.stage == "sponsored" or (claim.stage == "new" and "created_at" in shelf):
        return plain_reason(claim.stage, templates)
    if claim.stage == "curated":
        return plain_reason("editorial", templates)
    if claim.rule is None or claim.stage not in ("pin", "collection"):
        return None
    own = claim.rule.rule.reason
    return Reason("editorial", own) if own else plain_reason("editorial", templates)


def _not_carted(reasons: list[Reason], request: Request, pipeline: Pipeline) -> list[Reason]:
    """What goes with one product is asked as if it were in the cart, where it need not be."""
    shelf = pipeline.shelf
    item = shelf.find(request.item)
    if item < 0 or item in shelf.known(request.cart):
        return reasons
    template = pipeline.wording.templates_for(request.context, shelf.assortment.market)["because_noticed"]
    return [
        replace(each, text=template.format(source=shelf.titles[item]), template="because_noticed")
        if each.template == "because_carted" and each.item_id == shelf.ids[item]
        else each
        for each in reasons
    ]
