"""Choices for a new visitor, and their picks."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from endcap.service.access import TheBrowser, TheService, TheShop, Trusted, check_customer, public_router
from endcap.service.errors import Refusal
from endcap.service.routes.events import EventsResponse, stored
from endcap.service.schemas import Id, Person, RequestBody, Token

router = public_router("Onboarding")

Picks = Annotated[list[Id], Field(max_length=20)]


class OnboardingItem(BaseModel):
    item_id: str
    title: str


class OnboardingChoices(BaseModel):
    items: list[OnboardingItem]
    categories: list[str]


class OnboardingAnswers(RequestBody):
    user_id: Person = None
    user_token: Token = None
    visitor_id: Person = None
    items: Picks = Field(default=[], description="The products that they picked.")
    categories: Picks = Field(default=[], description="The categories that they picked.")
    disliked: Picks = Field(default=[], description="Products never to show them.")


@router.get("/onboarding")
def onboarding_choices(shop: TheShop, n: Annotated[int, Query(ge=1, le=100)] = 12) -> OnboardingChoices:
    """Well-known products, each unlike the others, and the largest categories, for a new visitor to pick from."""
    engine = shop.engine
    titles, find = engine.shelf.titles, engine.shelf.find
    items = [OnboardingItem(item_id=name, title=titles[find(name)]) for name in engine.onboarding.items(n)]
    return OnboardingChoices(items=items, categories=engine.onboarding.categories(n))


@router.post("/onboarding", response_model=EventsResponse)
async def onboarding_answers(
    body: OnboardingAnswers, service: TheService, trusted: Trusted, browser: TheBrowser
) -> dict[str, Any]:
    """Store a new visitor's picks as events. Their next list follows them."""
    if body.user_id is None and body.visitor_id is None:
        raise Refusal(422, "Say whose picks these are, with `user_id` or `visitor_id`.")
    if not trusted:
        check_customer(service, body.user_id, body.user_token)
    engine, who = service.shop.engine, body.model_dump(include={"user_id", "visitor_id"}, exclude_none=True)
    picks = await run_in_threadpool(
        lambda: engine.onboarding.events(body.items, body.categories, body.disliked)
    )
    events = [{**who, "item_id": pick.item, "event": pick.kind} for pick in picks]
    return await stored(service, events, trusted, browser, body.user_token)
