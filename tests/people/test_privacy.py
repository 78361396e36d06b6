"""Opt-outs, dismissals and erasures last, whatever happens to the shop afterwards."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl
import pytest

from endcap import Shop
from endcap.errors import StoreError
from endcap.people.ledger import Ledger
from endcap.shop.backup import backup, restore
from endcap.shop.privacy.erasure import begin_erasure, erase, finish_pending
from endcap.store.records import OPTED_OUT, Fact

pytestmark = pytest.mark.slow

HER, ORDER, BROWSER = "tea0-buyer", "tea0-order", "0123456789abcdef"


def is_stranger(shop, user=HER, **asked):
    return shop.recommend(user, placement="discover", **asked).fallback


def learned(shop, user=HER):
    data = shop.engine.data
    return [data.items[item] for row in data.users.known([user]) for item in data.histories[row]]


@pytest.mark.parametrize("lost", ["nothing", "the shop", "the backup's place"])
def test_an_opt_out_outlasts_a_restore(shop, folder, tmp_path, lost):
    shop.set_controls("saw0-buyer", opted_out=True)
    backup(folder, copy := tmp_path / "backup")
    if lost == "the backup's place":
        copy = copy.rename(tmp_path / "elsewhere")
    shop.set_controls(HER, opted_out=True)
    shop.set_controls(visitor=BROWSER, opted_out=True)
    shop.set_controls("saw0-buyer", opted_out=False)
    shop.close()
    if lost == "the shop":
        shutil.rmtree(folder)
    restore(copy, tmp_path / "restored")

    with Shop(tmp_path / "restored") as restored:
        assert restored.controls(HER).opted_out and restored.controls(visitor=BROWSER).opted_out
        assert is_stranger(restored) and not is_stranger(restored, "saw0-buyer")
        assert restored.store.opted_out() == ([HER], [])


@pytest.mark.parametrize("how", ["by signing in", "under endcap 0.2"])
def test_an_opt_out_that_only_the_store_was_told_of_outlasts_a_restore(shop, folder, tmp_path, how):
    backup(folder, tmp_path / "backup")
    if how == "by signing in":
        shop.set_controls(visitor=BROWSER, opted_out=True)
        shop.record([{"event": "view", "item_id": "tea1", "visitor_id": BROWSER, "user_id": HER}])
    else:
        shop.store.facts.state([(f"u:{HER}", Fact(OPTED_OUT, ""))])
    assert is_stranger(shop)
    restore(tmp_path / "backup", tmp_path / "restored")

    with Shop(tmp_path / "restored") as restored:
        assert is_stranger(restored)


def test_an_opt_out_outlasts_an_erasure(shop, folder):
    shop.set_controls(HER, opted_out=True)
    erase(folder, HER)
    receipt = shop.record(
        [{"user_id": HER, "item_id": "saw1", "event": kind} for kind in ("purchase", "view")]
    )

    assert (receipt.accepted, shop.controls(HER).opted_out, is_stranger(shop)) == (1, True, True)
    with Shop.train(folder) as later:
        assert learned(later) == []
    assert not shop.set_controls(HER, opted_out=False).opted_out


def test_the_browsing_of_those_who_opted_out_is_not_kept(shop, trending):
    people = [{"user_id": f"tea{n}-buyer"} for n in range(10)] + [{"visitor_id": f"v{n}"} for n in range(10)]
    for person in people:
        shop.set_controls(person.get("user_id"), person.get("visitor_id"), opted_out=True)
    receipt = shop.record([{"event": "view", "item_id": "saw7", **person} for person in people])

    assert receipt.accepted == 0 and "opted out" in receipt.rejected[0][1]
    assert shop.store.events().is_empty()
    assert (
        shop.record([{"event": "purchase", "item_id": "saw7", **person} for person in people]).accepted == 20
    )
    assert "saw7" not in trending()


def test_one_who_opted_out_can_still_dismiss_and_is_known_by_their_address(shop):
    shop.set_controls("ada@mail.example", opted_out=True)
    shop.record([{"user_id": "42", "email": "ada@mail.example", "item_id": "tea1"}])
    receipt = shop.record(
        [{"event": kind, "user_id": "42", "item_id": "saw1"} for kind in ("dismiss", "view")]
    )

    assert (receipt.accepted, shop.controls("42").items) == (1, ["saw1"])
    assert shop.store.events()["event"].to_list() == ["purchase"]


def test_dismissals_hold_while_the_store_is_down(folder, postgres, postgres_url):
    dismissed = [*(f"gone{n}" for n in range(300)), "tea5"]
    with Shop(folder, postgres_url) as shop, Shop(folder, postgres_url) as worker:
        shop.set_controls(HER, dismiss={"items": dismissed, "categories": ["mug"]})
        shop.record([{"event": "dismiss", "item_id": "tea5", "visitor_id": BROWSER}], trusted=False)
        worker.recommend()  # it has never served these two
        shop.close()
        postgres.stop()
        with Shop(folder, postgres_url) as started_since:
            for each in (worker, started_since):
                hers, its = each.recommend(HER, n=50), each.recommend(visitor=BROWSER, n=50)
                assert "cannot be reached" in hers.notes[-1]
                assert "tea6" in hers.item_ids and not {"tea5", "mug1"} & {*hers.item_ids}
                assert "tea6" in its.item_ids and "tea5" not in its.item_ids
                with pytest.raises(StoreError):
                    each.set_controls(HER, restore={"items": ["tea5"]})
        postgres.start()
    assert HER.encode() not in (folder / "controls.json").read_bytes()


def test_erasure_reaches_the_saved_controls(shop, folder):
    shop.set_controls(HER, dismiss={"items": ["tea5"]})
    shop.close()
    assert b"tea5" in (folder / "controls.json").read_bytes()
    erase(folder, HER)

    assert b"tea5" not in (folder / "controls.json").read_bytes()


def test_an_erasure_holds_before_it_is_finished_and_waits_for_no_writer(shop, folder):
    view = {"event": "view", "item_id": "saw1", "visitor_id": BROWSER}
    shop.record([view, view | {"user_id": HER, "email": "her@mail.example"}, view])
    shop.set_controls(HER, dismiss={"items": ["tea5"]})
    shop.update_user(HER, {"tier": "gold"})
    with ThreadPoolExecutor(1) as pool, shop.folder.locked():  # as a backup holds it
        pool.submit(begin_erasure, shop, "her@mail.example").result(60)

    with Shop(folder) as worker:
        assert is_stranger(worker) and is_stranger(worker, None, visitor=BROWSER)
        assert worker.controls(HER).items == [] and not worker.enriched(HER).attributes
        assert worker.history.events().filter(user_id=HER).collect().is_empty()
    assert Ledger.of(shop.folder).pending
    shop.record([{"event": "view", "item_id": "mug1", "user_id": HER}])
    shop.set_controls(HER, dismiss={"items": ["mug2"]})

    assert finish_pending(folder).items() >= {"live_events": 3, "imported_events": 3}.items()
    assert not Ledger.of(shop.folder).pending
    assert (shop.store.events()["item_id"].to_list(), shop.controls(HER).items) == (["mug1"], ["mug2"])


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize(
    "names",
    [{"order_id": ORDER}, {"user_id": HER}, {"order_id": ORDER, "user_id": HER, "email": "h@x.example"}],
)
def test_a_refund_of_an_erased_order_is_not_stored(shop, folder, names, is_finished):
    begin_erasure(shop, HER)
    if is_finished:
        finish_pending(folder)
        shop.refresh()
    receipt = shop.record([{"event": "return", "item_id": "tea1", **names}])

    assert "erased" in receipt.rejected[0][1]
    assert shop.store.people() == ([], []) and shop.store.events().is_empty()


def test_one_who_shops_again_can_return_what_they_have_bought_since(shop, folder):
    erase(folder, HER)
    line = {"user_id": HER, "item_id": "saw1", "order_id": "new"}
    for kind in ("purchase", "return"):
        assert shop.record([line | {"event": kind}]).accepted == 1
    assert shop.record([{"user_id": "other", "item_id": "saw1", "order_id": ORDER}]).accepted == 1


def test_an_export_with_a_later_refund_does_not_bring_them_back(folder, export, monkeypatch):
    monkeypatch.setattr("endcap.shop.privacy.erasure.time", lambda: time.time() - 3 * 86_400)
    erase(folder, HER)
    refund = {"order_id": ORDER, "item_id": "tea1", "event": "return", "timestamp": datetime.now(UTC)}
    refunds = pl.DataFrame([refund | {"user_id": HER}, refund | {"user_id": None, "item_id": "tea2"}])
    orders = pl.concat([export[0].with_columns(event=pl.lit("purchase")), refunds], how="diagonal")

    with Shop.train(folder, orders) as later:
        assert ORDER not in later.history.events().collect()["order_id"]
