"""Live state through every way in. `worker` is a second process's view of the same shop."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import endcap
from endcap.errors import ConfigError, ConflictError, DataError, ModelError, StoreError
from endcap.shop.privacy.erasure import begin_erasure, erase, finish_pending
from endcap.shop.shop import Shop

pytestmark = pytest.mark.slow

AISLES = {"tea": "Leafy", "saw": "Steelco", "mug": "Potter"}
KINDS = ["green", "black", "small", "large", "fine", "rough", "light", "heavy"]
BROWSER = "0123456789abcdef"
NEW_TEA = {"item_id": "new", "title": "Green jasmine tea", "category": "tea", "brand": "Leafy", "price": 10}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each customer buys three products of one aisle, and nobody buys an aisle's last."""
    folder = tmp_path_factory.mktemp("live")
    orders = [
        (f"{aisle}{n}-buyer", f"{aisle}{n}-order", f"{aisle}{(n + step) % 7}", f"2024-03-{n + 1:02}")
        for aisle in AISLES
        for n in range(21)
        for step in range(3)
    ]
    pl.DataFrame(orders, ["user_id", "order_id", "item_id", "timestamp"], orient="row").write_csv(
        folder / "orders.csv"
    )
    items = [
        (f"{aisle}{n}", f"{kind} {aisle}", aisle, brand, 10 + n, 5)
        for aisle, brand in AISLES.items()
        for n, kind in enumerate(KINDS)
    ]
    columns = ["item_id", "title", "category", "brand", "price", "stock"]
    pl.DataFrame(items, columns, orient="row").write_csv(folder / "items.csv")
    Shop.train(folder / "shop", folder / "orders.csv", folder / "items.csv", model="cooccurrence")
    return folder


@pytest.fixture
def folder(files, tmp_path):
    return shutil.copytree(files / "shop", tmp_path / "shop")


@pytest.fixture
def shop(folder):
    with Shop(folder) as opened:
        yield opened


@pytest.fixture
def worker(folder):
    with Shop(folder) as opened:
        yield opened


def ids(shop, user=None, **asked):
    return shop.recommend(user, **asked).item_ids


def aisle(shop, user=None, **asked):
    answer = shop.recommend(user, placement="discover", **asked)
    return None if answer.fallback else answer[0].item_id[:3]


def record(shop, kind, item, trusted=True, **fields):
    receipt = shop.record([{"event": kind, "item_id": item, **fields}], trusted)
    assert receipt == (1, 0, [])


def everywhere(shop, user="tea0-buyer", searching=("search",)):
    """Every product that any way in shows this customer. A dismissal hides no search result."""
    loaded = shop.engine
    shown = {item for row in shop.page(user) + loaded.page(user) for item in row.item_ids}
    for placement in ("home", "discover", "buy_again", "trending", "similar", "cart", *searching):
        asked = {
            "placement": placement,
            "n": 50,
            "item": "mug7",
            "query": "tea" if placement == "search" else None,
        }
        shown |= {*ids(shop, user, **asked), *ids(loaded, user, **asked)}
    return shown | set(shop.batch(pl.DataFrame({"user_id": [user]}), n=50)["item_id"])


def retrained(folder):
    return Shop.train(folder)


def eventually(check):
    deadline = time.monotonic() + 30
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_reading_makes_no_store(shop, folder):
    assert aisle(shop, "tea0-buyer") == "tea"
    assert shop.batch().height
    assert not (folder / "store").exists()


def test_a_purchase_leaves_discover_at_once_on_every_worker(folder, database_url, monkeypatch):
    monkeypatch.setenv("ENDCAP_DATABASE_URL", database_url or "")
    with Shop(folder) as shop, Shop(folder) as worker:
        loaded, asked = endcap.load(folder), {"placement": "discover", "n": 50}
        first = ids(worker, "tea0-buyer", **asked)[0]
        record(shop, "purchase", first, user_id="tea0-buyer")
        assert first not in ids(worker, "tea0-buyer", **asked) + ids(loaded, "tea0-buyer", **asked)
        assert not worker.batch(**asked).filter(user_id="tea0-buyer", item_id=first).height
        assert "already knows" in worker.explain(first, "tea0-buyer", **asked).verdict
        assert first not in ids(retrained(folder), "tea0-buyer", **asked)


