"""The layout of a shop folder, and the one rename that switches its model and its history index.

endcap.toml       settings
current.json      which model, catalogue and history index are in use
models/v000002/   a model version
catalogue/        snapshots of the catalogue, and the product lists that made them
history/          every import, and the live events that have been sealed
history/index/    each person's events as arrays, which requests map
keys/             readable by the owner alone
uploads/          an export that waits in the console for its training
sync/             how far a store has been pulled; a backup leaves it out
store/            the live store, unless database.txt names another
erased.json       keyed hashes of the people who must never come back
"""

import errno
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from endcap import progress
from endcap.errors import ConfigError, ConflictError, EndcapError, ModelError, StoreError, at_a_terminal
from endcap.store.drafts import remove_abandoned, remove_abandoned_backup
from endcap.store.email_hashes import AddressHasher
from endcap.store.files import FORMAT_VERSION, discard, read_versioned, replace_text, reporting_damage, sync
from endcap.store.partitions import Partitions
from endcap.store.upgrade import upgrade_folder

if TYPE_CHECKING:
    from filelock import BaseFileLock

KEPT_MODELS = 3
ADDRESS_KEY = "email"
_PROBE_SECONDS = 1.0  # whoever asks whether a training is running holds its lock for a moment
_VERSION = "v" + "[0-9]" * 6
START_AGAIN = "Restore the folder from a backup, or run `endcap train` on the full export with --replace."


