"""endcap synonyms list, add and remove"""

from typing import Annotated

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import AsJson, print_json, print_table, say

synonyms = typer.Typer(help="Tell search which words mean the same.", no_args_is_help=True)


@synonyms.command("list")
def list_synonyms(folder: ShopFolder, as_json: AsJson = False) -> None:
    """Print the shop's synonyms."""
    from endcap.merchandising.synonyms import Synonym
    from endcap.shop.shop import Shop

    with Shop(folder) as shop:
        entries = shop.synonyms.list()
    if as_json:
        print_json([entry.to_dict() for entry in entries])
    elif entries:
        rows = [(entry.name, Synonym.parse(entry.body), entry.source) for entry in entries]
        print_table(None, ("Name", "Synonym", "Kept in"), [list(map(str, row)) for row in rows])
    else:
        say("The shop has no synonyms. Add one with `endcap synonyms add`.")


@synonyms.command()
def add(
    folder: ShopFolder,
    words: Annotated[list[str], typer.Argument(metavar="WORDS...", help="Quote a phrase of several words.")],
    finds: Annotated[
        list[str] | None, typer.Option(metavar="WORDS", help="One way: what they also find; repeat it.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="By default, its words.")] = None,
) -> None:
    """Add a synonym, or replace the one of that name. A running service uses it from the next request."""
    from endcap.merchandising.synonyms import Synonym
    from endcap.shop.shop import Shop

    body = {"words": words} | ({"finds": finds} if finds else {})
    synonym = Synonym.parse(body, "the synonym")
    with Shop(folder) as shop:
        saved = shop.synonyms.save(name or synonym.default_name, body)
    say(f"Saved {synonym} as {saved.name!r}.")


@synonyms.command()
def remove(folder: ShopFolder, name: Annotated[str, typer.Argument(metavar="NAME")]) -> None:
    """Remove a synonym, by the name that `list` shows."""
    from endcap.shop.shop import Shop

    with Shop(folder) as shop:
        shop.synonyms.delete(shop.synonyms.get(name).name)
    say(f"Removed {name!r}.")
