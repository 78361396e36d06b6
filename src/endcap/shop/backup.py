"""A consistent copy of a running shop, and a new shop folder made from one."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from time import time

from endcap import progress
from endcap.engine.model_format import load_version
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, ModelError
from endcap.people.erasures import ERASED, Erasures
from endcap.shop.privacy.backups import LABEL, PLACES, remember
from endcap.shop.privacy.erasure import finish_pending
from endcap.shop.privacy.personal_data import history_of
from endcap.shop.redis.keyspace import MARKER
from endcap.store.files import FORMAT_VERSION, read_versioned, replace_text, reporting_damage, sync
from endcap.store.folder import Current, Folder
from endcap.store.store import Store

_STORE = "store.db"
_SMALL_PARTS = ("endcap.toml", "keys", ERASED, PLACES)


def backup(path: str | PathLike[str], out: str | PathLike[str], database_url: str | None = None) -> None:
    """Write the folder `out`, whole or not at all. Events go on arriving; a switch or an erasure waits."""
    folder, target = Folder(path), Path(out).expanduser()
    folder.current()
    if folder.path.resolve() in target.resolve().parents:
        raise ConfigError(
            f"{target} is inside the shop folder, and would be lost with it. Name a place outside."
        )
    with folder.locked():
        with _creating(target) as draft, closing(Store.of(folder, database_url)) as store:
            current = folder.current()
            progress.report("Copying the models and the history")
            _copy_files(folder.path, draft, current)
            _copy(folder.path / MARKER, draft / MARKER)
            progress.report("Copying the store")  # after the models, so that it holds all they have learned
            store.backup(draft / _STORE)
            label = {"format_version": FORMAT_VERSION, "made_at": time(), "shop": str(folder.path.resolve())}
            replace_text(draft / LABEL, json.dumps(label | current._asdict()))
        remember(folder, target)


def restore(
    source: str | PathLike[str],
    path: str | PathLike[str],
    erased: Sequence[str | PathLike[str]] = (),
    database_url: str | None = None,
) -> None:
    """Make the new shop folder `path`. Whoever was erased since the backup is erased again before it exists.

    They are on the backup's own list, on that of the shop it was made from, and in any `erased` files.
    """
    saved = Folder(source)
    if not (saved.path / LABEL).is_file():
        raise ConfigError(f"{saved.path} is not a backup. Name a folder that `endcap backup` wrote.")
    with reporting_damage(f"The backup {saved.path}", "Restore another."):
        label = read_versioned(saved.path / LABEL)
        current = Current(label["model"], label["history"], tuple(label["kept"]))
        listed = Erasures.of(saved)
        with suppress(ModelError):  # another shop may live there now
            listed = listed.joined(Erasures.of(saved, Path(label["shop"], ERASED)))
    for file in map(Path, erased):
        if not file.is_file():
            raise ConfigError(
                f"There is no file {file}. Name the {ERASED} of the shop, or of a later backup."
            )
        listed = listed.joined(Erasures.of(saved, file))
    with _creating(Path(path).expanduser()) as draft:
        progress.report("Copying the models and the history")
        folder = Folder(draft)
        _copy_files(saved.path, draft, current)
        folder.switch(current)
        listed.save(folder)
        remember(folder, saved.path)
        load_version(folder, current.model, EngineSettings())  # both refuse damaged files
        history_of(folder)
        progress.report("Loading the store")
        with closing(Store.of(folder, database_url)) as store:
            store.restore(saved.path / _STORE)
        finish_pending(draft, database_url)
        _copy(saved.path / MARKER, draft / MARKER)  # last, so that a restore does not need Redis


def _copy_files(source: Path, target: Path, current: Current) -> None:
    versions = [f"models/{name}" for name in (current.model, *current.kept)]
    for name in (*_SMALL_PARTS, *versions, *([f"history/{current.history}"] if current.history else [])):
        _copy(source / name, target / name)


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target)
    elif source.exists():
        shutil.copy2(source, target)


@contextmanager
def _creating(target: Path) -> Iterator[Path]:
    """A folder for its owner alone, which appears at `target` once it is complete."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ConfigError(f"{target} already exists. Name a new folder, or move that one out of the way.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".endcap-", dir=target.parent) as drafts:
        draft = Path(drafts, target.name)
        draft.mkdir(mode=0o700)
        yield draft
        for each in (*draft.rglob("*"), draft):
            sync(each)
        draft.replace(target)
    sync(target.parent)
