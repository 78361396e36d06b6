"""endcap rollback"""

from typing import Annotated

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import note, say

UPDATES_PAUSED = "The service's automatic updates are paused until the next training, or `endcap update`."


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
    if Folder(folder).current().is_rolled_back:
        note(UPDATES_PAUSED)
    republish(Folder(folder))
