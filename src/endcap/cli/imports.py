"""endcap imports"""

import json
from datetime import datetime
from typing import Annotated

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import print_table, say

imports = typer.Typer(no_args_is_help=True, help="List the exports in a shop's history, or undo one.")


@imports.command("list")
def list_imports(
    folder: ShopFolder, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Every import, oldest first, with how many of its rows were new, known and changed."""
    from endcap.history.history import History
    from endcap.store.folder import Folder

    shop = Folder(folder)
    shop.current()
    found = History(shop).imports()
    if as_json:
        say(json.dumps([each.to_dict() for each in found], indent=1))
        return
    rows = [
        [
            each.id,
            f"{datetime.fromtimestamp(each.imported_at):%Y-%m-%d %H:%M}",
            each.state + ", replacing all before" * each.replaces,
            *(f"{count:,}" for count in (each.new, each.known, each.changed)),
            "yes" if each.can_undo else "no",
            ", ".join(each.sources),
        ]
        for each in found
    ]
    print_table("Imports", ("ID", "Imported", "State", "New", "Known", "Changed", "Can undo", "From"), rows)


@imports.command()
def undo(folder: ShopFolder, import_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Take an import out of the history, bring back what it replaced, and switch to a model without it."""
    from endcap.shop.undoing import undo_import
    from endcap.store.folder import Folder

    undone = undo_import(folder, import_id)
    say(
        f"Import {undone.id} is undone. Switched to {Folder(folder).current().model}, which does not rest on it."
    )
