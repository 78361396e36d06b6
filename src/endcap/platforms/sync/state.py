"""How sync is set up and how it is going, in files that any process or replica can read.

A backup leaves them out, so that a restored copy of a shop does not act on the store by itself.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import time
from typing import NamedTuple

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from endcap.errors import ConflictError
from endcap.store.files import replace_text
from endcap.store.folder import Folder

EVERY_MINUTES = 15
STARTING = "Starting"

_STARTING_SECONDS = 120  # for a sync's process to begin, since on a busy server it comes last
_LONGEST_BACKOFF = 7200.0
_PROBE_SECONDS = 1.0  # whoever asks whether a sync is running holds its lock for a moment
_LATE_AFTER_RUNS = 4


class Counts(BaseModel):
    """What one sync changed."""

    products: int = 0
    orders: int = 0
    deleted_products: int = 0
    deleted_orders: int = 0
    webhooks: int = 0  # registered, or switched on again
    import_id: str | None = None  # if there was so much that it became an import

    def describe(self) -> str:
        counts = {
            "product{} new or changed": self.products,
            "order{} new or changed": self.orders,
            "product{} deleted": self.deleted_products,
            "order{} deleted": self.deleted_orders,
            "webhook{} registered or switched on again": self.webhooks,
        }
        said = [f"{count:,} {what.format('s' * (count > 1))}" for what, count in counts.items() if count]
        return f"{', '.join(said)}." if said else "Nothing has changed."


class SyncState(BaseModel):
    """Times are seconds since 1970."""

    is_on: bool = False
    every_minutes: int = EVERY_MINUTES  # 0 leaves it to the command
    webhooks_to: str | None = None  # the address of the service
    # What the next sync starts from.
    pulled_to: float | None = None  # by the store's clock
    compared_at: float = 0.0  # when the whole range was last compared with the store's
    has_all_orders: bool = False
    last_orders: list[str] = []  # digests of those that the next sync will list again
    imports: list[str] = []  # that counted at the last sync
    # How the last one went.
    started_at: float | None = None
    synced_at: float | None = None
    failures: int = 0  # in a row
    error: str | None = None
    may_force: bool = False
    notes: list[str] = []
    counts: Counts = Counts()
    unannounced_at: float | None = None  # of the latest change for which no webhook came

    @staticmethod
    def of(folder: Folder) -> "SyncState":
        try:
            return SyncState.model_validate_json(_file(folder).read_bytes())
        except (FileNotFoundError, ValidationError):
            return SyncState()

    @property
    def next_at(self) -> float | None:
        """When a running service syncs next. It waits longer after each failure."""
        if not (self.is_on and self.every_minutes):
            return None
        interval = self.every_minutes * 60
        backoff = min(interval * 2 ** min(max(self.failures - 1, 0), 10), _LONGEST_BACKOFF)
        return (self.started_at or 0) + max(interval, backoff)


class Problem(NamedTuple):
    what: str
    remedy: str


@contextmanager
def editing(folder: Folder) -> Iterator[SyncState]:
    folder.sync.mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder.sync / ".state.lock"):
        state = SyncState.of(folder)
        yield state
        replace_text(_file(folder), state.model_dump_json(indent=1))


@contextmanager
def syncing_alone(folder: Folder) -> Iterator[None]:
    folder.sync.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = _run_lock(folder).acquire(timeout=_PROBE_SECONDS)
    except TimeoutError:
        raise ConflictError(
            f"Another process is syncing {folder.path}. Follow it with `endcap sync status {folder.path}`."
        ) from None
    with held:
        yield


def is_running(folder: Folder) -> bool:
    if not folder.sync.is_dir():
        return False
    with suppress(TimeoutError), _run_lock(folder).acquire(blocking=False):
        return False
    return True


def claim_if_due(folder: Folder) -> bool:
    """Whether the caller should start a sync now. Of several workers and replicas, one is told so."""

    def is_due(state: SyncState) -> bool:
        is_clock_set_back = (state.started_at or 0) > time() + _LONGEST_BACKOFF
        return state.next_at is not None and (state.next_at <= time() or is_clock_set_back)

    if not is_due(SyncState.of(folder)) or not os.access(folder.sync, os.W_OK) or is_running(folder):
        return False
    with editing(folder) as state:
        if is_claimed := is_due(state):
            state.started_at = time()
    return is_claimed


def note_activity(folder: Folder, step: str) -> None:
    with suppress(OSError):  # a full disk must not hide the error that it causes
        (folder.sync / "activity").write_text(step, encoding="utf-8")


def activity(folder: Folder) -> str | None:
    """Return what a sync is doing, or None if none is running or about to."""
    file = folder.sync / "activity"
    with suppress(FileNotFoundError):
        step = file.read_text(encoding="utf-8", errors="replace")
        if is_running(folder) or (step == STARTING and time() - file.stat().st_mtime < _STARTING_SECONDS):
            return step or "Working"
    return None


def note_webhook(folder: Folder) -> None:
    """Say that an order's webhook has come."""
    with suppress(OSError):  # the shop does not sync, or this replica may not write
        (folder.sync / "webhook").touch()


def last_webhook_at(folder: Folder) -> float | None:
    with suppress(FileNotFoundError):
        return (folder.sync / "webhook").stat().st_mtime
    return None


def are_webhooks_quiet(folder: Folder, state: SyncState) -> bool:
    """Whether the store has changed since the last webhook. A store in which nothing happens sends none either."""
    return state.is_on and (state.unannounced_at or 0) > (last_webhook_at(folder) or 0)


def problems(folder: Folder) -> Iterator[Problem]:
    state = SyncState.of(folder)
    if not state.is_on:
        return
    late_at = (state.synced_at or time()) + _LATE_AFTER_RUNS * 60 * state.every_minutes
    if state.error:
        yield Problem("The last sync failed", state.error)
    elif state.every_minutes and late_at < time() and not is_running(folder):
        remedy = "Only a running service keeps the schedule. If one is running, sync/sync.log may say why it has not."
        yield Problem("The store has not been synced on schedule", remedy)
    if are_webhooks_quiet(folder, state):
        yield Problem(
            "The store's webhooks have gone quiet",
            "Orders have changed and no webhook has come, so lists learn of changes only at each sync. Check that "
            "the store can reach this service"
            + ("." if state.webhooks_to else ", or let sync register them."),
        )


def _file(folder: Folder) -> Path:
    return folder.sync / "state.json"


def _run_lock(folder: Folder) -> FileLock:
    return FileLock(folder.sync / ".running.lock")
