"""The commands on one machine, and on a Dask cluster that shares its cores: one worker process a core.

    python benchmarks/cluster.py --events 10_000_000 100_000_000 --cap-gb 5

The shops are simulated, with the same products and a customer for each 20 events. Memory is each process's own at its
peak, without mapped files. Times need a quiet machine. Linux only.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl
import psutil
from distributed import Client
from local_cluster import LocalCluster, LocalObjectStore
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.compute import thread_count
from endcap.simulation.synthetic import SyntheticShop

TARGET = 1.3  # of the local time
JOBS = ("train", "update", "batch", "audience", "evaluate")
_WARM_UP_EVENTS = 50_000
_LISTED = 100_000  # customers, in a batch
_MB = 2**20


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peaks: list[float]  # in MB: the caller's, and on a cluster the scheduler's and the largest worker's
    result: object


def write_export(folder: Path, products: int, events: int) -> None:
    """Partitions of a year's events, and one small file that comes later."""
    shop = SyntheticShop(products, events // 20, events)
    last = max(shop.write_partitioned(folder)[0].iterdir())
    rows = pl.read_parquet(last)
    is_later = pl.col("timestamp").dt.date() >= pl.col("timestamp").dt.date().max() - pl.duration(days=1)
    rows.filter(is_later).write_parquet(folder / "later.parquet")
    rows.remove(is_later).write_parquet(last)
    shop.users.select("user_id").head(_LISTED).write_parquet(folder / "requests.parquet")


def command_of(job: str, folder: Path, orders: str, shop: Path, model: str) -> list[object]:
    products, out = folder / "products.parquet", shop.with_suffix(".parquet")
    tested = "item-knn" if model == "auto" else model
    return {
        "train": [orders, "--items", products, "--out", shop, "--model", model],
        "update": [shop, folder / "later.parquet"],
        "batch": [shop, "--requests", folder / "requests.parquet", "--out", out],
        "audience": [
            shop,
            "--item",
            pl.read_parquet(folder / "later.parquet")["item_id"].mode().min(),
            "--out",
            out,
        ],
        "evaluate": [orders, "--items", products, "--model", tested, "--json"],
    }[job]


def own_megabytes(process: psutil.Process) -> float:
    held = process.memory_info()
    return (held.rss - held.shared) / _MB


def watched(command: list[object], nodes: LocalCluster | None, cap: float, kill: bool) -> Run:
    """Run a command. A process that passes the `cap` is killed, as its container would kill it."""
    seconds: dict[int, float] = {}
    if nodes:
        seconds = {each.pid: -sum(each.cpu_times()[:2]) for each in nodes.processes()}
    before, began, peaks = dict(seconds), time.perf_counter(), [0.0] * (3 if nodes else 1)
    with psutil.Popen([sys.executable, "-m", "endcap", *map(str, command)], stdout=subprocess.PIPE) as caller:
        while caller.poll() is None:
            for process in [caller, *(nodes.processes() if nodes else ())]:
                role = 0 if process is caller else 1 if process is nodes.scheduler else 2
                with suppress(psutil.NoSuchProcess):
                    size = own_megabytes(process)
                    seconds[process.pid] = before.get(process.pid, 0) + sum(process.cpu_times()[:2])
                    peaks[role] = max(peaks[role], size)
                    is_victim = kill and role == 2 and seconds[process.pid] > 5 and not process.children()
                    if size > cap or is_victim:
                        kill = False
                        process.kill()
            time.sleep(0.1)
        printed = caller.stdout.read()
    if caller.returncode:
        sys.exit(f"endcap {command[0]} ended with {caller.returncode}, at {peaks} MB.")
    return Run(time.perf_counter() - began, sum(seconds.values()), peaks, printed)


def result_of(job: str, run: Run, shop: Path) -> object:
    """What must be the same here and on a cluster. A training or an update shows in the lists that follow it."""
    if job == "evaluate":
        return json.loads(
            run.result, object_hook=lambda found: {k: v for k, v in found.items() if "seconds" not in k}
        )
    if job in ("batch", "audience"):
        return pl.read_parquet(shop.with_suffix(".parquet")).drop("score").rows()
    return None


def rows_of(
    folder: Path, nodes: LocalCluster, store: LocalObjectStore | None, asked: argparse.Namespace
) -> Iterator[list[str]]:
    orders = stored = str(folder / "orders")
    flags = ["--cluster", nodes.address]
    if store:
        stored, flags = f"s3://shop/{folder.name}", [*flags, "--staging", "s3://shop/tmp"]
        for file in (folder / "orders").iterdir():
            store.client.upload_file(str(file), "shop", f"{folder.name}/{file.name}")
    here, there = folder / "local", folder / "distant"
    for shop in (here, there):
        shutil.rmtree(shop, ignore_errors=True)
    for job in asked.only or JOBS:
        command = [job, *command_of(job, folder, stored, there, asked.model), *flags]
        distant = watched(command, nodes, asked.cap_gb * 1024, asked.kill and job == "train")
        cells = [
            f"{distant.seconds:.0f} ({distant.cpu_seconds:.0f})",
            *(f"{mb:,.0f}" for mb in distant.peaks),
        ]
        if not asked.cluster_only:
            local = watched(
                [job, *command_of(job, folder, orders, here, asked.model)], None, float("inf"), False
            )
            ours, theirs = result_of(job, local, here), result_of(job, distant, there)
            ratio = distant.seconds / local.seconds
            cells += [
                f"{local.seconds:.0f} ({local.cpu_seconds:.0f})",
                f"{local.peaks[0]:,.0f}",
                f"{ratio:.2f}x {'met' if ratio <= TARGET else 'MISSED'}",
                "" if ours is None else "equal" if ours == theirs else "DIFFERENT",
            ]
        yield [job, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--events", type=int, nargs="+", default=[5_000_000, 20_000_000])
    parser.add_argument("--products", type=int, default=12_000)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--only", nargs="+", choices=JOBS, help="all but evaluate need train before them")
    parser.add_argument(
        "--cap-gb", type=float, default=float("inf"), help="for each process of the cluster's runs"
    )
    parser.add_argument("--kill", action="store_true", help="kill a worker in the middle of each training")
    parser.add_argument("--s3", action="store_true", help="export and staging in an object store on loopback")
    parser.add_argument("--cluster-only", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the exports, so that they are made once")
    asked = parser.parse_args()
    os.environ.pop("ENDCAP_DATABASE_URL", None)
    columns = ["Events", "Job", "Cluster s (CPU)", "Caller MB", "Scheduler MB", "Worker MB"]
    columns += ["Local s (CPU)", "Local MB", f"Ratio (at most {TARGET})", "Result"]
    table = Table(*columns, title=f"{asked.model}, {thread_count()} cores", box=box.MARKDOWN)
    with ExitStack() as stack:
        scratch, store = Path(stack.enter_context(TemporaryDirectory())), None
        if asked.s3:
            store = stack.enter_context(closing(LocalObjectStore("shop")))
            os.environ.update(store.environment)
        nodes = stack.enter_context(closing(LocalCluster(scratch)))
        for _ in range(thread_count()):
            nodes.add_worker("--memory-limit", "0")  # Dask would count mapped files too
        with Client(nodes.address, set_as_default=False) as client:
            client.wait_for_workers(thread_count())
        write_export(
            first := scratch / "warm-up", 500, _WARM_UP_EVENTS
        )  # so that nodes have loaded their code
        for job in asked.only or JOBS:
            command = command_of(job, first, str(first / "orders"), first / "shop", asked.model)
            watched([job, *command, "--cluster", nodes.address], nodes, float("inf"), False)
        for events in asked.events:
            folder = (asked.keep or scratch) / f"{events}-{asked.products}"
            if not (folder / "requests.parquet").exists():
                write_export(folder, asked.products, events)
            for row in rows_of(folder, nodes, store, asked):
                table.add_row(f"{events:,}", *row)
                Console(stderr=True, width=200).print(f"{events:,}", *row, style="dim", highlight=False)
    Console(width=200).print(table)


if __name__ == "__main__":
    main()
