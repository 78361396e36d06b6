from datetime import datetime, timedelta

import polars as pl
import pytest

import endcap

# Id, title, category, price and buyers.
PRODUCTS = [
    *[(f"mug{at}", f"Stoneware mug {at}", "Gifts", 10.0, 4) for at in range(1, 4)],
    ("gold", "Stoneware mug 4", "Gifts", 90.0, 4),
    ("unsold", "Stoneware mug 5", "Gifts", 10.0, 0),
    *[(f"sock{at}", f"Wool socks {at}", "Gifts", 10.0, 40) for at in range(1, 4)],
    ("85A", "Heart lantern", "Lighting", 5.0, 9),
    ("85a", "Heart lantern", "Lighting", 5.0, 2),
    ("86", "Star lantern", "Lighting", 5.0, 3),
    *[(f"tea{at}", f"Leaf tea {at}", "Pantry", 4.0, 70 if at < 6 else 1) for at in range(8)],
    ("honey", "Clover honey", "Pantry", 4.0, 20),
]


@pytest.fixture(scope="module")
def engine():
    items = pl.DataFrame(PRODUCTS, ["item_id", "title", "category", "price", "buyers"], orient="row")
    lines = [(f"{item}-{buyer}", item) for item, *_, buyers in PRODUCTS for buyer in range(buyers)]
    events = pl.DataFrame(
        [*lines, ("mug1-0", "sock1"), ("mug1-1", "sock1")], ["user_id", "item_id"], orient="row"
    )
    return endcap.train(endcap.read(events, items.drop("buyers")), backtest=False)


def test_its_own_type_comes_before_a_bestseller_with_the_same_buyers(engine):
    answer = engine.recommend(item="mug1", n=5)

    assert set(answer.item_ids[:2]) == {"mug2", "mug3"}  # near in price, and proven
    assert set(answer.item_ids[2:4]) == {"gold", "unsold"}
    assert answer.item_ids[4] == "sock1"
    assert answer[0].reason.text == "Similar to Stoneware mug 1"


def test_slow_sellers_of_its_type_wait_for_the_proven_products_of_the_category(engine):
    listed = engine.recommend(item="tea0", n=8).item_ids

    assert set(listed[:5]) == {f"tea{at}" for at in range(1, 6)}
    assert listed[5] == "honey"
    assert set(listed[6:]) == {"tea6", "tea7"}


@pytest.mark.parametrize(("item", "first"), [("85A", "86"), ("85a", "86"), ("86", "85A")])
def test_an_id_in_another_case_is_no_alternative(engine, item, first):
    answer = engine.recommend(item=item, n=50)

    assert answer.item_ids[0] == first
    assert {each.item_id for each in answer if each.placed_by == "model"} & {"85a", "85A"} <= {first}


def test_a_filter_is_met_from_the_whole_catalogue(engine):
    assert engine.recommend(item="mug1", filter="price > 50").item_ids == ["gold"]


def test_where_shoppers_switch_to_the_bestseller_it_leads_and_the_family_still_follows():
    """The bestseller costs far more than the other mugs, and is worded least like them."""
    mugs = {f"Plain stoneware mug {at}": 5.0 for at in range(4)} | {"Gilded mug": 90.0}
    prices = mugs | {"Wool socks": 5.0, "Oak lamp": 5.0}
    categories = ["Gifts"] * 6 + ["Lighting"]
    items = pl.DataFrame({"item_id": list(prices), "title": list(prices), "price": prices.values()})
    lines = []
    for person in range(3600):
        day = datetime(2024, 1, 1) + timedelta(hours=person)
        lines += [(str(person), list(mugs)[person % 4], day), (f"other{person}", "Oak lamp", day)]
        if person % 3 == 0 and person < 3600 - 30 * 24:
            lines += [(str(person), "Gilded mug", day + timedelta(days=30))]
    events = pl.DataFrame(lines, ["user_id", "item_id", "timestamp"], orient="row")
    events = events.with_columns(price=pl.col("item_id").replace_strict(prices))
    data = endcap.read(events, items.with_columns(category=pl.Series(categories)))

    engine = endcap.train(data, placements=["similar"])

    assert engine.models["similar"].name == "similar"
    assert engine.manifest.backtest[0].verdict != "worse"
    listed = engine.recommend(item="Plain stoneware mug 0").item_ids
    assert (listed[0], listed[4]) == ("Gilded mug", "Wool socks")


@pytest.mark.parametrize(("other_price", "first"), [(5.0, "garden"), (40.0, "sewing")])
def test_wording_outweighs_sales_only_in_a_type_whose_prices_differ_widely(other_price, first):
    products = [
        ("anchor", "Travel sewing kit", 5.0, 4),
        ("sewing", "Deluxe sewing kit", 5.0, 4),
        ("garden", "Herb garden kit", 5.0, 6),
        ("robot", "Solar robot kit", other_price, 1),
    ]
    items = pl.DataFrame(products, ["item_id", "title", "price", "buyers"], orient="row")
    lines = [(f"{item}-{buyer}", item) for item, *_, buyers in products for buyer in range(buyers)]
    data = endcap.read(pl.DataFrame(lines, ["user_id", "item_id"], orient="row"), items.drop("buyers"))

    assert endcap.train(data, backtest=False).recommend(item="anchor", n=1).item_ids == [first]
