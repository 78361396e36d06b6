"""An order's webhook as events: what Shopify's and WooCommerce's have in common."""

import hashlib
import re
from collections import Counter

from endcap.data.tables import Tables
from endcap.errors import DataError
from endcap.history.events import IncomingEvent
from endcap.people.people import is_guessable
from endcap.platforms.messages import Message, Row, filled_rows, read_message

_WIDGET_ID = re.compile(r"[0-9]{1,20}-[0-9]{1,20}")
_EVENT_ID_DIGITS = 32


def read_order(message: Message) -> Tables:
    """Read an order or a refund. One that is being made in the back office has no lines yet."""
    return Tables() if message.get("line_items") == [] else read_message(message)


def line_events(platform: str, order: Tables, visitor: str | None) -> list[Row]:
    """Return an event for each line. An order is sent again at each change, so their ids do not change."""
    emails = {pair["user_id"]: pair["alias"] for pair in filled_rows(order.identities)}
    seen: Counter[tuple[object, ...]] = Counter()
    events = []
    for line in filled_rows(order.events):
        event = {name: value for name, value in line.items() if name in IncomingEvent.__annotations__}
        # One order may have several refunds, which only their times tell apart.
        refund = line.get("timestamp") if line.get("event") == "return" else None
        product = line.get("variant_id") or line.get("item_id") or line.get("sku") or line.get("title")
        what = (line.get("order_ref") or line.get("order_id"), line.get("event"), refund, product)
        seen[what] += 1
        event["event_id"] = event_id(platform, *what, seen[what])
        if email := emails.get(line.get("user_id")):
            event["email"] = email
        if visitor:
            event["visitor_id"] = visitor
        events.append(event)
    return events


def cancellations(platform: str, order: Tables) -> list[Row]:
    """Return a `cancel` event for the order, or for each of its lines, that is void for good."""
    events = []
    for void in filled_rows(order.voided):
        if void.pop("final"):
            events.append(
                {**void, "event": "cancel", "event_id": event_id(platform, "cancel", *void.values())}
            )
    return events


def order_number(given: object) -> str:
    if not isinstance(given, str | int) or not (text := str(given).strip()).isprintable():
        raise DataError("This is not an order as the platform sends it: it has no id.")
    return text


def noted_visitor(notes: object, name_field: str) -> str | None:
    """Return the browser that the shop's theme noted on the order. A shopper can write anything there."""
    for note in notes if isinstance(notes, list) else ():
        if isinstance(note, dict) and note.get(name_field) == "endcap_visitor":
            found = _WIDGET_ID.fullmatch(str(note.get("value")))
            return found[0] if found and not is_guessable(found[0]) else None
    return None


def event_id(platform: str, *parts: object) -> str:
    digest = hashlib.sha256(repr([str(part) for part in parts]).encode()).hexdigest()
    return f"{platform}:{digest[:_EVENT_ID_DIGITS]}"
