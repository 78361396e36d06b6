"""Time and memory of training at a given size, and requests in a large catalogue.

python benchmarks/scale.py train --events 10_000_000 --products 120_000 --customers 500_000
python benchmarks/scale.py search --products 120_000 1_000_000 --events 6_000_000 --customers 300_000
"""

import argparse
import multiprocessing
import re
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from harness import parser
from rich import box
from rich.console import Console
from rich.table import Table

import endcap
from endcap import progress
from endcap.models import ALS, Item2Vec
from endcap.models.approximate import add_ivf_index
from endcap.shop.updating import update
from endcap.simulation.synthetic import SyntheticShop
from endcap.training.backtest import engine_of
from endcap.training.sizing import memory_needed

GB = 2**30


def show(title: str, columns: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    table = Table(*columns, title=title, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    Console(width=160).print(table)


class Stages:
    """A progress listener. Memory is what the process itself holds, without mapped files. Linux only."""

    def __init__(self, detailed: bool = False) -> None:
        self.seconds: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self.peaks: dict[str, float] = defaultdict(float)
        self._stage, self._detailed, self._since = "Reading", detailed, clocks()

    def __call__(self, activity: str) -> None:
        self._look()
        self.seconds[self._stage] += clocks() - self._since
        self._since = clocks()
        self._detailed |= activity.startswith("Refitting")
        if known := re.match("Reading|Training the ranker", activity):
            self._stage = known[0]
        else:
            self._stage = activity if self._detailed else "Choosing and backtesting"

    def _look(self) -> None:
        self.peaks[self._stage] = max(self.peaks[self._stage], own_bytes())

    @contextmanager
    def watching(self, title: str) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.05):
                self._look()

        threading.Thread(target=watch, daemon=True).start()
        try:
            with progress.listening(self):
                yield
        finally:
            done.set()
            self("Done")
            rows = [(name, *seconds, self.peaks[name]) for name, seconds in self.seconds.items()]
            rows.append(("All", *sum(self.seconds.values()), max(self.peaks.values())))
            cells = [
                (name, f"{wall:.1f}", f"{cpu:.1f}", f"{peak / GB:.2f}") for name, wall, cpu, peak in rows
            ]
            show(title, ("Stage", "Seconds", "CPU seconds", "Peak GB"), cells)


def own_bytes() -> int:
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def write_export(folder: Path, products: int, customers: int, events: int) -> None:
    """One file of a year's events, and another of the day after."""
    parts = SyntheticShop(products, customers, events).write_partitioned(folder)[0]
    rows = pl.scan_parquet(parts)
    cut = rows.select(pl.col("timestamp").max()).collect().item() - timedelta(days=2)  # the last is quiet
    rows.filter(pl.col("timestamp") > cut).sink_parquet(folder / "today.parquet")
    rows.filter(pl.col("timestamp") <= cut).sink_parquet(folder / "orders.parquet")
    shutil.rmtree(parts)


def training(given: argparse.Namespace, scratch: Path) -> None:
    """Each step has a process of its own, so that none is charged with another's memory."""
    for products in given.products:
        folder = (given.keep or scratch) / f"{given.events}-{products}-{given.customers}"
        if not (folder / "orders.parquet").exists():
            apart(write_export, folder, products, given.customers, given.events)
        shutil.rmtree(folder / "shop", ignore_errors=True)
        apart(train_on, folder, f"{given.events:,} simulated events, {products:,} products")
        apart(ask, folder)
        apart(update_from, folder)


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def train_on(folder: Path, title: str) -> None:
    files = [folder / f"{name}.parquet" for name in ("orders", "products", "customers")]
    with Stages().watching(title):
        endcap.Shop.train(folder / "shop", *files).close()


def update_from(folder: Path) -> None:
    with Stages(detailed=True).watching("An update with one more day"):
        update(folder / "shop", folder / "today.parquet")


def ask(folder: Path) -> None:
    with endcap.Shop(folder / "shop") as shop:
        shop.warm()
        data = shop.engine.data
        print(f"A request, median: {request_times(shop.engine)}; the process holds {own_bytes() / GB:.2f} GB")
        size = sum(file.stat().st_size for file in folder.glob("shop/**/*"))
        estimate = memory_needed(data.n_events, data.n_people, data.n_items)
        print(
            f"{data.n_people:,} people; the folder is {size / GB:.2f} GB; `train` expected {estimate / GB:.1f} GB"
        )


def request_times(engine: endcap.Engine) -> str:
    """Whole requests with reasons, for customers and products as often as they appear in events."""
    data, random = engine.data, np.random.default_rng(1)
    users = random.choice(np.flatnonzero(data.histories.lengths[: len(data.users)]), 300)
    items = [data.items[at] for at in random.choice(data.histories.items, 300)]
    shapes = {
        "home": [{"user": data.users[at]} for at in users],
        "similar": [{"item": item} for item in items],
        "cart": [{"cart": [item]} for item in items],
    }
    medians = []
    for name, requests in shapes.items():
        if name in engine.models:
            seconds = []
            for asked in requests:
                start = time.thread_time()
                engine.recommend(**asked)
                seconds.append(time.thread_time() - start)
            medians.append(f"{name} {np.median(seconds) * 1e6:.0f} us")
    return ", ".join(medians)


def searching(given: argparse.Namespace, scratch: Path) -> None:
    rows = []
    for products in given.products:
        data = replace(SyntheticShop(products, given.customers, given.events).dataset(), tables=None)
        for model in (ALS(), Item2Vec(factors=64)):
            rows += search_rows(model.fit(data), data)
    show("Simulated shops", ("Products", "Model", "Search", "Build", "Recall@10", "A request, median"), rows)


def search_rows(model: ALS | Item2Vec, data: endcap.Dataset) -> list[tuple[str, ...]]:
    engine = engine_of(data, "home", model)
    engine.models |= {"similar": model, "cart": model}
    rows = [(f"{data.n_items:,}", model.name, "exact", "", "", request_times(engine))]
    start = time.process_time()
    if indexes := [index for index in add_ivf_index(model, data) if index["used"]]:
        built, recalls = time.process_time() - start, ", ".join(f"{each['recall']:.3f}" for each in indexes)
        rows.append((*rows[0][:2], "approximate", f"{built:.0f} CPU s", recalls, request_times(engine)))
    return rows


if __name__ == "__main__":
    parts = {"train": training, "search": searching}
    options = parser(__doc__)
    options.add_argument("part", nargs="?", choices=parts, default="train")
    options.add_argument("--events", type=int, default=1_000_000)
    options.add_argument("--products", type=int, nargs="+", default=[12_000])
    options.add_argument("--customers", type=int, default=50_000)
    options.add_argument("--keep", type=Path, help="a folder for the exports, so that they are made once")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](arguments, Path(folder))
