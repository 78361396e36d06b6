from functools import partial, reduce

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.data.build import build_dataset
from endcap.history.overlap import merge_tables
from endcap.history.shared_keys import shared_keys
from endcap.readers import read_tables


def orders(*rows, date="2024-03-01"):
    frame = pl.DataFrame(rows, ["order_id", "item_id", "status"], orient="row")
    return read_tables(frame.with_columns(user_id=pl.lit("u"), date=pl.lit(date)))


def catalogue(**columns):
    return read_tables(items=pl.DataFrame(columns))


def offered(tables):
    data = build_dataset(tables)
    return data.items.ids.filter(data.offered).to_list()


def test_an_order_in_both_counts_once():
    old, new = (
        orders((1, "a", "paid"), (1, "a", "paid"), (2, "b", "paid")),
        orders((2, "b", "paid"), (3, "b", "paid")),
    )
    merged = merge_tables(old, new)
    assert merged.events["order_id"].to_list() == ["1", "1", "2", "3"]
    assert merged.readings[-1].set_aside == {"also in another export": 1}


def test_a_reused_order_number_is_another_order():
    assert (
        merge_tables(orders((1, "a", "paid")), orders((1, "a", "paid"), date="2025-03-01")).events.height == 2
    )


def test_a_cancellation_lasts_but_a_failed_payment_may_be_retried():
    paid, cancelled, failed = (orders((1, "a", status)) for status in ("paid", "cancelled", "failed"))
    assert merge_tables(paid, cancelled).events.is_empty()
    assert merge_tables(merge_tables(paid, cancelled), paid).events.is_empty()
    assert merge_tables(paid, failed).events.is_empty()
    assert merge_tables(failed, paid).events.height == 1


def test_one_cancelled_line_leaves_the_rest_of_its_order():
    old, new = orders((1, "a", "paid"), (1, "b", "paid")), orders((1, "a", "paid"), (1, "b", "cancelled"))
    assert merge_tables(old, new).events["item_id"].to_list() == ["a"]


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from("uv"), st.sampled_from("ab")), min_size=1, max_size=8), st.data())
def test_overlapping_parts_of_a_log_make_the_whole(views, data):
    log = pl.DataFrame(views, ["user_id", "item_id"], orient="row").with_row_index("timestamp", 1_700_000_000)
    start = data.draw(st.integers(0, len(views) - 1))
    stop = data.draw(st.integers(max(start, 1), len(views)))
    assert merge_tables(read_tables(log[:stop]), read_tables(log[start:])).events.equals(
        read_tables(log).events
    )


def test_stored_orders_join_a_later_catalogue():
    merged = merge_tables(orders((1, "m1", "paid")), catalogue(id=["m1"], parent=["M"], title=["Mug"]))
    assert build_dataset(merged).items.names == ["M"]


def test_newer_values_win_and_others_stay():
    old = catalogue(id=["a", "b"], title=["Tea", "Mug"], brand=["X", "Y"], available=[True, False])
    merged = merge_tables(old, catalogue(id=["b", "c"], title=["Big mug", "Pot"], stock=[3, 0]))
    assert build_dataset(merged).catalogue.frame.select("item_id", "title", "brand").rows() == [
        ("a", "Tea", "X"),
        ("b", "Big mug", "Y"),
        ("c", "Pot", None),
    ]
    assert offered(merged) == ["a"]  # stock changes stock alone, and b was withdrawn


def test_a_product_missing_from_a_newer_full_catalogue_is_withdrawn():
    old = catalogue(id=list("abc"), title=list("ABC"), stock=[1, 1, 1])
    withdrawn = merge_tables(old, catalogue(id=list("ab"), title=list("AB"), stock=[1, 1]))
    assert offered(withdrawn) == ["a", "b"]
    assert offered(merge_tables(withdrawn, old)) == ["a", "b", "c"]


def test_a_stock_list_may_name_variants():
    old = catalogue(id=["m1", "m2"], parent=["M", "M"], title=["Mug", "Mug"], stock=[1, 1])
    one_left = merge_tables(old, catalogue(sku=["m1"], stock=[0]))
    assert offered(one_left) == ["M"]
    assert offered(merge_tables(one_left, catalogue(sku=["m2"], stock=[0]))) == []


def test_every_customer_id_can_be_rewritten():
    events = pl.DataFrame({"customer_id": ["7", None], "email": "a@example.org", "sku": "x"})
    data = build_dataset(read_tables(events).map_users(lambda ids: ids.str.replace(".*@.*", "hash")))
    assert (data.users.names, dict(data.users.aliases), data.n_people) == (["7"], {"hash": 0}, 1)


ROWS = st.fixed_dictionaries(
    {
        "order_id": st.sampled_from(["1", "#1", "2", "3", "4", None, None]),
        "event_id": st.sampled_from(["m1", "m2", None, None, None]),
        "user_id": st.sampled_from(["u", "v"]),
        "item_id": st.sampled_from(["a", "b"]),
        "timestamp": st.sampled_from([f"2024-03-0{day} 10:00" for day in (1, 2, 5)]),
        "event": st.sampled_from(["purchase", "purchase", "view", "return"]),
        "status": st.sampled_from(["paid", "paid", "paid", "cancelled"]),
    }
)


@pytest.mark.slow
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(ROWS, min_size=2, max_size=4), min_size=3, max_size=3))
def test_comparing_only_rows_with_shared_keys_changes_nothing(files):
    kept = {
        "user_id": "w",
        "item_id": "c",
        "timestamp": "2024-03-09 10:00",
        "event": "view",
        "status": "paid",
    }
    parts = [
        read_tables(pl.DataFrame([*rows, kept | {"item_id": f"c{at}"}], dict.fromkeys(rows[0], pl.String)))
        for at, rows in enumerate(files)
    ]
    shared = shared_keys(parts)
    assert shared is not None
    whole, narrowed = (reduce(partial(merge_tables, shared=each), parts) for each in (None, shared))
    assert narrowed.events.equals(whole.events)
    assert narrowed.readings == whole.readings


def test_shared_keys_are_those_of_several_files_and_need_dates():
    first, second, third = (
        pl.DataFrame({"order_id": [order] * 2, "item_id": items, "timestamp": ["2024-03-01"] * 2})
        for order, items in (("1", ["a", "b"]), ("2", ["c", "d"]), ("2", ["e", "f"]))
    )
    assert len(shared_keys([read_tables(first), read_tables(second)])) == 0
    assert len(shared_keys([read_tables(each) for each in (first, second, third)])) == 1
    assert shared_keys([read_tables(first), read_tables(second.drop("timestamp"))]) is None
