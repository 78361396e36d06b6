"""Updating a folder: live events and a newer export are folded into the model that serves."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

from endcap.engine.engine import Engine
from endcap.engine.model_format import load_version
from endcap.errors import HeldBackError
from endcap.history.history import Import
from endcap.readers.options import Source
from endcap.shop.lifecycle.checks import broken_data
from endcap.shop.lifecycle.fitting import TrainingInputs
from endcap.shop.lifecycle.importing import ImportRequest, train_into
from endcap.shop.redis.publishing import republish
from endcap.store.folder import Folder
from endcap.training.update import update as updated_engine


class Update(NamedTuple):
    """The new version, and how many more of each it knows."""

    version: str
    events: int
    customers: int
    products: int
    imported: Import | None = None


def update(
    path: str | PathLike[str],
    events: "Source | None" = None,
    items: "Source | None" = None,
    users: "Source | None" = None,
    *,
    reading: Mapping[str, Any] | None = None,
    as_of: float | None = None,
    threads: int | None = None,
) -> Update:
    """Add a version and switch to it. On any failure, the folder stays as it was."""
    folder, gains = Folder(path), {}
    folder.current()

    def fold(inputs: TrainingInputs) -> Engine:
        serving = load_version(folder, folder.current().model, inputs.settings.for_engine())
        before, data = serving.data, inputs.data
        if reasons := broken_data(inputs, serving):
            raise HeldBackError(
                f"{' '.join(reasons)} If that is as it should be, use `endcap train --force`."
            )
        gains.update(
            events=data.n_events - before.n_events,
            customers=data.n_customers - before.n_customers,
            products=data.n_items - before.n_items,
        )
        return inputs.finished(updated_engine(serving, data, settings=inputs.serving))

    request = ImportRequest(events, items, users, reading or {}, as_of=as_of, force=True)  # `fold` checks it
    imported = train_into(folder, request, threads=threads, learn=fold)
    republish(folder)
    return Update(folder.current().model, **gains, imported=imported)