def test_a_shop_whose_store_is_elsewhere_does_not_go_on_without_it(folder, postgres_url):
    with Shop(folder, database_url=postgres_url) as shop:
        shop.set_controls("tea0-buyer", opted_out=True)

    for forgetful in (Shop, lambda path: erase(path, "tea0-buyer")):
        with pytest.raises(ConfigError, match="ENDCAP_DATABASE_URL is not set"):
            forgetful(folder)
    assert not list(folder.glob("store/live.db*"))


def test_a_visit_passes_to_its_customer_and_never_back(shop, worker, folder):
    record(shop, "view", "saw1", False, visitor_id=BROWSER)
    assert aisle(worker, visitor=BROWSER, trusted=False) == "saw"
    record(shop, "search", None, query="x", visitor_id=BROWSER, user_id="ada")
    record(shop, "purchase", "saw2", user_id="ada", visitor_id=BROWSER)
    for each in (worker, retrained(folder)):
        assert aisle(each, "ada") == "saw"
        assert "saw1" not in ids(each, "ada", placement="discover", n=50)
        assert aisle(each, visitor=BROWSER) is aisle(each, "bob", visitor=BROWSER) is None
    record(shop, "view", "mug1", False, visitor_id=BROWSER)
    later = retrained(folder)
    assert "mug1" in ids(later, "ada", placement="discover", n=50)
    record(shop, "view", "mug2", user_id="bob", visitor_id=BROWSER)
    theirs = ids(later, "bob", placement="discover", n=50)
    assert {"saw1", "saw2", "mug1", "mug2"} & {*theirs} == {"saw1", "saw2"}


def test_a_guessable_visitor_id_opens_only_what_browsers_sent(shop, folder):
    record(shop, "purchase", "saw1", visitor_id="17")
    for each in (shop, retrained(folder)):
        assert (aisle(each, visitor="17"), aisle(each, visitor="17", trusted=False)) == ("saw", None)


def test_each_event_gets_its_own_result(shop):
    sound = {
        "event": "View",
        "visitor_id": 7,
        "item_id": "tea1",
        "event_id": "e",
        "timestamp": "2999-01-01T00:00",
    }
    mistakes = {
        "Did you mean 'view'": {"event": "veiw"},
        "item_id is missing": {"item_id": " "},
        "names nobody": {"visitor_id": None},
        "NUL": {"visitor_id": "a\0b"},
        "Did you mean 'user_id'": {"userid": "u"},
        "finite": {"price": float("nan")},
        "timestamp": {"timestamp": "yesterday"},
        "rating is missing": {"event": "rating"},
    }
    receipt = shop.record([sound, sound, *(sound | each for each in mistakes.values()), "text"])
    assert receipt[:2] == (1, 1)
    assert [at for at, _ in receipt.rejected] == list(range(2, 11))
    assert all(cause in why for cause, (_, why) in zip(mistakes, receipt.rejected, strict=False))
    assert shop.store.events()["timestamp"].dt.epoch("s")[0] <= time.time()


def test_batches_that_share_a_commit_each_get_their_own_receipt(shop):
    def send(size):
        events = [{"item_id": "tea1", "user_id": "ada", "event_id": f"{size}-{n % 3}"} for n in range(size)]
        return shop.record(events)[:2]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(send, range(3, 40))) == [(3, size - 3) for size in range(3, 40)]


def test_a_browser_may_only_browse_as_itself(shop, folder):
    view = {"event": "view", "item_id": "tea1", "visitor_id": BROWSER}
    sent = [view | {"event": "purchase"}, view | {"user_id": "bob"}, view | {"order_id": "1"}]
    receipt = shop.record([*sent, view | {"user_id": "ada"}, view | {"item_id": "invented"}], False, {"ada"})
    assert (receipt.accepted, [at for at, _ in receipt.rejected]) == (2, [0, 1, 2])
    assert retrained(folder).engine.shelf.find("invented") < 0


