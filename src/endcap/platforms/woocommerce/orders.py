"""WooCommerce's orders, which carry their refunds."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from time import time

import polars as pl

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


def with_returns(events: pl.DataFrame, refunded: Sequence[Message]) -> pl.DataFrame:
    """Add the returns of some orders to the lines that were read from them and from others."""
    if not refunded or events.is_empty():
        return events
    numbers = [str(order["id"]) for order in refunded]
    lines = events.filter(pl.col("order_id").is_in(numbers)).rows_by_key(
        "order_id", named=True, include_key=True
    )
    returns = [
        each | {"timestamp": datetime.fromtimestamp(seconds_of(each["timestamp"]) or time(), UTC)}
        for number, order in zip(numbers, refunded, strict=True)
        for each in _returns(order, lines.get(number, []))
    ]
    frame = pl.DataFrame(returns, {**events.schema, "event": pl.String, "event_id": pl.String})
    return pl.concat([events, frame], how="diagonal_relaxed").with_columns(
        pl.col("event").fill_null("purchase")
    )


def _returns(order: Message, purchases: list[Row]) -> list[Row]:
    """A webhook gives a refund's amount, and a sync its lines too. The first line has the same id from either."""
    bought = {(each.get("item_id"), each.get("variant_id")): each for each in purchases}

    def with_purchases(lines: list[Message]) -> list[tuple[Row, Message]]:
        keys = ((str(line["product_id"]), str(line.get("variation_id") or "") or None) for line in lines)
        return [(bought[key], line) for key, line in zip(keys, lines, strict=True) if key in bought]

    returns = []
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        for refund in order.get("refunds") or ():
            if refund.get("line_items"):
                lines = with_purchases(refund["line_items"])
                returned = [(purchase, abs(line["quantity"])) for purchase, line in lines if line["quantity"]]
            else:
                returned = _explaining(-float(refund["total"]), with_purchases(order["line_items"]))
            moment = refund.get("date_created_gmt") or order.get("date_modified_gmt")
            for at, (purchase, count) in enumerate(returned):
                name = event_id(PLATFORM, "refund", order.get("id"), refund["id"], *[at] * (at > 0))
                returns.append(
                    purchase | {"event": "return", "event_id": name, "quantity": count, "timestamp": moment}
                )
    return returns


def _explaining(amount: float, lines: list[tuple[Row, Message]]) -> list[tuple[Row, float]]:
    """Return the line of which whole units cost this amount, with their number, if there is just one such line."""
    fitting = []
    for purchase, line in lines:
        paid = (float(line["total"]) + float(line.get("total_tax") or 0)) / line["quantity"]
        count = round(amount / paid, 0) if paid > 0 else 0
        if 1 <= count <= purchase.get("quantity", 1) and abs(count * paid - amount) < _ROUNDING:
            fitting.append((purchase, count))
    return fitting if len(fitting) == 1 else []
