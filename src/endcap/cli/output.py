"""Results go to standard output and notes to standard error. A shop's text is never markup."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from endcap.cli.activity import pause

if TYPE_CHECKING:
    from rich.console import Console

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey these
_FIGURE = re.compile(r"[-+\d.,%x ]*")
_PIPED_WIDTH = 200


def _plain(value: object) -> str:
    return "" if value is None else _CONTROL.sub(" ", str(value))


def _console(stderr: bool) -> "Console":
    from rich.console import Console

    pause()
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(text: str = "") -> None:
    pause()
    typer.echo(_plain(text))


def note(text: str) -> None:
    pause()
    typer.echo(_plain(text), err=True)


def print_json(value: Any) -> None:
    say(json.dumps(value, indent=2, default=str))


def print_table(
    title: str | None, headers: Sequence[str], rows: Iterable[Sequence[object]], stderr: bool = False
) -> None:
    """Columns of figures are aligned to the right. A long cell wraps, and is never cut."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    cells = [[_plain(cell) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_header=any(headers), show_edge=False, pad_edge=False)
    for at, header in enumerate(headers):
        figures = all(_FIGURE.fullmatch(row[at]) for row in cells if at < len(row))
        table.add_column(Text(_plain(header)), justify="right" if figures else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    console = _console(stderr)
    if title:
        console.print(Text(_plain(title), style="bold"))
    console.print(table)
    console.print()
