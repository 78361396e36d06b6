"""A file's headers and first values, even where it cannot be read, so that a person can say which is which."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

import polars as pl

from endcap.data.tables import Subject
from endcap.readers.containers.sources import SourceOpener
from endcap.readers.export import Export
from endcap.readers.headers.matching import match_columns
from endcap.readers.headers.vocabulary import COMMON
from endcap.readers.options import ReadOptions

_ROWS = 50
_EXAMPLES = 3
_LENGTH = 40  # of an example


class Outline(TypedDict):
    headers: dict[str, list[str]]  # each with examples of its values
    names: list[str]  # endcap's, which a header can be given
    columns: dict[str, str]  # endcap's name -> the header that has it now


def outline(path: Path, subject: Subject, options: ReadOptions) -> Outline | None:
    """Describe a file's columns. A platform's JSON has none to choose among."""
    with TemporaryDirectory(prefix="endcap-") as scratch:
        part = next(SourceOpener(subject, options, Path(scratch)).open(path), None)
        if part is None or (table := Export(part.content, options).as_table(subject)) is None:
            return None
        sheet, vocabulary = table
        columns = match_columns(sheet, subject, vocabulary, options, strict=False)
        try:
            rows = sheet.cells.head(_ROWS).collect()
        except pl.exceptions.PolarsError:
            rows = pl.DataFrame()

    def examples(at: int) -> list[str]:
        values = rows.get_column(str(at), default=pl.Series()).drop_nulls()
        return list(dict.fromkeys(str(value)[:_LENGTH] for value in values))[:_EXAMPLES]

    return {
        "headers": {header: examples(at) for at, header in enumerate(sheet.headers) if header},
        "names": list(COMMON[subject]),
        "columns": {name: sheet.headers[at] for name, at in columns.items()},
    }
