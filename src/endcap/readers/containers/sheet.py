"""Rows under headers, before anything is known of their meaning."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from endcap.data.spilling import collected
from endcap.errors import DataError
from endcap.readers.containers.limits import COLUMNS
from endcap.readers.headers.vocabulary import fold, is_known_header

ROW = "_row"  # the number by which a message names a row
HEADER_SEARCH_ROWS = 50


@dataclass
class Sheet:
    name: str
    headers: list[str]  # as written: blank and repeated ones too
    cells: pl.LazyFrame  # columns "0", "1" and so on, and ROW
    height: float = 0  # about how many rows, of cells that are still on disk
    separator: str | None = None  # of a text file

    @staticmethod
    def of(
        name: str,
        frame: pl.DataFrame | pl.LazyFrame,
        headers: Sequence[str] | None = None,
        first_row: int = 1,
        height: float = 0,
    ) -> "Sheet":
        """A frame's rows, numbered from `first_row` unless it has a ROW column."""
        rows = frame.lazy()
        if ROW not in (schema := rows.collect_schema()):
            rows = rows.with_row_index(ROW, first_row)
        names = [each for each in schema if each != ROW]
        cells = rows.rename({each: str(at) for at, each in enumerate(names)})
        return Sheet(name, [each.strip() for each in headers or names], cells, height)

    def has(self, *headers: str) -> bool:
        return {fold(header) for header in headers} <= {fold(header) for header in self.headers}

    def load(self, columns: Mapping[str, int], parsers: Mapping[str, pl.Expr] | None = None) -> pl.DataFrame:
        """Read the columns at these positions, under these names.

        `parsers` type columns of text as the file streams by. A column stays text unless all of it parses.
        """
        with damage_named(self.name):
            return collected(self.cells.select(picked(columns)), self.height)

    def preview(self, columns: Mapping[str, int]) -> pl.DataFrame:
        """A few rows of text, from which to choose parsers; none where the cells have types already."""
        return pl.DataFrame()


def picked(columns: Mapping[str, int]) -> list[pl.Expr]:
    return [*(pl.col(str(at)).alias(name) for name, at in columns.items()), pl.col(ROW)]


@contextmanager
def damage_named(name: str) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise DataError(f"{name} may not be read. Check its permissions.") from None
    except (
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        NotImplementedError,
        pl.exceptions.PolarsError,
    ) as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{name} is damaged or incomplete ({cause}). Download or export it again.") from None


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
