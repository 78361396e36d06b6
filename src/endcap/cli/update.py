"""endcap update"""

from typing import Any

from endcap.cli.flags import AsOf, Cluster, ShopFolder, Staging, Threads
from endcap.cli.output import say
from endcap.cli.reading import Items, OptionalEvents, Users, reads_files


@reads_files
def update(
    folder: ShopFolder,
    events: OptionalEvents = None,
    *,
    items: Items = None,
    users: Users = None,
    as_of: AsOf = None,
    threads: Threads = None,
    cluster: Cluster = None,
    staging: Staging = None,
    reading: dict[str, Any],
) -> None:
    """Fold live events, and a newer export if given, into the serving model.

    Much quicker than `retrain`, since nothing is chosen, tuned or tested again.
    """
    from endcap.compute import on_cluster
    from endcap.shop import updating

    with on_cluster(cluster, staging=staging):
        done = updating.update(
            folder, events or None, items, users, reading=reading, as_of=as_of, threads=threads
        )
    if done.imported:
        say(done.imported.describe())
    if done.recounted:
        say(f"The whole history was counted again, since {done.recounted}.")
    say(
        f"Switched to {done.version}: {done.events:+,} events, {done.customers:+,} customers, "
        f"{done.products:+,} products."
    )
