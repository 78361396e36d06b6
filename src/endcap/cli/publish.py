"""endcap publish"""

from typing import Annotated

import typer

from endcap.cli.flags import Count, ShopFolder
from endcap.cli.output import note, print_table


def publish(
    folder: ShopFolder,
    placement: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="By default those that are not live, or else home and similar."),
    ] = None,
    n: Count = 20,
) -> None:
    """Write lists, pools and item vectors to Redis.

    ENDCAP_REDIS_URL names the server. From then on, each retraining publishes again.
    """
    from endcap.shop.redis import publishing

    meta = publishing.publish(folder, placement or (), n)
    rows = [(name, f"{count:,}") for name, count in meta["hashes"].items()]
    print_table(f"Published {meta['version']}", ("Hash", "Fields"), rows)
    note(f"Readers start from the key {meta['prefix']}:current.")
