"""A model version: a JSON manifest beside .npy and Parquet files. Never a pickle.

It holds nobody's history, which is the shop's one index. Arrays that a model declares `personal` lie under
`people/`, beside a fingerprint of each row's person, so that erasure can replace them.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version as installed_version
from time import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from endcap import progress
from endcap.arrays import Array, Indices
from endcap.catalogue import versions
from endcap.catalogue.versions import CatalogueDraft, read_catalogue
from endcap.data.dataset import TRAITS, Dataset, IndexOrigin
from endcap.data.identities import Names
from endcap.data.ids import IdMap
from endcap.data.numbering import positions_in
from endcap.data.partitions import rows_of
from endcap.data.product_view import ProductIds
from endcap.data.sums import packed_sums, unpacked_sums
from endcap.engine.manifest import Manifest
from endcap.errors import RETRAIN, ConfigError, ConflictError, ModelError
from endcap.history.index import (
    PERSONAL_PARTS,
    SHARED_PARTS,
    HistoryIndex,
    PartWriter,
    read_index,
    read_part,
    write_index,
)
from endcap.history.released_catalogue import released_catalogue
from endcap.history.snapshot import Snapshot
from endcap.models.base import Model
from endcap.models.product_types import restore_types, types_to_save
from endcap.models.registry import create, spec_of
from endcap.people.ledger import Ledger
from endcap.people.person_rows import without_rows
from endcap.store.email_hashes import AddressHasher
from endcap.store.files import Reader, Writer, read_revised, remove_unlisted, reporting_damage
from endcap.store.fingerprints import person_fingerprints
from endcap.store.folder import KEPT_MODELS, Current, Folder
from endcap.store.kept_models import worth_keeping
from endcap.store.settings_file import Changes, write_settings

if TYPE_CHECKING:
    from endcap.engine.engine import Engine

_MODEL_PARTS = (*SHARED_PARTS, "catalogue", "status")


class SavedVersion(NamedTuple):
    data: Dataset
    placements: dict[str, Model]
    fallback: Any
    manifest: Manifest


def add_version(
    folder: Folder,
    engine: "Engine",
    *,
    history: Snapshot | None = None,
    catalogue: CatalogueDraft | None = None,
    indexed: Dataset | None = None,
    settings: Changes | None = None,
    left_out: Ledger | None = None,
    keep: int = KEPT_MODELS,
    base: str | None = None,
    follows: str | None = None,
) -> str:
    """Save an engine as the folder's next version, and switch to it. Hold `folder.training()`.

    On any failure, the folder stays as it was.

    Args:
        history: What the engine learned from. Its new import is stored, and the history index is written anew.
        catalogue: What its data was built on. That data's products become the folder's catalogue.
        indexed: What to write as the index, if that is not the engine's own data.
        settings: Changes to endcap.toml.
        left_out: The erasures that the data already obeys. Any others are applied here.
        base, follows: As `Manifest` has them.
    """
    progress.report("Saving")
    with folder.locked(), folder.new_version() as version, _pruning_catalogue(folder):
        before = Current(version, None)
        with suppress(ModelError):
            before = folder.current()
        if follows and before.is_rolled_back:
            raise ConflictError(
                "The model has been rolled back, which pauses updates until the next training."
            )
        erased = Ledger.of(folder).since(left_out)
        names = erased.in_tables(engine.data.tables) if engine.data.tables else Names()
        forgotten = rows_of(engine.data, erased.in_data(engine.data) | names)
        data, manifest = without_rows(engine.data, forgotten), engine.manifest
        index, fitted_on = before.index, data.origin.fitted_on if data.origin else None
        if manifest.base:  # made from an update's models, which have learned more than the index holds
            fitted_on = None
        manifest = manifest.replace(base=base, follows=follows)
        if indexed is not None:
            indexed = without_rows(indexed, rows_of(indexed, erased.in_data(indexed) | names))
            index = write_index(folder, indexed, history.mark if history else None)
        elif history or index is None:
            index = fitted_on = write_index(folder, data, history.mark if history else None)
        if len(forgotten):  # the models have learned from them, so the next update has to fit anew
            fitted_on = None
        if history:
            manifest = manifest.replace(imports=history.import_ids, events=data.n_events, lag=history.lag)
        writer = _ModelWriter(Writer(folder.models / version), folder.hasher, data, forgotten)
        writer.write(engine, manifest, fitted_on)
        products = catalogue.write((indexed or data).lasting_catalogue()) if catalogue else before.catalogue
        if history:
            history.commit(erased)
        earlier = [name for name in (*before.kept, before.model) if name != version]
        if follows:  # it takes the place of the service's last update
            kept = tuple(name for name in earlier if name <= follows or name == base)
        else:
            kept = worth_keeping(folder, earlier, version, keep)
        folder.switch(Current(version, index, kept, products, before.is_rolled_back and not history))
    write_settings(folder.settings, settings or {})
    return version


@contextmanager
def _pruning_catalogue(folder: Folder) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(ModelError):
            versions.prune(folder)


def read_version(folder: Folder, version: str) -> SavedVersion:
    """Return a kept version's models, over the shop's history and its catalogue's last snapshot."""
    index = read_index(folder, version)
    fix = f"Train it again from the history with `endcap train --out {folder.path}`."
    with reporting_damage(f"The model in {folder.models / version}", fix):
        return read_revised(folder.models / version, partial(_read, folder, index))


