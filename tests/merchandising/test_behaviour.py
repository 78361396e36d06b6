"""Conditions on what a person has done, on their cart and on their search."""

import time

import polars as pl
import pytest

from endcap import Shop
from endcap.data.events import DAY
from endcap.data.queries import Event
from endcap.engine.requests import Request
from endcap.errors import ConfigError
from endcap.store.records import ServedList

COLUMNS = {
    "brand": ["Acme", "Acme", "Bolt", "Bolt", "Cove", None],
    "category": ["Tea", "Mugs", "Tea", "Mugs", "Jam", "Jam"],
    "price": [0.1, 0.2, 10.0, 20.0, 30.0, 45.0],
    "cost": [0.05] * 6,
}


@pytest.fixture(scope="module")
def shop(ordered):
    users = pl.DataFrame({"user_id": ["ann", "bob"], "tier": ["basic", None]})
    return ordered(bought={"ann": [0, 2], "bob": [4]}, users=users, **COLUMNS)


def matching(engine, condition, user="ann", **asked):
    return sorted(map(int, engine.recommend(user, placement="rank", filter=condition, **asked).item_ids))


def ago(days):
    return time.time() - days * DAY


@pytest.mark.parametrize(
    ("condition", "wanted"),
    [
        ("item_id IN user.bought", [0, 2, 3]),
        ("item_id NOT IN user.bought", [1, 4, 5]),
        ("item_id IN user.viewed", [1, 5]),
        ("brand NOT IN user.bought", [4]),
        ("'2' IN user.bought AND price < 1", [0, 1]),
        ("'4' IN user.bought", []),
        ("days_since_bought < 7", [3]),
        ("days_since_bought < 2", []),
        ("days_since_bought > 1e9", [1, 4, 5]),
        ("days_since_mailed > 1e9", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_what_a_person_has_bought_and_viewed(shop, condition, wanted):
    events = [Event("3", "purchase", ago(3), basket="order"), Event("1", "click", ago(1))]
    assert matching(shop, condition, events=events, viewed=["5"]) == wanted


def test_a_cold_user_and_someone_who_opts_out_have_no_past(shop):
    for asked in ({"user": None}, {"opted_out": True}):
        assert matching(shop, "item_id IN user.bought OR days_since_bought < 1e9", **asked) == []
        assert len(matching(shop, "item_id NOT IN user.bought", **asked)) == 6


def test_a_product_added_since_training_counts(ordered):
    engine = ordered(3)
    engine.update_items({"7": {"title": "New"}})
    assert matching(engine, "days_since_bought < 2", events=[Event("7", "purchase", ago(1))]) == [7]


def test_a_rule_rests_what_was_mailed_lately(shop):
    engine = shop.with_rules([{"name": "rest", "action": "block", "where": "days_since_mailed < 14"}])
    (answer,) = engine.answer([Request("ann", placement="rank", mailed={"1": ago(3), "2": ago(30)})])
    assert sorted(answer.item_ids) == ["0", "2", "3", "4", "5"]


@pytest.mark.parametrize(
    ("condition", "cart", "wanted"),
    [
        ("price >= 50 - cart.total", [2, 2], [4, 5]),
        ("price >= 50 - cart.total", [], []),
        ("cart.total = 0.3 AND cart.count = 2 AND price < 1", [0, 1], [0, 1]),
        ("brand IN cart.brand", [0, 4, 5], [0, 1, 4]),
        ("brand = cart.brand", [0, 4], [0, 1, 4]),
        ("brand <> cart.brand", [0, 4], [2, 3]),
        ("NOT price <= cart.price", [2, 3], [4, 5]),
        ("'Jam' IN cart.category AND price < 1", [4, 0], [0, 1]),
        ("'Jam' NOT IN cart.category AND price < 1", [], [0, 1]),
        ("cart.category LIKE 'j%' AND price < 1", [0, 4], [0, 1]),
    ],
)
def test_the_whole_cart(shop, condition, cart, wanted):
    assert matching(shop, condition, cart=cart) == wanted


def test_a_rule_that_fills_the_gap_to_free_delivery(shop):
    gap = {
        "name": "gap",
        "action": "filter",
        "where": "price >= 50 - cart.total",
        "audience": "cart.total < 50",
    }
    same = {"name": "same", "action": "filter", "where": "brand IN cart.brand"}
    assert shop.with_rules([gap]).recommend(cart=[3]).item_ids == ["4", "5"]
    assert len(shop.with_rules([gap]).recommend(cart=[3, 4])) == 4
    assert len(shop.with_rules([same]).recommend()) == 6  # skipped, since there is no cart


def test_a_pin_for_one_search_shows_a_product_that_the_words_miss(plain):
    usual = plain.recommend(query="glazed mug")
    other = next(
        item for item in plain.recommend().item_ids if item not in plain.recommend(query="mug").item_ids
    )
    pin = {"name": "pin", "action": "pin", "items": [other]}
    engine = plain.with_rules([pin | {"audience": "query = 'glazed mug'"}])
    answer = engine.recommend(query=" Glazed   MUG ")
    assert answer.item_ids == [other, *usual.item_ids] and answer.total == usual.total + 1
    assert other not in engine.recommend(query="mug").item_ids
    assert other not in plain.with_rules([pin]).recommend(query="glazed mug").item_ids


def test_a_shops_own_column_keeps_its_name(ordered):
    engine = ordered(query=["a", "b"], days_since_bought=[1, 9])
    rules = [{"name": "own", "action": "block", "where": "query = 'a' AND days_since_bought < 5"}]
    assert engine.with_rules(rules).recommend().item_ids == ["1"]


def test_a_browser_needs_a_signed_customer_and_reads_no_attribute(shop):
    assert matching(shop, "item_id IN user.bought", trusted=False) == [0, 2]
    for condition in ("item_id IN user.bought", "days_since_mailed < 3"):
        with pytest.raises(ConfigError, match="user_token"):
            matching(shop, condition, None, trusted=False, visitor="v" * 20)
    with pytest.raises(ConfigError, match="secret key"):
        matching(shop, "user.tier = 'basic'", trusted=False)
    with pytest.raises(ConfigError, match="no product attribute 'cost'"):
        matching(shop, "cart.cost < 1", trusted=False)


def test_a_browsers_attributes_override_nothing(shop):
    rule = {
        "name": "gold",
        "action": "pin",
        "items": ["5"],
        "audience": "user.tier = 'gold' OR user.orders > 5",
    }
    engine = shop.with_rules([rule])

    def is_pinned(user, trusted, **attributes):
        return engine.recommend(user, attributes=attributes, trusted=trusted)[0].item_id == "5"

    assert is_pinned("ann", True, tier="gold") and is_pinned("bob", False, tier="gold")
    assert not is_pinned("ann", False, Tier="gold") and not is_pinned("bob", False, orders=9)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("user.bought = 3", "Write item_id IN user.bought"),
        ("price IN user.viewed", "column of text"),
        ("cart.totl > 3", "Did you mean 'total'"),
        ("days_since_boght > 3", "Did you mean 'days_since_bought'"),
    ],
)
def test_a_mistake_is_refused_when_the_rule_is_made(shop, condition, message):
    with pytest.raises(ConfigError, match=message):
        shop.with_rules([{"name": "wrong", "action": "block", "where": condition}])


def test_a_shop_looks_up_its_mailings_under_any_name_of_the_customer(tmp_path):
    orders = pl.DataFrame({"user_id": ["ann", "bob", "bob"], "item_id": ["A", "B", "C"]})
    users = pl.DataFrame({"user_id": ["ann"], "email": ["ann@example.com"]})
    with Shop.train(tmp_path / "shop", orders, users=users, model="popular") as shop:
        mailed = [("1", ago(40), ["B", "C"]), ("2", ago(3), ["B"])]
        shop.store.log_served(
            [
                ServedList(
                    name, at, "ann", None, "home", "v", False, items, ["model"] * len(items), mailing="news"
                )
                for name, at, items in mailed
            ]
        )
        asked = {"placement": "rank", "filter": "days_since_mailed BETWEEN 30 AND 50"}
        assert shop.recommend("ann", **asked).item_ids == ["C"] and not shop.recommend("bob", **asked)
        shop.rules.save("rest", {"action": "block", "where": "days_since_mailed < 14"})
        assert sorted(shop.recommend("ann@example.com", placement="rank").item_ids) == ["A", "C"]
        assert sorted(shop.batch(placement="rank").filter(user_id="ann")["item_id"]) == ["A", "C"]
