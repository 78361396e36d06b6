"""The layout of a shop folder, and the one rename that switches its model and its history.

endcap.toml       settings
current.json      which model and which history are in use
models/v000002/   a model version
history/v000002/  every export that was imported, merged
keys/             readable by the owner alone
uploads/          an export that waits in the console for its training
store/            the live store, unless database.txt names another
erased.json       keyed hashes of the people who must never come back
"""

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from endcap import progress
from endcap.errors import ConfigError, ModelError
from endcap.store.email_hashes import AddressHasher
from endcap.store.files import FORMAT_VERSION, read_versioned, replace_text, reporting_damage, sync

if TYPE_CHECKING:
    from filelock import BaseFileLock

KEPT_MODELS = 3
ADDRESS_KEY = "email"
_VERSION = "v" + "[0-9]" * 6
START_AGAIN = "Restore the folder from a backup, or run `endcap train` on the full export with --replace."


class Current(NamedTuple):
    model: str
    history: str | None  # none where the model was fitted on a part of a dataset
    kept: tuple[str, ...] = ()  # the other models, the one that served last at the end


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.settings = self.path / "endcap.toml"
        self.models = self.path / "models"
        self.histories = self.path / "history"
        self.uploads = self.path / "uploads"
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
            return Current(pointer["model"], pointer["history"], tuple(pointer.get("kept", ())))

    def versions(self) -> list[str]:
        """The kept models, oldest first."""
        current = self.current()
        return sorted([current.model, *current.kept])

    def switch(self, current: Current) -> None:
        replace_text(self._pointer, json.dumps({"format_version": FORMAT_VERSION, **current._asdict()}))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One writer at a time, for as long as it takes to write. Training does not hold this."""
        with self._holding(self._lock(".lock"), "writing to"):
            yield

    @cached_property
    def training_lock(self) -> "BaseFileLock":
        """Shared by every replica that shares the folder, and freed when its holder dies."""
        return self._lock(".training.lock")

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

    def _lock(self, name: str) -> "BaseFileLock":
        from filelock import FileLock

        return FileLock(self.path / name)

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
        """An unused name for a model and a history. What is not switched to by the end is removed."""
        taken = [path.name for parent in (self.models, self.histories) for path in parent.glob(_VERSION)]
        name = f"v{int(max(taken, default='v0')[1:]) + 1:06}"
        try:
            yield name
        finally:
            try:
                self.prune()
            except ModelError:  # nothing says which of the others are in use
                for parent in (self.models, self.histories):
                    shutil.rmtree(parent / name, ignore_errors=True)

    def prune(self) -> None:
        """Remove the versions that are no longer kept, and what a killed writer left. Hold `locked`."""
        current, kept = self.current(), self.versions()
        stale = [path for path in self.models.glob(_VERSION) if path.name not in kept]
        stale += [path for path in self.histories.glob(_VERSION) if path.name != current.history]
        for path in stale:
            shutil.rmtree(path)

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
        """The hasher that stored hashes were made with. Under a new key, they would all be strangers."""
        if not self.key_file(ADDRESS_KEY).exists() or self.hasher.fingerprint != fingerprint:
            raise ModelError(
                f"{self.key_file(ADDRESS_KEY)} is missing, or is not the key that this shop's e-mail addresses "
                f"were hashed with. {START_AGAIN}"
            )
        return self.hasher
