"""How a new export lies against the earlier ones: which rows it repeats, and which orders it gives only in part."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.data.long_tables import concatenated
from endcap.data.merge import merge_other_tables, with_buyers_of_returns
from endcap.data.tables import Reading, Tables, stacked
from endcap.errors import DataError, Remedy
from endcap.history.shared_keys import with_any_of
from endcap.history.superseding import (
    CANCELLED,
    EDITED,
    REMOVED,
    REPEATED,
    Aliases,
    comparable,
    superseded_with,
)
from endcap.store.imports import ROW_BITS, event_records, void_records
from endcap.store.partitions import RowCounts
from endcap.store.records import CANCEL, EXPORT, VOID, WEBHOOK

# What to make of undated rows that equal earlier ones, where the files themselves do not say.
Overlap = Literal["same", "new"]

_BY_CHANCE = 1e-3  # a run of equal rows that is less likely than this shows an overlap
_FEW_ORDERS = 3
_IS_EVENT = ~pl.col("event").is_in([CANCEL, VOID])
_IMPORT = pl.col("row") // (1 << ROW_BITS)


class Comparison(NamedTuple):
    events: pl.LazyFrame  # the export's, marked with `same_as` and `partial` where those apply
    superseded: pl.DataFrame
    is_in_parts: bool  # some of its orders go on in an earlier export


def as_of(records: pl.LazyFrame, made_at: float, arrived: float) -> pl.LazyFrame:
    """Return an export's records with what the rules need to know of their source."""
    return records.with_columns(origin=pl.lit(EXPORT), as_of=pl.lit(made_at), arrived=pl.lit(arrived))


def made_by(events: pl.LazyFrame, voids: Sequence[pl.LazyFrame], earlier: Sequence[pl.LazyFrame]) -> float:
    """Return the latest time at which an export can have been made, by the orders that webhooks have brought.

    Copying a file resets its time. But an export is older than any order that follows its last and is not in it.
    """
    exported = pl.concat(map(comparable, (events, *voids)))
    last = comparable(events).select(pl.max("timestamp")).collect().item()
    if last is None or not earlier:
        return inf
    sent = pl.concat(map(comparable, earlier)).filter(origin=WEBHOOK, event="purchase")
    numbers = exported.select("order_id")
    missing = sent.filter(pl.col("timestamp") > last).join(numbers, on="order_id", how="anti")
    first = missing.select(pl.min("timestamp")).collect().item()
    return inf if first is None else first.timestamp()


def compare(
    events: pl.LazyFrame,
    voids: Sequence[pl.LazyFrame],
    earlier: Sequence[pl.LazyFrame],
    aliases: Aliases,
    overlap: Overlap | None,
) -> Comparison:
    """Set an export's records against the `earlier` ones that count."""

    def settle(marked: pl.LazyFrame) -> pl.DataFrame:
        records = pl.concat([comparable(each) for each in (marked, *voids)])
        return superseded_with(records, earlier, aliases, is_one_export=True)

    if not earlier:
        return Comparison(events, settle(events), False)
    exported = pl.concat(map(comparable, earlier)).filter(_IS_EVENT, origin=EXPORT)
    if (same_as := _repeated_rows(exported, comparable(events), overlap)) is not None:
        events = events.with_columns(same_as=same_as)
    found = settle(events)
    if partial := _partial_orders(comparable(events), exported, found):
        events = events.with_columns(partial=pl.col("order_id").is_in(partial))
        found = settle(events)
    return Comparison(events, found, bool(partial))


def row_counts(number: int, rows: int, found: pl.DataFrame) -> RowCounts:
    """Count the new, known and changed among the `rows` events of import `number`."""
    is_own, by_own = _IMPORT.eq(number), pl.col("by") // (1 << ROW_BITS) == number
    is_event = pl.col("row") % (1 << ROW_BITS) < (1 << ROW_BITS - 1)
    outdated = found.filter(is_own, is_event)["row"]
    beaten = found.filter(by_own, ~is_own, is_event)
    edited = set(beaten.filter(how=EDITED)["by"].unique()) - set(outdated)
    known = pl.concat([outdated, beaten.filter(how=REPEATED)["by"]]).unique()
    known = known.filter(~known.is_in(list(edited)))
    gone = beaten.filter(pl.col("how").is_in([REMOVED, CANCELLED])).height
    return RowCounts(new=rows - len(known) - len(edited), known=len(known), changed=len(edited) + gone)


