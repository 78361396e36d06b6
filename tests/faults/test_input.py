"""Faults 10 to 14: awkward data."""

import json
from math import isfinite

import pytest

import endcap
from endcap.errors import DataError

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("rows", "why"), [("", "no rows|empty|only a header"), ("u1,\n" * 5, "product")])
def test_10_an_import_that_loads_nothing_fails_and_says_why(cli, tmp_path, rows, why):
    (orders := tmp_path / "orders.csv").write_text("user_id,item_id\n" + rows)
    with pytest.raises(DataError, match=why) as refused:
        endcap.read(orders)
    for command in (["inspect"], ["evaluate"], ["train", "--out", tmp_path / "shop"]):
        status, _, err = cli(*command, orders)
        assert status == 2 and refused.value.args[0] in err
    assert not (tmp_path / "shop" / "current.json").exists()


def test_10_a_skipped_row_is_reported_with_its_reason(cli, opened, tmp_path):
    (orders := tmp_path / "orders.csv").write_text("user_id,item_id\nu1,A\nu2,B\nu3,\nu4,A\nu5,C\n")
    reports = [cli(*command, orders)[1] for command in (["inspect"], ["train", "--out", tmp_path / "shop"])]
    for report in (*reports, endcap.read(orders)._repr_html_()):
        assert "read: 4 events" in report
        assert "set aside: 1 row: no product" in report

    events = [{"user_id": "u1", "event": "view", "item_id": item} for item in ("A", "B", None, "A", "C")]
    receipt = opened(tmp_path / "shop").http.post("/v1/events", json={"events": events}).json()
    assert receipt["accepted"] == 4
    assert [(each["index"], "item_id" in each["error"]) for each in receipt["rejected"]] == [(2, True)]


@pytest.mark.parametrize("way", ["file", "http"])
def test_11_times_are_exact_and_set_the_order(trained, cli, way):
    views = [("C", 1700000003), ("A", 1700000001), ("B", 1700000002)]
    orders = "user_id,item_id,event,timestamp\n" + "".join(f"u2,{item},view,1699999999\n" for item in "ABC")
    if way == "file":
        ways = trained(orders + "".join(f"u1,{item},view,{time}\n" for item, time in views))
    else:
        ways = trained(orders)
        events = [
            {"user_id": "u1", "item_id": item, "event": "view", "timestamp": time} for item, time in views
        ]
        assert ways.http.post("/v1/events", json={"events": events}).json()["accepted"] == 3
        assert cli("train", "--out", ways.folder)[0] == 0

    history = endcap.load(ways.folder).data.to_polars().filter(user_id="u1")
    assert list(zip(history["item_id"], history["timestamp"].dt.epoch("s"), strict=True)) == sorted(views)


def test_12_the_later_rating_stands_and_every_purchase_counts(trained):
    orders = "user_id,item_id,event,rating,order_id,timestamp\nu1,A,rating,5,,2024-01-05\nu1,A,rating,2,,2024-01-01\n"
    orders += "".join(f"u2,A,purchase,,o{day},2024-01-0{day}\n" for day in (1, 2, 3))
    ways = trained(orders + "u2,B,purchase,,o3,2024-01-03\n")

    counted = ways.shop.engine.data.to_polars().filter(item_id="A").remove(weight=0)
    assert counted.filter(user_id="u1")["value"].to_list() == [5]
    assert counted.filter(user_id="u2").height == 3
    assert ways.ids(user="u2", placement="buy_again") == ["A", "B"]
    assert trained(orders, None, "--model", "baseline").shop.predict("u1", "A") == 5


@pytest.mark.parametrize("model", ["auto", "content"])
def test_13_missing_attributes_break_no_list(trained, opened, model):
    orders = "user_id,item_id\nu1,A\nu1,B\nu2,B\nu2,C\nu3,C\nu3,A\nu4,A\n"
    ways = trained(orders, "item_id,title,category,price\nA,Green tea,Tea,4\nB,,,\n", "--model", model)
    with (ways.folder / "endcap.toml").open("a") as settings:
        settings.write("\n[diversity]\ndial = 0.9\nprice_spread = true\n")
    ways = opened(ways.folder)

    for asked in ({}, {"placement": "trending"}):
        assert sorted(ways.ids(**asked)) == ["A", "B", "C"]
    for asked in ({"user": "u4"}, {"user": "u4", "placement": "discover"}, {"item": "A"}, {"cart": ["A"]}):
        assert sorted(ways.ids(**asked)) == ["B", "C"], asked
    assert sorted(ways.ids(item="C")) == ["A", "B"]
    assert ways.ids(query="tea") == ways.ids(user="u4", placement="buy_again") == ["A"]


@pytest.mark.parametrize("customers", [1, 10])
def test_14_too_little_data_gives_finite_scores_or_a_message(trained, cli, customers):
    """tests/models/test_contract.py holds every model to the same."""
    ways = trained("user_id,item_id\n" + "".join(f"u{n},P{n}\n" for n in range(customers)))
    placements = [{"user": "u0", "placement": name} for name in ("home", "discover", "buy_again", "trending")]
    for asked in ({}, {"item": "P0"}, {"cart": ["P0"]}, {"query": "P0"}, *placements):
        assert all(isfinite(each.score) for each in ways.ask(**asked)), asked
    assert len(ways.ids()) == customers

    status, out, err = cli("evaluate", ways.folder.parent / "orders.csv", "--json")
    assert (status == 2 and "nothing to test" in err) or json.loads(out, parse_constant=pytest.fail)
