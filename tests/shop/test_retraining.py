"""Retraining, holding back, rolling back and pruning."""

import os
import shutil
import signal
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from endcap import Shop, progress
from endcap.errors import ConflictError, ModelError, NotFoundError
from endcap.shop.lifecycle import fitting, retraining, status, versions
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.lifecycle.rollback import rollback
from endcap.store.folder import Folder

pytestmark = pytest.mark.slow

QUICK = {"backtest": False}
NOW = datetime.now(UTC)


def orders(first, last):
    rows = [
        (f"o{n}", f"u{n % 7}", item, NOW - timedelta(days=30 - n))
        for n in range(first, last)
        for item in "ABCDE"[n % 4 :][:2]
    ]
    return pl.DataFrame(rows, ["order_id", "user_id", "item_id", "timestamp"], orient="row")


def catalogue(**stock):
    return pl.DataFrame({"item_id": list("ABCDE"), "stock": [stock.get(item, 5) for item in "ABCDE"]})


def purchases(frame):
    return frame.with_columns(event=pl.lit("purchase")).to_dicts()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retraining") / "shop"
    Shop.train(folder, orders(0, 20), catalogue(), model="item-knn", settings=QUICK).close()
    return folder


@pytest.fixture
def shop(trained, tmp_path):
    with Shop(shutil.copytree(trained, tmp_path / "shop")) as shop:
        yield shop


@pytest.fixture
def path(shop):
    return shop.folder.path


def set_in_file(path, text):
    with (path / "endcap.toml").open("a") as file:
        file.write(f"\n{text}\n")


def test_live_events_are_learned_and_an_order_in_both_counts_once(shop, path):
    shop.record(purchases(orders(18, 24)))

    assert retrain(path) == ("switched", "v000002", [])
    assert Shop(path).engine.data.n_events == 48
    assert Shop(path).engine.data.origin.log == shop.store.seal()
    assert Shop.train(path, orders(20, 26)).engine.data.n_events == 52
    assert Shop.train(path, orders(0, 1), replace=True).engine.data.n_events == 14


def test_a_retraining_reads_postgresql(path, postgres_url):
    with closing(Shop(path, database_url=postgres_url)) as shop:
        shop.record(purchases(orders(20, 22)))
        retrain(path, database_url=postgres_url)
        shop.refresh()

        assert shop.engine.data.n_events == 44


def test_catalogue_changes_outlast_training_until_a_newer_catalogue(shop, path, tmp_path):
    catalogue().write_csv(older := tmp_path / "products.csv")
    os.utime(older, (0, time.time() - 60))
    shop.update_items([{"item_id": "B", "stock": 0}, {"item_id": "N", "title": "New", "stock": 3}])
    retrain(path)

    assert sorted(Shop(path).recommend().item_ids) == list("ACDEN")
    assert "B" not in Shop.train(path, items=older).recommend().item_ids
    assert "B" in Shop.train(path, items=catalogue()).recommend().item_ids


def test_people_who_opted_out_are_not_learned_from(shop, path):
    shop.record([{"visitor_id": "v", "item_id": "A", "event": "view"}])
    shop.set_controls("u1", opted_out=True)
    shop.set_controls(visitor="v", opted_out=True)
    retrain(path)

    assert Shop(path).engine.data.n_events == orders(0, 20).filter(pl.col("user_id") != "u1").height


def test_too_few_products_on_sale_hold_a_model_back_unless_forced(shop, path):
    shop.update_items([{"item_id": item, "stock": 0} for item in "ABC"])
    outcome = retrain(path)

    assert outcome == (
        "held back",
        "v000001",
        ["The data has 2 products on sale, where the serving model had 5."],
    )
    assert status.read(shop.folder).items() >= {"state": "held back", "reasons": outcome.reasons}.items()
    assert retrain(path, force=True).version == "v000002"


def test_too_few_events_hold_a_model_back(path):
    set_in_file(path, "[data]\nwindow_days = 3")

    assert "8 events, where the serving model had 40" in retrain(path).reasons[0]


