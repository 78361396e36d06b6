"""Rows of a sheet that are no data: blank ones, a repeated header, the totals."""

import polars as pl

from endcap.data.long_tables import piecewise
from endcap.data.tables import Reading
from endcap.readers.containers.sheet import ROW

_TOTAL = r"(?i)^\s*((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|gesamtsumme|totaal|totale)\s*:?\s*$"
_FIGURE_COLUMNS = ("timestamp", "quantity", "price", "line_total", "stock")
_FIGURE = r"^[^\p{L}]*([A-Z]{3})?[^\p{L}]*$"


def data_rows(rows: pl.DataFrame, reading: Reading, key: str) -> pl.DataFrame:
    """`key` is a column in which no real value is the header itself."""
    names = [name for name in rows.columns if name != ROW]
    if rows[key].dtype == pl.String and key in reading.columns:
        repeats = [
            pl.col(n) == reading.columns[n]
            for n in names
            if n in reading.columns and rows[n].dtype == pl.String
        ]
        if (rows[key] == reading.columns[key]).any():
            rows = reading.without(rows, pl.all_horizontal(repeats), "the header again")
    if all(rows[name].has_nulls() or rows[name].dtype == pl.String for name in names):
        rows = reading.without(rows, piecewise(rows, lambda piece: _blank(piece, names, key)), "blank")
    if rows.height > 1 and _explains_columns(rows.head(2)):
        reading.count("notes under the header", 1)
        rows = rows.slice(1)
    if rows.height > 1 and _is_totals(rows.tail(1).select(names)):
        reading.count("totals", 1)
        return rows.head(-1)
    return rows


def _blank(rows: pl.DataFrame, names: list[str], key: str) -> pl.Series:
    def empty(name: str) -> pl.Expr:
        if rows[name].dtype == pl.String:
            return pl.col(name).is_null() | (pl.col(name).str.strip_chars() == "")
        return pl.col(name).is_null()

    maybe = rows[key].is_null() | (rows[key] < "!") if rows[key].dtype == pl.String else rows[key].is_null()
    if not maybe.any():
        return maybe
    return maybe.scatter(
        maybe.arg_true(), rows.filter(maybe).select(pl.all_horizontal(map(empty, names))).to_series()
    )


def _explains_columns(top: pl.DataFrame) -> bool:
    """Whether the first row has sentences in two or more columns where the next has figures."""
    names = [name for name in _FIGURE_COLUMNS if top.schema.get(name) == pl.String]
    explained = (
        top[name].str.contains(r"^\D+ \D+$")[0] and top[name].str.contains(r"\d")[1] for name in names
    )
    return sum(map(bool, explained)) >= 2


def _is_totals(row: pl.DataFrame) -> bool:
    """A label such as "Total", and otherwise figures and at least one gap."""
    cells = pl.Series([None if cell is None else str(cell).strip() for cell in row.row(0)], dtype=pl.String)
    filled = cells.filter(cells != "")
    label = filled.str.contains(_TOTAL)
    return label.any() and (label | filled.str.contains(_FIGURE)).all() and len(filled) < len(cells)