def merge_tables(
    old: Tables, new: Tables, overlap: Overlap | None = None, shared: pl.Series | None = None
) -> Tables:
    """Join two exports by the rules of the history, so that what is in both counts once, as `new` has it.

    `shared` are the `shared_keys` of the files that they came from, if those are known.
    """
    report = Reading("Between exports", subject="events")
    lasting = None if old.voided is None else old.voided.filter("final")
    events = [old.events, new.events]
    if (old.events.height or lasting is not None) and (new.events.height or new.voided is not None):
        found = _superseded_between(old.events, lasting, new, overlap, shared)
        for at, rows in enumerate(events):
            own = found.filter(
                pl.col("row").is_between(at << ROW_BITS, (at << ROW_BITS) + rows.height, "left")
            )
            cancelled = own.filter(how=CANCELLED).height
            report.count("order cancelled in another export", cancelled)
            report.count("also in another export", own.height - cancelled)
            gone = pl.repeat(False, rows.height, eager=True).scatter(
                (own["row"] - (at << ROW_BITS)).sort(), True
            )
            events[at] = Reading("").without(rows, gone, "")
    voided = stacked(lasting, new.voided)
    return replace(
        merge_other_tables(old, new),
        events=with_buyers_of_returns(concatenated(events)),
        voided=None if voided is None else voided.unique(maintain_order=True),
        readings=(*old.readings, *new.readings, *([report] if report.set_aside else [])),
    )


def _superseded_between(
    old: pl.DataFrame,
    old_voided: pl.DataFrame | None,
    new: Tables,
    overlap: Overlap | None,
    shared: pl.Series | None,
) -> pl.DataFrame:
    def records(events: pl.DataFrame, voided: pl.DataFrame | None, number: int) -> list[pl.LazyFrame]:
        voids = [] if voided is None else [void_records(voided.lazy(), number)]
        return [as_of(each, np.inf, number) for each in (event_records(events.lazy(), number), *voids)]

    events, *voids = records(new.events, new.voided, 1)
    earlier = records(old, old_voided, 0)
    if shared is not None:
        rivals = (with_any_of(each, shared) for each in earlier if len(shared))
        earlier = [each.lazy() for each in rivals if each.height]
    return compare(events, voids, earlier, Aliases(), overlap).superseded


def _repeated_rows(old: pl.LazyFrame, new: pl.LazyFrame, overlap: Overlap | None) -> pl.Series | None:
    """Return the earlier row that each new one repeats, where dates and ids cannot tell."""
    keys = ["timestamp", "order_id", "event_id"]

    def is_complete(rows: pl.LazyFrame, key: str) -> bool:
        return rows.filter(pl.col(key).is_null()).select(key).head(1).collect().is_empty()

    if overlap == "new" or any(is_complete(new, key) and is_complete(old, key) for key in keys):
        return None
    ours = new.collect()
    # Rows that both files date, or both number, are left to the rules.
    told_apart = [pl.col(name).is_not_null() for name in keys if ours[name].count()]
    theirs = old.remove(pl.any_horizontal(False, *told_apart)).with_columns(pl.coalesce("same_as", "row"))
    earlier = theirs.sort("same_as").collect()
    said = ["event", "item_id", "user_id", "visitor_id", "session_id", "quantity", "price"]
    shared = [name for name in said if ours[name].count() and earlier[name].count()]
    if "item_id" not in shared:
        return None
    before, after = (rows.select(shared).hash_rows().to_numpy() for rows in (earlier, ours))
    in_both = np.isin(after, before)
    if not in_both.any():
        return None
    places = np.full(len(after), -1)
    if (shift := _shift(before, after)) is not None:
        run = np.arange(max(-shift, 0), min(len(after), len(before) - shift))
        places[run] = run + shift
    else:
        places = _equal_rows(before, after)
        holds_all = np.count_nonzero(places >= 0) == len(before)
        never_repeats = all(len(np.unique(rows)) == len(rows) for rows in (before, after))
        if not (overlap == "same" or holds_all or never_repeats or ours["rating"].count()):
            raise DataError(
                f"{np.count_nonzero(in_both):,} of this export's {len(after):,} rows equal rows of an earlier "
                "one. With no dates, order ids or event ids in both, endcap cannot tell whether they are the "
                "same events or new ones.",
                Remedy("Say which", "overlap", ("same", "new")),
                Remedy("Or name the dates", "columns", ("HEADER",), "timestamp"),
            )
    return earlier["same_as"].gather(pl.Series(places).replace(-1, None))


