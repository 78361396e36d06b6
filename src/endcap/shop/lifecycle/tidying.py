"""Housekeeping after each training: the logs are sealed and shortened, and what has expired is deleted."""

from time import time
from typing import TYPE_CHECKING

import polars as pl

from endcap import progress
from endcap.catalogue import versions
from endcap.data.events import DAY
from endcap.engine.loading import load_version
from endcap.engine.settings import EngineSettings
from endcap.errors import EndcapError
from endcap.experiments.reporting.journal import Journal
from endcap.experiments.reporting.totals import daily_totals
from endcap.experiments.variant_models import starts_of_tests
from endcap.history.upkeep import expire_events, expire_logs, finalise_imports, oldest_expiring, tidy_logs
from endcap.shop.settings import RetrainSettings
from endcap.store.folder import Folder

if TYPE_CHECKING:
    from endcap.store.store import Store


def tidy_after_training(
    folder: Folder, store: "Store | None", limits: RetrainSettings, window_days: float | None = None
) -> list[str]:
    """Return what went wrong, since the training stands all the same. Hold `folder.training()`."""
    progress.report("Tidying the history")
    try:
        finalise_imports(folder, time() - limits.keep_undo_days * DAY)
        if store:
            tidy_logs(folder, store)
            _expire(folder, store, limits.keep_log_days)
            with folder.locked():
                versions.prune(folder, store)
            if window_days:
                kept_from = _kept_from(
                    store, store.last_received() or 0.0, max(window_days, limits.keep_log_days)
                )
                expire_events(folder, store, kept_from)
            store.shrink()
    except (EndcapError, OSError) as error:
        return [f"The history could not be tidied: {error}"]
    return []


def _kept_from(store: "Store", end: float, days: float) -> float:
    return min([end - days * DAY, *starts_of_tests(store)])


def _expire(folder: Folder, store: "Store", keep_days: float) -> None:
    """Turn old impressions and served lists into daily totals, unless a running test needs them."""
    before = _kept_from(store, time(), keep_days)
    if keep_days >= 1:  # whole days, so that each day's visitors are counted once
        before -= before % DAY
    if oldest_expiring(folder) >= before:
        return
    shelf = load_version(folder, folder.current().model, EngineSettings()).shelf
    start = folder.partitions.manifest().expired_before
    journal = Journal(store, folder, shelf, time())
    totals = dict.fromkeys(("all", "real"), daily_totals(journal, start, before))
    if journal.has_simulated_traffic:
        for traffic in ("real", "simulated"):
            journal = Journal(store, folder, shelf, time(), simulated=traffic == "simulated")
            totals[traffic] = daily_totals(journal, start, before)
    labelled = [rows.with_columns(traffic=pl.lit(traffic)) for traffic, rows in totals.items()]
    expire_logs(folder, store, before, pl.concat(labelled))
