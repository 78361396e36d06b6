"""A shop's one history: its imports and its live events. Training, reports and experiments all read it."""

from collections.abc import Callable
from dataclasses import replace
from time import time
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import polars as pl

from endcap.data.long_tables import collected
from endcap.data.tables import Tables
from endcap.errors import ConflictError, NotFoundError
from endcap.history.imports import SIDE_TABLES, NewImport, folded, frames_of
from endcap.history.snapshot import Snapshot
from endcap.people.ledger import Ledger, without_erased
from endcap.store.folder import Folder
from endcap.store.partitions import IMPORTS, HistoryManifest, StoredImport
from endcap.store.records import CANCEL, VOID

if TYPE_CHECKING:
    from endcap.store.store import Store

EVENT_COLUMNS = pl.Schema(
    {
        "timestamp": pl.Datetime("us", "UTC"),
        **dict.fromkeys(("event", "user_id", "visitor_id", "session_id", "order_id", "item_id"), pl.String()),
        **dict.fromkeys(("quantity", "price", "rating", "dwell"), pl.Float64()),
        **dict.fromkeys(("variant_id", "sku", "title", "category", "brand"), pl.String()),
        **dict.fromkeys(("query", "device", "region", "event_id"), pl.String()),
    }
)


class Import(NamedTuple):
    """One export that was added to the history. Times are seconds since 1970."""

    id: str
    state: Literal["active", "replaced", "undone"]
    imported_at: float
    as_of: float  # when the export was made
    sources: list[str]
    replaces: bool  # the imports before it
    new: int  # rows, like the next two
    known: int
    changed: int
    can_undo: bool

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()

    def describe(self) -> str:
        rows = "row" if self.new == 1 else "rows"
        return (
            f"Import {self.id}: {self.new:,} new {rows}, {self.known:,} known and {self.changed:,} changed."
        )


class History:
    """A shop's imports and live events. With no `store`, only the archived live events are read."""

    def __init__(self, folder: Folder, store: "Store | None" = None) -> None:
        self._folder, self._partitions, self._store = folder, folder.partitions, store

    def __repr__(self) -> str:
        return f"History({str(self._folder.path)!r})"

    def events(self) -> pl.LazyFrame:
        """Return the events that count: each order once, as its newest record has it, and none that was cancelled.

        Products and customers go by their own ids, where an export or an event gave another. Impressions are
        left out.
        """
        snapshot = self.snapshot()
        parts = [pl.LazyFrame(schema=EVENT_COLUMNS), snapshot.imported(), snapshot.live()]
        events = pl.concat(parts, how="diagonal_relaxed").select(list(EVENT_COLUMNS)).cast(EVENT_COLUMNS)
        if (unfinished := Ledger.of(self._folder).unfinished()).erased:
            tables = replace(snapshot.side_tables(("identities", "sign_ins")), events=events.collect())
            events = without_erased(tables, unfinished).events.lazy()
        return events.filter(pl.col("event") != "impression").with_columns(
            pl.col("item_id").replace(dict(snapshot.aliases.products)),
            pl.col("user_id").replace(dict(snapshot.aliases.customers)),
        )

    def snapshot(self) -> Snapshot:
        """Return the history as it is now, for reading."""
        return self._partitions.reading(lambda manifest: Snapshot(self._folder, manifest, self._store))

    def sealed_snapshot(self, new: NewImport | None = None) -> Snapshot:
        """Seal the SQL tail, and return the history as it would be with a `new` import. Hold `Folder.training`."""
        mark = self._store.seal() if self._store else None
        return self._partitions.reading(
            lambda manifest: Snapshot(self._folder, manifest, self._store, mark, new)
        )

    def imports(self) -> list[Import]:
        """Return every import, oldest first."""
        manifest = self._partitions.manifest()
        standing = {each.id for each in manifest.standing_imports()}
        return [
            Import(
                id=str(each.id),
                state="undone" if each.undone_at else "active" if each.id in standing else "replaced",
                imported_at=each.imported_at,
                as_of=each.as_of,
                sources=each.sources,
                replaces=each.replaces,
                can_undo=not (each.undone_at or each.is_final),
                **each.counts.model_dump(),
            )
            for each in manifest.imports
        ]

    def side_tables(self, *names: str) -> Tables:
        """Return what the imports that count say of customers, without reading any event."""
        return self._partitions.reading(
            lambda manifest: folded(self._partitions, manifest.standing_imports(), names)
        )

    def remembered_columns(self) -> dict[str, str]:
        """Return how the headers of the exports so far were understood."""
        standing = self._partitions.manifest().standing_imports()
        return standing[-1].columns if standing else {}

    def undo(self, import_id: str | int) -> Import:
        """Take an import out of the history, and bring back whatever it replaced or cancelled.

        Lists follow at the next training. `endcap imports undo` does both.
        """
        with self._folder.training_alone(), self._folder.locked(), self._partitions.editing() as manifest:
            undone = self._undoable(manifest, str(import_id))
            undone.undone_at, undone.records, undone.tables = time(), [], {}
            if not manifest.standing_imports():
                raise ConflictError(
                    f"Import {undone.id} is the only one, and a shop needs one. Run `endcap train` on the right "
                    "export with --replace, and then undo this one."
                )
        return self.imports()[undone.id - 1]

    def kept_imports(self) -> list[Tables]:
        """Return all that is stored of each import, whether it counts or not."""
        return self._partitions.reading(lambda manifest: [self._tables_of(each) for each in manifest.imports])

    def rewrite_imports(self, edit: Callable[[Tables], Tables]) -> int:
        """Let `edit` remove rows from each import that is kept, and return how many events it removed."""
        removed = 0
        with self._folder.locked(), self._partitions.editing() as manifest:
            for stored in manifest.imports:
                before = self._tables_of(stored)
                if (after := edit(before)) is before:
                    continue
                gone = before.events.select("row").join(after.events.select("row"), on="row", how="anti")[
                    "row"
                ]
                is_gone = pl.col("row").is_in(gone.implode())
                stored.records = self._partitions.remove_rows(stored.records, is_gone, "timestamp")
                removed += len(gone)
                for name, frame in frames_of(after).items():
                    if name in SIDE_TABLES and frame.height != stored.tables[name].rows:
                        stored.tables[name] = self._partitions.write(IMPORTS, frame)
        return removed

    def _tables_of(self, stored: StoredImport) -> Tables:
        """Its events keep their `row`."""
        least = pl.LazyFrame(schema={"row": pl.Int64, "item_id": pl.String, "event": pl.String})
        records = pl.concat([least, *map(self._partitions.scan, stored.records)], how="diagonal_relaxed")
        events = records.filter(~pl.col("event").is_in([CANCEL, VOID])).drop(
            "partial", "same_as", strict=False
        )
        frames: dict[str, Any] = {
            name: self._partitions.scan(file).collect()
            for name, file in stored.tables.items()
            if name in SIDE_TABLES
        }
        return Tables(events=collected(events, sum(each.rows for each in stored.records)), **frames)

    def _undoable(self, manifest: HistoryManifest, import_id: str) -> StoredImport:
        found = next((each for each in manifest.imports if str(each.id) == import_id), None)
        if found is None:
            raise NotFoundError(
                f"There is no import {import_id!r}. `endcap imports list` shows those that there are."
            )
        if found.undone_at:
            raise ConflictError(f"Import {found.id} has been undone already.")
        if found.is_final:
            raise ConflictError(
                f"Import {found.id} is older than `retrain.keep_undo_days`, so what it replaced has been deleted. "
                "Run `endcap train` on the right export with --replace."
            )
        return found
