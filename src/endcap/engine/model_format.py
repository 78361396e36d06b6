"""The model format: a JSON manifest beside .npy and Parquet files. Never a pickle.

Whatever is about single people lies under `people/`, so that erasure can replace it.
"""

from contextlib import suppress
from dataclasses import fields
from functools import partial
from importlib.metadata import version as installed_version
from os import PathLike
from time import time
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from endcap import progress
from endcap.arrays import Indices
from endcap.data.attributes import Attributes, ItemAttributes
from endcap.data.dataset import Dataset
from endcap.data.events import DataSettings
from endcap.data.histories import Histories
from endcap.data.ids import IdMap
from endcap.data.merge import merge_tables
from endcap.data.tables import Tables
from endcap.engine.engine import Engine
from endcap.engine.manifest import Manifest
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, ModelError
from endcap.history.imported import hashed, read_history, write_history
from endcap.models.base import Model
from endcap.models.registry import create, spec_of
from endcap.people.erasures import Erasures, without_erased
from endcap.people.person_rows import Names, rows_of, without_rows
from endcap.store.email_hashes import AddressHasher, HashedIds, holds_hashes
from endcap.store.files import Reader, Writer, read_revised, reporting_damage
from endcap.store.folder import ADDRESS_KEY, KEPT_MODELS, Current, Folder
from endcap.store.settings_file import Changes, read_settings, write_settings

_ABOUT_PEOPLE = ("users", "visitors", "histories", "paid", "contexts", "user_attributes")

# A loaded dataset leaves its imported history on disk, where saving it elsewhere has to find it.
_origins: WeakKeyDictionary[Dataset, Folder] = WeakKeyDictionary()


def save(engine: Engine, path: str | PathLike[str]) -> None:
    """Write a shop folder, or add a version to one. The engine's export joins the folder's history."""
    folder = Folder(path)
    with folder.training():
        read_settings(folder.settings)
        _adopt_key(engine.data, folder)
        tables, mapping, origin = engine.data.tables, {}, _origins.get(engine.data)
        if tables is not None:
            tables, mapping = hashed(tables, folder.hasher), tables.mapping
        elif origin and origin.is_trained and origin.current().history:
            tables, mapping = read_history(origin)
        if tables is not None and folder.is_trained and folder.current().history:
            earlier, known = read_history(folder)
            tables, mapping = merge_tables(earlier, tables), known | mapping
        if origin and origin.is_trained and (theirs := Erasures.of(origin)):
            with folder.locked():
                Erasures.of(folder).joined(theirs).save(folder)
        add_version(folder, engine, tables, mapping, _settings_of(engine))


def add_version(
    folder: Folder,
    engine: Engine,
    history: Tables | None,
    mapping: dict[str, str],
    settings: Changes,
    *,
    left_out: Erasures | None = None,
    keep: int = KEPT_MODELS,
) -> str:
    """The caller holds `folder.training()`. Until the switch, a failure leaves everything as it was.

    `left_out` are the erasures that the engine's data already obeys. Any others are applied here.
    """
    progress.report("Saving")
    with folder.locked(), folder.new_version() as version:
        erased = Erasures.of(folder).since(left_out)
        names = Names()
        if history is not None:
            names = erased.in_tables(history)
            history = without_erased(history, erased)
        people = rows_of(engine.data, erased.in_data(engine.data) | names)
        _ModelWriter(Writer(folder.models / version), folder.hasher, people).write(engine)
        before = Current(version, None)
        with suppress(ModelError):
            before = folder.current()
        if history is not None:
            write_history(folder, version, history, mapping)
        kept = tuple(name for name in (*before.kept, before.model) if name != version)
        folder.switch(Current(version, before.history if history is None else version, kept[1 - keep :]))
    write_settings(folder.settings, settings)
    return version


def forget_in_version(folder: Folder, version: str, engine: Engine, people: Indices) -> None:
    """Replace the personal files of a version, which `engine` was loaded from. Hold `folder.locked()`."""
    files = Writer(folder.models / version, unchanged=("state/", "data/"))
    _ModelWriter(files, folder.hasher, people).write(engine)


def load_version(folder: Folder, version: str, settings: EngineSettings) -> Engine:
    fix = f"Train it again from the imported history with `endcap train --out {folder.path}`."
    with reporting_damage(f"The model in {folder.models / version}", fix):
        data, placements, fallback, manifest = read_revised(folder.models / version, partial(_read, folder))
    _origins[data] = folder
    return Engine(data, placements, fallback, settings, manifest)


def _read(folder: Folder, reader: Reader) -> tuple[Dataset, dict[str, Model], Any, Manifest]:
    manifest = reader.manifest
    hasher = folder.hasher_of(manifest["email_key"]) if manifest["email_key"] else None
    data = Dataset(**{name: _read_part(reader, part, hasher) for name, part in manifest["data"].items()})
    models: list[Model] = []
    for entry in manifest["models"]:
        try:
            model = create(entry["spec"])
        except ConfigError as error:
            raise ModelError(
                f"{folder.path} needs a model that this endcap lacks. {error} "
                "If it is your own, import it first, or name its file in the variable ENDCAP_MODELS."
            ) from None
        state = {name: reader.array(file) for name, file in entry["state"].items()}
        models.append(model.restore(state, {name: models[at] for name, at in entry["parts"].items()}, data))
    placements = {placement: models[at] for placement, at in manifest["placements"].items()}
    if "together" not in placements and manifest["summary"].get("asked"):  # trained before it existed
        placements["together"] = create("together").fit(data)
    return data, placements, models[manifest["fallback"]], Manifest.model_validate(manifest["summary"])


