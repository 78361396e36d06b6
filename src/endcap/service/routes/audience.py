"""Customers ranked for a product."""

from typing import Annotated

from pydantic import BaseModel, Field

from endcap.service.access import TheShop, secret_router
from endcap.service.errors import documented
from endcap.service.schemas import Id, RequestBody

router = secret_router("Audiences")

_MAX_PRODUCTS, _MAX_CUSTOMERS = 100, 10_000  # a longer audience is for `endcap audience`


class AudienceRequest(RequestBody):
    items: Annotated[list[Id], Field(min_length=1, max_length=_MAX_PRODUCTS)]
    n: Annotated[int, Field(ge=1, le=_MAX_CUSTOMERS)] = 1000
    include_buyers: bool = Field(False, description="Also list those who have bought one of the products.")
    placement: Id = Field("home", description="The list whose rules apply.")


class AudienceMember(BaseModel):
    user_id: str
    rank: int
    score: float = Field(description="Their chance of buying, as a multiple of the average customer's.")
    reason: str


class AudienceResponse(BaseModel):
    users: list[AudienceMember]
    notes: list[str]


@router.post("/audience", responses=documented(404))
def audience(body: AudienceRequest, shop: TheShop) -> AudienceResponse:
    """The customers most likely to buy any of the products, best first. Nobody who has opted out is among them."""
    from endcap.shop.audience import Audience  # it needs scipy's optimiser, and a worker seldom does

    found = Audience(
        shop.live, body.items, body.n, include_buyers=body.include_buyers, placement=body.placement
    )
    return AudienceResponse.model_validate({"users": found.customers.to_dicts(), "notes": found.notes})
