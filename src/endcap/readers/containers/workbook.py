"""Excel workbooks."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import polars as pl

from endcap.errors import DataError, Detail
from endcap.readers.containers import limits
from endcap.readers.containers.sheet import HEADER_SEARCH_ROWS, Sheet, find_start, numbered_headers

logging.getLogger("fastexcel").addHandler(logging.NullHandler())  # it warns of every empty column

_DECLARED_CORNER = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_FILLED_CELL = re.compile(rb'[<:]c r="([A-Z]{1,3})(\d{1,7})"[^<>/]*><(?!/)')


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    columns = {letters for letters, _ in cells}
    width = max(sum((letter - 64) * 26**at for at, letter in enumerate(each[::-1])) for each in columns)
    return width * max(int(row) for _, row in cells)


def check_extent(name: str, archive: ZipFile) -> None:
    """A declared extent also counts cells that are only formatted, so a large one is checked cell by cell."""
    for member in archive.infolist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
            continue
        most = limits.SPARE_CELLS + member.file_size
        with archive.open(member) as sheet:
            text = sheet.read(4096)
            if (corner := _DECLARED_CORNER.findall(text)) and _area(corner) <= most:
                continue
            filled = _FILLED_CELL.findall(text + sheet.read())
        if filled and _area(filled) > most:
            letters, row = max(filled, key=lambda cell: _area([cell]))
            raise DataError(
                f"{name} has a value far from the rest, in cell {(letters + row).decode()}, which stretches its "
                f"sheet past the limit of {most:,} cells. Delete it, or save the table as CSV."
            )


def read_workbook(name: str, path: Path, named: Sequence[str]) -> Iterator[Sheet]:
    """Every visible sheet that holds anything."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        for title in book.sheet_names:
            top = book.load_sheet(
                title, header_row=None, skip_rows=0, n_rows=HEADER_SEARCH_ROWS, dtypes="string"
            )
            if top.visible != "visible" or not top.width:
                continue
            label = name if len(book.sheet_names) == 1 else f"{name} ({title})"
            rows = pl.DataFrame(top).rows()
            start = find_start(label, rows, named)
            body = book.load_sheet(title, header_row=None, skip_rows=start.first_row, schema_sample_rows=None)
            headers = start.headers or numbered_headers(label, body.width)
            sheet = Sheet.of(label, pl.DataFrame(body), headers, start.first_row + 1)
            yield replace(sheet, has_header=bool(start.headers))
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(
            f"{name} cannot be read as a workbook. Save it again, or as CSV.", Detail(cause)
        ) from None
