"""A shop behind PgBouncer, on Windows' terms, on a full disk, and stopped by signals."""

import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

from endcap import Shop
from endcap.errors import StoreError
from endcap.shop.backup import backup, restore
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.lifecycle.rollback import rollback

pytestmark = pytest.mark.slow
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc, or sets a limit on files.")

# A backup that has copied the keys and the history, and waits to be stopped.
STALLED_BACKUP = """
import sys, time
from endcap.cli import main
from endcap.store.store import Store
Store.backup = lambda *_: (print("copying", flush=True), time.sleep(600))
main(["backup", sys.argv[1], "--out", sys.argv[2]])
"""


def test_every_call_works_through_pgbouncer_in_transaction_mode(
    folder, pgbouncer_url, tmp_path, cli, monkeypatch
):
    monkeypatch.setenv("ENDCAP_DATABASE_URL", pgbouncer_url)

    def visit(number):
        shop, user = shops[number % 2], f"new{number}"
        line = {"user_id": user, "order_id": f"n{number}", "event_id": f"e{number}", "item_id": "A"}
        assert shop.record([line, line])[:2] == (1, 1)
        shop.set_controls(user, dismiss={"items": ["B"]})
        assert set(shop.recommend(user, placement="discover").item_ids) == set("CDE")

    with Shop(folder) as first, Shop(folder) as second:
        shops = first, second
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(visit, range(40)))
        with first.store.exclusive("job") as ours, second.store.exclusive("job") as theirs:
            assert (ours, theirs) == (True, False)
        assert cli("erase", folder, "--user", "new0").code == 0
        assert retrain(folder).state == "switched"
        backup(folder, tmp_path / "backup")
        with second.store.exclusive("job") as is_free:
            assert is_free
        assert first.history.events().collect().height == 40 + 39


@pytest.fixture
def as_on_windows(monkeypatch):
    """Refuses to delete or rename whatever this process has mapped, and maps every array."""
    monkeypatch.setattr("endcap.store.files._MAPPED_FROM_BYTES", 200)
    refused = []

    def guarded(call):
        def unless_mapped(*paths, dir_fd=None):
            parent = f"/proc/self/fd/{dir_fd}" if dir_fd else ""
            mapped = Path("/proc/self/maps").read_text()
            for path in (Path(parent, each).resolve() for each in paths):
                if f" {path}\n" in mapped or f" {path}/" in mapped:
                    refused.append(path)
                    raise PermissionError(13, "The file is being used by another process", path)
            return call(*paths, **({"dir_fd": dir_fd} if dir_fd else {}))

        return unless_mapped

    for name in ("unlink", "replace", "rename"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return refused


@on_linux
def test_a_mapped_file_stays_until_it_is_closed(folder, as_on_windows, tmp_path, cli):
    with Shop(folder) as serving:
        listed = serving.recommend("u1").item_ids
        for _ in range(4):
            assert retrain(folder).state == "switched"
        assert as_on_windows
        assert serving.recommend("u1").item_ids == listed
        rollback(folder)
        assert cli("erase", folder, "--user", "u2").code == 0
        backup(folder, tmp_path / "backup")
        restore(tmp_path / "backup", tmp_path / "restored")
    del serving
    gc.collect()
    with Shop.train(folder) as shop:
        gc.collect()
        shop.folder.prune()
        assert sorted(each.name for each in shop.folder.models.iterdir()) == shop.folder.versions()
        assert len(list(shop.folder.indexes.iterdir())) == 1


@on_linux
@pytest.mark.parametrize("room", [0, 300, 1500, 3000])
@pytest.mark.parametrize("command", ["train", "retrain", "update"])
def test_a_full_disk_during_training_gives_a_message_and_changes_nothing(folder, tmp_path, command, room):
    import resource

    from endcap.shop.updating import update

    export = pl.DataFrame(
        {"user_id": [f"n{n}" for n in range(500)], "item_id": "A", "timestamp": "2026-01-02"}
    )
    if command == "retrain":
        Shop.train(folder, export).close()
    work = {
        "train": lambda: Shop.train(folder, export),
        "retrain": lambda: retrain(folder),
        "update": lambda: update(folder, export),
    }

    def state():
        with Shop(folder) as shop:
            return shop.version, shop.history.imports(), sorted(folder.glob("*/*/*"))

    before, limits = state(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(StoreError, match="is full, so nothing was saved"):
            work[command]()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert state() == before


@pytest.mark.skipif(os.name != "posix", reason="It sends signals.")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_backup_that_is_stopped_leaves_nothing(folder, tmp_path, name, cli):
    (backups := tmp_path / "backups").mkdir()
    command = [sys.executable, "-c", STALLED_BACKUP, folder, backups / "monday"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "copying\n"
        assert cli("versions", folder).code == 0
        assert list(backups.rglob("*.key"))  # another command leaves a running backup alone
        process.send_signal(getattr(signal, name))
    if name == "SIGKILL":
        assert cli("versions", folder).code == 0
    assert list(backups.iterdir()) == []
