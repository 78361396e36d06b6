"""Shopify's products."""

from endcap.platforms.messages import Message
from endcap.platforms.products import product_change, take_deletion, with_variants_named
from endcap.shop.shop import Shop

_SOURCE = "Shopify"


def take_product(shop: Shop, message: Message, as_of: float | None) -> int:
    """Store a product with all its variants. Those past the first 100 come only as ids, and stay as they are."""
    change = product_change(message, _SOURCE, as_of)
    described = [str(each.get("id")) for each in _objects(message, "variants")]
    named = [
        str(each.get("admin_graphql_api_id")).rpartition("/")[2] for each in _objects(message, "variant_gids")
    ]
    if not set(named) <= set(described):
        change = with_variants_named(change, list(dict.fromkeys([*described, *named])))
    shop.change_catalogue(change)
    return 1


def take_product_deletion(shop: Shop, message: Message, as_of: float | None) -> int:
    return take_deletion(_SOURCE, shop, message, as_of)


def _objects(message: Message, name: str) -> list[Message]:
    listed = message.get(name)
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
