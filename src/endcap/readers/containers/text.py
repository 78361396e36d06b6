"""Bytes as UTF-8 text."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from endcap.errors import DataError
from endcap.readers.containers.limits import MEGABYTE

_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_TO_A_CHARACTERS_END = re.compile(rb"(?s)(?:..)*?.[\0-\x7f]|.*")  # in any of them


class Text(NamedTuple):
    name: str
    path: Path  # UTF-8 with no byte-order mark
    head: str  # its start, in whole lines unless one is very long

    @property
    def lines(self) -> float:
        """About how many."""
        return self.path.stat().st_size * self.head.count("\n") / max(len(self.head), 1)


def as_utf8(name: str, path: Path, encoding: str | None, scratch: Path) -> Text:
    """The file itself if polars can read it, else a copy at `scratch`."""
    encoding = encoding or _encoding_of(name, path)
    try:
        with path.open(encoding=encoding) as text:
            start = text.read(MEGABYTE // 4) + text.readline(MEGABYTE)
            head = start.removeprefix("\ufeff")
            if encoding in ("utf_8", "utf-8") and head == start and text.newlines in (None, "\n", "\r\n"):
                return Text(name, path, head)
            with scratch.open("w", encoding="utf-8", newline="\n") as copy:
                copy.write(head)
                shutil.copyfileobj(text, copy, MEGABYTE)
    except UnicodeError:
        raise undecodable(name) from None
    return Text(name, scratch, head)


def undecodable(name: str) -> DataError:
    return DataError(
        f"{name} is not text in one known encoding. Save it as UTF-8, or name its encoding with --encoding."
    )


def _encoding_of(name: str, path: Path) -> str:
    """Judged by the first stretch that is not plain ASCII, since the library decodes all that it is given."""
    with path.open("rb") as file:
        while (sample := file.read(MEGABYTE // 4)) and sample.isascii():
            pass
        if rest := _TO_A_CHARACTERS_END.match(file.read(MEGABYTE // 4)):
            sample += rest[0]
    matches = from_bytes(sample, cp_isolation=_USUAL_ENCODINGS, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise undecodable(name)
    # Not `best()`, which judges by letters and takes some good UTF-8 for Windows-1252.
    return max(matches, key=lambda match: match.multi_byte_usage).encoding
