from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import endcap
from endcap.data.build import build_dataset
from endcap.data.queries import Eligible, Visit
from endcap.data.ragged import Ragged
from endcap.data.tables import Tables
from endcap.engine.engine import Engine
from endcap.engine.requests import Request
from endcap.models import Popular, Search
from endcap.models.product_types import product_types

PRODUCTS = [
    ("M1", "Red Mug", "Stoneware", True),
    ("M2", "Blue Mug", None, True),
    ("L1", "Red Paper Lantern", None, True),
    ("L2", "Green Lantern", None, False),
    ("T1", "Crème Brûlée Torch", "<b>Fits</b> in a mug", True),
    ("007", "AA Batteries 1500", None, True),
    ("7", "Children's Umbrella", None, True),
    ("X", None, None, True),
]


@pytest.fixture(scope="module")
def search():
    items = pl.DataFrame(PRODUCTS, ["item_id", "title", "description", "available"], orient="row")
    events = pl.DataFrame({"user_id": ["u", "v"], "item_id": ["M2", "M2"]})
    data = build_dataset(
        Tables(
            events,
            items.with_columns(url=pl.lit("https://shop.example/secret"), supplier=pl.lit("Secret Ltd")),
        )
    )

    def ask(text, model=Search().fit(data), **options):  # noqa: B008
        model = Search(**options).fit(data) if options else model
        top = model.retrieve(data.queries([Visit(text=text)]), 10, Eligible(data.offered, Ragged.empty(1)))
        return [data.items[item] for item in top.items[0] if item >= 0]

    return ask


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("red mug", ["M1"]),
        ("MUGS, red!", ["M1"]),
        ("a mug in red", ["M1"]),
        ("battery", ["007"]),
        ("creme brulee", ["T1"]),
        ("childrens", ["7"]),
        ("lanturn", ["L1"]),
        ("alntern", ["L1"]),
        ("umbrelal", ["7"]),
        ("ombrela", []),
        ("red lant", ["L1"]),
        ("green lantern", ["L1"]),
        ("1501", []),
        ("l1", ["L1"]),
        ("007", ["007"]),
        ("7", ["7"]),
        ("x", []),  # it has no title, so it is never offered
        ("L2", []),
        ("secret", []),
        ("b", []),
        ("zebra", []),
        ("zebra striped garden mug", []),
        ("lantern \udc80", ["L1"]),
        ("  ", []),
        (None, []),
    ],
)
def test_matches(search, text, expected):
    assert search(text) == expected


def test_a_title_outranks_a_description_and_sales_settle_a_tie(search):
    assert search("mug") == ["M2", "M1", "T1"]
    assert search("mug", columns={"description": 0}) == ["M2", "M1"]


def test_typos_can_be_turned_off(search):
    assert search("lanturn", typos=0) == []


@given(st.text(max_size=60))
def test_any_text_gives_distinct_products_on_sale(search, text):
    found = search(text + " mug")
    assert len(found) == len(set(found))
    assert "L2" not in found


GROCER = {  # title: buyers
    "Lunch Box Fox": 1,
    "Hearts Doormat": 1,
    "Grey Jewellery Stand": 1,
    "Glass T-Light Holder": 1,
    "FRZN Peas": 1,
    "Canned Peas": 3,
    "Whole Milk": 30,
    "Skimmed Milk": 20,
    "Goat Milk": 0,
    "Milk Chocolate": 35,
    "Fishing Magazine": 3,
    "Smoked Fish": 2,
    "Velvet Sofa": 1,
    "Linen Sofa": 9,
    "Sleeper Settee": 1,
}
START = datetime(2024, 1, 1, tzinfo=UTC)


def grocer(searches=()):
    """Each search is a person, a query and what they clicked a minute later."""
    rows = [
        (f"{title}{buyer}", "purchase", title, None, START)
        for title, buyers in GROCER.items()
        for buyer in range(buyers)
    ]
    for at, (person, query, clicked) in enumerate(searches):
        moment = START + timedelta(hours=at)
        rows += [(person, "search", None, query, moment)]
        rows += [(person, "click", clicked, None, moment + timedelta(minutes=1))]
    events = pl.DataFrame(
        rows, ["user_id", "event", "item_id", "query", "timestamp"], orient="row", infer_schema_length=None
    )
    return endcap.read(events, pl.DataFrame({"item_id": list(GROCER), "title": list(GROCER)}))


