"""CSV, TSV and their kin. clevercsv finds the separator, and polars reads every cell as text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import polars as pl

from endcap.data.long_tables import collected
from endcap.errors import DataError
from endcap.readers.containers.limits import LINE_BYTES, check_lines
from endcap.readers.containers.sheet import (
    HEADER_SEARCH_ROWS,
    ROW,
    Sheet,
    damage_named,
    find_start,
    numbered_headers,
    picked,
)
from endcap.readers.containers.text import TextFile, undecodable

_SEPARATORS = ",;\t|"
_SNIFFED_CHARACTERS = 8192
_OVERFLOWS = "_overflows"
_MOVIELENS_HEADERS = {
    3: ["movieId", "title", "genres"],
    4: ["userId", "movieId", "rating", "timestamp"],
    5: ["userId", "gender", "age", "occupation", "zip code"],
}


class Delimited(Sheet):
    """A sheet whose `cells` have one column more than its header, to show a row that spills over."""

    @contextmanager
    def failures_named(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.ComputeError as error:
            raise undecodable(self.name) if "utf-8" in str(error) else _bad_quoting(self.name) from None

    def load(self, columns: Mapping[str, int], parsers: Mapping[str, pl.Expr] | None = None) -> pl.DataFrame:
        parsers = parsers or {}
        overflows = pl.col(str(len(self.headers))).fill_null("").ne("").alias(_OVERFLOWS)
        filled = {f"_filled {name}": pl.col(name).is_not_null() for name in parsers}
        query = self.cells.select(*picked(columns), overflows).with_columns(**parsers, **filled)
        with self.failures_named():
            rows = collected(query, self.height)
        if rows[_OVERFLOWS].any():
            raise DataError(
                f"Row {rows[ROW].filter(rows[_OVERFLOWS])[0]:,} of {self.name} has more cells than the header, so its "
                f"values would land in the wrong columns. Put quotes around any text that holds {self.separator!r}."
            )
        unparsed = {
            name: columns[name] for name in parsers if rows[name].count() < rows[f"_filled {name}"].sum()
        }
        rows = rows.drop(_OVERFLOWS, *filled)
        return rows.with_columns(self.load(unparsed).drop(ROW)) if unparsed else rows


def read_delimited(text: TextFile, named: Sequence[str], scratch: Path) -> Sheet:
    """Open a delimited file. `named` are headers that the user gave, which help to find the header row."""
    check_lines(text.name, text.path)
    if re.match(r"\s*\d+::", text.head):
        return _movielens(text)
    separator = _separator(text.head)
    csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES))
    reader = csv.reader(io.StringIO(text.head), delimiter=separator, skipinitialspace=True)
    rows = list(islice(reader, HEADER_SEARCH_ROWS))
    start = find_start(text.name, rows, named)
    path, quote = _quoting(text, separator, scratch)
    headers = start.headers or numbered_headers(text.name, _widest(text.name, path, separator))
    cells = pl.scan_csv(
        path,
        separator=separator,
        quote_char=quote,
        has_header=False,
        skip_rows=start.first_row,
        schema={str(column): pl.String for column in range(len(headers) + 1)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    ).with_row_index(ROW, start.first_row + 1)
    return Delimited(text.name, headers, cells, text.lines, separator, has_header=bool(start.headers))


def _widest(name: str, path: Path, separator: str) -> int:
    """How many cells the longest row has. With no header, rows may be baskets of any length."""
    marks = pl.col("line").str.replace_all('"[^"]*"', "").str.count_matches(separator, literal=True)
    with damage_named(name):
        return pl.scan_lines(path, name="line", glob=False).select(marks.max()).collect().item() + 1


def _separator(head: str) -> str:
    lines = [line for line in head[:_SNIFFED_CHARACTERS].replace("\0", "").split("\n") if line.strip()]
    whole_lines = lines[:-1] if len(lines) > 2 else lines
    text = "\n".join(whole_lines)
    found = [mark for mark in _SEPARATORS if mark in text]
    if found in ([], [","]):  # the usual file, which need not wait for the sniffer
        return ","
    from clevercsv import Sniffer

    dialect = Sniffer().sniff(text, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _quoting(text: TextFile, separator: str, scratch: Path) -> tuple[Path, str | None]:
    """The file to scan, and its quotation mark.

    polars takes only RFC 4180, so a file with inch marks in bare fields, or spaces before quoted ones, is
    written out in that form.
    """
    mark = re.escape(separator)
    quoted_field = rf'(?<![^{mark}\n])"(?:[^"]++|"")*+(?:"(?![^{mark}\r\n])|\Z)'
    with text.path.open("rb") as file:
        if re.fullmatch(rf'(?:[^"]++|{quoted_field})*+'.encode(), file.read(LINE_BYTES)):
            return text.path, '"'
    with (
        text.path.open(encoding="utf-8", newline="") as source,
        scratch.open("w", encoding="utf-8", newline="") as copy,
    ):
        rows = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            csv.writer(copy, delimiter=separator).writerows(rows)
        except UnicodeError:
            raise undecodable(text.name) from None
        except csv.Error:
            if separator == "\t":  # a feed that quotes nothing, and whose text may open with the mark
                return text.path, None
            raise _bad_quoting(text.name, f", at or before line {rows.line_num:,}") from None
    return scratch, '"'


def _bad_quoting(name: str, where: str = "") -> DataError:
    return DataError(
        f"{name} has a quotation mark that is not closed properly{where}. "
        "Close it, double any that belongs to the text, or export the file again."
    )


def _movielens(text: TextFile) -> Sheet:
    """MovieLens .dat files have no header: the number of fields says which file it is."""
    first_line = text.head.strip().partition("\n")[0]
    headers = _MOVIELENS_HEADERS.get(first_line.count("::") + 1)
    if headers is None:
        raise DataError(
            f"{text.name} is separated by '::' but is no MovieLens file. Save it as CSV with a header."
        )
    fields = pl.col("line").str.strip_chars(" \r").str.split("::")
    cells = {name: fields.list.get(at, null_on_oob=True) for at, name in enumerate(headers)}
    lines = pl.scan_lines(text.path, name="line", glob=False)
    return Sheet.of(text.name, lines.select(**cells), height=text.lines)
