"""How an upload was understood, and what it would make of the shop, as plain data for the page."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from endcap.console.web import words
from endcap.console.web.remedies import as_fields, for_owner
from endcap.data.report import describe_doubts, describe_outcome, example_events
from endcap.data.tables import JoinSummary, Reading
from endcap.errors import EndcapError, Remedy
from endcap.shop.lifecycle.previewing import ImportPreview


def findings(preview: ImportPreview) -> dict[str, Any]:
    data, readings = preview.data, preview.export.readings
    is_dated = data.has_time and data.n_events
    remedies = (doubt.remedy for reading in readings for doubt in reading.doubts if doubt.remedy)
    return {
        "files": [_file(reading) for reading in readings],
        "doubts": [for_owner(doubt) for doubt in describe_doubts(readings, as_fields)],
        "asked_codes": asked_codes(remedies),
        "examples": example_events(preview.export.events),
        "events": data.n_events,
        "customers": len(data.users) + len(data.visitors),
        "products": data.n_items,
        "on_sale": int(data.offered.sum()),
        "dates": [float(data.histories.times.min()), data.end] if is_dated else None,
        "changes": preview.changes and asdict(preview.changes),
        "held_back_for": preview.held_back_for,
        "left_out": [line.strip() for line in describe_outcome(data, lambda remedy: "")],
    }


def problem(error: EndcapError) -> dict[str, Any]:
    return {
        "problem": for_owner(error),
        "asked_codes": asked_codes(error.remedies),
        "asks_overlap": any(remedy.option == "overlap" for remedy in error.remedies),
    }


def asked_codes(remedies: Iterable[Remedy]) -> list[str]:
    """Return the codes whose meaning the owner is asked for, as keys of `ReadOptions.codes`."""
    return [key for each in remedies if each.option == "codes" for key in (each.key, *each.more_keys)]


def code_question(key: str) -> tuple[str, dict[str, str]]:
    """Return the label of the field for one code, and its choices."""
    name, _, code = key.partition(":")
    choices = {"placed": "The order stands", "cancelled": "Cancelled or refunded"}
    if name == "visibility":
        choices = {"visible": "Shown in the shop", "hidden": "Hidden"}
    elif name in ("published", "product_status", "sellable"):
        choices = {"active": "On sale", "draft": "Not on sale"}
    return f"{words.column(name)} “{code}” means", choices


def _file(reading: Reading) -> dict[str, Any]:
    return {
        "name": reading.name,
        "subject": reading.subject,
        "format": reading.format,
        "kept": reading.kept,
        "set_aside": reading.set_aside,
        "joined": [_joined(join) for join in reading.joins],
        "joined_columns": {name: header for join in reading.joins for name, header in join.columns.items()},
        "notes": [for_owner(note[0].upper() + note[1:] + ".") for note in reading.notes],
    }


def _joined(join: JoinSummary) -> str:
    taken = ", ".join(f"“{header}”" for header in dict.fromkeys(join.columns.values()))
    return (
        f"It takes {taken or 'rows'} from {join.table}, by “{join.on}”: "
        f"{join.matched:,} of {join.rows:,} rows match."
    )