@pytest.mark.parametrize(
    ("old", "new", "state"),
    [
        ("item-knn", "random", "held back"),
        ("random", "item-knn", "switched"),
        ("item-knn", "item-knn", "switched"),
    ],
)
def test_a_worse_model_is_held_back(synthetic, tmp_path, old, new, state):
    Shop.train(tmp_path, synthetic.events, synthetic.items, model=old, settings=QUICK)
    file = tmp_path / "endcap.toml"
    file.write_text(file.read_text().replace(f'"{old}"', f'"{new}"'))
    outcome = retrain(tmp_path)

    assert outcome.state == state
    assert all("worse beyond chance" in reason for reason in outcome.reasons)


def test_event_weights_are_among_the_settings_on_trial(synthetic, tmp_path):
    Shop.train(tmp_path, synthetic.events, synthetic.items, model="item-knn", settings=QUICK)
    set_in_file(tmp_path, "[data]\nhalf_life_days = 0.001")

    assert retrain(tmp_path).state == "held back"


def test_progress_is_readable_and_a_second_retraining_is_refused(shop, path):
    seen = []

    def watch(activity):
        if activity == "Saving":
            seen.append(status.read(Folder(path)))
            with pytest.raises(ConflictError, match="Another process"):
                retrain(path)

    assert status.read(shop.folder)["state"] == "never"
    with progress.listening(watch):
        retrain(path)

    assert (seen[0]["state"], bool(seen[0]["activity"])) == ("running", True)
    assert status.read(shop.folder)["state"] == "switched"
    assert retrain(path, unless_since=time.time() - 60).state == "skipped"


def test_a_failed_retraining_leaves_the_old_model(shop, path, monkeypatch):
    def diverge(*_, **__):
        raise ModelError("It diverged.")

    monkeypatch.setattr(fitting, "train", diverge)
    with pytest.raises(ModelError):
        retrain(path)

    assert Shop(path).version == "v000001"
    assert status.read(shop.folder).items() >= {"state": "failed", "reasons": ["It diverged."]}.items()


def test_a_killed_retraining_leaves_the_old_model_and_no_lock(shop, path):
    before = shop.recommend("u1").item_ids
    with shop.folder.locked():  # so that it cannot reach the switch
        process = retraining.start(path)
        while "Waiting" not in (status.read(shop.folder)["activity"] or ""):
            assert process.poll() is None, (path / retraining.LOG).read_text()
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
        process.wait()

    assert status.read(shop.folder)["state"] == "interrupted"
    assert (Shop(path).version, Shop(path).recommend("u1").item_ids) == ("v000001", before)
    assert retrain(path).state == "switched"


def test_rollback_retraces_what_served(path):
    retrain(path)
    retrain(path)

    assert rollback(path) == "v000002"
    assert retrain(path).version == "v000004"
    assert [each["version"] for each in versions.listing(path)] == ["v000004", "v000002", "v000001"]
    assert [rollback(path), rollback(path)] == ["v000002", "v000001"]
    with pytest.raises(ConflictError, match="oldest"):
        rollback(path)
    with pytest.raises(NotFoundError, match="v000004"):
        rollback(path, "v000003")
    assert rollback(path, "v000004") == Shop(path).version == "v000004"


def test_rollback_keeps_later_events_and_stock(shop, path):
    shop.record([{"user_id": "new", "item_id": "A", "event": "purchase"}])
    Shop.train(path, items=catalogue(B=0))
    rollback(path)
    back = Shop(path)

    assert back.version == "v000001"
    assert sorted(back.recommend("new", placement="discover").item_ids) == list("CDE")
    back.update_items([{"item_id": "B", "stock": 2}])
    assert "B" in back.recommend().item_ids


def test_rollback_leaves_a_damaged_model_but_never_goes_to_one(path):
    retrain(path)
    (path / "models" / "v000002" / "manifest.json").write_text("{")

    assert rollback(path) == "v000001"
    with pytest.raises(ModelError, match="damaged"):
        rollback(path, "v000002")
    assert Shop(path).version == "v000001"


def test_pruning_keeps_every_event_that_training_reads(shop, path):
    set_in_file(path, "[retrain]\nkeep_log_days = 0\nkeep_models = 2")
    shop.record(purchases(orders(20, 22)))
    shop.start()
    shop.respond("u1")
    shop.close()
    assert Shop(path).store.served().height == 1
    retrain(path)
    retrain(path)
    after = Shop(path)

    assert (after.store.served().height, after.engine.data.n_events) == (0, 44)
    assert after.metrics()["recommendations"]["lists"] == 1
    assert sorted(each.name for each in after.folder.models.iterdir()) == ["v000002", "v000003"]
