"""The arguments and flags of every command that reads an export."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from endcap.cli.key_values import split_pairs

_EVENTS = typer.Argument(
    metavar="EVENTS...", help="Orders or events: files, folders, s3:// or a database URL."
)
Events = Annotated[list[str], _EVENTS]
OptionalEvents = Annotated[list[str] | None, _EVENTS]
Items = Annotated[str | None, typer.Option(metavar="FILE", help="The product list.")]
Users = Annotated[str | None, typer.Option(metavar="FILE", help="The customer list.")]


def _text(metavar: str, help: str) -> Any:
    return Annotated[str | None, typer.Option(metavar=metavar, help=help)]


# Named as the fields of `ReadOptions`.
_FLAGS = {
    "column": Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=HEADER", help="Name a column that is not recognised, as in item_id=Ref."),
    ],
    "code": Annotated[
        list[str] | None,
        typer.Option(metavar="NAME:CODE=WORD", help="Say what a code means, as in status:3=cancelled."),
    ],
    "date_order": _text("dmy|mdy", "For dates that could be read either way."),
    "timezone": _text("ZONE", "Of times that name none, as in Europe/Paris."),
    "decimal": _text(".|,", "The decimal mark, for numbers that could be read either way."),
    "encoding": _text("NAME", "For text that is not UTF-8, UTF-16 or Windows-1252."),
    "overlap": _text("same|new", "Whether undated rows that equal an earlier export's are the same events."),
    "sql": _text("QUERY", "Selects the events from a database, where its tables are not recognised."),
    "items_sql": _text("QUERY", "Selects the products from a database."),
    "users_sql": _text("QUERY", "Selects the customers from a database."),
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reading flags to a command, which gets those that were given as its `reading` argument."""

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {name: value for name in _FLAGS if (value := arguments.pop(name))}
        if "column" in given:
            given["columns"] = split_pairs(given.pop("column"), "--column", "item_id=Ref")
        if "code" in given:
            given["codes"] = split_pairs(given.pop("code"), "--code", "status:3=cancelled")
        command(**arguments, reading=given)

    signature = inspect.signature(command)
    parameters = [each for each in signature.parameters.values() if each.name != "reading"]
    for name, flag in _FLAGS.items():
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        )
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags
