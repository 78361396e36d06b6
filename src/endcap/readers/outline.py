"""A file's headers and first values, even where it cannot be read, so that a person can say which is which."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from endcap.data.tables import Subject
from endcap.readers.containers.sources import SourceOpener
from endcap.readers.export import Export
from endcap.readers.headers.vocabulary import COMMON
from endcap.readers.options import ReadOptions

_TABLES = 8
_EXAMPLES = 3
_LENGTH = 40  # of an example


class Outline(TypedDict):
    headers: dict[str, list[str]]  # each with examples of its values
    names: list[str]  # endcap's, which a header can be given
    columns: dict[str, str]  # endcap's name -> the header that has it now


def outline(paths: Sequence[Path], subject: Subject, options: ReadOptions) -> Outline | None:
    """Describe the columns of some files. A platform's JSON has none to choose among."""
    with TemporaryDirectory(prefix="endcap-") as scratch:
        opened = SourceOpener(subject, options, Path(scratch)).open(paths)
        exports = [Export(each, options) for each in opened]
        sheets = [export for export in exports if export.is_sheet]
        if not sheets:
            return None
        # The table that names most of the columns leads, and any that may join it follow.
        sheets.sort(
            key=lambda export: (export.likely_subject() == subject, len(export.columns(subject))),
            reverse=True,
        )
        headers: dict[str, list[str]] = {}
        for sheet in (export.sheet for export in sheets[:_TABLES]):
            for at, header in enumerate(sheet.headers):
                values = sheet.sample(at).drop_nulls().str.head(_LENGTH).unique(maintain_order=True)
                headers.setdefault(header, values.head(_EXAMPLES).to_list())
        headers.pop("", None)
        columns = {name: sheets[0].sheet.headers[at] for name, at in sheets[0].columns(subject).items()}
    return {"headers": headers, "names": list(COMMON[subject]), "columns": columns}
