"""Excel workbooks."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from endcap.data.readers.containers.sheet import HEADER_SEARCH_ROWS, Sheet, header_row
from endcap.errors import DataError

logging.getLogger("fastexcel").addHandler(logging.NullHandler())  # it warns of every empty column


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
            at = header_row(label, rows, named)
            body = book.load_sheet(title, header_row=None, skip_rows=at + 1, schema_sample_rows=None)
            yield Sheet.of(label, pl.DataFrame(body), [cell or "" for cell in rows[at]], at + 2)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{name} cannot be read as a workbook ({cause}). Save it again, or as CSV.") from None
