"""Training into a folder: an export joins the history as an import, and a new model takes over."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any

from endcap import compute, progress
from endcap.compute.object_store import is_object_url
from endcap.data.dataset import Dataset
from endcap.engine.engine import Engine
from endcap.engine.loading import load_version
from endcap.errors import IMPORT_AGAIN, ConfigError, HeldBackError, ModelError, Remedy
from endcap.history.history import History, Import
from endcap.history.imports import NewImport, hashed
from endcap.models.registry import ModelSpec
from endcap.people.ledger import Ledger, without_erased
from endcap.readers import read_tables
from endcap.readers.containers.sources import data_objects
from endcap.readers.options import ReadOptions, Source
from endcap.shop.lifecycle.checks import broken_data, worse_lists
from endcap.shop.lifecycle.fitting import TrainingInputs
from endcap.shop.lifecycle.tidying import tidy_after_training
from endcap.shop.settings import ShopSettings, changes_for
from endcap.store.folder import Folder, reporting_full_disk
from endcap.store.link import existing_store
from endcap.store.settings_file import Changes

if TYPE_CHECKING:
    from endcap.data.tables import Tables

# How a shop's exports are spelt holds for the next one. A query, or a column's name, is about one source.
_LASTING_READING = ("codes", "date_order", "decimal", "encoding", "timezone")


@dataclass(frozen=True)
class ImportRequest:
    """What to read, and how. Any of the three sources may be None."""

    events: "Source | None" = None
    items: "Source | None" = None
    users: "Source | None" = None
    reading: Mapping[str, Any] = field(default_factory=dict)  # fields of `ReadOptions`
    replace: bool = False
    as_of: float | None = None  # when the export was made; by default, when its files were written
    force: bool = False  # skip the checks
    tables: "Tables | None" = (
        None  # in place of the sources: what a sync has read, whose products have their times
    )

    @property
    def is_empty(self) -> bool:
        return all(each is None for each in (self.events, self.items, self.users, self.tables))


def train_into(
    folder: Folder,
    request: ImportRequest,
    *,
    model: ModelSpec | None = None,
    assignments: Mapping[str, Any] | None = None,
    threads: int | None = None,
    on_read: Callable[[Dataset], None] | None = None,
    learn: Callable[[TrainingInputs], Engine] = TrainingInputs.trained,
) -> Import | None:
    """Add an export to the folder's history, switch to a model of the whole, and return the import.

    On any failure, the folder stays as it was.
    """
    with reporting_full_disk(folder), folder.training(), existing_store(folder) as store:
        settings, changes = settings_for(folder, request, model, assignments, threads)
        with compute.limit_threads(settings.train.threads):
            erased = Ledger.of(folder).finished()
            new = None if request.is_empty else read_import(folder, request, settings, erased)
            inputs = TrainingInputs.gather(folder, settings, store, new, erased, on_read)
            serving = None
            if new and not (request.force or request.replace):
                with suppress(ModelError):  # there is none, or any model is better than a damaged one
                    serving = load_version(folder, folder.current().model, settings.for_engine())
            if serving:
                _hold_back_for(broken_data(inputs, serving))
            engine = learn(inputs)
            # Whoever names a model or a setting has made that choice.
            if serving and not (model or assignments):
                _hold_back_for(worse_lists(engine, serving, settings.retrain, settings.train.objective))
            inputs.switch_to(engine, changes)
            tidy_after_training(folder, store, settings.retrain, settings.data.window_days)
        return History(folder).imports()[-1] if new else None


def settings_for(
    folder: Folder,
    request: ImportRequest,
    model: ModelSpec | None = None,
    assignments: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> tuple[ShopSettings, Changes]:
    """Check a request, and return the settings to carry it out with and the changes to endcap.toml that last."""
    changes = dict(changes_for(ShopSettings.of(folder.settings), model, assignments or {}))
    changes |= {("read", name): value for name, value in request.reading.items() if name in _LASTING_READING}
    settings = ShopSettings.of(
        folder.settings, changes | ({("train", "threads"): threads} if threads is not None else {})
    )
    settings.chosen_model()
    _refuse_if_pointless(folder, request)
    return settings, changes


def _refuse_if_pointless(folder: Folder, request: ImportRequest) -> None:
    if folder.is_trained and not request.replace:
        folder.current()
    standing = folder.partitions.manifest().standing_imports()
    if folder.is_trained and not standing and not request.replace:
        raise ModelError(
            f"{folder.path} holds a model but not the export that it was fitted on, so there is nothing to add "
            "to.",
            IMPORT_AGAIN,
        )
    if request.is_empty and (request.replace or not standing):
        raise ConfigError(
            "There is nothing to train on. Name an order export, or a product list with --items."
        )


def read_import(folder: Folder, request: ImportRequest, settings: ShopSettings, erased: Ledger) -> NewImport:
    """Read an export as the shop's earlier ones were read, and leave out whoever has been erased."""
    progress.report("Reading the export")
    remembered = {} if request.replace else History(folder).remembered_columns()
    given = settings.read.model_dump(exclude_unset=True) | dict(request.reading) | {"remembered": remembered}
    options = ReadOptions.parse(given)
    as_of = request.as_of or _written_at(request.events)
    export = request.tables or read_tables(
        request.events, request.items, request.users, options, settings=settings.data
    )
    if request.replace:
        _refuse_to_lose_every_order(folder, export)
    return NewImport(
        without_erased(hashed(export, folder.hasher), erased),
        as_of=as_of,
        is_as_of_stated=request.as_of is not None and request.tables is None,
        replaces=request.replace,
        overlap=options.overlap,
        columns=_remembered(remembered, export.mapping, options.columns),
    )


def _refuse_to_lose_every_order(folder: Folder, export: "Tables") -> None:
    standing = folder.partitions.manifest().standing_imports()
    if export.events.is_empty() and any(each.records for each in standing):
        raise ConfigError(
            "Replacing starts the history again, and this export has no orders, so the shop would be left with none.",
            Remedy("Give an order export too, or do not import a product list", "replace", ()),
        )


def _hold_back_for(reasons: list[str]) -> None:
    if reasons:
        raise HeldBackError(
            f"The import was held back, and nothing has changed. {' '.join(reasons)}",
            Remedy("If that is as it should be, run this again", "force", ()),
        )


def _written_at(source: "Source | None") -> float:
    """Return when the last file of a source was written. A frame or a query is as of now."""
    now = time()
    return min(max(_modified_times(source), default=now), now)


def _modified_times(source: "Source | None") -> Iterator[float]:
    for each in source if isinstance(source, list | tuple) else [source]:
        if is_object_url(each):
            yield from (stored.modified_at for stored in data_objects(str(each)))
        elif isinstance(each, str | PathLike):
            with suppress(OSError, ValueError):  # the reader says what is wrong with it
                path = Path(each).expanduser()
                files = filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])
                yield from (file.stat().st_mtime for file in files)


def _remembered(earlier: dict[str, str], used: dict[str, str], named: Mapping[str, str]) -> dict[str, str]:
    """A header that was recognised will be again, so it does not displace one that had to be named."""
    told = {name: value for name, value in used.items() if name in named or name.endswith("date_order")}
    return used | earlier | told
