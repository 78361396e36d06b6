import shutil
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from endcap import Shop


@pytest.fixture(scope="package")
def _small_shop(tmp_path_factory):
    """Twenty orders of two products each, by seven customers."""
    start = datetime.now(UTC) - timedelta(days=21)
    rows = [
        (f"o{n}", f"u{n % 7}", item, start + timedelta(days=n))
        for n in range(20)
        for item in "ABCDE"[n % 4 :][:2]
    ]
    orders = pl.DataFrame(rows, ["order_id", "user_id", "item_id", "timestamp"], orient="row")
    folder = tmp_path_factory.mktemp("history") / "shop"
    Shop.train(folder, orders, model="popular", settings={"backtest": False}).close()
    return folder


@pytest.fixture
def folder(_small_shop, tmp_path):
    return shutil.copytree(_small_shop, tmp_path / "shop")
