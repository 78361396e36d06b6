"""The history at one moment: every record, and which of them count."""

from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from time import time
from typing import TYPE_CHECKING

import polars as pl

from endcap.catalogue.snapshot import Catalogue
from endcap.catalogue.versions import CatalogueDraft
from endcap.data.long_tables import collected, concatenated
from endcap.data.merge import merge_other_tables, with_buyers_of_returns
from endcap.data.tables import Tables, stacked
from endcap.errors import ModelError
from endcap.history import overlap
from endcap.history.imports import SIDE_TABLES, NewImport, digest_of, folded, frames_of, has_hashes
from endcap.history.index import stored_aliases
from endcap.history.released_catalogue import released_lists
from endcap.history.superseding import Aliases, nothing_superseded, superseded_with
from endcap.people.attributes import with_stored_attributes
from endcap.people.ledger import Ledger, without_erased
from endcap.people.links import live_aliases
from endcap.people.sources import credible
from endcap.store.folder import Folder
from endcap.store.imports import ROW_BITS, event_records, void_records, write_import
from endcap.store.partitions import EVENTS, SUPERSEDED, HistoryManifest, Partition, SealedStore, StoredImport
from endcap.store.records import CANCEL, USER, VOID, LogMark
from endcap.times import epoch_seconds

if TYPE_CHECKING:
    from endcap.store.store import Store

_FIRST_STORE = 1 << 22  # the records of stores are numbered above those of any import
_IS_IMPORTED = pl.col("row") < _FIRST_STORE << ROW_BITS
IS_EVENT = ~pl.col("event").is_in([CANCEL, VOID])
_BOOKKEEPING = ("row", "origin", "as_of", "arrived", "partial", "same_as")
_OF_THE_LOG = ("position", "person", "received", "trusted", "source", "recommendation_id", "simulated")
_LONGEST_GAP, _CLOSED_GAP = timedelta(days=14), timedelta(hours=1)


