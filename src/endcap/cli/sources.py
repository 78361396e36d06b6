"""endcap sources"""

import json
from datetime import datetime
from typing import Annotated

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import note, print_table, say

sources = typer.Typer(no_args_is_help=True, help="See where browsers' events come from, and drop a burst.")

Hours = Annotated[float, typer.Option(help="How far back to go.")]


@sources.command("list")
def list_sources(
    folder: ShopFolder,
    hours: Hours = 24,
    n: Annotated[int, typer.Option("--n", min=1, help="How many of each to show.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """The networks that have sent the most events with the public key, and the products that got the most."""
    from endcap.shop.shop import Shop

    with Shop(folder) as shop:
        report = shop.sources.report(hours, n)
    if as_json:
        say(json.dumps(report, indent=1))
        return
    if not report["events"]:
        say(f"Browsers have sent no events in the last {hours:g} hours.")
        return
    by_source = [
        [
            each["source"],
            *_figures(each),
            each["top_item"] or "",
            "no: a crowd" if each["is_crowd"] else "yes",
        ]
        for each in report["sources"]
    ]
    by_product = [[each["item_id"], *_figures(each), f"{each['sources']:,}"] for each in report["products"]]
    shared = ("Events", "Visitors", "From", "To")
    print_table("Sources", ("Source", *shared, "Top product", "Counts"), by_source)
    print_table("Products", ("Product", *shared, "Sources"), by_product)
    for warning in report["warnings"]:
        note(warning)


@sources.command()
def drop(
    folder: ShopFolder,
    source: Annotated[
        list[str] | None, typer.Option(help="A source, as `list` shows it. Repeat for more.")
    ] = None,
    item: Annotated[list[str] | None, typer.Option(help="A product's id. Repeat for more.")] = None,
    hours: Hours = 24,
) -> None:
    """Delete for good what browsers sent from these sources, about these products, or both."""
    from endcap.shop.shop import Shop

    with Shop(folder) as shop:
        dropped = shop.sources.drop(source or (), item or (), hours)
    if dropped:
        say(f"Dropped {dropped:,} events. If a training has seen them, run `endcap retrain {folder}`.")
    else:
        say(
            f"Browsers sent nothing like that in the last {hours:g} hours. Check the names, or raise --hours."
        )


def _figures(row: dict[str, float]) -> list[str]:
    times = [f"{datetime.fromtimestamp(row[name]):%m-%d %H:%M}" for name in ("first_at", "last_at")]
    return [f"{row['events']:,}", f"{row['visitors']:,}", *times]
