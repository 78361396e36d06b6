"""Products that training never saw, on two real shops.

A tenth of the sold products lose all their events. Each customer who bought any of them is then given those
products in each model's order, from the rest of their history.
"""

import harness
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible
from endcap.data.ragged import Ragged
from endcap.models import create

K = 10
TARGET = 3
MODELS = {
    "content": "content",
    "als, centroid": {"name": "als", "new_items": "centroid"},
    "als, learned map": {"name": "als", "new_items": "map"},
    "als (default)": "als",
}


def recall(lists: np.ndarray, wanted: Ragged) -> float:
    hits = (lists[wanted.rows] == wanted.items[:, None]).any(axis=1)
    return float(np.mean(np.bincount(wanted.rows, hits, len(wanted)) / wanted.lengths))


def new_items(shop: str, data: Dataset, table: Table, customers: int) -> None:
    random = np.random.default_rng(0)
    chosen = data.interests().between(0, len(data.users))
    sold = np.bincount(chosen.items, minlength=data.n_items) > 0
    hidden = sold & data.offered & (random.random(data.n_items) < 0.1)
    train = data.select(~hidden[data.histories.items])
    wanted = chosen.where(hidden[chosen.items])
    people = np.flatnonzero((wanted.lengths > 0) & (wanted.lengths < chosen.lengths)).astype(np.int32)
    people = random.permutation(people)[:customers]
    queries, eligible = train.queries_for(people), Eligible(hidden, Ragged.empty(len(people)))
    by_chance = K / hidden.sum()  # the expected recall of a random order
    for label, spec in MODELS.items():
        seconds, model = harness.timed(lambda spec=spec: create(spec).fit(train))
        found = recall(model.retrieve(queries, K, eligible).items, wanted.take(people))
        verdict = "met" if found >= TARGET * by_chance else "MISSED"
        cells = f"{found:.4f}", f"{by_chance:.4f}", f"{found / by_chance:.1f}x", f"{TARGET}x {verdict}"
        table.add_row(shop, f"{hidden.sum():,}", label, *cells, f"{seconds:.1f} s")


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--customers", type=int, default=2500)
    arguments = options.parse_args()
    columns = "Shop", "Hidden", "Model", f"Recall@{K}", "Random", "Ratio", "Target", "Fit"
    table = Table(*columns, title="Products hidden from training", box=box.MARKDOWN)
    for shop, events in (("online_retail", "raw.csv.gz"), ("completejourney", "events.parquet")):
        folder = arguments.data / shop
        if data := harness.public_data(folder / events, items=folder / "items.parquet"):
            new_items(shop, data, table, arguments.customers)
    Console(width=200).print(table)


if __name__ == "__main__":
    main()
