"""WooCommerce's products and variations."""

from endcap.platforms.messages import Message
from endcap.platforms.products import product_change, take_deletion, with_variants_named
from endcap.shop.shop import Shop

_SOURCE = "WooCommerce"


def take_product(shop: Shop, message: Message, as_of: float | None) -> int:
    """Store a product, or one variation. A variable product gives only the ids of its variations."""
    change = product_change(message, _SOURCE, as_of)
    if message.get("type") == "variable" and isinstance(variations := message.get("variations"), list):
        change = with_variants_named(change, [str(each) for each in variations])
    shop.change_catalogue(change)
    return 1


def take_product_deletion(shop: Shop, message: Message, as_of: float | None) -> int:
    return take_deletion(_SOURCE, shop, message, as_of)
