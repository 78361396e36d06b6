"""What holds for both platforms."""

import itertools
import json
import stat
import time
from contextlib import closing

import pytest
from stand_ins.store import DAY, Line, Reply, Server
from stand_ins.woocommerce import WooCommerce

from endcap import Shop
from endcap.errors import ConfigError, ConflictError, SyncError
from endcap.platforms.shopify import bulk
from endcap.platforms.sync import http, pulling, running, state
from endcap.platforms.sync.connection import Connection, variable
from endcap.platforms.sync.state import SyncState
from endcap.platforms.woocommerce import rest
from endcap.shop.backup import backup, restore
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.privacy.erasure import erase
from endcap.simulation.storefront.sandbox import copy_shop
from endcap.store.folder import Folder

pytestmark = pytest.mark.slow
# For what no platform has a part in.
once = pytest.mark.parametrize("synced", [WooCommerce], ids=["woocommerce"], indirect=True)


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(bulk, "PAGE_SIZE", 2)
    monkeypatch.setattr(rest, "PAGE_SIZE", 2)


def stored_bytes(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_first_sync_pulls_everything_and_later_ones_what_has_changed(synced, small_pages):
    store, (edited, cancelled, refunded, deleted) = synced.store, synced.orders
    store.add_product("Secret", is_draft=True, days_ago=3)
    store.add_product("Voucher", stock=None, days_ago=3, description="One\u2028line")
    store.refund(synced.old, {0: 1})
    assert synced.sync().counts.import_id == "1"
    synced.assert_same_as_store()
    assert synced.offered(filter="size = 'M' AND price = 25") == synced.ids(synced.shirt)
    assert synced.sync().counts.describe() == "Nothing has changed."

    store.wait(900)
    store.touch(edited).lines[0] = Line(synced.tea, synced.tea.variants[0], 3)
    store.touch(cancelled).is_cancelled = True
    store.refund(refunded, {0: 1, 1: 1})
    store.refund(refunded, {1: 1})
    del store.orders[deleted.id], store.products[synced.jug.id]
    store.add_order(9, store.add_product("Bowl"))
    store.touch(synced.mug).variants[0].stock = {"Depot": 0}
    del store.touch(synced.shirt).variants[0]
    counts = synced.sync().counts

    assert (counts.products, counts.orders, counts.deleted_products, counts.deleted_orders) == (3, 4, 1, 1)
    assert counts.import_id is None
    synced.assert_same_as_store()
    assert not synced.offered(filter="size = 'S'")
    synced.sync()
    retrain(synced.path, force=True)
    synced.assert_same_as_store()
    synced.sync(full=True)
    synced.assert_same_as_store()


def test_an_order_counts_once_by_import_webhook_and_sync(synced):
    store = synced.store
    store.refund(synced.old, {0: 1})
    store.refund(synced.orders[0], {1: 1})
    synced.sync()
    store.wait(600)
    new = store.add_order(5, synced.mug, synced.shirt, quantity=2)
    store.refund(new, {1: 1})
    for order in (new, store.touch(synced.orders[0])):
        assert synced.deliver(*store.order_webhook(order)).json()["accepted"]
    synced.assert_same_as_store()

    synced.sync()
    synced.deliver(*store.order_webhook(new))
    synced.assert_same_as_store()


def test_a_long_backlog_becomes_an_import(synced, monkeypatch):
    monkeypatch.setattr(pulling, "MOST_LIVE_ORDERS", 2)
    synced.old.is_cancelled = True
    synced.sync()
    synced.store.wait(2 * 3600)
    synced.store.touch(synced.old).is_cancelled = False
    for customer in range(3):
        synced.store.add_order(customer + 1, synced.jug)
    synced.store.touch(synced.orders[1]).is_cancelled = True
    synced.store.touch(synced.pot).is_draft = True

    assert synced.sync().counts.import_id == "2"
    synced.assert_same_as_store()


def test_a_sync_that_is_cut_off_anywhere_goes_on_and_neither_loses_nor_doubles(synced, small_pages):
    store, calls = synced.store, itertools.count(1)
    for order in synced.orders:
        store.refund(order, {0: 1})
        store.refund(order, {1: 1})
    synced.connect()
    # Fewer calls than a whole pull takes, so that it ends only if it keeps what it has.
    store.server.interfere = lambda _: Reply(b"", 503) if next(calls) > 8 else None
    for failures in range(20):
        try:
            synced.sync()
            break
        except SyncError:
            assert "503" in SyncState.of(synced.folder).error
            assert not any(
                b"@mail" in each or b"Market Street" in each for each in stored_bytes(synced.path).values()
            )
            if (file := synced.folder.spool / "orders.jsonl").exists() and not synced.folder.is_trained:
                file.write_bytes(file.read_bytes() + b'{"id": 1, "half a li')  # as SIGKILL may leave it
            if failures == 2:
                store.add_order(7, synced.mug)
            if synced.folder.is_trained:
                store.server.interfere = None
            calls = itertools.count(1)

    assert failures >= 2 and SyncState.of(synced.folder).error is None
    synced.assert_same_as_store()
    assert not synced.folder.spool.exists()


@once
def test_a_crash_between_the_import_and_its_record_doubles_nothing(synced, monkeypatch):
    synced.store.refund(synced.old, {0: 1})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pulling, "republish", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        synced.sync()
    assert synced.folder.spool.exists() and synced.folder.is_trained

    synced.sync()
    synced.assert_same_as_store()


def test_it_outlasts_faults_limits_and_hangs(synced, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.3)
    server = synced.store.server
    faults = [
        lambda: Reply(b"<html>Bad gateway</html>", 502),
        lambda: Reply({}, 429, (("Retry-After", "7.5"),)),
        lambda: Reply(b"<b>Warning</b>: something"),
        lambda: Reply([{"id": 1}] * 9, is_cut=True),
        lambda: server.stopping.wait() and Reply(b""),
    ]
    synced.connect()
    server.interfere = lambda _: faults.pop()() if faults and len(server.requests) % 2 else None

    synced.sync()
    assert not faults and 7.5 in synced.waits
    synced.assert_same_as_store()


def test_a_store_that_shows_little_or_nothing_takes_nothing_away(synced):
    store, expected = synced.store, synced.store.expected_events()
    synced.sync()
    everything = synced.offered()
    products, orders, store.products, store.orders = store.products, store.orders, {}, {}

    for options in ({}, {"full": True}):
        assert sum("are kept" in note for note in synced.sync(**options).notes) == 2
        assert (synced.offered(), synced.events()) == (everything, expected)
    store.products, store.orders = {synced.mug.id: products[synced.mug.id]}, orders
    synced.sync(full=True)
    assert synced.offered() == everything
    synced.sync(force=True)
    assert synced.offered() == synced.ids(synced.mug)


def test_only_what_came_from_the_store_is_taken_for_deleted(synced, tmp_path):
    today = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time.time() - DAY))
    (tmp_path / "till.csv").write_text(f"order_id,user_id,item_id,timestamp\n77,1,SKU-1002,{today}\n")
    Shop.train(synced.path, tmp_path / "till.csv").close()
    synced.sync()
    store = synced.store
    store.wait(3600)
    passing, order = store.add_product("Passing Fad"), store.add_order(4, synced.mug)
    for topic, message in (store.product_webhook(passing), store.order_webhook(order)):
        assert synced.deliver(topic, message).is_success
    synced.http.patch(
        "/v1/items", json={"items": [{"item_id": "88", "title": "Own", "stock": 1}]}
    ).raise_for_status()
    del store.products[passing.id], store.orders[order.id]

    synced.sync()
    assert synced.offered() == synced.ids(*store.products.values()) | {"88"}
    assert {row[0] for row in synced.events()} == {"77", *map(str, store.orders)}


