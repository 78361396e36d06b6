"""A consistent copy of a running shop, and a new shop folder made from one."""

import gc
import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from itertools import chain
from os import PathLike
from pathlib import Path
from time import time

from endcap import progress
from endcap.engine.loading import load_version
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, ModelError
from endcap.people.controls import recall_choices
from endcap.people.ledger import ERASED, LABEL, PLACES, Ledger, remember_backup
from endcap.shop.privacy.erasure import finish_pending
from endcap.shop.redis.keyspace import MARKER
from endcap.store.drafts import draft_beside
from endcap.store.files import FORMAT_VERSION, copy_tree, read_versioned, replace_text, reporting_damage, sync
from endcap.store.folder import Folder
from endcap.store.store import Store

_STORE = "store.db"
_PARTS = ("endcap.toml", "keys", ERASED, PLACES, "history", "catalogue")
_LABEL_FIELDS = ("made_at", "shop")  # the rest of a label is the shop's current.json


def backup(path: str | PathLike[str], out: str | PathLike[str], database_url: str | None = None) -> None:
    """Write the folder `out`, whole or not at all. Events go on arriving; a switch or an erasure waits."""
    folder, target = Folder(path), Path(out).expanduser()
    folder.current()
    if folder.path.resolve() in target.resolve().parents:
        raise ConfigError(
            f"{target} is inside the shop folder, and would be lost with it. Name a place outside."
        )
    with folder.locked():
        folder.prune()
        with _creating(target, folder) as draft, closing(Store.of(folder, database_url)) as store:
            progress.report("Copying the models and the history")
            _copy_files(folder.path, draft, folder.versions())
            copy_tree(folder.path / MARKER, draft / MARKER)
            progress.report("Copying the store")  # nothing is sealed meanwhile, so the two fit together
            store.backup(draft / _STORE)
            label = {"format_version": FORMAT_VERSION, "made_at": time(), "shop": str(folder.path.resolve())}
            replace_text(draft / LABEL, json.dumps(label | asdict(folder.current())))
        remember_backup(folder, target)


def restore(
    source: str | PathLike[str],
    path: str | PathLike[str],
    erased: Sequence[str | PathLike[str]] = (),
    database_url: str | None = None,
) -> None:
    """Make the new shop folder `path`. Whoever was erased since the backup is erased again before it exists.

    They are on the backup's own list, on that of the shop it was made from, and in any `erased` files. The backup
    itself is only read, also where an earlier endcap wrote it.
    """
    saved = Folder(source)
    if not (saved.path / LABEL).is_file():
        raise ConfigError(f"{saved.path} is not a backup. Name a folder that `endcap backup` wrote.")
    with reporting_damage(f"The backup {saved.path}", "Restore another."):
        label = read_versioned(saved.path / LABEL)
        versions = [label["model"], *label["kept"]]
        listed = Ledger.of(saved)
        with suppress(ModelError):  # another shop may live there now
            listed = listed.joined(Ledger.of(saved, Path(label["shop"], ERASED)))
    for file in map(Path, erased):
        if not file.is_file():
            raise ConfigError(
                f"There is no file {file}. Name the {ERASED} of the shop, or of a later backup."
            )
        listed = listed.joined(Ledger.of(saved, file))
    with _creating(Path(path).expanduser()) as draft:
        progress.report("Copying the models and the history")
        folder = Folder(draft)
        _copy_files(saved.path, draft, versions)
        pointer = {name: value for name, value in label.items() if name not in _LABEL_FIELDS}
        replace_text(draft / "current.json", json.dumps(pointer))
        listed.add_to(folder)
        remember_backup(folder, saved.path)
        _restore_store(folder, saved.path / _STORE, database_url)
        finish_pending(draft, database_url)
        copy_tree(saved.path / MARKER, draft / MARKER)  # last, so that a restore does not need Redis


def _restore_store(folder: Folder, saved: Path, database_url: str | None) -> None:
    data = load_version(folder, folder.current().model, EngineSettings()).data  # refuses damaged files
    folder.partitions.verify()
    progress.report("Loading the store")
    with closing(Store.of(folder, database_url)) as store:
        store.restore(saved)
        users, visitors = store.people()
        recall_choices(
            folder, store, chain(users, data.users, data.users.aliases), chain(visitors, data.visitors)
        )


def _copy_files(source: Path, target: Path, versions: Sequence[str]) -> None:
    for name in (*_PARTS, *(f"models/{version}" for version in versions)):
        copy_tree(source / name, target / name)


@contextmanager
def _creating(target: Path, shop: Folder | None = None) -> Iterator[Path]:
    """Yield a folder for its owner alone, which appears at `target` once it is complete."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ConfigError(f"{target} already exists. Name a new folder, or move that one out of the way.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft_beside(target, shop.path if shop else None) as draft:
        draft.mkdir(mode=0o700)
        yield draft
        gc.collect()  # closes the models that were read there: Windows renames no folder with a mapped file
        for each in (*draft.rglob("*"), draft):
            sync(each)
        draft.replace(target)
    sync(target.parent)
