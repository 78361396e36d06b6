"""endcap metrics"""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import AsJson, note, print_json, print_table, say
from endcap.errors import ConfigError

_GROUPINGS = ("placement", "model", "version", "rule", "mailing", "day")
_COLUMNS = (
    *("lists", "click_through_rate", "add_to_cart_rate", "conversion_rate"),
    *("attributed_revenue", "order_value", "return_rate", "shown_share"),
)


def metrics(
    folder: ShopFolder,
    days: Annotated[int, typer.Option(metavar="N", help="How many days, in UTC, today included.")] = 30,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="placement, model, version, rule, mailing or day; repeat it."),
    ] = None,
    window: Annotated[float, typer.Option(metavar="DAYS", help="How long a list can earn credit.")] = 7.0,
    attribution: Annotated[
        str, typer.Option(metavar="click|view", help="Credit a list that was clicked, or one that was shown.")
    ] = "click",
    traffic: Annotated[str, typer.Option(metavar="all|real|simulated", help="Which traffic counts.")] = "all",
    as_json: AsJson = False,
) -> None:
    """What the shop sold, and how much of it followed a recommendation."""
    from endcap.experiments.reporting.labels import LABELS, shown
    from endcap.shop.shop import Shop

    if unknown := [name for name in by or () if name not in _GROUPINGS]:
        raise ConfigError(f"--by takes {', '.join(_GROUPINGS)}, not {unknown[0]!r}.")
    with Shop(folder) as shop:
        report = shop.metrics(days, window_days=window, attribution=attribution, traffic=traffic)
    if as_json:
        print_json(report)
        return

    def cells(row: dict[str, Any], keys: Sequence[str]) -> list[str]:
        return [shown(key, row[key]) if key in row else "" for key in keys]

    if not report["empty"]:
        keys, marked = list(LABELS), " (simulated)" * report["simulated"]
        columns = (
            [LABELS[key][0] for key in keys],
            cells(report["shop"], keys),
            cells(report["recommendations"], keys),
        )
        headers = "", "Whole shop (rates per visitor)", "Recommendations (rates per list)"
        print_table(f"The last {days} days{marked}", headers, zip(*columns, strict=True))
        for name in by or ("placement", "model", "rule", "mailing"):
            if rows := [
                [row.get("name", row.get("day")), *cells(row, _COLUMNS)] for row in report[f"by_{name}"]
            ]:
                print_table(f"By {name}{marked}", ["", *(LABELS[key][0] for key in _COLUMNS)], rows)
    for each in report["incremental"]:
        say(each["sentence"])
    for text in report["notes"]:
        note(text)
