"""endcap searches"""

from typing import Annotated

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import AsJson, print_json, print_table, say


def searches(
    folder: ShopFolder,
    days: Annotated[int, typer.Option(metavar="N", help="Counted back from the latest search.")] = 30,
    n: Annotated[int, typer.Option("--n", metavar="N", help="The most rows in each list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """What shoppers searched for, which searches failed, and the synonyms that would help."""
    from endcap.shop.shop import Shop

    with Shop(folder) as shop:
        report = shop.searches(days=days, n=n)
    if as_json:
        print_json(report.model_dump(mode="json"))
        return
    if report.until is None:
        say("No search has been logged. Send each one as a `search` event with its `query`.")
        return
    say(f"{report.searches:,} searches in the {days} days to {report.until:%Y-%m-%d}.\n")
    lists = {"Commonest": report.commonest, "No result": report.no_result, "No click": report.no_click}
    for title, rows in lists.items():
        if cells := [(row.query, row.searches, row.people, row.clicked, row.results) for row in rows]:
            print_table(title, ("Query", "Searches", "People", "Clicked", "Results today"), cells)
    if suggested := [(*each.words, *each.finds, each.because) for each in report.suggestions]:
        print_table("Suggested synonyms", ("Typed", "Should also find", "Because"), suggested)
        say(f"Add one with `endcap synonyms add {folder} TYPED --finds WORDS`.")
