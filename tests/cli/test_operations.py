"""The commands that look after a running shop."""

import json

import pytest

from endcap import Shop

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    (orders := tmp_path / "orders.csv").write_text("user_id,item_id\nada,A\nada,B\nbo,A\nbo,C\ncy,B\ncy,C\n")
    (items := tmp_path / "items.csv").write_text("item_id,stock\nA,1\nB,1\nC,1\n")
    Shop.train(tmp_path / "shop", orders, items, model="item-knn", settings={"backtest": False}).close()
    return tmp_path / "shop"


def test_retrain_versions_and_rollback(cli, folder):
    assert cli("retrain", folder)[:2] == (0, "Switched to v000002.\n")
    assert "switched" in cli("versions", folder).out
    assert cli("rollback", folder)[:2] == (0, "Switched to v000001.\n")
    assert [each["serving"] for each in json.loads(cli("versions", folder, "--json").out)["versions"]] == [
        False,
        True,
    ]
    assert cli("rollback", folder).code == 2


def test_a_model_that_is_held_back_has_its_own_exit_status(cli, folder):
    Shop(folder).update_items([{"item_id": item, "available": False} for item in "AB"])
    run = cli("retrain", folder)

    assert run.code == 3
    assert "--force" in run.err


def test_export_erase_backup_and_restore(cli, folder, tmp_path):
    assert len(json.loads(cli("export", folder, "--user", "ada").out)["imported"]["events"]) == 2
    assert cli("backup", folder, "--out", tmp_path / "copy").code == 0
    assert cli("erase", folder, "--user", "ada").code == 0
    assert cli("restore", tmp_path / "copy", "--out", tmp_path / "new").code == 0

    assert json.loads(cli("export", tmp_path / "new", "--user", "ada").out)["imported"]["events"] == []
    assert "held nothing" in cli("erase", folder, "--user", "adda").err


@pytest.mark.parametrize("command", ["retrain", "rollback", "versions", "export --user a", "erase --user a"])
def test_a_folder_that_is_no_shop_is_named_and_not_made(cli, tmp_path, command):
    run = cli(*command.split(), tmp_path / "nowhere")

    assert (run.code, "is not a folder" in run.err) == (2, True)
    assert not (tmp_path / "nowhere").exists()
