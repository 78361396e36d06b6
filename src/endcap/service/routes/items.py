"""Changes to the catalogue."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from endcap.service.access import TheShop, secret_router
from endcap.service.limits import MAX_BATCH
from endcap.service.schemas import AS_GIVEN, RequestBody

router = secret_router("Catalogue")


class ItemPatch(BaseModel):
    """Only the fields that are sent change, and null blanks one. Any other field is kept as an attribute."""

    model_config = ConfigDict(
        extra="allow", json_schema_extra={"examples": [{"item_id": "P001", "stock": 0}]}
    )

    item_id: str = Field(
        description="A product's id, or a variant's id or SKU. An unknown one is a new product."
    )
    variant_id: str | None = Field(
        default=None, description="With it, price, stock and availability are that variant's."
    )
    title: str | None = None
    description: str | None = None
    category: str | None = None
    brand: str | None = None
    tags: list[str] | None = None
    price: float | None = None
    cost: float | None = None
    stock: float | None = None
    available: bool | None = None
    group_id: str | None = None
    created_at: datetime | None = None
    image_url: str | None = None
    url: str | None = None


class ItemsRequest(RequestBody):
    items: Annotated[list[Annotated[ItemPatch, *AS_GIVEN]], Field(max_length=MAX_BATCH)]


class ItemsResponse(BaseModel):
    updated: int


@router.patch("/items")
def update_items(body: ItemsRequest, shop: TheShop) -> ItemsResponse:
    """Set stock, prices or any other column, or add products. If one is wrong, none is changed."""
    changes: list[Any] = body.items
    return ItemsResponse(updated=shop.update_items(changes))
