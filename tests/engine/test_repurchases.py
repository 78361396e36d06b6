"""A product comes back when it is due: by the person's rhythm, the product's, and the quantity bought."""

from datetime import UTC, datetime, timedelta
from time import time

import polars as pl
import pytest

import endcap
from endcap.data.queries import Event
from endcap.shop.updating import update

END = datetime(2024, 6, 1, tzinfo=UTC)
DAY = 86_400


def bought(user, item, days_ago, quantity=1):
    moment = END - timedelta(days=days_ago)
    return {"user_id": user, "item_id": item, "timestamp": moment, "quantity": quantity}


def every(gap, user, item, last, quantity=1):
    """Eight purchases `gap` days apart, the latest of `quantity`."""
    earlier = [bought(user, item, last + gap * back) for back in range(1, 8)]
    return [*earlier, bought(user, item, last, quantity)]


def events():
    rows = [bought("latecomer", "salt", 0)]
    for number in range(20):
        rows += every(7, f"other {number}", "milk", 2 + number % 5)
        rows += every(30, f"other {number}", "coffee", 2 + number)
    rows += every(7, "weekly", "milk", 6) + every(30, "weekly", "coffee", 3)
    rows += every(14, "fortnightly", "milk", 6) + every(7, "stocked", "milk", 6, quantity=3)
    rows += [bought("new", "milk", 3), bought("new", "coffee", 3)]
    rows += every(7, "just now", "milk", 0.01) + every(30, "just now", "coffee", 25)
    return pl.DataFrame(rows)


@pytest.fixture(scope="module")
def engine():
    return endcap.train(endcap.read(events()), "buy-again", backtest=False)


def days_until_due(engine, user, **request):
    slots = engine.recommend(user, placement="buy_again", **request)
    return {slot.item_id: (slot.due_at - END) / timedelta(days=1) for slot in slots}


def test_a_product_is_due_by_the_person_s_own_rhythm(engine):
    assert days_until_due(engine, "weekly") == pytest.approx({"milk": 1, "coffee": 27}, abs=0.5)
    assert days_until_due(engine, "fortnightly") == pytest.approx({"milk": 8}, abs=0.5)


def test_a_first_purchase_is_due_by_the_product_s_rhythm(engine):
    assert days_until_due(engine, "new") == pytest.approx({"milk": 4, "coffee": 27}, abs=1.5)


def test_a_larger_quantity_lasts_longer(engine):
    assert days_until_due(engine, "stocked")["milk"] == pytest.approx(7 * 3**0.8 - 6, abs=0.5)


@pytest.mark.parametrize("placement", ["buy_again", "home"])
def test_what_was_just_bought_drops_and_comes_back(engine, placement):
    def first(user, *events):
        return engine.recommend(user, placement=placement, events=events).item_ids[0]

    at_the_time = engine.recommend("just now", placement=placement, context={"time": END.timestamp()})
    assert at_the_time.item_ids[0] == "coffee"
    assert first("weekly") == "milk"
    assert first("weekly", Event("milk", "purchase", time() - 60)) == "coffee"
    assert first("weekly", Event("milk", "purchase", time() - 8 * DAY)) == "milk"


def test_a_purchase_at_the_end_of_the_export_does_not_stay_down_until_the_next_training(engine):
    def score(days_later):
        slots = engine.recommend("just now", context={"time": END.timestamp() + days_later * DAY})
        return next(slot.score for slot in slots if slot.item_id == "milk")

    assert score(0) < score(0.25) < score(8) == score(80)


def test_a_live_purchase_is_due_by_the_calendar(engine):
    moment = time() - DAY
    slots = engine.recommend("weekly", placement="buy_again", events=[Event("milk", "purchase", moment)])
    (milk,) = (slot for slot in slots if slot.item_id == "milk")
    assert (milk.due_at.timestamp() - moment) / DAY == pytest.approx(7, abs=0.5)


@pytest.mark.slow
def test_a_purchase_long_after_the_export_keeps_its_date_once_the_model_has_learned_it(tmp_path):
    def seen():
        with endcap.Shop(tmp_path) as shop:
            slots = shop.recommend("weekly", placement="buy_again")
            lately = shop.recommend("weekly", placement="buy_again", filter="days_since_bought < 1")
        return {slot.item_id: slot.due_at.timestamp() / DAY for slot in slots}, lately.item_ids

    with endcap.Shop.train(tmp_path, events().with_row_index("order_id"), model="buy-again") as shop:
        shop.record([{"event": "purchase", "user_id": "weekly", "item_id": "milk", "order_id": "today"}])
    due_before, _ = seen()
    update(tmp_path)
    due, lately = seen()
    assert (list(due), lately) == (["coffee", "milk"], ["milk"])
    assert due == pytest.approx(due_before, abs=1)


def test_with_no_dates_only_a_live_purchase_drops_and_nothing_has_a_due_date():
    engine = endcap.train(endcap.read(events().drop("timestamp")), "buy-again", backtest=False)
    usual = engine.recommend("weekly", placement="buy_again")
    assert [slot.due_at for slot in usual] == [None, None]
    after = engine.recommend("weekly", placement="buy_again", events=[Event(usual.item_ids[0], "purchase")])
    assert after.item_ids == usual.item_ids[::-1]
