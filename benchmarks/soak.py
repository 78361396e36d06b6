"""A served shop under steady simulated work: does its memory, or what it keeps on disk, grow with time? Linux only.

Shoppers ask for lists and send events, stock changes, the service updates its models and syncs a Shopify stand-in, an
export is imported now and then, and one address floods the public key with new visitors. Exits 1 if a call or a sync
fails, or something keeps growing.

    python benchmarks/soak.py --minutes 30
"""

import argparse
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from threading import Event
from typing import Any, NamedTuple
from uuid import uuid4

import httpx
import polars as pl
import service
from rich import box
from rich.console import Console
from rich.table import Table
from sync import SimulatedStore

import endcap
from endcap.platforms.sync import running as syncing
from endcap.platforms.sync.connection import Connection
from endcap.platforms.sync.state import SyncState
from endcap.store.folder import Folder

PUBLIC_KEY = uuid4().hex
PLACEMENTS = ("home", "discover", "buy_again", "similar", "together", "cart", "trending")
IMPORTED_ORDERS, STORE_ORDERS = 200, 20_000
SAMPLES = 30
# The medians of the last third of the samples and of the third before it may differ by this share, or these megabytes.
MOST_GROWTH, NOISE_MEGABYTES = 0.05, 5


class Sample(NamedTuple):
    """Sizes are in megabytes."""

    minutes: float
    lists: int
    events: int  # that were stored, and so are kept for good
    flood: int  # events that the flood sent, most of which its allowance refuses
    versions: int  # of the model, that have served
    syncs: int  # that brought orders
    memory: float  # the worker's own, without the mapped files that workers share
    models: float  # with the catalogue's snapshots
    store: float  # SQLite, which holds a week of events
    log: float  # the write-ahead log
    history: float  # sealed events and lists, imports and the index


class Soak:
    def __init__(self, folder: Path, scratch: Path, store: SimulatedStore | None) -> None:
        self.folder, self.scratch, self.store, self.done = folder, scratch, store, Event()
        self.syncs: set[float | None] = set()
        self.counts: Counter[str] = Counter()
        self.versions: set[str] = set()
        with endcap.Shop(folder) as shop:
            data = shop.engine.data
            self.users, self.items = list(data.users), data.items.ids.filter(data.offered).to_list()
            self.words = " ".join(shop.engine.shelf.titles[:1000]).split()

    def repeat(self, server: service.Server, work: Callable[[httpx.Client], None], pause: float) -> None:
        with service.client(server) as http:
            try:
                while not self.done.wait(pause):
                    work(http)
            finally:
                self.done.set()

    def ask(self, http: httpx.Client) -> None:
        """Every filter and query is new, as a cache would least like."""
        body: dict[str, Any] = {"user_id": random.choice(self.users)}
        if (lot := random.random()) < 0.1:
            body["query"] = " ".join(random.choices(self.words, k=2))
        elif lot < 0.2:
            body["filter"] = f"price < {random.uniform(5, 100):.4f}"
        else:
            body |= {"placement": random.choice(PLACEMENTS), "item_id": random.choice(self.items)}
        http.post("/v1/recommend", json=body).raise_for_status()
        self.counts["lists"] += 1

    def browse(self, http: httpx.Client) -> None:
        user, order = random.choice(self.users), uuid4().hex
        events = [{"event": "view", "item_id": item} for item in random.choices(self.items, k=8)]
        events += [
            {"event": "purchase", "item_id": each["item_id"], "order_id": order} for each in events[:2]
        ]
        sent = [each | {"user_id": user, "event_id": uuid4().hex} for each in events]
        self.counts["events"] += (
            http.post("/v1/events", json={"events": sent}).raise_for_status().json()["accepted"]
        )

    def restock(self, http: httpx.Client) -> None:
        changes = [{"item_id": item, "stock": random.randrange(20)} for item in random.sample(self.items, 5)]
        http.patch("/v1/items", json={"items": changes}).raise_for_status()

    def flood(self, http: httpx.Client) -> None:
        events = [
            {"event": "view", "visitor_id": uuid4().hex, "item_id": item}
            for item in random.choices(self.items, k=50)
        ]
        for path, body in (("events", {"events": events}), ("recommend", {"visitor_id": uuid4().hex})):
            answer = http.post(f"/v1/{path}", json=body, headers={"Authorization": f"Bearer {PUBLIC_KEY}"})
            if answer.status_code != httpx.codes.TOO_MANY_REQUESTS:
                self.counts["events"] += answer.raise_for_status().json().get("accepted", 0)
        self.counts["flood"] += len(events)

    def import_orders(self, _: httpx.Client) -> None:
        path = self.scratch / "orders.csv"
        pl.DataFrame(
            {
                "order_id": [uuid4().hex for _ in range(IMPORTED_ORDERS)],
                "user_id": random.choices(self.users, k=IMPORTED_ORDERS),
                "item_id": random.choices(self.items, k=IMPORTED_ORDERS),
                "timestamp": datetime.now(UTC),
            }
        ).write_csv(path)
        command = [sys.executable, "-m", "endcap", "update", self.folder, path]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"An import failed: {done.stderr}")
        self.counts["events"] += IMPORTED_ORDERS

    def sell_in_store(self, _: httpx.Client) -> None:
        """No webhook tells of these orders, so only a sync brings them."""
        if self.store:
            self.store.sell(5)
            state = SyncState.of(Folder(self.folder))
            if state.error:
                raise RuntimeError(f"A sync failed: {state.error}")
            if state.counts.orders:
                self.syncs.add(state.synced_at)

    def note_version(self, http: httpx.Client) -> None:
        self.versions.add(http.get("/readyz").raise_for_status().json()["model_version"])

    def sample(self, server: service.Server, minutes: float) -> Sample:
        counts = (self.counts[name] for name in ("lists", "events", "flood"))
        memory, models = (
            service.megabytes(server.pid, "Anonymous"),
            self.size("models/**/*", "catalogue/**/*"),
        )
        logs = self.size("store/*.db-wal"), self.size("history/**/*")
        return Sample(
            minutes, *counts, len(self.versions), len(self.syncs), memory, models, self.store_size(), *logs
        )

    def store_size(self) -> float:
        """With the pages that wait in the write-ahead log."""
        with closing(sqlite3.connect(f"file:{self.folder}/store/live.db?mode=ro", uri=True)) as store:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return store.execute(query).fetchone()[0] / 2**20

    def size(self, *patterns: str) -> float:
        """Files that versions share by hard links count once."""
        while True:
            try:
                files = [
                    path.stat()
                    for pattern in patterns
                    for path in self.folder.glob(pattern)
                    if path.is_file()
                ]
            except FileNotFoundError:  # pruned meanwhile
                continue
            return sum({each.st_ino: each.st_size for each in files}.values()) / 2**20

    def run(self, minutes: float) -> list[Sample]:
        """The shorter the run, the more often it updates and imports, so that each happens several times."""
        variables = {"ENDCAP_PUBLIC_KEY": PUBLIC_KEY, "ENDCAP_UPDATE_MINUTES": str(minutes / 30)}
        pauses = {self.ask: 0.01, self.browse: 0.2, self.restock: 1, self.flood: 0.03, self.note_version: 1}
        pauses |= {self.import_orders: minutes * 60 / 10, self.sell_in_store: 5}
        samples, began = [], time.monotonic()
        with service.serving(self.folder, **variables) as server, ThreadPoolExecutor(len(pauses)) as pool:
            running = [pool.submit(self.repeat, server, work, pause) for work, pause in pauses.items()]
            try:
                while len(samples) < SAMPLES and not self.done.wait(minutes * 60 / SAMPLES):
                    samples.append(self.sample(server, (time.monotonic() - began) / 60))
                    print(*cells(samples[-1]), sep="  ", file=sys.stderr)
            finally:
                self.done.set()
            for each in running:
                each.result()
        return samples


