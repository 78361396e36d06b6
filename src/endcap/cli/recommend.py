"""endcap recommend"""

from typing import TYPE_CHECKING, Annotated

import typer

from endcap.cli.flags import Anchor, ShopFolder, User
from endcap.cli.output import AsJson, note, print_json, print_table
from endcap.cli.request import RequestOptions, asks_for_a_list

if TYPE_CHECKING:
    from endcap.engine.requests import Recommendations


@asks_for_a_list
def recommend(
    folder: ShopFolder,
    *,
    user: User = None,
    item: Anchor = None,
    request: RequestOptions,
    field: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A product column to show, such as price.")
    ] = None,
    facet: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to count, in a listing or a search.")
    ] = None,
    group_by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="List the shopper's top values of it, such as brands."),
    ] = None,
    cursor: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The next_cursor that --json gave, for the next page.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print one list, with a reason for each product.

    With no placement named, a query means search, items rank, a cart cart, an item similar,
    and anything else home.
    """
    from endcap.shop.shop import Shop

    shop = Shop(folder)
    for doubt in shop.engine.doubts():
        note(doubt)
    request |= {"item": item, "cursor": cursor}
    request |= {"fields": field or (), "facets": facet or (), "group_by": group_by}
    if as_json:
        print_json(shop.respond(user, **request))
    else:
        show_list(shop.recommend(user, **request))


def show_list(answer: "Recommendations", title: str | None = None) -> None:
    extras = [
        ({} if item.group is None else {"group": item.group}) | dict(item.fields or {}) for item in answer
    ]
    rows = [
        (rank, item.item_id, item.title + " (sponsored)" * item.sponsored, *extra.values(), item.reason.text)
        for rank, (item, extra) in enumerate(zip(answer, extras, strict=True), 1)
    ]
    label = (title or answer.placement) + (" (fallback)" if answer.fallback else "")
    if answer.total is not None:
        label += f": {len(answer):,} of {answer.total:,}"
    print_table(label, ("#", "Item", "Title", *(extras[0] if extras else ()), "Why"), rows)
    for column, counts in (answer.facets or {}).items():
        print_table(column, ("Value", "Products"), list(counts.items()))
    for each in answer.dropped or ():
        note(f"Left out {each.item_id}: {each.reason}.")
    for text in answer.notes:
        note(text)
