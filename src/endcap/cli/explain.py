"""endcap explain"""

from typing import Annotated, Any

import typer

from endcap.cli.flags import (
    Anchor,
    Attribute,
    Cart,
    Context,
    Exclude,
    Filter,
    Items,
    Length,
    Market,
    Placement,
    Query,
    ShopFolder,
    User,
    Viewed,
    Visitor,
)
from endcap.cli.key_values import parse_facts
from endcap.cli.output import AsJson, print_json, print_table, say


def explain(
    folder: ShopFolder,
    item: Annotated[str, typer.Option(metavar="ID", help="The product to trace.")],
    placement: Placement = None,
    user: User = None,
    visitor: Visitor = None,
    anchor: Anchor = None,
    cart: Cart = None,
    viewed: Viewed = None,
    query: Query = None,
    items: Items = None,
    exclude: Exclude = None,
    filter: Filter = None,
    n: Length = None,
    market: Market = None,
    context: Context = None,
    attribute: Attribute = None,
    as_json: AsJson = False,
) -> None:
    """Trace one product through the stages of a list: why it was shown, or why it was not."""
    from endcap.shop.shop import Shop

    asked: dict[str, Any] = {
        "visitor": visitor,
        "item": anchor,
        "cart": cart,
        "viewed": viewed,
        "query": query,
    }
    shape: dict[str, Any] = {
        "placement": placement,
        "n": n,
        "exclude": exclude,
        "filter": filter,
        "items": items,
    }
    asked["market"] = market
    asked["context"] = parse_facts(context, "--context", "device=mobile")
    asked["attributes"] = parse_facts(attribute, "--attribute", "region=North")
    traced = Shop(folder).explain(item, user, **asked, **shape)
    if as_json:
        print_json(traced.to_dict())
        return
    for block in traced.blocks():
        say(block) if isinstance(block, str) else print_table(*block)
