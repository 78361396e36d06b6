"""The live store on simulated traffic: durable events, what live state adds to a request, and bulk reads."""

import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from harness import parser, timed
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.engine.requests import Request
from endcap.shop.shop import Shop
from endcap.simulation.synthetic import SyntheticShop
from endcap.store.records import NewEvent
from endcap.store.sqlite import PRAGMAS

BATCH, BATCHES, VISITORS = 100, 150, 500_000
REPORTED = ["timestamp", "event", "user_id", "visitor_id", "item_id", "price", "recommendation_id"]
BARE_TABLE = """CREATE TABLE events (position INTEGER PRIMARY KEY AUTOINCREMENT, event_id TEXT UNIQUE,
    event TEXT, visitor_id TEXT, item_id TEXT, timestamp REAL)"""
BARE_INSERT = "INSERT OR IGNORE INTO events VALUES (NULL, :event_id, :event, :visitor_id, :item_id, 0)"


def traffic(items: list[str], size: int, batches: int, seed: int) -> Iterator[list[dict[str, Any]]]:
    """The worst case for the indexes: every id is random, and no two neighbours share a visitor."""
    random = np.random.default_rng(seed)
    for _ in range(batches):
        drawn = (random.integers(limit, size=size).tolist() for limit in (2**62, VISITORS, len(items)))
        yield [
            {
                "event_id": f"{name:032x}",
                "event": "view",
                "visitor_id": f"{visitor:016}",
                "item_id": items[item],
            }
            for name, visitor, item in zip(*drawn, strict=True)
        ]


def bare_sqlite(path: Path) -> Callable[[list[dict[str, Any]]], None]:
    connection = sqlite3.connect(path)
    settings = [f"PRAGMA {name} = {value};" for name, value in PRAGMAS.items()]
    connection.executescript("".join([*settings, BARE_TABLE]))

    def insert(batch: list[dict[str, Any]]) -> None:
        with connection:
            connection.executemany(BARE_INSERT, batch)

    return insert


def microseconds(work: Callable[[str], object], visitors: list[str]) -> float:
    spans = []
    for visitor in visitors:
        start = time.perf_counter()
        work(visitor)
        spans.append(time.perf_counter() - start)
    return median(spans) * 1e6


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--stored", type=int, default=1_000_000, help="events in the store beforehand")
    options.add_argument("--url", help="an empty PostgreSQL database, in place of SQLite")
    asked = options.parse_args()
    table = Table(
        "Work", "endcap", "Beside", "Target", box=box.SIMPLE, title=f"{asked.stored:,} events stored"
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        Shop.train(folder / "shop", *SyntheticShop().write(folder), model="cooccurrence")
        shop, bare = Shop(folder / "shop", asked.url), bare_sqlite(folder / "bare.db")
        items = shop.engine.shelf.ids
        for batch in traffic(items, 250_000, asked.stored // 250_000, 0):
            shop.store.append([NewEvent(timestamp=time.time(), **event) for event in batch])
            bare(batch)

        batches = list(traffic(items, BATCH, BATCHES, 1))
        ours, theirs = (
            BATCH * BATCHES / timed(lambda write=write: list(map(write, batches)))[0]
            for write in (shop.record, bare)
        )
        beside = f"bare sqlite3 {theirs:,.0f}/s ({ours / theirs:.0%})"
        table.add_row("Durable events, batches of 100", f"{ours:,.0f}/s", beside, "10,000/s, or 70%")
        batches = list(traffic(items, BATCH, 2 * BATCHES, 2))
        with ThreadPoolExecutor(4) as pool:
            together = 2 * BATCH * BATCHES / timed(lambda: list(pool.map(shop.record, batches)))[0]
        table.add_row("The same from 4 threads", f"{together:,.0f}/s", "", "10,000/s")

        overlay = shop._loader.overlay
        visitors = [event["visitor_id"] for batch in batches[:30] for event in batch]
        check = microseconds(lambda _: overlay.catch_up(), visitors)
        table.add_row("Anything new?", f"{check:.1f} µs")
        fill = microseconds(lambda visitor: overlay.enrich([Request(visitor=visitor)]), visitors)
        table.add_row("A visitor's events and controls", f"{fill:.1f} µs", "", "50 µs with the check")

        sealing = timed(shop.store.seal)[0]
        table.add_row("Sealing, in the background", f"{sealing:.1f} s")
        seconds, events = timed(lambda: shop.store.events(columns=REPORTED))
        table.add_row("Bulk read, 7 columns", f"{seconds:.2f} s", f"{events.height / seconds:,.0f} rows/s")
        shop.close()
    Console().print(table)


if __name__ == "__main__":
    main()
