"""The shop's own server: it renders pages, signs its shopper's id and reports orders, as any shop's would."""

from functools import cache
from secrets import token_hex
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader
from pydantic import Field

from endcap.service.access import TheShop
from endcap.service.errors import Refusal
from endcap.service.limits import MAX_PUBLIC_BATCH
from endcap.service.schemas import Id, RequestBody
from endcap.simulation.storefront.shoppers import Sample

router = APIRouter(include_in_schema=False)

_PAGES = {"/": "home"} | {
    f"/{name}": name for name in ("product", "category", "search", "cart", "picks", "privacy")
}
_COOKIE = "endcap_demo_shopper"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' https:; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


class Signage(NamedTuple):
    name: str
    notice: str
    currency: str


class Order(RequestBody):
    visitor_id: Annotated[Id, Field(min_length=1)] | None = None  # none without consent
    lines: Annotated[dict[Id, Annotated[int, Field(ge=1, le=99)]], Field(max_length=MAX_PUBLIC_BATCH)]


async def _page(request: Request) -> Response:
    state, shopper, page = request.app.state, _shopper(request), _PAGES[request.scope["route"].path]
    text = (
        _templates()
        .get_template(f"{page}.html")
        .render(
            **state.signage._asdict(),
            page=page,
            asked=dict(request.query_params),
            shoppers=state.samples,
            shopper=shopper,
            key=state.service.keys.current("public"),
            token=shopper and state.service.keys.sign(shopper.id),
        )
    )
    return HTMLResponse(text, headers=_HEADERS)


for _path in _PAGES:
    router.add_api_route(_path, _page)


@router.post("/shopper")
async def switch_shopper(request: Request, name: Annotated[str, Form(alias="id")] = "") -> Response:
    response = RedirectResponse("/", 303)
    known = any(each.id == name for each in request.app.state.samples)
    response.set_cookie(_COOKIE, name if known else "", httponly=True)
    return response


@router.post("/order", status_code=204)
def place_order(request: Request, order: Order, shop: TheShop) -> None:
    shelf, shopper = shop.engine.shelf, _shopper(request)
    who = {"user_id": shopper.id} if shopper else {"visitor_id": order.visitor_id or f"guest-{token_hex(8)}"}
    shared = who | {"event": "purchase", "order_id": f"demo-{token_hex(8)}", "simulated": True}
    items = {name: shelf.find(name) for name in order.lines}
    if any(item < 0 or not shelf.offered[item] for item in items.values()):
        raise Refusal(409, "A product in the cart is no longer on sale. Reload the page.")
    lines = [
        shared | {"item_id": name, "quantity": order.lines[name], "price": shelf.value("price", item)}
        for name, item in items.items()
    ]
    if rejected := shop.record(lines).rejected:
        raise Refusal(422, rejected[0][1])


def _shopper(request: Request) -> Sample | None:
    return next((each for each in request.app.state.samples if each.id == request.cookies.get(_COOKIE)), None)


@cache
def _templates() -> Environment:
    return Environment(loader=PackageLoader("endcap.simulation.storefront"), autoescape=True)
