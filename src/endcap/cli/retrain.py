"""endcap retrain"""

from typing import Annotated

import typer

from endcap.cli.flags import HELD_BACK, Cluster, ShopFolder, Staging, Threads
from endcap.cli.output import note, say


def retrain(
    folder: ShopFolder,
    force: Annotated[bool, typer.Option("--force", help="Switch to the new model unchecked.")] = False,
    threads: Threads = None,
    cluster: Cluster = None,
    staging: Staging = None,
    unless_since: Annotated[float | None, typer.Option(hidden=True)] = None,
) -> None:
    """Train again on the imported history and the live events.

    A running server picks the new model up. One that looks broken or worse is held back, with exit status 3.
    """
    from endcap.compute import on_cluster
    from endcap.shop.lifecycle import retraining

    with on_cluster(cluster, staging=staging):
        outcome = retraining.retrain(folder, force=force, threads=threads, unless_since=unless_since)
    say(
        {
            "switched": f"Switched to {outcome.version}.",
            "held back": f"The new model was held back, and {outcome.version} goes on serving.",
            "skipped": "Another process has retrained already.",
        }[outcome.state]
    )
    for reason in outcome.reasons:
        note(reason)
    if outcome.state == "held back":
        note("If that is as it should be, run this again with --force.")
        raise typer.Exit(HELD_BACK)
