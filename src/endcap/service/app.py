"""The HTTP API over one shop folder. More routers can be included in the app that this makes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from os import PathLike

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from endcap.service.errors import refusal_for, response_for
from endcap.service.middleware import ReportingMiddleware
from endcap.service.openapi import give_unique_titles
from endcap.service.routes import (
    audience,
    events,
    experiments,
    health,
    imports,
    items,
    lists,
    merchandising,
    models,
    onboarding,
    pairs,
    people,
    products,
    ratings,
    search,
    sources,
    webhooks,
)
from endcap.service.settings import ServiceSettings
from endcap.service.worker import Service
from endcap.shop.shop import Shop
from endcap.store.folder import Folder

ROUTERS = (
    # Routes are tried in order, so the busiest come first.
    lists.router,
    events.router,
    products.router,
    lists.explaining,
    search.router,
    items.router,
    onboarding.router,
    ratings.router,
    audience.router,
    merchandising.rules,
    merchandising.placements,
    pairs.router,
    experiments.earnings,
    experiments.router,
    people.public,
    people.router,
    sources.router,
    models.router,
    imports.router,
    webhooks.router,
    health.probes,
    health.monitoring,
)
_DESCRIPTION = """\
Product recommendations for one shop. Send a key as `Authorization: Bearer KEY`: the secret key can do
everything, and the public key, for browsers, can ask for lists and send browsing events.
Every error is `{"error": {"code": ..., "message": ...}}`."""


def create_app(shop: Shop | str | PathLike[str], settings: ServiceSettings | None = None) -> FastAPI:
    """Return the app of an open shop, or of a folder, which may have no model yet.

    The app's lifespan starts and closes the shop.
    """
    settings = settings or ServiceSettings.from_environment()
    service = (
        Service(shop.folder, settings, shop) if isinstance(shop, Shop) else Service(Folder(shop), settings)
    )

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await run_in_threadpool(service.start)
        yield
        await run_in_threadpool(service.stop)

    app = FastAPIOffline(
        title="endcap",
        version=version("endcap"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},  # or the page would call out to have itself checked
        redirect_slashes=False,
        # Wherever OpenTelemetry is set up, FastAPI would send it paths and errors, which name customers.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse},
    )
    app.state.service = service
    # Ahead of the manual's routes, and unnested: `include_router` would make every call pass through each router.
    app.router.routes[:0] = [route for router in ROUTERS for route in router.routes]
    give_unique_titles(app)
    app.add_middleware(ReportingMiddleware, metrics=service.metrics, routes=app.router.routes)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=("GET", "POST"),
            allow_headers=("Authorization",),
            expose_headers=("Retry-After",),
            max_age=7200,
        )
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    if (refusal := refusal_for(error)) is None:
        raise error
    return response_for(refusal)
