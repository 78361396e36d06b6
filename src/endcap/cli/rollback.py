"""endcap rollback"""

from typing import Annotated

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import say


def rollback(
    folder: ShopFolder,
    to: Annotated[str | None, typer.Option(metavar="VERSION", help="One of `endcap versions`.")] = None,
) -> None:
    """Go back to the model that served before.

    Events, stock, prices, rules and erasures stay as they are now.
    """
    from endcap.shop.lifecycle.rollback import rollback
    from endcap.shop.redis.publishing import republish
    from endcap.store.folder import Folder

    say(f"Switched to {rollback(folder, to)}.")
    republish(Folder(folder))
