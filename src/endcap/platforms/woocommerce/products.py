"""WooCommerce's products and variations."""

from endcap.platforms.messages import Message, read_message
from endcap.platforms.products import product_changes, variant_changes
from endcap.shop.shop import Shop


def take_product(shop: Shop, message: Message, as_of: float | None) -> int:
    """Store a product or a variation. `as_of` keeps a retry that arrives late from undoing a newer message."""
    tables = read_message(message)
    if message.get("parent_id"):  # one variation, which says nothing of the others
        return shop.update_items(variant_changes(tables), as_of)
    products = product_changes(tables)
    shop.update_items(variant_changes(tables) + products, as_of)
    return len(products)
