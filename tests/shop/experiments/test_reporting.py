"""Business metrics, against figures worked out by hand."""

import json
from time import time

import pytest

from endcap.errors import ConfigError
from endcap.shop.lifecycle.tidying import tidy_after_training
from endcap.shop.privacy import erasure
from endcap.shop.settings import RetrainSettings
from endcap.store import logs
from endcap.store.records import ServedList

pytestmark = pytest.mark.slow

DAY = 86_400
T = (time() // DAY - 20) * DAY + 3600


@pytest.fixture
def serve(shop):
    def log(name, visitor, items, at=T, placement="home", user=None, **more):
        fields = name, at, user, visitor, placement, "v1", False, items, ["model"] * len(items)
        shop.store.log_served([ServedList(*fields, **{"strategy": "als", **more})])

    return log


@pytest.fixture
def traffic(serve, send):
    serve("a", "ann", ["tea1", "tea2"], rules=["", "sale\nmargin"])
    serve("b", "bob", ["tea1", "tea9"], T + DAY, "similar", strategy="content")
    serve("c", "cat", ["saw1", "saw2"])
    serve("d", None, ["saw1", "saw2"])
    send("click", "tea2", visitor_id="ann", recommendation_id="a", timestamp=T + 10)
    send("click", "tea2", visitor_id="ann", recommendation_id="a", timestamp=T + 11)
    send("cart", "tea2", visitor_id="ann", timestamp=T + 20)
    send("view", "tea2", visitor_id="ann", user_id="new", timestamp=T + 30)  # she signs in
    send("purchase", "tea2", user_id="new", order_id="o1", quantity=2, price=15, timestamp=T + 7200)
    send("purchase", "saw5", user_id="new", order_id="o1", timestamp=T + 7200)
    send("return", "tea2", order_id="o1", quantity=1, timestamp=T + 5 * DAY)
    send(
        "purchase", "tea9", visitor_id="bob", order_id="o2", timestamp=T + DAY + 3600
    )  # shown, never clicked
    send("click", "tea7", visitor_id="cat", recommendation_id="c", timestamp=T + 5)  # not in that list
    send("purchase", "saw1", visitor_id="cat", order_id="o3", recommendation_id="c", timestamp=T + 60)
    send("cancel", order_id="o3")


def among(row, **expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("sealed", [False, True])
def test_the_figures_are_those_worked_out_by_hand(shop, traffic, sealed, monkeypatch):
    if sealed:
        monkeypatch.setattr(logs, "SEALED_ROWS", 3)
        shop.store.seal()
    report = shop.metrics()
    json.dumps(report, allow_nan=False)
    whole, listed = report["shop"], report["recommendations"]
    among(whole, visitors=3, buyers=2, orders=2, revenue=50, order_value=25, items_per_basket=2)
    among(whole, conversion_rate=2 / 3, add_to_cart_rate=1 / 3, revenue_per_visitor=50 / 3, return_rate=1 / 4)
    among(whole, sold_share=3 / 20, hours_to_first_purchase=1.5)
    among(whole, repeat_rate=0, churn_rate=1, customer_value=(40 * 30 + 50) / 42)
    among(listed, lists=4, slots=8, visitors=3, clicks=1, shown_share=5 / 20, attributed_revenue=30)
    among(
        listed, click_through_rate=1 / 4, add_to_cart_rate=1 / 4, conversion_rate=1 / 4, attributed_share=0.6
    )
    among(listed, order_value=40, items_per_basket=3, return_rate=1 / 2, customer_value=40)
    for grouping, expected in {
        "placement": {"home": (3, 30), "similar": (1, 0)},
        "model": {"als": (3, 30), "content": (1, 0)},
        "rule": {"sale": (1, 30), "margin": (1, 30)},
    }.items():
        rows = report[f"by_{grouping}"]
        assert {row["name"]: (row["lists"], row["attributed_revenue"]) for row in rows} == expected
    assert len(report["by_day"]) == 30
    assert [(row["lists"], row["shop"]["revenue"]) for row in report["by_day"] if row["lists"]] == [
        (3, 40),
        (1, 10),
    ]
    assert (report["simulated"], report["incremental"]) == (False, [])


@pytest.mark.parametrize(
    "asked", [{}, {"attribution": "view"}, {"traffic": "real"}, {"traffic": "simulated"}]
)
def test_expired_lists_leave_their_daily_totals(shop, traffic, serve, send, asked):
    serve("e", "dan", ["tea1"], T + 2 * DAY, simulated=True)
    serve("f", "eve", ["tea1", "tea2"], T + 19 * DAY)
    send("impression", "tea1", visitor_id="ann", recommendation_id="a", timestamp=T + 1)
    before = shop.metrics(**asked)
    for _ in range(2):
        for keep_days in (19, 10):
            assert (
                tidy_after_training(shop.folder, shop.store, RetrainSettings(keep_log_days=keep_days)) == []
            )
    after = shop.metrics(**asked)

    json.dumps(after, allow_nan=False)
    assert shop.store.served()["recommendation_id"].to_list() == ["f"]
    assert any("have expired" in note for note in after["notes"])
    assert (
        after["shop"]["impressions"] == before["shop"]["impressions"] == (asked.get("traffic") != "simulated")
    )
    summed = [
        "lists",
        "slots",
        "clicks",
        "orders",
        "attributed_revenue",
        "click_through_rate",
        "conversion_rate",
    ]
    among(after["recommendations"], **{name: before["recommendations"][name] for name in summed})
    for grouping in ("by_placement", "by_model", "by_version", "by_rule", "by_day"):
        for was, now in zip(before[grouping], after[grouping], strict=True):
            among(now, **{name: was[name] for name in summed})
    for was, now in zip(before["by_day"], after["by_day"], strict=True):
        assert now["visitors"] == was["visitors"]
        among(now["shop"], **{name: was["shop"][name] for name in ("visitors", "revenue", "conversion_rate")})


def test_nothing_expires_that_a_running_test_needs(shop, serve):
    serve("early", "ann", ["tea1"], T - 2 * DAY)
    shop.experiments.create("t", {"variants": {"b": {}}}, at=T - 60)
    serve("needed", "ann", ["tea1"], T)
    tidy_after_training(shop.folder, shop.store, RetrainSettings(keep_log_days=1))
    assert shop.store.served()["recommendation_id"].to_list() == ["needed"]


def test_the_window_and_the_attribution_decide_what_is_credited(shop, traffic):
    def attributed(**options):
        return shop.metrics(**options)["recommendations"]["attributed_revenue"]

    assert attributed(window_days=1.5 / 24) == 0
    assert attributed(attribution="view") == 40
    assert attributed(attribution="view", window_days=1.5 / 24) == 10
    assert attributed(until=T + 60) == attributed(days=5) == 0


def test_a_sale_is_credited_once_to_the_last_list_clicked(shop, serve, send):
    for at, placement in enumerate(["home", "similar", "cart"]):
        serve(placement, "ann", ["tea9"], T + at * 100, placement)
    send("click", "tea9", visitor_id="ann", recommendation_id="home", timestamp=T + 1)
    send("click", "tea9", visitor_id="ann", recommendation_id="similar", timestamp=T + 101)
    send("purchase", "tea9", visitor_id="ann", timestamp=T + 500)
    for how in ("click", "view"):
        rows = shop.metrics(attribution=how)["by_placement"]
        earned = {row["name"]: (row["attributed_revenue"], row["long_tail_share"]) for row in rows}
        assert earned == {"home": (0, None), "similar": (10, 1), "cart": (0, None)}


def test_a_customer_is_one_person_across_the_export_and_their_names(shop, send):
    send(
        "purchase", "tea0", user_id="tea-buyer0", order_id="tea-order0", timestamp=T
    )  # the export has it too
    send("purchase", "tea5", user_id="tea-buyer1", email="one@shop.example", order_id="x", timestamp=T)
    send("purchase", "tea6", email="one@shop.example", order_id="y", timestamp=T + 99)
    among(shop.metrics()["shop"], buyers=2, repeat_rate=1 / 40, churn_rate=38 / 40)


def test_served_lists_reach_the_report_under_their_rules(shop, send):
    shop.rules.save("first", {"action": "pin", "items": ["saw9"]})
    shop.rules.save("tea up", {"action": "boost", "where": "category = 'tea'"})
    body = shop.respond(visitor="ann", viewed=["tea1"], n=3)
    send("click", "saw9", visitor_id="ann", recommendation_id=body["recommendation_id"])
    shop.flush()
    report = shop.metrics()
    assert {row["name"]: (row["slots"], row["clicks"]) for row in report["by_rule"]} == {
        "first": (1, 1),
        "tea up": (2, 0),
    }
    assert [row["name"] for row in report["by_model"]] == ["cooccurrence"]


def test_simulated_traffic_is_labelled_and_can_be_left_out(shop, send):
    shop.respond(visitor="robot", context={"simulated": True, "time": T})
    send("purchase", "tea1", visitor_id="robot", simulated=True, timestamp=T + 1)
    shop.respond(visitor="browser", context={"simulated": True, "time": T}, trusted=False)
    assert shop.record(
        [{"event": "view", "item_id": "tea1", "visitor_id": "b", "simulated": True}], False
    ).rejected
    shop.flush()
    both, real = shop.metrics(), shop.metrics(1, traffic="real")
    assert both["simulated"] and "simulated" in both["notes"][0]
    assert (real["simulated"], real["shop"]["revenue"], real["recommendations"]["lists"]) == (False, 0, 1)


def test_an_erased_customer_is_in_no_figure(shop, folder, traffic):
    erasure.erase(folder, "new")
    among(shop.metrics()["shop"], visitors=2, revenue=10)
    among(shop.metrics()["recommendations"], lists=3, attributed_revenue=0)


def test_no_data_and_mistakes_are_said_in_words(shop, serve):
    report = shop.metrics()
    json.dumps(report, allow_nan=False)
    assert report["empty"] and "Nothing was logged" in report["notes"][0]
    assert report["shop"]["conversion_rate"] is None
    serve("a", "ann", ["tea1"])
    assert any("recommendation_id" in note for note in shop.metrics()["notes"])
    for wrong in ({"days": 0}, {"window_days": float("nan")}, {"attribution": "last"}, {"window": 3}):
        with pytest.raises(ConfigError, match=next(iter(wrong))):
            shop.metrics(**wrong)