def found(model, data, text):
    return [
        data.items[item]
        for item in model.retrieve(data.queries([Visit(text=text)]), 10).items[0]
        if item >= 0
    ]


@pytest.fixture(scope="module")
def fitted():
    data = grocer()
    return Search().fit(data), data


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lunchboxes", ["Lunch Box Fox"]),
        ("door mat", ["Hearts Doormat"]),
        ("gray jewelry", ["Grey Jewellery Stand"]),
        ("tea light", ["Glass T-Light Holder"]),
        ("frozen peas", ["FRZN Peas"]),
        ("magazeen", ["Fishing Magazine"]),
        ("fish", ["Smoked Fish", "Fishing Magazine"]),
        ("couch", []),
    ],
)
def test_words_are_split_joined_and_spelled_as_people_do(fitted, text, expected):
    assert found(*fitted, text) == expected


def test_a_thing_is_found_by_its_other_everyday_name_and_not_by_stray_words():
    titles = ["Laundry Detergent", "Hand Soap", "Gift Wrap", "Paper Sandwich Wraps"]
    items = pl.DataFrame({"item_id": titles, "title": titles})
    data = endcap.read(pl.DataFrame({"user_id": "u", "item_id": titles}), items)
    search = Search().fit(data)
    assert found(search, data, "laundry soap") == ["Laundry Detergent"]
    assert found(search, data, "wrapping paper") == ["Gift Wrap"]


def test_an_answer_says_when_it_matches_only_some_of_the_words(fitted):
    model, data = fitted
    engine = Engine(data, {"search": model}, Popular().fit(data))
    texts = "velvet milk", "velvet soffa", "zebra"
    answers = engine.answer([Request(placement="search", text=text) for text in texts])
    assert [answer.notes for answer in answers] == [
        ("No product matches every word of this search.",),
        (),
        ("No product matches this search.",),
    ]


def test_a_match_that_cannot_be_shown_hides_no_other(fitted):
    model, data = fitted
    engine = Engine(data, {"search": model}, Popular().fit(data))
    assert engine.recommend(query="velvet sofa").item_ids == ["Velvet Sofa"]
    blocking = engine.with_settings(rules=[{"name": "no", "action": "block", "items": ["Velvet Sofa"]}])
    assert blocking.recommend(query="velvet sofa").item_ids == ["Linen Sofa"]
    engine.shelf.update({"Velvet Sofa": {"status": "draft"}})
    assert engine.recommend(query="velvet sofa").item_ids == ["Linen Sofa"]


def test_the_type_that_was_named_comes_first_and_its_bestseller_leads(fitted):
    assert found(*fitted, "milk")[:2] == ["Whole Milk", "Skimmed Milk"]


def test_what_several_people_chose_after_a_query_is_learned():
    searches = [(f"p{at}", "Couches" if at % 2 else "couch", "Sleeper Settee") for at in range(3)]
    searches += [(f"q{at}", "sofa", "Velvet Sofa") for at in range(8)]
    searches += [("flooder", "my secret", "Goat Milk")] * 9
    data = grocer(searches)
    model = Search().fit(data)

    assert found(model, data, "couch") == ["Sleeper Settee"]
    assert found(model, data, "sofa")[0] == "Velvet Sofa"
    assert found(model, data, "my secret") == []
    assert b"secret" not in model.state["queries"].tobytes()
    assert found(Search(clicks=False).fit(data), data, "couch") == []


def test_logged_searches_are_backtested_and_made_up_ones_are_labelled(synthetic):
    def row(data):
        trained = endcap.train(data, "popular", placements=["search"])
        return trained.manifest.backtest[0]

    logged = row(grocer([(f"p{at}", "couch", "Sleeper Settee") for at in range(240)]))

    assert not logged.simulated
    assert (logged.score.mean, logged.baselines["words alone"].mean) == (1, 0)
    assert row(endcap.read(synthetic.events.filter(pl.col("event") != "search"), synthetic.items)).simulated


def test_a_product_added_later_is_found_in_the_same_ways(fitted):
    model, data = fitted
    items = np.array([data.n_items], np.int32)
    later = model.with_products(items, pl.DataFrame({"title": ["Grey Tea Pot"]}), product_types(data))

    assert later.matches(data.queries([Visit(text="gray teapots")])).items.tolist() == items.tolist()
    assert not len(model.matches(data.queries([Visit(text="teapots")])).items)
