import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import endcap
from endcap.data.attributes import Attributes
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError
from endcap.evaluation.fairness.audit import audit, discounted
from endcap.models import ALS, Model, Popular, create
from endcap.simulation.synthetic import SyntheticShop
from endcap.training.backtest import engine_of


@pytest.fixture(scope="module")
def shop():
    return SyntheticShop(customers=1500, events=40_000)


@pytest.fixture(scope="module")
def fair(shop):
    data = shop.dataset()
    return engine_of(data, "home", ALS(factors=16).fit(data))


def steering(fair, scores):
    """The same engine, but that the North gets the products with the highest `scores`."""
    north = np.append((fair.data.user_attributes.column("region") == "North").to_numpy(), False)

    class Steering(Model):
        name = "steering"

        def _fit(self, data):
            self.parts = {"usual": ALS(factors=16).fit(data)}
            return {}

        def score(self, queries, candidates):
            steered = north[np.minimum(queries.users, len(north) - 1), None]
            usual = self.parts["usual"].score(queries, candidates)
            return np.where(steered, scores[candidates], usual).astype(np.float32)

    return engine_of(fair.data, "home", Steering().fit(fair.data))


def flags(found):
    return {(each.attribute, each.group, each.measure) for each in found.findings}


@pytest.mark.slow
def test_an_unbiased_shop_raises_no_flag(fair):
    found = audit(fair, ["region", "household_size"])
    assert not found.findings
    assert [len(each.groups) for each in found.breakdowns] == [5, 5]
    assert found.breakdowns[0].measures == ["accuracy", "price", "diversity"]
    assert "No group stands out" in str(found)


def test_prices_that_follow_taste_are_not_blamed_on_the_engine(fair):
    found = audit(fair, "age")  # in the synthetic shop, taste depends on age
    assert found.breakdowns[0].groups[0].name.startswith("under ")
    assert {each.mirrors_history for each in found.findings if each.measure == "price"} == {True}


def test_groups_drawn_by_lot_raise_no_flag(fair):
    rng = np.random.default_rng(0)
    lots = {f"lot{at}": rng.choice(list("abcdefgh"), len(fair.data.users)) for at in range(30)}
    data = replace(
        fair.data, user_attributes=Attributes(fair.data.user_attributes.frame.with_columns(**lots))
    )
    engine = engine_of(data, "home", fair.models["home"])
    assert not audit(engine, list(lots)).findings


def test_steering_one_region_to_dear_products_is_flagged(fair):
    found = audit(steering(fair, fair.data.prices), ["region", "household_size"])
    assert {("region", "North", "price"), ("region", "North", "accuracy")} <= flags(found)
    assert {each.group for each in found.findings} == {"North"}
    price = next(each for each in found.findings if each.measure == "price")
    assert price.value > 2 * price.others
    assert price.mirrors_history is False
    assert price.text in found.to_html()


def test_keeping_discounts_from_one_region_is_flagged(shop):
    items = shop.items.with_columns(compare_at_price=pl.col("price") * (1 + pl.int_range(pl.len()) % 2))
    data = endcap.read(shop.events, items, shop.users)
    engine = engine_of(data, "home", Popular().fit(data))
    assert discounted(engine.shelf).sum() == len(items) // 2
    assert not audit(engine, "region").findings
    rule = {
        "name": "full price",
        "action": "block",
        "where": "discount > 0",
        "audience": "user.region = 'North'",
    }
    assert ("region", "North", "discount") in flags(audit(engine.with_rules([rule]), "region"))


@pytest.mark.slow
def test_a_large_gap_learned_from_history_is_flagged_as_such(shop):
    dear = shop.items.filter(pl.col("price") > pl.col("price").quantile(0.7))["item_id"].implode()
    north = shop.users.filter(region="North")["user_id"].implode()
    events = shop.events.filter(~pl.col("user_id").is_in(north) | pl.col("item_id").is_in(dear))
    data = endcap.read(events, shop.items, shop.users)
    found = audit(engine_of(data, "home", ALS(factors=16).fit(data)), "region")
    assert [each.mirrors_history for each in found.findings if each.measure == "price"] == [True]


def test_small_groups_are_neither_shown_nor_named(shop):
    codes = ["ZZ9 <b>rare"] * 19 + [f"AB{at % 2} {at}" for at in range(len(shop.users) - 19)]
    data = endcap.read(shop.events, shop.items, shop.users.with_columns(postcode=pl.Series(codes)))
    found = audit(engine_of(data, "home", Popular().fit(data)), ["postcode", "Postcode:3"])
    whole, district = found.breakdowns
    assert not whole.groups
    assert [group.name for group in district.groups] == ["AB0…", "AB1…"]
    assert (district.suppressed_groups, district.suppressed_customers) == (1, 19)
    assert "ZZ9" not in json.dumps(found.to_dict(), allow_nan=False) + found.to_html() + str(found)


def test_bestsellers_concentrate_exposure_and_content_narrows_lists(fair):
    data = fair.data
    popular = audit(engine_of(data, "home", Popular().fit(data)))
    assert popular.exposure.gini > 0.85 > popular.demand.gini
    assert not popular.breadth.narrower
    alike = engine_of(data, "home", create("content").fit(data), EngineSettings(diversity={"dial": 0}))
    assert audit(alike).breadth.narrower


@pytest.mark.slow
def test_protected_attributes_are_audited_only_when_named(shop):
    users = shop.users.select("user_id", gender=pl.Series(["f", "m"] * (len(shop.users) // 2)))
    data = endcap.read(shop.events.drop("device"), shop.items, users)
    assert [each.attribute for each in endcap.evaluate(data, "popular").audit.breakdowns] == ["region"]
    assert "By gender" in endcap.evaluate(data, "popular", by="gender").to_html()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"by": "regoin"}, "Did you mean 'region'"),
        ({"placement": "cart"}, "one customer"),
        ({"min_group": 1}, "10"),
    ],
)
def test_a_mistake_is_named(fair, arguments, words):
    with pytest.raises(ConfigError, match=words):
        audit(fair, **arguments)
