"""A shop's catalogue through imports, retraining and rollback."""

import time
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import time_machine

from endcap.catalogue import changes, snapshot
from endcap.errors import DataError
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.lifecycle.rollback import rollback
from endcap.shop.undoing import undo_import

pytestmark = pytest.mark.slow

DAY = 86_400
ITEMS = "item_id,title,price,stock\nmug,Mug,10,5\ntea,Tea,3,5\npot,Pot,20,5\n"
ORDERS = pl.DataFrame({"user_id": list("aabb"), "item_id": ["mug", "tea", "mug", "pot"]})


@pytest.fixture
def shop(trained, saved):
    return trained(ORDERS, saved("export/items.csv", ITEMS, time.time() - DAY))


def offered(shop, **asked):
    shop.refresh()
    return sorted(shop.recommend(n=500, **asked).item_ids)


def retrained(shop):
    retrain(shop.folder.path, force=True)
    shop.refresh()
    return shop


def test_a_draft_with_stock_is_not_found_by_the_public(trained, saved):
    items = "item_id,title,stock,status\nmug,Mug,1,active\ntea,Tea,1,active\npot,Secret teapot,0,draft\n"
    shop = trained(ORDERS, saved("items.csv", items))
    trained(None, saved("stock.csv", "item_id,stock\npot,9\n"))
    shop.update_items([{"item_id": "pot", "stock": 8}])

    assert not offered(shop, query="teapot", trusted=False)
    assert (shop.item("pot").availability, shop.item("pot").stock) == ("draft", 8)


def test_a_rollback_leaves_the_catalogue_alone(shop, trained, saved):
    first = shop.folder.current().model
    more = 'item_id,title,tags,category,stock\njug,Jug,"new, blue","Kitchen > Jugs, Gifts",2\ntea,Tea,,,0\n'
    trained(None, saved("more.csv", more + "mug,Mug,,,1\npot,Pot,,,1\n"))

    assert rollback(shop.folder.path) == first
    assert offered(shop) == ["jug", "mug", "pot"]
    assert offered(shop, filter="'blue' IN tags AND category = 'Gifts' AND category = 'Kitchen'") == ["jug"]


@pytest.mark.parametrize("given", ["file", "folder"])
def test_a_copy_of_an_earlier_list_is_no_newer_than_it_was(shop, trained, saved, given):
    shop.update_items([{"item_id": "mug", "stock": 0, "price": 12}])
    copy, notes = saved("copy/items.csv", ITEMS), []
    trained(None, copy if given == "file" else copy.parent, on_read=lambda data: notes.extend(notes_of(data)))

    assert (offered(shop), shop.item("mug").price) == (["pot", "tea"], 12)
    assert any("2 live changes, which stood: mug price = 12, mug stock = 0" in note for note in notes)


@pytest.mark.parametrize(
    ("name", "older"),
    [
        ("prices.csv", "item_id,price\nmug,11\n"),
        ("products.csv", "item_id,title,price\nmug,Mug,11\ntea,Tea,3\npot,Pot,20\n"),  # the stock joins it
    ],
)
def test_each_file_of_a_folder_is_as_of_its_own_time(shop, trained, saved, name, older):
    shop.update_items([{"item_id": "mug", "stock": 0, "price": 12}])
    saved(f"next/{name}", older, time.time() - 3600)
    notes = []
    folder = saved("next/stock.csv", "item_id,stock\nmug,7\ntea,1\npot,1\n").parent
    shop = trained(None, folder, on_read=lambda data: notes.extend(notes_of(data)))

    assert (shop.item("mug").stock, shop.item("mug").price) == (7, 12)
    assert any("which it overrode: mug stock = 0" in note for note in notes)
    assert any("which stood: mug price = 12" in note for note in notes)


def test_a_stated_time_outranks_the_files(shop, trained, saved):
    shop.update_items([{"item_id": "mug", "stock": 0}])
    trained(None, saved("old.csv", ITEMS.replace("20", "21")), as_of=time.time() - 3600)
    assert (offered(shop), shop.item("pot").price) == (["pot", "tea"], 21)

    trained(None, saved("copy.csv", ITEMS), as_of=time.time())
    assert offered(shop) == ["mug", "pot", "tea"]


def notes_of(data):
    return [note for reading in data.tables.readings for note in reading.notes]


