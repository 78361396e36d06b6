"""Reports over a long simulated log, and what an experiment adds to a request.

The log is written straight into sealed segments, as a serving shop's older rows lie: sending it would take minutes.
"""

import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from harness import parser
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.data.events import DAY
from endcap.shop.shop import Shop
from endcap.simulation.synthetic import SyntheticShop
from endcap.store.logs import EVENT_LOG, SEALED_ROWS, SERVED_LOG
from endcap.store.partitions import EVENTS, SERVED, SealedStore
from endcap.training.train import train

DAYS, LENGTH, EVENTS_A_LIST, EVENTS_A_VISITOR = 30, 10, 5, 20
KINDS = {"view": 0.78, "click": 0.1, "cart": 0.07, "purchase": 0.047, "return": 0.003}
PLACEMENTS = pl.Series(["home", "similar", "cart", "trending"])
HOLD_OUT = {"placements": ["all"], "variants": {"none": {"off": True}}}
PLANS = {
    "A/B test, equal variants": {"variants": {"b": {}}},
    "Contextual bandit, equal variants": {"kind": "bandit", "variants": {"b": {}}},
    "Exploration, a slot in ten": {"kind": "exploration"},
    "Interleaving, two models": {"kind": "interleaving", "variants": {"b": {"model": "popular"}}},
}


def _ids(numbers: np.ndarray) -> pl.Series:
    """As long as real ones, and as incompressible."""
    return pl.Series(numbers).hash().cast(pl.String).str.zfill(32)


def _times(seconds: np.ndarray) -> pl.Series:
    return pl.Series((seconds * 1e6).astype(np.int64)).cast(pl.Datetime("us", "UTC"))


def traffic(items: pl.Series, events: int, start: float) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Runs of lists, and the events that follow them. A fifth of the visitors are signed in."""
    random, total, n = np.random.default_rng(0), events // EVENTS_A_LIST, SEALED_ROWS
    for first in range(0, total, n):
        numbers = np.arange(first, first + n)
        times = start + numbers / total * (DAYS - 1) * DAY
        people = random.integers(events // EVENTS_A_VISITOR, size=n)
        shown = ((random.random((n, 1)) ** 3 * len(items)).astype(int) + np.arange(LENGTH)) % len(items)
        lists = pl.DataFrame({"visitor_id": _ids(people), "recommendation_id": _ids(numbers)}).with_columns(
            user_id=pl.when(pl.Series(people % 5 == 0)).then(pl.Series(people).cast(pl.String)),
            position=numbers + 1,
            time=_times(times),
            placement=PLACEMENTS.gather(random.integers(len(PLACEMENTS), size=n)),
            items=items.gather(shown.ravel()).reshape((n, LENGTH)).arr.to_list(),
            placed_by=pl.lit(["model"] * LENGTH),
            rules=pl.when(pl.Series(numbers % 4 == 0)).then(pl.lit(["sale"] + [""] * (LENGTH - 1))),
            variant=pl.Series(["control", "none"]).gather(people % 2),
            **{
                name: pl.lit(value)
                for name, value in (("model", "v1"), ("strategy", "als"), ("experiment", "test"))
            },
            fallback=False,
            simulated=True,
        )
        rows = np.repeat(np.arange(n), EVENTS_A_LIST)
        kinds = pl.Series(list(KINDS)).gather(random.choice(len(KINDS), len(rows), p=list(KINDS.values())))
        moments = _times(times[rows] + random.random(len(rows)) * 600)
        yield (
            lists,
            lists.select(pl.col("user_id", "visitor_id", "recommendation_id").gather(rows)).with_columns(
                pl.when(kinds == "click").then("recommendation_id").alias("recommendation_id"),
                order_id=pl.when(kinds == "purchase").then("recommendation_id"),
                position=first * EVENTS_A_LIST + 1 + np.arange(len(rows)),
                event=kinds,
                timestamp=moments,
                received=moments,
                item_id=items.gather(shown[rows, random.integers(LENGTH, size=len(rows))]),
                trusted=True,
                simulated=True,
            ),
        )


def fill(shop: Shop, events: int) -> None:
    start, store = time.time() - (DAYS - 1) * DAY - 600, shop.store
    shop.experiments.create("test", HOLD_OUT, at=start)
    partitions = shop.folder.partitions
    with shop.folder.locked(), partitions.editing() as manifest:
        sealed = manifest.stores[store.identity] = SealedStore()
        for runs in traffic(pl.Series(shop.engine.shelf.ids), events, start):
            logs = (SERVED_LOG, store.served_log, SERVED), (EVENT_LOG, store.event_log, EVENTS)
            for (layout, log, kind), rows in zip(logs, runs, strict=True):
                rows = pl.concat([log.scan().collect(), rows], how="diagonal")
                last = sealed.sealed_to[layout.table.name] = rows["position"][-1]
                sealed.partitions.setdefault(kind, []).append(
                    partitions.write(kind, rows, layout.clock, last)
                )
        sealed.settled_to = last


def reports(shop: Shop) -> Iterator[tuple[str, str]]:
    for name, work in {
        "Business report, with a hold-out's analysis": shop.metrics,
        "The same, attributed by view": lambda: shop.metrics(attribution="view"),
        "A/B results": lambda: shop.experiments.results("test"),
    }.items():
        began = time.perf_counter()
        work()
        yield name, f"{time.perf_counter() - began:.1f} s"
    yield "Peak memory", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB"


def latencies(folder: Path, requests: int = 1500) -> Iterator[tuple[str, str]]:
    """Each request alternates with one on a twin placement that has no experiment."""
    with Shop(folder) as shop:
        shop.placements.save("twin", {"kind": "home"})
        shop.start()
        users = shop.engine.data.users.names[:300]
        for at, (name, plan) in enumerate(PLANS.items()):
            shop.experiments.create(f"e{at}", plan)
            spans: dict[str, list[float]] = {"home": [], "twin": []}
            for number in range(requests):
                for placement in sorted(spans, reverse=number % 2 == 0):
                    began = time.perf_counter()
                    shop.respond(users[number % len(users)], placement=placement)
                    spans[placement].append(time.perf_counter() - began)
            shop.experiments.stop(f"e{at}")
            tried, plain = (median(each) * 1e6 for each in spans.values())
            yield name, f"{tried - plain:+.0f} µs on {plain:.0f} µs"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--events", type=int, default=10_000_000)
    events = arguments.parse_args().events
    engine = train(
        SyntheticShop(products=5000, customers=2000, events=60_000).dataset(), "item-knn", backtest=False
    )
    table = Table(
        f"{events:,} events, {events // EVENTS_A_LIST:,} lists (simulated)", "", box=box.SIMPLE_HEAD
    )
    with tempfile.TemporaryDirectory() as scratch:
        quick, long = Path(scratch, "quick"), Path(scratch, "long")
        engine.save(quick)
        engine.save(long)
        rows = list(latencies(quick))
        with Shop(long) as shop:
            fill(shop, events)
            rows[:0] = reports(shop)
    for row in rows:
        table.add_row(*row)
    Console().print(table)


if __name__ == "__main__":
    main()
