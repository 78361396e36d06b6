"""Predicted ratings."""

from typing import Annotated

from pydantic import BaseModel, Field

from endcap.service.access import TheShop, secret_router
from endcap.service.limits import MAX_PUBLIC_BATCH
from endcap.service.schemas import Id, Person, RequestBody

router = secret_router("Ratings")


class RatingsRequest(RequestBody):
    user_id: Person = None
    visitor_id: Person = None
    item_ids: Annotated[list[Id], Field(min_length=1, max_length=MAX_PUBLIC_BATCH)]


class PredictedRating(BaseModel):
    item_id: str
    rating: float


class RatingsResponse(BaseModel):
    items: list[PredictedRating]


@router.post("/ratings")
def predict_ratings(body: RatingsRequest, shop: TheShop) -> RatingsResponse:
    """The ratings that a person would give, where the model predicts them. To store one, send a `rating` event."""
    ratings = shop.predict(body.user_id, body.item_ids, visitor=body.visitor_id).tolist()
    pairs = zip(body.item_ids, ratings, strict=True)
    return RatingsResponse(items=[PredictedRating(item_id=item, rating=rating) for item, rating in pairs])
