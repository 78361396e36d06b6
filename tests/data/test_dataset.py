from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import endcap
from endcap.data.cases import cases
from endcap.data.ids import IdMap
from endcap.data.queries import Event, Visit
from endcap.data.ragged import Ragged
from endcap.data.splits import Splitter

END = datetime(2024, 6, 1, tzinfo=UTC)
ROWS = st.lists(st.lists(st.integers(0, 20), max_size=6), min_size=1, max_size=6)


def one_customer(lines, **settings):
    """Lines of (product, event, days ago, quantity or rating)."""
    rows = [
        ("ada", item, event, END - timedelta(days=days), value, value) for item, event, days, value in lines
    ]
    columns = ["user_id", "item_id", "event", "timestamp", "quantity", "rating"]
    frame = pl.DataFrame(rows, columns, orient="row").with_columns(
        rating=pl.when(pl.col("event") == "rating").then("rating")
    )
    return endcap.read(frame, **settings)


def interests(data):
    rows = data.interests()
    return {
        data.items[item]: round(float(weight), 3)
        for item, weight in zip(rows.items, rows.weights, strict=True)
    }


def refused(data):
    return {data.items[item] for item in data.histories.refused[0]}


def test_events_weigh_by_kind_and_fade_with_age():
    lines = [(kind, kind, 0, 1) for kind in ("purchase", "cart", "wishlist", "click", "view", "impression")]
    data = one_customer([*lines, ("old", "purchase", 30, 1)], half_life_days=30, weights={"cart": 4})
    assert interests(data) == {"purchase": 5, "cart": 4, "wishlist": 2, "click": 1, "view": 0.5, "old": 2.5}


def test_a_return_cancels_its_purchase_until_the_product_is_bought_again():
    bought = [(item, "purchase", 9, 4) for item in "ABC"]
    back = [("A", "return", 5, 4), ("B", "return", 5, 1), ("C", "return", 5, 4), ("C", "purchase", 0, 1)]
    data = one_customer(bought + back, half_life_days=None)
    assert interests(data) == {"B": 3.75, "C": 5}
    assert refused(data) == {"A", "B"}


def test_a_backtest_does_not_know_of_later_returns():
    data = one_customer([("A", "purchase", 9, 1), ("A", "return", 0, 1)], half_life_days=None)
    past = data.before(data.end - 86_400)
    assert (interests(past), refused(past)) == ({"A": 5}, set())


def test_the_later_rating_stands_and_a_low_one_is_no_interest():
    lines = [("A", "rating", 2, 2), ("A", "rating", 1, 5), ("B", "rating", 2, 5), ("B", "rating", 0, 1)]
    data = one_customer(lines, half_life_days=None)
    assert interests(data) == {"A": 4}
    assert data.histories.ratings.weights.tolist() == [5, 1]
    assert refused(data) == {"B"}


def test_a_live_return_cancels_a_trained_purchase():
    data = one_customer([("A", "purchase", 1, 1), ("B", "purchase", 0, 1)])
    queries = data.queries([Visit(user="ada", events=[Event("A", "return"), Event("unknown")])])
    assert [data.items[item] for item in queries.interests()[0]] == ["B"]


@given(ROWS, st.data())
def test_ragged_rows_act_as_lists_do(rows, draw):
    picks = draw.draw(st.lists(st.integers(-1, len(rows) - 1), min_size=len(rows), max_size=len(rows)))
    others = [rows[pick] if pick >= 0 else [] for pick in picks]
    ragged = Ragged.of(rows)
    taken = ragged.take(np.array(picks, np.int32))

    def lists(held):
        return [held[row].tolist() for row in range(len(held))]

    assert lists(taken) == others
    assert lists(ragged.followed_by(taken)) == [a + b for a, b in zip(rows, others, strict=True)]
    assert lists(ragged.where(ragged.found_in(taken))) == [
        [x for x in a if x in b] for a, b in zip(rows, others, strict=True)
    ]


@pytest.mark.parametrize("placement", ["discover", "cart", "similar"])
def test_a_case_never_gives_its_answer_away(data, placement):
    split = Splitter.suited_to(data).split(data)
    asked = cases(split, placement)
    assert len(asked) > 20
    assert asked.truth.lengths.min() > 0
    assert not asked.truth.found_in(asked.queries.history).any()
    assert asked.queries.history.times.max() <= split.train.end


def test_a_large_id_map_finds_ids_and_aliases():
    ids = IdMap(pl.Series(["plumless", "buckeroo", *map(str, range(200_000))]), {"ada@example.com": 1})
    assert ids.encode(["plumless", "buckeroo", "ada@example.com", 42, "42.0", "nobody"]).tolist() == [
        0,
        1,
        1,
        44,
        44,
        -1,
    ]
    assert ids[1] == "buckeroo"
