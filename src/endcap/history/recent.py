"""The history since its index was written, read without the partitions that no newer record can meet."""

from dataclasses import replace
from time import time
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import polars as pl

from endcap.catalogue.snapshot import Catalogue
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, PURCHASE
from endcap.data.identities import SIGN_IN_SCHEMA, Names
from endcap.data.increments.additions import Additions, RecountNeeded
from endcap.data.merge import with_buyers_of_returns
from endcap.data.tables import Tables, stacked
from endcap.history.imports import SIDE_TABLES, NewImport, folded
from endcap.history.snapshot import (
    IS_EVENT,
    Snapshot,
    as_learned,
    diagonal,
    under_owners,
    undone_since_settled,
    without_gap,
)
from endcap.history.undone_names import only_named_by
from endcap.people.links import live_aliases
from endcap.people.sources import credible
from endcap.store.folder import Folder
from endcap.store.partitions import EVENTS, HistoryManifest
from endcap.store.records import SIGNED_IN, VISITOR, LogMark

if TYPE_CHECKING:
    from endcap.store.store import Store

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

_REACH = (
    31 * DAY
)  # no rule pairs records that are further apart, unless they have an order's number in common


class Unindexed(NamedTuple):
    """The live events that the index lacks."""

    events: int = 0
    earliest: float = np.inf  # of the times when they happened, and when they came; 0 if one cancels an order
    has_trusted: bool = False

    @staticmethod
    def of(store: "Store | None", after: int, through: int | None) -> "Unindexed":
        if store is None:
            return Unindexed()
        columns = ["timestamp", "received", "trusted", "event"]
        rows = store.event_log.scan(after, through, columns=columns, kind=EVENTS).collect()
        if rows.is_empty():
            return Unindexed()
        seconds = pl.min_horizontal("timestamp", "received").dt.epoch("s")
        earliest = rows.select(pl.when(IS_EVENT).then(seconds).otherwise(0).min()).item()
        return Unindexed(rows.height, earliest, rows["trusted"].any())


