"""Arguments and flags that several commands take."""

from datetime import UTC, datetime
from pathlib import Path
from time import time
from typing import Annotated

import typer

ShopFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A shop folder, as `train --out` wrote it.")]
Placement = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="home, discover, buy_again, similar, together, cart, trending, search, rank, recently_viewed, "
        "new_arrivals or the shop's own.",
    ),
]
Count = Annotated[int, typer.Option("--n", "-n", metavar="N", help="How many products a list holds.")]
Filter = Annotated[
    str | None, typer.Option(metavar="EXPR", help='Only products that meet this, as in "price < 20".')
]
Market = Annotated[
    str | None, typer.Option(metavar="NAME", help="A country, language or store of the catalogue.")
]
Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many cores to use; by default, all.")
]
Cluster = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="A Dask scheduler whose workers do the heavy work, as in tls://HOST:8786."
    ),
]
Staging = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A shared folder or s3:// address where workers find a large history."),
]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
Port = Annotated[
    int, typer.Option(min=0, max=65535, metavar="P", help="The port to listen on; 0 picks a free one.")
]
User = Annotated[str | None, typer.Option(metavar="ID", help="A customer's id or e-mail address.")]
Visitor = Annotated[str | None, typer.Option(metavar="ID", help="A visitor who is not signed in.")]
Anchor = Annotated[str | None, typer.Option(metavar="ID", help="The product being looked at.")]
Cart = Annotated[list[str] | None, typer.Option(metavar="ID", help="A product in the cart; repeat it.")]
Viewed = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="A product viewed in this visit; oldest first.")
]
Query = Annotated[str | None, typer.Option(metavar="TEXT", help="What the shopper searched for.")]
Items = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="A product to put in the shopper's order; repeat it.")
]
Length = Annotated[
    int | None, typer.Option("--n", "-n", metavar="N", help="How many products: 10, or all for rank.")
]
Context = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="A fact about the visit, such as device=mobile.")
]
Attribute = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="A fact about the shopper, such as region=North."),
]
Exclude = Annotated[list[str] | None, typer.Option(metavar="ID", help="A product to leave out.")]

HELD_BACK = 3  # the exit status when a new model fails its checks


def _seconds(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("Write a time as in 2026-03-01 or 2026-03-01T09:30+01:00.") from None
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not 0 < seconds <= time():
        raise typer.BadParameter("Give a time between 1970 and now. One with no zone is in UTC.")
    return seconds


AsOf = Annotated[
    float | None,
    typer.Option(
        metavar="TIME", parser=_seconds, help="When the export was made, if its files' times are wrong."
    ),
]
