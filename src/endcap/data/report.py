"""How an export was understood, in words."""

from collections.abc import Mapping

import numpy as np

from endcap.arrays import Mask
from endcap.data.availability import Status
from endcap.data.dataset import Dataset
from endcap.data.tables import BuildSummary, Reading

_EXAMPLES = 5
_KEEP = "--set keep_items=ID keeps one"
_WHY_NOT_OFFERED = {
    Status.NOT_A_PRODUCT: f"postage, fees or bookkeeping ({_KEEP})",
    Status.RETIRED: f"no longer selling ({_KEEP}, retire_after_days=0 all)",
    Status.UNAVAILABLE: "unavailable, says the catalogue",
    Status.UNLISTED: f"not in the catalogue ({_KEEP})",
}


def describe_reading(data: Dataset) -> str:
    """Each file's format and columns, and every row and product that was set aside, with the reason."""
    lines = []
    if data.tables is not None:
        for reading in data.tables.readings:
            lines += _file(reading)
    people = f"{len(data.users):,} customers" + (
        f", {len(data.visitors):,} visitors" if len(data.visitors) else ""
    )
    lines.append(
        f"Learning from {data.n_events:,} events of {people}; "
        f"{data.offered.sum():,} of {data.n_items:,} products can be offered"
    )
    if data.tables is not None and data.tables.outcome is not None:
        lines += _outcome(data.tables.outcome)
    if data.has_ratings:
        ratings, least = data.histories.ratings.weights, data.settings.liked_rating or 0
        lines.append(
            f"  note: {np.count_nonzero(ratings >= least):,} of {len(ratings):,} ratings are {least:g} or more, "
            "and count as liked (--set liked_rating=N)"
        )
    for status, why in _WHY_NOT_OFFERED.items():
        if (marked := data.status == status).any():
            lines += [f"  not offered: {marked.sum():,} {why}", f"    {_examples(data, marked)}"]
    return "\n".join(lines)


def _file(reading: Reading) -> list[str]:
    lines = [f"{reading.name}: {reading.format}" if reading.format else reading.name]
    if reading.columns:
        pairs = (name if name == header else f"{name} = {header}" for name, header in reading.columns.items())
        lines += [f"  columns: {', '.join(pairs)}", f"  read: {reading.kept:,} {_unit(reading)}"]
    return lines + _set_aside(reading.set_aside) + [f"  note: {note}" for note in reading.notes]


def _unit(reading: Reading) -> str:
    return {"events": "events", "items": "products", "users": "customers"}[reading.subject or "events"]


def _set_aside(counts: Mapping[str, int]) -> list[str]:
    return [f"  set aside: {rows:,} {'row' if rows == 1 else 'rows'}: {why}" for why, rows in counts.items()]


def _outcome(outcome: BuildSummary) -> list[str]:
    lines = _set_aside(outcome.set_aside)
    if any(reason.endswith("has no weight") for reason in outcome.set_aside):
        lines.append("  note: --set weights.NAME=1 gives an event of the shop's own a weight")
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


def _examples(data: Dataset, marked: Mask) -> str:
    """The busiest of the marked products: those that the shop's owner would miss."""
    items = np.flatnonzero(marked)
    events = np.bincount(data.histories.items, minlength=data.n_items)[items]
    shown = 3 * _EXAMPLES if not events.any() else _EXAMPLES
    names = []
    for item in items[np.argsort(-events, kind="stable")[:shown]].tolist():
        name, title = data.items[item], data.catalogue.titles[item]
        names.append(name if name == title else f"{title} [{name}]")
    return _listed(names, len(items))


def _listed(names: list[str], total: int) -> str:
    return ", ".join(names) + (f" and {total - len(names):,} more" if total > len(names) else "")