@once
def test_a_change_that_moved_no_date_is_found_within_a_day(synced):
    synced.sync()
    synced.mug.variants[0].price = 3.0
    del synced.store.orders[synced.old.id]
    assert not synced.sync().counts.products
    with state.editing(synced.folder) as stored:
        stored.compared_at -= DAY

    assert synced.sync().counts.products == 1
    assert synced.offered(filter="price = 3") == synced.ids(synced.mug)
    assert synced.sync(full=True).counts.deleted_orders == 1


def test_an_erased_customer_stays_erased(synced):
    synced.sync()
    erase(synced.path, user="1")
    synced.store.touch(synced.orders[0])
    synced.sync()
    synced.sync(full=True)

    assert {row[0] for row in synced.events()} == {str(each.id) for each in synced.orders[1:]}


@once
def test_an_erasure_discards_a_pull_under_way(synced):
    synced.sync()
    synced.store.add_order(2, synced.jug)

    def erase_once(_):
        if (synced.folder.spool / "progress.json").exists():
            synced.store.server.interfere = None
            erase(synced.path, user="3")

    synced.store.server.interfere = erase_once
    with pytest.raises(SyncError, match="erasure"):
        synced.sync()
    synced.sync()
    del synced.store.orders[synced.orders[2].id]
    synced.assert_same_as_store()