class Snapshot:
    """Reads the manifest once. Records that have come since the last `commit` are compared with the rest.

    With a `mark`, it holds the live events up to there; without, all of them. With no `store`, only those
    that have been sealed.
    """

    lag = 0.0  # the seconds by which `tables` has moved the latest live events back, to close gaps
    _indexed_to = 0  # sign-ins until this position are not looked up
    _since = 0.0  # imported events before this time are not read, nor live partitions that end before it

    def __init__(
        self,
        folder: Folder,
        manifest: HistoryManifest,
        store: "Store | None",
        mark: LogMark | None = None,
        new: NewImport | None = None,
    ) -> None:
        self._folder, self._partitions, self._store = folder, folder.partitions, store
        self._manifest, self._new, self.mark = manifest, new, mark
        self.imports = [] if new and new.replaces else manifest.standing_imports()
        for key in {each.email_key for each in self.imports if each.email_key}:
            folder.hasher_of(key)
        self._imported = {each.id: self._records_of(each) for each in self.imports}
        # Those that the history index still holds. Their records stay until `commit`.
        self.undone = undone_since_settled(manifest)
        self._logs = self._live_records()
        self.superseded = self._settle()
        self.added: StoredImport | None = None  # what `new` becomes
        self._added_records: list[pl.LazyFrame] = []
        if new:
            self._add(new)

    def catalogue_draft(self, name: str | None = None) -> CatalogueDraft:
        """Return the catalogue with every live change so far, and the product lists of the imports that count.

        `name` is the version to start from in a folder that has no pointer yet.
        """
        folder, new = self._folder, self._new
        undone = [str(each.id) for each in self._manifest.imports if each.id not in self._imported]
        with suppress(ModelError):  # a folder that is new, or that is being repaired
            name = folder.current().catalogue
        is_anew = new is not None and new.replaces
        draft = CatalogueDraft(
            folder, self._store, name, undone, partial(released_lists, folder, undone), is_anew
        )
        if new and self.added:
            draft.add(new.tables.products, str(self.added.id), new.as_of if new.is_as_of_stated else None)
        return draft

    @property
    def import_ids(self) -> list[int]:
        """Those of the imports that count, the new one included."""
        return list(self._imported)

    def imported(self) -> pl.LazyFrame:
        """Return the imports' events that count, each with its `row`, in the order in which they came."""
        records = [rows for each in self._imported.values() for rows in each]
        return self.counting(diagonal(records))

    def counting(self, records: pl.LazyFrame) -> pl.LazyFrame:
        """Return those of some records that are events, and count."""
        return records.filter(IS_EVENT, ~pl.col("row").is_in(self.superseded["row"].implode()))

    def logged(self) -> pl.LazyFrame | None:
        """Return every live event but impressions, whether it counts or not, each with its `row`."""
        return pl.concat(self._logs.values()) if self._logs else None

    def live(self) -> pl.LazyFrame:
        """Return the live events that count, each under the customer whose it has turned out to be."""
        if (logged := self.logged()) is None:
            return diagonal([]).with_columns(trusted=True)
        return credible(under_owners(self.counting(logged)), self.imported())

    def side_tables(self, names: Sequence[str] = SIDE_TABLES) -> Tables:
        """Return what the imports say of customers, the later over the earlier."""
        stored = folded(self._partitions, self.imports, names)
        if self._new is None:
            return stored
        return merge_other_tables(stored, Tables(**{name: getattr(self._new.tables, name) for name in names}))

    def identities(self) -> pl.DataFrame | None:
        """Return every alias that an import or a live event has given, with its customer."""
        pairs = live_aliases(self._store) if self._store else None
        live = pairs if pairs is not None and pairs.height else None
        return stacked(self.side_tables(("identities",)).identities, live)

    def tables(self, catalogue: Catalogue) -> Tables:
        """Return all that training learns from, but for the `catalogue`, which has the product lists."""
        listed = self.side_tables()
        imported = self._imported_events()
        live_rows = sum(
            each.rows
            for sealed in self._manifest.stores.values()
            for each in sealed.partitions.get(EVENTS, ())
        )
        recent = as_learned(collected(self.live(), live_rows), imported, catalogue)
        events = imported
        if recent.height:
            recent, self.lag = without_gap(recent, imported)
            events = concatenated([imported, recent])
        if recent.height or len(self._imported) > 1:
            events = with_buyers_of_returns(events)
        tables = replace(
            listed,
            events=events,
            identities=self.identities(),
            readings=self._new.tables.readings if self._new else (),
        )
        tables = without_erased(tables, Ledger.of(self._folder).unfinished())
        return with_stored_attributes(tables, self._store) if self._store else tables

    def commit(self, erased: Ledger) -> None:
        """Store the new import, without the people `erased` since it was read. Hold both of the folder's locks."""
        with self._partitions.editing() as manifest:
            if self._new and self.added:
                records, tables = self._added_records, self._new.tables
                if erased.in_tables(tables):
                    tables = without_erased(replace(tables, events=records[0].collect()), erased)
                    records = [tables.events.lazy(), *records[1:]]
                side = {name: frame for name, frame in frames_of(tables).items() if name in SIDE_TABLES}
                write_import(self._partitions, self.added, records, side)
                manifest.imports.append(self.added)
            manifest.settled_imports = self.import_ids
            for undone in self.undone:
                manifest.imports[undone.id - 1].records, manifest.imports[undone.id - 1].tables = [], {}
            for identity, sealed in self._manifest.stores.items():
                is_own = self.mark is not None and identity == self.mark.store
                reach = self.mark.position if self.mark and is_own else _sealed_events(sealed)
                manifest.stores[identity].settled_to = reach
            if self.superseded.is_empty():
                manifest.superseded = None
            elif not self.superseded.equals(self._stored_superseded):
                manifest.superseded = self._partitions.write(SUPERSEDED, self.superseded)

    @cached_property
    def aliases(self) -> Aliases:
        known = stored_aliases(self._folder)
        if self._new is None or (pairs := self._new.tables.identities) is None:
            return known
        added = dict(pairs.select("alias", "user_id").iter_rows())
        return replace(known, customers=ChainMap(known.customers, added))  # type: ignore[arg-type]

    @property
    def _is_settled(self) -> bool:
        """Whether the stored verdicts still hold, but for those that name an undone import's records.

        They do not once imports have been replaced, or brought back.
        """
        settled = self._settled_imports
        is_unchanged = settled == [each.id for each in self.imports][: len(settled)]
        return is_unchanged and not any(each.replaces for each in self.undone)

    @property
    def _settled_imports(self) -> list[int]:
        undone = [each.id for each in self.undone]
        return [number for number in self._manifest.settled_imports if number not in undone]

    @cached_property
    def _stored_superseded(self) -> pl.DataFrame:
        stored = self._manifest.superseded
        return (
            self._partitions.scan(stored).collect() if stored and self._is_settled else nothing_superseded()
        )

    def _records_of(self, stored: StoredImport) -> list[pl.LazyFrame]:
        def scanned(partition: Partition) -> pl.LazyFrame:
            rows, moment = self._partitions.scan(partition), pl.col("timestamp")
            if partition.earliest is None or partition.earliest >= self._since or not self._since:
                return rows
            return rows.filter(
                (moment >= datetime.fromtimestamp(self._since, UTC)) | moment.is_null() | ~IS_EVENT
            )

        return [
            overlap.as_of(scanned(each), stored.as_of, stored.imported_at)
            for each in stored.records
            if each.latest is None or each.latest >= self._since
        ]

    def _live_records(self) -> dict[str, pl.LazyFrame]:
        """Return the events of each store that the shop has had, by its identity."""
        store, logs = self._store, {}
        for identity, sealed in self._manifest.stores.items():
            if (store is None or identity != store.identity) and (
                partitions := sealed.partitions.get(EVENTS)
            ):
                logs[identity] = pl.concat(map(self._partitions.scan, partitions))
        if store:
            through = self.mark.position if self.mark else None
            logs[store.identity] = store.tail.with_owners(
                store.event_log.scan(through=through, since=self._since or None, kind=EVENTS),
                through,
                self._indexed_to,
            )
        arrived = epoch_seconds(pl.col("received"))
        return {
            identity: rows.with_columns(
                row=pl.col("position") + (_FIRST_STORE + int(identity[:5], 16) << ROW_BITS),
                as_of=pl.coalesce("as_of", arrived),
                arrived=arrived,
            )
            for identity, rows in logs.items()
        }

    def _settle(self) -> pl.DataFrame:
        settled_imports = self._settled_imports if self._is_settled else []
        earlier = [rows for number in settled_imports for rows in self._imported[number]]
        unsettled = []
        for identity, rows in self._logs.items():
            sealed = self._manifest.stores.get(identity)
            is_settled = pl.col("position") <= (sealed.settled_to if sealed and self._is_settled else 0)
            earlier.append(rows.filter("trusted", is_settled))
            unsettled.append(rows.filter("trusted", ~is_settled))
        found, freed = _without_verdicts_of(self._stored_superseded, self.undone)
        batches = []
        if len(freed):  # they are compared again, since another record may beat them too
            is_freed = pl.col("row").is_in(freed.implode())
            again = diagonal(earlier).filter(is_freed).collect()
            earlier = [rows.filter(~is_freed) for rows in earlier]
            by_source = again.with_columns(is_live=~_IS_IMPORTED).partition_by("is_live", include_key=False)
            batches = [([rows.lazy()], False) for rows in by_source]
        batches += [
            (records, True) for number, records in self._imported.items() if number not in settled_imports
        ]
        for records, is_export in [*batches, (unsettled, False)]:
            if records and (new := diagonal(records)).head(1).collect().height:
                rivals = _without_imported_losers(earlier, found)
                found = _joined(found, superseded_with(new, rivals, self.aliases, is_export))
                earlier += records
        return found

    def _add(self, new: NewImport) -> None:
        number, now, tables = len(self._manifest.imports) + 1, time(), new.tables
        remembered = self.imports[-1].columns if self.imports else {}
        self.added = added = StoredImport(
            id=number,
            imported_at=now,
            as_of=new.as_of,
            sources=list(
                dict.fromkeys(self._folder.hasher.text(each.name) for each in tables.readings if each.columns)
            ),
            digest=digest_of(tables),
            replaces=new.replaces,
            columns=remembered | tables.mapping if new.columns is None else new.columns,
            email_key=self._folder.hasher.fingerprint if has_hashes(tables) else None,
        )
        events = event_records(tables.events.lazy(), number)
        voids = [] if tables.voided is None else [void_records(tables.voided.lazy(), number)]
        earlier = [rows for each in self._imported.values() for rows in each]
        earlier += [rows.filter("trusted") for rows in self._logs.values()]
        rivals = _without_imported_losers(earlier, self.superseded)

        def compared(moment: float) -> overlap.Comparison:
            dated = [overlap.as_of(each, moment, now) for each in (events, *voids)]
            return overlap.compare(
                dated[0], dated[1:], rivals, self.aliases if rivals else Aliases(), new.overlap
            )

        if not new.is_as_of_stated:
            new = replace(new, as_of=min(new.as_of, overlap.made_by(events, voids, rivals)))
        own_time, as_newest = self._times_of(new, added.digest)
        comparison, added.as_of = compared(as_newest), as_newest
        if own_time < as_newest and not comparison.is_in_parts:
            comparison, added.as_of = compared(own_time), own_time
        found = comparison.superseded.join(self.superseded, on="row", how="anti")
        added.counts = overlap.row_counts(number, tables.events.height, found)
        self.superseded = _joined(self.superseded, found)
        self._added_records = [comparison.events.drop("origin", "as_of", "arrived"), *voids]
        self._imported[number] = [overlap.as_of(each, added.as_of, now) for each in self._added_records]

    def _times_of(self, new: NewImport, digest: str) -> tuple[float, float]:
        """Return when an export was made, and the time that it would have as the newest of the imports."""
        newest = max((each.as_of for each in self.imports), default=0.0)
        if new.is_as_of_stated:
            return new.as_of, new.as_of
        if twin := next((each for each in self.imports if digest and each.digest == digest), None):
            return twin.as_of, twin.as_of
        events = new.tables.events
        reach = max((file.latest or 0 for each in self.imports for file in each.records), default=0)
        last = (
            events.select(pl.max("timestamp").dt.epoch("s")).item() if "timestamp" in events.columns else None
        )
        # A file's time is easily lost. One whose orders reach as far as any before it is no older than they.
        is_older = isinstance(last, int) and last < int(reach)
        return new.as_of if is_older else max(new.as_of, newest), max(new.as_of, newest)

    def _imported_events(self) -> pl.DataFrame:
        if self._new and not self.imports and self.superseded.is_empty():
            return self._new.tables.events  # a first export, which need not be copied
        rows = sum(file.rows for each in self.imports for file in each.records)
        events = self.imported()
        if "same_as" in events.collect_schema():  # with no dates, a repeated row keeps its first place
            events = events.sort(pl.coalesce("same_as", "row"))
        return collected(
            events.drop(_BOOKKEEPING, strict=False),
            rows + (self._new.tables.events.height if self._new else 0),
        )


