"""WooCommerce's orders, which carry their refunds."""

from time import time

from endcap.history.events import Receipt
from endcap.platforms.messages import Message, Row, seconds_of
from endcap.platforms.orders import (
    cancellations,
    event_id,
    line_events,
    noted_visitor,
    order_number,
    read_order,
)
from endcap.shop.shop import Shop
from endcap.store.records import OrderVersion

PLATFORM = "woocommerce"

_ROUNDING = 0.015  # of a price and of its tax, each to the cent


def take_order(shop: Shop, message: Message, not_before: float = 0) -> Receipt:
    """Store an order in place of its earlier version."""
    version = None
    if "line_items" in message:
        modified_at = seconds_of(message.get("date_modified_gmt"))
        version = OrderVersion(order_number(message.get("id")), max(modified_at or time(), not_before))
    order = read_order(message)
    events = line_events(PLATFORM, order, noted_visitor(message.get("meta_data"), "key"))
    events += _returns(message, events)
    return shop.record(events + cancellations(PLATFORM, order), whole_order=version)


def take_order_deletion(shop: Shop, message: Message) -> Receipt:
    """Cancel a deleted order. All that the message holds is its number."""
    number = order_number(message.get("id"))
    cancellation = {"event": "cancel", "order_id": number, "event_id": event_id(PLATFORM, "cancel", number)}
    return shop.record([cancellation], whole_order=OrderVersion(number, None))


def take_order_restoration(shop: Shop, message: Message) -> Receipt:
    """Store an order that has come back from the bin. That outranks its deletion, even within one second."""
    return take_order(shop, message, not_before=time() // 1 + 1)


def _returns(order: Message, purchases: list[Row]) -> list[Row]:
    """WooCommerce gives a refund's amount and not its lines. One that only a single line explains returns that."""
    bought = {(each.get("item_id"), each.get("variant_id")): each for each in purchases}
    try:
        lines = [
            (purchase, (float(line["total"]) + float(line.get("total_tax") or 0)) / line["quantity"])
            for line in order["line_items"]
            if (
                purchase := bought.get((str(line["product_id"]), str(line.get("variation_id") or "") or None))
            )
        ]
        refunds = [(refund["id"], -float(refund["total"])) for refund in order.get("refunds") or ()]
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return []
    returns = []
    for name, amount in refunds:
        fitting = [
            (purchase, count)
            for purchase, paid in lines
            if paid > 0
            and 1 <= (count := round(amount / paid, 0)) <= purchase.get("quantity", 1)
            and abs(count * paid - amount) < _ROUNDING
        ]
        if len(fitting) == 1:
            ((purchase, count),) = fitting
            refund_id = event_id(PLATFORM, "refund", order.get("id"), name)
            moment = order.get("date_modified_gmt")
            returns.append(
                purchase | {"event": "return", "event_id": refund_id, "quantity": count, "timestamp": moment}
            )
    return returns
