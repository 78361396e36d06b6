"""Rows of one table, completed with what another says of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from endcap.data.long_tables import piecewise
from endcap.data.numbering import first_positions
from endcap.data.tables import Doubt, JoinSummary, Reading
from endcap.errors import DataError, Remedy
from endcap.readers.containers.sheet import ROW
from endcap.readers.values.cells import CellParser

KEY = "_key"


@dataclass(frozen=True)
class Join:
    """What another table adds to a table's rows.

    Attributes:
        table: The other table's name.
        on: The positions of the columns that hold the key, in the table that is added to.
        columns: The headers that the other table gives, by endcap's names.
        rows: Reads the other table: KEY and those columns, and how it was understood.
        otherwise: What becomes of rows that do not find their key, if the user should be told.
        is_required: Whether the rows are of no use without it, as lines are without their orders.
        adds_rows: Whether the other table's rows are appended, as variants are, and not looked up.
    """

    table: str
    on: tuple[int, ...]
    columns: Mapping[str, str]
    rows: Callable[[], tuple[pl.DataFrame, Reading]]
    otherwise: str = ""
    is_required: bool = False
    adds_rows: bool = False

    @property
    def key_columns(self) -> dict[str, int]:
        return {f"{KEY} {at}": at for at in self.on}


def key_of(cells: CellParser, rows: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    parts = [cells.ids(rows, name) for name in names]
    if len(parts) > 1:
        return piecewise(
            pl.DataFrame(parts), lambda piece: piece.select(pl.concat_str("*", separator="\0")).to_series()
        )
    return parts[0]


def joined(cells: CellParser, rows: pl.DataFrame, join: Join, headers: Sequence[str]) -> pl.DataFrame:
    """`rows` hold `join.key_columns`, and `headers` are their table's."""
    other, its_reading = join.rows()
    keys = key_of(cells, rows, list(join.key_columns))
    positions, has_repeats = first_positions(other[KEY], keys)
    matched = int(np.count_nonzero(positions >= 0))
    on = " and ".join(headers[at] for at in join.on)
    summary = JoinSummary(join.table, on, dict(join.columns), matched, keys.count(), its_reading.saved_at)
    _report(cells.reading, its_reading, summary)
    if join.is_required and summary.rows and not matched:
        raise no_join(cells.reading.name, on, keys, join.table, other[KEY])
    if join.otherwise and matched < summary.rows:
        missing = (
            f"{summary.rows - matched:,} of {summary.rows:,} rows have a {on!r} that is not in {join.table}"
        )
        cells.reading.doubts.append(Doubt(f"{missing}, so {join.otherwise}."))
    if join.is_required and has_repeats and other.drop(ROW).n_unique() > other[KEY].n_unique():
        cells.reading.doubts.append(
            Doubt(f"{join.table} has differing rows for one {on!r}. Only one is used.")
        )
    if join.adds_rows:
        return pl.concat([rows, other.drop(KEY)], how="diagonal_relaxed")
    found = pl.Series("position", positions).replace(-1, None)
    places = pl.DataFrame([keys.alias(KEY), found])  # beside the keys, so that its pieces are theirs

    def looked_up(name: str) -> pl.Series:
        return piecewise(places, lambda piece: other[name].gather(piece["position"]))

    return rows.with_columns(looked_up(name) for name in other.columns if name not in (KEY, ROW))


def _report(reading: Reading, other: Reading, summary: JoinSummary) -> None:
    reading.joins += [summary, *other.joins]
    reading.doubts += other.doubts
    reading.named |= other.named
    reading.date_order = reading.date_order or other.date_order
    for name in summary.columns:
        reading.columns.pop(name, None)


def no_join(name: str, header: str, keys: pl.Series, other: str, other_keys: pl.Series) -> DataError:
    ours, theirs = (next(iter(each.head(100).drop_nulls()), "") for each in (keys, other_keys))
    return DataError(
        f"{name} does not join {other}: its {header!r} holds ids such as {ours!r}, and the other such as {theirs!r}. "
        "Export both for the same period.",
        Remedy("Or name the column that they share", "columns", ("HEADER",), "order_id"),
    )
