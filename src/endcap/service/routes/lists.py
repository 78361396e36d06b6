"""Lists, pages of them, and why a product is or is not in one."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from endcap.engine.explanations import Explanation
from endcap.engine.requests import (
    MAX_CURSOR_LENGTH,
    MAX_FACETS,
    MAX_FIELDS,
    MAX_ITEMS,
    MAX_N,
    MAX_PUBLIC_N,
    Dropped,
    Request,
)
from endcap.merchandising.reasons import Reason
from endcap.service.access import (
    TheBrowser,
    TheService,
    TheShop,
    Trusted,
    browsers_visitor,
    check_customer,
    public_router,
    secret_router,
)
from endcap.service.errors import Refusal, json_response
from endcap.service.limits import MAX_ID_LENGTH
from endcap.service.schemas import NO_NUL, Id, Ids, Person, RequestBody, Text, Token
from endcap.service.worker import Service

router, explaining = public_router("Lists", busy=True), secret_router("Lists")

Facts = Annotated[dict[Id, bool | float | Id | None], Field(max_length=50)]


class ShopperRequest(RequestBody):
    user_id: Person = Field(default=None, description="A customer's id or e-mail address.")
    user_token: Token = None
    visitor_id: Person = Field(default=None, description="A browser's random id, of 16 characters or more.")
    cart: Ids | None = None
    viewed: Ids | None = Field(default=None, description="Oldest first.")
    context: Facts | None = Field(
        default=None, description="`device`, `region`, `language`, and whatever the shop's rules read."
    )
    attributes: Facts | None = Field(
        default=None,
        description="Facts about the shopper, for this request. A browser's override no stored one.",
    )
    n: Annotated[StrictInt, Field(ge=1, le=MAX_ITEMS)] | None = Field(
        default=None,
        description=f"10 by default and {MAX_N} at most; for `rank`, all of them. "
        f"With the public key, {MAX_PUBLIC_N} at most, or as many as `items` holds.",
    )
    item_id: Id | None = Field(default=None, description="The product that is being looked at.")
    fields: Annotated[list[Id], Field(max_length=MAX_FIELDS)] | None = Field(
        default=None, description="Product columns to return on each item, such as `price` and `image_url`."
    )
    exclude: Ids | None = None
    market: Id | None = Field(
        default=None,
        description="A country, language or store of the catalogue. It chooses prices, stock and titles.",
    )
    filter: Text | None = Field(default=None, description="A condition on products, such as `price < 20`.")
    opted_out: bool = Field(
        default=False, description="For this request, use nothing of the person's history."
    )

    def asked(self, service: Service, trusted: bool) -> dict[str, Any]:
        """As the arguments of `Shop.recommend`, once the caller is known to be entitled to them."""
        visitor = self.visitor_id
        if not trusted:
            check_customer(service, self.user_id, self.user_token)
            visitor = browsers_visitor(self.user_id, visitor)
            if (self.n or 0) > self.most_for_a_browser():
                raise Refusal(422, f"n: The public key may ask for {MAX_PUBLIC_N} products at most.")
        return {
            "user": self.user_id,
            "visitor": visitor,
            "cart": self.cart,
            "viewed": self.viewed,
            "n": self.n,
            "exclude": self.exclude,
            "market": self.market,
            "filter": self.filter,
            "context": self.context,
            "attributes": self.attributes,
            "item": self.item_id,
            "fields": self.fields,
            "opted_out": self.opted_out,
            "trusted": trusted,
        }

    def most_for_a_browser(self) -> int:
        return MAX_PUBLIC_N


class ListRequest(ShopperRequest):
    model_config = {"json_schema_extra": {"examples": [{"viewed": ["P001"], "n": 5}]}}  # noqa: RUF012

    placement: Id | None = Field(
        default=None,
        description="If none: a query means `search`, items `rank`, a cart `cart`, an item `similar`, "
        "and anything else `home`.",
    )
    items: Ids | None = Field(default=None, description="The only products that the list may hold.")
    facets: Annotated[list[Id], Field(max_length=MAX_FACETS)] | None = Field(
        default=None, description="Columns whose values to count, over all pages of a listing or a search."
    )
    group_by: Id | None = Field(
        default=None,
        description="A column, such as `brand`: its best values, each shown by its best product.",
    )
    query: Text | None = None
    cursor: Annotated[str, Field(max_length=MAX_CURSOR_LENGTH)] | None = Field(
        default=None, description="The `next_cursor` of the page before."
    )

    def asked(self, service: Service, trusted: bool) -> dict[str, Any]:
        return super().asked(service, trusted) | {
            "placement": self.placement,
            "query": self.query,
            "cursor": self.cursor,
            "items": self.items,
            "facets": self.facets,
            "group_by": self.group_by,
        }

    def most_for_a_browser(self) -> int:
        return max(MAX_PUBLIC_N, len(self.items or ()))


class PageRequest(ShopperRequest):
    name: Id = Field("home", description="`home`, `product`, `cart`, `thank_you`, or one of the shop's own.")


class ExplainRequest(RequestBody):
    item_id: Id = Field(description="The product to explain.")
    request: ListRequest = Field(
        ListRequest(), description="The list, as `/v1/recommend` would be asked for it."
    )


class ListedItem(BaseModel):
    """It also has each column that the request's `fields` names."""

    model_config = ConfigDict(extra="allow")

    item_id: str
    title: str
    score: float = Field(description="For the public key, only 1 / position.")
    reason: Reason
    sponsored: bool
    fallback: bool = Field(description="It fills a slot that the model had nothing for.")
    due_at: datetime | None = Field(
        default=None, description="In `buy_again`: when it is likely to be needed."
    )
    group: str | float | bool | None = Field(
        default=None, description="With `group_by`: the value it stands for."
    )
    variant_id: str | None = Field(
        default=None,
        description="The variant to show. Like the next four, only with variants or markets.",
    )
    price: float | None = None
    currency: str | None = None
    image_url: str | None = None
    url: str | None = None
    placed_by: str | None = Field(default=None, description="The model or rule. Only for the secret key.")
    moved_by: list[str] | None = Field(default=None, description="Only for the secret key.")


