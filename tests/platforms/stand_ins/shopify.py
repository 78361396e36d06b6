"""Shopify's GraphQL Admin API: queries are checked against the schema, priced, and run. Bulk results are elsewhere."""

import re
from itertools import islice
from pathlib import Path
from threading import Thread
from types import SimpleNamespace
from urllib.parse import parse_qsl

import graphql
import orjson

from .store import DAY, Reply, Server, Store, written

VERSION = "2026-10"
SCHEMA = graphql.build_schema(Path(__file__).with_suffix(".graphql").read_text())
SCOPES = (
    *(
        "read_products",
        "read_orders",
        "read_customers",
        "read_all_orders",
        "read_inventory",
        "read_locations",
    ),
    *("read_markets", "read_publications", "read_locales", "read_translations"),
)
LOCATIONS = ("Depot", "High Street")
_NEEDS = {
    "markets": "read_markets",
    "locations": "read_locations",
    "inventoryLevels": "read_inventory",
    "shopLocales": "read_locales",
    "publishedInContext": "read_publications",
}
_MOST_COST, _BUCKET = 1000, 2000.0


class Shopify(Store):
    platform = "shopify"

    def __init__(self):
        super().__init__()
        self.credentials = {"client_id": "0a1b2c3d", "client_secret": "shpss_77e1f0"}
        self.tokens, self.scopes, self.version = set(), set(SCOPES), VERSION
        self.available, self.restore_rate, self._counted_at = _BUCKET, 100.0, self.now()
        self.throttled, self.operations, self.bulk_failures = 0, {}, []
        self.files = Server(lambda request: Reply(self.operations[int(request.path[1:])].file))

    def close(self):
        self.files.close()
        super().close()

    def revoke(self):
        self.credentials, self.tokens = {}, set()

    def item_id(self, product):
        return product.name.lower().replace(" ", "-")

    def answer(self, request):
        if request.path == "/admin/oauth/access_token":
            if dict(parse_qsl(request.body.decode())) != self.credentials | {
                "grant_type": "client_credentials"
            }:
                return Reply({"error": "invalid_client"}, 400)
            self.tokens.add(token := f"shpat_{next(self.ids)}")
            return Reply({"access_token": token, "scope": ",".join(self.scopes), "expires_in": 86399})
        if request.path != f"/admin/api/{VERSION}/graphql.json":
            return Reply({"errors": "Not Found"}, 404)
        if request.headers.get("X-Shopify-Access-Token") not in self.tokens:
            return Reply({"errors": "[API] Invalid API key or access token"}, 401)
        return Reply(
            self._run(**orjson.loads(request.body)), headers=(("X-Shopify-API-Version", self.version),)
        )

    def _run(self, query, variables):
        document = graphql.parse(query)
        if problems := graphql.validate(SCHEMA, document):
            return {"errors": [each.formatted for each in problems]}
        if denied := self._denied(query):
            return {
                "errors": [
                    {"message": f"Access denied for {denied} field.", "extensions": {"code": "ACCESS_DENIED"}}
                ]
            }
        operation = document.definitions[0]
        cost = 10 if operation.operation.value == "mutation" else _cost(operation, variables)
        self.available = min(self.available + (self.now() - self._counted_at) * self.restore_rate, _BUCKET)
        self._counted_at = self.now()
        if cost > _MOST_COST:
            answer = {
                "errors": [{"message": f"Query cost is {cost}", "extensions": {"code": "MAX_COST_EXCEEDED"}}]
            }
        elif cost > self.available:
            self.throttled += 1
            answer = {"errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}]}
        else:
            answer = graphql.execute_sync(SCHEMA, document, self._root(), variable_values=variables).formatted
            self.available -= min(cost, orjson.dumps(answer).count(b"{"))  # what it did not use comes back
        bucket = {
            "maximumAvailable": _BUCKET,
            "currentlyAvailable": int(self.available),
            "restoreRate": self.restore_rate,
        }
        return answer | {"extensions": {"cost": {"requestedQueryCost": cost, "throttleStatus": bucket}}}

    def _denied(self, query):
        return next(
            (name for name, scope in _NEEDS.items() if name in query and scope not in self.scopes), None
        )

    def _root(self):
        def market(handle, status, code):
            regions = _connection([{"__typename": "MarketRegionCountry", "code": code}])
            return {
                "handle": handle,
                "status": status,
                "conditions": {"regionsCondition": {"regions": regions}},
            }

        return {
            "currentAppInstallation": {"accessScopes": [{"handle": each} for each in self.scopes]},
            "shopLocales": [{"locale": "en", "primary": True}, {"locale": "de", "primary": False}],
            "markets": _connection([market("germany", "ACTIVE", "DE"), market("later", "DRAFT", "US")]),
            "locations": _connection(list(map(self._location, LOCATIONS))),
            "location": lambda _, id: self._location(LOCATIONS[_number(id)]),
            "products": lambda _, query=None, **page: _connection(
                map(self._product, _matching(self.products.values(), query))
            )(_, **page),
            "orders": lambda _, query=None, **page: _connection(
                map(self._order, _matching(filter(self._may_read, list(self.orders.values())), query))
            )(_, **page),
            "productsCount": {"count": len(self.products)},
            "nodes": lambda _, ids: self._nodes(ids),
            "refund": lambda _, id: self._nodes([id])[0],
            "bulkOperation": lambda _, id: self._poll(_number(id)),
            "bulkOperationRunQuery": lambda _, query, groupObjects: self._start(query),
            "webhookSubscriptions": _connection([vars(each) for each in self.webhooks]),
            "webhookSubscriptionCreate": lambda _, topic, webhookSubscription: self._subscribe(
                topic, webhookSubscription["uri"]
            ),
        }

    def _may_read(self, order):
        return "read_all_orders" in self.scopes or order.created_at > self.now() - 60 * DAY

    def _nodes(self, ids):
        assert len(ids) <= 250

        def node(gid):
            if product := self.products.get(number := _number(gid)):
                return self._product(product)
            if order := self.orders.get(number):
                return self._order(order) if self._may_read(order) else None
            refunds = self._order(self.refunded[number])["refunds"] if number in self.refunded else []
            return next((each for each in refunds if each["id"] == gid), None)

        return list(map(node, ids))

    def _subscribe(self, topic, uri):
        webhook = SimpleNamespace(topic=topic, uri=uri)
        if not uri.startswith("https://"):
            return {"userErrors": [{"message": "Address protocol http:// is not supported"}]}
        if webhook in self.webhooks:
            return {"userErrors": [{"message": "Address for this topic has already been taken"}]}
        self.webhooks.append(webhook)
        return {"userErrors": []}

    # Bulk operations.

    def _start(self, query):
        document = graphql.parse(query)
        problems = [each.message for each in graphql.validate(SCHEMA, document)] or _bulk_problems(document)
        if problems:
            return {"userErrors": [{"code": "INVALID", "message": problems[0]}]}
        failure = "ACCESS_DENIED" if self._denied(query) else self.bulk_failures and self.bulk_failures.pop(0)
        operation = self.operations[number := next(self.ids)] = SimpleNamespace(
            file=None, failure=failure, polls=0
        )

        def write():
            levels = [[], [], []]
            self._flatten(self._root(), document.definitions[0], None, levels)
            # Without `groupObjects`, nothing promises that children follow their parent.
            lines = [*reversed(levels[2]), *levels[0], *reversed(levels[1])]
            operation.count, operation.file = len(lines), b"".join(lines)

        (writing := Thread(target=write)).start()
        writing.join(2)  # a small one is done before a test changes the store again
        return {"bulkOperation": {"id": f"gid://shopify/BulkOperation/{number}"}, "userErrors": []}

    def _flatten(self, value, selection, parent, levels):
        """Return what is selected of a value. The nodes of its connections go to `levels`, a line each."""
        if isinstance(value, list):
            return [self._flatten(each, selection, parent, levels) for each in value]
        if value is None or selection.selection_set is None:
            return value
        selected = {}
        for field in _fields(selection):
            inner = value[field.name.value]
            if callable(inner):
                inner = inner(
                    None,
                    **{
                        each.name.value: graphql.value_from_ast_untyped(each.value)
                        for each in field.arguments or ()
                    },
                )
            if not (isinstance(inner, dict) and "pageInfo" in inner):
                selected[(field.alias or field.name).value] = self._flatten(inner, field, parent, levels)
                continue
            (edges,) = _fields(field)
            for node in inner["nodes"]:
                line = self._flatten(node, _fields(edges)[0], node["id"], levels[1:])
                levels[0].append(orjson.dumps(line | ({"__parentId": parent} if parent else {})) + b"\n")
        return selected

    def _poll(self, number):
        if (operation := self.operations.get(number)) is None:
            return None
        operation.polls += 1
        if operation.polls < 2 or operation.file is None:
            return {"status": "RUNNING", "objectCount": "0"}
        if operation.failure:
            return {"status": "FAILED", "errorCode": operation.failure, "objectCount": "0"}
        url = f"{self.files.url}/{number}?signature=abc" if operation.count else None
        return {"status": "COMPLETED", "objectCount": str(operation.count), "url": url}

    # Objects.

    def _location(self, name):
        def levels(_, query, **page):
            return _connection(
                {"item": {"variants": _connection([{"product": _node("Product", product.id)}])}}
                for product in self.products.values()
                for variant in product.variants
                if name in (variant.stock or ()) and written(variant.counted_at) >= _since(query)
            )(_, **page)

        return _node("Location", LOCATIONS.index(name)) | {"name": name, "inventoryLevels": levels}

    def _product(self, product):
        german = [{"key": "title", "value": product.german_title}] * bool(product.german_title)
        return _node("Product", product.id) | {
            "handle": self.item_id(product),
            "title": product.name,
            "descriptionHtml": product.description,
            "productType": "Home & Garden",
            "vendor": "Maker",
            "tags": ["new", "gift"],
            "status": "DRAFT" if product.is_draft else "ACTIVE",
            "publishedAt": None if product.is_draft else "2025-01-01T00:00:00Z",
            "createdAt": "2025-01-01T00:00:00Z",
            "updatedAt": _time(product.updated_at),
            "category": None,
            "featuredMedia": {"preview": {"image": {"url": f"https://shop.example/{product.id}.jpg"}}},
            "options": [{"name": "Size" if product.variants[0].size else "Title"}],
            "publishedInContext": lambda _, context: context["country"] not in product.not_sold_in,
            "translations": lambda _, locale: german if locale == "de" else [],
            "variants": _connection([self._variant(each, at) for at, each in enumerate(product.variants, 1)]),
        }

    def _variant(self, variant, position):
        levels = [
            {
                "id": f"gid://shopify/InventoryLevel/{LOCATIONS.index(name)}?inventory_item_id={variant.id}",
                "location": self._location(name),
                "quantities": [{"quantity": count}],
            }
            for name, count in (variant.stock or {}).items()
        ]
        picture = _node("MediaImage", variant.id) | {
            "image": {"url": f"https://shop.example/{variant.id}.jpg"}
        }
        return _node("ProductVariant", variant.id) | {
            "position": position,
            "sku": f"SKU-{variant.id}",
            "title": variant.size or "Default Title",
            "price": f"{variant.price:.2f}",
            "compareAtPrice": None,
            "inventoryQuantity": sum((variant.stock or {}).values()),
            "inventoryPolicy": "DENY",
            "selectedOptions": [{"value": variant.size or "Default Title"}],
            "inventoryItem": {"tracked": variant.stock is not None, "inventoryLevels": _connection(levels)},
            "contextualPricing": {
                "price": {"amount": str(variant.price * 2), "currencyCode": "EUR"},
                "compareAtPrice": None,
            },
            "media": _connection([picture] * bool(variant.size)),
        }

    def _order(self, order):
        lines = [
            _node("LineItem", order.id * 1000 + at)
            | {
                "name": line.product.name + (f" - {line.variant.size}" if line.variant.size else ""),
                "sku": f"SKU-{line.variant.id}",
                "vendor": "Maker",
                "quantity": line.quantity,
                "currentQuantity": line.quantity - sum(each.quantities.get(at, 0) for each in order.refunds),
                "product": _node("Product", line.product.id) if line.product.id in self.products else None,
                "variant": _node("ProductVariant", line.variant.id)
                if line.product.id in self.products
                else None,
                "originalUnitPriceSet": {"shopMoney": {"amount": str(line.variant.price)}},
            }
            for at, line in enumerate(order.lines)
        ]
        refunds = [
            _node("Refund", each.id)
            | {
                "createdAt": _time(each.at),
                "refundLineItems": _connection(
                    [{"quantity": count, "lineItem": lines[at]} for at, count in each.quantities.items()]
                ),
            }
            for each in order.refunds
        ]
        return _node("Order", order.id) | {
            "name": f"#{order.id}",
            "email": order.email,
            "test": False,
            **dict.fromkeys(("createdAt", "processedAt"), _time(order.created_at)),
            "updatedAt": _time(order.updated_at),
            "cancelledAt": _time(order.updated_at) if order.is_cancelled else None,
            "displayFinancialStatus": "VOIDED"
            if order.is_cancelled
            else "PARTIALLY_REFUNDED"
            if refunds
            else "PAID",
            "customer": order.customer and _node("Customer", order.customer),
            "customAttributes": [{"key": "gift note", "value": "For the new flat"}],
            "lineItems": _connection(lines),
            "refunds": refunds,
        }

    # Webhooks' bodies, which have the REST API's shape.

    def order_webhook(self, order):
        lines = [
            {
                "product_id": line.product.id,
                "variant_id": line.variant.id,
                "sku": f"SKU-{line.variant.id}",
                "name": line.product.name,
                "price": str(line.variant.price),
                "quantity": line.quantity,
            }
            for line in order.lines
        ]
        refunds = [
            {
                "created_at": _time(each.at),
                "refund_line_items": [
                    {"quantity": count, "line_item": lines[at]} for at, count in each.quantities.items()
                ],
            }
            for each in order.refunds
        ]
        return "orders/updated", {
            "id": order.id,
            "name": f"#{order.id}",
            "email": order.email,
            "customer": order.customer and {"id": order.customer},
            "created_at": _time(order.created_at),
            "updated_at": _time(order.updated_at),
            "financial_status": "paid",
            "line_items": lines,
            "refunds": refunds,
        }

    def product_webhook(self, product):
        variants = [
            {
                "id": each.id,
                "title": "Default Title",
                "price": each.price,
                "inventory_quantity": sum(each.stock.values()),
            }
            for each in product.variants
        ]
        message = {
            "id": product.id,
            "handle": self.item_id(product),
            "title": product.name,
            "status": "active",
        }
        return "products/update", message | {"variants": variants}


def _node(kind, number):
    return {"__typename": kind, "id": f"gid://shopify/{kind}/{number}"}


def _number(gid):
    return int(gid.rpartition("/")[2])


def _time(moment):
    return written(moment) + "Z"


def _connection(nodes):
    """Return a resolver. A bulk operation gives it no `first`, and gets all."""

    def page(_, first=None, after=None, **filters):
        if first is None:
            return {"nodes": nodes, "pageInfo": None}
        start = int(after or 0)
        found = list(islice(nodes, start, start + first + 1))
        return {
            "nodes": found[:first],
            "pageInfo": {"hasNextPage": len(found) > first, "endCursor": str(start + first)},
        }

    return page


def _since(search):
    return re.match(r"updated_at:>='([\dT:-]{19})Z'", search)[1]


def _matching(records, search):
    if search is None:
        return records
    since, ids = _since(search), {int(term.removeprefix("id:")) for term in search.split(" OR ")[1:]}
    return [each for each in records if each.id in ids or written(each.updated_at) >= since]


def _fields(selection):
    found = []
    for each in selection.selection_set.selections if selection.selection_set else ():
        found += _fields(each) if isinstance(each, graphql.InlineFragmentNode) else [each]
    return found


def _cost(selection, variables):
    """An object costs 1, and a connection 2 and its nodes. That is the most that Shopify has charged for one."""
    total = 0
    for field in filter(_fields, _fields(selection)):
        given = {
            each.name.value: graphql.value_from_ast_untyped(each.value, variables)
            for each in field.arguments or ()
        }
        if "first" in given:
            assert given["first"] <= 250
            total += 2 + given["first"] * _cost(field, variables)
        elif field.name.value != "pageInfo":
            total += len(given.get("ids", [1])) * (1 + _cost(field, variables))
    return total


def _bulk_problems(document):
    """At most five connections, nested two deep below the first, and none inside a list."""
    problems, types, path, count = [], graphql.TypeInfo(SCHEMA), [], 0

    class Rules(graphql.Visitor):
        def enter_field(self, node, *_):
            nonlocal count
            kind = graphql.get_nullable_type(types.get_type())
            is_list = graphql.is_list_type(kind) and node.name.value != "edges"
            path.append("connection" if str(kind).endswith("Connection") else "list" if is_list else "")
            count += path[-1] == "connection"
            if path[-1] == "connection" and ("list" in path or path.count("connection") > 3 or count > 5):
                problems.append(f"The connection {node.name.value} is not supported there.")

        def leave_field(self, *_):
            path.pop()

    graphql.visit(document, graphql.TypeInfoVisitor(types, Rules()))
    return problems
