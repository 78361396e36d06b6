"""A shop's way to its store: opened on first use, and left alone for a while after it fails."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import TYPE_CHECKING

from endcap.errors import StoreError
from endcap.store import address_of
from endcap.store.folder import Folder

if TYPE_CHECKING:
    from endcap.store.store import Store

_RETRY_SECONDS = 1.0


@contextmanager
def existing_store(folder: Folder, url: str | None = None) -> Iterator["Store | None"]:
    """Open the shop's store, or yield None for a shop that has never been live."""
    address = address_of(folder.path, url)
    if isinstance(address, Path) and not address.exists():
        yield None
        return
    from endcap.store.store import Store

    with closing(Store.of(folder, url)) as store:
        yield store


class StoreLink:
    def __init__(self, folder: Folder, url: str | None) -> None:
        self._folder, self.url, self._address = folder, url, address_of(folder.path, url)
        self.is_remote = isinstance(self._address, str) and not self._address.startswith("sqlite")
        self._store: Store | None = None
        self._opening = Lock()
        self._failed_at = 0.0
        self.error: str | None = None  # why the last read failed
        self.write_error: str | None = None  # and the last write, as on a full disk
        self.is_watched = False  # a background thread tries again, so that no request has to

    @property
    def store(self) -> "Store":
        return self._store or self.open()

    def open(self) -> "Store":
        if self._store is None:
            from endcap.store.store import Store

            with self._opening:
                self._store = self._store or Store.of(self._folder, self.url)
        return self._store

    @property
    def is_open(self) -> bool:
        return self._store is not None

    @property
    def exists(self) -> bool:
        """Only reading makes no store, and imports no SQLAlchemy: the folder may be read-only."""
        return self._store is not None or isinstance(self._address, str) or os.access(self._address, os.F_OK)

    @property
    def is_resting(self) -> bool:
        return self.error is not None and (self.is_watched or monotonic() < self._failed_at + _RETRY_SECONDS)

    def failed(self, error: StoreError) -> None:
        self.error, self._failed_at = str(error), monotonic()

    def close(self) -> None:
        if self._store is not None:
            self._store.close()