def test_an_address_is_stored_as_a_hash_and_is_another_name_of_its_customer(shop, worker, folder):
    record(shop, "purchase", "saw1", user_id="Ada@Example.com")
    record(shop, "purchase", "saw2", user_id="42", email="ada@example.com")
    worker.set_controls("ADA@example.com", dismiss={"items": ["saw3"]})
    for each in (worker, retrained(folder)):
        for name in (42, "ada@example.com"):
            assert not {"saw1", "saw2", "saw3"} & {*ids(each, name, placement="discover", n=50)}
    assert not [
        path for path in folder.rglob("*") if path.is_file() and b"example.com" in path.read_bytes().lower()
    ]


def test_dismissals_outlast_retraining_and_pruning_and_can_be_taken_back(shop, worker, folder):
    record(shop, "dismiss", "tea3", user_id="tea0-buyer")
    shop.set_controls("tea0-buyer", dismiss={"brands": ["steelco"], "categories": "Mug"})
    later = retrained(folder)
    shop.store.event_log.trim()
    for each in (worker, later):
        assert everywhere(each, searching=()) == {f"tea{n}" for n in range(8)} - {"tea3"}
    controls = shop.set_controls("tea0-buyer", restore={"items": ["tea3"], "brands": ["Steelco"]})
    assert controls.to_dict() == {"opted_out": False, "items": [], "brands": [], "categories": ["mug"]}
    assert {"tea3", "saw1"} <= everywhere(later)


def test_an_opt_out_holds_in_every_way_in(shop, worker, folder):
    record(shop, "view", "saw1", user_id="tea0-buyer")
    shop.set_controls("tea0-buyer", opted_out=True)
    for each in (worker, retrained(folder)):
        assert ids(each, "tea0-buyer") == ids(each.engine, "tea0-buyer") == ids(each)
        assert each.batch(pl.DataFrame({"user_id": ["tea0-buyer"]}))["item_id"].to_list() == ids(each)
        assert not ids(each, "tea0-buyer", placement="buy_again")
    shop.set_controls("tea0-buyer", opted_out=False)
    assert aisle(worker, "tea0-buyer") == "tea"


def test_many_people_make_a_trend_and_one_persons_flood_does_not(shop, worker):
    shop.record(
        [{"event": "view", "item_id": "saw7", "visitor_id": "flood", "session_id": n} for n in range(500)]
    )
    shop.record([{"event": "view", "item_id": "mug7", "visitor_id": n} for n in range(12)])
    trending = worker.recommend(placement="trending", n=50)
    assert (trending[0].item_id, trending[0].reason.kind) == ("mug7", "trending")
    assert trending[trending.item_ids.index("saw7")].fallback


@pytest.mark.parametrize("change", [{"stock": 0}, {"available": False}])
def test_an_unavailable_product_is_in_no_list(shop, worker, folder, change):
    assert "tea1" in everywhere(worker)
    shop.update_items([{"item_id": "tea1", **change}])
    assert "tea1" not in everywhere(worker) | everywhere(retrained(folder))
    shop.update_items([{"item_id": "tea1", "stock": 9}])
    assert ("tea1" in everywhere(worker)) == ("stock" in change)  # new stock does not unhide


def test_a_change_holds_until_a_newer_catalogue_says_otherwise(shop, worker, folder, files):
    shop.update_items([{"item_id": "tea1", "stock": 0, "price": 99, "origin": "Assam"}])
    assert "tea1" not in everywhere(Shop.train(folder, items=files / "items.csv"))  # the file is older
    newer = folder / "items.csv"
    pl.read_csv(files / "items.csv").with_columns(edition=2).write_csv(newer)
    os.utime(newer, (time.time(), time.time()))
    trained = Shop.train(folder, items=newer)
    worker.refresh()
    for each in (trained, worker):
        assert ids(each, filter="origin = 'Assam' AND price = 11") == ["tea1"]