class RecentSnapshot(Snapshot):
    """A snapshot that is good only for its `additions`. Unless it `is_lasting`, it must not be committed."""

    def __init__(
        self,
        folder: Folder,
        manifest: HistoryManifest,
        store: "Store | None",
        mark: LogMark | None,
        new: NewImport | None,
        indexed_to: int,
        is_lasting: bool,
        live: Unindexed,
    ) -> None:
        self._indexed_to = indexed_to
        earliest = min(live.earliest, _earliest_of(new.tables) if new else np.inf)
        if not (undone_since_settled(manifest) or (is_lasting and live.has_trusted)):
            self._since = max(min(earliest, time()) - _REACH, 0)
        super().__init__(folder, manifest, store, mark, new)

    def additions(self, indexed: Dataset, lag: float, catalogue: Catalogue) -> Additions:
        """Return what the history has gained and lost since `indexed`, whose live events were moved back by `lag`."""
        listed = self._new.tables if self._new else Tables()
        exported = self.counting(diagonal(self._imported[self.added.id] if self.added else [])).collect()
        if lag and exported.height:
            raise RecountNeeded("the export may fill a gap that had been closed")
        unnamed = Names()
        if self.undone:
            if lag:
                raise RecountNeeded("the undone import may have left a gap that had been closed")
            exported = pl.concat([self._brought_back(), exported], how="diagonal_relaxed")
            unnamed = self._only_undone_names()
        end = pl.Series([round(indexed.end * 1e6)]).cast(pl.Datetime("us", "UTC")).to_frame("timestamp")
        live = as_learned(self._new_live_events(indexed, exported), exported, catalogue)
        self.lag = lag
        if live.height:
            known = pl.concat([end, exported], how="diagonal_relaxed")
            live, closed = without_gap(_moved_back(live, lag), known)
            self.lag += closed
        events = with_buyers_of_returns(pl.concat([exported, live], how="diagonal_relaxed"))
        aliases = live_aliases(self._store, self._indexed_to) if self._store else None
        added = Tables(
            events,
            users=listed.users,
            products=listed.products,
            identities=stacked(listed.identities, aliases),
            sign_ins=listed.sign_ins,
        )
        return Additions(added, self._removed(lag), self._handovers(), unnamed, bool(self.undone))

    @property
    def _own_log(self) -> pl.LazyFrame | None:
        return self._logs[self._store.identity] if self._store else None

    def _new_live_events(self, indexed: Dataset, exported: pl.DataFrame) -> pl.DataFrame:
        """Those that count. What a source has sent before them bears on that."""
        if self._own_log is None:
            return pl.DataFrame(schema={"event": pl.String})
        is_new = pl.col("position") > self._indexed_to
        new = under_owners(self.counting(self._own_log.filter(is_new))).collect()
        browsing = new.filter(~pl.col("trusted"))
        if browsing.is_empty():
            return new
        of_these_sources = pl.col("source").is_in(browsing["source"].unique().drop_nulls().implode())
        earlier = under_owners(self._own_log.filter(~is_new, of_these_sources, ~pl.col("trusted")))
        names = browsing["user_id"].drop_nulls().unique()
        stored = indexed.histories.take(indexed.users.encode(names))
        buyers = names.gather(np.unique(stored.rows[stored.kinds == PURCHASE])).to_frame()
        customers = pl.concat([buyers, exported], how="diagonal_relaxed").lazy()
        return credible(pl.concat([earlier, new.lazy()]), customers).filter(is_new).collect()

    def _removed(self, lag: float) -> pl.DataFrame:
        beaten = self.superseded.join(self._stored_superseded, on="row", how="anti")["row"]
        counted = IS_EVENT & ~pl.col("row").is_in(self._stored_superseded["row"].implode())
        undone = self._undone_records().filter(counted).collect()
        return pl.concat([undone, self._indexed_events(beaten, lag)], how="diagonal_relaxed")

    def _undone_records(self) -> pl.LazyFrame:
        return diagonal([rows for each in self.undone for rows in self._records_of(each)])

    def _brought_back(self) -> pl.DataFrame:
        """The events that only an undone import had repeated, edited or cancelled."""
        rows = self._stored_superseded.join(self.superseded, on="row", how="anti")["row"]
        events = self._indexed_events(rows, 0.0)
        return events.select(each for each in events if each.count() or each.name in ("item_id", "event"))

    def _only_undone_names(self) -> Names:
        """Return the ids and aliases that go with the undone imports, unless those had joined people who stay."""
        gone, standing = folded(self._partitions, self.undone, SIDE_TABLES), self.side_tables()
        if gone.users is not None:
            raise RecountNeeded("a customer list has been undone")
        logged = self.logged()
        records = [self.imported(), *([] if logged is None else [under_owners(self.counting(logged))])]
        standing = replace(standing, identities=self.identities())
        return only_named_by(
            replace(gone, events=self._undone_records().collect()), standing, diagonal(records)
        )

    def _indexed_events(self, numbers: pl.Series, lag: float) -> pl.DataFrame:
        """Those of these rows that are events, and that had come when the index was written."""
        if numbers.is_empty():
            return diagonal([]).collect()
        records = [rows for each in self.imports for rows in self._imported[each.id]]
        for identity, rows in self._logs.items():
            if self._store and identity == self._store.identity:
                rows = rows.filter(pl.col("position") <= self._indexed_to)
            records.append(_moved_back(under_owners(rows), lag))
        return diagonal(records).filter(IS_EVENT, pl.col("row").is_in(numbers.implode())).collect()

    def _handovers(self) -> pl.DataFrame:
        facts = self._store.facts.of_kind(SIGNED_IN, after=self._indexed_to) if self._store else []
        through = self.mark.position if self.mark else 0
        pairs = [
            (fact.person.removeprefix(VISITOR), fact.value)
            for fact in sorted(facts, key=lambda fact: fact.position)
            if fact.position <= through
        ]
        return pl.DataFrame(pairs, SIGN_IN_SCHEMA, orient="row")


def _earliest_of(export: Tables) -> float:
    """News that an order is void may be of any order, and an undated row may repeat any other."""
    events = export.events
    if export.voided is not None and export.voided.height:
        return 0.0
    if events.is_empty():
        return np.inf
    if "timestamp" not in events.columns or events["timestamp"].has_nulls():
        return 0.0
    return float(events.select(pl.col("timestamp").min().dt.epoch("s")).item())


def _moved_back(events: Frame, seconds: float) -> Frame:
    return events.with_columns(pl.col("timestamp") - pl.duration(microseconds=round(seconds * 1e6)))
