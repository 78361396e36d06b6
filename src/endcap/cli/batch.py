"""endcap batch"""

from pathlib import Path
from typing import Annotated

import typer

from endcap.cli.flags import Cluster, Count, Filter, Placement, ShopFolder, Threads
from endcap.cli.output import note


def batch(
    folder: ShopFolder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .parquet, .csv or .jsonl.")],
    requests: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="request_id and any of user_id, item_id, cart, viewed and query."),
    ] = None,
    placement: Placement = None,
    n: Count = 10,
    filter: Filter = None,
    wide: Annotated[bool, typer.Option("--wide", help="One row a request, with the top N across.")] = False,
    threads: Threads = None,
    cluster: Cluster = None,
) -> None:
    """Write many lists to a file.

    With no requests it lists every customer or, for similar and cart, every product.
    """
    from endcap.compute import limit_threads, on_cluster
    from endcap.shop.shop import Shop

    with limit_threads(threads), on_cluster(cluster):
        shop = Shop(folder)
        done = shop.write_batch(out, requests, placement=placement, n=n, filter=filter, wide=wide)
    note(f"Wrote the lists of {done.requests.height:,} requests to {out}.")
    if done.cold_users:
        note(f"{done.cold_users:,} of them name a customer that the shop does not know.")
    if done.empty:
        note(f"{done.empty:,} of them have no eligible product" + ("." if wide else ", and so no rows."))
    for text in (*done.notes, *shop.engine.doubts()):
        note(text)
