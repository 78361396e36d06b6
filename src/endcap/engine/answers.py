"""The pipeline's lists as a caller gets them: with ids, titles, reasons and notes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from endcap.catalogue.shelf import Shelf
from endcap.engine.cursors import cursor_after, shown_before
from endcap.engine.indexing import lists_of
from endcap.engine.pipeline import Pipeline, RankedLists, Sources
from endcap.engine.requests import Recommendation, Recommendations, Request
from endcap.kernels.arranging import strongest_kinds
from endcap.merchandising.reasons import Reason, ReasonSettings, plain_reason, reason_for
from endcap.merchandising.reranking.layouts import Claim
from endcap.models.base import Why

_BY_CATEGORY = Why.POPULAR_IN_CATEGORY.value
_NOTHING_KNOWN = {
    "home": "Nothing is known of this shopper yet, so this is a fallback list.",
    "discover": "Nothing is known of this shopper yet, so this is a fallback list.",
    "similar": "No known product was named, so this is a fallback list.",
    "cart": "The cart holds no known product, so this is a fallback list.",
}
_OPTED_OUT = "This shopper has opted out of personalisation, so their history is not used."
_GAVE_WAY = "A cap gave way, because too few other products are eligible."


def reasons_of(
    pipeline: Pipeline,
    lists: RankedLists,
    wording: ReasonSettings,
    contexts: Sequence[Mapping[str, Any] | None],
) -> list[tuple[list[Reason], Sources]]:
    shelf, guarded, history = pipeline.rules.shelf, pipeline.rules.products.sensitive, lists.asked.history
    why, sources = pipeline.evidence(lists)
    deeds = strongest_kinds(history.offsets, history.items, history.kinds, history.weights, sources)
    rows = zip(lists.items.tolist(), why.tolist(), sources.tolist(), deeds.tolist(), strict=True)
    found = []
    for row, columns in enumerate(rows):
        templates, slots = wording.templates_for(contexts[row]), lists.sources(row)
        said: list[Reason] = []
        made: dict[tuple[int, int, int], Reason] = {}  # most of a list rests on a few products
        for (_, _, claim), item, code, source, deed in zip(slots, *columns, strict=False):
            reason = _claimed(claim, shelf, templates) if claim else None
            key = code, source, item if code == _BY_CATEGORY else -1
            if reason is None and (reason := made.get(key)) is None:
                reason = made[key] = reason_for(item, code, source, deed, shelf, guarded, templates)
            said.append(reason)
        found.append((said, slots))
    return found


def _claimed(claim: Claim, shelf: Shelf, templates: Mapping[str, str]) -> Reason | None:
    """The reason where a rule is the reason. A product that meets a quota keeps the model's."""
    if claim.stage == "sponsored" or (claim.stage == "new" and "created_at" in shelf):
        return plain_reason(claim.stage, templates)
    if claim.rule is None or claim.stage not in ("pin", "collection"):
        return None
    own = claim.rule.rule.reason
    return Reason("editorial", own) if own else plain_reason("editorial", templates)


def _not_carted(said: list[Reason], request: Request, shelf: Shelf, wording: ReasonSettings) -> list[Reason]:
    """What goes with one product is asked as if it were in the cart, where it need not be."""
    item = shelf.find(request.item)
    if item < 0 or item in shelf.known(request.cart):
        return said
    text = wording.templates_for(request.context)["because_noticed"].format(source=shelf.titles[item])
    return [
        replace(each, text=text, template="because_noticed")
        if each.template == "because_carted" and each.item_id == shelf.ids[item]
        else each
        for each in said
    ]


def _discreet(said: list[Reason], shelf: Shelf, templates: Mapping[str, str]) -> list[Reason]:
    """A browser must not learn the title of an unpublished product by guessing its id."""
    return [
        plain_reason("suggested", templates)
        if each.item_id and each.template != "because_bought" and not shelf.offered[shelf.find(each.item_id)]
        else each
        for each in said
    ]


def answers_of(
    pipeline: Pipeline, requests: Sequence[Request], wording: ReasonSettings
) -> list[Recommendations]:
    lists = lists_of(pipeline, requests)
    ids, titles = pipeline.rules.shelf.ids, pipeline.rules.shelf.titles
    ends, answers = lists.asked.history.offsets.tolist(), []
    explained = reasons_of(pipeline, lists, wording, [request.context for request in requests])
    for row, (request, (said, slots)) in enumerate(zip(requests, explained, strict=True)):
        stranger = ends[row] == ends[row + 1] and pipeline.kind in _NOTHING_KNOWN
        if stranger and lists.leads is not None and len(lists.leads[row]):
            stranger = bool(lists.filled[row].all())
        earlier = shown_before(request.cursor)
        # A boost shows in a score, and would tell a browser each product's margin.
        scores = (
            lists.scores[row].tolist()
            if request.trusted
            else [1 / (len(earlier) + at + 1) for at in range(len(said))]
        )
        if pipeline.kind == "cart" and request.item is not None:
            said = _not_carted(said, request, pipeline.rules.shelf, wording)
        if not request.trusted:
            said = _discreet(said, pipeline.rules.shelf, wording.templates_for(request.context))
        items = [
            Recommendation(
                ids[item],
                titles[item],
                score,
                reason,
                reason.kind == "sponsored",
                placed_by == "fallback" or (stranger and claim is None),
                placed_by,
                moved_by,
            )
            for item, score, reason, (placed_by, moved_by, claim) in zip(
                lists.items[row].tolist(), scores, said, slots, strict=False
            )
        ]
        notes = []
        if request.opted_out and pipeline.kind not in ("similar", "cart"):
            notes.append(_OPTED_OUT)
        elif stranger:
            notes.append(_NOTHING_KNOWN[pipeline.kind])
        if len(items) < request.n:
            notes.append(f"Only {len(items)} of the {request.n} products asked for are eligible.")
        if lists.layouts[row].caps and any("cap_gave_way" in item.moved_by for item in items):
            notes.append(_GAVE_WAY)
        ranked = next((placed_by for placed_by, _, claim in slots if claim is None), None)
        cursor = cursor_after(earlier + [item.item_id for item in items]) if lists.more[row] else None
        fallback = stranger or ranked == "fallback"
        answers.append(
            Recommendations(pipeline.placement, items, fallback, tuple(notes), cursor, request.trusted)
        )
    return answers
