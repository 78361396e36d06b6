import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import endcap
from endcap.errors import ConfigError
from endcap.simulation.synthetic import SyntheticShop, synthetic_ratings
from endcap.simulation.synthetic import shop as shop_module


@pytest.fixture(scope="module")
def shop():
    return SyntheticShop(customers=4000, events=60_000)


@pytest.fixture(scope="module")
def bought(shop):
    purchases = shop.events.filter(event="purchase").drop("price")
    return purchases.join(shop.items, on="item_id", maintain_order="left")


@given(st.integers(1, 130), st.integers(1, 40), st.integers(1, 600), st.integers(0, 9))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_any_size_is_exact_and_consistent(products, customers, events, seed):
    shop = SyntheticShop(products, customers, events, seed)

    assert (shop.items.height, shop.users.height, shop.events.height) == (products, customers, events)
    assert shop.items["title"].is_unique().all()
    assert shop.events["timestamp"].is_sorted()
    assert (shop.events["user_id"].is_null() != shop.events["visitor_id"].is_null()).all()
    assert (
        shop.events.join(shop.items, on="item_id").filter(pl.col("created_at") < pl.col("timestamp")).height
        == events
    )
    assert_allclose(shop.taste(shop.users["user_id"], shop.items["item_id"]).mean(axis=1), 1, rtol=1e-4)


def test_the_seed_fixes_the_shop():
    assert_frame_equal(SyntheticShop(seed=3).events, SyntheticShop(seed=3).events)
    assert not SyntheticShop(seed=3).events.equals(SyntheticShop(seed=4).events)


def test_nearly_half_of_the_customers_come_once(shop):
    visits = (
        shop.events.drop_nulls(["user_id", "session_id"])
        .group_by("user_id")
        .agg(pl.col("session_id").n_unique())
    )
    assert (visits["session_id"] == 1).mean() == pytest.approx(0.45, abs=0.03)


def test_people_buy_what_they_truly_like(shop, bought):
    known = bought.drop_nulls("user_id")
    own = shop.taste(known["user_id"], known["item_id"].to_numpy()[:, None])
    others = shop.taste(known["user_id"].shuffle(0), known["item_id"].to_numpy()[:, None])
    assert own.mean() > 2 * others.mean()


def test_gardeners_are_older_and_buy_for_the_garden(shop, bought):
    users = shop.users.with_columns(gardener=pl.Series(shop.segments(shop.users["user_id"])) == "gardeners")
    lines = bought.join(users, on="user_id").group_by("gardener")
    others, gardeners = (
        lines.agg(pl.col("age").mean(), (pl.col("category") == "Growing").mean()).sort("gardener").rows()
    )
    assert gardeners[1] > others[1] + 10
    assert gardeners[2] > 4 * others[2]


def test_complements_share_orders(shop, bought):
    orders = bought.group_by("order_id").agg(
        pan=pl.col("kind").eq("frying pan").any(), spatula=pl.col("kind").eq("spatula").any()
    )
    assert orders.filter("pan")["spatula"].mean() > 5 * orders["spatula"].mean()
    pan = shop.items.filter(kind="frying pan")["item_id"][0]
    assert_array_equal(shop.goes_with(pan, shop.items["item_id"]), shop.items["kind"] == "spatula")


@pytest.mark.parametrize(("kind", "days"), [("coffee", 21), ("olive oil", 45)])
def test_what_runs_out_is_bought_again_on_its_cycle(bought, kind, days):
    gaps = bought.filter(kind=kind).select(
        pl.col("timestamp").diff().over("user_id", "item_id").dt.total_days()
    )
    assert gaps["timestamp"].median() == pytest.approx(days, rel=0.2)


def test_watering_cans_sell_in_summer(bought):
    share = dict(
        bought.group_by(pl.col("timestamp").dt.month()).agg(pl.col("kind").eq("watering can").mean()).rows()
    )
    assert share[6] > 2 * share[12]


def test_a_return_follows_its_purchase(shop, bought):
    returns = shop.events.filter(event="return")
    matched = returns.join(bought, on=["order_id", "item_id"])
    assert 0 < returns.height == matched.height
    assert (matched["timestamp"] > matched["timestamp_right"]).all()


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_the_export_files_read_back_as_the_same_shop(format, tmp_path):
    shop = SyntheticShop()
    made, read = shop.dataset(), endcap.read(*shop.write(tmp_path, format))

    assert read.items.names == made.items.names
    assert read.catalogue.values("tags") == made.catalogue.values("tags")
    for column in ("offsets", "items", "times", "kinds", "weights"):
        assert_array_equal(getattr(read.histories, column), getattr(made.histories, column))
    assert_array_equal(read.status, made.status)


def test_partitions_hold_the_same_events_and_split_no_one(tmp_path, monkeypatch):
    monkeypatch.setattr(shop_module, "_EVENTS_A_CHUNK", 3000)
    shop = SyntheticShop()
    orders, _, _ = shop.write_partitioned(tmp_path)

    parts = [pl.read_parquet(path) for path in orders.iterdir()]
    assert len(parts) == 3
    assert_frame_equal(pl.concat(parts), shop.events, check_row_order=False)
    assert sum(part["user_id"].drop_nulls().n_unique() for part in parts) == 500
    with pytest.raises(ConfigError, match="already holds files"):
        shop.write_partitioned(tmp_path)


def test_mistakes_are_named(shop, tmp_path):
    with pytest.raises(ConfigError, match="at least one product"):
        SyntheticShop(products=0)
    with pytest.raises(ConfigError, match="no 'nobody'"):
        shop.taste(["nobody"], ["P0001"])
    with pytest.raises(ConfigError, match="'csv' or 'parquet'"):
        shop.write(tmp_path, "xml")
    with pytest.raises(ConfigError, match="half of users times items"):
        synthetic_ratings(10, 10, 99)


def test_ratings_are_whole_stars_on_distinct_pairs():
    ratings = synthetic_ratings(40, 50, 1000)
    assert ratings.height == ratings.n_unique(["user_id", "item_id"]) == 1000
    assert_array_equal(np.unique(ratings["rating"]), [1, 2, 3, 4, 5])
