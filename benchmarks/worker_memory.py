"""A serving worker's own memory, without mapped files, as the number of people grows; and the training's. Linux only.

The shops are simulated. A fifth of the customers have an e-mail address, and a rule reads a customer's attribute.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from scale import Stages, apart
from service import client, megabytes, serving

import endcap
from endcap.simulation.synthetic import SyntheticShop

TARGET = 200  # MB
_REQUESTS = 1000
_RULE = {"name": "members", "action": "block", "where": "price > 50", "audience": "user.tier = 'basic'"}


def write_export(folder: Path, people: int) -> list[str]:
    """Return some customers' ids and addresses."""
    shop = SyntheticShop(12_000, people, people + 200_000)
    customers = shop.write_partitioned(folder)[2]
    nth = pl.int_range(pl.len())
    users = shop.users.with_columns(
        email=pl.when(nth % 5 == 0).then(pl.format("{}@example.com", "user_id")),
        tier=pl.when(nth % 2 == 0).then(pl.lit("gold")).otherwise(pl.lit("basic")),
    )
    users.write_parquet(customers)
    return users.sample(_REQUESTS, seed=0).select(pl.coalesce("email", "user_id")).to_series().to_list()


def train(folder: Path, model: str) -> None:
    files = [folder / name for name in ("orders", "products.parquet", "customers.parquet")]
    settings = {"train.backtest": False, "rules": [_RULE]}
    with Stages().watching("Training"):
        endcap.Shop.train(folder / "shop", *files, model=model, settings=settings).close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, nargs="+", default=[100_000, 5_000_000])
    parser.add_argument("--model", default="auto")
    asked = parser.parse_args()
    os.environ.pop("ENDCAP_DATABASE_URL", None)
    for people in asked.people:
        with TemporaryDirectory(prefix="endcap-") as scratch:
            names = apart(write_export, Path(scratch), people)
            apart(train, Path(scratch), asked.model)
            with serving(Path(scratch, "shop")) as server, client(server) as http:
                for number, name in enumerate(names):
                    answer = http.post("/v1/recommend", json={"user_id": name, "attributes": {"age": 30}})
                    item = answer.raise_for_status().json()["items"][0]["item_id"]
                    event = {"event_id": str(number), "user_id": name, "item_id": item, "event": "view"}
                    http.post("/v1/events", json={"events": [event]}).raise_for_status()
                own = megabytes(server.pid, "Anonymous")
            print(
                f"{people:,} customers: {own:.0f} MB of its own; the target is at most {TARGET}.", flush=True
            )


if __name__ == "__main__":
    main()
