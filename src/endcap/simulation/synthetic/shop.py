"""A made-up home, kitchen, garden and pantry shop whose customers' tastes are known."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from endcap import compute, progress
from endcap.arrays import Array, Floats
from endcap.data.build import build_dataset
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE, RETURN, VIEW, DataSettings, Kind
from endcap.data.ids import IdMap
from endcap.data.tables import Tables
from endcap.errors import ConfigError
from endcap.simulation.synthetic.people import SyntheticPeople
from endcap.simulation.synthetic.products import Products, moments, numbered
from endcap.simulation.synthetic.visits import Visits
from endcap.simulation.synthetic.vocabulary import DEVICES, REGIONS, SEGMENTS

_EVENTS_A_CHUNK = 1_000_000


class SyntheticShop:
    """A year of trade. Beside the customers come a tenth as many guests, who have only a `visitor_id`."""

    def __init__(self, products: int = 200, customers: int = 500, events: int = 8000, seed: int = 0) -> None:
        if min(products, customers, events) < 1 or seed < 0:
            raise ConfigError(
                "A synthetic shop needs at least one product, one customer and one event, and a seed of 0 or more."
            )
        rng = np.random.default_rng(seed)
        self._seed, self._n_events = seed, events
        self._products = Products(products, rng)
        self._people = SyntheticPeople(customers, customers // 10, self._products, rng)
        self._guests = numbered("G", customers // 10)
        self.items = self._products.frame
        self.users = self._people.frame

    @cached_property
    def events(self) -> pl.DataFrame:
        """Views, carts, purchases and returns, in time order."""
        return self._named(pl.concat(compute.run(self._chunk, self._chunks)))

    def dataset(self, settings: DataSettings | None = None) -> Dataset:
        return build_dataset(Tables(self.events, self.items, self.users), settings)

    def write(self, folder: str | Path, format: Literal["csv", "parquet"] = "csv") -> tuple[Path, Path, Path]:
        """Write orders, products and customers as export files, and return their paths."""
        if format not in ("csv", "parquet"):
            raise ConfigError(f"A synthetic shop cannot be written as {format!r}. Choose 'csv' or 'parquet'.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        orders, products, customers = (
            Path(folder, f"{name}.{format}") for name in ("orders", "products", "customers")
        )
        for path, frame in ((orders, self.events), (products, self.items), (customers, self.users)):
            if format == "csv":
                flat = frame.with_columns(pl.col(pl.List(pl.String)).list.join(", "))
                flat.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")
            else:
                frame.write_parquet(path)
        return orders, products, customers

    def write_partitioned(self, folder: str | Path) -> tuple[Path, Path, Path]:
        """Parquet for a shop too large for memory: orders/ has a file for each million events or so.

        All of one person's events are in one file.
        """
        orders, products, customers = (
            Path(folder, n) for n in ("orders", "products.parquet", "customers.parquet")
        )
        if any(orders.glob("*")):
            raise ConfigError(
                f"{orders} already holds files, which would mix with these. Name an empty folder."
            )
        orders.mkdir(parents=True, exist_ok=True)
        self.items.write_parquet(products)
        self.users.write_parquet(customers)
        for chunk in self._chunks:
            self._named(self._chunk(chunk)).write_parquet(orders / f"part-{chunk:05}.parquet")
        return orders, products, customers

    def taste(self, people: Sequence[str], items: Sequence[str] | Sequence[Sequence[str]]) -> Floats:
        """The truth, (people, items): how many times likelier than a blind pick each is to choose each item.

        `people` are customers' or guests' ids; `items` is one list for all of them, or a list for each.
        Over the whole catalogue a person's tastes average 1.
        """
        chance = self._people.chance(_find(self._person_ids, people)[:, None], _find(self._item_ids, items))
        return (chance * len(self._products)).astype(np.float32)

    def goes_with(self, item: str, others: Sequence[str]) -> Array:
        """The truth: which of `others` are of the kind that this item leads people to."""
        kind = self._products.kind
        return (
            kind[_find(self._item_ids, others)]
            == self._products.complement[kind[_find(self._item_ids, [item])]]
        )

    def segments(self, people: Sequence[str]) -> list[str]:
        """The truth: each person's segment, which no export file shows."""
        return [SEGMENTS[at].name for at in self._people.segment[_find(self._person_ids, people)]]

    @cached_property
    def _person_ids(self) -> IdMap:
        return IdMap(pl.concat([self.users["user_id"], self._guests]))

    @cached_property
    def _item_ids(self) -> IdMap:
        return IdMap(self.items["item_id"])

    @property
    def _chunks(self) -> range:
        return range(min(-(-self._n_events // _EVENTS_A_CHUNK), len(self._people)))

    def _chunk(self, chunk: int) -> pl.DataFrame:
        """The events of one share of the people."""
        count = len(self._chunks)
        start, stop = (self._n_events * edge // count for edge in (chunk, chunk + 1))
        progress.report(f"Making up events ({start:,} of {self._n_events:,})")
        # Every visit has an event, so numbering them from `start` keeps the chunks' numbers apart.
        visits = Visits(self._products, self._people, np.random.default_rng([self._seed, 1 + chunk]), start)
        return visits.events(np.array_split(np.arange(len(self._people)), count)[chunk], stop - start)

    def _named(self, events: pl.DataFrame) -> pl.DataFrame:
        def pick(values: pl.Series, column: str) -> pl.Expr:
            return pl.lit(values).gather(pl.col(column))

        events = events.sort("time", maintain_order=True)
        guest = pl.col("person") >= self.users.height
        person, visit = pick(self._person_ids.ids, "person"), pl.col("visit").cast(pl.String)
        ordered = pl.col("kind").is_in([PURCHASE, RETURN])
        return events.select(
            user_id=pl.when(~guest).then(person),
            visitor_id=pl.when(guest).then(person),
            session_id=pl.when(pl.col("kind") != RETURN).then("S" + visit),
            order_id=pl.when(ordered).then("N" + visit),
            item_id=pick(self.items["item_id"], "item"),
            timestamp=moments(events["time"].to_numpy()),
            event=pick(pl.Series([kind.name.lower() for kind in Kind]), "kind"),
            quantity=pl.when(pl.col("kind") != VIEW).then(pl.col("quantity").cast(pl.Float64)),
            price=pl.when(ordered).then(pick(self.items["price"], "item")),
            device=pick(pl.Series(DEVICES), "device"),
            region=pick(pl.Series(REGIONS).gather(self._people.region), "person"),
        )


def _find(ids: IdMap, names: Sequence[str] | Sequence[Sequence[str]]) -> Array:
    given = np.asarray(names, object)
    found = ids.encode(given.flat)
    if (found < 0).any():
        raise ConfigError(
            f"The synthetic shop has no {given.flat[found.argmin()]!r}. Take ids from its own tables."
        )
    return found.reshape(given.shape)
