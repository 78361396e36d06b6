"""What keeps a shop from growing without end. Nothing that a model learns from is deleted."""

from time import time
from typing import TYPE_CHECKING

import polars as pl

from endcap.data.events import DAY
from endcap.history.index import read_index
from endcap.history.superseding import with_last_winners
from endcap.store import schema
from endcap.store.folder import Folder
from endcap.store.imports import ROW_BITS
from endcap.store.partitions import EVENTS, IMPRESSIONS, SERVED, SUPERSEDED, TOTALS

if TYPE_CHECKING:
    from endcap.store.store import Store

# How long a sealed event also stays in SQL, where a retry is known as one and a sign-in takes the visit at once.
TAIL_DAYS, TAIL_DAYS_OF_IMPRESSIONS = 7, 1


def tidy_logs(folder: Folder, store: "Store") -> None:
    """Seal the logs and shorten the SQL tail, unless another process is writing the folder."""
    now, event = time(), schema.events.c
    with folder.locked_if_free() as is_free:
        if not is_free:
            return
        store.seal()
        indexed = store.position_of(read_index(folder, parts=("end",)).log)
        store.event_log.trim(event.position <= indexed, event.received < now - TAIL_DAYS * DAY)
        store.event_log.trim(
            event.event == "impression", event.timestamp < now - TAIL_DAYS_OF_IMPRESSIONS * DAY
        )
        store.event_log.merge(EVENTS)
        folder.prune()


def oldest_expiring(folder: Folder) -> float:
    """Return when the oldest sealed impression or served list was logged. Infinite if there is none."""
    stores = folder.partitions.manifest().stores.values()
    expiring = [
        each
        for sealed in stores
        for kind in (IMPRESSIONS, SERVED)
        for each in sealed.partitions.get(kind, ())
    ]
    return min((each.earliest or 0.0 for each in expiring), default=float("inf"))


def expire_logs(folder: Folder, store: "Store", before: float, totals: pl.DataFrame) -> None:
    """Delete the impressions and served lists from before a time, and keep their `totals` instead.

    The totals are stored first. Reports skip whatever a crash then leaves of those rows, so none counts twice.
    """
    partitions, event = folder.partitions, schema.events.c
    with folder.locked():
        with partitions.editing() as manifest:
            if before > manifest.expired_before:
                earlier = [partitions.scan(manifest.totals).collect()] if manifest.totals else []
                manifest.totals = partitions.write(TOTALS, pl.concat([*earlier, totals]))
                manifest.expired_before = before
        store.event_log.trim(event.event == "impression", event.received < before)
        store.event_log.expire(IMPRESSIONS, before)
        store.served_log.trim(schema.served.c.time < before)
        store.served_log.expire(SERVED, before)


def expire_events(folder: Folder, store: "Store", before: float) -> None:
    """Delete the live events from before a time, in a shop whose models learn from a window of days."""
    with folder.locked():
        store.event_log.trim(schema.events.c.received < before)
        store.event_log.expire(EVENTS, before)


def finalise_imports(folder: Folder, before: float) -> None:
    """Give up undoing the imports from before a time, and delete what they superseded. Hold `Folder.training`."""
    partitions = folder.partitions
    with folder.locked(), partitions.editing() as manifest:
        standing = [each.id for each in manifest.standing_imports()]
        due = [each for each in manifest.imports if each.imported_at < before and each.can_undo]
        if not due or manifest.settled_imports != standing:
            return
        for stored in due:
            stored.is_final = True
            for replaced in manifest.imports[: stored.id - 1] if stored.replaces else ():
                replaced.records, replaced.tables, replaced.is_final = [], {}, True
        if manifest.superseded is None:
            return
        found = partitions.scan(manifest.superseded).collect()
        undoable = [each.id for each in manifest.imports if not each.is_final]
        is_imported = (pl.col("row") // (1 << ROW_BITS)).is_in(standing)
        dead = found.filter(is_imported, ~(pl.col("by") // (1 << ROW_BITS)).is_in(undoable))
        for stored in manifest.standing_imports():
            if (own := dead.filter(pl.col("row") // (1 << ROW_BITS) == stored.id)["row"]).len():
                stored.records = partitions.remove_rows(
                    stored.records, pl.col("row").is_in(own.implode()), "timestamp"
                )
        if dead.height:
            manifest.superseded = partitions.write(
                SUPERSEDED, with_last_winners(found, dead).join(dead, on="row", how="anti")
            )