def manifest_of(folder: Folder, version: str) -> Manifest:
    """Return the record of how a kept version was trained, without loading it."""
    with reporting_damage(f"The model in {folder.models / version}", RETRAIN):
        return Manifest.model_validate(Reader(folder.models / version).manifest["summary"])


def revise_version(folder: Folder, version: str, engine: "Engine", forgotten: Indices, index: str) -> None:
    """Replace a version's models with those of an engine that is fitted on `index`. Hold `folder.locked()`."""
    writer = _ModelWriter(Writer(folder.models / version), folder.hasher, engine.data, forgotten)
    writer.write(engine, engine.manifest, index)


def forget_in_version(folder: Folder, version: str) -> bool:
    """Drop from a version's personal arrays everybody whom the index no longer has. Hold `folder.locked()`.

    Returns whether there was anybody.
    """
    root = folder.models / version
    with reporting_damage(f"The model in {root}", RETRAIN):
        reader = Reader(root)
        manifest = reader.manifest
        fitted, is_gone = manifest["fitted"], np.zeros(0, np.bool_)
        if "fingerprints" in fitted:
            parts = read_index(folder, parts=("users", "visitors")).parts
            fingerprints = reader.array(fitted["fingerprints"])
            present = person_fingerprints(parts["users"].ids, parts["visitors"].ids)
            is_gone = (fingerprints != 0) & ~np.isin(fingerprints, present)
        if is_gone.any():
            origins = np.arange(fitted["people"], dtype=np.int32)
            origins[np.flatnonzero(is_gone)] = -1
            writer = Writer(root)
            fitted["fingerprints"] = writer.array("people/who", np.where(is_gone, np.uint64(0), fingerprints))
            for place, entry in enumerate(manifest["models"]):
                if any(file.startswith("people/") for file in entry["state"].values()):
                    state = {name: reader.array(file) for name, file in entry["state"].items()}
                    blanked = create(entry["spec"]).for_people(state, origins, len(fingerprints))
                    for at, (name, array) in enumerate(blanked.items()):
                        entry["state"][name] = writer.array(f"people/{place}/row-{at}", array)
            writer.finish_revision(manifest)
        remove_unlisted(root)
    return bool(is_gone.any())


def _read(folder: Folder, index: HistoryIndex, reader: Reader) -> SavedVersion:
    manifest = reader.manifest
    fitted = manifest.get("fitted", {})  # absent in format 1, where the model's own files are the index
    is_as_fitted = fitted.get("index") == index.name and (index.name is not None or not fitted)
    parts = {
        name: read_part(reader, part) for name, part in manifest["data"].items() if name not in PERSONAL_PARTS
    }
    origin = IndexOrigin(folder.path, index.log, index.name if is_as_fitted else None)
    data = index.dataset_for(parts | {"origin": origin})
    data = _with_catalogue(folder, data, origin)
    origins = None
    if not is_as_fitted:
        data = _shaped_as(data, fitted)
        if file := fitted.get("fingerprints"):
            origins = _earlier_rows(data, reader.array(file), fitted["people"])
    vars(data).update(fitted.get("traits", {}))
    if types := fitted.get("types"):
        restore_types(data, {name: reader.array(file) for name, file in types.items()})
    if is_as_fitted:
        data.sums.update(
            {key: unpacked_sums(reader.array(file)) for key, file in fitted.get("sums", {}).items()}
        )
    models: list[Model] = []
    for entry in manifest["models"]:
        try:
            model = create(entry["spec"])
        except ConfigError as error:
            raise ModelError(f"{folder.path} needs a model that this endcap lacks. {error}") from None
        state = {name: reader.array(file) for name, file in entry["state"].items()}
        if origins is not None and model.personal:
            state |= model.for_people(state, origins, len(data.users) + len(data.visitors))
        models.append(model.restore(state, {name: models[at] for name, at in entry["parts"].items()}, data))
    placements = {placement: models[at] for placement, at in manifest["placements"].items()}
    if "together" not in placements and manifest["summary"].get("asked"):  # trained before it existed
        placements["together"] = create("together").fit(data)
    return SavedVersion(
        data, placements, models[manifest["fallback"]], Manifest.model_validate(manifest["summary"])
    )


