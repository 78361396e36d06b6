"""Conditions on variants, and each customer's sizes."""

import shutil

import numpy as np
import polars as pl
import pytest

from endcap import Shop
from endcap.kernels.variants import owners_of_marked
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.privacy.erasure import erase

SHIRTS, BOOTS = [f"shirt{at}" for at in range(30)], [f"boot{at}" for at in range(6)]
IN_M = set(SHIRTS[1::2])  # the others, which sell better, are sold out in it
IN_42 = set(BOOTS[3:])


def variants():
    for at, shirt in enumerate(SHIRTS):
        for size, price in (("S", 10), ("M", 12), ("L", 14)):
            stock = 0 if size == "M" and shirt not in IN_M else 5
            colour = "red" if size == "L" else "blue"
            yield f"{shirt}-{size}", shirt, f"Cotton shirt {at}", "Shirts", size, colour, price, stock
    for at, boot in enumerate(BOOTS):
        for size in ("38", "42"):
            stock = 0 if size == "42" and boot not in IN_42 else 5
            yield f"{boot}-{size}", boot, f"Leather boot {at}", "Boots", size, "black", 60, stock


def purchases():
    for at in range(60):
        yield from ((f"other{at}", f"{shirt}-S", 1) for shirt in SHIRTS[:: 2 if at % 4 else 1][at % 3 :: 3])
        yield f"other{at}", f"{BOOTS[at % 8 % 6]}-38", 1
    yield from (("mia", name, 1) for name in ("shirt27-M", "shirt29-M", "boot5-42"))
    yield from (("ray", "shirt27-M", 1), ("ray", "shirt27-M", -1), ("ray", "shirt29-L", 1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    columns = ["item_id", "group_id", "title", "category", "size", "colour", "price", "stock"]
    items = pl.DataFrame(list(variants()), columns, orient="row")
    items = items.with_columns(image_url="https://shop.example/" + pl.col("item_id") + ".jpg")
    events = pl.DataFrame(list(purchases()), ["user_id", "item_id", "quantity"], orient="row")
    path = tmp_path_factory.mktemp("sizes") / "shop"
    Shop.train(path, events, items, model="popular").close()
    return path


@pytest.fixture
def shop(folder, tmp_path):
    with Shop(shutil.copytree(folder, tmp_path / "shop")) as shop:
        yield shop


def shirts(shop, *who, **asked):
    return shop.recommend(*who, filter="category = 'Shirts'", **asked)


@pytest.mark.slow
def test_a_filter_finds_the_products_with_such_a_variant_on_sale(shop):
    found = shop.recommend(filter="size = 'M'", n=50, fields=["price", "image_url", "size"])

    assert set(found.item_ids) == IN_M
    for item in found:
        assert item.variant_id == f"{item.item_id}-M"
        assert item.fields == {
            "price": 12,
            "image_url": f"https://shop.example/{item.variant_id}.jpg",
            "size": "M",
        }


def test_one_variant_must_meet_the_whole_condition(shop):
    assert not shop.recommend(filter="size = 'M' AND colour = 'red'")
    assert not shop.recommend(filter="size = 'L' AND price < 13")
    assert len(shop.recommend(filter="size = 'L' AND colour = 'red'", n=50)) == 30


def test_a_condition_on_variants_may_read_the_customers_past(shop):
    found = shop.recommend("mia", placement="rank", filter="size = 'L' AND item_id IN user.bought")

    assert {item.variant_id for item in found} == {"shirt27-L", "shirt29-L"}


def test_a_variant_that_sells_out_leaves_the_next_list(shop):
    shop.update_items([{"item_id": "shirt1-M", "stock": 0}, {"item_id": "shirt0-M", "stock": 1}])

    assert set(shop.recommend(filter="size = 'M'", n=50).item_ids) == IN_M - {"shirt1"} | {"shirt0"}


@pytest.mark.parametrize("asked", [{}, {"placement": "discover"}, {"placement": "rank", "n": 10}])
def test_what_is_sold_out_in_a_customers_size_ranks_down(shop, asked):
    assert not set(shirts(shop, **asked).item_ids) <= IN_M
    found = shirts(shop, "mia", **asked)

    assert len(found) == 10
    assert [item.variant_id for item in found] == [f"{name}-M" for name in found.item_ids]
    assert set(found.item_ids) <= IN_M


def test_it_is_still_listed_and_the_explanation_says_why_it_is_late(shop):
    listing = shirts(shop, "mia", placement="rank")
    assert (set(listing.item_ids[:15]), len(listing)) == (IN_M, 30)

    why = shop.explain("shirt0", "mia")
    assert why.position is None
    assert "sold out in the shopper's size" in why.verdict


def test_each_kind_of_product_has_its_own_size(shop):
    boots = shop.recommend("mia", placement="rank", filter="category = 'Boots'")

    assert {item.variant_id for item in boots[:3]} == {f"{name}-42" for name in IN_42}


def test_a_size_that_was_sent_back_is_not_theirs(shop):
    assert {item.variant_id[-1] for item in shirts(shop, "ray")} == {"L"}


@pytest.mark.slow
@pytest.mark.parametrize("line", [{"item_id": "shirt29", "variant_id": "shirt29-M"}, {"sku": "shirt29-M"}])
def test_a_size_is_learned_from_the_first_order_and_outlasts_a_retraining(shop, line):
    shop.record([{"event": "purchase", "user_id": "new", "order_id": "1", **line}])
    assert set(shirts(shop, "new").item_ids) <= IN_M

    retrain(shop.folder.path, force=True)
    shop.refresh()
    assert set(shirts(shop, "new").item_ids) <= IN_M


def test_the_cart_gives_a_strangers_size(shop):
    assert set(shirts(shop, cart=["shirt29-M"]).item_ids) <= IN_M


def test_a_filter_on_size_outranks_the_customers_own(shop):
    found = shop.recommend("mia", filter="size = 'S'")

    assert {item.variant_id[-1] for item in found} == {"S"}
    assert not set(found.item_ids) <= IN_M


def test_sizes_can_be_switched_off(shop):
    with shop.folder.settings.open("a") as settings:
        settings.write("\n[merchandising]\nsizes = []\n")
    with Shop(shop.folder.path) as plain:
        assert {item.variant_id[-1] for item in shirts(plain, "mia")} == {"S"}


def test_sizes_go_with_an_opt_out_and_with_erasure(shop):
    assert {item.variant_id[-1] for item in shirts(shop, "mia", opted_out=True)} == {"S"}
    row = shop.engine.data.users.find("mia")
    assert len(shop.engine.data.variants_bought[row]) == 3

    erase(shop.folder.path, "mia")
    with Shop(shop.folder.path) as later:
        assert not len(later.engine.data.variants_bought[row])


def test_a_size_or_price_that_changes_shows_after_changes_to_other_products(shop):
    def first_shirt():
        (item,) = shop.recommend("mia", items=["shirt0"])
        return item.variant_id, item.offer.price

    assert first_shirt() == ("shirt0-S", 10)
    shop.update_items([{"item_id": "new", "sku": "new-M", "title": "New shirt", "size": "M", "price": 1}])
    assert first_shirt() == ("shirt0-S", 10)
    shop.update_items([{"item_id": "shirt0-L", "size": "M", "price": 15}])
    assert first_shirt() == ("shirt0-L", 15)


def test_owners_are_found_in_any_order_and_across_blocks():
    random = np.random.default_rng(0)
    owners, (marked, eligible) = (
        random.integers(3000, size=5000, dtype=np.int32),
        random.random((2, 5000)) < 0.5,
    )

    found = owners_of_marked(marked, eligible, owners, 3000)
    assert np.array_equal(np.flatnonzero(found), np.unique(owners[marked & eligible]))