def test_credentials_are_private_and_go_nowhere_else(synced):
    store, secrets = synced.store, list(synced.store.credentials.values())
    synced.sync()
    with closing(Server(lambda _: Reply([]))) as elsewhere:
        store.server.interfere = lambda _: Reply(
            b"", 307, (("Location", f"{elsewhere.url}/?key={secrets[1]}"),)
        )
        with pytest.raises(SyncError, match="redirects"):
            synced.sync()
        assert not elsewhere.requests
    store.server.interfere = lambda _: Reply({"message": f"Who is {secrets[1]}?"}, 403)
    with pytest.raises(SyncError) as refused:
        synced.sync()
    store.server.interfere = None
    store.revoke()
    with pytest.raises(SyncError, match="Check"):
        synced.sync()

    file = synced.folder.key_file("store")
    assert [
        path for path, content in stored_bytes(synced.path).items() if secrets[1].encode() in content
    ] == [file]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert secrets[1] not in f"{refused.value} {Connection.of(synced.folder)!r}"
    assert [each.what for each in state.problems(synced.folder)] == ["The last sync failed"]


@once
def test_a_restored_copy_starts_with_sync_off(synced, tmp_path, cli):
    running.switch_on(synced.folder, webhooks_to="https://recs.shop.example")
    synced.sync()
    backup(synced.path, tmp_path / "backup")
    restore(tmp_path / "backup", copy := tmp_path / "copy")
    del synced.store.orders[synced.orders[0].id], synced.store.products[synced.jug.id]

    assert SyncState.of(Folder(copy)) == SyncState() and not state.claim_if_due(Folder(copy))
    assert "Scheduled sync is off" in cli("sync", "status", copy).out
    assert cli("sync", synced.store.platform, copy).code == 0
    synced.path = copy
    synced.assert_same_as_store()


@once
def test_a_demos_copy_of_a_shop_has_no_tie_to_the_store(synced, tmp_path):
    synced.sync()
    copy_shop(synced.path, tmp_path / "demo")
    assert (
        Connection.of(Folder(tmp_path / "demo")) is None and not SyncState.of(Folder(tmp_path / "demo")).is_on
    )


def test_a_quiet_feed_is_reported_until_a_webhook_comes(synced):
    store = synced.store
    synced.sync()
    running.switch_on(synced.folder, webhooks_to="https://recs.shop.example/")
    assert synced.sync().counts.webhooks == len(store.webhooks) >= 8
    assert not synced.sync().counts.webhooks and not list(state.problems(synced.folder))

    store.wait(60)
    order = store.add_order(2, synced.jug)
    store.wait(600)
    synced.sync()
    assert [each.what for each in state.problems(synced.folder)] == ["The store's webhooks have gone quiet"]
    assert "endcap_webhooks_quiet 1" in synced.http.get("/metrics").text
    assert synced.deliver(*store.order_webhook(order), secret="guess").status_code == 401
    assert list(state.problems(synced.folder))
    synced.deliver(*store.order_webhook(order))
    assert not list(state.problems(synced.folder))


