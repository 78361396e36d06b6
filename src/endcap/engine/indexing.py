"""Requests in the shop's own ids, made into the queries and exclusions that the pipeline takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from endcap.catalogue.new_products import LEADS
from endcap.catalogue.shelf import Shelf
from endcap.data.events import DISMISS
from endcap.data.placements import RARE_REPEATS
from endcap.data.queries import Queries, Visit
from endcap.data.ragged import Ragged
from endcap.engine.cursors import shown_before
from endcap.engine.pipeline import Pipeline, RankedLists
from endcap.engine.requests import Request

_REMEMBERED = 200  # beyond it, earlier pages are only left out, so that a late page costs no more


class Indexed(NamedTuple):
    queries: Queries
    excluded: Ragged | None
    seen: Ragged | None
    shown: list[int] | None
    leads: Ragged | None = None


def indexed(shelf: Shelf, kind: str, requests: Sequence[Request]) -> Indexed:
    requests = [request if request.trusted else _without_drafts(shelf, request) for request in requests]
    visits, leads = [_as_visit(request, kind) for request in requests], None
    if shelf.newcomers:
        rows = [_leads(shelf, kind, visit) for visit in visits]
        leads = Ragged.of(rows)
        if kind == "cart":
            visits = [_with_stand_ins(shelf, visit, row) for visit, row in zip(visits, rows, strict=True)]
    queries = shelf.data.queries(visits)
    grown = len(shelf) > shelf.data.n_items
    added = [_added_and_barred(shelf, kind, request) for request in requests] if grown else []
    if not any(added) and not any(each.exclude or each.cursor or each.opted_out for each in requests):
        return Indexed(queries, None, None, None, leads)
    excluded, seen, shown = [], [], []
    for row, request in enumerate(requests):
        earlier = shown_before(request.cursor)
        items, left_out = shelf.known(earlier), shelf.known(request.exclude)
        if request.opted_out:
            history = shelf.data.queries([request]).history
            left_out += history.items[history.kinds == DISMISS].tolist()
        if grown:
            left_out += added[row]
        excluded.append(left_out + items if len(items) > _REMEMBERED else left_out)
        seen.append([] if len(items) > _REMEMBERED else items)
        shown.append(len(earlier))
    return Indexed(queries, Ragged.of(excluded), Ragged.of(seen), shown, leads)


def lists_of(pipeline: Pipeline, requests: Sequence[Request]) -> RankedLists:
    """The requests agree in `n`."""
    queries, excluded, seen, shown, leads = indexed(pipeline.rules.shelf, pipeline.kind, requests)
    return pipeline.lists(
        queries, int(requests[0].n), excluded, asks=requests, seen=seen, shown=shown, leads=leads
    )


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


def _as_visit(request: Request, kind: str) -> Visit:
    """Put the product asked about where this kind of placement looks for it."""
    viewed, cart = request.viewed, request.cart
    if kind == "similar":
        viewed = viewed[-1:] if request.item is None else [request.item]
    elif request.item is not None and kind == "cart":
        cart = [*cart, request.item]
    elif request.item is not None:
        viewed = [*(() if request.opted_out else viewed), request.item]
    elif request.opted_out:
        viewed = ()
    if request.opted_out:
        return Visit(cart=cart, viewed=viewed, text=request.text, context=request.context)
    if viewed is request.viewed and cart is request.cart:
        return request
    return Visit(
        request.user,
        request.visitor,
        cart,
        viewed,
        request.text,
        request.events,
        request.attributes,
        request.context,
    )


def _leads(shelf: Shelf, kind: str, visit: Visit) -> list[int]:
    """The products that a list is about, or the latest that the visit showed interest in, the latest first."""
    if kind in ("similar", "cart"):
        return shelf.known(visit.viewed if kind == "similar" else visit.cart)[::-1]
    if kind not in ("home", "discover"):
        return []
    weights, events = shelf.data.settings.weights, visit.events[-2 * LEADS :]
    names = [each.item for each in events if weights.get(each.kind) and each.kind != "rating"]
    names += [*visit.viewed[-LEADS:], *visit.cart[-LEADS:]]
    return shelf.known(list(dict.fromkeys(reversed(names)))[:LEADS])


def _with_stand_ins(shelf: Shelf, visit: Visit, cart: list[int]) -> Visit:
    """What goes with a new product is taken from the known one that is most like it."""
    stand_ins = [shelf.ids[item] for item in map(shelf.newcomers.stand_in, cart) if item >= 0]
    return replace(visit, cart=[*visit.cart, *stand_ins]) if stand_ins else visit


def _added_and_barred(shelf: Shelf, kind: str, request: Request) -> list[int]:
    """A query has no place for a product added since training, so `excluded_items` cannot see it."""
    against = ["dismiss", "return"]
    if kind == "home" and shelf.data.repeat_rate < RARE_REPEATS:
        against += ["purchase", "rating"]
    names = [*request.cart, request.item]
    names += [each.item for each in request.events if kind == "discover" or each.kind in against]
    if kind in ("discover", "similar"):
        names += request.viewed
    return [item for item in shelf.known(names) if item >= shelf.data.n_items]
