"""Shopify's requests about a customer's data."""

import polars as pl

from endcap.errors import DataError
from endcap.platforms.messages import Message
from endcap.shop.privacy import requests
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


def take_deletion(shop: Shop, message: Message) -> None:
    """Begin to erase a customer whom the shop has deleted, unless they may live on in another.

    Shopify lets nobody delete a customer who has orders. So one who has orders here has gone by a merge, of which the
    message shows no sign, and the owner decides.
    """
    if "id" not in message or "/Customer/" not in str(message.get("admin_graphql_api_id", "/Customer/")):
        raise DataError("This is not a customer as Shopify sends them. Check the webhook's topic.")
    if (name := shop.people.name(message["id"])) is None:
        return
    orders = shop.history.events().filter(pl.col("user_id").is_in(shop.people.names(name)), event="purchase")
    if orders.head(1).collect().is_empty():
        begin_erasure(
            shop, name
        )  # by id alone: a merge may have given their address to the customer who is kept
    else:
        requests.add(shop.store, name, requests.DELETED)


def take_data_request(shop: Shop, message: Message) -> None:
    """Keep a customer's request for a copy of their data, for the owner to answer."""
    customer = message.get("customer")
    if "data_request" not in message or not isinstance(customer, dict):
        raise DataError("This is not a request for a customer's data as Shopify sends it.")
    if name := shop.people.name(customer.get("id") or customer.get("email")):
        requests.add(shop.store, name, requests.COPY)
