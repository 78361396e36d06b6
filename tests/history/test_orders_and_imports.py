"""Every order counts once, as its newest record has it, and any import can be taken back."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from time import time

import numpy as np
import polars as pl
import pytest

from endcap import Shop
from endcap.errors import ConfigError, ConflictError, DataError, HeldBackError
from endcap.platforms.shopify.orders import take_order, take_order_deletion
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.lifecycle.rollback import rollback

pytestmark = pytest.mark.slow

NOW = datetime.now(UTC).replace(microsecond=0)
QUICK = {"model": "popular", "settings": {"backtest": False}}
RANGE = ["mug", "tea", "pot", "jug", "cup"]
PRODUCTS = pl.DataFrame(
    {
        "Handle": RANGE,
        "Title": [each.title() for each in RANGE],
        "Variant SKU": [each.upper() for each in RANGE],
    }
).with_columns(pl.lit("10.00").alias("Variant Price"))
HEADER = (
    "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,"
    "Cancelled at,Id"
)


def order(number, items, who="ada@mail.example", hours_ago=1, cancelled=False):
    """The lines of an order, as Shopify exports them."""
    at = f"{NOW - timedelta(hours=hours_ago):%Y-%m-%d %H:%M:%S %z}"
    return [
        f"#{number},{who},paid,{at},1,{item.title()},10.00,{item.upper()},{at * cancelled},9{number}"
        for item in items.split()
    ]


def message(number, items, updated=NOW):
    """The same order, as Shopify's webhook sends it."""
    lines = [
        {"id": RANGE.index(item), "sku": item.upper(), "name": item.title(), "price": "10.00", "quantity": 1}
        for item in items.split()
    ]
    return {
        "id": int(f"9{number}"),
        "name": f"#{number}",
        "email": "ada@mail.example",
        "created_at": (NOW - timedelta(hours=1)).isoformat(),
        "updated_at": updated.isoformat(),
        "financial_status": "paid",
        "line_items": lines,
    }


def written(folder, *orders):
    path = folder / f"orders-{len(list(folder.iterdir()))}.csv"
    path.write_text("\n".join([HEADER, *(line for lines in orders for line in lines)]))
    return path


