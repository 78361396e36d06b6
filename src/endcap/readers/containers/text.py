"""Text files, as UTF-8."""

import shutil
from pathlib import Path
from typing import NamedTuple

from endcap.errors import DataError, Remedy
from endcap.readers.containers.limits import MEGABYTE

# Among all the world's encodings, a few accented letters are too little to choose by.
_USUAL_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_MEDIA = {"image": "a picture", "audio": "a sound recording", "video": "a video", "font": "a font"}
_SAMPLE_BYTES = MEGABYTE // 4


class TextFile(NamedTuple):
    name: str
    path: Path  # UTF-8 with no byte-order mark
    head: str  # its start, in whole lines unless one is very long

    @property
    def lines(self) -> float:
        """An estimate of how many lines it has."""
        return self.path.stat().st_size * self.head.count("\n") / max(len(self.head), 1)


def as_utf8(name: str, path: Path, encoding: str | None, scratch: Path) -> TextFile:
    """Return the file itself if polars can read it, else a transcoded copy at `scratch`."""
    encoding = encoding or _encoding_of(name, path)
    try:
        with path.open(encoding=encoding) as text:
            start = text.read(_SAMPLE_BYTES) + text.readline(MEGABYTE)
            head = start.removeprefix("\ufeff")
            if encoding == "utf-8" and head == start and text.newlines in (None, "\n", "\r\n"):
                return TextFile(name, path, head)
            with scratch.open("w", encoding="utf-8", newline="\n") as copy:
                copy.write(head)
                shutil.copyfileobj(text, copy, MEGABYTE)
    except UnicodeError:
        raise undecodable(name) from None
    return TextFile(name, scratch, head)


def undecodable(name: str) -> DataError:
    remedy = Remedy("Save it as UTF-8, or name its encoding", "encoding", ("NAME",))
    return DataError(f"{name} is not text in one known encoding.", remedy)


def not_an_export(name: str, kind: str) -> DataError:
    return DataError(f"{name} is {kind}, not an export. Export the data as CSV or as an Excel workbook.")


def _encoding_of(name: str, path: Path) -> str:
    """Judged by the first block that is not plain ASCII, which may be far down a long file."""
    import chardet

    with path.open("rb") as file:
        while (sample := file.read(_SAMPLE_BYTES)) and sample.isascii():
            pass
    verdict = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_USUAL_ENCODINGS)
    if verdict["encoding"] is not None:
        return verdict["encoding"]
    media_type = verdict["mime_type"] or ""
    if any(packing in media_type for packing in ("7z", "rar", "bzip", "xz", "zstd", "tar")):
        raise DataError(
            f"{name} is an archive that endcap does not open ({media_type}). Unpack it, or use zip or gzip."
        )
    kind = _MEDIA.get(media_type.partition("/")[0])
    raise not_an_export(name, kind) if kind else undecodable(name)