def _settings_of(engine: Engine) -> Changes:
    """What it takes for the folder to answer, and to train again, as this engine did."""
    settings: dict[tuple[str, ...], Any] = {
        (name,): value for name, value in engine.settings.model_dump(mode="json", exclude_unset=True).items()
    }
    sections = {"data": engine.data.settings.model_dump(mode="json", exclude_defaults=True)}
    if not engine.data.has_ratings:
        sections["data"].pop("liked_rating", None)
    if asked := engine.manifest.asked:
        settings["model",] = asked.model
        sections["train"] = asked.train
    return {
        **settings,
        **{(section, name): v for section, given in sections.items() for name, v in given.items()},
    }


def _adopt_key(data: Dataset, folder: Folder) -> None:
    """Addresses that are already hashed can be found only under the key that hashed them."""
    if isinstance(data.users, HashedIds):
        key = data.users.hasher.key.decode()
        if folder.key(ADDRESS_KEY, first=key) != key:
            raise ConfigError(
                f"{folder.path} belongs to another shop: its e-mail addresses are hashed with another key. "
                "Save this engine to a new folder."
            )
    elif (origin := _origins.get(data)) and origin.key_file(ADDRESS_KEY).exists():
        folder.key(ADDRESS_KEY, first=origin.key(ADDRESS_KEY))  # its history may hold hashes all the same


class _ModelWriter:
    """Writes an engine, but for the `forgotten` people."""

    def __init__(self, files: Writer, hasher: AddressHasher, forgotten: Indices) -> None:
        self._files, self._hasher, self._forgotten = files, hasher, forgotten
        self._has_hashes = False
        self._models: list[dict[str, Any]] = []
        self._places: dict[int, int] = {}  # by identity, so that a shared model or array is saved once
        self._arrays: dict[int, tuple[str, Any]] = {}  # each is held, or its id could be used again

    def write(self, engine: Engine) -> None:
        names = [
            field.name for field in fields(Dataset) if field.init and field.name not in ("tables", "searches")
        ]
        manifest = engine.manifest.replace(trained_at=engine.manifest.trained_at or time())
        kept = without_rows(engine.data, self._forgotten)
        data = {name: self._part(name, getattr(kept, name)) for name in names}
        self._files.finish(
            {
                "endcap_version": installed_version("endcap"),
                "placements": {placement: self._model(model) for placement, model in engine.models.items()},
                "fallback": self._model(engine.fallback),
                "summary": self._hasher.plain(manifest.to_dict()),
                "models": self._models,
                "data": data,
                "email_key": self._hasher.fingerprint if self._has_hashes else None,
            }
        )

    def _array(self, stem: str, array: Any) -> str:
        if id(array) not in self._arrays:
            self._arrays[id(array)] = self._files.array(stem, array), array
        return self._arrays[id(array)][0]

    def _model(self, model: Model) -> int:
        """Its place in the manifest, which follows those of its parts."""
        if id(model) not in self._places:
            parts = {name: self._model(part) for name, part in model.parts.items()}
            place = self._places[id(model)] = len(self._models)
            state = {}
            emptied = model.forget(self._forgotten) if model.personal and len(self._forgotten) else {}
            for at, (name, array) in enumerate((model.state | emptied).items()):
                # An array's name may hold a shop's column name, which need not suit a file.
                stem = f"{place}-{model.name}/{at}" + (f"-{name}" if name.isidentifier() else "")
                state[name] = self._array(f"{'people' if name in model.personal else 'state'}/{stem}", array)
            self._models.append({"spec": spec_of(model), "state": state, "parts": parts})
        return self._places[id(model)]

    def _part(self, name: str, value: Any) -> dict[str, Any]:
        personal = name in _ABOUT_PEOPLE
        stem = f"{'people' if personal else 'data'}/{name}"

        def frame(table: pl.DataFrame, suffix: str = "") -> str:
            if personal:
                table = self._hasher.frame(table)
                self._has_hashes |= any(map(holds_hashes, table))
            return self._files.frame(stem + suffix, table)

        match value:
            case IdMap():
                columns = {"alias": list(value.aliases), "index": list(value.aliases.values())}
                aliases = pl.DataFrame(columns, {"alias": pl.String, "index": pl.Int32})
                return {
                    "ids": frame(value.ids.to_frame()),
                    "aliases": frame(aliases, "-aliases"),
                    "people": personal,
                }
            case Histories():
                arrays = {field.name: getattr(value, field.name) for field in fields(value)}
                return {
                    "histories": {key: self._array(f"{stem}-{key}", each) for key, each in arrays.items()}
                }
            case ItemAttributes():
                return {"catalogue": frame(value.frame)}
            case Attributes():
                return {"attributes": frame(value.frame)}
            case pl.DataFrame():
                return {"frame": frame(value) if value.width else None}
            case np.ndarray():
                return {"array": self._array(stem, value)}
            case DataSettings():
                return {"settings": value.model_dump(mode="json")}
        return {"value": value}


def _read_part(reader: Reader, part: dict[str, Any], hasher: AddressHasher | None) -> Any:
    match part:
        case {"ids": file, "aliases": alias_file, "people": people}:
            ids, aliases = reader.frame(file).to_series(), dict(reader.frame(alias_file).iter_rows())
            return HashedIds(ids, aliases, hasher) if people and hasher else IdMap(ids, aliases)
        case {"histories": files}:
            return Histories(**{name: reader.array(file) for name, file in files.items()})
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
