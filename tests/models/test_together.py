import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import endcap
from endcap.engine.settings import EngineSettings
from endcap.models import Together

CUPS = [f"{colour} teacup" for colour in ("Rose", "Mint", "Lilac", "Lemon", "Peach")]
OTHERS = [f"{colour} {kind}" for colour in ("Oak", "Tin") for kind in ("lamp", "rug", "clock", "vase", "bin")]


def read(orders):
    """Each order is a buyer and some titles, which are also the ids."""
    lines = [(buyer, str(at), title, title) for at, (buyer, titles) in enumerate(orders) for title in titles]
    return endcap.read(pl.DataFrame(lines, ["user_id", "order_id", "item_id", "title"], orient="row"))


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    orders = [(f"any{at}", rng.choice(OTHERS, 2, replace=False).tolist()) for at in range(200)]
    orders += [(f"cook{at}", ["Pasta", "Sauce"]) for at in range(6)]
    orders += [(f"host{at}", CUPS + ["Cake stand"] * (at < 5)) for at in range(6)]
    orders += [("regular", ["Pasta", "Anchovies"])] * 20
    orders += [(f"pair{at}", ["Sauce", "Capers"]) for at in range(2)]
    return read([(buyer, [*titles, "Milk"]) for buyer, titles in orders])


@pytest.fixture(scope="module")
def engine(data):
    return endcap.train(data, "cooccurrence", backtest=False)


def together(engine, item):
    return engine.recommend(item=item, placement="together")


def test_a_partner_needs_several_buyers_and_more_than_chance(engine):
    """Milk is in every order, one customer buys anchovies twenty times, and two buy capers."""
    assert together(engine, "Pasta").item_ids == ["Sauce"]
    assert together(engine, "Sauce")[0].reason.text == "Often chosen with Sauce"
    assert together(engine, "Capers").item_ids == together(engine, "unknown").item_ids == []


def test_a_set_counts_without_crowding_out_other_types(engine):
    listed = together(engine, CUPS[0]).item_ids

    assert sorted(listed) == sorted([*CUPS[1:], "Cake stand"])
    assert "Cake stand" in listed[:3]


def test_no_model_says_often_chosen_of_a_pair_with_few_buyers(engine):
    reasons = {item.item_id: item.reason.text for item in engine.recommend(cart=["Pasta"])}

    assert reasons["Sauce"] == "Often chosen with Pasta"
    assert reasons["Anchovies"] == "Because you put Pasta in your cart"


def test_a_shop_keeps_its_own_placement_of_that_name(engine):
    own = engine.with_settings(placements={"together": {"kind": "cart"}})

    assert (
        own.recommend(cart=["Pasta"], placement="together").item_ids == own.recommend(cart=["Pasta"]).item_ids
    )


def test_it_can_be_precomputed(data, engine):
    stored = EngineSettings.parse({"placements": {"together": {"mode": "precomputed"}}})
    precomputed = endcap.train(data, "popular", settings=stored, backtest=False)

    assert together(precomputed, "Pasta").item_ids == together(engine, "Pasta").item_ids


@pytest.mark.slow
@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from("uvwxy"), st.sets(st.sampled_from("ABCD"), min_size=1)), min_size=1)
)
def test_the_pairs_are_exactly_those_with_three_buyers(orders):
    data = read([(buyer, sorted(titles)) for buyer, titles in orders])
    state = Together().fit(data).state

    for item in range(data.n_items):
        found = state["pair_items"][slice(*state["pair_offsets"][item : item + 2])]
        own = data.items[item]
        buyers = {other: {buyer for buyer, titles in orders if {own, other} <= titles} for other in "ABCD"}
        expected = {other for other, people in buyers.items() if len(people) >= 3 and other != own}
        assert {data.items[other] for other in found} == expected
