"""The history as requests read it: each person's events in arrays that every worker maps.

A shop has one index, which each training writes anew. It is not part of a model version, so a rollback leaves
everybody's history as it is. A model that was fitted on an earlier index reads this one under its own numbers.
"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array, Codes
from endcap.data.attributes import Attributes, ItemAttributes, MappedAttributes, as_cells
from endcap.data.dataset import Dataset
from endcap.data.events import DataSettings
from endcap.data.histories import Histories
from endcap.data.ids import MOST_IN_A_DICT, IdMap, MappedIds
from endcap.data.numbering import positions_in
from endcap.data.packed import columns_of
from endcap.data.ragged import Ragged, Weighted
from endcap.data.text_arrays import AliasTable, TextColumn, TextIndex
from endcap.errors import ModelError
from endcap.history.superseding import Aliases
from endcap.store.email_hashes import AddressHasher, holds_hashes
from endcap.store.files import Reader, Writer, reporting_damage
from endcap.store.folder import Folder
from endcap.store.records import LogMark

# Fields of `Dataset`. A model version stores the shared ones too, as they were when it was fitted.
PERSONAL_PARTS = (
    "users",
    "visitors",
    "histories",
    "paid",
    "contexts",
    "user_attributes",
    "orders",
    "variants_bought",
)
SHARED_PARTS = ("items", "end", "has_time", "has_orders", "settings")

Parts = dict[str, Any]  # fields of a `Dataset`, by name
_NO_KIND = 255


class HistoryIndex(NamedTuple):
    name: str | None
    parts: Parts
    log: LogMark | None  # how much of the live log it holds

    def dataset(self) -> Dataset:
        """Return it under its own numbers, with nothing known of its products but their ids."""
        ids = self.parts["items"].ids
        return Dataset(
            **self.parts,
            catalogue=ItemAttributes(ids.to_frame("item_id")),
            status=np.zeros(len(ids), np.uint8),
        )

    def dataset_for(self, fitted: Parts) -> Dataset:
        """Return it with the products, clock and settings that a model was `fitted` with."""
        data = Dataset(**self.parts | fitted)
        own: IdMap = self.parts["items"]
        events, is_changed = data.histories, self.parts["settings"] != data.settings
        if not own.ids.equals(data.items.ids.head(len(own))):  # an update may have added products
            places = positions_in(data.items.ids, own.ids)
            missing = np.flatnonzero(places < 0)
            places[missing] = data.items.encode(own.ids.gather(missing))
            events, is_changed = replace(events, items=places[events.items]), True
        if is_changed:
            events = replace(events, kinds=_kind_codes(self.parts["settings"], data.settings)[events.kinds])
        if self.parts["has_time"] != data.has_time:
            events = replace(events, times=np.full(len(events.times), data.end))
        elif self.parts["end"] > data.end:
            events = replace(events, times=np.minimum(events.times, data.end))
        if events is not data.histories:
            data = data.with_fields(histories=events)
        return data.select((events.items >= 0) & (events.kinds != _NO_KIND)) if is_changed else data


def write_index(folder: Folder, data: Dataset, log: LogMark | None) -> str:
    """Write a new index, and return its name. It is used once `Folder.switch` names it. Hold `Folder.locked`."""
    name = secrets.token_hex(8)
    writer = PartWriter(Writer(folder.indexes / name), folder.hasher)
    parts = {part: writer.part(part, getattr(data, part)) for part in (*PERSONAL_PARTS, *SHARED_PARTS)}
    email_key = folder.hasher.fingerprint if writer.has_hashes else None
    writer.files.finish({"data": parts, "log": log and log._asdict(), "email_key": email_key})
    return name


def read_index(folder: Folder, version: str | None = None, parts: tuple[str, ...] = ()) -> HistoryIndex:
    """Read the index that is in use, or only some `parts` of it.

    In a read-only folder of format 1, the model `version` holds its own.
    """
    while True:
        current = folder.current()
        root = folder.indexes / current.index if current.index else folder.models / (version or current.model)
        try:
            return _read(folder, current.index, root, parts or (*PERSONAL_PARTS, *SHARED_PARTS))
        except ModelError:
            if folder.current().index == current.index:  # or a training or an erasure has just replaced it
                raise


def stored_aliases(folder: Folder) -> Aliases:
    """Return the other ids that the last training knew products and customers by."""
    with suppress(ModelError):
        parts = read_index(folder, parts=("items", "users")).parts
        return Aliases(_OwnIds(parts["items"]), _OwnIds(parts["users"]))
    return Aliases()


def earlier_people(folder: Folder) -> tuple[pl.Series, pl.Series] | None:
    """Return the customers and the visitors of the index, in the order that they keep."""
    with suppress(ModelError):
        parts = read_index(folder, parts=("users", "visitors")).parts
        return parts["users"].ids, parts["visitors"].ids
    return None


class PartWriter:
    """Writes fields of a `Dataset` as files, and describes each for a manifest."""

    def __init__(self, files: Writer, hasher: AddressHasher) -> None:
        self.files, self._hasher = files, hasher
        self.has_hashes = False
        self._arrays: dict[
            int, tuple[str, Array]
        ] = {}  # by identity; each is held, or its id could be used again

    def array(self, stem: str, array: Array) -> str:
        """Write an array, once however many share it, and return its file."""
        if id(array) not in self._arrays:
            self._arrays[id(array)] = self.files.array(stem, array), array
        return self._arrays[id(array)][0]

    def part(self, name: str, value: object) -> dict[str, Any]:
        is_personal = name in PERSONAL_PARTS
        stem = f"{'people' if is_personal else 'data'}/{name}"

        def hashed(table: pl.DataFrame) -> pl.DataFrame:
            if is_personal:
                table = self._hasher.frame(table)
                self.has_hashes |= any(map(holds_hashes, table))
            return table

        def frame(table: pl.DataFrame) -> str:
            return self.files.frame(stem, hashed(table))

        match value:
            case IdMap():
                columns = {"alias": list(value.aliases), "index": list(value.aliases.values())}
                aliases = hashed(pl.DataFrame(columns, {"alias": pl.String, "index": pl.Int32}))
                ids = hashed(value.ids.to_frame())
                written = {"ids": self.files.frame(stem, ids), "people": is_personal}
                if not (is_personal and value.is_large):
                    return written | {"aliases": self.files.frame(f"{stem}-aliases", aliases)}
                table = AliasTable.of(aliases)
                return written | {
                    "index": self._fields(stem, TextIndex.of(ids.to_series())),
                    "alias_names": self._fields(f"{stem}-aliases", table.names),
                    "alias_owners": self.array(f"{stem}-aliases-owners", table.owners),
                }
            case Histories():
                return {"histories": self._fields(stem, value)}
            case Weighted():
                return {"weighted": self._fields(stem, value)}
            case ItemAttributes():
                return {"catalogue": frame(value.frame)}
            case Attributes():
                rows = hashed(value.frame)
                written = {"attributes": self.files.frame(stem, rows)}
                if rows.height > MOST_IN_A_DICT:
                    written["cells"] = [
                        self._fields(f"{stem}-{at}", as_cells(each)) for at, each in enumerate(rows)
                    ]
                return written
            case pl.DataFrame():
                return {"frame": frame(value) if value.width else None}
            case np.ndarray():
                return {"array": self.array(stem, value)}
            case DataSettings():
                return {"settings": value.model_dump(mode="json")}
        return {"value": value}

    def _fields(self, stem: str, arrays: Ragged | TextColumn) -> dict[str, str]:
        return {
            each.name: self.array(f"{stem}-{each.name}", getattr(arrays, each.name))
            for each in fields(arrays)
        }


def read_part(reader: Reader, part: dict[str, Any], hasher: AddressHasher | None = None) -> Any:
    """Read what `PartWriter.part` wrote."""

    def arrays(files: dict[str, str]) -> dict[str, Array]:
        return {name: reader.array(file) for name, file in files.items()}

    match part:
        case {"ids": file, "index": index, "alias_names": names, "alias_owners": owners}:
            aliases = AliasTable(TextIndex(**arrays(names)), reader.array(owners))
            mapped = MappedIds(reader.packed(file), TextIndex(**arrays(index)), aliases)
            mapped.hasher = hasher
            return mapped
        case {"ids": file, "aliases": alias_file, "people": is_personal}:
            ids = IdMap(reader.frame(file).to_series(), dict(reader.frame(alias_file).iter_rows()))
            ids.hasher = hasher if is_personal else None
            return ids
        case {"histories": files}:
            return Histories(**arrays(files))
        case {"weighted": files}:
            return Weighted(**arrays(files))
        case {"attributes": file, "cells": cells}:
            packed = reader.packed(file)
            columns = zip(columns_of(packed), cells, strict=True)
            return MappedAttributes(packed, {name: TextColumn(**arrays(files)) for name, files in columns})
        case {"catalogue": file}:
            return ItemAttributes(reader.packed(file))
        case {"attributes": file}:
            return Attributes(reader.packed(file))
        case {"frame": file}:
            return reader.packed(file) if file else pl.DataFrame()
        case {"array": file}:
            return reader.array(file)
        case {"settings": values}:
            return DataSettings.parse(values)
    return part["value"]


def _read(folder: Folder, name: str | None, root: Path, wanted: tuple[str, ...]) -> HistoryIndex:
    fix = f"Build it again from the history with `endcap train --out {folder.path}`."
    with reporting_damage(f"The history index in {root}", fix):
        reader = Reader(root)
        manifest = reader.manifest
        hasher = folder.hasher_of(manifest["email_key"]) if manifest["email_key"] else None
        parts = {
            each: read_part(reader, part, hasher) for each, part in manifest["data"].items() if each in wanted
        }
        log = manifest["log"] if name else manifest["summary"].get("log")
        return HistoryIndex(name, parts, LogMark(**log) if log else None)


class _OwnIds(Mapping[str, str]):
    """The id that each alias stands for. It is a view, since a serving worker settles the log too."""

    def __init__(self, ids: IdMap) -> None:
        self._ids = ids

    def __len__(self) -> int:
        return len(self._ids.aliases)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids.aliases)

    def __getitem__(self, alias: str) -> str:
        return self._ids[self._ids.aliases[alias]]


def _kind_codes(earlier: DataSettings, later: DataSettings) -> Codes:
    """Return the later code of each earlier one. A shop's own kinds of event are numbered by their names."""
    codes, later_codes = np.full(_NO_KIND + 1, _NO_KIND, np.uint8), later.kind_codes()
    for name, code in earlier.kind_codes().items():
        codes[code] = later_codes.get(name, _NO_KIND)
    return codes
