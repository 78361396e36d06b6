"""What sync reads from Shopify."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial

from endcap.data.tables import Tables
from endcap.errors import SyncError
from endcap.history.events import Receipt
from endcap.platforms.messages import Message
from endcap.platforms.shopify import bulk, orders, pulled_orders
from endcap.platforms.shopify.graphql import API_VERSION, GraphQL, number_of
from endcap.platforms.shopify.pulled_products import Reach, market_rows
from endcap.platforms.sync.api import Kind, Page, Place, StoreApi
from endcap.platforms.sync.connection import Connection
from endcap.shop.shop import Shop

TOPICS = (
    *("ORDERS_CREATE", "ORDERS_UPDATED", "ORDERS_CANCELLED", "ORDERS_DELETE", "REFUNDS_CREATE"),
    *("PRODUCTS_CREATE", "PRODUCTS_UPDATE", "PRODUCTS_DELETE", "CUSTOMERS_DELETE"),
)

_NEEDED_SCOPES = ("read_products", "read_orders", "read_customers")
_STOCK, _PRICES, _RANGES, _LANGUAGES = (
    "stock by location",
    "markets' prices",
    "markets' ranges",
    "translations",
)
_OPTIONAL_SCOPES = {
    _STOCK: ("read_inventory", "read_locations"),
    _PRICES: ("read_markets",),
    _RANGES: ("read_markets", "read_publications"),
    _LANGUAGES: ("read_locales", "read_translations"),
}
_RECENT_DAYS = 60  # of orders, that an app may read without read_all_orders
_IDS_A_QUERY = 250
_IDS_A_SEARCH = 100

_MORE = "pageInfo { hasNextPage endCursor }"
SCOPES = "{ currentAppInstallation { accessScopes { handle } } }"
LOCALES = "{ shopLocales(published: true) { locale primary } }"
LOCATIONS = f"""query ($after: String) {{
  locations(first: 250, after: $after, includeLegacy: true) {{ nodes {{ id name }} {_MORE} }}
}}"""
MARKETS = f"""query ($after: String) {{ markets(first: 50, after: $after, type: REGION) {{
  nodes {{ handle status conditions {{ regionsCondition {{
    regions(first: 1) {{ nodes {{ ... on MarketRegionCountry {{ code }} }} }}
  }} }} }} {_MORE}
}} }}"""
RESTOCKED = f"""query ($id: ID!, $search: String, $after: String) {{ location(id: $id) {{
  inventoryLevels(first: 100, after: $after, query: $search) {{
    nodes {{ item {{ variants(first: 1) {{ nodes {{ product {{ id }} }} }} }} }} {_MORE}
  }}
}} }}"""
PRODUCT_COUNT = "{ productsCount(limit: null) { count } }"
EXISTING = "query ($ids: [ID!]!) { nodes(ids: $ids) { id } }"
WEBHOOKS = f"""query ($after: String) {{
  webhookSubscriptions(first: 250, after: $after) {{ nodes {{ topic uri }} {_MORE} }}
}}"""
SUBSCRIBE = """mutation ($topic: WebhookSubscriptionTopic!, $uri: String) {
  webhookSubscriptionCreate(topic: $topic, webhookSubscription: {uri: $uri, format: JSON}) { userErrors { message } }
}"""


class ShopifyApi(StoreApi):
    modified_field = "updated_at"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._graphql = GraphQL(self.http, self.credentials)
        self._readable: set[str] = set()  # of `_OPTIONAL_SCOPES`

    def check(self) -> None:
        granted = self._graphql.query(SCOPES)["currentAppInstallation"]["accessScopes"]
        scopes = {each["handle"].replace("write_", "read_", 1) for each in granted}
        if lacking := [name for name in _NEEDED_SCOPES if name not in scopes]:
            raise SyncError(
                f"The Shopify app needs more scopes: {', '.join(lacking)}. Grant them, and try again."
            )
        if "read_all_orders" not in scopes:
            self.readable_days = _RECENT_DAYS
            self.notes.append(
                f"Shopify shows this app only the last {_RECENT_DAYS} days of orders, and lists are better with more. "
                "Grant it read_all_orders, and the next sync pulls the rest; or import an export of the older ones."
            )
        self._readable = {what for what, needed in _OPTIONAL_SCOPES.items() if scopes.issuperset(needed)}
        if unread := [what for what in _OPTIONAL_SCOPES if what not in self._readable]:
            lacking = sorted({name for what in unread for name in _OPTIONAL_SCOPES[what]} - scopes)
            self.notes.append(
                f"Not pulled: {', '.join(unread)}. For those, grant the app {', '.join(lacking)}."
            )
        if (version := self._graphql.answering_version) != API_VERSION:
            self.notes.append(
                f"Shopify has retired API version {API_VERSION}, and answers as {version}. Upgrade endcap."
            )

    def products(self, since: float | None, place: Place) -> Iterator[Page]:
        search = None
        if since is not None and len(restocked := self._restocked(since)) <= _IDS_A_SEARCH:
            search = " OR ".join([_changed(since), *(f"id:{number}" for number in sorted(restocked))])
        if place or self._has_any("products", search):
            query = _bulk_query("products", search, self._reach.product_fields())
            yield from bulk.pages(self._graphql, query, place, self._reach.as_messages)

    def orders(self, since: float | None, place: Place) -> Iterator[Page]:
        search = None if since is None else _changed(since)
        if place or self._has_any("orders", search):
            query = _bulk_query("orders", search, pulled_orders.FIELDS)
            yield from bulk.pages(
                self._graphql, query, place, partial(pulled_orders.as_messages, self._graphql)
            )

    def product_count(self) -> int:
        return self._graphql.query(PRODUCT_COUNT)["productsCount"]["count"]

    def existing(self, kind: Kind, numbers: Sequence[str]) -> set[str]:
        ids = [f"gid://shopify/{'Product' if kind == 'products' else 'Order'}/{number}" for number in numbers]
        return {
            str(number_of(node))
            for start in range(0, len(ids), _IDS_A_QUERY)
            for node in self._graphql.query(EXISTING, ids=ids[start : start + _IDS_A_QUERY])["nodes"]
            if node
        }

    def mend_webhooks(self, target: str | None, secret: str | None) -> int:
        """Shopify does not switch a failing webhook off. It deletes it."""
        if target is None:
            return 0
        if secret is None:
            self.notes.append(
                "Shopify signs webhooks with the app's client secret. Set ENDCAP_SHOPIFY_SECRET to it."
            )
        sent = {
            each["topic"]
            for each in self._graphql.nodes(WEBHOOKS, "webhookSubscriptions")
            if each["uri"] == target
        }
        for topic in (missing := [topic for topic in TOPICS if topic not in sent]):
            if errors := self._graphql.query(SUBSCRIBE, topic=topic, uri=target)["webhookSubscriptionCreate"][
                "userErrors"
            ]:
                raise SyncError(f"Shopify says: {self.http.quoted(errors[0]['message'])}.")
        return len(missing)

    def take_order(self, shop: Shop, order: Message) -> Receipt:
        return orders.take_order(shop, order)

    def take_order_deletion(self, shop: Shop, number: str) -> Receipt:
        return orders.take_order_deletion(shop, {"id": number})

    def read_products(self, products: Sequence[Message]) -> Tables:
        tables = super().read_products(products)
        (change,) = tables.products
        return replace(tables, products=(replace(change, rows=(*change.rows, *market_rows(products))),))

    @cached_property
    def _locations(self) -> dict[str, str]:
        found = self._graphql.nodes(LOCATIONS, "locations") if _STOCK in self._readable else ()
        return {each["id"]: each["name"] for each in found}

    @cached_property
    def _reach(self) -> Reach:
        countries = {}
        for market in self._graphql.nodes(MARKETS, "markets") if _PRICES in self._readable else ():
            condition = (market["conditions"] or {}).get("regionsCondition")
            regions = condition["regions"]["nodes"] if condition else []
            if market["status"] == "ACTIVE" and regions and regions[0]:
                countries[market["handle"]] = regions[0]["code"]
        locales = self._graphql.query(LOCALES)["shopLocales"] if _LANGUAGES in self._readable else []
        return Reach(
            countries,
            shows_publication=_RANGES in self._readable,
            locales=[each["locale"] for each in locales if not each["primary"]],
            locations=self._locations if len(self._locations) > 1 else {},
        )

    def _restocked(self, since: float) -> set[int]:
        """A new count need not change its product's time. It stops at more products than one search can name."""
        products: set[int] = set()
        for location in self._locations:
            for level in self._graphql.nodes(
                RESTOCKED, "location", "inventoryLevels", id=location, search=_changed(since)
            ):
                products.update(
                    number_of(each["product"]) or 0 for each in level["item"]["variants"]["nodes"]
                )
                if len(products) > _IDS_A_SEARCH:
                    return products
        return products

    def _has_any(self, kind: Kind, search: str | None) -> bool:
        """This spares a bulk operation when nothing has happened."""
        query = f"query ($search: String) {{ {kind}(first: 1, query: $search) {{ nodes {{ id }} }} }}"
        return search is None or bool(self._graphql.query(query, search=search)[kind]["nodes"])


def _changed(since: float) -> str:
    return f"updated_at:>='{datetime.fromtimestamp(since, UTC):%Y-%m-%dT%H:%M:%SZ}'"


def _bulk_query(kind: Kind, search: str | None, fields: str) -> str:
    arguments = "" if search is None else f"(query: {json.dumps(search)})"
    return f"{{ {kind}{arguments} {{ edges {{ node {{ {fields} }} }} }} }}"
