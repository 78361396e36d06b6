import json
import stat
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import endcap
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, ModelError
from endcap.history.history import History
from endcap.models.popularity import Popular
from endcap.models.registry import create
from endcap.store import files, partitions
from endcap.store.email_hashes import AddressHasher
from endcap.store.folder import KEPT_MODELS, Folder

ADA = "Ada.Lovelace@Example.com"
addresses = st.builds("{}@{}.org".format, st.text("aZé9.+'/=_-", min_size=1), st.text("aZé9-", min_size=1))


def plain_engine(data, settings=None):
    model = create("item-knn").fit(data)
    return Engine(data, {"home": model, "discover": model}, Popular().fit(data), settings)


def orders(**bought):
    rows = [(user, item) for user, items in bought.items() for item in items]
    return pl.DataFrame(rows, ["user_id", "item_id"], orient="row")


@pytest.fixture
def small():
    return plain_engine(endcap.read(orders(**{ADA: "AB", "u2": "ABC", "u3": "DE", "u4": "DE", "u5": "D"})))


@pytest.fixture
def saved(small, tmp_path):
    small.save(tmp_path / "shop")
    return tmp_path / "shop"


def model_file(shop, pattern):
    return max(
        (shop / "models" / Folder(shop).current().model).rglob(pattern), key=lambda p: p.stat().st_size
    )


