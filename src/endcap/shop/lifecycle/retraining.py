"""Retraining on what the shop already holds. Until the last rename, the old model is the one that serves."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from time import time
from typing import Literal, NamedTuple

from endcap import compute, progress
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.engine.model_format import add_version, load_version
from endcap.errors import ConflictError, EndcapError, ModelError
from endcap.history.imported import read_history
from endcap.people.erasures import Erasures
from endcap.shop.lifecycle import status
from endcap.shop.redis import keyspace
from endcap.shop.settings import ShopSettings
from endcap.store import DATABASE_URL
from endcap.store.folder import Folder

LOG = "retrain.log"
_PROBE_SECONDS = 1.0  # `status.read` holds the lock for a moment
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
    folder = Folder(path)
    folder.current()
    with _alone(folder):
        if unless_since is not None and (status.stored(folder)["started_at"] or 0) > unless_since:
            return Outcome("skipped", folder.current().model, [])
        with status.recording(folder) as record:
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


def spawn(folder: Folder, arguments: list[str], database_url: str | None = None) -> subprocess.Popen[bytes]:
    """Run a module that trains, at a low priority and with its output in the folder's log."""
    command = [sys.executable, "-m", *arguments]
    environment = {**os.environ, **({DATABASE_URL: database_url} if database_url else {})}
    # While one runs, the log is its own: this one will only find the lock taken.
    busy = status.read(folder)["state"] == "running"
    with (folder.path / LOG).open("ab" if busy else "wb") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
    if os.name == "posix":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
    return process


@contextmanager
def _alone(folder: Folder) -> Iterator[None]:
    try:
        held = folder.training_lock.acquire(timeout=_PROBE_SECONDS)
    except TimeoutError:
        raise ConflictError(
            f"Another process is training {folder.path}. Follow it with `endcap versions {folder.path}`."
        ) from None
    with held:
        yield


def _retrain(folder: Folder, force: bool, threads: int | None, database_url: str | None) -> Outcome:
    # A server imports this file only to start a process, and needs none of these.
    from endcap.experiments.variant_models import starts_of_tests
    from endcap.shop.lifecycle.checks import broken_data, worse_lists
    from endcap.shop.lifecycle.fitting import Lesson, existing_store

    settings = ShopSettings.of(folder.settings, {("train", "threads"): threads} if threads else None)
    limits, before, serving = settings.retrain, folder.current().model, None
    with compute.limit_threads(settings.train.threads), existing_store(folder, database_url) as store:
        if not force:
            with suppress(ModelError):  # any model is better than a damaged one
                serving = load_version(folder, before, settings.for_engine())
        erased = Erasures.of(folder).finished()
        lesson = Lesson.of(read_history(folder)[0], settings, store)
        if serving and (reasons := broken_data(lesson.data, serving.data, limits)):
            return Outcome("held back", before, reasons)
        engine = lesson.learned()
        if serving and (reasons := worse_lists(engine, serving, limits, settings.train.objective)):
            return Outcome("held back", before, reasons)
        version = add_version(folder, engine, None, {}, {}, left_out=erased, keep=limits.keep_models)
        problems = []
        try:
            if store and (mark := lesson.live["log"]):
                progress.report("Pruning the logs")
                old = min([time() - limits.keep_log_days * DAY, *starts_of_tests(store)])
                store.prune(old, through=0)  # the served lists alone
                store.prune(min(old, _needed_from(lesson.data)), mark["position"])
            del engine, lesson, serving
            republish(folder, database_url)
        except EndcapError as error:
            problems.append(f"The new model serves, but: {error}")
        return Outcome("switched", version, problems)


def _needed_from(data: Dataset) -> float:
    """With no window set, training reads every event there has ever been."""
    window = data.settings.window_days
    return data.end - window * DAY if window and data.has_time else 0.0


def republish(folder: Folder, database_url: str | None = None) -> None:
    """Bring Redis up to the model that serves, if the shop has ever published."""
    if options := keyspace.options_of(folder):
        from endcap.shop.redis.publishing import publish

        publish(folder.path, **options, database_url=database_url)
