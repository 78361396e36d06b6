"""Retraining on what the shop already holds. Until the last rename, the old model is the one that serves."""

import os
import subprocess
import sys
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

from endcap import compute
from endcap.engine.loading import load_version
from endcap.errors import IMPORT_AGAIN, EndcapError, ModelError
from endcap.shop.lifecycle import status
from endcap.shop.redis.publishing import republish
from endcap.shop.settings import ShopSettings
from endcap.store import DATABASE_URL
from endcap.store.folder import Folder, reporting_full_disk
from endcap.store.link import existing_store

LOG = "retrain.log"
_NICENESS = 10


class Outcome(NamedTuple):
    state: Literal["switched", "held back", "skipped"]
    version: str  # the one that serves now
    reasons: list[str]  # why it was held back, or what could not be tidied after the switch


def retrain(
    path: str | PathLike[str],
    *,
    force: bool = False,
    threads: int | None = None,
    unless_since: float | None = None,
    database_url: str | None = None,
) -> Outcome:
    """`force` switches whatever the checks say. `unless_since` skips if a retraining began after that time."""
    return retrain_in(
        Folder(path), force=force, threads=threads, unless_since=unless_since, database_url=database_url
    )


def retrain_in(
    folder: Folder,
    *,
    force: bool = False,
    threads: int | None = None,
    unless_since: float | None = None,
    database_url: str | None = None,
) -> Outcome:
    """`retrain`, for a caller who may hold the folder's training lock already."""
    folder.current()
    with folder.training_alone():
        if unless_since is not None and (status.stored(folder)["started_at"] or 0) > unless_since:
            return Outcome("skipped", folder.current().model, [])
        with reporting_full_disk(folder), status.recording(folder) as record, reporting_full_disk(folder):
            outcome = _retrain(folder, force, threads, database_url)
            record.update(outcome._asdict())
            return outcome


def start(
    path: str | PathLike[str], unless_since: float | None = None, database_url: str | None = None
) -> subprocess.Popen[bytes]:
    """`retrain` in a process that yields the cores to the server. `status.read` follows it."""
    folder = Folder(path)
    arguments = ["endcap", "retrain", str(folder.path.resolve())]
    if unless_since is not None:
        arguments += ["--unless-since", repr(unless_since)]
    return spawn(folder, arguments, database_url)


def spawn(
    folder: Folder, arguments: list[str], database_url: str | None = None, log_file: Path | None = None
) -> subprocess.Popen[bytes]:
    """Run a module that trains, at a low priority and with its output in the folder's log."""
    command = [sys.executable, "-m", *arguments]
    environment = {**os.environ, **({DATABASE_URL: database_url} if database_url else {})}
    # While one runs, the log is its own: this one will only find the lock taken.
    busy = status.read(folder)["state"] == "running"
    with (log_file or folder.path / LOG).open("ab" if busy else "wb") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
    if os.name == "posix":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
    return process


def _retrain(folder: Folder, force: bool, threads: int | None, database_url: str | None) -> Outcome:
    # A server imports this file only to start a process, and needs none of these.
    from endcap.shop.lifecycle.checks import broken_data, worse_lists
    from endcap.shop.lifecycle.fitting import TrainingInputs
    from endcap.shop.lifecycle.tidying import tidy_after_training

    settings = ShopSettings.of(folder.settings, {("train", "threads"): threads} if threads else None)
    limits, before, serving = settings.retrain, folder.current().model, None
    if not folder.partitions.manifest().standing_imports():
        raise ModelError(
            f"{folder.path} holds a model but not the export that it was fitted on, so it cannot be trained "
            "again.",
            IMPORT_AGAIN,
        )
    with compute.limit_threads(settings.train.threads), existing_store(folder, database_url) as store:
        if not force:
            with suppress(ModelError):  # any model is better than a damaged one
                serving = load_version(folder, before, settings.for_engine())
        inputs = TrainingInputs.gather(folder, settings, store)
        if serving and (reasons := broken_data(inputs, serving)):
            return Outcome("held back", before, reasons + tidy_after_training(folder, store, limits))
        engine = inputs.trained()
        if serving and (reasons := worse_lists(engine, serving, limits, settings.train.objective)):
            return Outcome("held back", before, reasons + tidy_after_training(folder, store, limits))
        version = inputs.switch_to(engine)
        del engine, inputs, serving
        problems = tidy_after_training(folder, store, limits, settings.data.window_days)
        try:
            republish(folder, database_url)
        except EndcapError as error:
            problems.append(str(error))
        return Outcome("switched", version, [f"The new model serves, but: {each}" for each in problems])
