"""Which of a source's files are exports, and of what."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from endcap import progress
from endcap.data import spilling
from endcap.data.tables import Reading, Subject, Tables
from endcap.errors import DataError
from endcap.readers.containers.sources import SourceOpener
from endcap.readers.export import Export
from endcap.readers.options import ReadOptions, Source

NOUNS: dict[Subject, str] = {"events": "events", "items": "products", "users": "customers"}


def read_source(
    source: Source, expected: Subject, options: ReadOptions, own_events: set[str]
) -> list[Tables]:
    """Once there are many events, each file's go to disk before the next file is read."""
    parts: list[Tables] = []
    rows = on_disk = 0
    for part in _each_export(source, expected, options, own_events):
        parts.append(part)
        rows += part.events.height
        if rows >= spilling.LARGE_ROWS:
            parts[on_disk:], on_disk = map(_on_disk, parts[on_disk:]), len(parts)
    return parts


def _on_disk(part: Tables) -> Tables:
    if 0 < part.events.height < spilling.LARGE_ROWS:  # a larger one was never in memory
        return replace(part, events=spilling.spilled(part.events.lazy()))
    return part


def _each_export(
    source: Source, expected: Subject, options: ReadOptions, own_events: set[str]
) -> Iterator[Tables]:
    others, found = [], False
    with TemporaryDirectory(prefix="endcap-") as scratch:
        for content, among_others in SourceOpener(expected, options, Path(scratch)).open(source):
            progress.report(f"Reading {content.name}")
            export = Export(content, options)
            if subject := _subject_of(export, among_others, expected):
                found = True
                yield export.read(subject, own_events)
            else:
                others.append(export)
        if not found:  # reading one says what it lacks
            yield others.pop(0).read(expected, own_events)
    yield from (skipped(export.name) for export in others)


def read_file(
    name: str, path: Path, among_others: bool, expected: Subject, options: ReadOptions, own_events: set[str]
) -> list[Tables]:
    """One file of a source, by itself. Nothing, if it lies among exports and is not one."""
    with TemporaryDirectory(prefix="endcap-") as scratch:
        return [
            export.read(subject, own_events)
            for part in SourceOpener(expected, options, Path(scratch)).file(name, path, among_others)
            if (subject := _subject_of(export := Export(part.content, options), part.among_others, expected))
        ]


def skipped(name: str) -> Tables:
    return Tables(readings=(Reading(name, "skipped: its columns are not those of an export"),))


def _subject_of(export: Export, among_others: bool, expected: Subject) -> Subject | None:
    if among_others:
        return export.likely_subject()
    if expected == "events":
        return "items" if export.likely_subject() == "items" else "events"
    if export.certain_subject not in (None, expected):
        raise DataError(
            f"{export.name} lists {NOUNS[export.certain_subject]}, but was given as the {NOUNS[expected]}. "
            "Give orders first, and products with --items."
        )
    return expected
