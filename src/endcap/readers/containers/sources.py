"""Whatever a user names, recognised by its content and opened."""

import gzip
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from itertools import count
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from endcap.compute.object_store import ObjectStore, StoredObject, is_object_url
from endcap.data.tables import Subject
from endcap.errors import DataError
from endcap.readers.containers import limits
from endcap.readers.containers.database import SourceDatabase
from endcap.readers.containers.delimited import read_delimited
from endcap.readers.containers.frames import read_frame, read_parquet
from endcap.readers.containers.markup import read_markup
from endcap.readers.containers.records import NestedRecords, read_json
from endcap.readers.containers.sheet import Sheet, damage_named
from endcap.readers.containers.text import as_utf8, not_an_export
from endcap.readers.containers.workbook import check_extent, read_workbook
from endcap.readers.options import ReadOptions, Source, flag_prefix

_DATA_SUFFIX = (
    r"(?i)\.(csv|tsv|tab|txt|dat|inter|item|user|jsonl?|ndjson|xml|parquet|pq|xls[xmb]?|ods|sqlite3?|gz|zip)$"
)
_WEB_PAGE = r"(?is)\s*(<\?xml.*?\?>\s*|<!--.*?-->\s*)?<(!doctype html|html|head|body|meta|table)\b"
_SQL_DUMP = r"(?m)^(CREATE TABLE|INSERT INTO) \S+"
_DOCUMENTS = {"word/document.xml": "a Word document", "ppt/presentation.xml": "a PowerPoint presentation"}


class OpenedTable(NamedTuple):
    content: Sheet | NestedRecords
    among_others: bool  # in a folder, archive or workbook, where it may be no export at all
    saved_at: float | None = None  # when the file that holds it was last written


