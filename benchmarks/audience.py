"""Audiences: accuracy on the two real shops beside the usual rules, and speed on a simulated shop.

Each shop hides its last 14 days. For 300 products that at least five known customers then bought, each method
ranks the customers, and is scored by NDCG@100 on those who did.
"""

import time
from collections.abc import Callable
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import parser, public_data
from rich import box
from rich.console import Console
from rich.table import Table

from endcap import Shop
from endcap.data.build import build_dataset
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, PURCHASE
from endcap.data.splits import by_time
from endcap.data.tables import Tables
from endcap.models import ALS, Popular
from endcap.ranking.audience import AudienceRanker
from endcap.training.backtest import engine_of

PRODUCTS, FEWEST_BUYERS, K = 300, 5, 100


def purchases(data: Dataset) -> np.ndarray:
    """Customers by products, as a sparse matrix of columns."""
    events = data.histories.between(0, len(data.users))
    return events.where(events.kinds == PURCHASE).interests(0.0, None).to_scipy(data.n_items).tocsc()


def ndcg(scores: np.ndarray, bought: np.ndarray, eligible: np.ndarray) -> float:
    if not (buyers := np.count_nonzero(bought & eligible)):
        return np.nan
    top = np.argsort(-np.where(eligible, scores, -np.inf))[:K]
    gains = 1 / np.log2(np.arange(2, K + 2))
    return bought[top] @ gains / gains[:buyers].sum()


def methods(past: Dataset, products: np.ndarray) -> dict[str, Callable[[int], np.ndarray]]:
    """Each takes a place in `products`, and scores every customer."""
    events, count = past.histories.between(0, len(past.users)), len(past.users)
    freshness = np.exp2((events.times - past.end) / (60 * DAY))
    first_lines = np.unique(events.baskets, return_index=True)[1]
    orders = np.bincount(events.rows[first_lines], freshness[first_lines], count)
    lines = np.bincount(events.rows, freshness, count)
    everyone = past.queries_for(np.arange(count, dtype=np.int32))
    als = ALS().fit(past).score(everyone, np.tile(products, (count, 1)))
    ranker = AudienceRanker(past)

    def audience(at: int) -> np.ndarray:
        item = products[at : at + 1]
        return ranker.score(events, ranker.target(item, past.catalogue.frame[item])).lifts

    return {
        "recent and frequent orders": lambda _: orders,
        "recent and frequent lines": lambda _: lines,
        "als": lambda at: als[:, at],
        "audience": audience,
    }


def accuracy(name: str, data: Dataset, table: Table) -> None:
    past, later = by_time(data, 14)
    before, after = purchases(past), purchases(later)
    known = past.histories.lengths[: len(past.users)] > 0
    sold = np.flatnonzero(((after > 0).T @ known.astype(int) >= FEWEST_BUYERS) & past.offered)
    products = np.random.default_rng(0).permutation(sold)[:PRODUCTS].astype(np.int32)
    had, bought = (each[:, products].toarray().T > 0 for each in (before, after))
    scores = {}
    for method, score in methods(past, products).items():
        ranked = map(score, range(len(products)))
        scores[method] = np.array(
            [
                [ndcg(each, bought[at], known & ~had[at]), ndcg(each, bought[at], known)]
                for at, each in enumerate(ranked)
            ]
        )
    for method, own in scores.items():
        gaps = scores["audience"] - own
        margins = 1.96 * np.nanstd(gaps, axis=0) / np.sqrt(np.isfinite(gaps).sum(axis=0))
        leads = [
            f"{gap:+.3f} ± {margin:.3f}"
            for gap, margin in zip(np.nanmean(gaps, axis=0), margins, strict=True)
        ]
        table.add_row(
            name,
            method,
            *(f"{mean:.3f}" for mean in np.nanmean(own, axis=0)),
            *leads * (method != "audience"),
        )


def simulated_orders(customers: int, products: int = 20_000, lines: int = 10) -> pl.DataFrame:
    """A year of purchases. Activity and popularity have long tails, and a customer favours one of 100 aisles."""
    random = np.random.default_rng(0)
    activity = random.lognormal(0, 1, customers)
    person = np.repeat(np.arange(customers), 1 + random.poisson((lines - 1) * activity / activity.mean()))
    rank = (products * random.random(len(person)) ** 3).astype(np.int64)
    item = np.where(random.random(len(person)) < 0.7, rank - rank % 100 + person % 100, rank)
    seconds = 1_700_000_000 + random.integers(365, size=len(person)) * int(DAY)
    return pl.DataFrame({"user_id": person, "item_id": item, "timestamp": seconds}).select(
        pl.col("user_id", "item_id").cast(pl.String),
        pl.from_epoch("timestamp").dt.replace_time_zone("UTC").dt.cast_time_unit("us"),
    )


def speed(customers: int) -> None:
    orders = simulated_orders(customers)
    items = orders.select(pl.col("item_id").unique().sort()).with_columns(
        title=pl.format("model{} range{}", "item_id", pl.col("item_id").cast(int) % 100), price=10.0
    )
    data = build_dataset(Tables(orders, items))
    with TemporaryDirectory() as folder:
        engine_of(data, "home", Popular().fit(data)).save(folder)
        for call in ("loads its kernels", "is the first on this model", "follows another"):
            if call != "follows another":
                shop = Shop(folder)
            wall, cpu = time.perf_counter(), time.process_time()
            shop.audience("7", 1000)
            print(
                f"{customers:,} simulated customers, {data.n_events:,} events; a call that {call}: "
                f"{time.perf_counter() - wall:.2f} s, {time.process_time() - cpu:.2f} s of CPU (target 2 s)"
            )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=("accuracy", "speed"))
    options.add_argument("--customers", type=int, default=500_000)
    given = options.parse_args()
    if given.only != "accuracy":
        speed(given.customers)
    if given.only == "speed":
        return
    headers = "Shop", "Method", "New buyers", "All buyers", "Audience's lead, new", "Audience's lead, all"
    table = Table(*headers, box=box.MARKDOWN)
    for name in ("online_retail", "completejourney"):
        folder = given.data / name
        if data := public_data(folder / "events.parquet", items=folder / "items.parquet"):
            accuracy(name, data, table)
    Console(width=200).print(table)


if __name__ == "__main__":
    main()
