"""endcap recommend"""

from typing import TYPE_CHECKING

from endcap.cli.flags import (
    Anchor,
    Cart,
    Count,
    Exclude,
    Filter,
    Placement,
    Query,
    ShopFolder,
    User,
    Viewed,
    Visitor,
)
from endcap.cli.output import AsJson, note, print_json, print_table

if TYPE_CHECKING:
    from endcap.engine.requests import Recommendations


def recommend(
    folder: ShopFolder,
    placement: Placement = None,
    user: User = None,
    visitor: Visitor = None,
    item: Anchor = None,
    cart: Cart = None,
    viewed: Viewed = None,
    query: Query = None,
    exclude: Exclude = None,
    filter: Filter = None,
    n: Count = 10,
    as_json: AsJson = False,
) -> None:
    """Print one list, with a reason for each product.

    With no placement named, a query means search, a cart cart, an item similar, and anything else home.
    """
    from endcap.shop.shop import Shop

    shop = Shop(folder)
    for doubt in shop.engine.doubts():
        note(doubt)
    asked = {"visitor": visitor, "item": item, "cart": cart, "viewed": viewed, "query": query}
    shape = {"placement": placement, "n": n, "exclude": exclude, "filter": filter}
    if as_json:
        print_json(shop.respond(user, **asked, **shape))
    else:
        show_list(shop.recommend(user, **asked, **shape))


def show_list(answer: "Recommendations", title: str | None = None) -> None:
    rows = [
        (rank, item.item_id, item.title + (" (sponsored)" if item.sponsored else ""), item.reason.text)
        for rank, item in enumerate(answer, 1)
    ]
    label = (title or answer.placement) + (" (fallback)" if answer.fallback else "")
    print_table(label, ("#", "Item", "Title", "Why"), rows)
    for text in answer.notes:
        note(text)
