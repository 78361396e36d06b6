"""What `endcap serve` runs: the API, and the console beside it."""

from os import PathLike

from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse
from starlette.staticfiles import StaticFiles

from endcap.console import widget
from endcap.console.pages import (
    connect,
    experiments,
    install,
    models,
    overview,
    preview,
    products,
    rules,
    search,
    sign_in,
    start,
)
from endcap.console.uploads.files import Upload
from endcap.console.web.calls import TheCall
from endcap.console.web.routing import page_router
from endcap.console.web.sessions import ROOT
from endcap.console.web.templating import templates
from endcap.service.app import create_app
from endcap.service.errors import Refusal
from endcap.service.settings import ServiceSettings
from endcap.shop.shop import Shop
from endcap.simulation.storefront import pictures
from endcap.throttling import RateLimiter

_PAGES = (sign_in, start, connect, overview, preview, products, rules, search, experiments, models, install)
_SIGN_INS_A_SECOND, _SIGN_INS_AT_ONCE = 0.5, 30

_elsewhere = page_router()


def make_app(shop: Shop | str | PathLike[str], settings: ServiceSettings | None = None) -> FastAPI:
    """As `create_app`. It leaves `/` free."""
    app = create_app(shop, settings)
    app.state.sign_ins = RateLimiter(_SIGN_INS_A_SECOND, _SIGN_INS_AT_ONCE)
    app.state.figures = {}
    app.state.traffic = None  # the demo has simulated shoppers
    app.mount(f"{ROOT}/static", StaticFiles(packages=[("endcap.console", "static")]))
    app.add_api_route(f"{ROOT}/charts.css", _chart_styles, include_in_schema=False)
    for router in (
        *(page.router for page in _PAGES),
        install.sample,
        _elsewhere,
        widget.router,
        pictures.router,
    ):
        app.include_router(router)
    Upload(app.state.service.folder).expire()
    return app


def make_served_app(shop: Shop | str | PathLike[str]) -> FastAPI:
    """With the console as its front door."""
    app = make_app(shop)
    app.add_api_route("/", lambda: RedirectResponse(ROOT), include_in_schema=False)
    return app


def _chart_styles() -> Response:
    styles = templates().get_template("charts.css").render()
    return Response(styles, media_type="text/css", headers={"Cache-Control": "max-age=3600"})


@_elsewhere.get("/{rest:path}")
def _no_such_page(call: TheCall, rest: str) -> Response:
    if not rest:
        return call.go(ROOT)
    raise Refusal(404, "The console has no such page.")
