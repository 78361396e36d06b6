"""The arguments and flags of every command that reads an export."""

from typing import Annotated, Any

import typer

from endcap.cli.flags import flag_group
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


def _read_options(given: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if value}
    if "column" in options:
        options["columns"] = split_pairs(options.pop("column"), "--column", "item_id=Ref")
    if "code" in options:
        options["codes"] = split_pairs(options.pop("code"), "--code", "status:3=cancelled")
    return options


reads_files = flag_group("reading", _FLAGS, _read_options)
