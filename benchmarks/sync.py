"""A first sync of a large store, and a later one, from the stand-ins of the tests. The orders are simulated."""

import argparse
import resource
import sys
import tempfile
import time
from multiprocessing import get_context
from multiprocessing.connection import Connection as Pipe
from pathlib import Path

import numpy as np
import polars as pl

from endcap import Shop, progress
from endcap.platforms.sync import running
from endcap.platforms.sync.connection import PLATFORMS, Connection
from endcap.store.folder import Folder

PRODUCTS, REFUNDED_SHARE, LATER_ORDERS = 2000, 0.05, 100


class SimulatedStore:
    """A platform's stand-in on loopback, with a year of orders."""

    def __init__(self, platform: str, orders: int) -> None:
        sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "platforms"))
        from stand_ins.shopify import Shopify
        from stand_ins.woocommerce import WooCommerce

        self.stand_in = Shopify() if platform == "shopify" else WooCommerce()
        self._random, self._customers = np.random.default_rng(0), orders // 3
        sizes = [(None,), (None,), (None,), ("S", "M", "L")]
        self._products = [
            self.stand_in.add_product(f"Product {at}", sizes[at % 4], days_ago=400) for at in range(PRODUCTS)
        ]
        for days_ago in np.linspace(365, 0.1, orders):
            self._add_order(days_ago)

    def sell(self, orders: int) -> None:
        self.stand_in.orders = dict(self.stand_in.orders)  # a sync may be reading them
        for _ in range(orders):
            self._add_order(0)

    def _add_order(self, days_ago: float) -> None:
        store, random = self.stand_in, self._random
        chosen = {int(PRODUCTS * each**3) for each in random.random(random.integers(1, 5))}
        customer = int(random.integers(1, self._customers))
        order = store.add_order(
            customer, *(self._products[at] for at in chosen), quantity=2, days_ago=days_ago
        )
        for _ in range((random.random() < REFUNDED_SHARE) * (1 + (random.random() < 0.1))):
            store.refund(order, {0: 1})
            order.updated_at = order.created_at
            store.wait(-1)  # the second that a change takes


def run_store(platform: str, orders: int, pipe: Pipe) -> None:
    """It has a process of its own, so that its time and memory are not counted."""
    store = SimulatedStore(platform, orders)
    pipe.send((store.stand_in.url, store.stand_in.credentials))
    pipe.recv()
    store.sell(LATER_ORDERS)
    pipe.send(len(store.stand_in.expected_events()))
    pipe.recv()


def measure(platform: str, orders: int, model: str) -> None:
    pipe, theirs = get_context("spawn").Pipe()
    get_context("spawn").Process(target=run_store, args=(platform, orders, theirs), daemon=True).start()
    with tempfile.TemporaryDirectory() as path:
        folder = Folder(path)
        folder.settings.write_text(f'model = "{model}"')
        running.connect(folder, Connection.parse(platform, *pipe.recv()))
        began = time.perf_counter(), time.process_time()

        def report(step: str) -> None:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
                2**20 if sys.platform == "darwin" else 2**10
            )
            wall, processor = time.perf_counter() - began[0], time.process_time() - began[1]
            print(
                f"{step:34} {wall:6.1f} s, {processor:5.1f} s of processor time, peak {peak:,.0f} MB",
                flush=True,
            )

        with progress.listening(lambda step: report("Pulled") if step == "Reading what was pulled" else None):
            running.sync(folder, on_read=lambda data: report(f"Read {data.n_events:,} events"))
        report(f"Trained {model}, and stored")
        pipe.send(None)
        expected = pipe.recv()
        began = time.perf_counter(), time.process_time()
        report(f"A later sync of {running.sync(folder).counts.orders} orders")
        with Shop(path) as shop:
            assert shop.history.events().select(pl.len()).collect().item() == expected
    pipe.send(None)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("platform", choices=list(PLATFORMS))
    options.add_argument("--orders", type=int, default=100_000)
    options.add_argument("--model", default="auto")
    measure(**vars(options.parse_args()))
