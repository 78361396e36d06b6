"""Bounds far above any real export. Past them, a file is refused before it can exhaust the machine."""

import mmap
from pathlib import Path

from endcap.compute import memory
from endcap.data import long_arrays, long_tables
from endcap.errors import DataError

MEGABYTE = 2**20
LINE_BYTES = 16 * MEGABYTE  # of a table or of JSON Lines
COLUMNS = 4096
SPARE_CELLS = 10_000_000  # a worksheet is loaded as a full rectangle, however little it holds
NESTING = 64  # levels of JSON or XML
ARCHIVE_DEPTH = 3
ARCHIVE_MEMBERS = 10_000
UNPACKED_BYTES = 64 * 1024 * MEGABYTE
UNPACKED_RATIO = 200  # text packs about 10 to 1
_ANY_RATIO_BYTES = 64 * MEGABYTE
DOCUMENT_BYTES = 2048 * MEGABYTE  # of a JSON array or an XML feed, which is parsed whole
_PARSED_RATIO = 8  # memory, to the size of such a document
_EVENT_BYTES_IN_MEMORY, _EVENT_BYTES_FROM_DISK = 160, 30  # at the peak of making a dataset


def check_events(name: str, rows: float) -> None:
    is_large = rows >= long_arrays.LARGE_ROWS
    remedy = "Export a shorter period, or use a larger machine."
    if is_large and long_tables.can_spill():
        memory.require(rows * _EVENT_BYTES_FROM_DISK, f"Reading {name}", remedy)
        return
    if is_large:
        remedy += " On Linux and macOS it takes less than half as much after `pip install 'endcap[large]'`."
    memory.require(rows * _EVENT_BYTES_IN_MEMORY, f"Reading {name}", remedy)


def check_document(name: str, path: Path, remedy: str) -> None:
    size = path.stat().st_size
    if size > DOCUMENT_BYTES:
        raise DataError(
            f"{name} is one document of over {DOCUMENT_BYTES >> 30} GB, which is the limit. {remedy}"
        )
    memory.require(size * _PARSED_RATIO, f"Reading {name}", remedy)


def check_unpacked(name: str, packed: int, unpacked: int) -> None:
    if unpacked > min(UNPACKED_BYTES, _ANY_RATIO_BYTES + UNPACKED_RATIO * packed):
        raise DataError(
            f"{name} unpacks to more than {UNPACKED_RATIO} times its size, or past "
            f"{UNPACKED_BYTES >> 30} GB, which is the limit. If it is a real export, unpack it first."
        )


def check_nesting(name: str, depth: int) -> None:
    if depth > NESTING:
        raise DataError(
            f"{name} is nested more than {NESTING} levels deep, which is the limit. Export it again."
        )


def check_lines(name: str, path: Path) -> None:
    if (size := path.stat().st_size) <= LINE_BYTES:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        start = 0
        while start + LINE_BYTES < size:
            if not (start := text.rfind(b"\n", start, start + LINE_BYTES + 1) + 1):
                raise DataError(
                    f"{name} has a line longer than {LINE_BYTES // MEGABYTE} MB, which is the limit. "
                    "Check that it is an export, with one row a line."
                )