def test_a_late_message_undoes_no_newer_one(shop):
    shop.update_items([{"item_id": "tea1", "price": 50}], as_of=time.time() - 10)
    shop.update_items([{"item_id": "tea1", "price": 40, "cost": 3}], as_of=time.time() - 20)
    assert ids(shop, filter="price = 50 AND cost = 3") == ["tea1"]


@pytest.mark.parametrize(
    "bad",
    [
        {"price": "cheap"},
        {"price": -1},
        {"available": "maybe"},
        {"title": "a\0"},
        {"a b": 1},
        {"x": {"y": 1}},
    ],
)
def test_one_bad_item_changes_nothing(shop, bad):
    with pytest.raises(DataError, match="Item 2 of 2"):
        shop.update_items([{"item_id": "tea1", "stock": 0}, {"item_id": "tea2", **bad}])
    assert "tea1" in ids(shop, n=50)


def test_a_product_is_on_sale_while_any_variant_is(tmp_path):
    rows = [("s", "shirt", "Shirt S", 10, 1), ("m", "shirt", "Shirt M", 12, 1), ("hat", None, "Hat", 5, 1)]
    items = pl.DataFrame(rows, ["item_id", "group_id", "title", "price", "stock"], orient="row")
    with Shop.train(tmp_path / "shop", items=items) as shop:
        shop.update_items([{"item_id": "s", "stock": 0}])
        assert ids(shop, filter="price = 12") == ["shirt"]
        shop.update_items([{"item_id": "shirt", "variant_id": "m", "stock": 0}])
        assert ids(shop) == ids(retrained(shop.folder.path)) == ["hat"]
        shop.update_items([{"item_id": "shirt", "variant_id": "l", "sku": "SH-L", "stock": 2, "price": 14}])
        assert ids(Shop(shop.folder.path), filter="price = 14") == ["shirt"]
        shop.update_items([{"item_id": "SH-L", "stock": 0}])
        assert ids(shop) == ["hat"]


@pytest.mark.parametrize("has_content", [False, True])
def test_a_new_product_is_recommended_found_and_asked_about_at_once(shop, folder, has_content):
    blend = {"name": "weighted", "models": ["cooccurrence", "content"]}
    worker = Shop.train(folder, model=blend) if has_content else Shop(folder)
    shop.update_items([NEW_TEA])
    for each in (worker, Shop(folder)):
        assert "new" in ids(each, item="tea0", n=3)
        assert "new" in ids(each, "tea1-buyer", placement="discover", n=6)
        assert "new" not in ids(each, "saw1-buyer", placement="discover", n=4)
        for query in ("jasmine", "jasmin teas", "jsamine", "green tea"):
            assert "new" in ids(each, query=query, n=2)
        similar = each.recommend(item="new", n=3)
        assert not similar.fallback
        assert (similar[0].item_id, similar[0].reason.text) == ("tea0", "Similar to Green jasmine tea")
        assert aisle(each, viewed=["new"]) == "tea"
        with_it = each.recommend(cart=["new"], n=2)
        assert all(item.item_id.startswith("tea") and item.reason.item_id is None for item in with_it)
        assert each.explain("new", item="tea0").position
        assert "new" in each.batch(placement="similar", wide=True)["item_id"]
    later = Shop.train(folder, model=blend)
    assert "new" in ids(later, item="tea0", n=8)
    assert ids(later, query="jasmine") == ["new"]
    record(shop, "dismiss", "new", user_id="tea0-buyer")
    assert "new" not in everywhere(worker, searching=())


