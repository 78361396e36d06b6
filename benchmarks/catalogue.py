"""A large simulated catalogue with variants: what a change costs, and a filter on variants beside one on products."""

import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import parser
from rich import box
from rich.console import Console
from rich.table import Table

from endcap import Shop

SIZES = ("XS", "S", "M", "L", "XL")
BRANDS, CATEGORIES, CUSTOMERS, ORDER_LINES = 500, 200, 20_000, 200_000
REPEATS = 200
MOST_CHANGE_MS, MOST_FILTER_RATIO = 2, 2


def simulated(products: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Order lines, and a product list with a row for each variant. A fifth of those are sold out."""
    random = np.random.default_rng(0)
    of_products = pl.DataFrame(
        {
            "number": np.arange(products),
            "brand": random.integers(BRANDS, size=products),
            "category": random.integers(CATEGORIES, size=products),
            "weight": random.uniform(0, 100, products).round(2),
        }
    )
    items = of_products.join(pl.DataFrame({"size": SIZES}), how="cross", maintain_order="left").select(
        "size",
        "weight",
        item_id=pl.format("p{}-{}", "number", "size"),
        group_id=pl.format("p{}", "number"),
        title=pl.format("Style {} kind{}", "number", "category"),
        brand=pl.format("b{}", "brand"),
        category=pl.format("c{}", "category"),
        price=pl.Series(random.uniform(1, 100, products * len(SIZES)).round(2)),
        stock=pl.Series(random.integers(5, size=products * len(SIZES))),
    )
    customers = random.integers(CUSTOMERS, size=ORDER_LINES)
    bought = (products * random.random(ORDER_LINES) ** 3).astype(np.int64)
    lines = items["item_id"].gather(bought * len(SIZES) + customers % len(SIZES))
    return pl.DataFrame({"user_id": customers, "item_id": lines}), items


def milliseconds(work: Callable[[int], object]) -> float:
    """The median CPU time. `work` gets a number that it has not had before."""
    spent = []
    for _ in range(REPEATS):
        start = time.process_time()
        work(next(_numbers))
        spent.append(time.process_time() - start)
    return 1000 * float(np.median(spent))


_numbers = count()


def changes(shop: Shop) -> Table:
    kinds: dict[str, Callable[[int], dict[str, object]]] = {
        "A variant's stock": lambda at: {"item_id": f"p{at}-M", "stock": 100 + at},
        "A variant's price": lambda at: {"item_id": f"p{at}-M", "price": 0.5},
        "A product goes off sale": lambda at: {"item_id": f"p{at}", "stock": 0},
        "A product's title": lambda at: {"item_id": f"p{at}", "title": f"Renamed {at} kind7"},
        "A new variant": lambda at: {"item_id": f"p{at}", "sku": f"p{at}-XXL", "size": "XXL", "stock": 1},
        "A new product": lambda at: {"item_id": f"new{at}", "title": "Fresh kind7", "price": 9, "stock": 1},
    }
    table = Table("Change", "Stored and applied", "Added to the next list", box=box.MARKDOWN)
    table.title = f"Median CPU ms; the target is under {MOST_CHANGE_MS}"
    usual = milliseconds(lambda _: shop.recommend("7"))
    for name, change in kinds.items():
        alone = milliseconds(lambda at, change=change: shop.update_items([change(at)]))
        shop.recommend("7")
        both = milliseconds(lambda at, change=change: (shop.update_items([change(at)]), shop.recommend("7")))
        table.add_row(name, f"{alone:.2f}", f"{both - usual - alone:.2f}")
    return table


def filters(shop: Shop) -> Table:
    pairs = {
        "The same each time": ("brand <> 'b7'", "size = 'M'"),
        "New each time": ("weight > 50.{}", "price > 50.{}"),
        "New each time, of two parts": ("brand <> 'b7' AND weight > 50.{}", "size = 'M' AND price > 50.{}"),
    }
    table = Table("A list with a filter", "On products", "On variants", "Ratio", box=box.MARKDOWN)
    table.title = f"Median CPU ms; the target is a ratio of {MOST_FILTER_RATIO} at most"
    for name, texts in pairs.items():
        of_products, of_variants = (
            milliseconds(lambda at, text=text: shop.recommend(filter=text.format(at))) for text in texts
        )
        table.add_row(name, f"{of_products:.2f}", f"{of_variants:.2f}", f"{of_variants / of_products:.2f}")
    return table


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--products", type=int, default=120_000)
    products = options.parse_args().products
    with TemporaryDirectory() as scratch:
        start = time.process_time()
        with Shop.train(Path(scratch) / "shop", *simulated(products), model="cooccurrence") as shop:
            Console().print(f"Imported and trained in {time.process_time() - start:.0f} s of CPU.")
            shop.engine.shelf.warm()
            Console().print(filters(shop), changes(shop))


if __name__ == "__main__":
    main()
