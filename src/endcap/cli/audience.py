"""endcap audience"""

from pathlib import Path
from typing import Annotated

import typer

from endcap.cli.flags import Cluster, ShopFolder, Staging
from endcap.cli.output import note


def audience(
    folder: ShopFolder,
    item: Annotated[
        list[str], typer.Option(metavar="ID", help="A product or variant; repeat it for several.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .parquet, .csv or .jsonl.")],
    n: Annotated[int, typer.Option("--n", metavar="N", help="The most customers to list.")] = 1000,
    include_buyers: Annotated[
        bool, typer.Option("--include-buyers", help="Also list those who have bought one of the products.")
    ] = False,
    among: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Choose only from this mailing list's `user_id`.")
    ] = None,
    placement: Annotated[str, typer.Option(metavar="NAME", help="The list whose rules apply.")] = "home",
    cluster: Cluster = None,
    staging: Staging = None,
) -> None:
    """Write the customers most likely to buy a product to a file, best first."""
    from endcap.compute import on_cluster
    from endcap.shop.audience import Audience
    from endcap.shop.batch_files import checked_path, write_lists
    from endcap.shop.shop import Shop

    checked_path(out)
    with on_cluster(cluster, staging=staging), Shop(folder) as shop:
        found = Audience(shop.live, item, n, include_buyers=include_buyers, among=among, placement=placement)
    write_lists([found.customers], out)
    note(f"Wrote {found.customers.height:,} customers to {out}.")
    for text in found.notes:
        note(text)
