"""For load balancers and for Prometheus."""

import time

from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field

from endcap.people.ledger import Ledger
from endcap.people.sources import LOW_DISK, ONE_SOURCE
from endcap.platforms.sync.state import SyncState, are_webhooks_quiet
from endcap.service.access import METRICS_PATH, TheService, TheShop, api_router, secret_router
from endcap.service.errors import documented
from endcap.service.metrics import Gauges
from endcap.shop.shop import Shop

probes, monitoring = api_router("Health"), secret_router("Health", prefix="")


class HealthResponse(BaseModel):
    status: str = "ok"


class ReadyResponse(BaseModel):
    status: str = "ready"
    model_version: str
    store: str = Field(description="`ok`, or `unavailable`: lists are still served, and events get 503.")


@probes.get("/healthz")
async def healthz() -> HealthResponse:
    """The process answers."""
    return HealthResponse()


@probes.get("/readyz", responses=documented(503))
async def readyz(shop: TheShop) -> ReadyResponse:
    """A model is loaded and warm."""
    return ReadyResponse(
        model_version=shop.version, store="unavailable" if shop.health().store_error else "ok"
    )


@monitoring.get(METRICS_PATH, response_class=PlainTextResponse)
def metrics(service: TheService) -> Response:
    """Prometheus metrics, summed over the workers."""
    gauges = {"endcap_ready": ("1 once a model is being served.", service.is_ready)}
    report = service.metrics.report({**gauges, **(_of_shop(service.shop) if service.is_ready else {})})
    return Response(report, media_type=CONTENT_TYPE_LATEST)


def _of_shop(shop: Shop) -> Gauges:
    health, sync = shop.health(), SyncState.of(shop.folder)

    def age(moment: float | None) -> float | None:
        return time.time() - moment if moment else None

    return {
        "endcap_model_age_seconds": ("Since the serving model was trained.", age(health.trained_at)),
        "endcap_last_event_age_seconds": ("Since the last event arrived.", age(health.last_event_at)),
        "endcap_sync_age_seconds": (
            "Since the last sync that worked.",
            age(sync.synced_at) if sync.is_on else None,
        ),
        "endcap_webhooks_quiet": (
            "1 while orders change and no webhook comes.",
            are_webhooks_quiet(shop.folder, sync),
        ),
        "endcap_store_up": ("0 while the store fails.", not health.store_error),
        "endcap_model_load_failed": ("1 while a newer model cannot be loaded.", bool(health.model_error)),
        "endcap_one_source": (
            "1 while nearly all visitors share one address.",
            ONE_SOURCE in health.warnings,
        ),
        "endcap_disk_low": (
            "1 while browsing is refused to keep room for orders.",
            LOW_DISK in health.warnings,
        ),
        "endcap_erasures_pending": (
            "1 until every erasure is finished.",
            bool(Ledger.of(shop.folder).pending),
        ),
        "endcap_unlogged_lists": ("Lists that this worker served and could not log.", health.lists_dropped),
    }
