import json
import time
from dataclasses import replace
from threading import Thread

import polars as pl
import pytest
import time_machine

import endcap
from endcap.service.settings import ServiceSettings
from endcap.service.worker import Service
from endcap.shop.lifecycle.automatic_updates import LastUpdate, claim_if_due, run
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.lifecycle.rollback import rollback
from endcap.shop.privacy.erasure import erase
from endcap.shop.updating import update
from endcap.store.folder import Folder

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    lines = [
        (f"u{at}", f"o{at}", item, f"2025-03-{1 + at:02}")
        for at in range(12)
        for item in (("tea", "mug") if at % 2 else ("saw", "nails"))
    ]
    orders = pl.DataFrame(lines, ["user_id", "order_id", "item_id", "timestamp"], orient="row")
    endcap.Shop.train(tmp_path / "shop", orders, model="cooccurrence").close()
    return Folder(tmp_path / "shop")


def sell(folder, *items, to=("new",)):
    lines = [
        {"user_id": user, "order_id": f"{user}-{items}", "item_id": item, "event": "purchase"}
        for user in to
        for item in items
    ]
    with endcap.Shop(folder.path) as shop:
        assert shop.record(lines).accepted == len(lines)


def goes_with(folder, item):
    model = (engine := endcap.load(folder.path)).models["cart"]
    return [engine.data.items[at] for at in model.table[engine.data.items.find(item)]]


def test_a_running_service_learns_what_sold_together_by_itself(folder):
    service = Service(folder, ServiceSettings(update_minutes=0.001))
    service.start()
    try:
        first = service.shop.version
        sell(folder, "saw", "goggles", to=[f"n{at}" for at in range(20)])
        deadline = time.monotonic() + 300
        while service.shop.version == first and time.monotonic() < deadline:
            time.sleep(0.1)
        assert service.shop.recommend(cart=["saw"], n=1).item_ids == ["goggles"]
    finally:
        service.stop()


def test_many_small_updates_come_to_one_and_leave_the_index_alone(folder):
    before = folder.current()
    for at in range(4):
        sell(folder, "tea", "nails", to=[f"n{at}"])
        assert (run(folder).state, LastUpdate.of(folder).recounted) == ("switched", None)
    assert replace(folder.current(), model=before.model) == replace(before, kept=(before.model,))
    stepwise = endcap.load(folder.path).models["cart"].table
    done = update(folder.path)
    assert (done.events, done.recounted) == (0, None)
    assert endcap.load(folder.path).models["cart"].table.weights.tolist() == stepwise.weights.tolist()
    assert folder.current().index != before.index


def test_a_customer_keeps_their_history_through_updates(folder):
    sell(folder, "saw", to=["u1"])
    run(folder)
    with endcap.Shop(folder.path) as shop:
        assert shop.recommend("u1", placement="discover").item_ids == ["nails"]


@pytest.mark.parametrize("how", ["erased", "opted out", "cancelled"])
def test_the_next_update_forgets_a_live_order(folder, how):
    sell(folder, "tea", "saw")
    run(folder)
    assert "saw" in goes_with(folder, "tea")
    with endcap.Shop(folder.path) as shop:
        if how == "erased":
            erase(folder.path, "new")
        elif how == "opted out":
            shop.set_controls("new", opted_out=True)
        else:
            shop.record([{"event": "cancel", "order_id": f"new-{'tea', 'saw'}"}])
    assert run(folder).recounted is None
    assert goes_with(folder, "tea") == ["mug"]


def test_an_update_forgets_an_old_order_that_is_cancelled(folder):
    with endcap.Shop(folder.path) as shop:
        shop.record([{"event": "cancel", "order_id": f"o{at}"} for at in range(1, 12, 2)])
    assert run(folder).recounted is None
    assert goes_with(folder, "tea") == []


def test_updates_keep_yesterdays_model_and_pause_after_a_rollback_to_it(folder):
    sell(folder, "tea", "saw")
    yesterdays = run(folder).version
    todays = retrain(folder.path).version
    for at in range(5):
        sell(folder, "tea", "nails", to=[f"n{at}"])
        last = run(folder).version
    assert folder.versions()[1:] == [yesterdays, todays, last]
    assert rollback(folder.path) == yesterdays
    with time_machine.travel(time.time() + 3600):
        assert not claim_if_due(folder, 10**6, 1)
        assert (run(folder).state, folder.current().model) == ("skipped", yesterdays)
    with time_machine.travel(time.time() + 7200):
        retrain(folder.path)
        assert claim_if_due(folder, 10**6, 1)


def test_an_update_that_fails_a_check_is_held_back(folder):
    before = folder.current().model
    with endcap.Shop(folder.path) as shop:
        shop.update_items([{"item_id": item, "stock": 0} for item in ("tea", "mug", "saw")])
    last = run(folder)
    assert (last.state, folder.current().model) == ("held back", before)
    assert "products on sale" in last.reason


def test_one_worker_claims_an_update_when_there_is_news_and_the_last_has_rested(folder):
    assert not claim_if_due(folder, 0, 300)
    now = time.time()
    LastUpdate(state="switched", started_at=now, finished_at=now + 60, position=7).save(folder)
    with time_machine.travel(now + 400):
        assert not claim_if_due(folder, 8, 300)
    with time_machine.travel(now + 601):
        assert not claim_if_due(folder, 7, 300)
        assert [claim_if_due(folder, 8, 300) for _ in range(2)] == [True, False]


def test_an_update_gives_way_to_a_training_and_a_retraining_waits_for_an_update(folder, monkeypatch):
    with Folder(folder.path).training():
        assert run(folder).state == "skipped"
    outcomes = []
    other = Thread(target=lambda: outcomes.append(retrain(folder.path).state))
    monkeypatch.setattr("endcap.store.folder._PROBE_SECONDS", 0)
    with folder.updating_lock, folder.training_lock:
        other.start()
        other.join(0.2)
    other.join()
    assert outcomes == ["switched"]


def test_the_interval_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("ENDCAP_UPDATE_MINUTES", "off")
    assert ServiceSettings.from_environment().update_minutes is None


def test_the_versions_say_which_are_updates_and_why_those_have_stopped(folder, cli):
    sell(folder, "tea", "saw")
    run(folder)
    with endcap.Shop(folder.path) as shop:
        shop.update_items([{"item_id": item, "stock": 0} for item in ("tea", "mug", "saw")])
    run(folder)
    listed = json.loads(cli("versions", folder.path, "--json").out)
    assert [(bool(each["updated_at"]), each["is_automatic"]) for each in listed["versions"]] == [
        (True, True),
        (False, False),
    ]
    said = " ".join(cli("versions", folder.path).out.split())
    assert "held back" in said and "products on sale" in said and "paused" not in said
    assert "paused" in cli("rollback", folder.path).err and "paused" in cli("versions", folder.path).out
