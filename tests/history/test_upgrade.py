"""What endcap 0.2.0 left in a folder, in PostgreSQL or in a backup opens whole, even if the upgrade is cut short.

released/0.2.0-stores.zip goes with released/0.2.0.zip, and that version wrote both. It has a `pg_dump` of the same
shop's store, and the two files in which its backup differs from its folder. Both logs are packed into segments.
"""

import itertools
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from threading import current_thread, main_thread

import pytest
import sqlalchemy as sa

from endcap import Shop
from endcap.shop.backup import restore
from endcap.store.folder import Folder
from endcap.store.store import Store

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[1] / "released"
LIVE_EVENTS, SERVED_LISTS = 9, 12  # as 0.2.0 counted them


class Crash(Exception):
    pass


@pytest.fixture(scope="module")
def _released(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    for archive in ("0.2.0.zip", "0.2.0-stores.zip"):
        shutil.unpack_archive(RELEASED / archive, root)
    only_in_a_shop = shutil.ignore_patterns("store", "current.json", ".*")
    shutil.copytree(root / "shop", root / "backup", ignore=only_in_a_shop, dirs_exist_ok=True)
    return root


@pytest.fixture
def old(_released, tmp_path):
    return shutil.copytree(_released / "shop", tmp_path / "old")


def contents(root, path, database_url=None):
    facts = json.loads((root / "facts.json").read_text())
    asked = [each["asked"] for each in json.loads((root / "lists.json").read_text())]
    with Shop(path, database_url) as shop:
        return {
            "lists": [shop.recommend(**each).item_ids for each in asked],
            "history": sorted(map(str, shop.history.events().collect().rows())),
            "live events": shop.store.events().height,
            "served": shop.store.served().to_dicts(),
            "rules": [rule.name for rule in shop.rules.list()],
            "opted out": shop.controls(facts["opted_out"]).opted_out,
            "in the test": len(shop.experiments.people("variety")),
            "imports": [each.new for each in shop.history.imports()],
        }


@pytest.fixture(scope="module")
def expected(_released, tmp_path_factory):
    """That of the folder, which test_released_folders.py compares with what 0.2.0 itself gave."""
    found = contents(
        _released, shutil.copytree(_released / "shop", tmp_path_factory.mktemp("whole") / "shop")
    )
    assert (found["live events"], len(found["served"]), found["opted out"]) == (
        LIVE_EVENTS,
        SERVED_LISTS,
        True,
    )
    return found


def test_an_order_that_a_webhook_had_edited_keeps_all_its_lines(old):
    """0.2.0 left the lines that an edit did not touch, and stored the new one beside them."""
    with closing(sqlite3.connect(old / "store" / "live.db")) as database, database:
        for position, item in ((1001, "P0001"), (1002, "P0002")):
            database.execute(
                "INSERT INTO endcap_events (position, person, bearing, known, received, event, timestamp, trusted, "
                "event_id, user_id, order_id, item_id, simulated) "
                "VALUES (:at, 'u:7', 2, :at, 1.7e9 + :at, 'purchase', 1.7e9, 1, 'shopify:' || :at, "
                "'7', '#77', :item, 0)",
                {"at": position, "item": item},
            )
    with Shop(old) as shop:
        assert sorted(shop.history.events().filter(order_id="77").collect()["item_id"]) == ["P0001", "P0002"]


@pytest.fixture
def old_database(_released, postgres_url):
    import psycopg

    with psycopg.connect(postgres_url) as connection:
        connection.execute((_released / "postgresql.sql").read_text(encoding="utf-8"))
    return postgres_url


def test_a_postgresql_database_opens_whole(_released, old, old_database, expected):
    shutil.rmtree(old / "store")
    assert contents(_released, old, old_database) == expected


def test_a_backup_restores_whole_and_is_left_as_it_was(_released, tmp_path, database_url, expected):
    def files():
        return {path: path.read_bytes() for path in (_released / "backup").rglob("[!.]*") if path.is_file()}

    before = files()
    restore(_released / "backup", tmp_path / "shop", database_url=database_url)
    assert contents(_released, tmp_path / "shop", database_url) == expected
    assert files() == before


def test_a_crash_at_any_step_of_a_folders_upgrade_loses_nothing(
    _released, old, tmp_path, monkeypatch, expected
):
    """A copy that is taken just before or after a rename is what a crash at that moment would leave."""
    crashes, replace = [], os.replace

    def copy_around(source, target):
        crashes.append(shutil.copytree(old, tmp_path / f"crash-{len(crashes)}"))
        replace(source, target)
        crashes.append(shutil.copytree(old, tmp_path / f"crash-{len(crashes)}"))

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_around)
        Folder(old).current()
    assert len(crashes) >= 8
    for crashed in crashes:
        assert contents(_released, crashed) == expected, crashed.name


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_crash_at_any_step_of_a_databases_upgrade_loses_nothing(_released, old, kind, request, expected):
    url = request.getfixturevalue("old_database") if kind == "postgres" else None
    shutil.copyfile(_released / "backup" / "store.db", old / "store" / "live.db")
    for failing in itertools.count():
        statements = itertools.count()

        def crash(*_, failing=failing, statements=statements):
            # Other tests' servers may be running statements on their own threads.
            if current_thread() is main_thread() and next(statements) == failing:
                raise Crash

        sa.event.listen(sa.Engine, "after_cursor_execute", crash)
        try:
            with closing(Store.of(Folder(old), url)) as store:
                store.head()
            break
        except Crash:
            continue
        finally:
            sa.event.remove(sa.Engine, "after_cursor_execute", crash)
    assert failing > 10
    assert contents(_released, old, url) == expected
