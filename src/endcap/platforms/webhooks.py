"""A platform's webhook as events and catalogue changes, through the readers of its exports."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import polars as pl

from endcap.data.tables import Tables
from endcap.errors import DataError
from endcap.history.events import IncomingEvent, Receipt
from endcap.people.shoppers import is_guessable
from endcap.readers import read_records
from endcap.service.offload import offloaded
from endcap.service.schemas import seconds_of
from endcap.shop.privacy.erasure import erase
from endcap.shop.shop import Shop
from endcap.store.records import OrderVersion

_OF_A_VARIANT = ("item_id", "variant_id", "sku", "product_ref", "price", "stock", "available")
_WIDGET_ID = re.compile(r"[0-9]{1,20}-[0-9]{1,20}")
_ROUNDING = 0.015  # of a price and of its tax, each to the cent


def take_order(shop: Shop, platform: str, message: Mapping[str, Any]) -> Receipt:
    """An order or a refund. It is sent again at each change, so every line gets an id that does not change."""
    version = None
    if "line_items" in message:
        name = message.get("name") if platform == "shopify" else None
        modified_at = seconds_of(message.get("updated_at") or message.get("date_modified_gmt"))
        version = OrderVersion(f"{platform}:", _id_of(name or message.get("id")), modified_at)
    # One that is being made in the back office has no lines yet.
    tables = Tables() if message.get("line_items") == [] else _read(message)
    emails = {pair["user_id"]: pair["alias"] for pair in _rows(tables.identities)}
    seen: Counter[tuple[Any, ...]] = Counter()
    events, visitor = [], _visitor(message)
    for line in _rows(tables.events):
        event = {name: value for name, value in line.items() if name in IncomingEvent.__annotations__}
        # One order may have several refunds, which only their times tell apart.
        refund = line.get("timestamp") if line.get("event") == "return" else None
        product = line.get("variant_id") or line.get("item_id") or line.get("sku") or line.get("title")
        what = (line.get("order_ref") or line.get("order_id"), line.get("event"), refund, product)
        seen[what] += 1
        event["event_id"] = _event_id(platform, *what, seen[what])
        if email := emails.get(line.get("user_id")):
            event["email"] = email
        if visitor:
            event["visitor_id"] = visitor
        events.append(event)
    if platform == "woocommerce":
        events += _returns(message, events)
    for void in _rows(tables.voided):
        if void.pop("final"):
            events.append(
                {**void, "event": "cancel", "event_id": _event_id(platform, "cancel", *void.values())}
            )
    return shop.record(events, whole_order=version)


def take_order_deletion(shop: Shop, platform: str, message: Mapping[str, Any]) -> Receipt:
    """It counts as a cancellation. All that the message holds is the platform's number for the order."""
    number, column = _id_of(message.get("id")), "order_ref" if platform == "shopify" else "order_id"
    return shop.record(
        [{"event": "cancel", column: number, "event_id": _event_id(platform, "cancel", number)}]
    )


def take_redaction(shop: Shop, message: Mapping[str, Any]) -> None:
    """Shopify passes on a customer's request to be erased."""
    # The topic is not signed, and an order or a request for a copy of their data names a customer too.
    customer = message.get("customer")
    if "shop_id" not in message or "data_request" in message or not isinstance(customer, dict):
        raise DataError("This is not a request to erase a customer as Shopify sends it.")
    for name in filter(None, (customer.get("id"), customer.get("email"))):
        offloaded(erase, shop, user=str(name))


def _id_of(given: Any) -> str:
    if not isinstance(given, str | int) or not (text := str(given).strip()).isprintable():
        raise DataError("This is not an order as the platform sends it: it has no id.")
    return text


def _visitor(order: Mapping[str, Any]) -> str | None:
    """The browser that placed the order, which the shop's theme noted on it. A shopper can write anything there."""
    notes = order.get("note_attributes") or order.get("meta_data")
    for note in notes if isinstance(notes, list) else ():
        if isinstance(note, dict) and (note.get("name") or note.get("key")) == "endcap_visitor":
            found = _WIDGET_ID.fullmatch(str(note.get("value")))
            return found[0] if found and not is_guessable(found[0]) else None
    return None


def _returns(order: Mapping[str, Any], purchases: list[dict[str, Any]]) -> list[dict[str, Any]]:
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
            event_id = _event_id("woocommerce", "refund", order.get("id"), name)
            moment = order.get("date_modified_gmt")
            returns.append(
                purchase | {"event": "return", "event_id": event_id, "quantity": count, "timestamp": moment}
            )
    return returns


def take_product(shop: Shop, message: Mapping[str, Any], as_of: float | None) -> int:
    """`as_of` keeps a retry that arrives late from undoing a newer message."""
    tables = _read(message)
    products, variants = _rows(tables.items), _rows(tables.variants)
    changes = [
        {name: variant.get(name) for name in _OF_A_VARIANT} for variant in variants if "variant_id" in variant
    ]
    if message.get("parent_id"):  # one WooCommerce variation, which says nothing of the others
        return shop.update_items(changes, as_of)
    # A blank stock means that it is not counted, and must not leave an old count of 0 standing.
    changes += [{"stock": None, **product} for product in products]
    shelf, number = shop.engine.shelf, str(message.get("id"))
    for change in changes:
        # A shop that imported only Shopify's orders knows its products by number, not by handle.
        if shelf.find(change["item_id"]) < 0 <= shelf.find(number):
            change["item_id"] = number
    shop.update_items(changes, as_of)
    return len(products)


def take_product_deletion(shop: Shop, message: Mapping[str, Any], as_of: float | None) -> int:
    """All that the message holds is the platform's number for the product."""
    number = str(message.get("id"))
    if shop.engine.shelf.find(number) < 0:
        return 0
    return shop.update_items([{"item_id": number, "available": False}], as_of)


def _read(message: Mapping[str, Any]) -> Tables:
    try:
        return read_records(message)
    except DataError as error:
        cause = str(error).split(". ")[0]  # the rest is advice for the command line
        raise DataError(
            f"This is not an order, refund or product as the platform sends them: {cause}."
        ) from None


def _rows(frame: pl.DataFrame | None) -> list[dict[str, Any]]:
    rows = [] if frame is None else frame.to_dicts()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def _event_id(platform: str, *parts: Any) -> str:
    return f"{platform}:{hashlib.sha256(repr([str(part) for part in parts]).encode()).hexdigest()[:32]}"