def test_a_launch_leaves_room_for_the_models_own_and_enters_no_list_that_needs_evidence(shop):
    shop.update_items([NEW_TEA | {"item_id": f"new{at}"} for at in range(9)])
    answer = shop.recommend("tea1-buyer", placement="discover", n=5)

    assert 1 <= sum(name.startswith("new") for name in answer.item_ids) <= 2
    assert all(item.reason.kind == "new" for item in answer if item.item_id.startswith("new"))
    assert not any(name.startswith("new") for name in ids(shop, item="tea1", placement="together"))


def test_new_and_reworded_products_are_searched_as_the_others_are(shop):
    shop.update_items(
        [{"item_id": "ZX-81", "title": "Grey tea pot"}, {"item_id": "saw1", "title": "Teapot saw"}]
    )
    answer = shop.recommend(query="teapots", n=1)

    assert answer.total == 2
    assert ids(shop, query="gray teapot") == ids(shop, query="ZX-81") == ["ZX-81"]


def test_a_new_product_that_has_not_sold_outlasts_a_model_of_sales_alone(shop, folder):
    shop.update_items([NEW_TEA])
    later = retrained(folder)

    assert later.engine.data.items.find("new") >= 0
    assert "new" in ids(later, item="tea0", n=3)
    assert "new" in ids(later, "tea1-buyer", placement="discover", n=6)
    assert "new" not in ids(later, "saw1-buyer", placement="discover", n=4)
    assert later.recommend(item="new")[0].reason.text == "Similar to Green jasmine tea"
    record(shop, "purchase", "new", user_id="saw1-buyer")
    assert not retrained(folder).engine.shelf.cold_items


def test_stored_rules_join_the_files_and_are_checked_before_they_are_saved(folder):
    with (folder / "endcap.toml").open("a") as file:
        file.write('\n[[rules]]\nname = "filed"\naction = "block"\nitems = ["saw1"]\n')
    shop, worker = Shop(folder), Shop(folder)
    shop.placements.save("mail", {"kind": "discover"})
    shop.rules.save("no tea", {"action": "block", "where": "category = 'tea'", "placements": ["mail"]}, "ada")
    assert len(ids(worker, placement="mail", n=50)) == 15
    assert [(each.name, each.source) for each in worker.rules.list()] == [
        ("filed", "file"),
        ("no tea", "store"),
    ]
    with pytest.raises(ConflictError, match=r"endcap\.toml"):
        shop.rules.delete("filed")
    with pytest.raises(ConfigError, match="colour"):
        shop.rules.save("no tea", {"action": "block", "where": "colour = 'red'"})
    with pytest.raises(ConfigError, match="There is no product 'tea99'"):
        shop.rules.save("pin", {"action": "pin", "items": ["tea99"]})
    with pytest.raises(ConfigError, match="no tea"):
        shop.placements.delete("mail")
    assert [each.author for each in shop.rules.history()] == ["ada"]
    assert shop.rules.undo("no tea") is None
    assert len(ids(worker, placement="mail", n=50)) == 23


def test_a_stored_rule_that_a_new_catalogue_breaks_stands_aside_and_says_why(shop, folder, files):
    shop.rules.save("brand", {"action": "block", "where": "brand = 'Leafy'"})
    shop.rules.save("item", {"action": "block", "items": ["saw1"]})
    items = pl.read_csv(files / "items.csv").drop("brand")
    later = Shop.train(folder, files / "orders.csv", items, replace=True)
    assert len(ids(later, n=50)) == 23
    assert "brand" in later.rules.get("brand").problem
    later.rules.delete("brand")


def test_an_order_that_is_live_and_imported_counts_once_and_a_cancelled_one_not_at_all(shop, folder):
    events = shop.engine.data.n_events
    record(shop, "purchase", "tea0", user_id="tea0-buyer", order_id="tea0-order", timestamp="2024-03-02")
    for order in ("kept", "void"):
        record(shop, "purchase", "mug7", user_id=order, order_id=order)
    record(shop, "cancel", None, order_id="void")
    assert aisle(shop, "void") is None
    later = retrained(folder).engine.data
    assert later.n_events == events + 1
    assert later.end - shop.engine.data.end < 86_400  # years have passed, and the history has not aged away


