"""The updates that a running service makes by itself: when one is due, and the process that makes it.

`python -m endcap.shop.lifecycle.automatic_updates DIR` makes one.
"""

import os
import subprocess
import sys
from contextlib import suppress
from time import time
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from endcap.errors import ConflictError, EndcapError, HeldBackError
from endcap.shop.lifecycle import retraining
from endcap.store.files import replace_text
from endcap.store.folder import Folder

FILE, LOG = "update.json", "update.log"
_REST = 9  # times as long as the last update took, so that updates take a tenth of the time at most


class LastUpdate(BaseModel):
    """Every worker and replica reads it. Times are seconds since 1970."""

    state: Literal["never", "running", "switched", "skipped", "held back", "failed"] = "never"
    started_at: float = 0.0
    finished_at: float | None = None
    position: int = 0  # how far the store's log went when it started
    version: str | None = None
    recounted: str | None = None  # why it read the whole history
    reason: str | None = None  # why it did not switch

    @staticmethod
    def of(folder: Folder) -> "LastUpdate":
        try:
            return LastUpdate.model_validate_json((folder.path / FILE).read_bytes())
        except (FileNotFoundError, ValidationError):
            return LastUpdate()

    def save(self, folder: Folder) -> None:
        replace_text(folder.path / FILE, self.model_dump_json())

    def is_followed_by_now(self, position: int, interval: float) -> bool:
        """Whether another is due, now that the log goes as far as `position`."""
        took = (self.finished_at or self.started_at) - self.started_at
        is_news = position != self.position or self.state not in ("never", "switched", "held back")
        return is_news and time() >= self.started_at + max(interval, (1 + _REST) * took)


def status(folder: Folder) -> dict[str, Any]:
    """Return how the last one went, and whether they are `paused`, as after a rollback."""
    return LastUpdate.of(folder).model_dump(exclude={"position"}) | {
        "paused": folder.current().is_rolled_back
    }


def claim_if_due(folder: Folder, position: int, interval: float) -> bool:
    """Return whether the caller is to `start` an update. Of several workers and replicas, only one is."""
    if folder.current().is_rolled_back or not os.access(folder.path, os.W_OK):
        return False
    if not LastUpdate.of(folder).is_followed_by_now(position, interval):
        return False
    with suppress(TimeoutError), folder.updating_lock.acquire(blocking=False):
        if LastUpdate.of(folder).is_followed_by_now(position, interval):
            LastUpdate(state="running", started_at=time(), position=position).save(folder)
            return True
    return False


def start(folder: Folder, database_url: str | None = None) -> subprocess.Popen[bytes]:
    """`run`, in a process that yields the cores to the server."""
    return retraining.spawn(folder, [__name__, str(folder.path.resolve())], database_url, folder.path / LOG)


def run(folder: Folder) -> LastUpdate:
    """Make one update on one thread, unless the shop is being trained or has been rolled back."""
    # A server imports this file only to start a process, and needs none of these.
    from endcap.shop.lifecycle.importing import ImportRequest
    from endcap.shop.updating import update_in

    with folder.updating_lock:
        last = LastUpdate(state="skipped", started_at=time(), position=LastUpdate.of(folder).position)
        try:
            with folder.training_lock.acquire(blocking=False):
                done = update_in(folder, ImportRequest(), threads=1, is_automatic=True)
            last.state, last.version, last.recounted = "switched", done.version, done.recounted
        except TimeoutError:
            last.reason = "Another process is training the shop."
        except HeldBackError as error:
            last.state, last.reason = "held back", str(error)
        except ConflictError as error:  # as after a rollback
            last.reason = str(error)
        except EndcapError as error:
            last.state, last.reason = "failed", str(error)
        except Exception as error:
            last.state, last.reason = "failed", f"{type(error).__name__}: {error}"
            raise
        finally:
            last.finished_at = time()
            last.save(folder)
    return last


if __name__ == "__main__":
    sys.exit(run(Folder(sys.argv[1])).state in ("held back", "failed"))
