"""Training into a folder, and the settings that it remembers."""

import tomllib
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import endcap
from endcap import Shop
from endcap.errors import ConfigError, ModelError
from endcap.shop.settings import ShopSettings, changes_for

QUICK = {"backtest": False}


def orders(first, last):
    rows = [
        (f"o{n}", f"u{n % 7}", item, f"2024-03-{n + 1:02}")
        for n in range(first, last)
        for item in "ABCDE"[n % 4 :][:2]
    ]
    return pl.DataFrame(rows, ["order_id", "user_id", "item_id", "timestamp"], orient="row")


@pytest.fixture
def folder(tmp_path):
    Shop.train(tmp_path / "shop", orders(0, 10), model="item-knn", settings=QUICK)
    return tmp_path / "shop"


@pytest.mark.slow
def test_an_overlapping_export_is_merged_and_replace_starts_again(folder):
    assert Shop.train(folder, orders(5, 20)).engine.data.n_events == 40
    assert Shop.train(folder).engine.data.n_events == 40
    assert Shop.train(folder, orders(5, 8), replace=True).engine.data.n_events == 6


@pytest.mark.slow
def test_two_trainings_at_once_lose_no_order(folder):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda export: Shop.train(folder, export), [orders(10, 15), orders(15, 20)]))

    assert endcap.load(folder).data.n_events == 40


@pytest.mark.slow
def test_a_newer_catalogue_alone_takes_a_product_off_sale(folder):
    shop = Shop.train(folder, items=pl.DataFrame({"item_id": list("ABCDE"), "stock": [5, 0, 5, 5, 5]}))

    assert shop.engine.data.n_events == 20
    assert sorted(shop.recommend().item_ids) == list("ACDE")


def test_a_saved_engine_is_an_ordinary_shop(tmp_path):
    endcap.train(endcap.read(orders(0, 10), window_days=400), "item-knn", **QUICK).save(tmp_path)
    shop = Shop.train(tmp_path, orders(10, 12), settings=QUICK)

    assert shop.engine.data.n_events == 24
    assert shop.engine.data.settings.window_days == 400


def test_an_engine_without_its_export_is_not_added_to_in_silence(tmp_path):
    data = endcap.read(orders(0, 10))
    endcap.train(data.before(data.end), "item-knn", **QUICK).save(tmp_path)

    with pytest.raises(ModelError, match="--replace"):
        Shop.train(tmp_path, orders(10, 12))


def test_a_damaged_model_is_rebuilt_from_the_history(folder):
    (folder / "models" / "v000001" / "manifest.json").write_text("{")

    assert Shop.train(folder).engine.data.n_events == 20


@pytest.mark.slow
def test_a_named_column_is_remembered(tmp_path):
    def export(first, last):
        return orders(first, last).rename({"item_id": "Whatsit"})

    reading = {"columns": {"item_id": "Whatsit"}}
    Shop.train(tmp_path, export(0, 5), model="popular", settings=QUICK, reading=reading)
    Shop.train(tmp_path, orders(5, 7))

    assert Shop.train(tmp_path, export(7, 10)).engine.data.n_events == 20


@pytest.mark.slow
def test_settings_are_remembered_beside_the_owners_comments(folder):
    file = folder / "endcap.toml"
    file.write_text("# mine\n" + file.read_text())
    Shop.train(
        folder, settings={"neighbors": 3, "data.half_life_days": "none", "weights.view": 0.1}, threads=1
    )
    engine = Shop.train(folder, model="item-knn").engine

    assert engine.models["home"].config.neighbors == 3
    assert engine.data.settings.half_life_days is None
    assert engine.data.settings.weights["view"] == 0.1
    assert file.read_text().startswith("# mine")
    assert "threads" not in file.read_text()

    Shop.train(folder, model="popular")
    assert tomllib.loads(file.read_text())["model"] == "popular"


def test_a_placement_added_to_the_file_needs_no_training(folder):
    with (folder / "endcap.toml").open("a") as file:
        file.write('\n[placements.footer]\nkind = "discover"\n')
    shop = Shop(folder)

    assert (
        shop.recommend("u1", placement="footer").item_ids
        == shop.recommend("u1", placement="discover").item_ids
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("[data", "not valid TOML"), ("[data]\nwindow_day = 3", "Did you mean 'data.window_days'")],
)
def test_a_mistake_in_the_file_is_named(folder, text, message):
    (folder / "endcap.toml").write_text(text)

    with pytest.raises(ConfigError, match=message) as raised:
        Shop(folder)
    assert "endcap.toml" in str(raised.value)


@pytest.mark.parametrize(
    ("model", "key", "expected"),
    [
        ("als", "factors", {("model",): {"name": "als", "factors": 8}}),
        ("als", "model.factors", {("model",): {"name": "als", "factors": 8}}),
        ("als", "als.factors", {("model",): {"name": "als", "factors": 8}}),
        (None, "seed", {("train", "seed"): 8}),
        (None, "data.window_days", {("data", "window_days"): 8}),
        (None, "weights.cart", {("data", "weights", "cart"): 8}),
    ],
)
def test_where_a_key_goes(model, key, expected):
    assert changes_for(ShopSettings(), model, {key: 8}) == expected