def test_a_loaded_dataset_is_the_saved_one_and_its_arrays_suit_the_same_kernels(data, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MAPPED_FROM_BYTES", 0)
    plain_engine(data).save(tmp_path)
    loaded = endcap.load(tmp_path).data

    for field in fields(data.histories):
        ours, theirs = getattr(loaded.histories, field.name), getattr(data.histories, field.name)
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert type(ours) is np.ndarray and isinstance(ours.base, np.memmap)
        assert ours.flags.writeable and ours.flags.aligned and ours.flags.c_contiguous
    assert loaded.catalogue.frame.equals(data.catalogue.frame)
    assert loaded.user_attributes.frame.equals(data.user_attributes.frame)
    assert loaded.contexts.equals(data.contexts)
    assert (loaded.end, loaded.settings, loaded.users.names) == (data.end, data.settings, data.users.names)


def test_exact_times_survive_saving(tmp_path):
    views = {"user_id": "u1", "item_id": list("CAB"), "timestamp": [1700000003, 1700000001, 1700000002]}
    plain_engine(endcap.read(pl.DataFrame({**views, "event": "view"}))).save(tmp_path)
    data = endcap.load(tmp_path).data

    assert [data.items[item] for item in data.histories[0]] == ["A", "B", "C"]
    assert data.histories.times.tolist() == [1700000001, 1700000002, 1700000003]


def test_a_shared_model_is_saved_once_and_holds_nobodys_history(saved):
    engine = endcap.load(saved)
    names = json.loads(model_file(saved, "manifest.json").read_text())["files"]

    assert engine.models["home"] is engine.models["discover"]
    assert {name.rsplit(".")[-1] for name in names} == {"npy", "parquet"}
    assert not [name for name in names if "histories" in name or "users" in name]


@pytest.mark.parametrize("pattern", ["manifest.json", "*.npy", "*.parquet"])
@pytest.mark.parametrize("harm", ["delete", "truncate", "flip"])
def test_a_damaged_model_gives_one_message(saved, pattern, harm):
    path = model_file(saved, pattern)
    content = path.read_bytes()
    path.unlink()
    if harm != "delete":
        path.write_bytes(content[: len(content) // 2] if harm == "truncate" else content[:-1] + b"\x7f")

    with pytest.raises(ModelError, match=r"is damaged .*endcap train"):
        endcap.load(saved)


@pytest.mark.parametrize("name", ["current.json", "models/v000001/manifest.json"])
def test_a_newer_format_is_named(saved, name):
    path = saved / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))

    with pytest.raises(ModelError, match=r"format version 99.*Upgrade"):
        endcap.load(saved)


def test_a_failed_save_leaves_the_folder_as_it_was(small, saved, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in saved.rglob("*") if path.is_file()}
    monkeypatch.setattr(partitions, "replace_text", full_disk)
    for folder in (saved, saved.parent / "new"):
        with pytest.raises(OSError, match="No space"):
            small.save(folder)

    assert {path: path.read_bytes() for path in saved.rglob("*") if path.is_file()} == before
    assert not (saved.parent / "new").exists()


@pytest.mark.slow
def test_old_versions_are_pruned_and_other_files_are_not(small, saved):
    (saved / "models" / "mine").mkdir()
    for _ in range(KEPT_MODELS + 1):
        small.save(saved)
    folder = Folder(saved)

    assert len(folder.versions()) == KEPT_MODELS
    assert [path.name for path in folder.indexes.iterdir()] == [folder.current().index]
    assert History(folder).events().collect().height == small.data.n_events
    assert (saved / "models" / "mine").exists()


def test_a_save_keeps_the_history_that_the_folder_had(saved):
    plain_engine(endcap.read(orders(u9="XY"))).save(saved)

    assert {"u2", "u9"} <= set(History(Folder(saved)).events().collect()["user_id"])


def test_settings_are_saved_with_the_engine(tmp_path):
    settings = EngineSettings.parse({"placements": {"footer": {"kind": "discover", "model": None}}})
    plain_engine(endcap.read(orders(u1="AB", u2="BC"), half_life_days=None), settings).save(tmp_path)
    shop = endcap.Shop(tmp_path)

    assert shop.recommend("u1", placement="footer").item_ids == ["C"]
    assert shop.settings.placements["footer"].model is None
    assert shop.settings.data.half_life_days is None


@pytest.mark.parametrize("way", ["save", "train"])
def test_no_address_is_stored_anywhere(tmp_path, way):
    events = orders(**{ADA: "AB", "u2": "ABC", "u3": "DE", "u4": "DE", "u5": "D"})
    users = pl.DataFrame(
        {"user_id": ["u2"], "backup": ["bob@example.com"], "note": ["Ask eve@example.com first"]}
    )
    if way == "save":
        plain_engine(endcap.read(events, users=users)).save(tmp_path)
    else:
        endcap.Shop.train(tmp_path, events, users=users, model="item-knn")

    for path in filter(lambda each: each.is_file(), tmp_path.rglob("*")):
        stored = (
            str(pl.read_parquet(path).rows()).encode() if path.suffix == ".parquet" else path.read_bytes()
        )
        assert b"example.com" not in stored.lower().replace(b"\0", b""), path
    assert stat.S_IMODE((tmp_path / "keys" / "email.key").stat().st_mode) == 0o600
    for spelling in (ADA, ADA.upper(), f" {ADA.lower()} "):
        answer = endcap.load(tmp_path).recommend(spelling, placement="discover")
        assert answer.item_ids[0] == "C" and not answer.fallback


def test_a_loaded_engine_takes_its_key_and_history_along(small, saved, tmp_path):
    endcap.load(saved).save(tmp_path / "copy")

    assert not endcap.load(tmp_path / "copy").recommend(ADA).fallback
    assert History(Folder(tmp_path / "copy")).events().collect().height == small.data.n_events
    small.save(tmp_path / "other")
    with pytest.raises(ConfigError, match="another key"):
        endcap.load(saved).save(tmp_path / "other")


def test_a_lost_key_is_reported_and_not_replaced(saved):
    (saved / "keys" / "email.key").unlink()

    with pytest.raises(ModelError, match=r"email\.key is missing"):
        endcap.load(saved)


@given(st.lists(addresses | st.text("aZ@. ") | st.none(), max_size=5))
def test_a_column_is_hashed_as_a_request_is_and_only_once(cells):
    hasher = AddressHasher(b"key")
    column = hasher.column(pl.Series("user_id", cells, pl.String))

    assert column.to_list() == [cell and hasher.text(cell) for cell in cells]
    assert hasher.column(column).equals(column)


@given(addresses)
def test_an_address_has_one_hash_for_each_key(address):
    hashes = {AddressHasher(key).text(text) for key in (b"a", b"b") for text in (address, address.upper())}

    assert len(hashes) == 2
    assert all(each.startswith("email:") and "@" not in each for each in hashes)