def test_a_direct_change_wins_after_a_fast_clock_is_corrected(shop, monkeypatch):
    with monkeypatch.context() as fast:
        fast.setattr(changes, "time", lambda: time.time() + 3600)
        shop.update_items([{"item_id": "mug", "price": 11}])
    shop.update_items([{"item_id": "mug", "price": 12}])

    assert shop.item("mug").price == retrained(shop).item("mug").price == 12


def test_a_list_shows_the_price_of_the_moment(shop, monkeypatch):
    starts = datetime.now(UTC) + timedelta(hours=1)
    sale = {"sale_price": 7, "sale_starts": starts, "sale_ends": starts + timedelta(hours=1)}
    shop.update_items([{"item_id": "mug", **sale}])
    prices = []
    for hours in (0, 1.5, 2.5):
        monkeypatch.setattr(snapshot, "time", lambda hours=hours: time.time() + hours * 3600)
        prices.append(shop.recommend(items=["mug"], fields=["price"])[0].fields["price"])
        assert offered(shop, filter="price < 8") == ["mug"] * (prices[-1] == 7) + ["tea"]

    assert prices == [10, 7, 10]


def test_a_product_added_live_keeps_its_age_until_a_newer_range_leaves_it_out(shop, trained, saved):
    shop.update_items([{"item_id": "jug", "title": "Jug", "stock": 1}])
    assert offered(shop, filter="age_days < 1") == offered(retrained(shop), filter="age_days < 1") == ["jug"]

    trained(None, saved("range.csv", ITEMS.replace("20", "21")))
    assert (offered(shop), shop.item("jug").availability) == (["mug", "pot", "tea"], "left_out")


def test_undoing_an_import_keeps_the_live_changes_around_it(shop, trained, saved):
    shop.update_items([{"item_id": "mug", "price": 11}])
    trained(None, saved("wrong.csv", "item_id,price,stock\nmug,99,0\ntea,99,0\n"))
    shop.update_items([{"item_id": "tea", "price": 4}])
    undo_import(shop.folder.path, 2)

    assert offered(shop) == ["mug", "pot", "tea"]
    assert (shop.item("mug").price, shop.item("tea").price) == (11, 4)


def test_an_import_that_can_still_be_undone_gives_back_the_values_that_it_replaced(shop, trained, saved):
    for days, prices in ((8, "mug,99"), (50, "tea,4")):
        with time_machine.travel(time.time() + days * DAY):
            trained(None, saved("prices.csv", f"item_id,price\n{prices}\n"), settings={"keep_undo_days": 90})
    with time_machine.travel(time.time() + 51 * DAY):
        undo_import(shop.folder.path, 2)
        shop.refresh()
        assert (shop.item("mug").price, shop.item("tea").price) == (10, 4)


def test_a_bad_row_is_named_and_changes_nothing(shop, trained, saved):
    with pytest.raises(DataError, match=r"Row 3 of .*bad.csv has .lots."):
        trained(None, saved("bad.csv", "item_id,stock\nmug,0\ntea,lots\npot,1\n"))

    assert offered(shop) == ["mug", "pot", "tea"]


def _daily(products, days, start, event="purchase"):
    rows = [
        (f"c{(day + at) % 40}", name, start + timedelta(days=day), event)
        for day in range(days)
        for at, name in enumerate(products)
    ]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "event"], orient="row")


@pytest.mark.parametrize("event", ["view", "purchase"])
def test_only_a_lack_of_sales_while_others_sell_retires_a_product(trained, event):
    products, start = [f"p{at}" for at in range(10)], datetime(2025, 1, 1, tzinfo=UTC)
    later = _daily(products[:5], 62, start + timedelta(days=100), event)
    items = pl.DataFrame({"item_id": products, "title": products})
    shop = trained(pl.concat([_daily(products, 100, start), later]), items)

    assert offered(shop) == (products if event == "view" else products[:5])


def test_with_no_catalogue_the_price_is_the_usual_recent_one(trained):
    orders = _daily(["stand"], 300, datetime(2025, 1, 1, tzinfo=UTC))
    shop = trained(orders.with_columns(price=pl.Series([9.95] * 200 + [12.75] * 99 + [24.96])))

    assert shop.item("stand").price == 12.75


def test_a_product_that_only_orders_name_is_not_offered_among_titled_ones(trained, saved):
    shop = trained(ORDERS, saved("items.csv", "item_id,title\nmug,Mug\ntea,Tea\n"))

    assert (offered(shop), shop.item("pot").availability) == (["mug", "tea"], "nameless")
    assert offered(trained(ORDERS, replace=True)) == ["mug", "pot", "tea"]
