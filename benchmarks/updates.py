"""What an update costs, what shoppers feel of it, and what it and a sample keep of a retraining's accuracy.

python benchmarks/updates.py cost --events 3_000_000 --products 12_000
python benchmarks/updates.py swap --events 3_000_000 --products 12_000
python benchmarks/updates.py accuracy --shop online_retail
"""

import argparse
import random
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from harness import parser
from scale import apart, show, write_export
from service import client, serving

import endcap
from endcap.data.cases import cases
from endcap.data.splits import by_time
from endcap.shop.lifecycle import automatic_updates
from endcap.shop.updating import update
from endcap.store.files import copy_tree
from endcap.store.folder import Folder
from endcap.training import sizing
from endcap.training.backtest import ndcg_of

PLACEMENTS = ("home", "discover", "cart")
EVENTS_A_CUSTOMER, LISTS_A_SECOND = 22, 100
MOST_GROWTH, LEAST_KEPT = 1.5, 0.98  # the targets


def cost(given: argparse.Namespace, scratch: Path) -> None:
    """Add one day to a history, and to that of a tenth of its people, with the same catalogue and models."""
    small, large = shops(given, scratch)
    day, rows = pl.read_parquet(scratch / "today.parquet"), []
    for name, work in (("An export", add_export), ("Live events, by the service", add_live)):
        seconds = [
            min(apart(work, folder, day, scratch / "copy") for _ in range(given.repeats))
            for folder in (small, large)
        ]
        rows.append(
            (name, *(f"{each:.1f}" for each in seconds), f"{seconds[1] / seconds[0]:.2f} ({MOST_GROWTH})")
        )
    title = f"CPU seconds to add {day.height:,} simulated events; {given.products:,} products"
    show(title, ("From", f"To {given.events // 10:,}", f"To {given.events:,}", "Ratio (target)"), rows)