def _shift(before: Array, after: Array) -> int | None:
    """Return where `after` begins within `before`, if the two agree wherever they then overlap."""
    values, counts = np.unique(before, return_counts=True)
    best, longest = None, 0
    starts = np.flatnonzero(before == after[0]), -np.flatnonzero(after == before[0])
    for shift in np.concatenate(starts).tolist():
        ours, theirs = after[max(-shift, 0) :], before[max(shift, 0) :]
        length = min(len(ours), len(theirs))
        if (
            length > longest
            and ours[length - 1] == theirs[length - 1]
            and np.array_equal(ours[:length], theirs[:length])
        ):
            best, longest = shift, length
    if best is None or longest == len(before):
        return best
    run = after[max(-best, 0) :][:longest]
    chance = np.log(counts[np.searchsorted(values, run)] / len(before)).sum()
    return best if chance < np.log(_BY_CHANCE) else None


def _equal_rows(before: Array, after: Array) -> Array:
    """Pair the nth of some equal rows with the nth of them before, and return its place or -1."""
    nth = pl.int_range(pl.len()).over("row").alias("nth")
    earlier = pl.DataFrame({"row": before}).with_columns(nth).with_row_index("place")
    paired = (
        pl.DataFrame({"row": after})
        .with_columns(nth)
        .join(earlier, on=["row", "nth"], how="left", maintain_order="left")
    )
    return paired["place"].cast(pl.Int64).fill_null(-1).to_numpy()


def _partial_orders(new: pl.LazyFrame, old: pl.LazyFrame, found: pl.DataFrame) -> list[str]:
    """Return the orders that seem edited only because the files were cut, or split by something else."""
    if not (removed := found.filter(how=REMOVED)).height:
        return []
    ours = new.filter(event="purchase").select(by="row", order="order_id").drop_nulls().collect()
    exported = old.select("row").filter(pl.col("row").is_in(found["row"].implode())).collect()
    met = found.join(exported, on="row", how="semi").join(ours, on="by").with_columns(file=_IMPORT)
    partial: set[str] = set()
    for pairs in met.filter(pl.col("file").is_in(removed.select(_IMPORT).to_series().implode())).partition_by(
        "file"
    ):
        lost, repeated = pairs.filter(how=REMOVED), pairs.filter(pl.col("how") != REMOVED)
        restated = set(repeated["order"].unique())
        disjoint = set(lost["order"].unique()) - restated
        if len(disjoint) >= max(_FEW_ORDERS, len(restated)):
            partial |= disjoint
        for order, is_first in ((ours["order"][0], True), (ours["order"][-1], False)):
            gone, kept = (rows.filter(order=order)["row"].sort() for rows in (lost, repeated))
            if gone.is_empty():
                continue
            if kept.is_empty():  # the one file goes on where the other stops
                is_cut = not restated
            else:  # it has the order's last lines or its first, and nothing else
                is_at_the_edge = gone[-1] < kept[0] if is_first else gone[0] > kept[-1]
                is_cut = is_at_the_edge and len(kept) == ours.filter(order=order).height
            if is_cut:
                partial.add(order)
    return sorted(partial)
