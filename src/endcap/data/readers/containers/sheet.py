"""Rows under headers, before anything is known of their meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from endcap.data.readers.containers.limits import COLUMNS
from endcap.data.readers.vocabulary import fold, is_known_header
from endcap.errors import DataError

ROW = "_row"  # the number by which a message names a row
HEADER_SEARCH_ROWS = 50


@dataclass
class Sheet:
    name: str
    headers: list[str]  # as written: blank and repeated ones too
    cells: pl.LazyFrame  # columns "0", "1" and so on, and ROW
    separator: str | None = None  # of a text file

    @staticmethod
    def of(
        name: str, frame: pl.DataFrame, headers: Sequence[str] | None = None, first_row: int = 1
    ) -> "Sheet":
        """A frame's rows, numbered from `first_row` unless it has a ROW column."""
        if ROW not in frame.columns:
            frame = frame.with_row_index(ROW, first_row)
        names = [each for each in frame.columns if each != ROW]
        cells = frame.rename({each: str(at) for at, each in enumerate(names)}).lazy()
        return Sheet(name, [each.strip() for each in headers or names], cells)

    def has(self, *headers: str) -> bool:
        return {fold(header) for header in headers} <= {fold(header) for header in self.headers}

    def load(
        self, columns: Mapping[str, int], shortcuts: Mapping[str, pl.Expr] | None = None
    ) -> pl.DataFrame:
        """The columns at these positions, under these names. `shortcuts` may type text as it is read."""
        return self._picked(columns).collect()

    def preview(self, columns: Mapping[str, int]) -> pl.DataFrame:
        """A few rows of text, from which to choose shortcuts; none where the cells have types already."""
        return pl.DataFrame()

    def _picked(self, columns: Mapping[str, int], *more: pl.Expr) -> pl.LazyFrame:
        return self.cells.select(*(pl.col(str(at)).alias(name) for name, at in columns.items()), ROW, *more)


def header_row(name: str, rows: Sequence[Sequence[str | None]], named: Sequence[str]) -> int:
    """Which of a table's first rows is its header, below any title, export details or row of group names."""
    told = {fold(header) for header in named}

    def merit(row: Sequence[str | None]) -> int:
        if len(row) > COLUMNS:
            raise DataError(f"{name} has more than {COLUMNS:,} columns, which is the limit. Export fewer.")
        cells = {cell for cell in row if cell and cell.strip()}
        return sum(is_known_header(cell) or fold(cell) in told for cell in cells)

    merits = [merit(row) for row in rows]
    if not any(cell and cell.strip() for row in rows for cell in row):
        raise DataError(f"{name} is empty. Export it again.")
    if max(merits) >= 2:
        return merits.index(max(merits))
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    return next(at for at, count in enumerate(filled) if 2 * count > max(filled))
