"""Which of a source's tables are exports, of what, and how they join."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from endcap import progress
from endcap.compute.object_store import StoredObject
from endcap.data import long_arrays, long_tables
from endcap.data.tables import Doubt, Reading, Subject, Tables
from endcap.errors import DataError, Remedy
from endcap.readers.containers.sources import SourceOpener
from endcap.readers.export import NOUNS, Export
from endcap.readers.links import Relation
from endcap.readers.options import ReadOptions, Source
from endcap.readers.schema import TableRole, assign_roles

SKIPPED = "skipped: its columns are not those of an export"


def read_source(
    source: Source, expected: Subject, options: ReadOptions, own_events: set[str]
) -> list[Tables]:
    """Once there are many events, each file's go to disk before the next file is read."""
    parts: list[tuple[int, Tables]] = []
    rows = written = 0
    for place, part in _each_export(source, expected, options, own_events):
        parts.append((place, part))
        rows += part.events.height
        if rows >= long_arrays.LARGE_ROWS:
            parts[written:] = [(place, on_disk(part)) for place, part in parts[written:]]
            written = len(parts)
    parts.sort(key=lambda each: (each[1].readings[0].subject is None, each[0]))
    return [part for _, part in parts]


def on_disk(part: Tables) -> Tables:
    """Return a part of a large export with its events in a mapped file."""
    if 0 < part.events.height < long_arrays.LARGE_ROWS:  # a larger one was never in memory
        return replace(part, events=long_tables.spilled(part.events.lazy()))
    return part


def _each_export(
    source: Source, expected: Subject, options: ReadOptions, own_events: set[str]
) -> Iterator[tuple[int, Tables]]:
    """Each with its place in the source. A platform's export is read at once; plain tables wait for each other."""
    plain: dict[Export, int] = {}
    found = False
    with TemporaryDirectory(prefix="endcap-") as scratch:
        for place, opened in enumerate(SourceOpener(expected, options, Path(scratch)).open(source)):
            progress.report(f"Reading {opened.content.name}")
            export = Export(opened, options)
            if export.is_plain:
                plain[export] = place
            elif subject := _subject_of(export, expected):
                found = True
                yield place, export.read(subject, own_events)
        roles = roles_of(list(plain), expected)
        if not found and not any(role.subject for role in roles.values()):  # reading one says what it lacks
            likeliest = max(plain, key=lambda export: len(export.columns(expected)))
            roles[likeliest].subject = expected
        for export, role in roles.items():
            if role.subject:
                progress.report(f"Reading {export.name}")
                yield plain[export], export.read(role.subject, own_events, role.joins, role.event)
            elif not role.is_joined:
                yield plain[export], _unused(export)


def roles_of(exports: Sequence[Export], expected: Subject) -> dict[Export, TableRole]:
    """How plain tables are read. One that the user named by itself is never skipped."""
    if len(exports) == 1 and not exports[0].among_others:
        return {exports[0]: TableRole(_subject_of(exports[0], expected))}
    roles = assign_roles(exports, expected)
    for export, role in roles.items():
        if not export.among_others and not role.is_joined and (role.subject is None or expected != "events"):
            role.subject = _subject_of(export, expected)
        elif expected != "events" and role.subject != expected:
            role.subject = None
    return roles


def read_file(
    name: str,
    file: Path | StoredObject,
    among_others: bool,
    expected: Subject,
    options: ReadOptions,
    own_events: set[str],
) -> list[Tables]:
    """One file of a source, by itself. Nothing, if it lies among exports and is not one."""
    with TemporaryDirectory(prefix="endcap-") as scratch:
        opened = SourceOpener(expected, options, Path(scratch)).dated(name, file, among_others)
        exports = (Export(each, options) for each in opened)
        return [
            export.read(subject, own_events)
            for export in exports
            if (subject := _subject_of(export, expected))
        ]


def skipped(name: str) -> Tables:
    return Tables(readings=(Reading(name, SKIPPED),))


def _unused(export: Export) -> Tables:
    tables = skipped(export.name)
    if Relation(export).noun in ("returns", "refunds"):
        text = "It was not used, since it does not say which products of which orders came back."
        tables.readings[0].doubts.append(Doubt(text))
    return tables


def _subject_of(export: Export, expected: Subject) -> Subject | None:
    if export.among_others:
        return export.likely_subject()
    if expected == "events":
        return "items" if export.likely_subject() == "items" else "events"
    if export.certain_subject not in (None, expected):
        raise DataError(
            f"{export.name} lists {NOUNS[export.certain_subject]}, but was given as the {NOUNS[expected]}.",
            Remedy("Give orders first, and products", "items", ("FILE",)),
        )
    return expected
