"""Keeps a demo's clicks and made-up orders out of every real shop."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from endcap import progress
from endcap.people.ledger import PLACES
from endcap.shop.redis.keyspace import MARKER
from endcap.store import ELSEWHERE
from endcap.store.folder import Folder
from endcap.store.link import StoreLink
from endcap.store.store import Store

_OF_A_DEPLOYMENT = ("DATABASE_URL", "REDIS_URL", "SECRET_KEY", "PUBLIC_KEY", "SIGNING_KEY")


@contextmanager
def cut_off() -> Iterator[None]:
    """From the database, Redis and keys that the environment may name."""
    names = [f"ENDCAP_{name}" for name in _OF_A_DEPLOYMENT]
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def copy_shop(source: Path, target: Path) -> None:
    """With its live state, so that stock, rules and erasures hold, but with no tie to its backups, Redis or store."""
    original, snapshot = Folder(source), target.with_name("store.db")
    original.current()  # refuses a folder with no model
    progress.report("Copying the shop")
    with original.locked(), closing(StoreLink(original, None)) as link:
        # The demo makes keys of its own, so that its sign-in opens nothing of the real shop.
        private = ["*secret.key", "*public.key", "*signing.key", original.uploads.name]
        private += "*store.key", "*woocommerce.key", original.sync.name
        shutil.copytree(
            original.path, target, ignore=shutil.ignore_patterns("store", ELSEWHERE, MARKER, PLACES, *private)
        )
        if not link.exists:
            return
        link.store.backup(snapshot)
    with cut_off(), closing(Store.of(Folder(target), None)) as store:
        store.restore(snapshot)
    snapshot.unlink()
