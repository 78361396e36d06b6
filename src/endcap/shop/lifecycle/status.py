"""How the latest retraining is going, in a file that any process or replica can read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from threading import Lock
from time import time
from typing import Any

from endcap import progress
from endcap.errors import EndcapError, Remedy
from endcap.store.files import replace_text
from endcap.store.folder import Folder

FILE = "retrain.json"
_NEVER: dict[str, Any] = {
    "state": "never",
    "activity": None,
    "started_at": None,
    "finished_at": None,
    "version": None,
    "reasons": [],
}


def read(folder: Folder) -> dict[str, Any]:
    """`state` is never, running, switched, held back, failed or interrupted. Times are seconds since 1970."""
    status = stored(folder)
    if status["state"] == "running":
        with suppress(TimeoutError), folder.training_lock.acquire(blocking=False):
            if (status := stored(folder))["state"] == "running":  # yet nobody holds the lock
                status["state"] = "interrupted"
    return status


def stored(folder: Folder) -> dict[str, Any]:
    try:
        return _NEVER | json.loads((folder.path / FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return dict(_NEVER)


def setback(status: dict[str, Any]) -> EndcapError:
    """Return why a training failed or was held back, with remedies that are still to be worded."""
    if "cause" not in status:
        return EndcapError(*status["reasons"])
    return EndcapError(status["cause"], *(Remedy(**each) for each in status["remedies"]))


@contextmanager
def recording(folder: Folder) -> Iterator[dict[str, Any]]:
    """Publish each step of the work. Yields the status, for the caller to put the outcome in."""
    status: dict[str, Any] = _NEVER | {"state": "running", "started_at": time()}
    lock = Lock()  # models are fitted on several threads

    def write(activity: str | None) -> None:
        with lock:
            replace_text(folder.path / FILE, json.dumps(status | {"activity": activity}))

    write("Starting")
    try:
        with progress.also_listening(write):
            yield status
    except Exception as error:
        known = error if isinstance(error, EndcapError) else EndcapError(f"{type(error).__name__}: {error}")
        cause, remedies = known.worded(lambda _: ""), [asdict(each) for each in known.remedies]
        status.update(state="failed", reasons=[str(known)], cause=cause, remedies=remedies)
        raise
    finally:
        status["finished_at"] = time()
        with suppress(OSError):  # a full disk must not hide the error that it caused
            write(None)
