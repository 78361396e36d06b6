"""What `endcap demo` runs: all that `endcap serve` does, and the storefront at `/`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Response
from starlette.concurrency import run_in_threadpool
from starlette.staticfiles import StaticFiles

from endcap.console.app import make_app
from endcap.console.views.site import Site
from endcap.console.web.calls import TheCall, address
from endcap.console.web.routing import page_router
from endcap.simulation.storefront import pages, traffic
from endcap.simulation.storefront.shoppers import make_samples

_MADE_UP = pages.Signage("Larder & Loam", "A made-up shop, with simulated traffic.", "GBP")
_COPY = pages.Signage("Your shop", "A copy of your shop. Nothing done here reaches the real one.", "")

_router = page_router("experiments")


def make_demo_app(path: Path, is_made_up: bool) -> FastAPI:
    """It writes sample shoppers into the folder, and if the shop is made up, simulated traffic too."""
    app = make_app(path)
    app.state.signage = _MADE_UP if is_made_up else _COPY
    app.include_router(pages.router)
    if is_made_up:
        app.include_router(_router)
    app.mount("/storefront", StaticFiles(packages=[("endcap.simulation.storefront", "static")]))
    serving = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with serving(app):
            shop = app.state.service.shop
            await run_in_threadpool(shop.engine.onboarding.items)  # slow the first time, and every page asks
            app.state.samples = await run_in_threadpool(make_samples, shop)
            if is_made_up:
                if not Site.of(shop).currency:
                    Site(currency=_MADE_UP.currency).save(shop, "demo")
                app.state.traffic = traffic.Traffic(shop)
                await run_in_threadpool(app.state.traffic.start)
            yield
            if is_made_up:
                await run_in_threadpool(app.state.traffic.stop)

    app.router.lifespan_context = lifespan
    return app


@_router.post("/replay")
def replay(call: TheCall) -> Response:
    call.request.app.state.traffic.replay(name := call.text("name"), min(call.number("lift"), 100) / 100)
    return call.go(address("experiments/view", name=name))
