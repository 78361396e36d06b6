"""Rows under headers, before anything is known of their meaning."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import polars as pl

from endcap.data.long_tables import collected
from endcap.errors import DataError, Detail
from endcap.readers.containers.limits import COLUMNS
from endcap.readers.headers.vocabulary import fold, is_known_header
from endcap.readers.values.text import BLANK, as_labels

ROW = "_row"  # the number by which a message names a row
HEADER_SEARCH_ROWS = 50
SAMPLED_ROWS = 1000

_DATUM = r"[-+$€£]?\d[\d.,:/ TZ+-]*|\S+@\S+\.\w+"  # a number, date, time or address, which no header is


@dataclass
class Sheet:
    name: str
    headers: list[str]  # as written: blank and repeated ones too
    cells: pl.LazyFrame  # columns "0", "1" and so on, and ROW
    height: float = 0  # about how many rows, of cells that are still on disk
    separator: str | None = None  # of a text file
    has_header: bool = True  # if not, `headers` are "column 1" and so on
    notes: list[str] = field(default_factory=list)  # for the report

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
        return {fold(header) for header in headers} <= self._folded.keys()

    def position(self, header: str) -> int | None:
        """Of the header that a user named. Where there is no header row, "3" names the third column."""
        if header and header in self.headers:
            return self.headers.index(header)
        prefix = "column" if header.isdigit() and not self.has_header else ""
        return self._folded.get(prefix + fold(header)) if fold(header) else None

    @cached_property
    def _folded(self) -> dict[str, int]:
        return {fold(header): at for at, header in reversed(list(enumerate(self.headers)))}

    def load(self, columns: Mapping[str, int], parsers: Mapping[str, pl.Expr] | None = None) -> pl.DataFrame:
        """Read the columns at these positions, under these names.

        `parsers` type columns of text as the file streams by. A column stays text unless all of it parses.
        """
        with self.failures_named():
            return collected(self.cells.select(picked(columns)), self.height)

    def sample(self, at: int) -> pl.Series:
        """A column's first values as trimmed text, null where they are blank."""
        if at not in self._samples:
            text = _as_text(self.first_rows.get_column(str(at), default=pl.Series(dtype=pl.String)))
            self._samples[at] = text.set(text.str.to_lowercase().is_in(BLANK).fill_null(False), None).alias(
                ""
            )
        return self._samples[at]

    @cached_property
    def _samples(self) -> dict[int, pl.Series]:
        return {}

    @cached_property
    def first_rows(self) -> pl.DataFrame:
        with self.failures_named():
            return self.cells.head(SAMPLED_ROWS).collect()

    def is_blank(self, at: int) -> bool:
        """Whether a whole column is. It is read only if its sample is blank."""
        if self.sample(at).count() or self.first_rows.height < SAMPLED_ROWS:
            return not self.sample(at).count()
        written = self.load({"cell": at}).lazy().select("cell").unique().head(SAMPLED_ROWS).collect()
        return _as_text(written.to_series()).str.to_lowercase().is_in(BLANK).all()

    @contextmanager
    def failures_named(self) -> Iterator[None]:
        with damage_named(self.name):
            yield


def _as_text(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.List | pl.Array):
        return as_labels(values).list.join(", ")
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    if values.dtype in (pl.Duration, pl.Object):
        return pl.Series([None if each is None else str(each) for each in values], dtype=pl.String)
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String).str.strip_chars()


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
        raise DataError(
            f"{name} is damaged or incomplete. Download or export it again.", Detail(cause)
        ) from None


class TableStart(NamedTuple):
    headers: list[str] | None  # none if the table begins with data
    first_row: int  # of data, counted from 0


def numbered_headers(name: str, width: int) -> list[str]:
    _check_width(name, width)
    return [f"column {number}" for number in range(1, width + 1)]


def _check_width(name: str, width: int) -> None:
    if width > COLUMNS:
        raise DataError(f"{name} has more than {COLUMNS:,} columns, which is the limit. Export fewer.")


def find_start(name: str, first_rows: Sequence[Sequence[str | None]], named: Sequence[str]) -> TableStart:
    """Find a table's header, below any title, export details or row of group names, or find that it has none."""
    _check_width(name, max(map(len, first_rows), default=0))
    rows = [[(cell or "").strip() for cell in row] for row in first_rows]
    if not any(map(any, rows)):
        raise DataError(f"{name} is empty. Export it again.")
    told = {fold(header) for header in named if not header.isdigit()}
    merits = [sum(is_known_header(cell) or fold(cell) in told for cell in set(row) - {""}) for row in rows]
    if max(merits) >= 2:
        at = merits.index(max(merits))
        return TableStart(rows[at], at + 1)
    filled = [sum(map(bool, row)) for row in rows]
    top = next(at for at, count in enumerate(filled) if count)
    if not merits[top] and _recurs(rows[top], rows[top + 1 :]):
        return TableStart(None, top)
    at = next(at for at, count in enumerate(filled) if 2 * count > max(filled))
    if filled[at] > 2 and [cell for cell in rows[at] if cell] == [
        str(number) for number in range(filled[at])
    ]:
        return TableStart(None, at + 1)  # as pandas writes a frame whose columns have no names
    if not merits[at] and any(re.fullmatch(_DATUM, cell) for cell in rows[at]):
        return TableStart(None, at)
    return TableStart(rows[at], at + 1)


def _recurs(first: list[str], rest: list[list[str]]) -> bool:
    """Whether the first row is made of what other rows hold, as a basket is and a header is not."""
    if all(len(row) <= 1 for row in (first, *rest)):  # each basket may be quoted whole
        first, *rest = ([part.strip() for cell in row for part in cell.split(",")] for row in (first, *rest))
    cells = [cell for cell in first if cell]
    below = {cell.lower() for row in rest if row != first for cell in row}
    recurring = sum(cell.lower() in below and not is_known_header(cell) for cell in cells)
    return 4 * recurring >= len(cells)
