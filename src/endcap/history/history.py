"""A shop's one history: its imports and its live events. Training, reports and experiments all read it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import time
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import polars as pl

from endcap.catalogue.snapshot import Catalogue
from endcap.data.identities import Identities, Names, among
from endcap.data.tables import Tables
from endcap.errors import IMPORT_AGAIN, ConflictError, NotFoundError
from endcap.history.imports import SIDE_TABLES, NewImport, folded, frames_of
from endcap.history.snapshot import IS_EVENT, Snapshot, diagonal
from endcap.people.ledger import Ledger, without_erased
from endcap.store.folder import Folder
from endcap.store.partitions import IMPORTS, HistoryManifest, StoredImport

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
_SHARED = ("session_id", "order_id", "order_ref")  # by which an event that names nobody is somebody's
_KEPT_COLUMNS = pl.Schema(dict.fromkeys(("event", "user_id", "visitor_id", *_SHARED), pl.String()))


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
        # By today's catalogue and aliases, since the index has only those of the last training.
        aliases = Identities.of(Tables(identities=snapshot.identities())).aliases
        return events.filter(pl.col("event") != "impression").with_columns(
            _own_item_ids(snapshot.catalogue_draft().catalogue),
            pl.col("user_id").replace(aliases["alias"], aliases["user_id"]),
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
                can_undo=each.can_undo,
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

        Lists follow at the next update or training. `endcap imports undo` does both.
        """
        with self._folder.training_alone(), self._folder.locked(), self._partitions.editing() as manifest:
            undone = self._undoable(manifest, str(import_id))
            undone.undone_at = time()
            if undone.id not in manifest.settled_imports:  # or the next update reads what to subtract
                undone.records, undone.tables = [], {}
            if not manifest.standing_imports():
                raise ConflictError(
                    f"Import {undone.id} is the only one, and a shop needs one.",
                    IMPORT_AGAIN,
                    "Then undo this one.",
                )
        return self.imports()[undone.id - 1]

    def kept_ids(self) -> Names:
        """Return every id in the events of the imports that are kept, whether they count or not."""

        def read(manifest: HistoryManifest) -> Names:
            records = self._with_ids(manifest.imports)
            return Names(_distinct(records, "user_id"), _distinct(records, "visitor_id"))

        return self._partitions.reading(read)

    def kept_around(self, names: Names) -> pl.Expr:
        """Return a condition on kept events: these people's, and all others that can tell whose those are.

        The others share a browser, a visit or an order with them, or are refunds that name nobody.
        """

        def read(manifest: HistoryManifest) -> pl.Expr:
            records, is_signed_in = self._with_ids(manifest.imports), among("user_id", names.users)
            browsers = names.visitors | _distinct(records.filter(is_signed_in), "visitor_id")
            is_named = is_signed_in | among("visitor_id", browsers)
            named = records.filter(is_named).select(_SHARED).collect(engine="streaming")
            is_refund = (pl.col("event") == "return") & pl.col("user_id").is_null()
            return pl.any_horizontal(
                is_named, is_refund, *(among(each.name, each.drop_nulls().unique()) for each in named)
            )

        return self._partitions.reading(read)

    def kept_imports(self, where: pl.Expr | None) -> list[Tables]:
        """Return each kept import's side tables, with its events that meet a condition; with None, with none."""
        return self._partitions.reading(
            lambda manifest: [self._tables_of(each, where) for each in manifest.imports]
        )

    def rewrite_imports(self, edit: Callable[[Tables], Tables], where: pl.Expr) -> pl.DataFrame:
        """Let `edit` remove rows from what `kept_imports` gives, and return the events that it removed.

        Only the partitions that hold those are written again.
        """
        removed = [pl.DataFrame(schema=_KEPT_COLUMNS)]
        with self._folder.locked(), self._partitions.editing() as manifest:
            for stored in manifest.imports:
                before = self._tables_of(stored, where)
                if (after := edit(before)) is before:
                    continue
                removed.append(before.events.join(after.events.select("row"), on="row", how="anti"))
                is_gone = pl.col("row").is_in(removed[-1]["row"].implode())
                stored.records = self._partitions.remove_rows(stored.records, is_gone, "timestamp")
                for name, frame in frames_of(after).items():
                    if name in SIDE_TABLES and frame.height != stored.tables[name].rows:
                        stored.tables[name] = self._partitions.write(IMPORTS, frame)
        return pl.concat(removed, how="diagonal_relaxed")

    def _tables_of(self, stored: StoredImport, where: pl.Expr | None) -> Tables:
        """Its events keep their `row`."""
        own = diagonal([*map(self._partitions.scan, stored.records)]).drop("partial", "same_as", strict=False)
        events = own.clear() if where is None else self._with_ids([stored]).filter(IS_EVENT, where)
        frames: dict[str, Any] = {
            name: self._partitions.scan(file).collect()
            for name, file in stored.tables.items()
            if name in SIDE_TABLES
        }
        return Tables(
            events=events.select(own.collect_schema().names()).collect(engine="streaming"), **frames
        )

    def _with_ids(self, imports: Sequence[StoredImport]) -> pl.LazyFrame:
        """Their records, with every column that names somebody."""
        records = [self._partitions.scan(each) for stored in imports for each in stored.records]
        return diagonal([pl.LazyFrame(schema=_KEPT_COLUMNS), *records])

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
                f"Import {found.id} is older than `retrain.keep_undo_days`, so what it replaced has been deleted.",
                IMPORT_AGAIN,
            )
        return found


def _own_item_ids(catalogue: Catalogue) -> pl.Expr:
    """Each event's product by its own id, where the catalogue knows any id that the event gives."""
    items = catalogue.records.all_ids()
    names, own = pl.Series(list(items), dtype=pl.String), catalogue.ids.gather(list(items.values()))
    found = (
        pl.col(column).replace_strict(names, own, default=None, return_dtype=pl.String)
        for column in ("item_id", "variant_id", "sku")
    )
    return pl.coalesce(*found, "item_id").alias("item_id")


def _distinct(records: pl.LazyFrame, column: str) -> frozenset[str]:
    return frozenset(records.select(column).drop_nulls().unique().collect(engine="streaming").to_series())