EARLIER = [order(1000 + n, "cup jug", f"c{n}@mail.example", 48 + n) for n in range(6)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    PRODUCTS.write_csv(folder / "products.csv")
    Shop.train(folder / "shop", written(folder, *EARLIER), folder / "products.csv", **QUICK).close()
    return folder / "shop"


@pytest.fixture
def shop(trained, tmp_path):
    with Shop(shutil.copytree(trained, tmp_path / "shop")) as shop:
        yield shop


@pytest.fixture
def add(shop, tmp_path):
    def add_export(*orders, **options):
        Shop.train(shop.folder.path, written(tmp_path, *orders), **options).close()
        return shop.history.imports()[-1]

    return add_export


def sold(shop):
    """What has been bought since the first export. The history and a new model must agree on it."""
    assert retrain(shop.folder.path, force=True).state == "switched"
    shop.refresh()
    data = shop.engine.data
    learned = sorted(data.items[item] for item in data.histories.items)
    assert sorted(shop.history.events().collect()["item_id"]) == learned
    return [item for item in learned if item not in ("cup", "jug")]


@pytest.mark.parametrize("hours_ago", [0, 5, 24 * 200])
@pytest.mark.parametrize("number", ["2004", "#2004", 2004])
def test_an_order_that_was_sent_and_then_exported_counts_once(shop, add, number, hours_ago):
    shop.record([{"event": "purchase", "user_id": "42", "order_id": number, "item_id": "mug"}])
    imported = add(order(2004, "mug", hours_ago=hours_ago))
    assert (imported.new, imported.known, imported.changed) == (0, 1, 0)
    assert sold(shop) == ["mug"]


def test_an_order_that_was_exported_and_then_sent_counts_once(shop, add):
    add(order(2004, "mug", hours_ago=24 * 200))
    shop.record([{"event": "purchase", "user_id": "42", "order_id": "2004", "item_id": "mug"}])
    assert sold(shop) == ["mug"]


def test_a_purchase_with_no_order_id_is_the_exported_one_and_a_later_purchase_is_not(shop, add):
    purchase = {"event": "purchase", "user_id": "ada@mail.example", "item_id": "mug"}
    shop.record([purchase])
    add(order(2004, "mug tea"))
    assert sold(shop) == ["mug", "tea"]
    shop.record([purchase])
    assert sold(shop) == ["mug", "mug", "tea"]


def test_a_webhook_edits_an_order_that_an_export_gave(shop, add):
    add(order(2004, "mug tea"), as_of=time() - 600)
    take_order(shop, message(2004, "mug pot"))
    assert sold(shop) == ["mug", "pot"]
    add(order(2004, "mug tea"), as_of=time() - 600)  # the same stale export once more
    assert sold(shop) == ["mug", "pot"]


def test_a_fresh_copy_of_an_old_export_undoes_no_webhook(shop, add):
    take_order(shop, message(2005, "cup") | {"created_at": datetime.now(UTC).isoformat()})
    take_order(shop, message(2004, "mug pot", datetime.now(UTC)))
    add(order(2004, "mug tea"))  # its file is new, but it lacks order 2005
    assert sold(shop) == ["mug", "pot"]


def test_a_newer_export_edits_an_order_that_a_webhook_gave(shop, add):
    take_order(shop, message(2004, "mug tea", NOW - timedelta(minutes=30)))
    imported = add(order(2004, "mug pot"))
    assert (imported.new, imported.known, imported.changed) == (1, 1, 1)
    assert sold(shop) == ["mug", "pot"]


@pytest.mark.parametrize("trained_between", [False, True])
def test_an_update_that_arrives_after_the_deletion_brings_nothing_back(shop, trained_between):
    take_order(shop, message(2004, "mug", NOW - timedelta(minutes=30)))
    take_order_deletion(shop, {"id": 92004})
    if trained_between:
        assert sold(shop) == []
        shop.store.event_log.trim()
    take_order(shop, message(2004, "mug tea"))
    assert sold(shop) == []


def test_an_order_that_a_newer_export_cancels_leaves_the_report_too(shop, add):
    take_order(shop, message(2004, "mug tea", NOW - timedelta(minutes=30)))
    assert shop.metrics()["shop"]["revenue"] == 20
    imported = add(order(2004, "mug tea", cancelled=True), order(2005, "pot"))
    assert imported.changed == 2
    assert shop.metrics()["shop"]["revenue"] == 0
    assert sold(shop) == ["pot"]
    shop.history.undo(imported.id)
    assert shop.metrics()["shop"]["revenue"] == 20


@pytest.fixture
def log():
    """597 purchases, in which people often buy the same thing again. `when` is no usual name for a date."""
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "user_id": [f"u{n}" for n in random.integers(30, size=597)],
            "item_id": [f"p{n}" for n in random.integers(12, size=597)],
            "x": [f"{NOW - timedelta(hours=600 - n):%Y%m%d%H%M%S}" for n in range(597)],
        }
    )


def events_after(path, export, **reading):
    with Shop.train(path, export, reading=reading, **QUICK) as shop:
        return shop.engine.data.n_events


def test_undated_exports_that_overlap_lose_nothing(log, tmp_path):
    assert events_after(tmp_path, log.drop("x").head(494)) == 494
    assert events_after(tmp_path, log.drop("x").tail(202)) == 597
    assert events_after(tmp_path, log.tail(202), columns={"timestamp": "x"}) == 597
    with Shop(tmp_path) as shop:
        counts = [(each.new, each.known) for each in shop.history.imports()]
    assert counts == [(494, 0), (103, 99), (0, 202)]


@pytest.mark.parametrize(("answer", "expected"), [("new", 696), ("same", None)])
def test_an_overlap_that_cannot_be_worked_out_is_asked_about(log, tmp_path, cli, answer, expected):
    events_after(tmp_path / "shop", log.drop("x").head(494))
    log.drop("x").tail(202).sort("item_id").write_csv(shuffled := tmp_path / "shuffled.csv")
    refused = cli("train", shuffled, "--out", tmp_path / "shop")
    assert refused.code == 2
    assert "--overlap same" in " ".join(refused.err.split())
    with pytest.raises(DataError, match='overlap="new"'):
        events_after(tmp_path / "shop", shuffled)
    events = events_after(tmp_path / "shop", shuffled, overlap=answer)
    assert events == expected if expected else 494 < events <= 597


def test_the_wrong_shops_orders_outlast_a_rollback_but_not_an_undo(shop, add, cli):
    wrong = add(order(7001, "pot pot"), order(7002, "tea"))
    rollback(shop.folder.path)
    assert sold(shop) == ["pot", "pot", "tea"]
    assert cli("imports", "undo", shop.folder.path, wrong.id).code == 0
    shop.refresh()
    assert shop.engine.data.n_events == 12
    assert sold(shop) == []
    listed = json.loads(cli("imports", "list", shop.folder.path, "--json").out)
    assert [(each["id"], each["state"], each["new"]) for each in listed] == [
        ("1", "active", 12),
        ("2", "undone", 3),
    ]
    assert "undone" in cli("imports", "list", shop.folder.path).out
    for number, why in (("2", "already"), ("1", "only one"), ("9", "no import")):
        assert why in " ".join(cli("imports", "undo", shop.folder.path, number).err.split())


