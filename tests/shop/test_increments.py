"""An update that reads only what is new comes to what reading everything would."""

import random
import shutil
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import endcap
from endcap.models.registry import create
from endcap.models.table import matrix_in
from endcap.shop.lifecycle import automatic_updates
from endcap.shop.lifecycle.fitting import TrainingInputs
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.privacy.erasure import erase
from endcap.shop.settings import ShopSettings
from endcap.shop.updating import update
from endcap.simulation.synthetic import SyntheticShop
from endcap.store.folder import Folder

pytestmark = pytest.mark.slow

COUNTED = {
    "orders": {"name": "cooccurrence", "neighbors": 300, "half_life_days": 30},
    "steps": {"name": "transitions", "neighbors": 300},
    "people": {"name": "item-knn", "neighbors": 300},
    "vectors": {"name": "forecast", "factors": 24},
    "patterns": {"name": "forecast", "factors": 24, "by": "order"},
}


@pytest.fixture(scope="module")
def made():
    return SyntheticShop(products=300, customers=600, events=15_000)


@pytest.fixture(scope="module")
def days(made):
    """The history, and the three days after it. Those bring a product, and a customer, that it lacks."""
    events = made.events
    is_late = pl.col("timestamp") > events["timestamp"].max().replace(hour=2) - timedelta(days=3)
    late = events.filter(is_late)
    product = late["item_id"].mode().min()
    return events.filter(
        ~is_late, pl.col("item_id") != product, pl.col("user_id").ne_missing(late["user_id"].max())
    ), late


@pytest.fixture(scope="module")
def trained(made, days, tmp_path_factory):
    folder = tmp_path_factory.mktemp("increments") / "shop"
    items = made.items.join(days[0], on="item_id", how="semi")
    placements = {f"placements.{name}": {"kind": "cart", "model": spec} for name, spec in COUNTED.items()}
    endcap.Shop.train(folder, days[0], items, made.users, model="cooccurrence", settings=placements).close()
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "shop")


def indexed(folder):
    """Everything in the history index, in a form that does not depend on the order of its people or baskets."""
    data = endcap.load(folder).data
    events, visitors = data.histories, pl.Series(data.visitors.ids).extend_constant(None, data.n_people)
    rows = data.to_polars().hstack(data.contexts.cast(pl.String))
    rows = rows.with_columns(
        visitor=pl.concat([visitors.clear(len(data.users)), visitors]).gather(events.rows),
        paid=pl.Series(data.paid, nan_to_null=True),
        order=data.orders[events.baskets, 0],
        basket=events.baskets,
    )
    # A visit that spans two updates counts as two, so only the sizes of orders are compared.
    rows = rows.with_columns(basket=pl.len().over("basket") * (pl.col("order") > 0)).drop("person", "item")
    return rows.sort(pl.all())


def assert_as_if_recounted(folder):
    added = indexed(folder)
    assert retrain(folder, force=True).state == "switched"
    assert_frame_equal(added, indexed(folder))


def dense(table, size):
    return table.to_scipy(size).toarray()


def test_an_export_is_added_as_a_recount_would_count_it(folder, made, days):
    done = update(folder, days[1], made.items)
    assert (done.recounted, done.events) == (None, days[1].height) and done.products
    engine = endcap.load(folder)
    data = engine.data.select(np.ones(engine.data.n_events, np.bool_))  # which has counted nothing
    for name in ("orders", "steps", "people"):
        ours, theirs = engine.models[name].table, create(COUNTED[name]).fit(data).table
        assert_allclose(dense(ours, data.n_items), dense(theirs, data.n_items), atol=2e-4, err_msg=name)
    for name in ("together", "trending", "buy_again", "vectors", "patterns"):
        ours, pages = engine.models[name], data.queries_for(np.arange(200, dtype=np.int32))
        lists = [model.retrieve(pages, 10).items for model in (ours, ours.refitted(data))]
        shared = [len(set(a) & set(b)) / len(set(b)) for a, b in zip(*lists, strict=True)]
        assert np.mean(shared) > (0.5 if name == "trending" else 0.7), name
    assert_as_if_recounted(folder)


