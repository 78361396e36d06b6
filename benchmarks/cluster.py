"""The same jobs here and on a Dask cluster that shares this machine's cores: one worker process a core.

The shop is simulated. Bytes moved are all that crossed the loopback interface, so run it on a quiet machine.
Linux only.
"""

import argparse
import os
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
from distributed import Client
from harness import high_water_megabytes, reset_high_water, timed
from local_cluster import LocalCluster
from rich import box
from rich.console import Console
from rich.table import Table

import endcap
from endcap.compute import thread_count
from endcap.data.synthetic import SyntheticShop
from endcap.engine.requests import Request
from endcap.models import ALS, ItemKNN
from endcap.training.backtest import engine_of

TARGET = 1.5
_JOBS = ("read", "als", "item-knn", "batch", "auto")


def jobs_on(folder: Path, events: int) -> dict[str, Callable[[], Callable[[], Any]]]:
    """Each prepares its job, which returns arrays to compare."""
    shop = SyntheticShop(max(events // 100, 200), max(events // 50, 500), events)
    files = shop.write_partitioned(folder)
    data = cache(partial(endcap.read, *files))

    def batch() -> Callable[[], Any]:
        fitted = engine_of(data(), "home", ALS().fit(data()))
        fitted.save(folder / "shop")
        served = endcap.Shop(folder / "shop")
        return lambda: [served.batch()["score"].to_numpy()]

    def auto() -> list[Any]:
        engine = endcap.train(data())
        return [
            scores for _, scores in engine.lists([Request(user=user) for user in data().users.names[:200]])
        ]

    def fit(model: Any) -> Callable[[], Any]:
        return partial(lambda events: list(model.unfitted().fit(events).state.values()), data())

    return {
        "read": lambda: lambda: [endcap.read(*files).histories.items],
        "als": lambda: fit(ALS(factors=128)),
        "item-knn": lambda: fit(ItemKNN()),
        "batch": batch,
        "auto": lambda: data() and auto,
    }


def compared(job: Callable[[], Any], client: Client, pids: list[int]) -> tuple[float, float, list[str]]:
    """The two times, and the rest of the row."""
    reset_high_water()
    local, expected = timed(job)
    alone = high_water_megabytes()
    for pid in pids:
        reset_high_water(pid)
    before = _loopback_bytes()
    with endcap.on_cluster(client):
        distant, found = timed(job)
    moved = _loopback_bytes() - before
    caller, scheduler, *workers = (f"{high_water_megabytes(pid):,.0f}" for pid in pids)
    equal = all(np.allclose(a, b, 1e-4, 1e-6, equal_nan=True) for a, b in zip(expected, found, strict=True))
    memory = f"{alone:,.0f}", caller, scheduler, ", ".join(workers)
    return local, distant, [f"{moved / 2**20:,.0f}", *memory, "equal" if equal else "DIFFERENT"]


def _loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _times(local: float, distant: float) -> list[str]:
    ratio = distant / local
    return [f"{local:.1f} s", f"{distant:.1f} s", f"{ratio:.2f}x {'met' if ratio <= TARGET else 'MISSED'}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--only", action="append", choices=_JOBS, help="by default, all but auto")
    asked = parser.parse_args()
    names = asked.only or _JOBS[:-1]
    peaks = (f"{node} MB" for node in ("Local", "Caller", "Scheduler", "Workers"))
    columns = "Job", "Local", "Cluster", f"Ratio (at most {TARGET})", "MB moved", *peaks, "Result"
    table = Table(*columns, title=f"{asked.events:,} events, {thread_count()} cores", box=box.MARKDOWN)
    with TemporaryDirectory() as scratch, closing(LocalCluster(Path(scratch))) as nodes:
        for _ in range(thread_count()):
            nodes.add_worker("--memory-limit", "0")
        with Client(nodes.address, set_as_default=False) as client:
            client.wait_for_workers(thread_count())
            pids = [os.getpid(), nodes.scheduler.pid, *client.run(os.getpid).values()]
            small, large = (
                jobs_on(Path(scratch, "small"), 25_000),
                jobs_on(Path(scratch, "large"), asked.events),
            )
            totals = np.zeros(2)
            for name in names:
                compared(small[name](), client, pids)  # loads the libraries and kernels on every node
                local, distant, rest = compared(large[name](), client, pids)
                totals += local, distant
                table.add_row(*(row := [name, *_times(local, distant), *rest]))
                Console(stderr=True, width=200).print("  ".join(row), style="dim", highlight=False)
    if len(names) > 1:
        table.add_row("all", *_times(*totals))
    Console(width=200).print(table)


if __name__ == "__main__":
    main()
