"""The routes of WooCommerce's REST API v3 that sync calls."""

import re
from base64 import b64encode
from operator import attrgetter
from types import SimpleNamespace

import orjson

from .store import Reply, Store, written

KEY, SECRET = "ck_4f1d0c", "cs_9be27a55"


class WooCommerce(Store):
    platform = "woocommerce"

    def __init__(self):
        super().__init__()
        self.credentials = {"consumer_key": KEY, "consumer_secret": SECRET}
        self.may_write, self.lists_refunds = True, True  # the second since 9.0

    def revoke(self):
        self.credentials = {"consumer_key": "ck_other", "consumer_secret": "cs_other"}

    def answer(self, request):
        route = request.path.removeprefix("/wp-json/wc/v3/")
        login = b64encode(":".join(self.credentials.values()).encode()).decode()
        if request.headers.get("Authorization") != f"Basic {login}":
            return _error(401, "woocommerce_rest_authentication_error", "Consumer key is invalid.")
        if request.method != "GET":
            return self._save_webhook(route, request.body)
        if route == "products":
            return _page(request.query, self.products.values(), self.product)
        if route == "orders":
            is_trash = request.query.get("status") == "trash"
            return _page(
                request.query,
                [each for each in self.orders.values() if each.is_trashed == is_trash],
                self.order,
            )
        if route == "webhooks":
            return _page(request.query, self.webhooks, lambda each: vars(each) | {"secret": None})
        if route == "refunds" and self.lists_refunds:
            return self._refunds(request.query, {each.id: each for each in self.refunded.values()}.values())
        if (found := re.fullmatch(r"orders/(\d+)/refunds", route)) and int(found[1]) in self.orders:
            return self._refunds(request.query, [self.orders[int(found[1])]])
        if (found := re.fullmatch(r"products/(\d+)/variations", route)) and (
            product := self.products.get(int(found[1]))
        ):
            return _page(request.query, product.variants, lambda variant: self._variation(product, variant))
        return _error(404, "rest_no_route", "No route was found matching the URL and request method.")

    def _refunds(self, query, orders):
        refunds = [refund for order in orders for refund in order.refunds]

        def rendered(refund):
            lines = [
                _line(self.refunded[refund.id].lines[at], -count) for at, count in refund.quantities.items()
            ]
            return {
                "id": refund.id,
                "date_created_gmt": written(refund.at),
                "reason": "",
                "line_items": lines,
            }

        return _page(query, refunds, rendered)

    def _save_webhook(self, route, body):
        if not self.may_write:
            message = "The API key provided does not have write permissions."
            return _error(401, "woocommerce_rest_authentication_error", message)
        if route == "webhooks":
            self.webhooks.append(webhook := SimpleNamespace(id=next(self.ids), status="active"))
        else:
            webhook = next(each for each in self.webhooks if route == f"webhooks/{each.id}")
        vars(webhook).update(orjson.loads(body))
        return Reply({"id": webhook.id}, 201 if route == "webhooks" else 200)

    def product(self, product):
        is_variable = product.variants[0].size is not None
        offer = self._offer(product, product.variants[0])
        if is_variable:
            offer |= {"regular_price": "", "manage_stock": False, "stock_quantity": None, "sku": ""}
        return offer | {
            "id": product.id,
            "name": product.name,
            "type": "variable" if is_variable else "simple",
            "status": "draft" if product.is_draft else "publish",
            "description": product.description,
            "catalog_visibility": "visible",
            "post_password": "",
            "parent_id": 0,
            "categories": [{"id": 9, "name": "Home &amp; Garden", "slug": "home"}],
            "tags": [],
            "images": [{"id": 1, "src": f"https://shop.example/{product.id}.jpg"}],
            "attributes": [{"id": 1, "name": "Size", "options": [each.size for each in product.variants]}]
            * is_variable,
            "variations": [each.id for each in product.variants] * is_variable,
            "grouped_products": [],
        }

    def _variation(self, product, variant):
        return self._offer(product, variant) | {
            "id": variant.id,
            "status": "publish",
            "image": None,
            "attributes": [{"id": 1, "name": "Size", "option": variant.size}],
        }

    def _offer(self, product, variant):
        count = None if variant.stock is None else sum(variant.stock.values())
        return {
            "sku": f"SKU-{variant.id}",
            "permalink": f"https://shop.example/?p={product.id}",
            "date_created_gmt": "2025-01-01T00:00:00",
            "date_modified_gmt": written(product.updated_at),
            **dict.fromkeys(("price", "regular_price"), str(variant.price)),
            "sale_price": "",
            **dict.fromkeys(("date_on_sale_from_gmt", "date_on_sale_to_gmt")),
            "manage_stock": count is not None,
            "stock_quantity": count,
            "stock_status": "outofstock" if count == 0 else "instock",
            "backorders_allowed": False,
        }

    def order(self, order):
        def amount(refund):
            return sum(order.lines[at].variant.price * count for at, count in refund.quantities.items())

        return {
            "id": order.id,
            "status": "trash" if order.is_trashed else "cancelled" if order.is_cancelled else "completed",
            "date_created_gmt": written(order.created_at),
            "date_modified_gmt": written(order.updated_at),
            "customer_id": order.customer or 0,
            "billing": {"first_name": "Buyer", "address_1": "1 Market Street", "email": order.email},
            "line_items": [_line(line, line.quantity) for line in order.lines],
            "refunds": [
                {"id": each.id, "reason": "", "total": f"{-amount(each):.2f}"} for each in order.refunds
            ],
            "meta_data": [{"id": 1, "key": "is_vat_exempt", "value": "no"}],
        }

    def order_webhook(self, order):
        return "order.updated", self.order(order)

    def product_webhook(self, product):
        return "product.updated", self.product(product)


def _line(line, quantity):
    variant = line.variant
    return {
        "name": line.product.name + (f" - {variant.size}" if variant.size else ""),
        "product_id": line.product.id,
        "variation_id": variant.id if variant.size else 0,
        "sku": f"SKU-{variant.id}",
        "quantity": quantity,
        "price": variant.price,
        "total": f"{variant.price * quantity:.2f}",
        "total_tax": "0.00",
    }


def _page(query, records, render):
    """Newest first, unless it is told otherwise. Past the end, WordPress counts nothing."""
    size, offset = int(query.get("per_page", 10)), int(query.get("offset", 0))
    if size > 100:
        return _error(400, "rest_invalid_param", "Invalid parameter(s): per_page")
    if "include" in query:
        wanted = set(map(int, query["include"].split(",")))
        records = [each for each in records if each.id in wanted]
    if "modified_after" in query:
        shift = 0 if query.get("dates_are_gmt") == "true" else -8 * 3600  # the shop's own zone
        records = [each for each in records if written(each.updated_at + shift) > query["modified_after"]]
    is_rising = (query.get("orderby"), query.get("order")) == ("id", "asc")
    records = sorted(records, key=attrgetter("id"), reverse=not is_rising)
    page = [render(each) for each in records[offset : offset + size]]
    if fields := query.get("_fields"):
        page = [{name: each[name] for name in fields.split(",") if name in each} for each in page]
    total = len(records) if page else 0
    return Reply(page, headers=(("X-WP-Total", total), ("X-WP-TotalPages", -(-total // size))))


def _error(status, code, message):
    return Reply({"code": code, "message": message, "data": {"status": status}}, status)