def test_the_saved_sums_are_those_of_a_recount(folder, made, days):
    update(folder, days[1], made.items)
    added = endcap.load(folder).data.sums
    retrain(folder, force=True)
    counted = endcap.load(folder).data.sums
    assert len(counted) > 4
    for key, sums in counted.items():
        for name, values in sums.items():
            if name == "people":  # by week, which is right only on average
                assert_allclose(added[key][name].sum(axis=0), values.sum(axis=0), rtol=0.1)
            elif name == "votes":  # which do not decay at one rate
                assert np.abs(added[key][name] - values).sum() < 0.03 * values.sum(), key
            else:
                assert_allclose(added[key][name], values, rtol=1e-4, atol=1e-4, err_msg=f"{key} {name}")


def test_an_export_that_overlaps_counts_once(folder, made, days, monkeypatch):
    for module in ("long_arrays", "long_histories"):  # so that the index is merged in several pieces
        monkeypatch.setattr(f"endcap.data.{module}.PIECE_ROWS", 1000)
    assert update(folder, pl.concat([days[0].tail(400), days[1]]), made.items).recounted is None
    again = update(folder, days[1])
    assert (again.recounted, again.events) == (None, 0)
    assert_as_if_recounted(folder)


def test_live_events_sign_ins_and_aliases_are_added_as_a_recount_would_count_them(folder, days):
    browser, customer = (days[0][name].drop_nulls()[-1] for name in ("visitor_id", "user_id"))
    first, second = days[0]["item_id"].unique().sort().head(2)
    with endcap.Shop(folder) as shop:

        def send(*events, **how):
            assert shop.record(events, **how).accepted == len(events)

        send({"user_id": "a@example.com", "order_id": "1", "item_id": first, "event": "purchase"})
        send({"visitor_id": "v" * 20, "item_id": first, "event": "view"}, trusted=False)
        send({"visitor_id": "w" * 20, "item_id": "invented", "event": "view"}, trusted=False)
        send({"order_id": "2", "item_id": "unlisted", "event": "purchase", "price": 3})
        assert update(folder).recounted is None
        send(
            {
                "user_id": "new",
                "email": "a@example.com",
                "order_id": "3",
                "item_id": second,
                "event": "purchase",
            }
        )
        send({"user_id": customer, "visitor_id": "v" * 20, "item_id": second, "event": "view"})
        send({"visitor_id": browser, "item_id": second, "event": "cart"})
        send({"order_id": "1", "item_id": first, "event": "return"})
        assert update(folder).recounted is None
        shop.refresh()
        data = shop.engine.data
        assert data.users.find("a@example.com") == data.users.find("new") >= 0
        assert shop.item("unlisted") is not None
    assert_as_if_recounted(folder)


@pytest.mark.parametrize("buyer", ["user_id", "visitor_id"])
def test_a_cancelled_order_is_taken_out_of_the_counts(folder, days, buyer):
    orders = days[0].drop_nulls(buyer).filter(pl.col("event") == "purchase")
    order = orders.filter(pl.len().over("order_id") > 2)["order_id"][0]
    with endcap.Shop(folder) as shop:
        assert shop.record([{"event": "cancel", "order_id": order}]).accepted
    done = update(folder)
    assert done.recounted is None and done.events <= -3
    engine = endcap.load(folder)
    theirs = create(COUNTED["orders"]).fit(engine.data).table
    assert_array_equal(
        *(dense(each, engine.data.n_items) > 0 for each in (engine.models["orders"].table, theirs))
    )
    assert_as_if_recounted(folder)


@pytest.mark.parametrize("what", ["erasure", "opted out", "undone", "settings", "later"])
def test_a_small_shop_recounts_to_forget_and_any_shop_what_cannot_be_added(folder, days, what):
    customer, export = days[0]["user_id"].drop_nulls()[0], None
    if what == "erasure":
        erase(folder, customer)
    elif what == "undone":
        update(folder, days[1])
    elif what == "settings":
        with (folder / "endcap.toml").open("a") as file:
            file.write("\n[data]\nhalf_life_days = 170\n")
    elif what == "later":
        export = days[1].with_columns(pl.col("timestamp") + timedelta(days=30))
    with endcap.Shop(folder) as shop:
        if what == "opted out":
            shop.set_controls(customer, opted_out=True)
        elif what == "undone":
            shop.history.undo(2)
    assert what in update(folder, export).recounted
    engine = endcap.load(folder)
    if what != "later":
        assert_array_equal(
            engine.models["orders"].table.weights, create(COUNTED["orders"]).fit(engine.data).table.weights
        )
    assert update(folder).recounted is None


