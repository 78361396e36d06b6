"""CSV, TSV and their kin."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import polars as pl

from endcap.data.spilling import collected
from endcap.errors import DataError
from endcap.readers.containers.limits import LINE_BYTES, check_lines
from endcap.readers.containers.sheet import (
    HEADER_SEARCH_ROWS,
    ROW,
    Sheet,
    Shortcuts,
    damage_named,
    header_row,
    picked,
)
from endcap.readers.containers.text import Text, undecodable

_SNIFFED_CHARACTERS = 8192
_OVERFLOWS = "_overflows"


@dataclass(kw_only=True)
class Delimited(Sheet):
    """Read by polars; what its strict parser refuses, Python's lenient one first writes out again."""

    separator: str = field(default=",")
    path: Path
    scratch: Path
    header_number: int
    skipped_lines: int
    first_rows: list[list[str]]
    requoted: bool = False

    def preview(self, columns: Mapping[str, int]) -> pl.DataFrame:
        rows = [row for row in self.first_rows if len(row) >= len(self.headers)]
        return pl.DataFrame(
            {
                name: pl.Series([row[at] or None for row in rows], dtype=pl.String)
                for name, at in columns.items()
            }
        )

    def load(self, columns: Mapping[str, int], shortcuts: Shortcuts | None = None) -> pl.DataFrame:
        for typed in [shortcuts, {}] if shortcuts else [{}]:
            with suppress(pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
                return self._collected(columns, typed)
        if not self.requoted:
            self.requote()
        with damage_named(self.name):
            return self._collected(columns, {})

    def _collected(self, columns: Mapping[str, int], typed: Shortcuts) -> pl.DataFrame:
        parsers = {name: how for name, how in typed.items() if isinstance(how, pl.Expr)}
        cells = self._scan(
            {columns[name]: how for name, how in typed.items() if not isinstance(how, pl.Expr)}
        )
        overflows = pl.col(str(len(self.headers))).fill_null("").ne("").alias(_OVERFLOWS)
        rows = collected(cells.select(*picked(columns), overflows).with_columns(**parsers), self.height)
        if rows[_OVERFLOWS].any():
            raise DataError(
                f"Row {rows[ROW].filter(rows[_OVERFLOWS])[0]:,} of {self.name} has more cells than the header, so its "
                f"values would land in the wrong columns. Put quotes around any text that holds {self.separator!r}."
            )
        return rows.drop(_OVERFLOWS)

    def __post_init__(self) -> None:
        self.cells = self._scan({})

    def _scan(self, types: Mapping[int, type[pl.DataType]]) -> pl.LazyFrame:
        # One column more than the header shows a row that spills over, which polars would cut short.
        return pl.scan_csv(
            self.path,
            separator=self.separator,
            has_header=False,
            skip_lines=self.skipped_lines,
            schema={str(at): types.get(at, pl.String) for at in range(len(self.headers) + 1)},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            glob=False,
        ).with_row_index(ROW, self.header_number + 1)

    def requote(self) -> None:
        """For inch marks in bare fields, and spaces before quoted ones."""
        # Tab-separated feeds quote nothing, and their text may open with a quotation mark.
        for quote in ('"', None) if self.separator == "\t" else ('"',):
            with (
                self.path.open(encoding="utf-8", newline="") as text,
                self.scratch.open("w", encoding="utf-8", newline="") as copy,
            ):
                rows = csv.reader(
                    text, delimiter=self.separator, skipinitialspace=True, strict=True, quotechar=quote
                )
                try:
                    csv.writer(copy, delimiter=self.separator).writerows(
                        islice(rows, self.header_number, None)
                    )
                except UnicodeError:
                    raise undecodable(self.name) from None
                except csv.Error:
                    continue
            self.path, self.skipped_lines, self.requoted = self.scratch, 0, True
            self.cells = self._scan({})
            return
        raise DataError(
            f"{self.name} has a quotation mark that is not closed properly, at or before line {rows.line_num:,}. "
            "Close it, double any that belongs to the text, or export the file again."
        )


def read_delimited(text: Text, named: Sequence[str], scratch: Path) -> Sheet:
    from clevercsv import Sniffer

    check_lines(text.name, text.path)
    if re.match(r"\s*\d+::", text.head):
        return _double_colons(text)
    lines = [line for line in text.head[:_SNIFFED_CHARACTERS].replace("\0", "").split("\n") if line.strip()]
    dialect = (
        Sniffer().sniff("\n".join(lines[:-1] if len(lines) > 2 else lines), delimiters=",;\t|")
        if lines
        else None
    )
    separator = (dialect and dialect.delimiter) or ","
    csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES))
    reader = csv.reader(io.StringIO(text.head), delimiter=separator, skipinitialspace=True)
    numbered = [(row, reader.line_num) for row in islice(reader, HEADER_SEARCH_ROWS)]
    rows = [row for row, _ in numbered]
    at = header_row(text.name, rows, named)
    sheet = Delimited(
        text.name,
        [header.strip() for header in rows[at]],
        pl.LazyFrame(),
        text.lines,
        separator=separator,
        path=text.path,
        scratch=scratch,
        header_number=at + 1,
        skipped_lines=numbered[at][1],
        first_rows=rows[at + 1 :],
    )
    if f'{separator} "' in text.head:
        sheet.requote()
    return sheet


def _double_colons(text: Text) -> Sheet:
    """MovieLens .dat files have no header: the number of fields says which file it is."""
    fields = pl.col("line").str.strip_chars(" \r").str.split("::")
    layouts = {
        3: ["movieId", "title", "genres"],
        4: ["userId", "movieId", "rating", "timestamp"],
        5: ["userId", "gender", "age", "occupation", "zip code"],
    }
    headers = layouts.get(text.head.strip().partition("\n")[0].count("::") + 1)
    if headers is None:
        raise DataError(
            f"{text.name} is separated by '::' but is no MovieLens file. Save it as CSV with a header."
        )
    cells = {name: fields.list.get(at, null_on_oob=True) for at, name in enumerate(headers)}
    return Sheet.of(
        text.name, pl.scan_lines(text.path, name="line", glob=False).select(**cells), height=text.lines
    )
