"""One pull's products and orders, on disk until the shop has taken them. A pull that is cut off goes on from here."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import time
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from endcap import progress
from endcap.errors import SyncError
from endcap.platforms.messages import Message
from endcap.platforms.sync.api import Kind, LostPlaceError, Page, Place
from endcap.store.files import replace_text
from endcap.store.folder import Folder

_KEPT_SECONDS = 6 * 86_400  # Shopify keeps a bulk operation's result for seven days


class SpooledListing(BaseModel):
    since: float | None  # none for everything
    place: dict[str, Any] = {}
    count: int = 0
    skipped: int = 0
    size: int = 0  # of its file; what follows was cut off
    is_done: bool = False


class Pull(BaseModel):
    began_at: float
    store_time: float  # that moment by the store's clock
    listings: dict[Kind, SpooledListing]

    def covers(self, other: "Pull") -> bool:
        """Whether it lists whatever had changed by its time of all that `other` would."""
        return all(
            (each.since or 0) <= (other.listings[kind].since or 0) for kind, each in self.listings.items()
        )


class Spool:
    """E-mail addresses are hashed on their way in."""

    def __init__(self, folder: Folder, wanted: Pull) -> None:
        """Take up an unfinished pull if it serves, and else begin the `wanted` one."""
        self._folder, self._progress = folder, folder.spool / "progress.json"
        unfinished = self._unfinished()
        self.is_resumed = unfinished is not None and unfinished.covers(wanted)
        self.pull = unfinished if unfinished and self.is_resumed else wanted
        if not self.is_resumed:
            discard(folder)
            folder.spool.mkdir(mode=0o700)
            for kind in wanted.listings:
                self.file(kind).touch()
            self._save()

    def file(self, kind: Kind) -> Path:
        return self._folder.spool / f"{kind}.jsonl"

    def count(self, kind: Kind) -> int:
        return self.pull.listings[kind].count

    def fill(self, kind: Kind, pages: Callable[[float | None, Place], Iterator[Page]]) -> None:
        if self.pull.listings[kind].is_done:
            return
        try:
            self._fill(kind, pages)
        except LostPlaceError:
            self.pull.listings[kind] = SpooledListing(since=self.pull.listings[kind].since)
            self._fill(kind, pages)

    def records(self, kind: Kind) -> Iterator[Message]:
        with self.guarded(), self.file(kind).open("rb") as lines:
            yield from map(orjson.loads, lines)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """An erasure deletes the spool, since it may name the person."""
        try:
            yield
        except FileNotFoundError:
            if self._progress.exists():
                raise
            raise SyncError(
                "An erasure has discarded what was being pulled. The next sync starts again."
            ) from None

    def _fill(self, kind: Kind, pages: Callable[[float | None, Place], Iterator[Page]]) -> None:
        listing = self.pull.listings[kind]
        progress.report(f"Pulling {kind}")
        with self.guarded():
            os.truncate(self.file(kind), listing.size)
            for page in pages(listing.since, listing.place):
                if kind == "orders":
                    self._hash_addresses(page.records)
                with self.file(kind).open("ab") as file:
                    file.writelines(
                        orjson.dumps(each, option=orjson.OPT_APPEND_NEWLINE) for each in page.records
                    )
                    file.flush()
                    os.fsync(file.fileno())
                    listing.size = file.tell()
                listing.place, listing.count = dict(page.place), listing.count + len(page.records)
                listing.skipped += page.skipped
                self._save()
                if page.records:
                    progress.report(f"Pulling {kind}: {listing.count:,}")
            listing.is_done = True
            self._save()

    def _hash_addresses(self, orders: list[dict[str, Any]]) -> None:
        for order in orders:
            if (contact := order.get("billing") or order).get("email"):
                contact["email"] = self._folder.hasher.text(contact["email"].strip())

    def _save(self) -> None:
        replace_text(self._progress, self.pull.model_dump_json())

    def _unfinished(self) -> Pull | None:
        with suppress(FileNotFoundError, ValidationError):
            pull = Pull.model_validate_json(self._progress.read_bytes())
            is_whole = all(
                self.file(kind).stat().st_size >= each.size for kind, each in pull.listings.items()
            )
            if is_whole and 0 <= time() - pull.began_at < _KEPT_SECONDS:
                return pull
        return None


def discard(folder: Folder) -> None:
    shutil.rmtree(folder.spool, ignore_errors=True)
