"""endcap explain"""

from typing import Annotated

import typer

from endcap.cli.flags import Anchor, ShopFolder, User
from endcap.cli.output import AsJson, print_json, print_table, say
from endcap.cli.request import RequestOptions, asks_for_a_list


@asks_for_a_list
def explain(
    folder: ShopFolder,
    item: Annotated[str, typer.Option(metavar="ID", help="The product to trace.")],
    *,
    user: User = None,
    anchor: Anchor = None,
    request: RequestOptions,
    as_json: AsJson = False,
) -> None:
    """Trace one product through the stages of a list: why it was shown, or why it was not."""
    from endcap.shop.shop import Shop

    request["item"] = anchor
    traced = Shop(folder).explain(item, user, **request)
    if as_json:
        print_json(traced.to_dict())
        return
    for block in traced.blocks():
        say(block) if isinstance(block, str) else print_table(*block)