def test_the_erased_are_strangers_to_a_model_that_still_holds_them(shop, worker):
    old = {"item_id": "tea5", "user_id": "tea0-buyer", "event_id": "1", "timestamp": time.time() - 5}
    worker.start()
    shop.record([old])
    worker.respond("tea0-buyer")
    begin_erasure(shop, "tea0-buyer")
    assert worker.respond("tea0-buyer")["fallback"]
    assert "erased" in worker.record([old]).rejected[0][1]
    worker.close()
    finish_pending(shop.folder.path)
    assert shop.store.people() == ([], [])
    record(shop, "view", "saw1", user_id="tea0-buyer")
    assert aisle(worker, "tea0-buyer") == "saw"


def test_a_started_shop_logs_every_list(shop):
    shop.start()
    bodies = [shop.respond("tea0-buyer", n=3), *shop.respond_page(visitor=BROWSER)["rows"]]
    eventually(lambda: shop.store.served().height == len(bodies))
    for body, row in zip(bodies, shop.store.served().to_dicts(), strict=True):
        assert (row["recommendation_id"], row["model"]) == (body["recommendation_id"], shop.version)
        assert list(zip(row["items"], row["placed_by"], strict=True)) == [
            (item["item_id"], item["placed_by"]) for item in body["items"]
        ]


def test_a_new_model_drops_no_request_and_a_damaged_one_leaves_the_old(shop, worker, folder):
    first = shop.version
    shop.start()
    shop.update_items([{"item_id": "tea3", "stock": 0}, NEW_TEA])
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(retrained, folder)
        while shop.version == first and not (training.done() and training.exception()):
            answer = ids(shop, "tea0-buyer", n=50)
            assert len(answer) == 21
            assert "tea3" not in answer
            time.sleep(0.005)
    assert shop.version == training.result().version
    next((folder / "models" / shop.version).rglob("*.npy")).write_bytes(b"damaged")
    with pytest.raises(ModelError, match="damaged"):
        worker.refresh()
    assert (worker.version, aisle(worker, "tea0-buyer")) == (first, "tea")
    assert "damaged" in worker.health().model_error


def test_with_postgresql_down_lists_are_served_under_the_controls_and_it_recovers_alone(
    folder, postgres, postgres_url
):
    with Shop(folder, postgres_url) as shop:
        shop.start()
        shop.set_controls("saw0-buyer", opted_out=True)
        shop.set_controls("tea0-buyer", dismiss={"items": ["tea3"]})
        shop.update_items([{"item_id": "tea4", "stock": 0}])
        postgres.stop()
        answer = shop.respond("tea0-buyer", n=50)
        assert len(answer["items"]) == 19  # less the three that they have
        assert "cannot be reached" in answer["notes"][-1]
        assert aisle(shop, "saw0-buyer") is aisle(Shop(folder, postgres_url), "saw0-buyer") is None
        for call in (shop.batch, lambda: record(shop, "view", "tea1", user_id="ada")):
            with pytest.raises(StoreError):
                call()
        postgres.start()
        eventually(lambda: shop.store.served().height == 1 and not shop.health().store_error)


def test_a_warm_shop_lets_go_of_the_products_columns_and_reads_them_again_when_asked(files, tmp_path):
    with Shop(shutil.copytree(files / "shop", tmp_path / "shop")) as shop:
        shop.warm()
        data, records = shop.engine.data, shop.engine.shelf.catalogue.records
        assert not any("values" in vars(field.base) for field in records.products.fields.values())
        assert not any(isinstance(held, pl.DataFrame) for held in vars(data.catalogue).values())

        shutil.rmtree(shop.folder.path / "catalogue")  # as when a later training prunes that snapshot
        shop.update_items([NEW_TEA])
        (found,) = shop.recommend(items=["tea3"], fields=["brand", "price"])

        assert found.fields == {"brand": "Leafy", "price": 13}
        assert shop.recommend(query="jasmine").item_ids == ["new"]
