"""endcap batch"""

from pathlib import Path
from typing import Annotated

import typer

from endcap.cli.flags import Cluster, Count, Filter, Market, Placement, ShopFolder, Staging, Threads
from endcap.cli.key_values import split_pairs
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
    market: Market = None,
    wide: Annotated[bool, typer.Option("--wide", help="One row a request, with the top N across.")] = False,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to pass through; repeat it.")
    ] = None,
    mailing: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add reasons and ids, and log the lists under this name."),
    ] = None,
    due_within: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Remind only of the products that fall due by then.")
    ] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For every request, such as language=fr.")
    ] = None,
    threads: Threads = None,
    cluster: Cluster = None,
    staging: Staging = None,
) -> None:
    """Write many lists to a file.

    With no requests it lists every customer or, for similar and cart, every product.
    """
    from endcap.compute import limit_threads, on_cluster
    from endcap.shop.shop import Shop

    with limit_threads(threads), on_cluster(cluster, staging=staging), Shop(folder) as shop:
        done = shop.write_batch(
            out,
            requests,
            placement=placement,
            n=n,
            filter=filter,
            market=market,
            context=split_pairs(context, "--context", "language=fr") or None,
            wide=wide,
            keep=keep or (),
            mailing=mailing,
            due_within=due_within,
        )
        doubts = shop.engine.doubts()
    note(f"Wrote the lists of {done.requests.height:,} requests to {out}.")
    if done.cold_users:
        note(f"{done.cold_users:,} of them name a customer that the shop does not know.")
    held_out, none_due = (done.mailing.held_out, done.mailing.none_due) if done.mailing else (0, 0)
    left_out = {
        "have been held out by an experiment": held_out,
        "have nothing that falls due by then": none_due,
        "have no eligible product": done.empty - held_out - none_due,
    }
    for why, count in left_out.items():
        if count:
            note(f"{count:,} of them {why}" + ("." if wide and not mailing else ", and so no rows."))
    if mailing:
        note(f"Logged as the mailing {mailing!r}. `endcap metrics --by mailing` shows what follows from it.")
    for text in (*done.notes, *doubts):
        note(text)
