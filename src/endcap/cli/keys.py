"""endcap keys show, rotate and sign"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import AsJson, note, print_json, say
from endcap.errors import ConfigError

if TYPE_CHECKING:
    from endcap.service.keys import Keys

keys = typer.Typer(help="Show or replace the service's keys.", no_args_is_help=True)

_MOST_HOURS = 366 * 24


class KeyName(StrEnum):
    secret = "secret"
    public = "public"
    signing = "signing"


@keys.command()
def show(
    folder: ShopFolder,
    name: Annotated[KeyName | None, typer.Argument(help="Print this one alone, for a script.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the keys, making any that the shop does not have yet."""
    held = _keys_of(folder)
    names: list[Any] = [each.value for each in ([name] if name else KeyName)]
    found = {each: held.current(each) for each in names}
    if as_json:
        print_json(found)
    else:
        say("\n".join(key if name else f"{each:8} {key}" for each, key in found.items()))


@keys.command()
def rotate(
    folder: ShopFolder,
    name: KeyName,
    grace: Annotated[
        int, typer.Option(min=0, max=_MOST_HOURS, metavar="HOURS", help="How long the old key still works.")
    ] = 0,
) -> None:
    """Replace a key and print the new one. A running service takes it within a second."""
    chosen: Any = name.value
    say(_keys_of(folder).rotate(chosen, grace * 3600))
    note(
        f"The old {name} key works for {grace} more hours."
        if grace
        else f"The old {name} key no longer works."
    )


@keys.command()
def sign(
    folder: ShopFolder,
    user: Annotated[str, typer.Argument(metavar="USER_ID")],
    hours: Annotated[int, typer.Option(min=1, max=_MOST_HOURS, metavar="N", help="How long it holds.")] = 24,
) -> None:
    """Print the user_token with which a browser may act for one customer."""
    say(_keys_of(folder).sign(user, hours * 3600))


def _keys_of(path: Path) -> "Keys":
    from endcap.service.keys import Keys
    from endcap.store.folder import Folder

    folder = Folder(path)
    if not folder.path.is_dir():
        raise ConfigError(f"{path} is not a folder. Name the one that `endcap train --out` wrote.")
    return Keys(folder)
