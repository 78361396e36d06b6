"""The size of a shop after a simulated year of steady traffic, with a retraining each night."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import time_machine
from harness import parser
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.data.events import DAY
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.shop import Shop
from endcap.simulation.synthetic import SyntheticShop

CUSTOMERS, ORDER_SHARE = 500, 0.05
SHOWN_AT = (30, 90, 180, 365)


def trade(shop: Shop, visits: int, random: np.random.Generator) -> None:
    """Each visit is a new browser, which sees a list of eight and views two. A few end in a customer's order."""
    events = []
    for _ in range(visits):
        visitor = random.bytes(16).hex()
        answer = shop.respond(visitor=visitor, n=8)
        seen = {"visitor_id": visitor, "recommendation_id": answer["recommendation_id"]}
        items = [item["item_id"] for item in answer["items"]]
        kinds = [("impression", item) for item in items] + [("view", item) for item in items[:2]]
        events += [
            {"event": kind, "item_id": item, "event_id": random.bytes(16).hex(), **seen}
            for kind, item in kinds
        ]
        if random.random() < ORDER_SHARE:
            buyer = {"user_id": f"c{random.integers(CUSTOMERS)}", "visitor_id": visitor}
            events.append({"event": "purchase", "item_id": items[0], "order_id": visitor, **buyer})
    shop.record(events)


def megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.rglob('*') if file.is_file()) / 2**20:.2f} MB"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--visits", type=int, default=200, help="a day")
    options.add_argument("--every", type=int, default=1, choices=[1, 5], help="days between retrainings")
    asked, random, start = options.parse_args(), np.random.default_rng(0), time.time()
    parts = {
        "SQL store": "store",
        **{name: f"history/{name}" for name in ("events", "impressions", "served", "totals")},
    }
    table = Table("Day", *parts, "Lists in the report", box=box.MARKDOWN)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "shop")
        orders, products, _ = SyntheticShop().write(Path(scratch))
        Shop.train(folder, orders, products, model="popular", settings={"backtest": False}).close()
        for day in range(asked.every, SHOWN_AT[-1] + 1, asked.every):
            with time_machine.travel(start + day * DAY):
                with closing(Shop(folder)) as shop:
                    shop.start()
                    trade(shop, asked.visits * asked.every, random)
                retrain(folder, force=True)
                if day in SHOWN_AT:
                    with closing(Shop(folder)) as shop:
                        lists = shop.metrics(days=366)["recommendations"]["lists"]
                    table.add_row(
                        str(day), *(megabytes(folder / part) for part in parts.values()), f"{lists:,}"
                    )
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
