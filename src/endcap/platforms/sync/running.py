"""Connecting a store, and syncing it here or in a process of its own."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from time import time
from typing import TYPE_CHECKING

from endcap import progress
from endcap.errors import ConfigError, EndcapError, HeldBackError, SyncError
from endcap.platforms.sync import connection as connections
from endcap.platforms.sync.connection import SHOPIFY, Connection
from endcap.platforms.sync.state import STARTING, Counts, SyncState, editing, note_activity, syncing_alone
from endcap.shop.lifecycle import retraining
from endcap.store.folder import Folder, reporting_full_disk

if TYPE_CHECKING:
    from endcap.data.dataset import Dataset
    from endcap.platforms.sync.api import StoreApi

_MOST_NOTES = 20


def open_api(connection: Connection) -> "StoreApi":
    # A server imports this file only to start a process, and needs neither.
    from endcap.platforms.shopify.api import ShopifyApi
    from endcap.platforms.woocommerce.api import WooCommerceApi

    return ShopifyApi(connection) if connection.platform == SHOPIFY else WooCommerceApi(connection)


def connect(folder: Folder, connection: Connection) -> None:
    """Try the credentials, and keep them if the store takes them. Another store than the last starts afresh."""
    from endcap.platforms.sync import spool

    if folder.path.is_file():
        raise ConfigError(f"{folder.path} is a file. Name a folder for the shop, new or existing.")
    progress.report(f"Connecting to {connection.name}")
    with closing(open_api(connection)) as api, _reporting_strange_answers(connection):
        api.http.attempts = 2  # somebody is waiting, and has probably mistyped the address
        api.check()
    with syncing_alone(folder):
        earlier = None
        with suppress(EndcapError):
            earlier = Connection.of(folder)
        if earlier is None or earlier.name != connection.name:
            spool.discard(folder)
            with editing(folder) as state:
                vars(state).update(vars(SyncState(every_minutes=state.every_minutes)))
        connection.save(folder)


def switch_on(folder: Folder, every_minutes: int | None = None, webhooks_to: str | None = None) -> None:
    """Have a running service keep the schedule. What is None stays as it is; a blank `webhooks_to` is none."""
    with editing(folder) as state:
        state.is_on, state.started_at = True, time()  # the caller syncs now
        if every_minutes is not None:
            state.every_minutes = every_minutes
        if webhooks_to is not None:
            state.webhooks_to = connections.service_address(webhooks_to) if webhooks_to else None


def switch_off(folder: Folder, forget: bool = False) -> None:
    """Stop the schedule. With `forget`, also delete the address and the credentials."""
    from endcap.platforms.sync import spool

    with editing(folder) as state:
        state.is_on = False
    if forget:
        with syncing_alone(folder):
            connections.forget(folder)
            spool.discard(folder)


def connection_of(folder: Folder) -> Connection:
    if (connection := Connection.of(folder)) is None:
        raise ConfigError(
            f"{folder.path} is not connected to a store. Run `endcap sync shopify` or `endcap sync woocommerce` "
            "with --store."
        )
    return connection


def sync(
    folder: Folder,
    *,
    full: bool = False,
    force: bool = False,
    on_read: "Callable[[Dataset], None] | None" = None,
) -> SyncState:
    """Bring the shop up to its store, and return how that went.

    Args:
        full: Pull everything again, and train.
        force: Take an import that fails the checks, and believe that most of the products or orders are deleted.
        on_read: Is given an import's data before the training.
    """
    from endcap.platforms.sync.pulling import Sync

    connection = connection_of(folder)
    with syncing_alone(folder):
        with _recording(folder), reporting_full_disk(folder), closing(open_api(connection)) as api:
            with _reporting_strange_answers(connection):
                api.check()
            counts = Counts()
            if not Sync(folder, api, counts, full=full, force=force, on_read=on_read).run():
                Sync(folder, api, counts, force=force, on_read=on_read).run()
            counts.webhooks = _mend_webhooks(folder, api)
            with editing(folder) as state:
                state.synced_at, state.counts = time(), counts
                state.notes = list(dict.fromkeys(api.notes))[:_MOST_NOTES]
                state.failures, state.error, state.may_force = 0, None, api.is_doubted
        return SyncState.of(folder)


def start(folder: Folder, *, force: bool = False, database_url: str | None = None) -> subprocess.Popen[bytes]:
    """`sync` in a process that yields the cores to the server. `SyncState` follows it."""
    arguments = ["endcap", "sync", connection_of(folder).platform, str(folder.path.resolve()), "--unattended"]
    note_activity(folder, STARTING)
    return retraining.spawn(
        folder, [*arguments, *["--force"] * force], database_url, folder.sync / "sync.log"
    )


def _mend_webhooks(folder: Folder, api: "StoreApi") -> int:
    """The shop is up to date whether this works or not."""
    service, connection = SyncState.of(folder).webhooks_to, api.connection
    target = service and f"{service}/v1/webhooks/{connection.platform}"
    try:
        return api.mend_webhooks(target, connection.webhook_secret(folder))
    except SyncError as error:
        if target:
            api.notes.append(f"The webhooks could not be registered. {error}")
        return 0


@contextmanager
def _reporting_strange_answers(connection: Connection) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError):
        raise SyncError(
            f"{connection.address} does not answer as {connection.label} does. Check the address."
        ) from None


@contextmanager
def _recording(folder: Folder) -> Iterator[None]:
    """Publish each step of the work, and any failure."""
    with editing(folder) as state:
        state.started_at = time()
    try:
        with progress.also_listening(partial(note_activity, folder)):
            progress.report("Asking the store")
            yield
    except Exception as error:
        with (
            suppress(OSError),
            editing(folder) as state,
        ):  # a full disk must not hide the error that it caused
            state.failures, state.may_force = state.failures + 1, isinstance(error, HeldBackError)
            state.error = (
                error.worded(lambda _: "", details=False)
                if isinstance(error, EndcapError)
                else f"endcap has failed ({type(error).__name__}). Running `endcap sync` shows where."
            )
        raise
