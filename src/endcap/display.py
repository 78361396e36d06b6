"""Objects as sentences and tables, in a terminal and in a notebook. A shop's text is never markup."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from io import StringIO
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import rich.table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey these
_FIGURE = re.compile(r"([-+<\d.,%x ]|to|s$)*")


class Table(NamedTuple):
    title: str | None
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]


Block = str | Table


class Displayed:
    """Write `blocks`, and the object prints as text, and in a notebook as HTML. A dataclass needs `repr=False`."""

    __slots__ = ()

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def as_json_data(result: object) -> Any:
    """Turn dataclasses and named tuples into dicts, and whatever is not finite into None."""
    import orjson

    return orjson.loads(
        orjson.dumps(result, default=lambda each: each._asdict(), option=orjson.OPT_SERIALIZE_NUMPY)
    )


def printable(value: object) -> str:
    return "" if value is None else _CONTROL.sub(" ", str(value))


def grid(table: Table) -> "rich.table.Table":
    """Without the title. A long cell wraps, and is never cut."""
    import rich.box
    import rich.table
    from rich.text import Text

    drawn = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_header=any(table.headers), show_edge=False, pad_edge=False
    )
    for at, header in enumerate(table.headers):
        side = "right" if _holds_figures(table, at) else "left"
        drawn.add_column(Text(printable(header)), justify=side, overflow="fold")  # type: ignore[arg-type]
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    return drawn


def as_text(blocks: Iterable[Block]) -> str:
    from rich.console import Console

    text = StringIO()
    console = Console(file=text, width=160, color_system=None, force_jupyter=False)
    for block in blocks:
        if isinstance(block, str):
            print(printable(block), file=text)
        elif block.rows:
            print(f"\n{printable(block.title)}".rstrip(" \n"), file=text)
            console.print(grid(block))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()).strip("\n")


def as_html(blocks: Iterable[Block]) -> str:
    parts = [
        f'<p style="white-space: pre-wrap">{escape(block)}</p>' if isinstance(block, str) else _html(block)
        for block in blocks
    ]
    # A notebook would otherwise set "$5 off $20" as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html(table: Table) -> str:
    looks = [
        "" if _holds_figures(table, at) else ' style="text-align: left"' for at in range(len(table.headers))
    ]

    def line(tag: str, cells: Sequence[object]) -> str:
        pairs = zip(looks, cells, strict=False)
        return (
            f"<tr>{''.join(f'<{tag}{look}>{escape(printable(cell))}</{tag}>' for look, cell in pairs)}</tr>"
        )

    if not table.rows:
        return ""
    title = f"<h4>{escape(table.title)}</h4>" if table.title else ""
    head = f"<thead>{line('th', table.headers)}</thead>" if any(table.headers) else ""
    return f"{title}<table>{head}<tbody>{''.join(line('td', row) for row in table.rows)}</tbody></table>"


def _holds_figures(table: Table, column: int) -> bool:
    return all(_FIGURE.fullmatch(printable(row[column])) for row in table.rows if column < len(row))


def to_pandas(frame: "pl.DataFrame") -> "pd.DataFrame":
    """polars' own conversion needs pyarrow."""
    import pandas as pd

    converted = pd.DataFrame({column.name: column.to_numpy() for column in frame})
    for name, kind in frame.schema.items():
        if zone := getattr(kind, "time_zone", None):
            converted[name] = converted[name].dt.tz_localize("UTC").dt.tz_convert(zone)
    return converted
