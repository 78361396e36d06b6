"""The history's files: immutable Parquet partitions, and the one manifest that says which of them count.

history/manifest.json  the imports, and what has been sealed of each SQL store
history/imports/       the rows of each export, as it gave them
history/events/        live events; impressions/ and served/ are alike, but expire
history/superseded/    the records that a later one has replaced or cancelled
history/totals/        the daily totals of what has expired

A change writes new files, and then replaces the manifest by one rename. The manifest is a file and not a
table, so that a shop keeps its history when it moves from SQLite to PostgreSQL.
"""

import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

import polars as pl
from pydantic import BaseModel

from endcap.errors import ModelError
from endcap.store.files import (
    FORMAT_VERSION,
    MANIFEST,
    check_format,
    checksum,
    discard,
    replace_text,
    reporting_damage,
    sync,
)
from endcap.times import epoch_seconds

IMPORTS, EVENTS, IMPRESSIONS, SERVED, SUPERSEDED = "imports", "events", "impressions", "served", "superseded"
TOTALS = "totals"
PARTITION_ROWS = 2_000_000

Read = TypeVar("Read")

# A smaller file is read at once, so that a lazy query still works after the file has been merged or rewritten.
_SCANNED_FROM_BYTES = 2**23


class Partition(BaseModel):
    file: str  # under history/
    checksum: int
    rows: int
    last: int = 0  # the highest position that it may hold, in a log
    earliest: float | None = None  # of its rows' times, in seconds since 1970
    latest: float | None = None


class RowCounts(BaseModel):
    """How an import's events compare with the history that it joined."""

    new: int = 0
    known: int = 0
    changed: int = 0  # edited, removed from their order, or cancelled


class StoredImport(BaseModel):
    id: int
    imported_at: float
    as_of: float  # when its export was made
    sources: list[str] = []
    digest: str = ""  # of its events, by which the same export is known again
    counts: RowCounts = RowCounts()
    replaces: bool = False  # the imports before it
    undone_at: float | None = None
    is_final: bool = False  # what it superseded has been deleted, so it cannot be undone
    columns: dict[str, str] = {}  # how the headers of the exports so far were understood
    email_key: str | None = None  # the fingerprint of the key that its addresses were hashed with
    records: list[Partition] = []
    tables: dict[str, Partition] = {}  # the other frames of its `Tables`

    @property
    def can_undo(self) -> bool:
        return not (self.undone_at or self.is_final)


class SealedStore(BaseModel):
    """What has been copied out of one SQL store. Positions mean something only within their store."""

    partitions: dict[str, list[Partition]] = {}  # by kind: EVENTS, IMPRESSIONS or SERVED
    sealed_to: dict[str, int] = {}  # by table
    settled_to: int = 0  # the events up to here have been compared with the rest of the history


class HistoryManifest(BaseModel):
    format_version: int = FORMAT_VERSION
    imports: list[StoredImport] = []  # oldest first
    stores: dict[str, SealedStore] = {}  # by identity
    settled_imports: list[int] = []  # those that `superseded` was worked out among
    superseded: Partition | None = None
    expired_before: float = 0.0  # impressions and served lists from before this time are in `totals`
    totals: Partition | None = None

    def standing_imports(self) -> list[StoredImport]:
        """Return the imports that count, oldest first: neither undone nor replaced."""
        standing: list[StoredImport] = []
        for each in self.imports:
            if each.undone_at is None:
                standing = [each] if each.replaces else [*standing, each]
        return standing

    def partitions(self) -> Iterator[Partition]:
        for each in self.imports:
            yield from each.records
            yield from each.tables.values()
        for store in self.stores.values():
            for partitions in store.partitions.values():
                yield from partitions
        yield from (each for each in (self.superseded, self.totals) if each)