@pytest.fixture
def as_a_large_shop(monkeypatch):
    monkeypatch.setattr("endcap.training.update._SUBTRACTED_FROM_EVENTS", 0)


def assert_forgotten_as_by_a_recount(folder):
    """The index, its people, the products on sale, the counted tables and the sums."""
    ours = endcap.load(folder)
    data = ours.data.select(np.ones(ours.data.n_events, np.bool_))  # which has counted nothing
    for name in ("orders", "steps", "people"):
        added, counted = ours.models[name].table, create(COUNTED[name]).fit(data).table
        assert_allclose(dense(added, data.n_items), dense(counted, data.n_items), atol=2e-4, err_msg=name)
    # A pair whose buyers have become too few is dropped. One that the last fit lacked waits for the next.
    added, counted = (
        dense(matrix_in(each.state, "pair"), data.n_items) > 0
        for each in (ours.models["together"], ours.models["together"].refitted(data))
    )
    assert not (added & ~counted).any() and added.sum() > 0.95 * counted.sum()
    for name in ("vectors", "patterns", "home", "trending", "buy_again"):
        model, pages = ours.models[name], data.queries_for(np.arange(200, dtype=np.int32))
        lists = [each.retrieve(pages, 10).items for each in (model, model.refitted(data))]
        assert np.mean([len(set(a) & set(b)) / len(set(b)) for a, b in zip(*lists, strict=True)]) > 0.7, name
    assert data.sums
    for key in data.sums.keys() & ours.data.sums.keys():
        for name in data.sums[key].keys() - {"people", "votes", "highest -time"}:  # as in an addition
            assert_allclose(
                ours.data.sums[key][name], data.sums[key][name], rtol=1e-3, atol=1e-3, err_msg=key
            )
    assert_as_if_recounted(folder)
    theirs = endcap.load(folder).data
    for ids in (lambda each: each.users.ids.drop_nulls(), lambda each: each.items.ids.filter(each.offered)):
        assert set(ids(data)) == set(ids(theirs))
    assert dict(data.users.aliases).keys() == dict(theirs.users.aliases).keys()


@pytest.mark.usefixtures("as_a_large_shop")
@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_removals_is_subtracted_as_a_recount_would_count_it(folder, made, days, seed):
    draw = random.Random(seed)
    # The import to undo repeats some orders, drops lines of others, and brings people and a product of its own.
    overlap = days[0].tail(300).gather_every(draw.randint(1, 3))
    later = days[1].filter(pl.col("timestamp") < days[0]["timestamp"].max() + timedelta(days=2))
    assert update(folder, pl.concat([overlap, later]), made.items).recounted is None
    people = days[0].select("user_id", "visitor_id").unique(maintain_order=True).rows()
    orders = days[0]["order_id"].drop_nulls().unique(maintain_order=True)
    for step in draw.sample(["erase", "erase", "opt out", "cancel", "undo"], 5):
        with endcap.Shop(folder) as shop:
            if step == "erase":
                erase(folder, *draw.choice(people))
            elif step == "opt out":
                user, visitor = draw.choice(people)
                shop.set_controls(user, visitor=visitor, opted_out=True)
            elif step == "cancel":
                shop.record([{"event": "cancel", "order_id": draw.choice(orders)}])
            else:
                shop.history.undo(2)
        if draw.random() < 0.5:
            assert (last := automatic_updates.run(Folder(folder))).state == "switched" and not last.recounted
    assert update(folder).recounted is None
    assert_forgotten_as_by_a_recount(folder)


@pytest.mark.usefixtures("as_a_large_shop")
def test_an_erasure_reaches_the_sums_at_once(folder, days):
    customer = days[0]["user_id"].drop_nulls().mode().min()
    erase(folder, customer)
    assert_forgotten_as_by_a_recount(folder)


