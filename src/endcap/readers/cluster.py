"""A folder of Parquet files, read by a cluster's workers."""

import re
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl

from endcap import compute, progress
from endcap.data import spilling
from endcap.data.tables import Subject, Tables
from endcap.errors import DataError
from endcap.readers.containers.sheet import damage_named
from endcap.readers.containers.sources import SourceOpener, data_files
from endcap.readers.export import Export
from endcap.readers.files import read_file, read_source, skipped
from endcap.readers.options import ReadOptions, Source
from endcap.readers.schema import assign_roles

_PARQUET_SUFFIX = r"(?i)\.(parquet|pq)$"


class ParquetFile(NamedTuple):
    """A file that any machine can open, given the same mount."""

    name: str
    path: Path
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
                yield replace(rest, events=spilling.collected(pl.scan_parquet(events), expected_rows))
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
        path = Path(each).expanduser()
        paths = data_files(path) if path.is_dir() else [path]
        if not paths or not all(re.search(_PARQUET_SUFFIX, file.name) and file.is_file() for file in paths):
            return []
        found += [
            ParquetFile(str(each if file is path else file), file.absolute(), len(paths) > 1)
            for file in paths
        ]
    return found


def _need_joins(partitions: list[ParquetFile], expected: Subject, options: ReadOptions) -> bool:
    """Tables that join, such as orders and their lines, cannot be read apart."""
    schemas = {}
    for each in partitions:
        with damage_named(each.name):
            schemas[tuple(pl.read_parquet_schema(each.path))] = each
    if len(schemas) == 1:
        return False
    with TemporaryDirectory(prefix="endcap-") as scratch:
        opener = SourceOpener(expected, options, Path(scratch))
        exports = [Export(table, options) for each in schemas.values() for table in opener.dated(*each)]
        roles = assign_roles([export for export in exports if export.is_plain], expected)
        return any(role.joins or role.event for role in roles.values())


def _read_partition(
    partition: ParquetFile, expected: Subject, options: ReadOptions, own_events: set[str]
) -> list[tuple[Tables, bytes]]:
    """Runs on a worker. The events that count come back as Parquet, an eighth of their size as a frame."""
    if not partition.path.exists():
        raise DataError(
            f"A worker has no file {partition.path}. Mount the export at the same path on every machine."
        )
    found = []
    for tables in read_file(*partition, expected, options, own_events):
        tables.events.lazy().sink_parquet(packed := BytesIO(), compression="lz4", statistics=False)
        found.append((replace(tables, events=pl.DataFrame()), packed.getvalue()))
    return found