@once
def test_the_command_line(synced, cli, monkeypatch, tmp_path):
    store, platform = synced.store, synced.store.platform
    assert "--store" in cli("sync", platform, synced.path).err
    assert (
        variable(platform, next(iter(store.credentials)))
        in cli("sync", platform, synced.path, "--store", store.url).err
    )
    for name in store.credentials:
        monkeypatch.setenv(variable(platform, name), "wrong")
    assert cli("sync", platform, tmp_path / "new", "--store", store.url).code == 2
    assert not (tmp_path / "new").exists()
    for name, value in store.credentials.items():
        monkeypatch.setenv(variable(platform, name), value)

    first = cli("sync", platform, synced.path, "--store", store.url, "--every", "30")
    assert first.code == 0 and "5 products new or changed, 5 orders new or changed." in first.out
    assert not any(value.encode() in each for each in stored_bytes(synced.path).values())
    assert "Nothing has changed" in cli("sync", platform, synced.path).out
    shown = json.loads(cli("sync", "status", synced.path, "--json").out)
    assert (shown["is_on"], shown["every_minutes"], shown["attention"]) == (True, 30, [])
    assert cli("sync", "off", synced.path, "--forget").code == 0
    assert "No store is connected" in cli("sync", "status", synced.path).out


def test_a_running_service_syncs_on_schedule_and_one_worker_does_it(woocommerce):
    synced = woocommerce
    synced.sync()
    synced.store.add_order(8, synced.jug)
    assert not state.claim_if_due(synced.folder)
    for is_service in (False, True):
        with state.editing(synced.folder) as stored:
            stored.started_at -= 15 * 60
        assert is_service or [state.claim_if_due(synced.folder) for _ in range(2)] == [True, False]

    asked, deadline = {"user_id": "8"}, time.monotonic() + 120
    while synced.http.post("/v1/recommend", json=asked).json()["fallback"] or state.is_running(synced.folder):
        assert time.monotonic() < deadline, (synced.folder.sync / "sync.log").read_text()
        time.sleep(0.1)
    synced.assert_same_as_store()


def test_two_syncs_do_not_run_at_once(woocommerce):
    woocommerce.connect()
    with state.syncing_alone(woocommerce.folder), pytest.raises(ConflictError):
        woocommerce.sync()


def test_each_failure_in_a_row_doubles_the_wait_up_to_two_hours():
    waits = [SyncState(is_on=True, started_at=0, failures=count).next_at / 60 for count in (0, 1, 2, 3, 99)]
    assert waits == [15, 15, 30, 60, 120]


@pytest.mark.parametrize(
    ("platform", "given", "address"),
    [
        ("shopify", "My-Store", "https://my-store.myshopify.com"),
        ("shopify", "https://admin.shopify.com/store/my-store/orders", "https://my-store.myshopify.com"),
        ("shopify", "shop.example", None),
        ("shopify", "my-store.myshopify.com.shop.example", None),
        ("woocommerce", "Shop.example/store/wp-admin/", "https://shop.example/store"),
        ("woocommerce", "http://shop.example", None),
        ("woocommerce", "https://key:hunter2@shop.example", None),
        ("woocommerce", "https://shop.example:port", None),
        ("woocommerce", "", None),
    ],
)
def test_addresses_are_checked_before_any_call(platform, given, address):
    if address:
        assert Connection.parse(platform, given).address == address
    else:
        with pytest.raises(ConfigError, match="address") as refused:
            Connection.parse(platform, given)
        assert "hunter2" not in str(refused.value)
