from collections import Counter
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.data.build import build_dataset
from endcap.data.splits import Splitter, by_time, hide_items, k_fold, last_of_each, share_of_each
from endcap.data.tables import Tables
from endcap.errors import ConfigError, DataError


def dataset(rows, **columns):
    """From (customer, item, day); one day's purchases are one order."""
    users, items, days = zip(*rows, strict=True)
    times = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(day) for day in days]
    events = {"user_id": users, "item_id": items, "timestamp": times, "order_id": list(map(str, days))}
    return build_dataset(Tables(pl.DataFrame(events | columns)))


def pairs(data):
    events = data.histories
    return [data.users[row] + data.items[item] for row, item in zip(events.rows, events.items, strict=True)]


ROWS = [("u", "A", 0), ("u", "B", 5), ("u", "C", 9), ("u", "D", 9), ("v", "A", 8)]


def test_by_time_hides_the_last_days_and_their_new_products():
    train, test = by_time(dataset(ROWS), 2)
    assert (pairs(train), pairs(test)) == (["uA", "uB"], ["uC", "uD", "vA"])
    assert test.end - train.end == 2 * 86_400
    assert train.offered.tolist() == [True, True, False, False]


def test_last_of_each_spares_those_with_too_few():
    data = dataset(ROWS)
    assert pairs(last_of_each(data).test) == ["uD"]
    assert pairs(last_of_each(data, 3).test) == ["uB", "uC", "uD"]
    assert pairs(last_of_each(data, 4).test) == []
    assert pairs(last_of_each(data, whole_orders=True).test) == ["uC", "uD"]


def test_nothing_after_the_last_purchase_is_learned_from():
    data = dataset(ROWS, event=["purchase", "purchase", "view", "view", "view"])
    assert pairs(last_of_each(data).train) == ["uA", "vA"]


def test_hidden_items_stay_on_offer_at_their_price():
    train, test = hide_items(dataset(ROWS, price=[2.0] * 5), 0.5)
    hidden = list(set(test.histories.items))
    assert len(hidden) == 2
    assert set(train.histories.items).isdisjoint(hidden)
    assert train.offered[hidden].all()
    assert train.prices[hidden] == pytest.approx(2)


histories = st.lists(
    st.tuples(st.sampled_from("uvw"), st.sampled_from("ABCDEF"), st.integers(0, 9)), max_size=30
)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(histories)
def test_random_splits_keep_each_pair_on_one_side(rows):
    data = dataset(ROWS + rows)
    folds, shared = k_fold(data, 3), share_of_each(data, 0.9)
    for train, test in [*folds, shared]:
        assert set(pairs(train)).isdisjoint(pairs(test))
        assert Counter(pairs(train) + pairs(test)) == Counter(pairs(data))
    assert sorted(pair for _, test in folds for pair in pairs(test)) == sorted(pairs(data))
    assert shared.train.histories.lengths.all()


def test_a_seed_fixes_the_share():
    data = dataset([(user, item, 0) for user in "uvw" for item in "ABCDEFGHIJ"])
    first, again, other = (share_of_each(data, 0.3, seed).test for seed in (1, 1, 2))
    assert first.histories.lengths.tolist() == [3, 3, 3]
    assert pairs(first) == pairs(again) != pairs(other)


@pytest.mark.parametrize(
    ("split", "amount"),
    [(by_time, 0), (last_of_each, 0), (share_of_each, 1), (k_fold, 1), (k_fold, 6), (hide_items, 0)],
)
def test_a_senseless_amount_is_refused(split, amount):
    with pytest.raises(ConfigError):
        split(dataset(ROWS), amount)


def test_a_test_longer_than_the_history_is_refused():
    with pytest.raises(DataError, match="fewer days"):
        by_time(dataset(ROWS), 10)


@pytest.mark.parametrize(
    ("text", "split"),
    [
        ("time:2", lambda data: by_time(data, 2)),
        ("last", last_of_each),
        ("last-order", lambda data: last_of_each(data, whole_orders=True)),
        ("share:0.5", lambda data: share_of_each(data, 0.5)),
        ("new-items:0.5", lambda data: hide_items(data, 0.5)),
    ],
)
def test_training_s_first_window_is_the_split_that_evaluate_names(text, split):
    data, splitter = dataset(ROWS), Splitter.parse(text)
    assert pairs(next(splitter.windows(data)).test) == pairs(splitter.split(data).test)
    assert pairs(splitter.split(data).test) == pairs(split(data).test)


@pytest.mark.parametrize("text", ["last", "share:0.25", "visits:0.25"])
def test_no_two_windows_hide_the_same_event(text):
    data = dataset([(user, item, day) for user in "uvwxyz" for day, item in enumerate("ABCDEFGH")])
    hidden = [pair for split in Splitter.parse(text).windows(data) for pair in pairs(split.test)]
    assert len(hidden) == len(set(hidden)) >= 6 * 7
