"""What to paste into the shop, and its events as they arrive."""

import json
from shlex import quote
from typing import Any

from fastapi import APIRouter, Request, Response

from endcap.console import widget
from endcap.console.views.products import bestsellers, product
from endcap.console.views.site import Site
from endcap.console.web.calls import Call, TheCall, address
from endcap.console.web.routing import page_router
from endcap.console.web.sessions import SESSION
from endcap.errors import ConfigError
from endcap.service.access import TheService
from endcap.service.errors import Refusal
from endcap.service.routes.lists import ListRequest

router = page_router("install")
# The widget calls the address that it came from. From here, its list is not logged as a shopper's.
sample = APIRouter(prefix=address("install"), include_in_schema=False)
sample.include_router(widget.router)

_EVENTS_SHOWN = 12
_LOOKING_BACK = 500  # positions of the log, which also holds changes to products and rules
_COLUMNS = ("received", "event", "item_id", "query", "user_id", "trusted", "recommendation_id")
_PRODUCTS_CHECKED = 50  # bestsellers, for what the cards will lack
_OWN_PICTURES = "/pictures/"  # the demo's drawings, which this service has


@router.get("")
def install(call: TheCall) -> Response:
    return _page(call, Site.of(call.shop))


@router.post("")
def describe_site(call: TheCall) -> Response:
    site = Site(*map(call.text, Site._fields))
    try:
        site.save(call.shop, call.author)
    except ConfigError as error:
        return _page(call, site, str(error))
    return call.go(address("install"), "Saved. Paste the snippet again, since it has changed.")


def _page(call: Call, entered: Site, problem: str | None = None) -> Response:
    shelf, site = call.shop.engine.shelf, Site.of(call.shop)
    origin, key = str(call.request.base_url).rstrip("/"), call.service.keys.current("public")
    checked = [each.id for each in bestsellers(shelf, shelf.offered, _PRODUCTS_CHECKED)]
    item = next(iter(checked), "PRODUCT_ID")
    pictures = [address for each in checked if (address := shelf.value("image_url", shelf.find(each)))]
    relative = [each for each in pictures if not each.lower().startswith(("http://", "https://", "//"))]
    if not site.pictures and relative and all(each.startswith(_OWN_PICTURES) for each in relative):
        site = site._replace(pictures=origin)
    has_links = any(shelf.value("url", shelf.find(each)) for each in checked)
    url, header = quote(f"{origin}/v1/recommend"), quote(f"Authorization: Bearer {key}")
    return call.render(
        "install.html",
        422 if problem else 200,
        site=site,
        entered=entered,
        problem=problem,
        item=item,
        lacks={
            "currency": not call.currency,
            "link": not (site.link or has_links),
            "pictures": bool(relative) and not site.pictures,
        },
        has_pictures=bool(pictures),
        widget=site.snippet(origin, key, item),
        curl=f"curl {url} \\\n  -H {header} \\\n  -d {quote(json.dumps({'item_id': item, 'n': 4}))}",
        sites=call.service.settings.cors_origins,
        events=_latest(call),
    )


@sample.post("/v1/recommend")
def sample_list(body: ListRequest, request: Request, service: TheService) -> dict[str, Any]:
    if not SESSION.read(request):
        raise Refusal(403, "Sign in to the console first.")
    return service.shop.recommend(**body.asked(service, trusted=False)).to_dict()


@sample.post("/v1/events")
def ignore_sample_events() -> dict[str, Any]:
    return {"rejected": []}


@router.get("/events")
def events(call: TheCall) -> Response:
    return call.render("parts/events.html", events=_latest(call))


def _latest(call: Call) -> list[dict[str, Any]]:
    store, shelf = call.shop.store, call.shop.engine.shelf
    rows = store.events(after=max(store.head().position - _LOOKING_BACK, 0), columns=_COLUMNS)
    return [
        row | {"product": row["item_id"] and product(shelf, row["item_id"])}
        for row in rows.tail(_EVENTS_SHOWN).reverse().to_dicts()
    ]
