"""From the files that a shop has to a `Dataset`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from endcap.data.build import build_dataset
from endcap.data.dataset import Dataset
from endcap.data.events import DEFAULT_WEIGHTS, DataSettings
from endcap.data.merge import merge_tables
from endcap.data.tables import Reading, Subject, Tables
from endcap.errors import ConfigError, DataError, did_you_mean
from endcap.readers.cluster import read_anywhere
from endcap.readers.containers.records import Records
from endcap.readers.containers.sheet import ROW
from endcap.readers.containers.sources import Opener
from endcap.readers.export import Export
from endcap.readers.files import NOUNS
from endcap.readers.headers.matching import check_names, naming
from endcap.readers.options import ReadOptions
from endcap.readers.values.cells import Cells

__all__ = ["ReadOptions", "open_cells", "read", "read_any", "read_cells", "read_records", "read_tables"]


def read(
    events: Any = None,
    items: Any = None,
    users: Any = None,
    *,
    settings: DataSettings | None = None,
    **options: Any,
) -> Dataset:
    """A shop's exports as a `Dataset`.

    Each of the three is a path, a folder, a database URL, a pandas or polars frame, or a list of those.
    `options` are the fields of `ReadOptions`, such as `columns={"item_id": "Ref"}`, and of `DataSettings`.
    """
    known = [*ReadOptions.model_fields, *DataSettings.model_fields]
    for name in options.keys() - known:
        hint = did_you_mean(name, known) or f" The options are: {', '.join(known)}."
        raise ConfigError(f"read has no option {name!r}.{hint}")
    of_data = {name: options.pop(name) for name in DataSettings.model_fields if name in options}
    settings = DataSettings.parse((settings.model_dump() if settings else {}) | of_data)
    return build_dataset(read_tables(events, items, users, settings=settings, **options), settings)


def read_tables(
    events: Any = None,
    items: Any = None,
    users: Any = None,
    options: ReadOptions | None = None,
    *,
    settings: DataSettings | None = None,
    **more: Any,
) -> Tables:
    """The first half of `read`. `more` are fields of `ReadOptions`; `settings` name the shop's own events."""
    tables = read_any(events, items, users, _options(options, more), settings)
    if _given(events) and not any(reading.subject == "events" for reading in tables.readings):
        raise DataError(
            f"{tables.readings[0].name} has no column for the customer, visitor, session or order. If it lists "
            f"products, give it with --items. If it lists events, name that column with {naming('user_id')}."
        )
    return tables


def read_any(
    events: Any, items: Any, users: Any, options: ReadOptions, settings: DataSettings | None = None
) -> Tables:
    """As `read_tables`, but what is given as `events` may turn out to be only a catalogue."""
    check_names(options.columns)
    own_events = set(settings.weights) - set(DEFAULT_WEIGHTS) if settings else set()
    sources: dict[Subject, Any] = {"events": events, "items": items, "users": users}
    if not _given(events) and not _given(items) and not _given(users):
        raise ConfigError("There is nothing to read. Give a file of orders or events, or one of products.")
    parts = [
        tables
        for subject, source in sources.items()
        if _given(source)
        for tables in read_anywhere(source, subject, options, own_events)
    ]
    _check_not_empty(parts)
    return _merged(parts)


def read_records(
    records: Mapping[str, Any] | Sequence[Mapping[str, Any]], name: str = "the message"
) -> Tables:
    """Parsed JSON, such as one webhook's order, refund or product. It may hold nothing that counts."""
    export = Export(Records.of(name, records), ReadOptions())
    return export.read(export.likely_subject() or "events", ())


def read_cells(path: str | Path, headers: Sequence[str] = (), **options: Any) -> pl.DataFrame:
    """Any table under its own headers, with text left as text. `headers` help to find the row that has them."""
    return open_cells(path, headers, **options)[0].drop(ROW)


def open_cells(path: str | Path, headers: Sequence[str] = (), **options: Any) -> tuple[pl.DataFrame, Cells]:
    """As `read_cells`, with the rows' numbers, and what reads their text as numbers and flags."""
    hints = ReadOptions.parse({"remembered": {header: header for header in headers}, **options})
    with TemporaryDirectory(prefix="endcap-") as scratch:
        content = next(Opener("events", hints, Path(scratch)).open(path)).content
        sheet = content.flattened() if isinstance(content, Records) else content
        rows = sheet.load({header: at for at, header in enumerate(sheet.headers) if header})
    filled = rows.filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))
    return filled, Cells(Reading(sheet.name, "table"), hints, sheet.separator)


def _options(options: ReadOptions | None, more: Mapping[str, Any]) -> ReadOptions:
    given = {name: value for name, value in more.items() if value is not None}
    return ReadOptions.parse((options.model_dump() if options else {}) | given)


def _given(source: Any) -> bool:
    return source is not None and not (isinstance(source, list | tuple) and not source)


def _check_not_empty(parts: list[Tables]) -> None:
    """One of several files may be empty, and a file may hold only cancellations."""
    for subject, noun in NOUNS.items():
        theirs = [part for part in parts if part.readings[0].subject == subject]
        if theirs and not any(part.readings[0].kept or part.voided is not None for part in theirs):
            reading = theirs[0].readings[0]
            reasons = "; ".join(
                f"{why}: {rows:,}" for why, rows in reading.set_aside.items() if why != "blank"
            )
            if not reasons:
                raise DataError(f"{reading.name} has a header and no rows. Export it again, with its {noun}.")
            raise DataError(
                f"{reading.name} has no {noun} that count: every row was set aside ({reasons}). "
                "Check the export, or name the right columns with --column."
            )


def _merged(parts: list[Tables]) -> Tables:
    """By halves, so that a folder of many files is not compared with itself again for each."""
    if len(parts) == 1:
        return parts[0]
    return merge_tables(_merged(parts[: len(parts) // 2]), _merged(parts[len(parts) // 2 :]))
