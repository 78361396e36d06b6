import shutil

import polars as pl
import pytest

from endcap.shop.shop import Shop


@pytest.fixture(scope="package")
def _trained(tmp_path_factory):
    """Two aisles of ten products at 10 each. Each of 40 customers has one order of three, from 2024."""
    orders = [
        (f"{aisle}-buyer{n}", f"{aisle}-order{n}", f"{aisle}{(n + step) % 7}", f"2024-03-{n + 1:02}")
        for aisle in ("tea", "saw")
        for n in range(20)
        for step in range(3)
    ]
    items = [(f"{aisle}{n}", f"{aisle} {n}", aisle, 10.0) for aisle in ("tea", "saw") for n in range(10)]
    folder = tmp_path_factory.mktemp("trials") / "shop"
    Shop.train(
        folder,
        pl.DataFrame(orders, ["user_id", "order_id", "item_id", "timestamp"], orient="row"),
        pl.DataFrame(items, ["item_id", "title", "category", "price"], orient="row"),
        model="cooccurrence",
    ).close()
    return folder


@pytest.fixture
def folder(_trained, tmp_path):
    return shutil.copytree(_trained, tmp_path / "shop")


@pytest.fixture
def shop(folder):
    with Shop(folder) as opened:
        opened.start()
        yield opened


@pytest.fixture
def send(shop):
    def record(event, item=None, **fields):
        assert shop.record([{"event": event, "item_id": item, **fields}]) == (1, 0, [])

    return record