class SourceOpener:
    """Opens sources given for one subject. What it unpacks or transcodes goes under `scratch`."""

    def __init__(self, subject: Subject, options: ReadOptions, scratch: Path) -> None:
        self._subject, self._options = subject, options
        self._spare = (scratch / f"{subject}-{number}" for number in count())
        self._named = [*options.columns.values(), *options.remembered.values()]

    def open(self, source: Source) -> Iterator[OpenedTable]:
        if isinstance(source, list | tuple):
            for each in source:
                yield from self.open(each)
        elif isinstance(source, str) and is_object_url(source):
            objects = data_objects(source)
            for each in objects:
                yield from self.dated(each.url, each, len(objects) > 1)
        elif isinstance(source, str) and re.match(r"[\w+]{2,}://", source):
            yield from self._database(source, False)
        elif isinstance(source, str | PathLike):
            path = Path(source).expanduser()
            if not path.exists():
                raise DataError(f"There is no file {source}. Check the path.")
            yield from self._folder(path) if path.is_dir() else self.dated(str(source), path, False)
        else:
            yield OpenedTable(read_frame(f"the {self._subject} frame", source, next(self._spare)), False)

    def _database(self, source: str | Path, among_others: bool) -> list[OpenedTable]:
        database = SourceDatabase(source, flag_prefix(self._subject).replace(".", "_") + "sql")
        query = self._options.query_for(self._subject)
        sheets = database.tables() if query is None else [database.query(query)]
        return [OpenedTable(sheet, among_others or len(sheets) > 1) for sheet in sheets]

    def _folder(self, folder: Path) -> Iterator[OpenedTable]:
        paths = data_files(folder)
        if not paths:
            raise DataError(
                f"The folder {folder} holds no export. Give a folder of CSV, Parquet or JSON files."
            )
        for path in paths:
            yield from self.dated(str(path), path, len(paths) > 1)

    def dated(self, name: str, file: Path | StoredObject, among_others: bool) -> Iterator[OpenedTable]:
        """The tables of a file on disk or in an object store, with its time."""
        if isinstance(file, Path):
            path, saved_at = file, file.stat().st_mtime if file.is_file() else None
        else:
            path, saved_at = next(self._spare), file.modified_at
            with path.open("wb") as copy:
                ObjectStore().download(file.url, copy)
        return (table._replace(saved_at=saved_at) for table in self._file(name, path, among_others))

    def _file(self, name: str, path: Path, among_others: bool, depth: int = 0) -> Iterator[OpenedTable]:
        if depth > limits.ARCHIVE_DEPTH:
            raise DataError(
                f"{name} is packed over {limits.ARCHIVE_DEPTH} times, which is the limit. Unpack it."
            )
        with damage_named(name):
            if not path.is_file():  # a pipe can be read only once
                with path.open("rb") as pipe, (path := next(self._spare)).open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
            with path.open("rb") as file:
                start = file.read(16)
            if start.startswith(b"\x1f\x8b"):
                yield from self._file(name, self._gunzipped(name, path), among_others, depth + 1)
            elif start.startswith(b"PK\x03\x04"):
                yield from self._zip(name, path, among_others, depth)
            elif start.startswith(b"\xd0\xcf\x11\xe0"):
                yield from self._workbook(name, path, among_others)
            elif start.startswith(b"SQLite format 3"):
                yield from self._database(path, among_others)
            elif start.startswith(b"PAR1"):
                yield OpenedTable(read_parquet(name, path, next(self._spare)), among_others)
            elif start.startswith(b"%PDF"):
                raise not_an_export(name, "a PDF document")
            else:
                contents = self._text(name, path)
                yield from (OpenedTable(each, among_others or len(contents) > 1) for each in contents)

    def _text(self, name: str, path: Path) -> Sequence[Sheet | NestedRecords]:
        text = as_utf8(name, path, self._options.encoding, next(self._spare))
        if re.match(r'\s*(\{|\[\s*[\[{\]"\d])', text.head):
            return read_json(text)
        if re.match(_WEB_PAGE, text.head):
            raise not_an_export(name, "a web page (perhaps a sign-in page, saved in place of the download)")
        if re.match(r"\s*<[?!\w]", text.head):
            return [read_markup(text)]
        if re.search(_SQL_DUMP, text.head):
            raise DataError(
                f"{name} is an SQL dump. Load it into SQLite or PostgreSQL, and give that database."
            )
        return [read_delimited(text, self._named, next(self._spare))]

    def _workbook(self, name: str, path: Path, among_others: bool) -> Iterator[OpenedTable]:
        sheets = list(read_workbook(name, path, self._named))
        if not sheets:
            raise DataError(f"{name} is empty. Export it again.")
        return (OpenedTable(sheet, among_others or len(sheets) > 1) for sheet in sheets)

    def _gunzipped(self, name: str, path: Path) -> Path:
        target = next(self._spare)
        with path.open("rb") as packed, gzip.open(packed) as unpacked, target.open("wb") as copy:
            while block := unpacked.read(limits.MEGABYTE):
                copy.write(block)
                limits.check_unpacked(name, packed.tell(), copy.tell())
        return target

    def _zip(self, name: str, path: Path, among_others: bool, depth: int) -> Iterator[OpenedTable]:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            limits.check_unpacked(name, path.stat().st_size, sum(member.file_size for member in members))
            if len(members) > limits.ARCHIVE_MEMBERS:
                raise DataError(
                    f"{name} holds over {limits.ARCHIVE_MEMBERS:,} files, which is the limit. Unpack it."
                )
            if any(member.filename.startswith(("xl/workbook.", "content.xml")) for member in members):
                check_extent(name, archive)
                yield from self._workbook(name, path, among_others)
                return
            if kind := next((_DOCUMENTS[each] for each in archive.namelist() if each in _DOCUMENTS), None):
                raise not_an_export(name, kind)
            members = [member for member in members if _is_data(PurePosixPath(member.filename))]
            if not members:
                raise DataError(f"{name} holds no export. Give an archive of CSV, Parquet or JSON files.")
            for member in sorted(members, key=lambda each: each.filename):
                if member.flag_bits & 1:
                    raise DataError(f"{name} needs a password. Unpack it first.")
                with archive.open(member) as packed, (target := next(self._spare)).open("wb") as copy:
                    shutil.copyfileobj(packed, copy)
                yield from self._file(
                    f"{name}/{member.filename}", target, among_others or len(members) > 1, depth + 1
                )


def data_files(folder: Path) -> list[Path]:
    return [
        path for path in sorted(folder.rglob("*")) if _is_data(path.relative_to(folder)) and path.is_file()
    ]


def data_objects(url: str) -> list[StoredObject]:
    """Return the object that an s3:// address names, or the exports under it."""
    found = [
        each
        for each in ObjectStore().under(url)
        if each.url == url or _is_data(PurePosixPath(each.url.removeprefix(url).lstrip("/")))
    ]
    if not found:
        raise DataError(
            f"There is no export at {url}. Name an object, or a folder of CSV, Parquet or JSON files."
        )
    return found


def _is_data(path: Path | PurePosixPath) -> bool:
    """Not documentation, and not what an operating system, Office or Spark leaves beside the data."""
    litter = any(part.startswith((".", "_", "~$")) for part in path.parts)
    return (
        bool(re.search(_DATA_SUFFIX, path.name))
        and not litter
        and not re.match(r"(?i)readme|licen[cs]e", path.name)
    )
