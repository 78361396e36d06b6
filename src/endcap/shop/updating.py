"""Updating a folder: live events and a newer export are folded into the model that serves."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

from endcap.engine.engine import Engine
from endcap.engine.model_format import load_version
from endcap.engine.warmup import warm
from endcap.errors import ConflictError
from endcap.shop.lifecycle.checks import broken_data
from endcap.shop.lifecycle.fitting import Lesson
from endcap.shop.lifecycle.importing import train_into
from endcap.shop.lifecycle.retraining import republish
from endcap.store.folder import Folder
from endcap.training.update import update as updated_engine


class Update(NamedTuple):
    """The new version, and how many more of each it knows."""

    version: str
    events: int
    customers: int
    products: int


def update(
    path: str | PathLike[str],
    events: Any = None,
    items: Any = None,
    users: Any = None,
    *,
    reading: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> Update:
    """Add a version and switch to it. On any failure, the folder stays as it was."""
    folder, gains = Folder(path), []
    folder.current()

    def fold(lesson: Lesson) -> Engine:
        serving = load_version(folder, folder.current().model, lesson.settings.for_engine())
        before, data = serving.data, lesson.data
        if reasons := broken_data(data, before, lesson.settings.retrain):
            raise ConflictError(f"{' '.join(reasons)} If that is as it should be, use `endcap train`.")
        gains.extend(
            [
                data.n_events - before.n_events,
                len(data.users) - len(before.users),
                data.n_items - before.n_items,
            ]
        )
        engine = updated_engine(serving, data, settings=lesson.serving)
        engine.manifest = engine.manifest.replace(**lesson.live)
        warm(engine)
        return engine

    train_into(folder, (events, items, users), None, {}, reading or {}, False, threads, None, fold)
    republish(folder)
    return Update(folder.current().model, *gains)
