"""What every placement promises, whatever the rules."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from endcap.data.availability import Status
from endcap.data.build import build_dataset
from endcap.data.placements import PLACEMENTS, POLICIES
from endcap.data.queries import Event
from endcap.data.tables import Tables
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, ModelError
from endcap.models.popularity import Popular
from endcap.models.registry import create
from endcap.training.train import train

NEED_MORE = ("together", "recently_viewed", "new_arrivals")  # pairs with three buyers, views and dates
PADDED = [name for name in PLACEMENTS if POLICIES[name].pads]


def shop(bought, products, **columns):
    events = pl.DataFrame(
        [(user, item) for user, items in bought.items() for item in items],
        ["user_id", "item_id"],
        orient="row",
    )
    items = pl.DataFrame(
        {"item_id": list(products), "title": [f"Thing {name}" for name in products], **columns}
    )
    return train(build_dataset(Tables(events, items)), backtest=False)


def ask(engine, placement, user="u1", item="A", **more):
    given = {"similar": {"item": item}, "cart": {"cart": [item]}, "search": {"query": "thing"}}
    given["together"] = given["similar"]
    return engine.recommend(user, placement=placement, **given.get(placement, {}), **more)


def test_what_a_customer_has_does_not_come_back():
    engine = shop({"u1": "AB", "u2": "ABC", "u3": "D"}, "ABCD")
    answer = ask(engine, "discover", n=4)
    assert answer.item_ids == ["C", "D"]
    assert "Only 2 of the 4" in answer.notes[0]


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_bestseller_that_sells_out_after_training_is_in_no_list(placement):
    engine = shop({"u1": "AB", "u2": "BC", "u3": "AB", "u4": "BD"}, "ABCD")
    status = np.where(engine.data.items.ids == "B", Status.UNAVAILABLE, engine.data.status).astype(np.uint8)
    later = Engine(replace(engine.data, status=status, products=None), engine.models, engine.fallback)
    assert ask(later, placement).item_ids or placement in NEED_MORE
    for user in ("u1", "u2", "nobody"):
        assert "B" not in ask(later, placement, user).item_ids


@pytest.mark.parametrize("placement", [*PADDED, "search"])
def test_lists_are_full_and_hold_nothing_twice(placement):
    engine = shop({"u1": "A", "u2": "BC", "u3": "BD"}, "ABCDEFGHIJKL")
    assert len(set(ask(engine, placement, exclude="A").item_ids)) == 10
    assert sorted(ask(engine, placement, exclude="A", n=50).item_ids) == list("BCDEFGHIJKL")


@pytest.mark.parametrize("placement", ["home", "discover"])
def test_customers_get_their_own_lists(placement):
    teas = {f"t{at}": ("AB", "BC", "AC")[at % 3] for at in range(10)}
    tools = {f"d{at}": ("DE", "EF", "DF")[at % 3] for at in range(20)}
    engine = shop(teas | tools, "ABCDEF")
    assert ask(engine, placement, "t0")[0].item_id == "C"
    assert ask(engine, placement, "d0")[0].item_id == "F"


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_strangers_get_a_labelled_fallback(placement):
    engine = shop({"u1": "AB", "u2": "BC"}, "ABC")
    answer = ask(engine, placement, "nobody", "nothing")
    if placement in ("buy_again", *NEED_MORE):
        assert not answer.items and answer.notes
    elif placement in ("trending", "search"):
        assert len(answer) == 3
    else:
        assert answer[0].item_id == "B" and answer.fallback and "fallback" in answer.notes[0]


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_blank_attributes_break_no_request(placement):
    engine = shop({"u1": "AC", "u2": "ABC"}, "AB", category=["Tea", None], price=[2.0, None])
    answer = ask(engine, placement)
    assert answer.items or placement in NEED_MORE
    assert all(np.isfinite(item.score) and "None" not in item.reason.text for item in answer)


def test_numbers_serve_as_ids():
    engine = shop({"42": ["007", "1"], "43": ["007", "1", "7"], "44": ["2"]}, ["007", "7", "1", "2"])
    assert engine.recommend(np.int64(42)).item_ids == engine.recommend("42").item_ids == ["7", "2"]
    for cart in (np.int32(7), np.array([7]), pl.Series([7]), 7.0):
        assert sorted(engine.recommend(cart=cart).item_ids) == ["007", "1", "2"]


@pytest.mark.parametrize("field", ["user", "item"])
def test_several_ids_are_not_taken_for_one_stranger(engine, field):
    with pytest.raises(ConfigError, match="one id"):
        engine.recommend(**{field: ["C0001", "C0002"]})


def test_a_purchase_a_moment_ago_leaves_discover():
    engine = shop({"u1": "AB", "u2": "ABC", "u3": "D"}, "ABCD")
    assert ask(engine, "discover", events=[Event("C", "purchase")]).item_ids == ["D"]


def test_onboarding_answers_steer_the_list():
    engine = shop({"u1": "AB", "u2": "AB", "u3": "CD", "u4": "CD", "u5": "CD"}, "ABCD")
    assert len(engine.onboarding.items(3)) == 3
    first = engine.recommend(placement="discover", events=engine.onboarding.events(["A"]))[0]
    assert first.item_id == "B"


def test_ratings_are_predicted_or_a_model_that_can_is_named():
    events = pl.DataFrame({"user_id": list("aabbc"), "item_id": list("ABABA"), "rating": [5.0, 1, 5, 2, 4]})
    data = build_dataset(Tables(events.with_columns(event=pl.lit("rating"))))
    engine = Engine(data, {"home": create("baseline").fit(data)}, Popular().fit(data))
    assert 5 >= engine.predict("c", "A") > engine.predict("c", "B") >= 1
    assert 1 <= engine.predict("nobody", "nothing") <= 5
    pairs = [engine.predict("a", "B"), engine.predict("c", "A")]
    assert engine.predict(pl.Series(["a", "c"]), ["B", "A"]).tolist() == pytest.approx(pairs)
    with pytest.raises(ConfigError, match="3 customers and 2 products"):
        engine.predict(["a", "b", "c"], ["A", "B"])
    for unable in (Engine(data, {}, engine.fallback), shop({"u1": "A"}, "A")):
        with pytest.raises(ModelError, match="'svd'"):
            unable.predict("c", "A")


def test_a_mistyped_column_in_a_rows_filter_is_refused_at_once(engine):
    with pytest.raises(ConfigError, match=r"The page 'sale'.*prize"):
        engine.with_settings(pages={"sale": [{"placement": "home", "filter": "prize < 5"}]})


def test_lists_and_engines_are_tables_in_a_notebook(engine):
    answer = engine.recommend(n=3)
    assert answer.to_pandas()["item_id"].tolist() == answer.item_ids
    assert "buy_again" in engine._repr_html_()


def test_a_title_is_text_in_a_notebook():
    html = shop({"u1": "A"}, ["A", "<b>"]).recommend()._repr_html_()
    assert "Thing &lt;b&gt;" in html and "<b>" not in html


@pytest.mark.parametrize(
    "asked", [{"n": 0}, {"n": 2.5}, {"placement": "hom"}, {"cursor": "?"}, {"cursor": "e30"}]
)
def test_a_bad_request_gets_a_message(asked):
    with pytest.raises(ConfigError):
        shop({"u1": "A"}, "AB").recommend(**asked)


def test_a_model_in_the_settings_that_has_yet_to_be_trained_is_a_doubt():
    engine = shop({"u1": "AB", "u2": "BC"}, "ABC")
    settings = EngineSettings.parse({"placements": {"cart": {"model": "als"}}})
    (doubt,) = Engine(engine.data, engine.models, engine.fallback, settings).doubts()
    assert doubt.startswith("The model 'als' has not been trained for 'cart'") and "endcap retrain" in doubt
