import os
import signal
import sqlite3
import subprocess
import sys

import pytest
import sqlalchemy as sa

from endcap.errors import ConfigError, StoreError
from endcap.store.folder import Folder
from endcap.store.records import NewEvent
from endcap.store.store import Store

pytestmark = pytest.mark.slow

BATCH = [NewEvent("view", 1.0, visitor_id="v", item_id="A" * 200)] * 100

WRITER = """
import itertools, sys
from endcap.store.folder import Folder
from endcap.store.records import NewEvent
from endcap.store.store import Store
store = Store.of(Folder(sys.argv[1]), sys.argv[2])
for batch in itertools.count(1):
    store.append([NewEvent("view", 1.0, event_id=f"{batch}-{n}", item_id="A") for n in range(100)])
    print(batch, flush=True)
"""


def test_a_killed_writer_loses_no_acknowledged_batch_and_leaves_no_lock(open_store, database_url, tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path, database_url or ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
        for _ in range(20):
            writer.stdout.readline()
        writer.kill()
        acknowledged = 20 + len(writer.stdout.readlines())
    store = open_store()
    store.append(BATCH)
    assert len(store.events()) in (100 * (acknowledged + 1), 100 * (acknowledged + 2))


def test_sqlite_is_set_for_power_cuts_and_erasure(tmp_path):
    store = Store.of(Folder(tmp_path))
    with store.transaction() as writing:
        names = ("journal_mode", "synchronous", "secure_delete")
        assert [writing.execute(sa.text(f"PRAGMA {name}")).scalar() for name in names] == ["wal", 2, 1]
        assert writing.execute(sa.text("SELECT count(*) FROM sqlite_sequence")).scalar() == 0
    assert (tmp_path / "store").stat().st_mode & 0o077 == 0


def test_a_full_disk_says_so_and_writing_resumes_when_there_is_room(tmp_path):
    store = Store.of(Folder(tmp_path))

    def limit(pages):
        with store.transaction() as writing:
            writing.execute(sa.text(f"PRAGMA max_page_count = {pages}"))

    limit(1)
    with pytest.raises(StoreError, match="is full, so nothing was saved"):
        store.append(BATCH)
    assert store.head().position == 0
    limit(10**6)
    assert all(store.append(BATCH))


def test_a_file_that_is_no_database_is_a_store_error(tmp_path):
    (tmp_path / "live.db").write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match="not a database") as error:
        Store(tmp_path / "live.db", Folder(tmp_path)).head()
    assert isinstance(error.value.__cause__.orig, sqlite3.DatabaseError)


def test_postgresql_going_down_and_coming_back(postgres, postgres_url, tmp_path):
    store, idle, late = (Store(postgres_url, Folder(tmp_path)) for _ in range(3))
    store.append(BATCH)
    assert store.head() == idle.head() == (100, 0)
    postgres.stop()
    for call in (store.head, late.head, store.events, lambda: store.append(BATCH)):
        with pytest.raises(StoreError, match="cannot be used") as error:
            call()
        assert "hunter2" not in str(error.value)
    postgres.start()
    store.append(BATCH)
    assert store.head() == idle.head() == late.head() == (200, 0)


def test_a_server_that_stops_answering_counts_as_down(postgres_url, tmp_path):
    store = Store(postgres_url, Folder(tmp_path))
    store.head()
    backend = store._database._readers[0].info.backend_pid
    os.kill(backend, signal.SIGSTOP)
    try:
        with pytest.raises(StoreError, match="no answer"):
            store.head()
    finally:
        os.kill(backend, signal.SIGCONT)
    assert store.head() == (0, 0)


@pytest.mark.parametrize("url", ["mysql://shop:hunter2@127.0.0.1/shop", "hunter2", "sqlite://"])
def test_an_unusable_url_names_the_variable_and_not_the_password(url, tmp_path):
    with pytest.raises(ConfigError, match="ENDCAP_DATABASE_URL") as error:
        Store(url, Folder(tmp_path))
    assert "hunter2" not in str(error.value)
