"""Housekeeping, after each training and every hour in a running service."""

from time import time
from typing import TYPE_CHECKING

from endcap import progress
from endcap.data.events import DAY
from endcap.errors import EndcapError
from endcap.experiments.variant_models import starts_of_tests
from endcap.history.upkeep import finalise_imports, tidy_logs
from endcap.shop.settings import RetrainSettings
from endcap.store.folder import Folder

if TYPE_CHECKING:
    from endcap.store.store import Store


def tidy(folder: Folder, store: "Store", limits: RetrainSettings) -> None:
    """Seal the logs, and let old impressions and served lists expire, unless a running test needs them."""
    with folder.locked_if_free() as is_free:
        if is_free:
            tidy_logs(folder, store, min([time() - limits.keep_log_days * DAY, *starts_of_tests(store)]))
            folder.prune()


def tidy_after_training(folder: Folder, store: "Store | None", limits: RetrainSettings) -> list[str]:
    """Return what went wrong, since the training stands all the same. Hold `folder.training()`."""
    progress.report("Tidying the history")
    try:
        finalise_imports(folder, time() - limits.keep_undo_days * DAY)
        if store:
            tidy(folder, store, limits)
    except (EndcapError, OSError) as error:
        return [f"The history could not be tidied: {error}"]
    return []
