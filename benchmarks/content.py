"""Fitting and answering from the catalogue as it grows, on the simulated shop."""

import time

import harness
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Visit
from endcap.models import Content, Model, create
from endcap.models.features.similarity import padded, singly
from endcap.simulation.synthetic import SyntheticShop

SAMPLE = 200


def microseconds(model: Model, data: Dataset, visits: list[Visit]) -> float:
    """The median time for one list of 10."""
    seconds = []
    for visit in visits:
        queries = data.queries([visit])
        eligible = Eligible(data.offered, queries.history)
        start = time.perf_counter()
        model.retrieve(queries, 10, eligible)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)) * 1e6


def neighbours_found(model: Content, items: np.ndarray) -> str:
    """The stored ten nearest of each item, against those of a full scan."""
    exact = model.products.similarity(
        singly(items), np.tile(np.arange(model.n_items, dtype=np.int32), (len(items), 1))
    )
    exact[np.arange(len(items)), items] = -np.inf
    stored = padded(model.table.take(items), model.config.neighbors)[:, :10]
    found, best = np.take_along_axis(exact, stored, 1), np.partition(exact, -10)[:, -10:]
    share = (found >= best.min(axis=1, keepdims=True) - 1e-6).mean()
    return f"{share:.0%} of the true neighbours, {found.sum() / best.sum():.1%} of their cosine"


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--products", type=int, nargs="+", default=[30_000, 120_000])
    table = Table("Products", "Model", "Fit", "Asked for", "One list", "Quality", box=box.MARKDOWN)
    for name in ("content", "search"):
        create(name).fit(SyntheticShop().dataset())
    for products in options.parse_args().products:
        data = SyntheticShop(products=products, customers=10_000, events=200_000).dataset()
        items = np.random.default_rng(0).integers(products, size=SAMPLE, dtype=np.int32)
        phrases = [" ".join(data.catalogue.titles[item].split()[-2:]) for item in items]
        asked = {
            "content": {
                "a product": [Visit(viewed=[data.items[item]]) for item in items],
                "a customer": [Visit(user=user) for user in data.users.names[:SAMPLE]],
            },
            "search": {
                "two words": [Visit(text=phrase) for phrase in phrases],
                "with a typo": [Visit(text=phrase[:2] + phrase[3:]) for phrase in phrases],
            },
        }
        for name, kinds in asked.items():
            seconds, model = harness.timed(lambda name=name, data=data: create(name).fit(data))
            quality = neighbours_found(model, items) if name == "content" else ""
            for kind, visits in kinds.items():
                wait = microseconds(model, data, visits)
                table.add_row(f"{products:,}", name, f"{seconds:.1f} s", kind, f"{wait:.0f} µs", quality)
    Console(width=200).print(table)


if __name__ == "__main__":
    main()
