"""Accuracy of the default engine on public data, against the whole catalogue.

Each data set is trained once with no options, and asked through `Shop.batch`. The splits and the scoring here
share no code with endcap's own backtest. docs/benchmarks.md says which files `--data` must hold.
"""

import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from harness import parser
from rich import box
from rich.console import Console
from rich.table import Table

import endcap

HIDDEN_DAYS = 14
KNOWN_COLUMNS = {"user_id", "session_id", "order_id", "item_id", "timestamp", "event", "quantity", "price"}
CHARGES = ["POST", "DOT", "M", "C2", "BANK CHARGES", "AMAZONFEE", "23444", "23574"]  # of Online Retail
IS_PURCHASE = pl.col("event") == "purchase"


class Task(NamedTuple):
    name: str
    placement: str
    cases: pl.DataFrame  # the columns of a request, and `answers`, a list of distinct products
    metric: str = "ndcg"
    k: int = 10


class Problem(NamedTuple):
    """What a model may learn from, and what it is then asked."""

    events: pl.DataFrame
    items: pl.DataFrame | None
    tasks: list[Task]


def known_columns(events: pl.DataFrame) -> pl.DataFrame:
    return events.select(name for name in events.columns if name in KNOWN_COLUMNS)


def by_customer(events: pl.DataFrame) -> pl.DataFrame:
    return events.group_by("user_id").agg(answers=pl.col("item_id").unique()).sort("user_id")


def carts(purchases: pl.DataFrame) -> pl.DataFrame:
    """One to three lines of each order of 2 to 50, with its other lines as the answers."""
    orders = purchases.group_by("order_id").agg(pl.col("user_id").first(), pl.col("item_id").unique().sort())
    orders = orders.filter(pl.col("item_id").list.len().is_between(2, 50)).sort("order_id")
    random, rows = np.random.default_rng(0), []
    for user, lines in orders.select("user_id", "item_id").iter_rows():
        random.shuffle(lines)
        size = min(int(random.integers(1, 4)), len(lines) - 1)
        rows.append({"user_id": user, "cart": lines[:size], "answers": lines[size:]})
    return pl.DataFrame(rows, infer_schema_length=None)


def shop(folder: Path) -> Problem:
    """Hide the last fortnight, and with it the products and prices that only it shows."""
    events = known_columns(pl.read_parquet(folder / "events.parquet")).remove(event="adjustment")
    is_past = pl.col("timestamp") <= pl.col("timestamp").max() - timedelta(days=HIDDEN_DAYS)
    past = events.filter(is_past)
    later = events.filter(~is_past, IS_PURCHASE, ~pl.col("item_id").is_in(CHARGES))
    paid = past.filter(pl.col("price") > 0).group_by("item_id").agg(pl.col("price").median())
    items = pl.read_parquet(folder / "items.parquet").drop("price").join(past, on="item_id", how="semi")
    returning = later.join(past.filter(IS_PURCHASE), on="user_id", how="semi")
    first_times = returning.join(past, on=["user_id", "item_id"], how="anti")
    tasks = [
        Task("next purchases", "home", by_customer(returning)),
        Task("discovery", "discover", by_customer(first_times)),
        Task("anonymous cart", "cart", carts(later).drop("user_id")),
        Task("signed-in cart", "cart", carts(returning)),
    ]
    return Problem(past, items.join(paid, on="item_id", how="left"), tasks)


def sessions(folder: Path) -> Problem:
    """Every view of a test visit but its first, given those before it."""
    views = pl.read_parquet(folder / "events.parquet")
    visits = views.filter(split="test").group_by("session_id", maintain_order=True).agg("item_id")
    cases = [
        {"viewed": visit[:step], "answers": [visit[step]]}
        for visit in visits["item_id"].to_list()
        for step in range(1, len(visit))
    ]
    past = views.filter(split="train").select("session_id", "item_id", "event")
    return Problem(past, None, [Task("next view", "home", pl.DataFrame(cases), "mrr", 20)])


