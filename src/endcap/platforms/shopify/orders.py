"""Shopify's orders and refunds."""

from endcap.history.events import Receipt
from endcap.platforms.messages import Message, seconds_of
from endcap.platforms.orders import (
    cancellations,
    event_id,
    line_events,
    noted_visitor,
    order_number,
    read_order,
)
from endcap.platforms.shopify.ordered_ids import learn_ids
from endcap.shop.shop import Shop
from endcap.store.records import OrderVersion

PLATFORM = "shopify"

_FOR_EVER = 1e11  # Shopify cannot bring a deleted order back, so no later message does


def take_order(shop: Shop, message: Message) -> Receipt:
    """Store an order in place of its earlier version, or add a refund."""
    version = None
    if "line_items" in message:
        number = order_number(message.get("name") or message.get("id"))
        version = OrderVersion(number, seconds_of(message.get("updated_at")))
    order = read_order(message)
    learn_ids(shop, message)
    events = line_events(PLATFORM, order, noted_visitor(message.get("note_attributes"), "name"))
    return shop.record(events + cancellations(PLATFORM, order), whole_order=version)


def take_order_deletion(shop: Shop, message: Message) -> Receipt:
    """Cancel a deleted order. All that the message holds is Shopify's number for it."""
    number = order_number(message.get("id"))
    cancellation = {"event": "cancel", "order_ref": number, "event_id": event_id(PLATFORM, "cancel", number)}
    return shop.record([cancellation], whole_order=OrderVersion(None, _FOR_EVER))
