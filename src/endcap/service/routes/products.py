"""What a product's card shows, beyond the title that a list gives."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from endcap.engine.requests import MAX_PUBLIC_N
from endcap.service.access import TheService, Trusted, public_router
from endcap.service.schemas import Id, RequestBody

router = public_router("Lists", busy=True)

_DETAILS = ("price", "currency", "brand", "category", "description", "image_url", "url")


class ProductsRequest(RequestBody):
    item_ids: Annotated[list[Id], Field(max_length=MAX_PUBLIC_N)]
    market: Id | None = None


class ProductCard(BaseModel):
    item_id: str
    title: str
    price: float | None
    currency: str | None
    brand: str | None
    category: str | None
    description: str | None
    image_url: str | None
    url: str | None


class ProductsResponse(BaseModel):
    items: list[ProductCard]


@router.post("/products", response_model=ProductsResponse)
async def product_cards(body: ProductsRequest, service: TheService, trusted: Trusted) -> dict[str, Any]:
    """Prices, pictures and links. The public key gets only products on sale, since another may be a draft."""
    shelf = service.shop.engine.shelf
    with shelf.in_market(body.market):
        cards = [
            {"item_id": shelf.ids[item], "title": shelf.titles[item]}
            | {name: shelf.value(name, item) for name in _DETAILS}
            for item in shelf.known(body.item_ids)
            if trusted or shelf.offered[item] or shelf.assortment.searchable[item]
        ]
    return {"items": cards}