class Partitions:
    """One shop's history/ folder. Reading takes no lock; whoever writes holds `Folder.locked`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._parsed: tuple[bytes, HistoryManifest] = b"", HistoryManifest()

    def manifest(self) -> HistoryManifest:
        """Return the manifest as it is now: the same object until it changes. Do not edit it."""
        path = self.root / MANIFEST
        try:
            text = path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return HistoryManifest()
        parsed = self._parsed
        if text != parsed[0] or not text:
            with self._reporting_damage():
                check_format(path, _Versioned.model_validate_json(text).format_version)
                parsed = self._parsed = text, HistoryManifest.model_validate_json(text)
        return parsed[1]

    def reading(self, read: Callable[[HistoryManifest], Read]) -> Read:
        """Call `read`, and again if a writer replaces its files meanwhile."""
        while True:
            manifest = self.manifest()
            try:
                return read(manifest)
            except (ModelError, FileNotFoundError):
                if self.manifest() == manifest:
                    raise

    @contextmanager
    def editing(self) -> Iterator[HistoryManifest]:
        """Yield a copy of the manifest, which takes its place if all goes well."""
        before = self.manifest()
        manifest = before.model_copy(deep=True)
        try:
            yield manifest
            if manifest != before:
                self.root.mkdir(exist_ok=True)
                replace_text(self.root / MANIFEST, manifest.model_dump_json())
        finally:
            self.sweep()

    def sweep(self) -> bool:
        """Delete the files that the manifest does not list. False if one is still open, as Windows forbids."""
        listed = {self.root / each.file for each in self.manifest().partitions()}
        kinds = (IMPORTS, EVENTS, IMPRESSIONS, SERVED, SUPERSEDED, TOTALS)
        unlisted = [path for kind in kinds for path in (self.root / kind).glob("*") if path not in listed]
        return discard(unlisted)

    def write(self, kind: str, rows: pl.DataFrame, clock: str | None = None, last: int = 0) -> Partition:
        """Write a new file, which counts once the manifest lists it. `clock` names the column of times."""
        path = self.root / kind / f"{secrets.token_hex(8)}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            rows.write_parquet(file)
        for each in (path, path.parent, self.root):
            sync(each)
        partition = Partition(
            file=f"{kind}/{path.name}", checksum=checksum(path), rows=rows.height, last=last
        )
        if clock in rows.columns:
            seconds = epoch_seconds(pl.col(clock))
            partition.earliest, partition.latest = rows.select(a=seconds.min(), b=seconds.max()).row(0)
        return partition

    def scan(self, partition: Partition) -> pl.LazyFrame:
        path = self.root / partition.file
        with self._reporting_damage():
            if path.stat().st_size < _SCANNED_FROM_BYTES:
                body = path.read_bytes()
                if zlib.crc32(body) == partition.checksum:
                    return pl.scan_parquet(body)
            elif checksum(path) == partition.checksum:
                return pl.scan_parquet(path, glob=False, hive_partitioning=False)
            raise ValueError(f"{partition.file} has changed since it was written")

    def remove_rows(
        self, partitions: Iterable[Partition], unwanted: pl.Expr, clock: str | None = None
    ) -> list[Partition]:
        """Return the partitions without these rows. Only those that hold any are written again."""
        kept = []
        for partition in partitions:
            rows = self.scan(partition)
            if not rows.select(unwanted.any()).collect().item():
                kept.append(partition)
            elif (rest := rows.remove(unwanted).collect()).height:
                kept.append(self.write(Path(partition.file).parent.name, rest, clock, partition.last))
        return kept

    def verify(self) -> None:
        """Raise a `ModelError` if any file is missing or damaged."""
        for partition in self.manifest().partitions():
            self.scan(partition)

    def _reporting_damage(self) -> AbstractContextManager[None]:
        return reporting_damage(
            f"The history in {self.root}",
            f"Restore the shop from a backup, or delete {self.root} and run `endcap train` on the full export "
            "with --replace.",
        )


class _Versioned(BaseModel):
    format_version: int
