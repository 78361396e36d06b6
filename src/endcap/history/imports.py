"""An export on its way into the history, as a named batch that can be undone."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from endcap.data.merge import merge_other_tables
from endcap.data.tables import Tables
from endcap.history.overlap import Overlap
from endcap.store.email_hashes import AddressHasher, holds_hashes
from endcap.store.partitions import Partitions, StoredImport

SIDE_TABLES = tuple(name for name in Tables.FRAMES if name not in ("events", "voided"))
_DIGEST_DIGITS = 32


@dataclass(frozen=True)
class NewImport:
    """`tables` have their e-mail addresses hashed, and hold nothing of anybody who has been erased."""

    tables: Tables
    as_of: float  # when the export was made, in seconds since 1970
    is_as_of_stated: bool = False  # by the user, so that nothing overrules it
    replaces: bool = False
    overlap: Overlap | None = None
    columns: dict[str, str] | None = None  # the headers to remember; by default, the earlier ones and its own


def frames_of(tables: Tables) -> dict[str, pl.DataFrame]:
    return {name: frame for name in Tables.FRAMES if (frame := getattr(tables, name)) is not None}


def folded(partitions: Partitions, imports: Sequence[StoredImport], names: Collection[str]) -> Tables:
    """Return the named side tables of these imports, each later one laid over the earlier."""
    tables = Tables()
    for stored in imports:
        frames: dict[str, Any] = {
            name: partitions.scan(file).collect() for name, file in stored.tables.items() if name in names
        }
        tables = merge_other_tables(tables, Tables(**frames))
    return tables


def hashed(tables: Tables, hasher: AddressHasher) -> Tables:
    """Return the tables with each e-mail address replaced by its keyed hash."""
    frames: dict[str, Any] = {name: hasher.frame(frame) for name, frame in frames_of(tables).items()}
    return replace(tables, **frames)


def has_hashes(tables: Tables) -> bool:
    return any(holds_hashes(column) for frame in frames_of(tables).values() for column in frame)


def digest_of(tables: Tables) -> str:
    """Return what tells this export's orders from another's, whatever its file is called or dated."""
    frames = [frame for frame in (tables.events, tables.voided) if frame is not None and frame.height]
    sums = [
        frame.lazy().select(pl.len(), pl.struct(pl.all()).hash().sum().alias("")).collect().row(0)
        for frame in frames
    ]
    return hashlib.sha256(repr(sums).encode()).hexdigest()[:_DIGEST_DIGITS] if frames else ""
