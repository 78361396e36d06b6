"""The exports in the shop's history."""

from typing import Literal

from pydantic import BaseModel, Field

from endcap.history.history import History
from endcap.service.access import TheService, TheShop, secret_router
from endcap.service.errors import documented
from endcap.service.routes.models import RetrainingResponse, started

router = secret_router("Imports")


class ImportResponse(BaseModel):
    id: str
    state: Literal["active", "replaced", "undone"]
    imported_at: float = Field(description="Seconds since 1970, as is `as_of`.")
    as_of: float = Field(description="When the export was made.")
    sources: list[str]
    replaces: bool = Field(description="It took the place of all the imports before it.")
    new: int = Field(description="Rows that the history lacked.")
    known: int = Field(description="Rows that it had already.")
    changed: int = Field(description="Rows that the export edited, removed from their order or cancelled.")
    can_undo: bool


class UndoneImportResponse(ImportResponse):
    retraining: RetrainingResponse


@router.get("/imports")
def list_imports(shop: TheShop) -> list[ImportResponse]:
    """Every import, oldest first."""
    return [ImportResponse(**each.to_dict()) for each in History(shop.folder).imports()]


@router.post("/imports/{import_id}/undo", responses=documented(404, 409))
def undo_import(import_id: str, service: TheService, shop: TheShop) -> UndoneImportResponse:
    """Take an import out of the history, and bring back what it replaced.

    Reports follow at once. Lists follow once the retraining that this starts has ended: see `GET /v1/models`.
    """
    undone = History(shop.folder).undo(import_id)
    return UndoneImportResponse(**undone.to_dict(), retraining=started(shop.folder, service.retrain))
