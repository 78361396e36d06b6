"""What shoppers do, acknowledged once it is on disk."""

import asyncio
import time
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, Field, SkipValidation

from endcap.history.events import IncomingEvent
from endcap.ids import id_text
from endcap.people.sources import Browser
from endcap.platforms.messages import seconds_of
from endcap.service.access import TheBrowser, TheService, Trusted, browsers_visitor, public_router
from endcap.service.errors import Refusal
from endcap.service.limits import MAX_BATCH, MAX_PUBLIC_BATCH
from endcap.service.schemas import RequestBody, Token
from endcap.service.worker import Service

router = public_router("Events", busy=True)

_FROM_BROWSERS = {
    *("event", "event_id", "recommendation_id", "timestamp", "user_id", "visitor_id", "session_id"),
    *("item_id", "variant_id", "sku", "quantity", "dwell", "query", "device", "region"),
}
_SERVERS_ALONE = IncomingEvent.__annotations__.keys() - _FROM_BROWSERS


class EventsRequest(RequestBody):
    model_config = {  # noqa: RUF012
        "json_schema_extra": {
            "examples": [
                {"events": [{"event_id": "e1", "event": "view", "user_id": "C0001", "item_id": "P001"}]}
            ]
        }
    }

    events: Annotated[list[SkipValidation[IncomingEvent]], Field(max_length=MAX_BATCH)] = Field(
        description=f"Each is checked alone. With the public key, {MAX_PUBLIC_BATCH} at most."
    )
    user_token: Token = None


class RejectedEvent(BaseModel):
    index: int
    error: str


class EventsResponse(BaseModel):
    accepted: int
    duplicates: int = Field(description="Events whose `event_id` is already stored.")
    rejected: list[RejectedEvent]


@router.post("/events", response_model=EventsResponse)
async def record_events(
    body: EventsRequest, service: TheService, trusted: Trusted, browser: TheBrowser
) -> dict[str, Any]:
    """Store events. The next list reflects them. The public key may send only browsing events."""
    return await stored(service, body.events, trusted, browser, body.user_token)


async def stored(
    service: Service, events: list[Any], trusted: bool, browser: Browser, token: str | None = None
) -> dict[str, Any]:
    shop, arrived = service.shop, time.time()
    signed: set[str] = set()
    if not trusted:
        if len(events) > MAX_PUBLIC_BATCH:
            raise Refusal(
                422, f"events: The public key may send {MAX_PUBLIC_BATCH} at a time. Send them in parts."
            )
        events = [_from_browser(each) if isinstance(each, dict) else each for each in events]
        named = {each["user_id"] for each in events if isinstance(each, dict) and "user_id" in each}
        signed = {user for user in named if token and service.keys.is_signed(user, token)}
    loop = asyncio.get_running_loop()
    receipt = await loop.run_in_executor(
        service.writers, partial(shop.record, events, trusted, signed, browser=browser)
    )
    first = events[0] if events and isinstance(events[0], dict) else {}
    happened = seconds_of(first.get("timestamp")) or arrived
    service.metrics.received(receipt.accepted, receipt.duplicates, len(receipt.rejected), happened)
    return receipt.to_dict()


def _from_browser(given: dict[str, Any]) -> dict[str, Any]:
    """Without the fields that would tie it to somebody's order or address, or put words in the catalogue."""
    event = {
        name: value for name, value in given.items() if name not in _SERVERS_ALONE and value not in (None, "")
    }
    # Apart from the server's own, or a browser could take an order's event_id before the order does.
    for name in ("event_id", "session_id"):
        if name in event:
            event[name] = f"browser:{event[name]}"
    if "user_id" in event:
        event["user_id"] = id_text(event["user_id"])
        if not browsers_visitor(event["user_id"], str(event.get("visitor_id", ""))):
            event.pop("visitor_id", None)
    return event
