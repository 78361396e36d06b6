import shutil
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from endcap import Shop

AISLES = ("tea", "saw", "mug")


@pytest.fixture(scope="package")
def export():
    """Each customer buys three products of one aisle, and nobody buys an aisle's last."""
    start = datetime.now(UTC) - timedelta(days=23)
    rows = [
        (f"{aisle}{n}-buyer", f"{aisle}{n}-order", f"{aisle}{(n + step) % 7}", start + timedelta(days=n))
        for aisle in AISLES
        for n in range(21)
        for step in range(3)
    ]
    items = [(f"{aisle}{n}", f"{aisle} {n}", aisle, 10 + n) for aisle in AISLES for n in range(8)]
    return (
        pl.DataFrame(rows, ["user_id", "order_id", "item_id", "timestamp"], orient="row"),
        pl.DataFrame(items, ["item_id", "title", "category", "price"], orient="row"),
    )


@pytest.fixture(scope="package")
def _trained(export, tmp_path_factory):
    folder = tmp_path_factory.mktemp("people") / "shop"
    customers = pl.DataFrame({"user_id": ["tea0-buyer", "tea1-buyer"], "age": [30, 40]})
    Shop.train(folder, *export, customers, model="cooccurrence", settings={"backtest": False}).close()
    return folder


@pytest.fixture
def folder(_trained, tmp_path):
    return shutil.copytree(_trained, tmp_path / "shop")


@pytest.fixture
def shop(folder):
    with Shop(folder) as opened:
        yield opened


@pytest.fixture
def trending(shop):
    """The products that are trending, without those that only fill the list."""
    return lambda of=shop: [item.item_id for item in of.recommend(placement="trending") if not item.fallback]
