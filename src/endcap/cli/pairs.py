"""endcap pairs list, upload and undo"""

from pathlib import Path
from typing import Annotated

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import AsJson, print_json, print_table, say

pairs = typer.Typer(help="Choose the products that lead `together` and `similar`.", no_args_is_help=True)


@pairs.command("list")
def list_pairs(folder: ShopFolder, as_json: AsJson = False) -> None:
    """Print the shop's curated pairs."""
    from endcap.shop.shop import Shop

    with Shop(folder) as shop:
        table = shop.pairs.table()
    if as_json:
        print_json(table.to_dicts())
    elif table.height:
        print_table(None, ("Product", "Related", "Placement"), table.rows())
    else:
        say("The shop has no curated pairs. Add them with `endcap pairs upload`.")


@pairs.command()
def upload(
    folder: ShopFolder,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="With item_id, related_id and optionally placement.")
    ],
) -> None:
    """Replace all the pairs with those of a table. A running service uses them from the next request."""
    from endcap.shop.shop import Shop

    with Shop(folder) as shop:
        say(f"Curated pairs in force: {shop.pairs.replace(file):,}.")


@pairs.command()
def undo(folder: ShopFolder) -> None:
    """Go back to the table before."""
    from endcap.shop.shop import Shop

    with Shop(folder) as shop:
        shop.pairs.undo()
        say(f"Curated pairs in force: {shop.pairs.table().height:,}.")
