"""Shopify's products."""

from endcap.platforms.messages import Message, read_message
from endcap.platforms.products import product_changes, variant_changes
from endcap.shop.shop import Shop


def take_product(shop: Shop, message: Message, as_of: float | None) -> int:
    """Store a product and its variants. `as_of` keeps a retry that arrives late from undoing a newer message."""
    tables = read_message(message)
    products = product_changes(tables)
    changes = variant_changes(tables) + products
    shelf, number = shop.engine.shelf, str(message.get("id"))
    for change in changes:
        # A shop that imported only its orders knows its products by number, not by handle.
        if shelf.find(change["item_id"]) < 0 <= shelf.find(number):
            change["item_id"] = number
    shop.update_items(changes, as_of)
    return len(products)
