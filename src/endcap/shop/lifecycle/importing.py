"""Training into a folder: an export joins the imported history, and a new model takes over."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from time import time
from typing import Any

from endcap import compute, progress
from endcap.data.dataset import Dataset
from endcap.data.merge import merge_tables
from endcap.engine.engine import Engine
from endcap.engine.model_format import add_version
from endcap.errors import ConfigError
from endcap.history.imported import hashed, read_history
from endcap.models.registry import ModelSpec
from endcap.people.erasures import Erasures, without_erased
from endcap.readers import read_tables
from endcap.readers.options import ReadOptions
from endcap.shop.lifecycle.fitting import Lesson, existing_store
from endcap.shop.settings import ShopSettings, changes_for
from endcap.store.folder import Folder

# How a shop's exports are spelt holds for the next one. A query, or a column's name, is about one source.
_LASTING_READING = ("codes", "date_order", "decimal", "encoding", "timezone")


def train_into(
    folder: Folder,
    sources: tuple[Any, Any, Any],
    model: ModelSpec | None,
    assignments: Mapping[str, Any],
    reading: Mapping[str, Any],
    replace: bool,
    threads: int | None,
    on_read: Callable[[Dataset], None] | None,
    learn: Callable[[Lesson], Engine] = Lesson.learned,
) -> None:
    """`sources` are the events, items and users, any of which may be None."""
    with folder.training(), existing_store(folder) as store:
        changes = dict(changes_for(ShopSettings.of(folder.settings), model, assignments))
        changes |= {("read", name): value for name, value in reading.items() if name in _LASTING_READING}
        settings = ShopSettings.of(
            folder.settings, changes | ({("train", "threads"): threads} if threads is not None else {})
        )
        settings.chosen_model()

        with compute.limit_threads(settings.train.threads):
            erased, export, as_of = Erasures.of(folder).finished(), None, _written_at(sources[1])
            history, mapping = read_history(folder) if folder.is_trained and not replace else (None, {})
            if any(source is not None for source in sources):
                progress.report("Reading the export")
                options = (
                    settings.read.model_dump(exclude_unset=True) | dict(reading) | {"remembered": mapping}
                )
                export = read_tables(*sources, ReadOptions.parse(options), settings=settings.data)
                mapping = _remembered(mapping, export.mapping, options.get("columns", {}))
                export = without_erased(hashed(export, folder.hasher), erased)
                history = export if history is None else merge_tables(history, export)
            if history is None:
                raise ConfigError(
                    "There is nothing to train on. Name an order export, or a product list with --items."
                )
            engine = learn(Lesson.of(history, settings, store, on_read))
            grown = None if export is None else history
            add_version(
                folder, engine, grown, mapping, changes, left_out=erased, keep=settings.retrain.keep_models
            )
            if store and export and export.items is not None:
                from endcap.shop.lifecycle.live_catalogue import supersede

                supersede(store, export, as_of, history)


def _written_at(catalogue: Any) -> float:
    """A live change that came after the product list was saved outranks it."""
    paths = catalogue if isinstance(catalogue, list | tuple) else [catalogue]
    files = [Path(path) for path in paths if isinstance(path, str | PathLike) and Path(path).is_file()]
    return min([time(), *(file.stat().st_mtime for file in files)])


def _remembered(earlier: dict[str, str], used: dict[str, str], named: Mapping[str, str]) -> dict[str, str]:
    """A header that was recognised will be again, so it does not displace one that had to be named."""
    told = {name: value for name, value in used.items() if name in named or name.endswith("date_order")}
    return used | earlier | told