@pytest.mark.usefixtures("as_a_large_shop")
@pytest.mark.parametrize("joins", [False, True])
def test_an_undone_import_takes_its_aliases_unless_they_have_joined_two_people(tmp_path, joins):
    columns = ["user_id", "email", "order_id", "item_id", "timestamp"]
    first = [(f"u{at}", None, f"o{at}", item, "2025-03-01") for at in range(4) for item in ("tea", "mug")]
    first.append((None, "guest@example.com", "o5", "tea", "2025-03-01"))
    address = "guest@example.com" if joins else "u0@example.com"
    wrong = [("u0", address, "o6", "saw", "2025-03-02"), ("new", None, "o7", "saw", "2025-03-02")]
    first, wrong = (pl.DataFrame(rows, columns, orient="row") for rows in (first, wrong))
    endcap.Shop.train(folder := tmp_path / "shop", first, model="cooccurrence").close()
    update(folder, wrong)
    with endcap.Shop(folder) as shop:
        shop.history.undo(2)
    assert ("joined" in (update(folder).recounted or "")) == joins
    data = endcap.load(folder).data
    assert (data.n_customers, data.users.find("new"), len(data.users.aliases)) == (5, -1, 0)
    assert data.items.ids.filter(data.offered).to_list() == ["tea", "mug"]
    assert not Folder(folder).partitions.manifest().imports[1].records
    assert_as_if_recounted(folder)


def small_shop(folder, *later):
    """Tea and mugs have sold for months, and saws stopped long ago. The `later` lines come by an update."""
    columns, start = ["user_id", "order_id", "item_id", "price", "timestamp"], datetime(2025, 1, 1)
    sales = [(day, item) for day in range(200) for item in ("tea", "mug", "saw")[: 3 if day < 30 else 2]]
    lines = [(f"u{day % 9}", f"o{day}", item, 5.0, start + timedelta(days=day)) for day, item in sales]
    endcap.Shop.train(folder, pl.DataFrame(lines, columns, orient="row"), model="popular").close()
    if later:
        lines = [("u0", "late", item, 9.0, start + timedelta(days=200)) for item in later]
        update(folder, pl.DataFrame(lines, columns, orient="row"))
    return Folder(folder)


@pytest.mark.usefixtures("as_a_large_shop")
def test_an_import_that_an_earlier_endcap_undid_is_recounted(tmp_path):
    shop = small_shop(tmp_path, "tea")
    with shop.locked(), shop.partitions.editing() as manifest:
        manifest.imports[1].undone_at, manifest.imports[1].records = 1.0, []
    assert update(shop.path).events == -1


@pytest.mark.usefixtures("as_a_large_shop")
def test_a_product_that_only_an_undone_import_sold_lately_is_retired_again(tmp_path):
    small_shop(tmp_path, "saw", "tea")
    with endcap.Shop(tmp_path) as shop:
        assert "saw" in shop.recommend().item_ids
        shop.history.undo(2)
        assert update(tmp_path).recounted is None
        shop.refresh()
        assert sorted(shop.recommend().item_ids) == ["mug", "tea"]


@pytest.mark.usefixtures("as_a_large_shop")
def test_the_index_has_nobody_while_they_are_opted_out_and_has_them_again_afterwards(tmp_path):
    folder = small_shop(tmp_path)
    with endcap.Shop(tmp_path) as shop:
        for opted_out in (True, False):
            shop.set_controls("u0", opted_out=opted_out)
            assert (automatic_updates.run(folder).recounted is None) == opted_out
            data = endcap.load(tmp_path).data
            assert (data.histories.lengths[data.users.find("u0")] == 0) == opted_out


@pytest.mark.usefixtures("as_a_large_shop")
def test_an_erasure_that_was_cut_short_still_takes_their_events_under_no_id(tmp_path, monkeypatch):
    people = ["her", *"abcd", None]
    orders = pl.DataFrame({"user_id": people, "order_id": list("123451"), "item_id": ["tea", "mug"] * 3})
    orders = orders.with_columns(timestamp=datetime(2025, 3, 1))
    endcap.Shop.train(tmp_path, orders, model="popular").close()
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("endcap.shop.privacy.erasure.forget_in_index", None)
        erase(tmp_path, "her")
    update(tmp_path)
    assert endcap.load(tmp_path).data.n_events == 4


def test_a_training_that_an_erasure_overtakes_is_fitted_again(folder, days):
    shop = Folder(folder)
    with shop.training():
        inputs = TrainingInputs.gather(shop, ShopSettings.of(shop.settings), None)
        engine = inputs.trained()
        erase(folder, days[0]["user_id"].drop_nulls()[0])
        inputs.switch_to(engine)
    assert "erasure" in update(folder).recounted


def test_new_events_of_somebody_who_opted_out_teach_nothing(folder, days):
    items = days[0]["item_id"].unique().sort().head(2)
    with endcap.Shop(folder) as shop:
        shop.set_controls("shy", opted_out=True)
        shop.record(
            [{"user_id": "shy", "order_id": "1", "item_id": item, "event": "purchase"} for item in items]
        )
    done = update(folder)
    assert (done.recounted, done.events) == (None, 0)


