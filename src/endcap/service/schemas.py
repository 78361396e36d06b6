"""The bodies of requests."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from endcap.engine.requests import MAX_N

Id = Annotated[str, Field(max_length=500)]
Ids = Annotated[list[Id], Field(max_length=5000)]
Text = Annotated[str, Field(max_length=5000)]


class RecommendBody(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    placement: Id | None = None
    user_id: Id | None = None
    user_token: Text | None = None
    visitor_id: Id | None = None
    item_id: Id | None = None
    cart: Ids | None = None
    viewed: Ids | None = None
    query: Text | None = None
    context: dict[str, bool | float | str | None] | None = None
    n: Annotated[StrictInt, Field(ge=1, le=MAX_N)] = 10
    exclude: Ids | None = None
    filter: Text | None = None
    cursor: Text | None = None

    def asked(self) -> dict[str, Any]:
        """As the arguments of `Shop.recommend`."""
        return {
            "user": self.user_id,
            "visitor": self.visitor_id,
            "item": self.item_id,
            "cart": self.cart,
            "viewed": self.viewed,
            "query": self.query,
            "placement": self.placement,
            "n": self.n,
            "exclude": self.exclude,
            "filter": self.filter,
            "context": self.context,
            **({"cursor": self.cursor} if self.cursor else {}),
        }
