"""Shopify's requests about a customer's data."""

from endcap.errors import DataError
from endcap.platforms.messages import Message
from endcap.shop.privacy.erasure import begin_erasure
from endcap.shop.shop import Shop


def take_redaction(shop: Shop, message: Message) -> None:
    """Begin to erase the customer whose request Shopify passes on."""
    # The topic is not signed, and an order or a request for a copy of their data names a customer too.
    customer = message.get("customer")
    if "shop_id" not in message or "data_request" in message or not isinstance(customer, dict):
        raise DataError("This is not a request to erase a customer as Shopify sends it.")
    for name in filter(None, (customer.get("id"), customer.get("email"))):
        begin_erasure(shop, str(name))
