"""From the files that a shop has to a `Dataset`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from endcap import compute, progress
from endcap.data import spilling
from endcap.data.build import build_dataset
from endcap.data.dataset import Dataset
from endcap.data.events import DEFAULT_WEIGHTS, DataSettings
from endcap.data.merge import merge_tables
from endcap.data.readers.cells import Cells
from endcap.data.readers.columns import check_names
from endcap.data.readers.containers.records import Records
from endcap.data.readers.containers.sheet import ROW
from endcap.data.readers.containers.sources import Opener, Partition
from endcap.data.readers.options import ReadOptions
from endcap.data.readers.recognise import Export
from endcap.data.tables import Reading, Subject, Tables
from endcap.errors import ConfigError, DataError, did_you_mean

__all__ = ["ReadOptions", "open_cells", "read", "read_any", "read_cells", "read_records", "read_tables"]

_NOUNS = {"events": "events", "items": "products", "users": "customers"}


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
            "products, give it with --items. If it lists events, name that column with --column user_id=HEADER."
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
    with TemporaryDirectory(prefix="endcap-") as scratch:
        parts = _held(
            tables
            for subject, source in sources.items()
            if _given(source)
            for tables in _read(Opener(subject, options, Path(scratch)), source, subject, options, own_events)
        )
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


def _held(parts: Iterable[Tables]) -> list[Tables]:
    """Once there are many events, each file's go to disk before the next file is read."""
    held: list[Tables] = []
    rows, on_disk = 0, 0
    for part in parts:
        held.append(part)
        rows += part.events.height
        if rows >= spilling.LARGE_ROWS:
            held[on_disk:] = [
                replace(each, events=spilling.spilled(each.events.lazy())) for each in held[on_disk:]
            ]
            on_disk = len(held)
    return held


def _options(options: ReadOptions | None, more: Mapping[str, Any]) -> ReadOptions:
    given = {name: value for name, value in more.items() if value is not None}
    return ReadOptions.parse((options.model_dump() if options else {}) | given)


def _given(source: Any) -> bool:
    return source is not None and not (isinstance(source, list | tuple) and not source)


def _read(
    opener: Opener, source: Any, expected: Subject, options: ReadOptions, own_events: set[str]
) -> Iterator[Tables]:
    if compute.worker_count() and len(partitions := opener.partitions(source)) > 1:
        parts = _read_on_cluster(partitions, expected, options, own_events)
        if first := next(parts, None):  # else reading one here says what it lacks
            yield first
            yield from parts
            return
    skipped, found = [], False
    for content, among_others in opener.open(source):
        progress.report(f"Reading {content.name}")
        export = Export(content, options)
        if subject := _subject_of(export, among_others, expected):
            found = True
            yield export.read(subject, own_events)
        else:
            skipped.append(export)
    if not found:  # reading one says what it lacks
        yield skipped.pop(0).read(expected, own_events)
    for export in skipped:
        yield _skipped(export.name)


def _subject_of(export: Export, among_others: bool, expected: Subject) -> Subject | None:
    """None for a file that lies among exports and is not one."""
    if among_others:
        return export.likely_subject()
    if expected == "events":
        return "items" if export.likely_subject() == "items" else "events"
    if export.certain_subject not in (None, expected):
        raise DataError(
            f"{export.name} lists {_NOUNS[export.certain_subject]}, but was given as the {_NOUNS[expected]}. "
            "Give orders first, and products with --items."
        )
    return expected


def _skipped(name: str) -> Tables:
    return Tables(readings=(Reading(name, "skipped: its columns are not those of an export"),))


def _read_on_cluster(
    partitions: list[Partition], expected: Subject, options: ReadOptions, own_events: set[str]
) -> Iterator[Tables]:
    """Nothing where there is no export among them."""
    skipped = []
    results = compute.spread(_read_partition, [(each,) for each in partitions], expected, options, own_events)
    for partition, tables in zip(partitions, results, strict=True):
        progress.report(f"Reading {partition.name}")
        yield from tables
        if not tables:
            skipped.append(partition.name)
    if len(skipped) < len(partitions):
        yield from map(_skipped, skipped)


def _read_partition(
    partition: Partition, expected: Subject, options: ReadOptions, own_events: set[str]
) -> list[Tables]:
    """Runs on a worker. Only the rows that count come back, and only in endcap's columns."""
    if not partition.path.exists():
        raise DataError(
            f"A worker has no file {partition.path}. Mount the export at the same path on every machine."
        )
    with TemporaryDirectory(prefix="endcap-") as scratch:
        return [
            export.read(subject, own_events)
            for content, among_others in Opener(expected, options, Path(scratch)).open_partition(partition)
            if (subject := _subject_of(export := Export(content, options), among_others, expected))
        ]


def _check_not_empty(parts: list[Tables]) -> None:
    """One of several files may be empty, and a file may hold only cancellations."""
    for subject, noun in _NOUNS.items():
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
