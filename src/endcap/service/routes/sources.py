"""Where browsers' events come from, and dropping a burst."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field, PositiveFloat

from endcap.service.access import TheShop, secret_router
from endcap.service.limits import MAX_BATCH
from endcap.service.schemas import Ids, RequestBody

router = secret_router("Events")


class TrafficCounts(BaseModel):
    events: int
    visitors: int
    first_at: float = Field(description="In seconds since 1970, like `last_at`.")
    last_at: float


class SourceTraffic(TrafficCounts):
    source: str = Field(description="A short keyed hash of the network's address.")
    top_item: str | None
    is_crowd: bool = Field(description="It had so many visitors on some day that they counted for nothing.")


class ProductTraffic(TrafficCounts):
    item_id: str
    sources: int


class SourcesResponse(BaseModel):
    events: int
    sources: list[SourceTraffic]
    products: list[ProductTraffic]
    warnings: list[str]


class DropRequest(RequestBody):
    sources: Ids = Field(default=[])
    items: Ids = Field(default=[])
    hours: PositiveFloat = 24


class DropResponse(BaseModel):
    dropped: int


@router.get("/sources")
def list_sources(
    shop: TheShop,
    hours: Annotated[float, Query(gt=0, allow_inf_nan=False)] = 24,
    n: Annotated[int, Query(ge=1, le=MAX_BATCH)] = 10,
) -> SourcesResponse:
    """The networks that have sent the most events with the public key, and the products that got the most."""
    return SourcesResponse(**shop.sources.report(hours, n))


@router.post("/sources/drop")
def drop_burst(body: DropRequest, shop: TheShop) -> DropResponse:
    """Delete for good what browsers sent from these sources, about these products, or both."""
    return DropResponse(dropped=shop.sources.drop(body.sources, body.items, body.hours))