def sequences(folder: Path) -> Problem:
    """Each user's last product."""
    events = pl.read_parquet(folder / "events.parquet").with_columns(event=pl.lit("purchase"))
    task = Task("last product", "discover", by_customer(events.filter(split="test")))
    items = pl.read_parquet(folder / "items.parquet") if (folder / "items.parquet").exists() else None
    return Problem(known_columns(events.remove(split="test")), items, [task])


def sets(folder: Path) -> Problem:
    """A published random split. The rows are shuffled, so that no model reads an order into them."""
    past = pl.read_parquet(folder / "train.parquet").sample(fraction=1, shuffle=True, seed=0)
    hidden = by_customer(pl.read_parquet(folder / "test.parquet"))
    return Problem(past, None, [Task("held-out places", "discover", hidden, "recall", 20)])


DATA_SETS: dict[str, Callable[[Path], Problem]] = {
    "online_retail": shop,
    "completejourney": shop,
    "diginetica": sessions,
    "amazon_beauty": sequences,
    "gowalla": sets,
}


def score_list(metric: str, k: int, listed: list[str], answers: list[str]) -> float:
    ranks = np.flatnonzero(np.isin(listed, answers)) + 1
    if metric == "recall":
        return len(ranks) / len(answers)
    if metric == "mrr":
        return 1 / ranks[0] if len(ranks) else 0.0
    ideal_ranks = np.arange(1, min(len(answers), k) + 1)
    return np.sum(1 / np.log2(ranks + 1)) / np.sum(1 / np.log2(ideal_ranks + 1))


def scores_of(trained: endcap.Shop, task: Task) -> tuple[np.ndarray, int]:
    """Each case's score, and how many products the lists hold between them."""
    requests = task.cases.drop("answers").with_row_index("request_id")
    slots = trained.batch(requests, placement=task.placement, n=task.k).sort("request_id", "rank")
    lists = dict(slots.group_by(pl.col("request_id").cast(pl.Int64)).agg("item_id").iter_rows())
    score = partial(score_list, task.metric, task.k)
    answers = enumerate(task.cases["answers"].to_list())
    return np.array([score(lists.get(row, []), right) for row, right in answers]), slots["item_id"].n_unique()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("names", nargs="*", metavar="DATA_SET", help=f"by default, {', '.join(DATA_SETS)}")
    options.add_argument("--model", default="auto")
    given = options.parse_args()
    if unknown := set(given.names) - set(DATA_SETS):
        options.error(f"There is no data set {min(unknown)!r}. They are: {', '.join(DATA_SETS)}.")
    names = given.names or list(DATA_SETS)
    if missing := [name for name in names if not (given.data / name).is_dir()]:
        options.error(f"{given.data / missing[0]} is missing. Name the folder of public data with --data.")
    headers = "Data", "Task", "Cases", "Metric", "Score", "95% interval", "Products shown", "Training"
    table = Table(*headers, box=box.MARKDOWN)
    for name in names:
        events, items, tasks = DATA_SETS[name](given.data / name)
        with tempfile.TemporaryDirectory() as folder:
            start, start_cpu = time.perf_counter(), time.process_time()
            with endcap.Shop.train(Path(folder) / "shop", events, items, model=given.model) as trained:
                took = f"{time.perf_counter() - start:.0f} s ({time.process_time() - start_cpu:.0f} s of CPU)"
                for task in tasks:
                    scores, shown = scores_of(trained, task)
                    margin = 1.96 * scores.std(ddof=1) / np.sqrt(len(scores))
                    figures = f"{task.metric}@{task.k}", f"{scores.mean():.4f}", f"± {margin:.4f}"
                    table.add_row(name, task.name, f"{len(scores):,}", *figures, f"{shown:,}", took)
    Console(width=200).print(table)


if __name__ == "__main__":
    main()
