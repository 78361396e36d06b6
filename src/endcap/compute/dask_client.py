"""A connection to Dask, which places tasks, moves their arguments, and remakes what a lost worker held.

Added here is what Dask leaves to its caller: a check of versions, and an error where it would wait for ever.
"""

import asyncio
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

from endcap import progress
from endcap.compute.mapped import SharedFiles
from endcap.compute.threads import limit_threads
from endcap.errors import ClusterError

try:
    import dask
    import distributed
    from distributed.protocol import deserialize_bytes, serialize_bytelist
except ImportError:
    raise ClusterError("A cluster needs Dask. Install it with `pip install 'endcap[dask]'`.") from None

_LOST_CONNECTION = (OSError, CancelledError)
_MOST_THROUGH_SCHEDULER = 2**22  # bytes of one argument; more go by a file, if workers can read it

# A task takes all of its worker's threads, and BLAS has one limit for the whole process.
_one_task_at_a_time = Lock()


class DaskClient:
    def __init__(self, address: Any, staging: str | None) -> None:
        self._patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self._direct = dask.config.get("distributed.client.direct-to-workers") is not False
        self._borrowed = isinstance(address, distributed.Client)
        self._client = address if self._borrowed else _connected(address)
        self._name = f"The cluster at {self._client.scheduler.address}"
        try:
            self._check_versions()
            self.files = SharedFiles(self._workers_see, staging)
        except BaseException:
            self._disconnect()
            raise

    def close(self) -> None:
        self._disconnect()
        self.files.close()

    def _disconnect(self) -> None:
        if not self._borrowed:
            # Closing can race with Dask's own attempt to reconnect, and must not hide why the job ended.
            with suppress(RuntimeError, *_LOST_CONNECTION):
                self._client.close()

    def keep(self, value: object) -> Any:
        """Return a future of the value. It is a task and is not scattered, so that Dask can make it again."""
        if isinstance(value, distributed.Future):
            return value
        return self._submit(_as_it_is, "argument", self._serialised(value))

    def submit(self, task: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        futures = {at: each for at, each in enumerate(arguments) if isinstance(each, distributed.Future)}
        rest = [None if at in futures else each for at, each in enumerate(arguments)]
        return self._submit(_perform, dask.utils.funcname(task), self._serialised((task, rest)), futures)

    def result(self, future: Any) -> Any:
        gathering = self._client.gather(future, direct=self._direct, asynchronous=True)
        fetching = asyncio.run_coroutine_threadsafe(gathering, self._client.loop.asyncio_loop)
        try:
            while not wait([fetching], timeout=1).done:
                self.worker_count()
            return fetching.result()
        except distributed.KilledWorker as error:
            raise ClusterError(
                f"{self._name} lost {error.allowed_failures + 1} workers over one task. Workers most often die "
                "for lack of memory: read their logs, and raise their --memory-limit."
            ) from None
        except _LOST_CONNECTION:
            if future.status == "error":
                raise  # the task's own
            raise self._silent() from None
        finally:
            fetching.cancel()

    def worker_count(self) -> int:
        """Wait until there is a worker, and return how many there are."""
        deadline = time.monotonic() + self._patience
        with suppress(*_LOST_CONNECTION):
            while self._client.status == "running":
                if workers := self._client.nthreads():
                    return len(workers)
                if time.monotonic() > deadline:
                    raise ClusterError(
                        f"{self._name} has had no workers for {self._patience:g} seconds. "
                        "Start some with `dask worker ADDRESS`, and run this again."
                    )
                progress.report("Waiting for a worker")
                time.sleep(0.2)
        raise self._silent()

    def _submit(self, function: Callable[..., Any], name: str, *arguments: Any) -> Any:
        try:
            with warnings.catch_warnings():
                # With no staging that workers can read, this is the one way by which Dask can send it again.
                warnings.filterwarnings("ignore", "Sending large graph")
                return self._client.submit(function, *arguments, key=f"{name.strip('_')}-{uuid4().hex}")
        except (distributed.client.ClosedClientError, *_LOST_CONNECTION):
            raise self._silent() from None

    def _serialised(self, value: object) -> "_Serialised":
        with self.files.sending():
            frames = _frames_of(value)
        is_in_file = sum(memoryview(each).nbytes for each in frames) > _MOST_THROUGH_SCHEDULER
        return _Serialised(
            b"".join(_frames_of(self.files.saved(frames)) if is_in_file else frames), is_in_file
        )

    def _workers_see(self, path: Path) -> bool:
        return all(each is True for each in self._client.run(path.exists, on_error="return").values())

    def _silent(self) -> ClusterError:
        return ClusterError(f"{self._name} has stopped answering. Start its scheduler, and run this again.")

    def _check_versions(self) -> None:
        """Objects travel as pickles, which only the same endcap can read."""
        self.worker_count()
        ours = _our_version()
        try:
            found = self._client.run(version, "endcap")
            found["the scheduler"] = self._client.run_on_scheduler(version, "endcap")
        except PackageNotFoundError:
            found = {"a node": "not installed"}
        except _LOST_CONNECTION:
            return  # a worker has just left, which the first task will find too
        for node, theirs in found.items():
            if theirs != ours:
                raise ClusterError(
                    f"{self._name} does not match this machine: endcap is {ours} here and {theirs} on {node}. "
                    f"Install `endcap[dask]=={ours}` on the scheduler and on every worker."
                )


def _our_version() -> str:
    return version("endcap")


def _connected(address: Any) -> Any:
    # Given nothing, Dask would start a cluster of its own.
    if not address:
        raise ClusterError("The cluster's address is empty. Give the scheduler's, as in tls://HOST:8786.")
    progress.report(f"Connecting to {address}")
    client = distributed.Client.__new__(distributed.Client)
    try:
        distributed.Client.__init__(client, address, set_as_default=False, name="endcap")
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        client.status = "closed"  # or, when it is freed, it waits to close and then prints a traceback
        cause = str(error).splitlines()[0].rstrip(".")
        raise ClusterError(
            f"The cluster at {address} cannot be reached ({cause}). Check that `dask scheduler` runs there, "
            "that the address is like tcp://HOST:8786 or tls://HOST:8786, and for tls:// the certificates."
        ) from None
    return client


class _Serialised:
    """Opened once on each worker. The scheduler, which would otherwise open it too, need not see its files."""

    def __init__(self, pickled: bytes, is_in_file: bool) -> None:
        self._pickled, self._is_in_file = pickled, is_in_file

    def __reduce__(self) -> tuple[Any, ...]:
        return _Serialised, (self._pickled, self._is_in_file)

    @cached_property
    def value(self) -> Any:
        found = deserialize_bytes(self._pickled)
        # From read-only bytes Dask copies each array, which also aligns it.
        return deserialize_bytes(found.data.toreadonly()) if self._is_in_file else found


def _frames_of(value: object) -> list[Any]:
    return serialize_bytelist(value, compression=None, serializers=["pickle"], on_error="raise")


def _as_it_is(value: _Serialised) -> _Serialised:
    return value


def _perform(call: _Serialised, results: dict[int, Any]) -> Any:
    """Runs on a worker. `results` are those of the arguments that other tasks made, by position."""
    with _one_task_at_a_time, limit_threads(distributed.get_worker().state.nthreads):
        task, arguments = call.value
        opened = {at: each.value if isinstance(each, _Serialised) else each for at, each in results.items()}
        return task(*(opened.get(at, each) for at, each in enumerate(arguments)))
