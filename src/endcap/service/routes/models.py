"""Model versions, retraining and rollback."""

import time
from collections.abc import Callable
from subprocess import Popen
from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field

from endcap.errors import ConflictError
from endcap.service.access import TheService, TheShop, secret_router
from endcap.service.errors import Refusal, documented, json_response
from endcap.service.schemas import Id, RequestBody
from endcap.shop.lifecycle import automatic_updates, status, versions
from endcap.shop.lifecycle.rollback import rollback
from endcap.shop.redis.publishing import republish
from endcap.store.folder import Folder

router = secret_router("Models")

_STARTING_SECONDS = 20


class RetrainingResponse(BaseModel):
    state: str = Field(description="never, running, switched, held back, failed or interrupted.")
    activity: str | None = None
    started_at: float | None = Field(default=None, description="Seconds since 1970, as are the other times.")
    finished_at: float | None = None
    version: str | None = None
    reasons: list[str] = Field(default=[], description="Why the new model was held back, or why it failed.")


class UpdatesResponse(BaseModel):
    state: str = Field(
        description="Of the last automatic one: never, running, switched, skipped, held back or failed."
    )
    started_at: float
    finished_at: float | None
    version: str | None
    recounted: str | None = Field(description="Why it read the whole history.")
    reason: str | None = Field(description="Why it did not switch.")
    paused: bool = Field(description="A rollback pauses them.")


class ModelsResponse(BaseModel):
    serving: str
    versions: list[dict[str, Any]]
    retraining: RetrainingResponse
    next_retraining_at: float | None
    updates: UpdatesResponse


class RollbackRequest(RequestBody):
    to: Id | None = Field(default=None, description="A kept version; by default, the one before.")


class RollbackResponse(BaseModel):
    serving: str


@router.get("/models", response_model=ModelsResponse)
def list_models(service: TheService, shop: TheShop) -> Response:
    """The kept versions, the one in use, and how the last retraining and update went."""
    return json_response(
        {
            "serving": shop.version,
            "versions": versions.listing(shop.folder.path),
            "retraining": status.read(shop.folder),
            "next_retraining_at": service.nightly.next if service.nightly else None,
            "updates": automatic_updates.status(shop.folder),
        }
    )


@router.post("/models/retrain", status_code=202, responses=documented(409))
def retrain(service: TheService, shop: TheShop) -> RetrainingResponse:
    """Start a retraining in a separate process. `GET /v1/models` follows it."""
    return started(shop.folder, service.retrain)


def started(
    folder: Folder, start: Callable[[], Popen[bytes]], patience: float = _STARTING_SECONDS
) -> RetrainingResponse:
    if (before := status.read(folder))["state"] == "running":
        raise ConflictError("A retraining is already running. Follow it with GET /v1/models.")
    process, deadline = start(), time.monotonic() + patience
    # Until the new process has spoken, a caller would take the last outcome for this one's.
    while status.stored(folder)["started_at"] == before["started_at"]:
        if process.poll() is not None and status.stored(folder)["started_at"] == before["started_at"]:
            raise Refusal(503, "The retraining did not start. retrain.log in the shop's folder says why.")
        if time.monotonic() > deadline:
            return RetrainingResponse.model_validate({"state": "running"})
        time.sleep(0.1)
    return RetrainingResponse(**status.read(folder))


@router.post("/models/rollback", responses=documented(404, 409))
def roll_back(shop: TheShop, body: RollbackRequest | None = None) -> RollbackResponse:
    """Serve an earlier version. Other workers follow within seconds, and no request is dropped."""
    version = rollback(shop.folder.path, body.to if body else None, shop.database_url)
    shop.refresh()
    republish(shop.folder, shop.database_url)
    return RollbackResponse(serving=version)
