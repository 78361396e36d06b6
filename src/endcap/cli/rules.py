"""endcap rules preview"""

from typing import Annotated

import typer

from endcap.cli.flags import Count, ShopFolder
from endcap.cli.key_values import parse_assignments
from endcap.cli.output import AsJson, note, print_json, print_table
from endcap.errors import ConfigError

rules = typer.Typer(help="Try a merchandising rule before it goes live.", no_args_is_help=True)


@rules.command()
def preview(
    folder: ShopFolder,
    name: Annotated[
        str | None, typer.Argument(metavar="[RULE]", help="The name of a rule of the shop, on or off.")
    ] = None,
    action: Annotated[str | None, typer.Option(metavar="NAME", help="Of a new rule: block, boost...")] = None,
    where: Annotated[str | None, typer.Option(metavar="EXPR", help="The products that it is about.")] = None,
    fields: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any other field of the new rule.")
    ] = None,
    placement: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Where to try it; by default, where it applies.")
    ] = None,
    n: Count = 10,
    as_json: AsJson = False,
) -> None:
    """Replay the backtest with and without a rule. Nothing is saved."""
    from endcap.evaluation import preview as previewing
    from endcap.shop.shop import Shop

    draft = {key: value for key, value in (("action", action), ("where", where)) if value is not None}
    draft |= parse_assignments(fields)
    if bool(name) == bool(draft):
        raise ConfigError(
            'Either name one of the shop\'s rules, or describe a new one, as in --action block --where "price > 50".'
        )
    found = previewing.preview(Shop(folder).engine, name or draft, placements=placement or (), k=n)
    if as_json:
        print_json(found.to_dict())
        return
    for block in found.blocks():
        note(block) if isinstance(block, str) else print_table(*block)