def cells(sample: Sample) -> list[str]:
    return [f"{value:,.1f}" if isinstance(value, float) else f"{value:,}" for value in sample]


def report(samples: list[Sample]) -> bool:
    """Print the samples, and return whether what should be flat is."""
    table = Table(*(name.capitalize() for name in Sample._fields), title="Sizes in MB", box=box.MARKDOWN)
    for sample in samples[2::3]:
        table.add_row(*cells(sample))
    Console(width=200).print(table)
    third, is_flat = len(samples) // 3, True
    for name in ("memory", "models", "log"):
        before, after = (
            median(getattr(each, name) for each in part) for part in (samples[third:-third], samples[-third:])
        )
        grows = after - before > max(MOST_GROWTH * before, NOISE_MEGABYTES)
        print(
            f"{name.capitalize()}: {before:.0f} MB in the middle third, {after:.0f} MB in the last"
            + ": GROWS" * grows
        )
        is_flat &= not grows
    first, last = samples[third], samples[-1]
    each = (last.store + last.history - first.store - first.history) * 2**20 / (last.events - first.events)
    print(f"The store and the history: {each:.0f} bytes for each event stored, with its share of the lists")
    return is_flat


def train_from(store: SimulatedStore, folder: Folder) -> None:
    folder.path.mkdir()
    syncing.connect(folder, Connection.parse("shopify", store.stand_in.url, store.stand_in.credentials))
    syncing.switch_on(folder, every_minutes=2)
    syncing.sync(folder)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--shop", type=Path, help="a trained folder with dates and prices, which is copied and not synced"
    )
    parser.add_argument("--minutes", type=float, default=30)
    options = parser.parse_args()
    service.forget_own_settings()
    with tempfile.TemporaryDirectory(prefix="endcap-") as name:
        scratch, folder = Path(name), Path(name, "shop")
        store = None if options.shop else SimulatedStore("shopify", STORE_ORDERS)
        if store:
            train_from(store, Folder(folder))
        else:
            shutil.copytree(options.shop, folder, ignore=shutil.ignore_patterns("sync"))
        sys.exit(not report(Soak(folder, scratch, store).run(options.minutes)))


if __name__ == "__main__":
    main()