@dataclass(frozen=True)
class Current:
    model: str
    index: str | None  # none in a read-only folder of format 1, whose models each hold their own
    kept: tuple[str, ...] = ()  # the other models, the one that served last at the end
    catalogue: str | None = None  # none in a folder of format 1, until it is next trained
    is_rolled_back: bool = False  # which pauses the service's own updates, until the next training


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.settings = self.path / "endcap.toml"
        self.models = self.path / "models"
        self.partitions = Partitions(self.path / "history")
        self.indexes = self.path / "history" / "index"
        self.uploads = self.path / "uploads"
        self.sync = self.path / "sync"
        self.spool = self.sync / "spool"
        self._pointer = self.path / "current.json"

    @property
    def is_trained(self) -> bool:
        return self._pointer.exists()

    def current(self) -> Current:
        if not self.is_trained:
            state = "holds no trained model" if self.path.is_dir() else "is not a folder"
            raise ModelError(f"{self.path} {state}. Make one with `endcap train ORDERS --out {self.path}`.")
        with reporting_damage(str(self._pointer), START_AGAIN):
            pointer = read_versioned(self._pointer)
        remove_abandoned_backup(self.path)
        if pointer["format_version"] < FORMAT_VERSION and os.access(self.path, os.W_OK):
            with self.locked():
                upgrade_folder(self.path)
            pointer = read_versioned(self._pointer)
        with reporting_damage(str(self._pointer), START_AGAIN):
            return Current(
                pointer["model"],
                pointer.get("index"),
                tuple(pointer.get("kept", ())),
                pointer.get("catalogue"),
                pointer.get("is_rolled_back", False),
            )

    def versions(self) -> list[str]:
        """The kept models, oldest first."""
        current = self.current()
        return sorted([current.model, *current.kept])

    def switch(self, current: Current) -> None:
        replace_text(self._pointer, json.dumps({"format_version": FORMAT_VERSION, **asdict(current)}))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One writer at a time, for as long as it takes to write. Training does not hold this."""
        with self._holding(self._write_lock, "writing to"):
            yield

    @contextmanager
    def locked_if_free(self) -> Iterator[bool]:
        """`locked`, for work that can wait. Yields False while another writes, or if the folder is read-only."""
        try:
            self._write_lock.acquire(blocking=False)
        except OSError:
            yield False
            return
        try:
            yield True
        finally:
            self._write_lock.release()

    def locked_if_writable(self) -> AbstractContextManager[None]:
        """`locked`, for one who only reads. Nothing changes a folder that is read-only."""
        return self.locked() if os.access(self.path, os.W_OK) else nullcontext()

    @cached_property
    def _write_lock(self) -> "BaseFileLock":
        """One object in a process, so that a thread which holds it may take it again."""
        from filelock import FileLock

        return FileLock(self.path.absolute() / ".lock", is_singleton=True)

    @cached_property
    def training_lock(self) -> "BaseFileLock":
        """Shared by every replica that shares the folder, and freed when its holder dies."""
        from filelock import FileLock

        return FileLock(self.path / ".training.lock")

    @cached_property
    def updating_lock(self) -> "BaseFileLock":
        """Held around `training_lock` by the service's own updates."""
        from filelock import FileLock

        return FileLock(self.path / ".updating.lock")

    @contextmanager
    def training(self) -> Iterator[None]:
        """One training at a time. If the first one fails, no folder is left behind."""
        if self.path.exists() and not self.path.is_dir():
            raise ConfigError(f"{self.path} is a file. Name a folder for the shop, new or existing.")
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with self._holding(self.training_lock, "training"):
            try:
                yield
            finally:
                if is_new and not self.is_trained:
                    shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def training_alone(self) -> Iterator[None]:
        """`training`, for one who would rather be refused than wait, unless it is for the service's own update."""
        try:
            with self.updating_lock:
                held = self.training_lock.acquire(timeout=_PROBE_SECONDS)
        except TimeoutError:
            raise ConflictError(
                f"Another process is training {self.path}.",
                at_a_terminal(f"Follow it with `endcap versions {self.path}`."),
            ) from None
        with held:
            yield

    @contextmanager
    def _holding(self, lock: "BaseFileLock", doing: str) -> Iterator[None]:
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            progress.report(f"Waiting for another process that is {doing} {self.path}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def new_version(self) -> Iterator[str]:
        """Yield an unused name for a model. What is not switched to by the end is removed."""
        taken = [path.name for path in self.models.glob(_VERSION)]
        name = f"v{int(max(taken, default='v0')[1:]) + 1:06}"
        try:
            yield name
        finally:
            try:
                self.prune()
            except ModelError:  # nothing says which of the others are in use
                discard([self.models / name, *(() if self.is_trained else self.indexes.glob("*"))])

    def prune(self) -> bool:
        """Remove what is no longer kept, and what a killed writer left. Hold `locked`.

        Returns False if a file could not be deleted yet, because a process on Windows has it mapped.
        """
        current, kept = self.current(), self.versions()
        stale = [path for path in self.models.glob(_VERSION) if path.name not in kept]
        stale += [path for path in self.indexes.glob("*") if path.name != current.index]
        stale += self.partitions.root.glob(_VERSION)  # the history of format 1
        for parent in (self.path, self.partitions.root):
            remove_abandoned(parent)
        return discard(stale) & self.partitions.sweep()

    def key_file(self, name: str) -> Path:
        return self.path / "keys" / f"{name}.key"

    def key(self, name: str, first: str | None = None) -> str:
        """A secret that is made on first use, or set to `first`. Of two processes, the earlier one wins."""
        path = self.key_file(name)
        if not path.exists():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                draft.write(first or secrets.token_hex(32))
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, path)
            sync(path.parent)
        if key := path.read_text(encoding="utf-8").strip():
            return key
        raise ModelError(f"{path} is empty. Restore it from a backup, or delete it to have a new key made.")

    @cached_property
    def hasher(self) -> AddressHasher:
        return AddressHasher(self.key(ADDRESS_KEY).encode())

    def hasher_of(self, fingerprint: str) -> AddressHasher:
        """The hasher that stored hashes were made with. Under a new key, nobody would be found."""
        if not self.key_file(ADDRESS_KEY).exists() or self.hasher.fingerprint != fingerprint:
            raise ModelError(
                f"{self.key_file(ADDRESS_KEY)} is missing, or is not the key that this shop's e-mail addresses "
                "were hashed with.",
                at_a_terminal(START_AGAIN),
            )
        return self.hasher


@contextmanager
def reporting_full_disk(folder: Folder) -> Iterator[None]:
    """A full disk becomes one message, whichever library met it."""
    try:
        yield
    except Exception as error:
        codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        # polars keeps only the text of the system's error, and numpy only that it wrote too little.
        signs = (*map(os.strerror, codes), " requested and ")
        if isinstance(error, EndcapError) or not any(sign in str(error) for sign in signs):
            raise
        raise StoreError(
            f"The disk of {folder.path} is full, so nothing was saved, and the shop is as it was. "
            "Free some space and try again."
        ) from error
