"""Listing pages: a backtest within categories against the bestseller order, and the time to rank 1,000 products."""

import time
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from harness import parser, public_data
from rich import box
from rich.console import Console
from rich.table import Table

import endcap
from endcap.data.cases import cases
from endcap.data.ragged import Ragged
from endcap.data.splits import Split, Splitter
from endcap.engine.engine import Engine
from endcap.metrics.accuracy import accuracy

CUSTOMERS, K = 300, 10
FEWEST_PRODUCTS = 20  # of a category, for its order to matter
TIMED_CUSTOMERS, TIMED_PRODUCTS, PAGE = 100, 1000, 24


def backtest(engine: Engine, split: Split) -> Table:
    """A case is a customer and a category that they bought from in the hidden days."""
    data = split.train
    categories = data.catalogue.labels("category").codes
    bestsellers = engine.fallback.order[data.offered[engine.fallback.order]]
    asked = cases(split, "home", limit=CUSTOMERS)
    lists: dict[str, list[list[int]]] = defaultdict(list)
    truths, is_new = [], []
    for row, person in enumerate(asked.queries.users.tolist()):
        bought, known = asked.truth[row], asked.queries.history[row]
        for category in np.unique(categories[bought]).tolist() if 0 <= person < len(data.users) else ():
            members = bestsellers[categories[bestsellers] == category][:5000]
            wanted = bought[np.isin(bought, members)]
            if category < 0 or len(members) < FEWEST_PRODUCTS or not len(wanted):
                continue
            answer = engine.recommend(
                data.users[person], items=[data.items[at] for at in members.tolist()], n=K
            )
            lists["rank"].append(data.items.known(answer.item_ids))
            lists["bestsellers"].append(members[:K].tolist())
            truths.append(wanted.tolist())
            is_new.append(not np.isin(members, known).any())
    ndcg = {
        name: accuracy(np.array(own, np.int32), Ragged.of(truths), K)["ndcg"] for name, own in lists.items()
    }
    table = Table("Cases", "Count", "rank", "Bestsellers", "Ratio", title=f"NDCG@{K}", box=box.MARKDOWN)
    for name, rows in (
        ("All", np.ones(len(truths), np.bool_)),
        ("First purchase in the category", np.array(is_new)),
    ):
        ours, theirs = ndcg["rank"][rows].mean(), ndcg["bestsellers"][rows].mean()
        table.add_row(name, f"{rows.sum():,}", f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}")
    return table


def timings(engine: Engine) -> Table:
    data, random = engine.data, np.random.default_rng(0)
    regulars = np.flatnonzero(data.histories.lengths[: len(data.users)] >= 50)
    users = [data.users[at] for at in random.choice(regulars, TIMED_CUSTOMERS).tolist()]
    on_sale = np.flatnonzero(engine.shelf.offered)
    items = [data.items[at] for at in random.choice(on_sale, TIMED_PRODUCTS, replace=False).tolist()]

    def milliseconds(ask: Callable[[str], object]) -> str:
        rounds = []
        for _ in range(3):
            start = time.process_time()
            for user in users:
                ask(user)
            rounds.append(time.process_time() - start)
        return f"{1000 * min(rounds) / len(users):.2f}"

    table = Table("A regular's request", "CPU ms", box=box.MARKDOWN)
    for name, asked in {
        f"{TIMED_PRODUCTS:,} products, all returned with reasons": {"items": items},
        f"{TIMED_PRODUCTS:,} products, a page of {PAGE}": {"items": items, "n": PAGE},
        "The same with two facets and a price": {
            "items": items,
            "n": PAGE,
            "facets": ["category", "brand"],
            "fields": ["price"],
        },
    }.items():
        table.add_row(name, milliseconds(lambda user, asked=asked: engine.recommend(user, **asked)))
    return table


def main() -> None:
    folder = parser(__doc__).parse_args().data / "completejourney"
    if (data := public_data(folder / "events.parquet", items=folder / "items.parquet")) is None:
        return
    split = Splitter.suited_to(data).split(data)
    engine = endcap.train(split.train, placements=["home"], backtest=False)
    Console().print(f"home: {engine.models['home'].name}", backtest(engine, split), timings(engine))


if __name__ == "__main__":
    main()