def shops(given: argparse.Namespace, scratch: Path) -> tuple[Path, Path]:
    if not (scratch / "today.parquet").exists():
        apart(write_export, scratch, given.products, given.events // EVENTS_A_CUSTOMER, given.events)
    small, large = scratch / "a tenth", scratch / "all"
    if not large.exists():
        orders, customers = (
            pl.scan_parquet(scratch / "orders.parquet"),
            pl.read_parquet(scratch / "customers.parquet"),
        )
        is_drawn = pl.coalesce(pl.col("^(user|visitor)_id$")).str.ends_with("0")
        tenth = orders.filter(is_drawn).collect(), scratch / "products.parquet", customers.filter(is_drawn)
        endcap.Shop.train(small, *tenth, settings={"train.budget": 0, "train.backtest": False}).close()
        shutil.copytree(small, scratch / "draft")
        update(scratch / "draft", orders.remove(is_drawn).collect(), users=customers)  # which recounts
        (scratch / "draft").rename(large)
    return small, large


def add_export(folder: Path, day: pl.DataFrame, copy: Path) -> float:
    fresh_copy(folder, copy)
    start = time.process_time()
    assert update(copy, day).recounted is None
    return time.process_time() - start


def add_live(folder: Path, day: pl.DataFrame, copy: Path) -> float:
    fresh_copy(folder, copy)
    apart(record, copy, events_of(day))
    start = time.process_time()
    last = automatic_updates.run(Folder(copy))
    assert (last.state, last.recounted) == ("switched", None), last
    return time.process_time() - start


def events_of(day: pl.DataFrame) -> list[dict]:
    return [{name: value for name, value in row.items() if value is not None} for row in day.to_dicts()]


def record(folder: Path, events: list[dict]) -> None:
    with endcap.Shop(folder) as shop:
        for start in range(0, len(events), 500):
            shop.record(events[start : start + 500])
            shop.store.seal_due()  # as a running service does


def fresh_copy(folder: Path, copy: Path) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    copy_tree(folder, copy)  # which syncs, so that the update is not charged with writing the copy out


def swap(given: argparse.Namespace, scratch: Path) -> None:
    """Ask a server for lists at a steady rate, while an automatic update adds one day and is swapped in."""
    folder = Folder(scratch / "copy")
    fresh_copy(shops(given, scratch)[1], folder.path)
    day = pl.read_parquet(scratch / "today.parquet")
    apart(record, folder.path, events_of(day))
    users, waits = day["user_id"].drop_nulls().unique(maintain_order=True).to_list(), defaultdict(list)
    with serving(folder.path) as server, client(server) as http:

        def ask(stage: str, is_over: Callable[[], object]) -> None:
            """A request's wait runs from when it was due, so a stall counts for all that it holds up."""
            due = time.perf_counter()
            while not is_over():
                time.sleep(max(due - time.perf_counter(), 0))
                http.post("/v1/recommend", json={"user_id": random.choice(users)}).raise_for_status()
                waits[stage].append(1000 * (time.perf_counter() - due))
                due += 1 / LISTS_A_SECOND

        def ask_for(stage: str, seconds: float) -> None:
            end = time.monotonic() + seconds
            ask(stage, lambda: time.monotonic() > end)

        ask_for("Starting", 8)
        ask_for("Before", 8)
        process = automatic_updates.start(folder)
        ask("While the update runs", lambda: process.poll() is not None)
        version = folder.current().model
        ask(
            "While it is loaded",
            lambda: len(waits["While it is loaded"]) % 10 == 0 and version in http.get("/readyz").text,
        )
        ask_for("The next eight seconds", 8)
    del waits["Starting"]
    rows = [
        (
            stage,
            f"{len(each) / LISTS_A_SECOND:.0f}",
            *(f"{ms:.1f}" for ms in np.percentile(each, [50, 99, 100])),
        )
        for stage, each in waits.items()
    ]
    title = f"Milliseconds for a list, at {LISTS_A_SECOND} a second; {given.products:,} simulated products"
    show(title, ("Stage", "Seconds", "Median", "p99", "Longest"), rows)


def accuracy(given: argparse.Namespace, scratch: Path) -> None:
    """Train three weeks before the end, update daily for a week, and score lists on the last fortnight."""
    source = given.data / given.shop
    events, items = (pl.read_parquet(source / f"{name}.parquet") for name in ("events", "items"))
    cut = events["timestamp"].max() - timedelta(days=14)
    days = [cut - timedelta(days=back) for back in range(7, -1, -1)]

    def export(start: object, stop: object) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A product is in the catalogue from its first sale, so that updates meet new ones."""
        known = events.filter(pl.col("timestamp") <= stop)
        listed = items.filter(pl.col("item_id").is_in(known["item_id"].unique().implode()))
        return known if start is None else known.filter(pl.col("timestamp") > start), listed

    def train(name: str, until: object) -> None:
        if not (scratch / name).exists():
            start = time.process_time()
            endcap.Shop.train(scratch / name, *export(None, until), source / "users.parquet").close()
            notes[name] = f"{time.process_time() - start:.0f} CPU s"

    notes: dict[str, str] = {}
    train("A week old", days[0])
    fresh_copy(scratch / "A week old", scratch / "Updated daily")
    seconds, recounts = [], 0
    for start, stop in pairwise(days):
        exported, began = export(start, stop), time.process_time()
        recounts += update(scratch / "Updated daily", *exported).recounted is not None
        seconds.append(time.process_time() - began)
    notes["Updated daily"] = f"{np.median(seconds):.1f} CPU s each; {recounts} recounts"
    print(notes, flush=True)
    train("Retrained", cut)
    names = ["A week old", "Updated daily", "Retrained"]
    if given.sample:
        names.append(f"Chosen on {given.sample:.0%} of the people")
        with patch.multiple(sizing, _SAMPLE_EVENTS=given.sample * events.height, _EVENTS_PER_ITEM=0):
            train(names[-1], cut)

    split = by_time(endcap.read(events, items), 14)
    asked = {kind: cases(split, kind, limit=20_000) for kind in PLACEMENTS}
    scores = {name: scores_of(endcap.load(scratch / name), split.train, asked) for name in names}
    rows = [
        (
            name,
            *(f"{a:.4f} ({a / b:.1%})" for a, b in zip(own, scores["Retrained"], strict=True)),
            notes.get(name, ""),
        )
        for name, own in scores.items()
    ]
    show(f"{given.shop}, NDCG@10; updates are to keep {LEAST_KEPT:.0%}", ("Model", *PLACEMENTS, "Cost"), rows)


def scores_of(engine: endcap.Engine, past: endcap.Dataset, asked: dict) -> list[float]:
    """The cases under the engine's own indices. A product that it lacks still counts as a right answer."""
    data = engine.data
    items = data.items.encode(past.items.names)
    items[items < 0] = data.n_items + np.arange(np.count_nonzero(items < 0))
    people = np.full(past.n_people + 1, -1, np.int32)
    people[: len(past.users)] = data.users.encode(past.users.names)

    def known(rows: object) -> object:
        return replace(rows, items=items[rows.items]).where(items[rows.items] < data.n_items)

    scores = []
    for kind, own in asked.items():
        queries = replace(
            own.queries,
            users=people[own.queries.users],
            now=data.end,
            **{name: known(getattr(own.queries, name)) for name in ("history", "viewed", "cart")},
        )
        truth = replace(own.truth, items=items[own.truth.items])
        scores.append(ndcg_of(engine, kind, replace(own, queries=queries, truth=truth)).mean())
    return scores


if __name__ == "__main__":
    parts = {"cost": cost, "swap": swap, "accuracy": accuracy}
    options = parser(__doc__)
    options.add_argument("part", nargs="?", choices=parts, default="cost")
    options.add_argument("--events", type=int, default=3_000_000)
    options.add_argument("--products", type=int, default=12_000)
    options.add_argument("--repeats", type=int, default=1, help="the quickest run counts")
    options.add_argument("--shop", default="online_retail", choices=["online_retail", "completejourney"])
    options.add_argument("--sample", type=float, help="also choose the models on this share of the people")
    options.add_argument(
        "--keep", type=Path, help="a folder for the trained shops, so that they are made once"
    )
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](arguments, arguments.keep or Path(folder))
