"""Arguments and flags that several commands take."""

import inspect
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from time import time
from typing import Annotated, Any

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


Command = Callable[..., None]


def flag_group(
    argument: str, flags: Mapping[str, Any], parse: Callable[[dict[str, Any]], object]
) -> Callable[[Command], Command]:
    """Return a decorator that shows `flags` in the place of a command's keyword `argument`.

    The command gets what `parse` makes of those that were given.
    """
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in flags.items()
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**arguments: Any) -> None:
            given = {name: value for name in flags if (value := arguments.pop(name)) is not None}
            command(**arguments, **{argument: parse(given)})

        signature = inspect.signature(command)
        parameters = list(signature.parameters.values())
        at = list(signature.parameters).index(argument)
        parameters[at : at + 1] = added
        with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate
