"""A product's webhook as catalogue changes: what Shopify's and WooCommerce's have in common."""

from endcap.data.tables import Tables
from endcap.platforms.messages import Message, Row, filled_rows
from endcap.shop.shop import Shop

_OF_A_VARIANT = ("item_id", "variant_id", "sku", "product_ref", "price", "stock", "available")


def variant_changes(product: Tables) -> list[Row]:
    variants = [variant for variant in filled_rows(product.variants) if "variant_id" in variant]
    return [{name: variant.get(name) for name in _OF_A_VARIANT} for variant in variants]


def product_changes(product: Tables) -> list[Row]:
    """A blank stock means that it is not counted, and must not leave an old count of 0 standing."""
    return [{"stock": None, **row} for row in filled_rows(product.items)]


def take_product_deletion(shop: Shop, message: Message, as_of: float | None) -> int:
    """Take a product off sale. All that the message holds is the platform's number for the product."""
    number = str(message.get("id"))
    if shop.engine.shelf.find(number) < 0:
        return 0
    return shop.update_items([{"item_id": number, "available": False}], as_of)
