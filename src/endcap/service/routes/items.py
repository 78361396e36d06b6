"""Reading a product, and changing the catalogue."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field

from endcap.catalogue.description import ProductRecord
from endcap.service.access import TheShop, secret_router
from endcap.service.errors import documented
from endcap.service.limits import MAX_BATCH, MAX_ID_LENGTH
from endcap.service.schemas import AS_GIVEN, NO_NUL, Id, RequestBody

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
    sku: str | None = Field(default=None, description="The same, for a variant that is known by its SKU.")
    market: str | None = Field(default=None, description="With it, the values hold in that market alone.")
    title: str | None = None
    description: str | None = None
    category: str | list[str] | None = None
    brand: str | None = None
    tags: list[str] | None = None
    price: float | None = None
    sale_price: float | None = None
    sale_starts: datetime | None = None
    sale_ends: datetime | None = None
    currency: str | None = None
    cost: float | None = None
    stock: float | None = None
    available: bool | None = None
    status: str | None = Field(default=None, description="`active`, `draft`, `archived` or `deleted`.")
    visibility: str | None = Field(default=None, description="`visible`, `catalog`, `search` or `hidden`.")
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


@router.get("/items/{item_id:path}", responses=documented(404))
def read_item(
    item_id: Annotated[str, Path(max_length=MAX_ID_LENGTH, pattern=NO_NUL)],
    shop: TheShop,
    market: Id | None = None,
) -> ProductRecord:
    """What is stored of a product, where each value came from, and why it is or is not on sale."""
    return shop.item(item_id, market)
