"""From the files that a shop has to a `Dataset`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import polars as pl

from endcap.data import long_arrays
from endcap.data.build import build_dataset
from endcap.data.dataset import Dataset
from endcap.data.events import DEFAULT_WEIGHTS, DataSettings
from endcap.data.tables import Reading, Subject, Tables
from endcap.errors import ConfigError, DataError, Remedy, did_you_mean
from endcap.history.overlap import Overlap, merge_tables
from endcap.history.shared_keys import shared_keys
from endcap.readers.cluster import read_anywhere
from endcap.readers.containers.records import NestedRecords
from endcap.readers.containers.sheet import ROW
from endcap.readers.containers.sources import OpenedTable, SourceOpener
from endcap.readers.export import NOUNS, Export
from endcap.readers.files import on_disk
from endcap.readers.headers.matching import check_names, naming
from endcap.readers.options import ReadOptions, Source
from endcap.readers.values.cells import CellParser

__all__ = ["ReadOptions", "open_cells", "read", "read_any", "read_cells", "read_records", "read_tables"]


def read(
    events: "Source | None" = None,
    items: "Source | None" = None,
    users: "Source | None" = None,
    *,
    columns: Mapping[str, str] | None = None,
    codes: Mapping[str, str] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    timezone: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    sql: str | None = None,
    items_sql: str | None = None,
    users_sql: str | None = None,
    remembered: Mapping[str, str] | None = None,
    settings: DataSettings | None = None,
    **data_settings: object,
) -> Dataset:
    """Read a shop's exports into a `Dataset`.

    Args:
        events: Orders or events: a path, a folder, an s3:// address, a database URL, a pandas or polars frame,
            or a list of those.
        items: The product list, in any of the same forms.
        users: The customer list, likewise.
        columns: Headers that are not recognised, by endcap's names, as in `{"item_id": "Ref"}`.
        codes: What the codes in a column mean, as in `{"status:3": "cancelled"}`.
        date_order: For dates that could be read day-first or month-first.
        timezone: The zone of times that name none. The default is UTC.
        decimal: The decimal mark, for numbers that could be read either way.
        encoding: For text that is not UTF-8, UTF-16 or Windows-1252.
        sql: Selects the events from a database. `items_sql` and `users_sql` do so for the other two.
        remembered: An earlier reading's `Tables.mapping`, used where it fits.
        settings: How events become evidence.
        data_settings: Single fields of `settings`, such as `window_days=365`.
    """
    known = [*ReadOptions.model_fields, *DataSettings.model_fields]
    for name in data_settings.keys() - known:
        hint = did_you_mean(name, known) or f" The options are: {', '.join(known)}."
        raise ConfigError(f"read has no option {name!r}.{hint}")
    settings = DataSettings.parse((settings.model_dump() if settings else {}) | data_settings)
    tables = read_tables(
        events,
        items,
        users,
        settings=settings,
        columns=columns,
        codes=codes,
        date_order=date_order,
        timezone=timezone,
        decimal=decimal,
        encoding=encoding,
        sql=sql,
        items_sql=items_sql,
        users_sql=users_sql,
        remembered=remembered,
    )
    return build_dataset(tables, settings)


def read_tables(
    events: "Source | None" = None,
    items: "Source | None" = None,
    users: "Source | None" = None,
    options: ReadOptions | None = None,
    *,
    settings: DataSettings | None = None,
    **more: object,
) -> Tables:
    """Read exports into `Tables`. `more` are fields of `ReadOptions`; `settings` name the shop's own events."""
    tables = read_any(events, items, users, _options(options, more), settings)
    if _given(events) and not any(reading.subject == "events" for reading in tables.readings):
        raise DataError(
            f"{tables.readings[0].name} has no column for the customer, visitor, session or order.",
            Remedy("If it lists products, give it", "items", ("FILE",)),
            naming("If it lists events, name that column", "user_id"),
        )
    return tables


def read_any(
    events: "Source | None",
    items: "Source | None",
    users: "Source | None",
    options: ReadOptions,
    settings: DataSettings | None = None,
) -> Tables:
    """As `read_tables`, but what is given as `events` may turn out to be only a catalogue."""
    check_names(options.columns)
    own_events = set(settings.weights) - set(DEFAULT_WEIGHTS) if settings else set()
    sources: dict[Subject, Source | None] = {"events": events, "items": items, "users": users}
    if not _given(events) and not _given(items) and not _given(users):
        raise ConfigError("There is nothing to read. Give a file of orders or events, or one of products.")
    parts = [
        tables
        for subject, source in sources.items()
        if source is not None and _given(source)
        for tables in read_anywhere(source, subject, options, own_events)
    ]
    _check_not_empty(parts)
    return _merged(parts, options.overlap)


def read_records(
    records: Mapping[str, object] | Sequence[Mapping[str, object]] | Path, name: str = "the message"
) -> Tables:
    """Read parsed JSON, such as one webhook's order, or a file of JSON Lines. It may hold nothing that counts."""
    content = (
        NestedRecords.of_lines(name, records)
        if isinstance(records, Path)
        else NestedRecords.of(name, records)
    )
    export = Export(OpenedTable(content, among_others=False), ReadOptions())
    return export.read(export.likely_subject() or "events", ())


def read_cells(path: str | Path, headers: Sequence[str] = (), **options: object) -> pl.DataFrame:
    """Read a table under its own headers, leaving text as text. `headers` help to find the row that has them."""
    return open_cells(path, headers, **options)[0].drop(ROW)


def open_cells(
    path: str | Path, headers: Sequence[str] = (), **options: object
) -> tuple[pl.DataFrame, CellParser]:
    """As `read_cells`, with the rows' numbers, and what reads their text as numbers and flags."""
    hints = ReadOptions.parse({"remembered": {header: header for header in headers}, **options})
    with TemporaryDirectory(prefix="endcap-") as scratch:
        content = next(SourceOpener("events", hints, Path(scratch)).open(path)).content
        sheet = content.flattened() if isinstance(content, NestedRecords) else content
        rows = sheet.load({header: at for at, header in enumerate(sheet.headers) if header})
    filled = rows.filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))
    return filled, CellParser(Reading(sheet.name, "table"), hints, sheet.separator)


def _options(options: ReadOptions | None, more: Mapping[str, object]) -> ReadOptions:
    given = {name: value for name, value in more.items() if value is not None}
    return ReadOptions.parse((options.model_dump() if options else {}) | given)


def _given(source: "Source | None") -> bool:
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
                f"{reading.name} has no {noun} that count: every row was set aside ({reasons}).",
                naming("Check the export, or name the right column", "NAME", subject),
            )


def _merged(parts: list[Tables], overlap: Overlap | None) -> Tables:
    """By halves, so that a folder of many files is not compared with itself again for each."""
    heights = [part.events.height for part in parts]
    is_large = sum(heights) >= long_arrays.LARGE_ROWS
    shared = shared_keys(parts) if is_large and max(heights) < sum(heights) else None

    def between(start: int, stop: int) -> Tables:
        if stop - start == 1:
            return parts[start]
        half = (start + stop) // 2
        old, new = between(start, half), between(half, stop)
        both = merge_tables(old, new, overlap, shared)
        # Dropping rows copies the rest, and the copies of many small parts would add up.
        return (
            on_disk(both) if is_large and both.events.height < old.events.height + new.events.height else both
        )

    return between(0, len(parts))
