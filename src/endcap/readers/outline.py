"""A file's headers and first values, even where it cannot be read, so that a person can say which is which."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from endcap.data.tables import Subject
from endcap.readers.containers.sources import Opener
from endcap.readers.export import Export
from endcap.readers.headers.matching import match_columns
from endcap.readers.headers.vocabulary import COMMON
from endcap.readers.options import ReadOptions

_ROWS, _EXAMPLES, _LENGTH = 50, 3, 40


def outline(path: Path, subject: Subject, options: ReadOptions) -> dict[str, Any] | None:
    """`headers` with examples, the `names` that one can be given, and the `columns` that have theirs.

    None for a platform's JSON, which has no columns to choose among.
    """
    with TemporaryDirectory(prefix="endcap-") as scratch:
        part = next(Opener(subject, options, Path(scratch)).open(path), None)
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