def _with_catalogue(folder: Folder, data: Dataset, origin: IndexOrigin) -> Dataset:
    """Join the shop's catalogue to the data of a model, whose products come first in it."""
    name, ids = folder.current().catalogue, data.items.ids
    catalogue, mark = read_catalogue(folder, name) if name else (released_catalogue(folder, data), None)
    catalogue = catalogue.aligned(ids)
    origin = origin._replace(catalogue_log=mark)
    return data.with_fields(products=catalogue, items=ProductIds(catalogue, ids), origin=origin)


def _shaped_as(data: Dataset, fitted: dict[str, Any]) -> Dataset:
    """Give the dataset the context columns that the model was fitted with, and no others."""
    if (wanted := fitted.get("contexts")) is None or wanted == data.context_columns:
        return data
    blank = pl.repeat(None, data.n_events, dtype=pl.String, eager=True)
    columns = {name: data.contexts[name] if name in data.context_columns else blank for name in wanted}
    return replace(data, contexts=pl.DataFrame(columns))


def _earlier_rows(data: Dataset, fingerprints: Array, people: int) -> Indices | None:
    """Return the row that each of today's people had when a model was fitted, or None if nobody has moved.

    The model's guests, who have no id, follow at the end.
    """
    today = person_fingerprints(data.users.ids, data.visitors.ids)
    if np.array_equal(today, fingerprints) and people >= data.n_people:
        return None
    named = positions_in(pl.Series(fingerprints).replace(0, None), pl.Series(today))
    guests = np.full(data.n_people - len(today), -1)
    return np.concatenate([named, guests, np.arange(len(fingerprints), people)]).astype(np.int32)


class _ModelWriter:
    """Writes an engine's models, with the rows of `forgotten` people blank. `data` no longer names those."""

    def __init__(self, files: Writer, hasher: AddressHasher, data: Dataset, forgotten: Indices) -> None:
        self._parts, self._hasher, self._data = PartWriter(files, hasher), hasher, data
        self._models: list[dict[str, Any]] = []
        self._places: dict[int, int] = {}  # by identity, so that a shared model is saved once
        self._is_personal = False
        self._origins: Indices | None = None
        if len(forgotten):
            self._origins = np.arange(data.n_people, dtype=np.int32)
            self._origins[forgotten] = -1

    def write(self, engine: "Engine", manifest: Manifest, fitted_on: str | None) -> None:
        data = replace(self._data, items=IdMap(self._data.items.ids))  # the catalogue has their other ids
        manifest = manifest.replace(trained_at=manifest.trained_at or time())
        contents = {
            "endcap_version": installed_version("endcap"),
            "placements": {placement: self._model(model) for placement, model in engine.models.items()},
            "fallback": self._model(engine.fallback),
            "summary": self._hasher.plain(manifest.to_dict()),
            "models": self._models,
            "data": {name: self._parts.part(name, getattr(data, name)) for name in _MODEL_PARTS},
        }
        fitted = {
            "index": fitted_on,
            "people": data.n_people,
            "traits": {name: getattr(engine.data, name) for name in TRAITS},
            "contexts": data.context_columns,
            "types": {
                name: self._parts.array(f"types/{name}", each) for name, each in types_to_save(data).items()
            },
            "sums": {
                key: self._parts.array(f"sums/{at}", packed_sums(sums))
                for at, (key, sums) in enumerate(engine.data.sums.items())
            },
        }
        if self._is_personal:
            users, visitors = (self._hasher.column(ids.ids) for ids in (data.users, data.visitors))
            fitted["fingerprints"] = self._parts.array(
                "people/fingerprints", person_fingerprints(users, visitors)
            )
        self._parts.files.finish(contents | {"fitted": fitted})

    def _model(self, model: Model) -> int:
        """Write a model, and return its place in the manifest, which follows those of its parts."""
        if id(model) not in self._places:
            parts = {name: self._model(part) for name, part in model.parts.items()}
            place = self._places[id(model)] = len(self._models)
            arrays, files = model.state, {}
            if self._origins is not None and model.personal:
                named = len(self._data.users) + len(self._data.visitors)
                arrays = arrays | model.for_people(arrays, self._origins, named)
            for at, (name, array) in enumerate(arrays.items()):
                # An array's name may hold a shop's column name, which need not suit a file.
                stem = f"{place}-{model.name}/{at}" + (f"-{name}" if name.isidentifier() else "")
                files[name] = self._parts.array(
                    f"{'people' if name in model.personal else 'state'}/{stem}", array
                )
                self._is_personal |= name in model.personal and array.size > 1
            self._models.append({"spec": spec_of(model), "state": files, "parts": parts})
        return self._places[id(model)]
