"""The table of curated pairs."""

from typing import Annotated

from pydantic import BaseModel, Field

from endcap.merchandising.pairs import MAX_PAIRS, PairKind
from endcap.service.access import TheShop, secret_router
from endcap.service.errors import documented
from endcap.service.routes.merchandising import Author
from endcap.service.schemas import Id, RequestBody

router = secret_router("Pairs")


class CuratedPair(RequestBody):
    item_id: Id
    related_id: Id
    placement: PairKind = "together"


class PairsRequest(RequestBody):
    pairs: Annotated[list[CuratedPair], Field(max_length=MAX_PAIRS)] = Field(
        description="A product's pairs are shown in this order."
    )


class PairsResponse(BaseModel):
    pairs: list[CuratedPair]


class PairsReceipt(BaseModel):
    count: int


@router.get("/pairs")
def list_pairs(shop: TheShop) -> PairsResponse:
    """The pairs that lead `together` and `similar`."""
    return PairsResponse.model_validate({"pairs": shop.pairs.table().to_dicts()})


@router.put("/pairs")
def replace_pairs(body: PairsRequest, shop: TheShop, author: Author = None) -> PairsReceipt:
    """Replace all the pairs, from the next request. On an error, nothing changes."""
    return PairsReceipt(count=shop.pairs.replace([pair.model_dump() for pair in body.pairs], author))


@router.post("/pairs/undo", responses=documented(409))
def undo_pairs(shop: TheShop, author: Author = None) -> PairsReceipt:
    """Go back to the table before."""
    shop.pairs.undo(author)
    return PairsReceipt(count=shop.pairs.table().height)
