"""What sync reads from WooCommerce."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from endcap.data.tables import Tables
from endcap.history.events import Receipt
from endcap.platforms.messages import Message
from endcap.platforms.sync.api import Kind, Page, Place, StoreApi
from endcap.platforms.sync.connection import Connection, is_refused_by_wordpress
from endcap.platforms.woocommerce import orders
from endcap.platforms.woocommerce.rest import PAGE_SIZE, MissingError, RestClient, total_of
from endcap.shop.shop import Shop

TOPICS = tuple(
    f"{kind}.{verb}"
    for kind in ("order", "product")
    for verb in ("created", "updated", "deleted", "restored")
)

_OFFER_FIELDS = (
    *("id", "sku", "status", "permalink", "attributes", "date_created_gmt", "date_modified_gmt"),
    *("price", "regular_price", "sale_price", "date_on_sale_from_gmt", "date_on_sale_to_gmt"),
    *("manage_stock", "stock_quantity", "stock_status", "backorders_allowed"),
)
_PRODUCT_FIELDS = (
    *_OFFER_FIELDS,
    *("name", "type", "description", "catalog_visibility", "post_password"),
    *("categories", "brands", "tags", "images", "variations", "grouped_products"),
)
_ORDER_FIELDS = ("id", "status", "date_created_gmt", "date_modified_gmt", "customer_id", "refunds")
_LINE_FIELDS = ("product_id", "variation_id", "sku", "name", "quantity", "price", "total", "total_tax")
_ORDER_STATUSES = ("any", "trash")  # the first leaves out the second

Record = dict[str, Any]


class WooCommerceApi(StoreApi):
    modified_field = "date_modified_gmt"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._rest = RestClient(self.http, self.credentials)
        self._lists_refunds = True  # of all orders together, since WooCommerce 9.0

    def check(self) -> None:
        for kind in ("products", "orders"):
            self._rest.get(kind, per_page=1, _fields="id")

    def products(self, since: float | None, place: Place) -> Iterator[Page]:
        for page in self._rest.pages("products", place, _fields=",".join(_PRODUCT_FIELDS), **_changed(since)):
            whole = [each for each in map(self._with_variations, page.records) if each]
            yield Page(whole, page.place, len(page.records) - len(whole))

    def orders(self, since: float | None, place: Place) -> Iterator[Page]:
        fields = ",".join([*_ORDER_FIELDS, "billing", "line_items", "meta_data"])
        for status in _ORDER_STATUSES[_ORDER_STATUSES.index(place.get("status", "any")) :]:
            for page in self._rest.pages("orders", place, status=status, _fields=fields, **_changed(since)):
                found = [_needed_of(order) for order in page.records]
                self._add_refunded_lines(found)
                yield Page(found, {**page.place, "status": status})
            place = {}

    def product_count(self) -> int:
        return total_of(self._rest.get("products", per_page=1, _fields="id"))

    def existing(self, kind: Kind, numbers: Sequence[str]) -> set[str]:
        return {str(each["id"]) for each in self._named(kind, numbers, "id")}

    def mend_webhooks(self, target: str | None, secret: str | None) -> int:
        """WooCommerce disables a webhook after five failures in a row. One that the owner has paused stays so."""
        found = self._rest.every("webhooks", status="all", _fields="id,topic,status,delivery_url")
        ours = [each for each in found if each["delivery_url"].endswith("/v1/webhooks/woocommerce")]
        if target is None:
            if disabled := sorted({each["topic"] for each in ours if each["status"] == "disabled"}):
                self.notes.append(
                    f"WooCommerce has disabled the webhooks for {', '.join(disabled)}. Switch them on in its settings, "
                    "or let sync register them."
                )
            return 0
        if is_refused_by_wordpress(target):
            self.notes.append(
                f"WooCommerce will probably not call {target}: WordPress refuses private addresses, and ports other "
                "than 80, 443 and 8080. Give the service's public address."
            )
        by_topic = {each["topic"]: each for each in ours if each["delivery_url"] == target}
        changed = [
            topic for topic in TOPICS if topic not in by_topic or by_topic[topic]["status"] == "disabled"
        ]
        for topic in changed:
            working = {"status": "active", "secret": secret}
            if topic in by_topic:
                self._rest.send("PUT", f"webhooks/{by_topic[topic]['id']}", working)
            else:
                self._rest.send(
                    "POST",
                    "webhooks",
                    working | {"name": f"endcap {topic}", "topic": topic, "delivery_url": target},
                )
        return len(changed)

    def take_order(self, shop: Shop, order: Message) -> Receipt:
        return orders.take_order(shop, order)

    def take_order_deletion(self, shop: Shop, number: str) -> Receipt:
        return orders.take_order_deletion(shop, {"id": number})

    def read_products(self, products: Sequence[Message]) -> Tables:
        return super().read_products(
            [each for product in products for each in (product, *product["variations"])]
        )

    def read_orders(self, file: Path) -> Tables:
        tables = super().read_orders(file)
        with file.open("rb") as lines:
            refunded = [order for order in map(orjson.loads, lines) if order["refunds"]]
        return replace(tables, events=orders.with_returns(tables.events, refunded))

    def _with_variations(self, product: Record) -> Record | None:
        """Return it with its variations in place of their ids. None if none came: that would take it off sale."""
        variations = []
        if product.get("variations"):
            with suppress(MissingError):  # deleted meanwhile
                route = f"products/{product['id']}/variations"
                variations = self._rest.every(route, _fields=",".join([*_OFFER_FIELDS, "image"]))
            if not variations:
                self.notes.append(
                    f"Product {product['id']} is left as it was, since the store lists none of its variations."
                )
                return None
        for variation in variations:
            options = ", ".join(each["option"] for each in variation["attributes"])
            variation |= {
                "type": "variation",
                "parent_id": product["id"],
                "name": f"{product['name']} - {options}",
            }
        return product | {
            "variations": variations,
            "post_password": "set" if product.get("post_password") else "",
        }

    def _add_refunded_lines(self, found: list[Record]) -> None:
        """An order gives only the amounts of its refunds."""
        wanted = [str(refund["id"]) for order in found for refund in order["refunds"]]
        fields, details = "id,date_created_gmt,line_items", {}
        if self._lists_refunds:
            try:
                details = {each["id"]: each for each in self._named("refunds", wanted, fields)}
            except MissingError:
                self._lists_refunds = False
        for order in found:
            if any(refund["id"] not in details for refund in order["refunds"]):
                with suppress(MissingError):
                    own = self._rest.get(f"orders/{order['id']}/refunds", per_page=PAGE_SIZE, _fields=fields)
                    details |= {each["id"]: each for each in own.body}
            for refund in order["refunds"]:
                if detail := details.get(refund["id"]):
                    refund |= {"date_created_gmt": detail["date_created_gmt"], "line_items": _lines(detail)}

    def _named(self, route: str, numbers: Sequence[str], fields: str) -> Iterator[Record]:
        for start in range(0, len(numbers), PAGE_SIZE):
            some = ",".join(numbers[start : start + PAGE_SIZE])
            yield from self._rest.get(route, include=some, per_page=PAGE_SIZE, _fields=fields).body


def _changed(since: float | None) -> dict[str, str]:
    if since is None:
        return {}
    return {
        "modified_after": f"{datetime.fromtimestamp(since, UTC):%Y-%m-%dT%H:%M:%S}",
        "dates_are_gmt": "true",
    }


def _needed_of(order: Record) -> Record:
    """Names, addresses and notes go no further."""
    return {name: order[name] for name in _ORDER_FIELDS} | {
        "billing": {"email": order["billing"].get("email")},
        "line_items": _lines(order),
        "refunds": [{"id": each["id"], "total": each["total"]} for each in order["refunds"]],
        "meta_data": [each for each in order["meta_data"] if each["key"] == "endcap_visitor"],
    }


def _lines(order: Record) -> list[Record]:
    return [{name: line.get(name) for name in _LINE_FIELDS} for line in order["line_items"]]
