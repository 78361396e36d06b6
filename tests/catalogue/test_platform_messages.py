"""Shopify's and WooCommerce's messages about products that a file has described."""

import time

import polars as pl
import pytest

from endcap.platforms.shopify import products as shopify
from endcap.platforms.shopify.orders import take_order
from endcap.platforms.woocommerce import products as woocommerce
from endcap.shop.lifecycle.retraining import retrain

pytestmark = pytest.mark.slow

PRODUCTS = """\
Handle,Title,Option1 Name,Option1 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,\
Variant Inventory Policy,Variant Price,Status
poster,Poster,Title,Default Title,POSTER,,0,deny,8,active
vest,Vest,Size,S,,shopify,4,deny,15,active
vest,,,M,,shopify,4,deny,15,
hat,Hat,Size,S,HAT-S,shopify,4,deny,9,active
hat,,,M,HAT-M,shopify,4,deny,9,
bag,Bag,Title,Default Title,,shopify,4,deny,20,active
"""
EVERYTHING = ["bag", "hat", "poster", "vest"]
NUMBERS = {"poster": 71, "vest": 72, "hat": 73, "bag": 74}


@pytest.fixture
def shop(trained, saved):
    orders = pl.DataFrame({"user_id": list("aabb"), "item_id": ["poster", "vest", "hat", "bag"]})
    return trained(orders, saved("products.csv", PRODUCTS, time.time() - 3600))


def message(name, *variants, **more):
    """As since API 2024-07: with no `inventory_management`."""
    number = NUMBERS[name]
    return {
        "id": number,
        "handle": name,
        "title": name.title(),
        "status": "active",
        "variants": [
            {"id": number * 10 + "SML".find(option), "title": option, "sku": sku, "price": "9.00"}
            | {"inventory_policy": "deny", "inventory_quantity": stock}
            for option, sku, stock in variants
        ],
        **more,
    }


def offered(shop):
    """It must be the same after a retraining."""
    found = sorted(shop.recommend(n=50).item_ids)
    retrain(shop.folder.path, force=True)
    shop.refresh()
    assert sorted(shop.recommend(n=50).item_ids) == found
    return found


@pytest.mark.parametrize(
    "sent",
    [
        message("vest", ("S", None, 0), ("M", None, 0)),
        message("bag", ("Default Title", None, 0), status="draft"),
        message("hat", ("S", "HAT-S", 0)),
    ],
    ids=["sold out with no SKUs", "a draft with no SKU", "a variant removed and the rest sold out"],
)
def test_a_message_is_the_products_whole_list_of_variants(shop, sent):
    shopify.take_product(shop, sent, None)

    assert offered(shop) == [name for name in EVERYTHING if name != sent["handle"]]
    assert len(shop.item(sent["handle"]).variants) == 1 + (sent["handle"] != "bag")


def test_variants_that_a_message_gives_only_by_id_stay(shop):
    shopify.take_product(shop, message("hat", ("S", "HAT-S", 1), ("M", "HAT-M", 1), ("L", "HAT-L", 1)), None)
    named = [{"admin_graphql_api_id": f"gid://shopify/ProductVariant/{each}"} for each in (730, 731)]
    shopify.take_product(shop, message("hat", ("S", "HAT-S", 0), variant_gids=named), None)

    assert [each.availability for each in shop.item("hat").variants] == ["sold_out", "on_sale", "left_out"]


def test_untracked_stock_stays_untracked(shop):
    shopify.take_product(shop, message("poster", ("Default Title", "POSTER", 0)), None)

    assert offered(shop) == EVERYTHING
    assert (shop.item("poster").price, shop.item("poster").stock) == (9, None)


@pytest.mark.parametrize(("name", "skus"), [("hat", ("HAT-S", "HAT-M")), ("vest", (None, None))])
def test_an_edited_handle_is_the_same_product(shop, name, skus):
    shopify.take_product(shop, message(name, ("S", skus[0], 1), ("M", skus[1], 1), handle="renamed"), None)

    assert offered(shop) == EVERYTHING
    assert {shop.item(each).item_id for each in ("renamed", NUMBERS[name], NUMBERS[name] * 10)} == {name}


def test_a_deletion_that_cannot_be_matched_waits_for_the_id(shop, trained, saved):
    deleted_at, notes = time.time() - 10, []
    assert shopify.take_product_deletion(shop, {"id": 74}, deleted_at) == 0
    trained(
        None,
        saved("stock.csv", "item_id,stock\nHAT-S,1\n"),
        on_read=lambda data: notes.extend(data.tables.readings[-1].notes),
    )
    assert any("none is known by yet: 74" in note for note in notes)

    shopify.take_product(shop, message("bag", ("Default Title", None, 3)), deleted_at - 10)  # a late retry
    assert (offered(shop), shop.item("bag").availability) == (["hat", "poster", "vest"], "deleted")


def order_of(**line):
    return {
        "id": 5,
        "name": "#1005",
        "customer": {"id": 8},
        "created_at": "2026-03-01T10:00:00Z",
        "financial_status": "paid",
        "line_items": [{"id": 1, "price": "9.00", "quantity": 1, **line}],
    }


def test_an_order_line_with_no_sku_joins_its_product_and_size_at_once(shop):
    take_order(shop, order_of(product_id=72, variant_id=721, sku=None, name="Vest - M"))

    (item,) = shop.recommend("8", placement="rank", filter="item_id IN user.bought")
    assert (item.item_id, item.variant_id) == ("vest", "721")
    assert [(each.options, each.variant_id) for each in shop.item(72).variants] == [("S", None), ("M", "721")]


@pytest.mark.parametrize("is_order_late", [False, True])
def test_an_order_shows_whose_number_a_deletion_has(shop, is_order_late):
    steps = [
        lambda: take_order(shop, order_of(product_id=73, variant_id=730, sku="HAT-S", name="Hat - S")),
        lambda: shopify.take_product_deletion(shop, {"id": 73}, None),
    ]
    for step in reversed(steps) if is_order_late else steps:
        step()

    assert offered(shop) == ["bag", "poster", "vest"]


def test_a_variation_of_an_unknown_parent_is_not_offered(shop):
    variation = {
        "id": 61,
        "parent_id": 60,
        "type": "variation",
        "name": "AUTO-DRAFT - S",
        "status": "publish",
    }
    woocommerce.take_product(shop, variation | {"stock_status": "instock", "regular_price": "5"}, None)

    assert offered(shop) == EVERYTHING
