"""A catalogue with variants that endcap 0.2.0 kept opens whole.

That version wrote released/0.2.0-variants.zip: a Shopify product list, then PATCHes and webhooks, and what it
then had on sale. Each product is named after what happened to it.
"""

import json
import shutil
from pathlib import Path

import pytest

from endcap import Shop
from endcap.platforms.shopify.products import take_product, take_product_deletion


@pytest.fixture(params=["as opened", "retrained"])
def shop(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released" / "0.2.0-variants.zip", tmp_path)
    with (Shop.train if request.param == "retrained" else Shop)(tmp_path / "shop") as shop:
        yield shop


def on_sale(shop):
    return {item.item_id: item.fields["price"] for item in shop.recommend(n=50, fields=["price"])}


def test_it_offers_what_it_offered_at_the_same_prices(shop, tmp_path):
    assert on_sale(shop) == json.loads((tmp_path / "on_sale.json").read_text())
    assert [(each.sku, each.stock) for each in shop.item("half").variants] == [("HALF-S", 0), ("HALF-M", 3)]


def test_new_stock_brings_back_only_what_had_sold_out(shop):
    before, names = on_sale(shop).keys(), ["soldout", "emptied", "draft", "drafted", "deleted", "recalled"]
    shop.update_items([{"item_id": f"{name.upper()}-S", "stock": 4} for name in names])

    assert on_sale(shop).keys() - before == {"soldout", "emptied"}


def test_the_platforms_next_messages_find_their_products(shop):
    def published(handle, number):
        variant = {"id": number * 10, "title": "S", "sku": f"{handle.upper()}-S", "price": "9.00"}
        variant |= {"inventory_quantity": 1, "inventory_policy": "deny"}
        return {"id": number, "handle": handle, "title": handle, "status": "active", "variants": [variant]}

    take_product(shop, published("draft", 9), None)
    take_product(shop, published("drafted", 3), None)
    take_product_deletion(shop, {"id": 4}, None)

    found = on_sale(shop)
    assert (found["draft"], found["drafted"], "arrived" in found) == (9, 9, False)
    assert len(shop.item("draft").variants) == 2
