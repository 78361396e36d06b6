"""endcap sync shopify, woocommerce, status, off and answered"""

import shlex
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import AsJson, note, print_json, say
from endcap.cli.remedies import as_flags
from endcap.errors import ConfigError

if TYPE_CHECKING:
    from endcap.data.dataset import Dataset
    from endcap.platforms.sync.connection import Connection
    from endcap.store.folder import Folder

sync = typer.Typer(no_args_is_help=True, help="Pull products and orders from a Shopify or WooCommerce store.")

_MOST_MINUTES = 7 * 24 * 60
_HELP = """Pull what has changed in a {} store. The first run pulls everything, and trains.

With --store, it asks for the credentials, unless {} are set.
"""


def _sync(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="DIR", help="The shop folder, new or existing.")],
    store: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Connect this store, or give it new credentials.")
    ] = None,
    webhooks: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Keep the store's webhooks pointed at the service at this address, or 'off'."
        ),
    ] = None,
    every: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=_MOST_MINUTES,
            metavar="MINUTES",
            help="How often a running service syncs: 15, or 0 for never.",
        ),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Pull everything again, and train.")] = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Take what fails the checks, such as the deletion of most products."),
    ] = False,
    unattended: Annotated[bool, typer.Option("--unattended", hidden=True)] = False,
) -> None:
    from endcap.platforms.sync import running
    from endcap.platforms.sync.connection import Connection, service_address
    from endcap.store.folder import Folder

    folder, platform = Folder(path), str(context.info_name)
    webhooks_to = webhooks and ("" if webhooks == "off" else service_address(webhooks))
    if store is not None:
        running.connect(folder, _connection(platform, store))
    elif (connection := Connection.of(folder)) is None or connection.platform != platform:
        has = f"is connected to {connection.name}" if connection else "has no store yet"
        raise ConfigError(f"{path} {has}. Give the address of one with --store.")
    if not unattended:
        running.switch_on(folder, every, webhooks_to)
    state = running.sync(folder, full=full, force=force, on_read=_show_reading)
    say(f"{running.connection_of(folder).name}: {state.counts.describe()}")
    if state.counts.import_id:
        note(f"Saved {folder.current().model} in {path}. Next: `endcap serve {shlex.quote(str(path))}`.")
    if store is not None and not running.connection_of(folder).stored:
        note(
            "The credentials come from the environment and are not stored, so the service needs the same variables."
        )
    for line in (*state.notes, *_attention(folder)):
        note(line)


sync.command(
    "shopify",
    help=_HELP.format(
        "Shopify", "ENDCAP_SHOPIFY_CLIENT_ID and ENDCAP_SHOPIFY_CLIENT_SECRET (or ENDCAP_SHOPIFY_TOKEN)"
    ),
)(_sync)
sync.command(
    "woocommerce",
    help=_HELP.format(
        "WooCommerce", "ENDCAP_WOOCOMMERCE_CONSUMER_KEY and ENDCAP_WOOCOMMERCE_CONSUMER_SECRET"
    ),
)(_sync)


@sync.command()
def status(path: ShopFolder, as_json: AsJson = False) -> None:
    """Say when the store was last synced, and what needs attention. If anything does, the exit status is 1."""
    from endcap.platforms.sync.connection import Connection
    from endcap.platforms.sync.state import SyncState, activity, last_webhook_at

    folder = _existing(path)
    connection, state, attention = Connection.of(folder), SyncState.of(folder), _attention(folder)
    step = activity(folder)
    if as_json:
        shown = state.model_dump(
            include={"is_on", "every_minutes", "webhooks_to", "synced_at", "counts", "notes"}
        )
        more = {"activity": step, "last_webhook_at": last_webhook_at(folder), "attention": attention}
        print_json({"store": connection and connection.name, **shown, **more})
    else:
        schedule = f"every {state.every_minutes} minutes while the service runs" if state.next_at else "off"
        say(f"{connection.name}. Scheduled sync is {schedule}." if connection else "No store is connected.")
        if step:
            say(f"Running now: {step}")
        if state.synced_at:
            say(
                f"Last synced at {datetime.fromtimestamp(state.synced_at):%Y-%m-%d %H:%M}. {state.counts.describe()}"
            )
        for line in (*state.notes, *attention):
            say(line)
    raise typer.Exit(1 if attention else 0)


@sync.command()
def off(
    path: ShopFolder,
    forget: Annotated[
        bool, typer.Option("--forget", help="Also delete the address and the credentials.")
    ] = False,
) -> None:
    """Stop the schedule, until the next `endcap sync`. The store's webhooks stay."""
    from endcap.platforms.sync.running import switch_off

    switch_off(_existing(path), forget)
    say("Sync is off, and the credentials are deleted." if forget else "Sync is off.")


@sync.command()
def answered(path: ShopFolder, user: Annotated[str, typer.Argument(metavar="USER_ID")]) -> None:
    """Stop showing a customer's request about their data."""
    from endcap.shop.privacy import requests
    from endcap.shop.shop import Shop

    with Shop(path) as shop:
        if (name := shop.people.name(user)) not in [each.user_id for each in requests.waiting(shop.store)]:
            raise ConfigError(
                f"No request of {user!r} is waiting. `endcap sync status` lists those that are."
            )
        requests.close(shop.store, str(name))
    say("The request is closed.")


def _show_reading(data: "Dataset") -> None:
    """As for an export, without the columns, in which nobody has a choice here."""
    from endcap.data.report import describe_reading

    lines = describe_reading(data, as_flags).splitlines()
    say("\n".join(line for line in lines if not line.startswith("  columns:")) + "\n")


def _existing(path: Path) -> "Folder":
    from endcap.store.folder import Folder

    if not (folder := Folder(path)).path.is_dir():
        raise ConfigError(f"{path} is not a folder. Name the shop's.")
    return folder


def _connection(platform: str, address: str) -> "Connection":
    """No flag takes a credential, since other users of the machine could read it there."""
    from endcap.platforms.sync.connection import PLATFORMS, Connection, from_environment

    connection = Connection.parse(platform, address)
    if from_environment(platform) or not sys.stdin.isatty():
        return connection
    asked = PLATFORMS[platform].credentials[0]
    return Connection.parse(
        platform, address, {name: typer.prompt(label, hide_input=True) for name, label in asked.items()}
    )


def _attention(folder: "Folder") -> list[str]:
    from endcap.platforms.sync.state import problems
    from endcap.shop.privacy import requests
    from endcap.store.link import existing_store

    lines = [f"{each.what}. {each.remedy}" for each in problems(folder)]
    with existing_store(folder) as store:
        for request in requests.waiting(store) if store else ():
            command = "export" if request.kind == requests.COPY else "erase"
            lines.append(
                f"{request.describe()} See `endcap {command}`, and close it with `endcap sync answered`."
            )
    return lines
