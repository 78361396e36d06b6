"""The same jobs here and on a Dask cluster that shares this machine's cores: one worker process a core.

The shop is simulated. Bytes moved are all that crossed the loopback interface, so run it on a quiet machine.
Memory is each process's own at its peak, without mapped files. Linux only.
"""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from contextvars import copy_context
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import psutil
from distributed import Client
from harness import measured
from local_cluster import LocalCluster
from rich import box
from rich.console import Console
from rich.table import Table

import endcap
from endcap.compute import thread_count
from endcap.data.dataset import Dataset
from endcap.engine.requests import Request
from endcap.models import ALS, ItemKNN
from endcap.simulation.synthetic import SyntheticShop
from endcap.training.backtest import engine_of

TARGET = 1.5
_JOBS = ("read", "als", "neighbours", "batch", "auto")
_WARM_UP_EVENTS = dict.fromkeys(_JOBS, 300_000) | {"auto": 25_000}  # enough to reach every worker

Job = Callable[[], list[Any]]  # returns arrays to compare


class Jobs:
    """Each method prepares a job."""

    def __init__(self, folder: Path, events: int) -> None:
        self._folder, self._events = folder / str(events), events

    @cached_property
    def _files(self) -> tuple[Path, Path, Path]:
        shop = SyntheticShop(max(self._events // 100, 200), max(self._events // 50, 500), self._events)
        return shop.write_partitioned(self._folder)

    @cached_property
    def _data(self) -> Dataset:
        return replace(endcap.read(*self._files), tables=None)

    def read(self) -> Job:
        files = self._files
        return lambda: [endcap.read(*files).histories.items]

    def als(self) -> Job:
        data = self._data
        return lambda: list(ALS(factors=128).fit(data).state.values())

    def neighbours(self) -> Job:
        data = self._data
        return lambda: list(ItemKNN().fit(data).state.values())

    def batch(self) -> Job:
        engine_of(self._data, "home", ALS().fit(self._data)).save(self._folder / "shop")
        shop = endcap.Shop(self._folder / "shop")
        return lambda: [shop.batch()["score"].to_numpy()]

    def auto(self) -> Job:
        """One placement and no backtest, to keep it short; it still has tuning trials and ranker windows."""
        train = partial(endcap.train, self._data, placements=("home",), backtest=False)
        requests = [Request(user=user) for user in self._data.users.names[:200]]
        return lambda: [np.concatenate([scores for _, scores in train().lists(requests)])]


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes_moved: float
    peak_megabytes: list[float]  # of each process
    arrays: list[Any]


def watched(job: Job, processes: list[psutil.Process]) -> Run:
    def counters() -> Any:
        cpu = sum(each.cpu_times().user + each.cpu_times().system for each in processes)
        return np.array([cpu, psutil.net_io_counters(pernic=True)["lo"].bytes_sent / 2**20])

    def memory() -> list[float]:
        return [((held := each.memory_info()).rss - held.shared) / 2**20 for each in processes]

    def work() -> tuple[Any, ...]:
        before, peaks = counters(), memory()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(copy_context().run, job)
            while wait([running], 0.02).not_done:
                peaks = list(map(max, peaks, memory()))
        return *(counters() - before), peaks, running.result()

    seconds, _, found = measured(work)
    return Run(seconds, *found)


def cells(local: Run, distant: Run) -> list[str]:
    ratio = distant.seconds / local.seconds
    pairs = zip(local.arrays, distant.arrays, strict=True)
    equal = all(a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-6, equal_nan=True) for a, b in pairs)
    here, caller, scheduler, *workers = (f"{mb:,.0f}" for mb in local.peak_megabytes + distant.peak_megabytes)
    return [
        *(f"{run.seconds:.1f} ({run.cpu_seconds:.1f})" for run in (local, distant)),
        f"{ratio:.2f}x {'met' if ratio <= TARGET else 'MISSED'}",
        f"{distant.megabytes_moved:,.0f}",
        *(here, caller, scheduler, ", ".join(workers)),
        "equal" if equal else "DIFFERENT",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument(
        "--auto-events", type=int, default=200_000, help="the default engine takes far longer"
    )
    parser.add_argument("--only", action="append", choices=_JOBS)
    asked = parser.parse_args()
    times = "Local s (CPU)", "Cluster s (CPU)", f"Ratio (at most {TARGET})"
    peaks = (f"{node} MB" for node in ("Local", "Caller", "Scheduler", "Workers"))
    columns = "Job", "Events", *times, "MB moved", *peaks, "Result"
    table = Table(*columns, title=f"{thread_count()} cores", box=box.MARKDOWN)
    with TemporaryDirectory() as scratch, closing(LocalCluster(Path(scratch))) as nodes:
        for _ in range(thread_count()):
            nodes.add_worker()
        with Client(nodes.address, set_as_default=False) as client:
            client.wait_for_workers(thread_count())
            pids = os.getpid(), nodes.scheduler.pid, *client.run(os.getpid).values()
            processes = list(map(psutil.Process, pids))
            jobs = cache(partial(Jobs, Path(scratch)))
            for name in asked.only or _JOBS:
                events = asked.auto_events if name == "auto" else asked.events
                warm_up = getattr(jobs(_WARM_UP_EVENTS[name]), name)()
                job = getattr(jobs(events), name)()
                with endcap.on_cluster(client):
                    warm_up()  # loads the libraries and kernels on every node
                    distant = watched(job, processes)
                if name != "auto":  # whose kernels the caller runs too
                    warm_up()
                table.add_row(*(row := [name, f"{events:,}", *cells(watched(job, processes[:1]), distant)]))
                Console(stderr=True, width=200).print("  ".join(row), style="dim", highlight=False)
    Console(width=200).print(table)


if __name__ == "__main__":
    main()
