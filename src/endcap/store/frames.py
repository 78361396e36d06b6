"""A log's rows as polars frames. The database writes each column as JSON, and polars reads that.

A driver would make a Python object of every value, and take the interpreter's lock from requests at every row.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import polars as pl
import sqlalchemy as sa

ROWS_PER_FRAME = 5000
_TYPES: dict[type, Any] = {int: pl.Int64, float: pl.Float64, str: pl.String, bool: pl.Boolean}


def frames(
    connection: sa.Connection, table: sa.Table, names: Sequence[str], conditions: Sequence[Any]
) -> Iterator[pl.DataFrame]:
    """At least one, in the order of positions."""
    position = table.c.position
    later: list[Any] = []
    types = {name: _TYPES[table.c[name].type.python_type] for name in names}
    while True:
        rows = sa.select(table).where(*conditions, *later).order_by(position).limit(ROWS_PER_FRAME)
        arrays = [_array(connection.dialect.name, name, kind) for name, kind in types.items()]
        query = sa.select(sa.func.count(), sa.literal_column("max(position)"), *arrays)
        count, last, *texts = connection.execute(query.select_from(rows.subquery())).one()
        if not count:
            yield pl.DataFrame(schema=types)
            return
        written = pl.DataFrame([[text] for text in texts], dict.fromkeys(names, pl.String), orient="col")
        yield written.select(_parsed(name, kind) for name, kind in types.items())
        if count < ROWS_PER_FRAME:
            return
        later = [position > last]


@lru_cache(256)
def _array(dialect: str, name: str, kind: Any) -> Any:
    """A float goes as text, since SQLite's JSON would round it."""
    value = f'CAST("{name}" AS INTEGER)' if kind == pl.Boolean else f'"{name}"'
    if dialect == "sqlite":
        return sa.literal_column(f"json_group_array({f'quote({value})' if kind == pl.Float64 else value})")
    return sa.literal_column(f"json_agg({value}{'::text' if kind == pl.Float64 else ''})::text")


@lru_cache(256)
def _parsed(name: str, kind: Any) -> pl.Expr:
    written = pl.List(pl.Int64 if kind in (pl.Int64, pl.Boolean) else pl.String)
    return pl.col(name).str.json_decode(written).explode().cast(kind, strict=False)  # SQLite quotes NULL too
