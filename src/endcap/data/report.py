"""How an export was understood, in words."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from endcap.arrays import Mask
from endcap.data.availability import Status
from endcap.data.long_arrays import counts_of
from endcap.data.tables import PERSON_COLUMNS, BuildSummary, Doubt, JoinSummary, Reading
from endcap.errors import Remedy, Wording, in_python

if TYPE_CHECKING:
    from endcap.data.dataset import Dataset

_EXAMPLES = 5
_ROWS_SHOWN = 3
_CELL_CHARACTERS = 40
_WHY_NOT_OFFERED = {
    Status.NOT_A_PRODUCT: "postage, fees, checkout add-ons or bookkeeping",
    Status.RETIRED: "no longer selling",
    Status.UNAVAILABLE: "unavailable, says the catalogue",
    Status.UNLISTED: "not in the catalogue",
}
_KEEP_ONE = Remedy("Keep one", "keep_items", ("ID",))
_WAYS_TO_OFFER = {
    Status.NOT_A_PRODUCT: [_KEEP_ONE],
    Status.RETIRED: [_KEEP_ONE, Remedy("Keep all", "retire_after_days", ("0",))],
    Status.UNLISTED: [_KEEP_ONE],
}


def describe_reading(data: "Dataset", wording: Wording = in_python) -> str:
    """Describe each file's format, columns and joins, and every row and product that was set aside.

    Whatever may have been misread comes first. `wording` puts the remedies in the reader's own terms.
    """
    readings = data.tables.readings if data.tables is not None else ()
    lines = [f"Check: {doubt}" for doubt in describe_doubts(readings, wording)]
    skipped = [reading.name for reading in readings if reading.subject is None]
    for reading in readings:
        if reading.subject is not None or len(skipped) <= _EXAMPLES:
            lines += _file(reading)
    if len(skipped) > _EXAMPLES:
        lines.append(f"skipped, as no exports: {_listed(skipped[: 4 * _EXAMPLES], len(skipped))}")
    people = f"{data.n_customers:,} customers" + (
        f", {data.visitors.n_named:,} visitors" if data.visitors.n_named else ""
    )
    lines.append(
        f"Learning from {data.n_events:,} events of {people}; "
        f"{data.offered.sum():,} of {data.n_items:,} products can be offered"
    )
    return "\n".join(lines + describe_outcome(data, wording))


def describe_outcome(data: "Dataset", wording: Wording) -> list[str]:
    """The events that were read and do not count, and the products that are not offered, as indented lines."""
    lines = []
    if data.tables is not None and data.tables.outcome is not None:
        lines += _outcome(data.tables.outcome, wording)
    if data.has_ratings:
        ratings, least = data.histories.ratings.weights, data.settings.liked_rating or 0
        lines.append(
            f"  note: {np.count_nonzero(ratings >= least):,} of {len(ratings):,} ratings are {least:g} or more, "
            f"and count as liked. {wording(Remedy('Change that', 'liked_rating', ('N',)))}"
        )
    for status, why in _WHY_NOT_OFFERED.items():
        if (marked := data.status == status).any():
            remedies = "".join(f" {wording(remedy)}" for remedy in _WAYS_TO_OFFER.get(status, ()))
            lines += [f"  not offered: {marked.sum():,} {why}.{remedies}", f"    {_examples(data, marked)}"]
    return lines


def describe_doubts(readings: Iterable[Reading], wording: Wording) -> list[str]:
    """Each doubt once, under the first file that has it."""
    first_files: dict[Doubt, str] = {}
    for reading in readings:
        for doubt in reading.doubts:
            first_files.setdefault(doubt, reading.name)
    return [
        f"{name}: {doubt.text}" + (f" {wording(doubt.remedy)}" if doubt.remedy else "")
        for doubt, name in first_files.items()
    ]


def describe_join(join: JoinSummary) -> str:
    return f"joined {join.table} on {join.on} ({join.matched:,} of {join.rows:,} rows match): {_pairs(join.columns)}"


def example_rows(frame: pl.DataFrame, names: Sequence[str]) -> list[dict[str, str]]:
    """The first rows as they were understood, under those of `names` that they fill."""
    rows = frame.head(_ROWS_SHOWN).with_columns(pl.col(pl.Datetime).dt.strftime("%F %TZ"))
    rows = rows.with_columns(pl.col(pl.Float64).cast(pl.String).str.strip_suffix(".0"))
    shown = rows.select(
        pl.col(name).cast(pl.String) for name in names if name in rows.columns and rows[name].count()
    )
    return shown.select(pl.all().str.head(_CELL_CHARACTERS).fill_null("")).to_dicts()


def example_events(events: pl.DataFrame) -> list[dict[str, str]]:
    kind = pl.col("event").fill_null("purchase") if "event" in events.columns else pl.lit("purchase")
    names = ("timestamp", *PERSON_COLUMNS, "event", "item_id", "title", "quantity", "price", "rating")
    return example_rows(events.head(_ROWS_SHOWN).with_columns(event=kind), names)


def example_products(data: "Dataset") -> list[dict[str, str]]:
    first = data.catalogue.frame.head(_ROWS_SHOWN).with_columns(offered=data.offered[:_ROWS_SHOWN])
    return example_rows(first, ("item_id", "title", "category", "brand", "price", "stock", "offered"))


def _file(reading: Reading) -> list[str]:
    lines = [f"{reading.name}: {reading.format}" if reading.format else reading.name]
    if reading.columns:
        lines.append(f"  columns: {_pairs(reading.columns)}")
        lines += [f"  {describe_join(join)}" for join in reading.joins]
        lines += [f"  read: {reading.kept:,} {_unit(reading)}"]
    return lines + _set_aside(reading.set_aside) + [f"  note: {note}" for note in reading.notes]


def _pairs(columns: Mapping[str, str]) -> str:
    names = {name.removeprefix("attribute:"): header for name, header in columns.items()}
    return ", ".join(name if name == header else f"{name} = {header}" for name, header in names.items())


def _unit(reading: Reading) -> str:
    return {"events": "events", "items": "products", "users": "customers"}[reading.subject or "events"]


def _set_aside(counts: Mapping[str, int]) -> list[str]:
    return [f"  set aside: {rows:,} {'row' if rows == 1 else 'rows'}: {why}" for why, rows in counts.items()]


def _outcome(outcome: BuildSummary, wording: Wording) -> list[str]:
    lines = _set_aside(outcome.set_aside)
    if any(reason.endswith("has no weight") for reason in outcome.set_aside):
        weigh = Remedy("Give an event of the shop's own a weight", "weights", ("1",), "NAME")
        if advice := wording(weigh):
            lines.append(f"  note: {advice}")
    if outcome.stray_times:
        lines.append(
            f"  note: {outcome.stray_times:,} events dated long after the rest count as the last day's"
        )
    if unlisted := outcome.unlisted:
        names = _listed(unlisted[:_EXAMPLES], len(unlisted))
        lines.append(
            f"  missing from the catalogue: {len(unlisted):,} items, in {outcome.unlisted_events:,} events: {names}"
        )
    return lines


def _examples(data: "Dataset", marked: Mask) -> str:
    """The busiest of the marked products: those that the shop's owner would miss."""
    items = np.flatnonzero(marked)
    events = counts_of(data.histories.items, data.n_items)[items]
    shown = 3 * _EXAMPLES if not events.any() else _EXAMPLES
    names = []
    for item in items[np.argsort(-events, kind="stable")[:shown]].tolist():
        name, title = data.items[item], data.catalogue.titles[item]
        names.append(name if name == title else f"{title} [{name}]")
    return _listed(names, len(items))


def _listed(names: list[str], total: int) -> str:
    return ", ".join(names) + (f" and {total - len(names):,} more" if total > len(names) else "")
