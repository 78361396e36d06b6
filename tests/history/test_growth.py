import time

import pytest
import time_machine

from endcap import Shop
from endcap.data.events import DAY
from endcap.shop.lifecycle.retraining import retrain
from endcap.store.records import ServedList

pytestmark = pytest.mark.slow

VISITS = 300


def trade(shop, day):
    visitors = [f"{day:03}-{number:028}" for number in range(VISITS)]
    shop.store.log_served(
        [
            ServedList(each, time.time(), None, each, "home", "v1", False, ["A"], ["model"])
            for each in visitors
        ]
    )
    seen = [{"visitor_id": each, "item_id": "A", "recommendation_id": each} for each in visitors]
    events = [each | {"event": kind} for each in seen for kind in ["impression"] * 4 + ["click"]]
    assert shop.record(events).accepted == 5 * VISITS


def test_a_year_of_steady_traffic_leaves_the_store_no_larger_than_a_month(folder):
    """Trade comes in bursts, and lists are kept for only a few. benchmarks/growth.py has every day."""
    start, sizes, days = time.time(), {}, [10, 20, 30, *range(65, 366, 60)]
    with Shop(folder) as shop:
        shop.set_controls("u1", opted_out=True, dismiss={"items": ["B"]})
    for day in days:
        with time_machine.travel(start + day * DAY):
            with Shop(folder) as shop:
                trade(shop, day)
            assert retrain(folder, force=True).reasons == []
        sizes[day] = sum(file.stat().st_size for file in (folder / "store").iterdir())

    assert sizes[365] <= 1.01 * sizes[30]  # a larger position takes a byte more
    with time_machine.travel(start + 366 * DAY), Shop(folder) as shop:
        kept = dict(shop.store.events()["event"].value_counts().iter_rows())
        assert kept == {"click": VISITS * len(days), "impression": 4 * VISITS * 2}
        assert shop.store.served().height == VISITS * 2
        report = shop.metrics(days=366)
        listed = report["recommendations"]
        assert listed["lists"] == listed["clicks"] == report["shop"]["impressions"] / 4 == VISITS * len(days)
        assert shop.controls("u1").opted_out


def test_events_older_than_the_window_that_models_learn_from_are_deleted(folder):
    start = time.time()
    for day in (0, 70, 100):
        with time_machine.travel(start + day * DAY), Shop(folder) as shop:
            shop.record([{"user_id": f"day {day}", "item_id": item} for item in "AB"])
    with time_machine.travel(start + 300 * DAY), Shop.train(folder, settings={"window_days": 10}) as shop:
        assert set(shop.store.events()["user_id"]) == {"day 70", "day 100"}
