"""One person's data: exported, erased, and kept out of every way back in."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from threading import Event

import numpy as np
import polars as pl
import pytest

import endcap
from endcap import Shop, progress
from endcap.data.identities import Names
from endcap.errors import ConfigError, ModelError
from endcap.people.ledger import Ledger
from endcap.shop.backup import backup, restore
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.lifecycle.rollback import rollback
from endcap.shop.privacy import erasure
from endcap.shop.privacy.erasure import erase, finish_pending
from endcap.shop.privacy.personal_data import export
from endcap.store.folder import Folder

pytestmark = pytest.mark.slow

NOW = datetime.now(UTC)
HER, ADDRESS, BROWSER, PHONE = "customer-zq81", "Zq81@example.com", "browser-zq81", "phone-zq81"
SETTINGS = {"backtest": False, "placements.home.mode": "hybrid"}


def orders():
    """Only she bought X with Y."""
    rows = [(f"o{n}", f"u{n % 7}", None, item) for n in range(20) for item in "ABCDE"[n % 4 :][:2]]
    rows += [("o20", "u1", None, "X"), ("o21", "u2", None, "Y")]
    rows += [
        ("order-zq81", HER, BROWSER, "X"),
        ("order-zq81", HER, BROWSER, "Y"),
        ("guest-zq81", None, BROWSER, "A"),
    ]
    frame = pl.DataFrame(rows, ["order_id", "user_id", "visitor_id", "item_id"], orient="row")
    return frame.with_columns(timestamp=pl.lit(NOW - timedelta(days=2)))


def customers():
    return pl.DataFrame({"user_id": [HER, "u1"], "nickname": ["nick-zq81", "one"]})


def open_shop(path, model="user-knn", database_url=None):
    Shop.train(path, orders(), users=customers(), model=model, settings=SETTINGS).close()
    shop = Shop(path, database_url=database_url)
    view = {"event": "view", "item_id": "B", "visitor_id": PHONE}
    assert (
        shop.record(
            [view, view | {"user_id": HER, "email": ADDRESS}, {"user_id": "u1", "item_id": "E"}]
        ).accepted
        == 3
    )
    retrain(path, database_url=database_url)
    shop.refresh()
    return shop


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with closing(open_shop(tmp_path_factory.mktemp("erasure") / "shop")) as shop:
        return shop.folder.path


@pytest.fixture
def shop(trained, tmp_path):
    with Shop(shutil.copytree(trained, tmp_path / "shop")) as shop:
        yield shop


@pytest.fixture
def path(shop):
    return shop.folder.path


def traces(path):
    """The files that name her. Parquet is compressed, so it is read as well as searched."""
    marks = (b"zq81", Folder(path).hasher.text(ADDRESS).encode())
    found = []
    for file in filter(lambda each: each.is_file(), path.rglob("*")):
        content = file.read_bytes()
        if file.suffix == ".parquet":
            content += pl.read_parquet(file).write_json().encode()
        found += [file.relative_to(path)] * any(mark in content.lower() for mark in marks)
    return found


def is_gone(path, **options):
    with closing(Shop(path, **options)) as shop:
        stranger = shop.recommend("nobody").item_ids
        lists = [shop.recommend(**who) for who in ({"user": HER}, {"user": ADDRESS}, {"visitor": BROWSER})]
    return all(each.fallback and each.item_ids == stranger for each in lists) and traces(path) == []


@pytest.mark.parametrize("name", [HER, ADDRESS.upper()])
def test_an_export_finds_her_under_any_name_and_holds_nobody_else(path, name):
    held = export(path, name)

    assert held["visitor_ids"] == [BROWSER, PHONE]
    assert [event["item_id"] for event in held["imported"]["events"]] == list("XYA")
    assert held["imported"]["users"] == [{"user_id": HER, "nickname": "nick-zq81"}]
    assert len(held["live"]["events"]) == 2
    assert [len(model["history"]) for model in held["models"].values()] == [5, 5]
    assert '"u1"' not in json.dumps(held)


def test_erasure_leaves_no_trace_and_others_keep_their_lists(tmp_path, database_url):
    path = tmp_path / "shop"
    with closing(open_shop(path, "item-knn", database_url)) as shop:
        others = shop.recommend("u1").item_ids
        assert traces(path)
        found = erase(path, ADDRESS, database_url=database_url)

        assert found.items() >= {"live_events": 2, "imported_events": 3, "models": 2}.items()
        assert shop.recommend(HER).fallback
        assert is_gone(path, database_url=database_url)
        shop.refresh()
        assert shop.recommend("u1").item_ids == others
        assert shop.batch()["user_id"].n_unique() == 7
        assert not any(erase(path, HER, database_url=database_url).values())


def test_her_rows_are_emptied_in_every_personal_array(shop, path):
    row = shop.engine.data.users.find(HER)
    assert (shop.engine.models["home:hybrid"].by_person[0][row] >= 0).any()
    erase(path, HER)
    engine = endcap.load(path)

    assert not len(engine.data.histories[row])
    assert (engine.models["home:hybrid"].by_person[0][row] == -1).all()
    assert np.diff(engine.models["similar"].state["interests_offsets"])[row] == 0


def test_she_no_longer_links_two_products(tmp_path):
    def linked():
        return [each.item_id for each in Shop(tmp_path).recommend(item="X") if not each.fallback]

    open_shop(tmp_path, "item-knn").close()
    assert "Y" in linked()
    erase(tmp_path, HER)
    retrain(tmp_path)

    assert "Y" not in linked()


def test_no_rollback_import_or_saved_engine_brings_her_back(shop, path):
    loaded = shop.engine
    erase(path, HER)

    rollback(path)
    assert is_gone(path)
    Shop.train(path, orders(), users=customers()).close()
    assert is_gone(path)
    Shop.train(path, orders().with_columns(pl.col("user_id").replace(HER, ADDRESS)), replace=True).close()
    assert is_gone(path)
    for engine in (loaded, endcap.train(endcap.read(orders()), "item-knn", backtest=False)):
        engine.save(path)
        assert is_gone(path)


@pytest.mark.parametrize("train", [retrain, lambda path: Shop.train(path, orders()).close()])
def test_an_erasure_does_not_wait_for_a_running_training_which_obeys_it(path, train):
    with progress.listening(lambda activity: activity == "Saving" and erase(path, HER)):
        train(path)

    assert Folder(path).current().model == "v000003"
    assert is_gone(path)


def test_one_who_shops_again_starts_a_new_history(path, monkeypatch):
    monkeypatch.setattr(erasure, "time", lambda: (NOW - timedelta(days=1.5)).timestamp())
    erase(path, HER)
    again = orders().filter(pl.col("user_id") == HER).head(1)
    again = again.with_columns(order_id=pl.lit("new"), item_id=pl.lit("C"), timestamp=pl.lit(NOW))
    Shop.train(path, pl.concat([orders(), again])).close()

    assert [event["item_id"] for event in export(path, HER)["imported"]["events"]] == ["C"]


def test_a_customer_who_shared_her_browser_keeps_his_orders_and_gets_none_of_hers(tmp_path):
    shared = orders().with_columns(
        visitor_id=pl.when(pl.col("order_id") == "o20").then(pl.lit(BROWSER)).otherwise("visitor_id")
    )
    Shop.train(tmp_path, shared, model="popular", settings=SETTINGS).close()
    his = export(tmp_path, "u1")["imported"]
    erase(tmp_path, HER)

    assert export(tmp_path, "u1")["imported"] == his


def test_an_erasure_that_was_cut_short_is_finished(path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(erasure, "forget_in_index", full_disk)
        erase(path, HER)

    assert traces(path)
    assert [bool(finish_pending(path)), finish_pending(path)] == [True, None]
    assert is_gone(path)


def test_an_erasure_that_ends_while_another_process_waits_is_not_done_again(path, monkeypatch):
    done = Ledger.of(Folder(path))
    found = iter([done.erasing(Names(users=frozenset({HER})), 1.0), done])
    monkeypatch.setattr(Ledger, "of", lambda _: next(found))

    assert not finish_pending(path)


def test_a_damaged_old_model_is_deleted_and_a_damaged_current_one_is_reported(path):
    (path / "models" / "v000001" / "manifest.json").write_text("{")
    erase(path, HER)
    assert is_gone(path)

    (path / "models" / "v000002" / "manifest.json").write_text("{")
    with pytest.raises(ModelError, match="may still be in v000002"):
        erase(path, "u1")
    assert Ledger.of(Folder(path)).pending


def test_somebody_must_be_named(path):
    with pytest.raises(ConfigError, match="Name the person"):
        erase(path, " ")


@pytest.mark.parametrize("lost", ["nothing", "the shop", "the backup's place", "both"])
def test_no_restore_brings_her_back(shop, path, tmp_path, lost):
    copy, lists = tmp_path / "backup", []
    backup(path, copy)
    if lost in ("the backup's place", "both"):
        copy = copy.rename(tmp_path / "elsewhere")
    erase(path, HER)
    shop.close()
    if lost == "both":
        lists = [shutil.copy(path / "erased.json", tmp_path)]
    if lost in ("the shop", "both"):
        shutil.rmtree(path)
    restore(copy, tmp_path / "restored", lists)

    assert is_gone(tmp_path / "restored")
    assert len(export(tmp_path / "restored", "u1")["live"]["events"]) == 1


def test_a_backup_of_a_busy_shop_has_all_that_was_acknowledged(tmp_path, database_url):
    stop, acknowledged = Event(), []

    def send(shop):
        while not stop.is_set():
            name = f"e{len(acknowledged)}"
            shop.record([{"event_id": name, "user_id": "busy", "item_id": "A", "event": "view"}])
            acknowledged.append(name)

    with (
        closing(open_shop(tmp_path / "shop", database_url=database_url)) as shop,
        ThreadPoolExecutor() as pool,
    ):
        shop.update_items([{"item_id": "C", "stock": 0}])
        sending, expected = pool.submit(send, shop), shop.recommend(HER).item_ids
        promised = set(acknowledged)
        try:
            backup(shop.folder.path, tmp_path / "backup", database_url)
        finally:
            stop.set()
        sending.result()
    restore(tmp_path / "backup", tmp_path / "restored")

    with closing(Shop(tmp_path / "restored")) as restored:
        assert promised <= set(restored.store.events()["event_id"])
        assert restored.recommend(HER).item_ids == expected
    assert rollback(tmp_path / "restored") == "v000001"
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0


def test_a_restore_overwrites_nothing_and_refuses_damage(path, tmp_path):
    backup(path, copy := tmp_path / "backup")
    with pytest.raises(ConfigError, match="already exists"):
        restore(copy, path)
    with pytest.raises(ConfigError, match="not a backup"):
        restore(path, tmp_path / "new")
    next((copy / "models" / "v000002").rglob("*.npy")).write_bytes(b"")
    with pytest.raises(ModelError, match="damaged"):
        restore(copy, tmp_path / "new")

    assert sorted(each.name for each in tmp_path.iterdir()) == ["backup", "shop"]
