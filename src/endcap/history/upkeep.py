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
from endcap.store.partitions import EVENTS, IMPRESSIONS, SERVED, SUPERSEDED

if TYPE_CHECKING:
    from endcap.store.store import Store

# How long a sealed event also stays in SQL, where a retry is known as one and a sign-in takes the visit at once.
TAIL_DAYS, TAIL_DAYS_OF_IMPRESSIONS = 7, 1


def tidy_logs(folder: Folder, store: "Store", expire_before: float) -> None:
    """Seal the logs, shorten the SQL tail, and delete the impressions and served lists from before a time."""
    now, event = time(), schema.events.c
    with folder.locked():
        store.seal()
        indexed = store.position_of(read_index(folder, parts=("end",)).log)
        store.event_log.trim(event.position <= indexed, event.received < now - TAIL_DAYS * DAY)
        is_stale = event.received < max(now - TAIL_DAYS_OF_IMPRESSIONS * DAY, expire_before)
        store.event_log.trim(event.event == "impression", is_stale)
        store.event_log.expire(IMPRESSIONS, expire_before)
        store.served_log.trim(schema.served.c.time < expire_before)
        store.served_log.expire(SERVED, expire_before)
        store.event_log.merge(EVENTS)


def finalise_imports(folder: Folder, before: float) -> None:
    """Give up undoing the imports from before a time, and delete what they superseded. Hold `Folder.training`."""
    partitions = folder.partitions
    with folder.locked(), partitions.editing() as manifest:
        standing = [each.id for each in manifest.standing_imports()]
        due = [
            each
            for each in manifest.imports
            if each.imported_at < before and not (each.is_final or each.undone_at)
        ]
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