def test_an_import_is_undone_over_http(shop, add, opened):
    add(order(7001, "pot"))
    http = opened(shop.folder.path).http
    public = {"Authorization": f"Bearer {shop.folder.key('public')}"}
    assert http.get("/v1/imports", headers=public).status_code in (401, 403)
    assert http.post("/v1/imports/2/undo", headers=public).status_code in (401, 403)
    assert [each["id"] for each in http.get("/v1/imports").json()] == ["1", "2"]
    assert http.post("/v1/imports/2/undo").json()["state"] == "undone"
    with shop.folder.training():  # waits for the retraining that it started
        shop.refresh()
    assert shop.engine.data.n_events == 12
    assert [http.post(f"/v1/imports/{number}/undo").status_code for number in (2, 3)] == [409, 404]


def test_undoing_most_of_the_history_does_not_hold_the_next_model_back(shop, add):
    wrong = add(*(order(7000 + n, "pot tea") for n in range(30)))
    shop.history.undo(wrong.id)
    assert retrain(shop.folder.path).state == "switched"


def test_an_import_says_what_was_new_known_and_changed(shop, cli, tmp_path):
    export = written(tmp_path, *EARLIER[:3], order(1003, "cup", "c3@mail.example", 51), order(2004, "mug"))
    said = cli("train", export, "--out", shop.folder.path).out
    assert "Import 2: 1 new row, 7 known and 1 changed." in said


def test_an_import_passes_the_checks_of_a_retraining(shop):
    sold_out = pl.DataFrame({"item_id": RANGE, "stock": [0, 0, 0, 0, 1]})
    with pytest.raises(HeldBackError, match="products on sale"):
        Shop.train(shop.folder.path, items=sold_out)
    assert len(shop.history.imports()) == 1
    Shop.train(shop.folder.path, items=sold_out, force=True).close()
    assert len(shop.history.imports()) == 2


def test_a_replacement_with_no_orders_is_refused(shop):
    with pytest.raises(ConfigError, match="no orders"):
        Shop.train(shop.folder.path, items=PRODUCTS, replace=True)
    assert shop.history.events().collect().height == 12


def test_a_replacement_can_be_undone_and_an_erasure_reaches_what_it_kept(shop, add, cli):
    replacement = add(order(2004, "mug"), replace=True)
    assert shop.history.events().collect().height == 1
    assert cli("erase", shop.folder.path, "--user", "c0@mail.example").code == 0
    shop.history.undo(replacement.id)
    assert sorted(set(shop.history.events().collect()["order_id"])) == [str(1001 + n) for n in range(5)]


def test_what_was_replaced_is_deleted_after_some_days(shop, add):
    replacement = add(order(2004, "mug"), replace=True, settings={"keep_undo_days": 0})
    stored = pl.concat(
        map(pl.read_parquet, (shop.folder.path / "history/imports").iterdir()), how="diagonal_relaxed"
    )
    assert set(stored["order_id"].drop_nulls()) == {"2004"}
    with pytest.raises(ConflictError, match="keep_undo_days"):
        shop.history.undo(replacement.id)


def test_a_guests_refund_with_its_own_slip_number_counts_against_the_sale(tmp_path):
    rows = [(f"s{n}", "lamp", 1, 9) for n in range(12)] + [(f"r{n}", "lamp", -1, 8) for n in range(11)]
    rows += [(f"t{n}", item, 1, 9) for n, item in enumerate(["mug"] * 6 + ["tea"] * 4)]
    till = pl.DataFrame(rows, ["order_id", "item_id", "quantity", "days"], orient="row")
    till = till.with_columns(timestamp=NOW - pl.duration(days="days")).drop("days")
    with Shop.train(tmp_path, till, **QUICK) as shop:
        assert shop.recommend().item_ids == ["mug", "tea", "lamp"]


