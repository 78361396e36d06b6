"""A Dask cluster, as `spread` uses it.

Data goes straight to the workers, so the scheduler never holds it. The price is that Dask cannot remake what a
lost worker held: we send it again.
"""

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import chain
from typing import Any
from uuid import uuid4
from weakref import finalize

from endcap import progress
from endcap.compute.threads import limit_threads
from endcap.errors import ClusterError

try:
    import dask
    import distributed

    from endcap.compute.parcel import Parcel
except ImportError:
    raise ClusterError("A cluster needs Dask. Install it with `pip install 'endcap[dask]'`.") from None

_ATTEMPTS = 5
_LOSSES = (OSError, CancelledError, distributed.KilledWorker)


@dataclass
class _Sent:
    """The cluster's copy of some arguments, once there is one."""

    version: Hashable = None
    future: Any = None


@dataclass
class _Job:
    """One call of a task."""

    number: int
    call: tuple[Any, ...]  # the task, then its arguments
    reused: dict[tuple[int, ...], _Sent]  # what other jobs need too, by its places in `call`
    future: Any = None


class Cluster:
    def __init__(self, address: Any) -> None:
        self._patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self._direct = dask.config.get("distributed.client.direct-to-workers") is not False
        self._kept: dict[int, _Sent] = {}
        self._borrowed = isinstance(address, distributed.Client)
        self._client = address if self._borrowed else _connected(address)
        self._name = f"The cluster at {self._client.scheduler.address}"
        try:
            self.workers = self._awaited_workers()
            self._check_versions()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._kept.clear()
        if not self._borrowed:
            # Closing can race with Dask's own attempt to reconnect, and must not hide why the job ended.
            with suppress(RuntimeError, *_LOSSES):
                self._client.close()

    def keep(self, value: object, version: Hashable) -> None:
        sent = self._kept.get(id(value))
        if sent is None:
            finalize(value, self._kept.pop, id(value), None)
        if sent is None or sent.version != version:
            self._kept[id(value)] = _Sent(version)

    def results(
        self, task: Callable[..., Any], blocks: Iterable[tuple[Any, ...]], shared: Sequence[Any]
    ) -> Iterator[Any]:
        common = _Sent()
        # Blocks that are made on demand are large, and the caller may not want them all.
        ahead = 2 if isinstance(blocks, Sized) else 1
        jobs: deque[_Job] = deque()
        for number, block in enumerate(blocks):
            call = task, *block, *shared
            reused: dict[tuple[int, ...], _Sent] = {
                (at,): sent for at, value in enumerate(call) if (sent := self._kept.get(id(value)))
            }
            if rest := tuple(at for at in range(1 + len(block), len(call)) if (at,) not in reused):
                reused[rest] = common
            jobs.append(_Job(number, call, reused))
            self._start(jobs[-1])
            while len(jobs) >= ahead * len(self.workers):
                yield self._result(jobs.popleft())
        while jobs:
            yield self._result(jobs.popleft())

    def _start(self, job: _Job) -> None:
        """A job that could not be sent is left without a future."""
        own = [None if at in chain(*job.reused) else value for at, value in enumerate(job.call)]
        job.future = None
        try:
            self.workers = self._awaited_workers()
            # Only a preference: the same block goes to the worker that has its rows from last time.
            home = self.workers[job.number % len(self.workers)]
            for places, sent in job.reused.items():
                if sent.future is None or sent.future.status != "finished":
                    sent.future = self._send([job.call[at] for at in places], home)
            job.future = self._client.submit(
                _perform,
                self._send((own, list(job.reused)), home),
                *(sent.future for sent in job.reused.values()),
                key=f"{job.call[0].__name__.strip('_')}-{uuid4().hex}",
                workers=[home],
                allow_other_workers=True,
            )
        except _LOSSES:
            return

    def _send(self, value: object, worker: str) -> Any:
        return self._client.scatter(Parcel.of(value), workers=[worker], direct=self._direct, hash=False)

    def _result(self, job: _Job) -> Any:
        for attempt in range(_ATTEMPTS):
            if attempt:
                progress.report("Lost a worker; sending its work again")
                time.sleep(0.1 * attempt)  # for the scheduler to notice too
                self._start(job)
            if job.future is None:
                continue
            try:
                return self._client.gather(job.future, direct=self._direct).content
            except _LOSSES as error:
                if job.future.status == "error" and not isinstance(error, distributed.KilledWorker):
                    raise  # the task's own
        raise ClusterError(
            f"{self._name} lost a worker {_ATTEMPTS} times over one piece of work. Workers most often die for "
            "lack of memory: read their logs, and raise their --memory-limit."
        )

    def _awaited_workers(self) -> list[str]:
        deadline = time.monotonic() + self._patience
        try:
            while self._client.status == "running":
                if workers := sorted(self._client.nthreads()):
                    return workers
                if time.monotonic() > deadline:
                    raise ClusterError(
                        f"{self._name} has had no workers for {self._patience:g} seconds. "
                        "Start some with `dask worker ADDRESS`, and run this again."
                    )
                progress.report("Waiting for a worker")
                time.sleep(0.2)
        except _LOSSES:
            pass
        raise ClusterError(f"{self._name} has stopped answering. Start its scheduler, and run this again.")

    def _check_versions(self) -> None:
        """Objects travel as pickles, which only the same endcap can read."""
        ours = _our_version()
        try:
            found = self._client.run(version, "endcap")
            found["the scheduler"] = self._client.run_on_scheduler(version, "endcap")
        except PackageNotFoundError:
            found = {"a node": "not installed"}
        except _LOSSES:
            self.workers = self._awaited_workers()  # one has just left, which the first task would find too
            return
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


def _perform(own: Parcel, *reused: Parcel) -> Parcel:
    """Runs on a worker."""
    call, places = own.content
    call = list(call)
    for at, value in zip(chain(*places), chain(*(parcel.content for parcel in reused)), strict=True):
        call[at] = value
    with limit_threads(distributed.get_worker().state.nthreads):
        return Parcel.of(call[0](*call[1:]))
