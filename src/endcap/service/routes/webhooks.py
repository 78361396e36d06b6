"""Orders, refunds and products straight from Shopify or WooCommerce. The signature stands in for a key."""

import hmac
import re
import time
from base64 import b64encode
from collections.abc import Callable
from typing import Annotated

import orjson
from fastapi import Header, Request
from pydantic import BaseModel, Field, SecretStr
from starlette.concurrency import run_in_threadpool

from endcap.history.events import Receipt
from endcap.platforms.messages import Message, seconds_of
from endcap.platforms.shopify import customers as shopify_customers
from endcap.platforms.shopify import orders as shopify_orders
from endcap.platforms.shopify import products as shopify_products
from endcap.platforms.sync.connection import Connection
from endcap.platforms.sync.state import note_webhook
from endcap.platforms.woocommerce import orders as woocommerce_orders
from endcap.platforms.woocommerce import products as woocommerce_products
from endcap.service.access import TheService, api_router, read_body
from endcap.service.errors import Refusal, documented
from endcap.service.limits import MAX_BODY_BYTES
from endcap.service.routes.events import RejectedEvent
from endcap.service.settings import PREFIX
from endcap.service.worker import Service
from endcap.shop.shop import Shop

router = api_router("Webhooks", "/v1/webhooks", responses=documented(401, 413, 422, 503))

# Each topic, with what takes its message.
_ORDERS: dict[str, Callable[[Shop, Message], Receipt]] = {
    "orders/create": shopify_orders.take_order,
    "orders/updated": shopify_orders.take_order,
    "orders/paid": shopify_orders.take_order,
    "orders/cancelled": shopify_orders.take_order,
    "orders/fulfilled": shopify_orders.take_order,
    "orders/partially_fulfilled": shopify_orders.take_order,
    "refunds/create": shopify_orders.take_order,
    "orders/delete": shopify_orders.take_order_deletion,
    "order.created": woocommerce_orders.take_order,
    "order.updated": woocommerce_orders.take_order,
    "order.restored": woocommerce_orders.take_order_restoration,
    "order.deleted": woocommerce_orders.take_order_deletion,
}
_PRODUCTS: dict[str, Callable[[Shop, Message, float | None], int]] = {
    "products/create": shopify_products.take_product,
    "products/update": shopify_products.take_product,
    "products/delete": shopify_products.take_product_deletion,
    "product.created": woocommerce_products.take_product,
    "product.updated": woocommerce_products.take_product,
    "product.restored": woocommerce_products.take_product,
    "product.deleted": woocommerce_products.take_product_deletion,
}
_CUSTOMERS: dict[str, Callable[[Shop, Message], None]] = {
    "customers/redact": shopify_customers.take_redaction,
    "customers/delete": shopify_customers.take_deletion,
    "customers/data_request": shopify_customers.take_data_request,
}
_PING = re.compile(rb"webhook_id=\d+")
_MESSAGE = {
    "requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}
}


class WebhookResponse(BaseModel):
    accepted: int = 0
    duplicates: int = 0
    rejected: list[RejectedEvent] = Field(default=[])
    updated: int = Field(default=0, description="Products.")
    ignored: bool = Field(default=False, description="endcap has no use for this topic, or it is a test.")


@router.post("/shopify", openapi_extra=_MESSAGE)
async def shopify_webhook(
    request: Request,
    service: TheService,
    signature: Annotated[str, Header(alias="X-Shopify-Hmac-Sha256")] = "",
    topic: Annotated[str, Header(alias="X-Shopify-Topic")] = "",
    sent_at: Annotated[str, Header(alias="X-Shopify-Triggered-At")] = "",
    is_test: Annotated[str, Header(alias="X-Shopify-Test")] = "",
) -> WebhookResponse:
    """For the topics orders/*, refunds/create, products/*, and customers/redact, delete and data_request, in JSON."""
    body = await read_body(request, MAX_BODY_BYTES)
    _verify("shopify", _secrets(service, "shopify", service.settings.shopify_secret), body, signature)
    if is_test == "true":  # the admin's "Send test" invents a product, which would be recommended
        return WebhookResponse(ignored=True)
    return await run_in_threadpool(_deliver, service, topic, body, sent_at)


@router.post("/woocommerce", openapi_extra=_MESSAGE)
async def woocommerce_webhook(
    request: Request,
    service: TheService,
    signature: Annotated[str, Header(alias="X-WC-Webhook-Signature")] = "",
    topic: Annotated[str, Header(alias="X-WC-Webhook-Topic")] = "",
) -> WebhookResponse:
    """For the topics order.* and product.*."""
    body = await read_body(request, MAX_BODY_BYTES)
    secrets = _secrets(service, "woocommerce", service.settings.woocommerce_secret)
    if secrets and _PING.fullmatch(body):  # sent unsigned when the webhook is saved, and it wants a 200
        return WebhookResponse(ignored=True)
    _verify("woocommerce", secrets, body, signature)
    return await run_in_threadpool(_deliver, service, topic, body)


def _secrets(service: Service, platform: str, given: SecretStr | None) -> list[str]:
    """Return the secret of webhooks that were made by hand, and that of those which sync registers."""
    connection = Connection.of(service.folder)
    own = (
        connection.webhook_secret(service.folder) if connection and connection.platform == platform else None
    )
    return [secret for secret in (given and given.get_secret_value(), own) if secret]


def _verify(platform: str, secrets: list[str], body: bytes, signature: str) -> None:
    """Both platforms send the base64 of an HMAC-SHA256 of the raw body."""
    variable = f"{PREFIX}{platform.upper()}_SECRET"
    if not secrets:
        raise Refusal(401, f"This webhook is closed. Set {variable} to the webhook's secret, and restart.")
    expected = (b64encode(hmac.digest(secret.encode(), body, "sha256")) for secret in secrets)
    if not any(hmac.compare_digest(each, signature.encode()) for each in expected):
        raise Refusal(
            401, f"The signature does not match the body. Check that {variable} is the webhook's secret."
        )


def _deliver(service: Service, topic: str, body: bytes, sent_at: str = "") -> WebhookResponse:
    """An unwanted topic is acknowledged, since a platform switches off a webhook that keeps failing."""
    if not topic:
        raise Refusal(
            422, "The header that names the webhook's topic is missing. Check that a proxy passes it on."
        )
    if topic not in (*_ORDERS, *_PRODUCTS, *_CUSTOMERS):
        return WebhookResponse(ignored=True)
    shop, message, arrived = service.shop, _parsed(body), time.time()
    if topic in _PRODUCTS:
        as_of = seconds_of(sent_at or message.get("date_modified_gmt"))
        return WebhookResponse(updated=_PRODUCTS[topic](shop, message, as_of))
    if topic in _CUSTOMERS:
        _CUSTOMERS[topic](shop, message)
        service.finish_erasures()
        return WebhookResponse()
    receipt = _ORDERS[topic](shop, message)
    note_webhook(service.folder)
    service.metrics.received(receipt.accepted, receipt.duplicates, len(receipt.rejected), arrived)
    return WebhookResponse(**receipt.to_dict())


def _parsed(body: bytes) -> Message:
    try:
        message = orjson.loads(body)
    except orjson.JSONDecodeError:
        message = None
    if not isinstance(message, dict):
        raise Refusal(422, "The body is not a JSON object. Set the webhook's format to JSON.")
    return message
