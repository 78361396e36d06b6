"""`endcap inspect`: how an export is understood, and what is in it."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from endcap.cli.key_values import Assignments, parse_assignments
from endcap.cli.output import AsJson, print_json, print_table, say
from endcap.cli.reading import Items, Users, reads_files
from endcap.cli.remedies import as_flags

if TYPE_CHECKING:
    from endcap.data.dataset import Dataset
    from endcap.data.profile import Profile

_IDS_SHOWN = 100

Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="Orders, events or products: files, folders or a database URL."),
]


@reads_files
def inspect(
    files: Files,
    items: Items = None,
    users: Users = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Show how an export is read, which rows are skipped, and a profile of the data."""
    from endcap.data.build import build_dataset
    from endcap.data.events import DataSettings
    from endcap.data.profile import profile
    from endcap.data.report import describe_reading, example_events, example_products
    from endcap.readers import ReadOptions, read_any
    from endcap.store.settings_file import apply_changes, with_nulls

    values: dict[str, Any] = {}
    for key, value in parse_assignments(assignments).items():
        apply_changes(values, {tuple(key.removeprefix("data.").split(".")): value})
    settings = DataSettings.parse(with_nulls(values, DataSettings))
    tables = read_any(files, items, users, ReadOptions.parse(reading), settings)
    data = build_dataset(tables, settings)
    examples = {"events": example_events(tables.events), "products": example_products(data)}
    shape = profile(data)
    if as_json:
        print_json({"file": files[0], **_facts(data, shape), "examples": examples})
        return
    say(describe_reading(data, as_flags))
    for noun, rows in examples.items():
        if rows:
            say()
            print_table(
                f"The first {noun}, as understood", list(rows[0]), [list(row.values()) for row in rows]
            )
    if data.n_events:
        say()
        print_table(*shape.table())


def _facts(data: "Dataset", shape: "Profile") -> dict[str, Any]:
    import numpy as np

    from endcap.catalogue.evidence import listed_mask, listed_variants
    from endcap.data.availability import Status

    tables = data.tables
    assert tables is not None and tables.outcome is not None
    facts: dict[str, Any] = {}
    listed = listed_mask(data.own_catalogue).to_numpy()
    if tables.products:
        facts = {
            "kind": "items",
            "items": int(listed.sum()),
            "variants": listed_variants(data.own_catalogue),
            "available": int((listed & (data.status != Status.UNAVAILABLE)).sum()),
            "item_ids": data.items.ids.filter(listed).head(_IDS_SHOWN).to_list(),
        }
    if any(reading.subject == "events" for reading in tables.readings):
        dated = data.has_time and data.n_events
        catalogue, seen = facts, np.flatnonzero(np.bincount(data.histories.items))
        facts = {
            "kind": "events",
            "events": shape.events,
            "users": shape.customers + shape.visitors,
            "items": shape.items,
            "first": _moment(data.histories.times.min()) if dated else None,
            "last": _moment(tables.outcome.latest) if dated else None,
            "item_ids": data.items.ids.gather(seen[:_IDS_SHOWN]).to_list(),
            "profile": asdict(shape),
        }
        if catalogue:
            facts["catalogue"] = catalogue | {
                "matched_events": data.n_events - tables.outcome.unlisted_events,
                "matched_items": int(listed[seen].sum()),
                "missing_items": len(tables.outcome.unlisted),
                "missing_item_ids": tables.outcome.unlisted[:_IDS_SHOWN],
            }
    withheld = {status.name.lower(): int((data.status == status).sum()) for status in Status if status}
    return facts | {
        "files": [asdict(reading) for reading in tables.readings],
        "set_aside": tables.outcome.set_aside,
        "not_offered": {why: count for why, count in withheld.items() if count},
    }


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds // 1, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