def test_events_name_a_product_and_a_customer_that_are_newer_than_the_training_by_their_own_ids(shop):
    shop.update_items([{"item_id": "lid", "title": "Lid", "sku": "LID", "price": 2}])
    lines = [
        {"order_id": "1", "user_id": "eve@mail.example", "item_id": "8001", "sku": "LID"},
        {"order_id": "2", "user_id": "eve", "email": "eve@mail.example", "item_id": "LID"},
    ]
    assert shop.record([line | {"event": "purchase"} for line in lines]).accepted == 2
    named = shop.history.events().filter(pl.col("order_id").is_in(["1", "2"])).select("user_id", "item_id")
    assert named.collect().rows() == [("eve", "lid")] * 2


def test_a_cart_removal_undoes_the_cart_event(tmp_path):
    rows = [(f"u{n}", item) for n in range(9) for item in (["mug", "tea"] if n < 2 else ["pot", "jug"])]
    history = pl.DataFrame(rows, ["user_id", "item_id"], orient="row")
    with Shop.train(tmp_path, history, model="item-knn", settings={"backtest": False}) as shop:
        cold = shop.recommend(visitor="v").item_ids
        event = {"visitor_id": "v", "item_id": "mug"}
        shop.record([event | {"event": "cart"}], trusted=False)
        assert shop.recommend(visitor="v").item_ids != cold
        assert shop.record([event | {"event": "remove_from_cart"}], trusted=False).accepted == 1
        assert shop.recommend(visitor="v").item_ids == cold
        retrain(tmp_path)
        shop.refresh()
        assert shop.recommend(visitor="v").item_ids == cold
        ((_, why),) = shop.record([event | {"event": "sneeze"}]).rejected
    assert all(kind in why for kind in ("cart_remove", "purchase", "view"))


def test_the_events_have_the_manuals_columns_and_text_ids(shop):
    shop.record([{"event": kind, "visitor_id": 7, "item_id": "MUG"} for kind in ("view", "impression")])
    events = shop.history.events()
    assert isinstance(events, pl.LazyFrame)
    assert events.filter(event="view").select("visitor_id", "item_id").collect().rows() == [("7", "mug")]
    assert events.group_by("event").len().sort("event").collect().rows() == [("purchase", 12), ("view", 1)]


def test_a_model_holds_nobodys_history_so_a_rollback_keeps_it(shop, add):
    add(order(2004, "mug"))
    assert not list(shop.folder.models.glob("*/people/*"))
    rollback(shop.folder.path)
    shop.refresh()
    assert shop.version == "v000001"
    assert "mug" not in shop.recommend("ada@mail.example", placement="discover").item_ids


def test_people_and_products_keep_their_indices(shop, add):
    before = shop.engine.data
    add(order(900, "mug", "aaa@mail.example", 500))
    Shop.train(shop.folder.path, items=pl.DataFrame({"item_id": ["aaa", *reversed(RANGE)]})).close()
    shop.refresh()
    after = shop.engine.data
    assert after.users.ids.to_list()[:-1] == before.users.ids.to_list()
    assert after.items.ids.to_list() == [*before.items.ids, "aaa"]


@pytest.mark.parametrize("buyer", [{"user_id": "42"}, {"visitor_id": "3f9c1e7a52b04d68"}])
def test_an_only_order_that_an_export_cancels_leaves_its_buyers_lists(shop, add, buyer):
    def new_to_them():
        asked = {"user": buyer.get("user_id"), "visitor": buyer.get("visitor_id")}
        return shop.recommend(**asked, placement="discover").item_ids

    shop.record([{"event": "purchase", "order_id": "2004", "item_id": "mug", **buyer}])
    assert "mug" not in new_to_them()
    add(order(2004, "mug", cancelled=True))
    shop.refresh()
    assert "mug" in new_to_them()


@pytest.mark.parametrize("is_copy", [False, True])
def test_training_another_folder_takes_nothing_from_the_shops_database(
    trained, tmp_path, postgres_url, monkeypatch, is_copy
):
    monkeypatch.setenv("ENDCAP_DATABASE_URL", postgres_url)
    own, trial = shutil.copytree(trained, tmp_path / "shop"), tmp_path / "trial"
    with Shop(own) as shop:
        shop.start()
        shop.respond("42")
        shop.record(
            [{"event": "impression", "user_id": "42", "item_id": "mug", "timestamp": time() - 200_000}]
        )
        shop.update_items([{"item_id": "cup", "stock": 0}])
    if is_copy:
        shutil.copytree(own, trial)
    for _ in range(5):  # product changes are deleted once every kept version of the catalogue holds them
        Shop.train(trial, written(tmp_path, *EARLIER), **QUICK).close()
    with Shop(own) as shop:
        assert (shop.store.served().height, shop.store.events().height) == (1, 1)
        assert "cup" not in shop.recommend().item_ids
