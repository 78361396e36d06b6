"""endcap rules preview"""

from math import isfinite
from typing import TYPE_CHECKING, Annotated

import typer

from endcap.cli.assignments import parse_assignments
from endcap.cli.flags import Count, ShopFolder
from endcap.cli.output import AsJson, note, print_json, print_table
from endcap.errors import ConfigError

if TYPE_CHECKING:
    from endcap.training.preview import Change, Effect

rules = typer.Typer(help="Try a merchandising rule before it goes live.", no_args_is_help=True)

_MEASURES = {
    "hit_rate": ("Hit rate", ".1%"),
    "ndcg": ("NDCG", ".3f"),
    "revenue": ("Revenue of hits, per list", ",.2f"),
    "margin": ("Margin of hits, per list", ",.2f"),
    "margin_shown": ("Margin of what is shown", ".1%"),
    "coverage": ("Coverage", ".1%"),
}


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
    from endcap.shop.shop import Shop
    from endcap.training import preview as previewing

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
    for effect in found.effects:
        _show(effect)
    for text in found.notes:
        note(text)
    note(
        f"Replayed on {found.hidden}. Customers chose without seeing these lists, so a rule gets no credit for "
        "sales that it would cause."
    )


def _show(effect: "Effect") -> None:
    title = (
        f"{effect.placement}: {effect.touched:.1%} of {effect.cases:,} lists touched, "
        f"{effect.replaced:.1%} of places given to another product"
    )
    rows = [_row(name, change) for name, change in effect.changes.items()]
    print_table(title, ("", "Without", "With", "Change", "95% interval"), rows)
    if movers := [*effect.gainers, *effect.losers]:
        moves = [(each.item_id, each.title, f"{each.before:,}", f"{each.after:,}") for each in movers]
        print_table(None, ("Moved most", "Title", "Lists without", "Lists with"), moves)


def _row(measure: str, change: "Change") -> list[str]:
    label, form = _MEASURES[measure]
    before, after = (
        format(value, form) if isfinite(value) else "-" for value in (change.before, change.after)
    )
    mean, low, high = (format(value, f"+{form}") if isfinite(value) else "" for value in change.difference)
    return [label, before, after, mean, low and f"{low} to {high}"]
