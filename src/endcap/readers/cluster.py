"""Parquet files in a shared folder or an object store, read by a cluster's workers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl

from endcap import compute, progress
from endcap.compute.object_store import ObjectStore, StoredObject, is_object_url
from endcap.data import long_tables
from endcap.data.tables import Subject, Tables
from endcap.errors import DataError
from endcap.readers.containers.sheet import damage_named
from endcap.readers.containers.sources import SourceOpener, data_files, data_objects
from endcap.readers.export import Export
from endcap.readers.files import read_file, read_source, skipped
from endcap.readers.options import ReadOptions, Source
from endcap.readers.schema import assign_roles

_PARQUET_SUFFIX = r"(?i)\.(parquet|pq)$"
_LONGEST_FOOTER = 2**26  # a damaged file may claim any length


class ParquetFile(NamedTuple):
    """A file that any machine can open, given the same mount or the store's credentials."""

    name: str
    file: Path | StoredObject
    among_others: bool


def read_anywhere(
    source: Source, expected: Subject, options: ReadOptions, own_events: set[str]
) -> Iterator[Tables]:
    """As `read_source`, on the cluster if there is one and the source has partitions."""
    partitions = _partitions(source) if compute.worker_count() else []
    others, rows = [], 0
    if len(partitions) > 1 and not _need_joins(partitions, expected, options):
        results = compute.spread(_read_partition, zip(partitions), expected, options, own_events)
        for partition, tables in zip(partitions, results, strict=True):
            progress.report(f"Reading {partition.name}")
            for rest, events in tables:
                rows += (height := rest.readings[0].kept)
                expected_rows = max(rows, height * len(partitions))  # so that even the first goes to disk
                yield replace(rest, events=long_tables.collected(pl.scan_parquet(events), expected_rows))
            if not tables:
                others.append(partition.name)
        if len(others) < len(partitions):
            yield from map(skipped, others)
            return
    yield from read_source(source, expected, options, own_events)  # with no export, it says what one lacks


def _partitions(source: Source) -> list[ParquetFile]:
    """The files of a source, if it is nothing but Parquet files and folders of them."""
    found = []
    for each in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(each, str | PathLike):
            return []
        files: Sequence[tuple[str, Path | StoredObject]]
        if is_object_url(each):
            files = [(stored.url, stored) for stored in data_objects(str(each))]
        elif (path := Path(each).expanduser()).is_dir():
            files = [(str(file), file.absolute()) for file in data_files(path)]
        else:
            files = [(str(each), path.absolute())] if path.is_file() else []
        if not files or not all(re.search(_PARQUET_SUFFIX, name) for name, _ in files):
            return []
        found += [ParquetFile(name, file, len(files) > 1) for name, file in files]
    return found


def _need_joins(partitions: list[ParquetFile], expected: Subject, options: ReadOptions) -> bool:
    """Tables that join, such as orders and their lines, cannot be read apart."""
    schemas, store = {}, ObjectStore()
    for each in partitions:
        with damage_named(each.name):
            footer = each.file if isinstance(each.file, Path) else _footer(store, each.file)
            schemas[tuple(pl.read_parquet_schema(footer))] = each
    if len(schemas) == 1:
        return False
    with TemporaryDirectory(prefix="endcap-") as scratch:
        opener = SourceOpener(expected, options, Path(scratch))
        exports = [Export(table, options) for each in schemas.values() for table in opener.dated(*each)]
        roles = assign_roles([export for export in exports if export.is_plain], expected)
        return any(role.joins or role.event for role in roles.values())


def _footer(store: ObjectStore, stored: StoredObject) -> bytes:
    """Return enough of a Parquet object for its schema. It ends with the footer's length, and PAR1."""
    length = int.from_bytes(store.tail(stored.url, 8)[:4], "little")
    return b"PAR1" + store.tail(stored.url, min(length + 8, _LONGEST_FOOTER))


def _read_partition(
    partition: ParquetFile, expected: Subject, options: ReadOptions, own_events: set[str]
) -> list[tuple[Tables, bytes]]:
    """Runs on a worker. The events that count come back as Parquet, an eighth of their size as a frame."""
    if isinstance(partition.file, Path) and not partition.file.exists():
        raise DataError(
            f"A worker has no file {partition.file}. Mount the export at the same path on every machine."
        )
    found = []
    for tables in read_file(*partition, expected, options, own_events):
        tables.events.lazy().sink_parquet(packed := BytesIO(), compression="lz4", statistics=False)
        found.append((replace(tables, events=pl.DataFrame()), packed.getvalue()))
    return found
