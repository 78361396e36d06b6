"""What is stored of each product, where it came from, why it is or is not on sale, and where it is shown."""

import numpy as np
from fastapi import Response

from endcap.catalogue.offers import Availability
from endcap.console.views.exposure import DAYS, exposure_of, rules_on
from endcap.console.views.products import bestsellers, find_products, product_at
from endcap.console.web.calls import TheCall
from endcap.console.web.routing import page_router

router = page_router("products")

_ROWS = 50
STATES = {
    "on_sale": "On sale",
    "search_only": "Only in search",
    "stopped_selling": "Stopped selling",
    "sold_out": "Sold out",
    "unpriced": "No price",
    "not_in_market": "Not sold here",
    "nameless": "No title",
    "switched_off": "Marked unavailable",
    "hidden": "Hidden",
    "draft": "Draft",
    "archived": "Archived",
    "deleted": "Deleted",
    "left_out": "Not in the newest list",
    "unlisted": "Only in orders",
    "not_a_product": "Postage or a fee",
    "not_yet": "Not in the shop yet",
    "unused": "Merged or undone",
}


@router.get("")
def list_products(call: TheCall) -> Response:
    shelf, text, state = call.shop.engine.shelf, call.text("text")[:200], call.text("state")
    with shelf.in_market(call.text("market") or None):
        states = shelf.assortment.availabilities
        counts = np.bincount(states, minlength=len(Availability))
        among = states == Availability[state.upper()] if state in STATES else states != Availability.UNUSED
        found = find_products(shelf, text, _ROWS + 1, among) if text else bestsellers(shelf, among, _ROWS + 1)
        rows = [(each, shelf.assortment.availability(shelf.find(each.id)).name.lower()) for each in found]
    return call.render(
        "products.html",
        rows=rows[:_ROWS],
        has_more=len(rows) > _ROWS,
        counts={each.name.lower(): int(counts[each]) for each in Availability if counts[each]},
        states=STATES,
        text=text,
        state=state,
        market=call.text("market"),
        markets=shelf.catalogue.markets,
        waiting=list(shelf.catalogue.unmatched_deletions()),
    )


@router.get("/view")
def show_product(call: TheCall) -> Response:
    engine, market = call.shop.engine, call.text("market") or None
    record = call.shop.item(call.text("id"), market)
    with engine.shelf.in_market(market):
        item = engine.shelf.find(record.item_id)
        card, rules = product_at(engine.shelf, item), rules_on(engine, item)
    return call.render("product.html", record=record, product=card, rules=rules, states=STATES)


@router.get("/shown")
def show_exposure(call: TheCall) -> Response:
    """Apart from the page, since a long log takes a moment to read."""
    record = call.shop.item(call.text("id"))
    return call.render("parts/exposure.html", rows=exposure_of(call.shop, record), days=DAYS)
