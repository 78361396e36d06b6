"""Requests in the shop's own ids, made into the queries and exclusions that a pipeline takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from endcap.data.events import DISMISS
from endcap.data.placements import RARE_REPEATS, Excludes, Exclusion, Policy, Seeds
from endcap.data.queries import Visit
from endcap.data.ragged import Ragged
from endcap.engine.pipeline import Pipeline, QueryBatch, RankedLists, Trace
from endcap.engine.requests import MAX_ITEMS, MAX_PUBLIC_N, Request, shown_before
from endcap.merchandising.cold_items import MOST_SEEDS
from endcap.merchandising.shelf import Shelf

_CROWDING_SLOTS = 200  # beyond it, earlier pages are only left out, so that a late page costs no more


def lists_of(pipeline: Pipeline, requests: Sequence[Request], trace: Trace | None = None) -> RankedLists:
    """Run a pipeline for requests that agree in their length."""
    policy = pipeline.policy
    return pipeline.run(
        indexed(pipeline.shelf, policy, requests), length_of(policy, requests[0]), trace=trace
    )


def length_of(policy: Policy, request: Request) -> int:
    """Return the most products that a request's list may hold."""
    if request.has_n or not policy.lists_all or request.group_by:
        return int(request.n)
    return MAX_ITEMS if request.trusted or request.items is not None else MAX_PUBLIC_N


def market_of(shelf: Shelf, request: Request) -> str | None:
    """Return the market that a request names, or else the language of the translation that it asks about."""
    if request.market is not None:
        return request.market
    anchor = request.item or (request.cart[-1] if len(request.cart) else None)
    return None if anchor is None else shelf.catalogue.market_of(anchor)


def indexed(shelf: Shelf, policy: Policy, requests: Sequence[Request]) -> QueryBatch:
    """Turn requests into a batch of indices."""
    requests = [request if request.trusted else _without_drafts(shelf, request) for request in requests]
    if policy.is_listing:
        requests = [_as_cold_user(request) if request.held_out else request for request in requests]
    visits, seeds = [_as_visit(request, policy) for request in requests], None
    if shelf.cold_items:
        latest = [_seeds(shelf, policy, visit) for visit in visits]
        seeds = Ragged.of(latest)
        if policy.seeds is Seeds.CART:
            visits = [_with_stand_ins(shelf, visit, cart) for visit, cart in zip(visits, latest, strict=True)]
    batch = QueryBatch(shelf.queries(visits), requests, seeds=seeds, visits=visits)
    excluded = []
    if not policy.is_listing and any(request.opted_out for request in requests):
        excluded.append((Exclusion.DISMISSED, Ragged.of([_dismissed(shelf, each) for each in requests])))
    if any(request.cursor for request in requests):
        pages = [shown_before(request.cursor) for request in requests]
        shown = [shelf.known(ids) for ids in pages]
        batch.offsets = [len(ids) for ids in pages]
        batch.earlier = Ragged.of([items if len(items) <= _CROWDING_SLOTS else [] for items in shown])
        long_past = Ragged.of([items if len(items) > _CROWDING_SLOTS else [] for items in shown])
        excluded.append((Exclusion.EARLIER_PAGE, long_past))
    if any(request.exclude for request in requests):
        excluded.append((Exclusion.REQUESTED, Ragged.of([shelf.known(each.exclude) for each in requests])))
    if not policy.is_listing and len(shelf) > shelf.data.n_items:
        by_row = [_cold_exclusions(shelf, policy, request) for request in requests]
        excluded += [(cause, Ragged.of([row[cause] for row in by_row])) for cause in by_row[0]]
    batch.excluded = excluded
    return batch