class ListResponse(BaseModel):
    recommendation_id: str = Field(description="Send it with the events that this list leads to.")
    placement: str
    next_cursor: str | None
    items: list[ListedItem]
    fallback: bool = Field(description="Nothing was known of the person or product asked about.")
    notes: list[str]
    title: str | None = Field(default=None, description="Of a page's row.")
    total: int | None = Field(
        default=None, description="Of a listing or a search: the products on all its pages."
    )
    facets: dict[str, dict[str, int]] | None = Field(
        default=None, description="By column, each value's count."
    )
    dropped: list[Dropped] | None = Field(
        default=None, description="The request's `items` that are left out."
    )
    experiment: str | None = Field(None, description="That the list is part of. Only for the secret key.")
    variant: str | None = None


class PageResponse(BaseModel):
    rows: list[ListResponse]


@router.post("/recommend", response_model=ListResponse)
async def recommend(
    body: ListRequest, service: TheService, trusted: Trusted, browser: TheBrowser
) -> dict[str, Any]:
    """One list, for any placement. Every field is optional."""
    request = Request.of(**body.asked(service, trusted))
    request.browser = None if trusted else browser
    answer = (await service.lists.respond(service.shop, request)).to_dict()
    service.metrics.served(answer)
    return answer


@router.post("/pages", response_model=PageResponse)
async def page(
    body: PageRequest, service: TheService, trusted: Trusted, browser: TheBrowser
) -> dict[str, Any]:
    """Several titled rows, with no product twice. `n` is the length of a row."""
    shop, asked = service.shop, body.asked(service, trusted)
    work = partial(shop.respond_page, name=body.name, browser=None if trusted else browser, **asked)
    answer = await service.lists.alone(shop, work)
    for row in answer["rows"]:
        service.metrics.served(row)
    return answer


@router.get("/items/{item_id:path}/similar", response_model=ListResponse)
async def similar_items(
    item_id: Annotated[str, Path(max_length=MAX_ID_LENGTH, pattern=NO_NUL)],
    service: TheService,
    trusted: Trusted,
    browser: TheBrowser,
    n: Annotated[int, Query(ge=1, le=MAX_N)] = 10,
    filter: Text | None = None,
    market: Id | None = None,
) -> Response:
    """Alternatives to a product, for nobody in particular."""
    body = ListRequest(placement="similar", item_id=item_id, n=n, filter=filter, market=market)
    return json_response(await recommend(body, service, trusted, browser))


@explaining.post("/explain", response_model=Explanation)
def explain(body: ExplainRequest, service: TheService, shop: TheShop) -> Response:
    """Why a product is, or is not, in a list: each stage that it passed, and the one that stopped it."""
    return json_response(shop.explain(body.item_id, **body.request.asked(service, True)).to_dict())
