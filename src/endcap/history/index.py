"""The history as requests read it: each person's events in arrays that every worker maps.

A shop has one index, which each training writes anew. It is not part of a model version, so a rollback leaves
everybody's history as it is. A model that was fitted on an earlier index reads this one under its own numbers.
"""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices
from endcap.data.attributes import Attributes, ItemAttributes
from endcap.data.dataset import Dataset
from endcap.data.events import DataSettings
from endcap.data.histories import Histories
from endcap.data.ids import IdMap
from endcap.data.numbering import positions_in
from endcap.data.ragged import Weighted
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


class HashedIds(IdMap):
    """People's ids, among which an e-mail address is found by its hash."""

    def __init__(self, ids: pl.Series, aliases: Mapping[str, int], hasher: AddressHasher) -> None:
        super().__init__(ids, aliases)
        self.hasher = hasher

    def find(self, name: object) -> int:
        return super().find(self.hasher.text(name) if isinstance(name, str) else name)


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
        if not own.ids.equals(data.items.ids):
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
            data = replace(data, histories=events)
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
        return Aliases(_own_ids(parts["items"]), _own_ids(parts["users"]))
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

        def frame(table: pl.DataFrame, suffix: str = "") -> str:
            if is_personal:
                table = self._hasher.frame(table)
                self.has_hashes |= any(map(holds_hashes, table))
            return self.files.frame(stem + suffix, table)

        match value:
            case IdMap():
                columns = {"alias": list(value.aliases), "index": list(value.aliases.values())}
                aliases = pl.DataFrame(columns, {"alias": pl.String, "index": pl.Int32})
                return {
                    "ids": frame(value.ids.to_frame()),
                    "aliases": frame(aliases, "-aliases"),
                    "people": is_personal,
                }
            case Histories() | Weighted():
                arrays = {field.name: getattr(value, field.name) for field in fields(value)}
                kind = "histories" if isinstance(value, Histories) else "weighted"
                return {kind: {key: self.array(f"{stem}-{key}", each) for key, each in arrays.items()}}
            case ItemAttributes():
                return {"catalogue": frame(value.frame)}
            case Attributes():
                return {"attributes": frame(value.frame)}
            case pl.DataFrame():
                return {"frame": frame(value) if value.width else None}
            case np.ndarray():
                return {"array": self.array(stem, value)}
            case DataSettings():
                return {"settings": value.model_dump(mode="json")}
        return {"value": value}


def read_part(reader: Reader, part: dict[str, Any], hasher: AddressHasher | None = None) -> Any:
    """Read what `PartWriter.part` wrote."""
    match part:
        case {"ids": file, "aliases": alias_file, "people": is_personal}:
            ids, aliases = reader.frame(file).to_series(), dict(reader.frame(alias_file).iter_rows())
            return HashedIds(ids, aliases, hasher) if is_personal and hasher else IdMap(ids, aliases)
        case {"histories": files}:
            return Histories(**{name: reader.array(file) for name, file in files.items()})
        case {"weighted": files}:
            return Weighted(**{name: reader.array(file) for name, file in files.items()})
        case {"catalogue": file}:
            return ItemAttributes(reader.frame(file))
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


def _own_ids(ids: IdMap) -> dict[str, str]:
    return (
        dict(zip(ids.aliases, ids.ids.gather(list(ids.aliases.values())), strict=True)) if ids.aliases else {}
    )


def _kind_codes(earlier: DataSettings, later: DataSettings) -> Indices:
    """Return the later code of each earlier one. A shop's own kinds of event are numbered by their names."""
    codes, later_codes = np.full(_NO_KIND + 1, _NO_KIND, np.uint8), later.kind_codes()
    for name, code in earlier.kind_codes().items():
        codes[code] = later_codes.get(name, _NO_KIND)
    return codes  # type: ignore[return-value]