def _without_drafts(shelf: Shelf, request: Request) -> Request:
    """To a browser that guesses its id, an unpublished product is one that does not exist."""
    named = {request.item, *request.cart, *request.viewed, *[each.item for each in request.events]}
    drafts = {name for name in named if (item := shelf.find(name)) >= 0 and shelf.may_be_a_draft(item)}
    if not drafts:
        return request
    return replace(
        request,
        item="" if request.item in drafts else request.item,
        cart=["" if name in drafts else name for name in request.cart],
        viewed=["" if name in drafts else name for name in request.viewed],
        events=[each for each in request.events if each.item not in drafts or each.kind == "purchase"],
    )


def _as_cold_user(request: Request) -> Request:
    """A shopper who is held out of a listing gets the plain order. Rules about who they are still hold."""
    blank: dict[str, Any] = {"events": (), "cart": (), "dismissed_brands": (), "dismissed_categories": ()}
    return replace(request, held_out=False, opted_out=True, item=None, **blank)


def _as_visit(request: Request, policy: Policy) -> Request:
    """Put the product asked about where this kind of placement looks for it."""
    viewed, cart = request.viewed, request.cart
    if policy.seeds is Seeds.ITEM:
        viewed = viewed[-1:] if request.item is None else [request.item]
    elif request.item is not None and policy.seeds is Seeds.CART:
        cart = [*cart, request.item]
    elif request.item is not None:
        viewed = [*(() if request.opted_out else viewed), request.item]
    elif request.opted_out:
        viewed = ()
    if request.opted_out:
        return Request(cart=cart, viewed=viewed, text=request.text, context=request.context)
    if viewed is request.viewed and cart is request.cart:
        return request
    steered = request.copy()
    steered.cart, steered.viewed = cart, viewed
    return steered


def _dismissed(shelf: Shelf, request: Request) -> list[int]:
    """Dismissals hold for someone who has opted out, though their query has no history."""
    if not request.opted_out:
        return []
    history = shelf.queries([request]).history
    return history.items[history.kinds == DISMISS].tolist()


def _seeds(shelf: Shelf, policy: Policy, visit: Visit) -> list[int]:
    """Return the products that a list is about, or the latest that the visit showed interest in, latest first."""
    if policy.is_about_products:
        return shelf.known(visit.viewed if policy.seeds is Seeds.ITEM else visit.cart)[::-1]
    if not policy.predicts_next:
        return []
    weights, events = shelf.data.settings.weights, visit.events[-2 * MOST_SEEDS :]
    names = [each.item for each in events if weights.get(each.kind) and each.kind != "rating"]
    names += [*visit.viewed[-MOST_SEEDS:], *visit.cart[-MOST_SEEDS:]]
    return shelf.known(list(dict.fromkeys(reversed(names)))[:MOST_SEEDS])


def _with_stand_ins(shelf: Shelf, visit: Request, cart: list[int]) -> Request:
    """What goes with a new product is taken from the known one that is most like it."""
    stand_ins = [shelf.ids[item] for item in map(shelf.cold_items.stand_in, cart) if item >= 0]
    return replace(visit, cart=[*visit.cart, *stand_ins]) if stand_ins else visit


def _cold_exclusions(shelf: Shelf, policy: Policy, request: Request) -> dict[Exclusion, list[int]]:
    """A query has no place for a product added since training, so `exclusions` cannot see it."""

    def had(*kinds: str) -> list[str]:
        return [each.item for each in request.events if each.kind in kinds]

    names = {
        Exclusion.DISMISSED: had("dismiss"),
        Exclusion.CART: request.cart,
        Exclusion.SEED: [request.item, *(request.viewed if policy.excludes is Excludes.SEEDS else ())],
        Exclusion.REFUSED: had("return"),
    }
    if policy.excludes is Excludes.KNOWN:
        names[Exclusion.KNOWN] = [*(each.item for each in request.events), *request.viewed]
    elif policy.excludes is Excludes.OWNED and shelf.data.repeat_rate < RARE_REPEATS:
        names[Exclusion.OWNED] = had("purchase", "rating")
    trained = shelf.data.n_items
    return {cause: [item for item in shelf.known(ids) if item >= trained] for cause, ids in names.items()}