def undone_since_settled(manifest: HistoryManifest) -> list[StoredImport]:
    return [each for each in manifest.imports if each.undone_at and each.id in manifest.settled_imports]


def _without_verdicts_of(
    found: pl.DataFrame, undone: Sequence[StoredImport]
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the verdicts that name no record of these imports, and the other rows that theirs had beaten."""
    lost, won = (
        (pl.col(name) // (1 << ROW_BITS)).is_in([each.id for each in undone]) for name in ("row", "by")
    )
    return found.filter(~lost, ~won), found.filter(~lost, won)["row"]


def _sealed_events(sealed: SealedStore) -> int:
    return max((each.last for each in sealed.partitions.get(EVENTS, ())), default=0)


def diagonal(records: Sequence[pl.LazyFrame]) -> pl.LazyFrame:
    least = pl.LazyFrame(schema={"row": pl.Int64, "item_id": pl.String, "event": pl.String})
    return pl.concat([least, *records], how="diagonal_relaxed")


def _joined(found: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([found, more.join(found, on="row", how="anti", maintain_order="left")])


def _without_imported_losers(records: Sequence[pl.LazyFrame], found: pl.DataFrame) -> list[pl.LazyFrame]:
    """Those need not be beaten again. A live loser stays, so that a line does not claim a second purchase."""
    losers = found.filter(_IS_IMPORTED)["row"].implode()
    return [rows.filter(~pl.col("row").is_in(losers)) for rows in records]


def under_owners(logged: pl.LazyFrame) -> pl.LazyFrame:
    """Return live events, each under the customer whose it has turned out to be."""
    customer = pl.when(pl.col("person").str.starts_with(USER)).then(pl.col("person").str.strip_prefix(USER))
    # A customer's events lose their visitor id, or training would give them that browser's later visits too.
    events = logged.with_columns(user_id=customer)
    events = events.with_columns(pl.when(pl.col("user_id").is_null()).then("visitor_id"))
    # A browser cannot say what anything costs.
    return events.with_columns(pl.when("trusted").then(name) for name in ("variant_id", "sku", "price"))


def as_learned(live: pl.DataFrame, imported: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    """Return the live events that models learn from, with only the columns that say anything of them."""
    live = live.filter(pl.col("event") != "dismiss")  # it is a control, which can be taken back
    live = _of_known_products(live, imported, catalogue).drop(*_BOOKKEEPING, *_OF_THE_LOG, strict=False)
    return live.select(each.name for each in live if each.count())


def _of_known_products(live: pl.DataFrame, imported: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    """A browser cannot invent a product."""
    if live.is_empty() or live["trusted"].all():
        return live
    names = [
        frame[column].unique().cast(pl.String).alias("")
        for frame in (imported, live.filter("trusted"))
        for column in ("item_id", "variant_id", "sku")
        if column in frame.columns
    ]
    listed = [name for name in live["item_id"].unique() if catalogue.find(name) >= 0]
    is_known = pl.col("item_id").is_in(pl.concat([*names, pl.Series("", listed, pl.String)]).implode())
    return live.filter(pl.col("trusted") | is_known | (pl.col("event") == "search"))


def without_gap(live: pl.DataFrame, imported: pl.DataFrame) -> tuple[pl.DataFrame, float]:
    """Return live events moved back over any long gap, and by how many seconds the last were.

    After an old export, today's events would age all of it away and retire every product.
    """
    if "timestamp" not in imported.columns or (end := imported["timestamp"].max()) is None:
        return live.sort("timestamp", maintain_order=True), 0.0  # row order may have to stand in for time
    times = pl.col("timestamp")
    later = live.filter(times > end)["timestamp"].unique().sort()
    gaps = pl.concat([pl.Series([end], dtype=later.dtype), later]).diff().drop_nulls()
    shift, lag = pl.lit(timedelta(0)), 0.0
    for start, gap in zip(later.filter(gaps > _LONGEST_GAP), gaps.filter(gaps > _LONGEST_GAP), strict=True):
        shift += pl.when(times >= start).then(gap - _CLOSED_GAP).otherwise(timedelta(0))
        lag += (gap - _CLOSED_GAP).total_seconds()
    return live.with_columns(times - shift), lag
