"""Bytes as UTF-8 text."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from endcap.data.readers.containers.limits import LINE_BYTES, MEGABYTE
from endcap.errors import DataError

_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_LINE_END = re.compile(rb"[\r\n]\0?")


class Text(NamedTuple):
    name: str
    path: Path  # UTF-8
    head: str  # its start, in whole lines unless one is very long
    longest_line: int  # in bytes; exact only as to whether it passes the limit


def as_utf8(name: str, path: Path, encoding: str | None, scratch: Path) -> Text:
    """The file itself, or a copy at `scratch` if it is in another encoding or has old Mac line ends."""
    sample, longest = _survey(path)
    if encoding is None:
        matches = from_bytes(sample, cp_isolation=_USUAL_ENCODINGS, threshold=100, preemptive_behaviour=False)
        if not matches:
            raise undecodable(name)
        # Not `best()`, which judges by letters and takes some good UTF-8 for Windows-1252.
        encoding = max(matches, key=lambda match: match.multi_byte_usage).encoding
    try:
        with path.open(encoding=encoding) as text:
            head = text.read(MEGABYTE // 4) + text.readline(MEGABYTE)
            if encoding not in ("utf_8", "utf-8") or "\r" in _as_tuple(text.newlines):
                with scratch.open("w", encoding="utf-8", newline="\n") as copy:
                    copy.write(head)
                    shutil.copyfileobj(text, copy, MEGABYTE)
                path = scratch
    except UnicodeError:
        raise undecodable(name) from None
    return Text(name, path, head.removeprefix("\ufeff"), longest)


def undecodable(name: str) -> DataError:
    return DataError(
        f"{name} is not text in one known encoding. Save it as UTF-8, or name its encoding with --encoding."
    )


def _as_tuple(newlines: str | tuple[str, ...] | None) -> tuple[str | None, ...]:
    return newlines if isinstance(newlines, tuple) else (newlines,)


def _survey(path: Path) -> tuple[bytes, int]:
    """In one pass: the first stretch that is not plain ASCII, and the longest line."""
    sample, longest, unfinished = b"", 0, 0
    with path.open("rb") as file:
        while block := file.read(MEGABYTE):
            end = _LINE_END.search(block)
            longest = max(longest, unfinished + (end.start() if end else len(block)))
            last = block.rfind(b"\n") if b"\n" in block else block.rfind(b"\r")
            unfinished = len(block) - last - 1 if end else unfinished + len(block)
            if not sample and not block.isascii():
                rest = file.read(MEGABYTE)
                file.seek(-len(rest), 1)
                line_end = _LINE_END.search(rest) or re.search(rb"[ ,]", rest)
                sample = block + rest[: line_end.end() if line_end else None]
            if sample and longest > LINE_BYTES:
                break
    return sample, longest
