import numpy as np
import polars as pl
import pytest

from endcap.data.build import build_dataset
from endcap.data.queries import Event, Visit
from endcap.data.tables import Tables
from endcap.engine.engine import Engine
from endcap.errors import ConfigError
from endcap.models.popularity import Popular
from endcap.models.registry import create


@pytest.fixture(scope="module")
def shop():
    pairs = {"a": "AB", "b": "AB", "c": "WC", "d": "WC", "e": "DEFGHIJKLMN"}
    events = pl.DataFrame(
        [(user, item) for user, own in pairs.items() for item in own], ["user_id", "item_id"], orient="row"
    )
    items = pl.DataFrame(
        {
            "item_id": list("ABWC"),
            "title": ["Assam {x}", "Mug", "Merlot", "Cheese"],
            "category": ["Tea", "Mugs", "Wine", "Dairy"],
        }
    )
    data = build_dataset(Tables(events, items))
    return Engine(data, {"discover": create("item-knn").fit(data)}, Popular().fit(data))


def first_reason(engine, *events, **asked):
    return engine.recommend(placement="discover", events=[Event(*each) for each in events], **asked)[0].reason


@pytest.mark.parametrize(
    ("kinds", "text"),
    [
        (["view"], "Because you viewed Assam {x}"),
        (["purchase", "view"], "Because you bought Assam {x}"),
        (["wishlist"], "Because you saved Assam {x}"),
        (["cart"], "Because you put Assam {x} in your cart"),
        (["pick"], "Because you picked Assam {x}"),
        (["pick_category"], "Because you picked Tea"),
    ],
)
def test_a_reason_says_what_the_person_really_did(shop, kinds, text):
    reason = first_reason(shop, *[("A", kind) for kind in kinds])
    assert reason.text == text
    assert (reason.item_id, reason.category) == ((None, "Tea") if kinds == ["pick_category"] else ("A", None))


def test_a_product_page_does_not_claim_that_its_product_is_in_the_cart(shop):
    engine = Engine(shop.data, {"cart": shop.models["discover"]}, shop.fallback)
    assert (
        engine.recommend(placement="cart", item="A")[0].reason.text == "Because of your interest in Assam {x}"
    )
    assert engine.recommend(cart="A", item="A")[0].reason.template == "because_carted"


def test_only_a_product_of_the_same_family_is_called_similar():
    titles = {"Owl doorstop": "Doorstops", "Duck doorstop": "Doorstops", "Owl hand warmer": "Warmers"}
    items = pl.DataFrame({"item_id": list(titles), "title": list(titles), "category": list(titles.values())})
    data = build_dataset(Tables(pl.DataFrame({"user_id": ["a"], "item_id": ["Owl doorstop"]}), items))
    engine = Engine(data, {"discover": create("content").fit(data)}, Popular().fit(data))
    assert {item.title: item.reason.text for item in engine.recommend("a", placement="discover")} == {
        "Duck doorstop": "Similar to Owl doorstop",
        "Owl hand warmer": "Because you bought Owl doorstop",
    }


def test_a_reason_never_names_a_sensitive_product(shop):
    reason = first_reason(shop, ("W", "purchase"))
    assert (reason.text, reason.item_id) == ("Suggested for you", None)
    assert not any("Merlot" in row.title or "Wine" in row.title for row in shop.page("c"))


def test_removing_the_named_product_lowers_the_score(plain):
    data, model, checked = plain.data, plain.models["discover"], 0
    for user in data.users.names[:20]:
        queries = data.queries([Visit(user)])
        for item in plain.recommend(user, placement="discover"):
            if item.reason.item_id:
                candidate = np.array([[data.items.find(item.item_id)]], np.int32)
                without = queries.without(data.items.encode([item.reason.item_id]))
                assert model.score(without, candidate) < model.score(queries, candidate)
                checked += 1
    assert checked > 100


def test_a_shop_can_translate(shop):
    templates = {
        "fr": {"because_viewed": "Vous avez vu {source}"},
        "de": {"because_viewed": "Gesehen: {source}"},
    }
    engine = shop.with_settings(reasons={"language": "de", "templates": templates})
    said = [
        first_reason(engine, ("A", "view"), context={"language": tag}).text
        for tag in ("fr_CA", None, "xx", "en")
    ]
    assert said == [
        "Vous avez vu Assam {x}",
        "Gesehen: Assam {x}",
        "Gesehen: Assam {x}",
        "Because you viewed Assam {x}",
    ]


@pytest.mark.parametrize(
    "template",
    [
        {"because_viewd": "a"},
        {"popular": "{source}"},
        {"resembles": "{source.__class__}"},
        {"resembles": "{"},
    ],
)
def test_a_template_that_cannot_work_is_refused(shop, template):
    with pytest.raises(ConfigError):
        shop.with_settings(reasons={"templates": {"fr": template}})