def test_the_default_engine_is_updated_from_what_is_new_alone(engine, synthetic, tmp_path, monkeypatch):
    engine.save(folder := tmp_path / "shop")
    update(folder)
    before, last = endcap.load(folder), synthetic.events["timestamp"].max()
    assert all(model.is_incremental for model in before.models.values())
    known = before.data.items[int(before.fallback.order[before.data.offered[before.fallback.order]][20])]
    lines = [
        {"user_id": f"n{at}", "order_id": f"n{at}", "item_id": item, "event": "purchase", "timestamp": last}
        for at in range(12)
        for item in (known, "zeppelin")
    ]
    with endcap.Shop(folder) as shop:
        shop.update_items([{"item_id": "zeppelin", "title": "Toy Zeppelin", "price": 9, "stock": 5}])
        assert shop.record(lines).accepted == len(lines)
        monkeypatch.setattr("endcap.data.sums.over_partitions", None)  # nothing counts everybody
        index = shop.folder.current().index
        assert automatic_updates.run(shop.folder).state == "switched"
        assert shop.folder.current().index == index
        shop.refresh()
        assert shop.engine.data.sums.keys() == before.data.sums.keys()
        assert shop.engine.data.items.find("zeppelin") == before.data.n_items
        assert "zeppelin" in shop.recommend(cart=[known], n=3).item_ids
        assert "zeppelin" in shop.recommend(item=known, placement="together", n=6).item_ids
        assert shop.recommend(query="zeppelin", placement="search", n=1).item_ids == ["zeppelin"]
        catalogue = shop.folder.current().catalogue
        assert automatic_updates.run(shop.folder).state == "switched"
        assert shop.folder.current().catalogue == catalogue


def test_a_history_with_no_order_ids_is_added_to(tmp_path):
    lines = pl.DataFrame({"user_id": list("aabc"), "item_id": ["tea", "mug"] * 2})
    lines = lines.with_columns(timestamp=pl.datetime(2025, 3, pl.int_range(1, 5)))
    endcap.Shop.train(tmp_path, lines.head(3), model="popular").close()
    done = update(tmp_path, lines.tail(1))
    assert (done.recounted, done.events) == (None, 1)


def test_sizes_are_learned_and_unlearned(tmp_path):
    items = pl.DataFrame({"item_id": "shirt", "variant_id": ["s", "m"], "title": "Shirt", "size": ["S", "M"]})
    columns = ["user_id", "order_id", "item_id", "event", "timestamp"]
    first = [(f"u{at}", f"o{at}", "sm"[at % 2], "purchase", f"2025-03-{at + 1:02}") for at in range(9)]
    later = [
        first[-1],
        ("u0", "o0", "s", "return", "2025-03-10"),
        ("new", "o9", "m", "purchase", "2025-03-10"),
    ]
    first, later = (pl.DataFrame(rows, columns, orient="row") for rows in (first, later))
    endcap.Shop.train(folder := tmp_path / "shop", first, items, model="popular").close()
    assert update(folder, later).recounted is None
    added = endcap.load(folder).data.variants_bought
    retrain(folder, force=True)
    counted = endcap.load(folder).data.variants_bought
    assert counted.lengths.tolist() == added.lengths.tolist() == [0, *[1] * 9]
    assert_array_equal(added.items, counted.items)
    assert_allclose(added.weights, counted.weights, rtol=1e-4)


def test_search_keeps_what_it_learned_from_clicks_when_a_product_list_adds_a_column(tmp_path):
    steps = [(None, "search", "cuppa"), ("mug", "view", None), ("mug", "purchase", None)]
    rows = [
        (f"u{user}", *step, datetime(2026, 1, 1) + timedelta(user, 9 * at))
        for user in range(40)
        for at, step in enumerate(steps)
    ]
    events = pl.DataFrame(rows, ["user_id", "item_id", "event", "query", "timestamp"], orient="row")
    items = pl.DataFrame({"item_id": ["saw", "tea", "mug"], "title": ["Saw", "Tea", "Mug"]})
    endcap.Shop.train(tmp_path, events, items, model="popular").close()

    update(tmp_path, items=items.with_columns(brand=pl.lit("Acme")))

    with endcap.Shop(tmp_path) as shop:
        assert shop.recommend(query="cuppa").item_ids == ["mug"]
