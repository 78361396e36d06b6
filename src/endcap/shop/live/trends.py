"""What is trending since the model was trained.

Each person counts once for a product, however often they act. All the browsers of one source are one person, and
none at all on a day when they are a crowd.
"""

from collections import Counter
from collections.abc import Mapping
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from endcap.arrays import Array, Floats
from endcap.data.events import DAY
from endcap.data.identities import among
from endcap.merchandising.shelf import Shelf
from endcap.models.base import Model
from endcap.models.popularity import Trending, surprise
from endcap.models.stored import Stored
from endcap.people.ledger import names_in
from endcap.people.people import People
from endcap.people.sources import CROWD
from endcap.times import epoch_seconds

if TYPE_CHECKING:
    from endcap.store.store import Store

_MEMORY_SECONDS = DAY
_REPLAYED = 500_000  # at most, of the events that a worker finds waiting
_PER_READ = 50_000
_BITS = 2**25
_PEOPLE = ("user_id", "visitor_id", "session_id", "order_id")


class _Seen:
    """A set of hashes, as one bit each. A clash only undercounts, and it is emptied before clashes are common."""

    def __init__(self) -> None:
        self._bits, self._size = np.zeros(_BITS // 8, np.uint8), 0

    def add(self, hashes: pl.Series) -> Array:
        """Add hashes, and return the place of each that was new."""
        bits, first = np.unique((hashes % _BITS).to_numpy().astype(np.int64), return_index=True)
        if self._size > _BITS // 8:
            self._bits[:], self._size = 0, 0
        masks = (1 << (bits & 7)).astype(np.uint8)
        new = first[self._bits[bits >> 3] & masks == 0]
        np.bitwise_or.at(self._bits, bits >> 3, masks)
        self._size += len(new)
        return new


class _Day:
    """One day's sources: how many shoppers each has had, and what it has counted for."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.shoppers: Counter[str] = Counter()
        self.votes = pl.DataFrame(schema={"source": pl.String, "item": pl.Int64, "time": pl.Float64})

    def crowds(self, sources: pl.Series) -> frozenset[str]:
        return frozenset(source for source in sources.drop_nulls().unique() if self.shoppers[source] > CROWD)


class Trends:
    def __init__(self, shelf: Shelf, models: Mapping[str, Model], people: People) -> None:
        self._shelf, self._people, self.position = shelf, people, people.indexed_to
        self._trending = {id(each): each for each in models.values() if isinstance(each, Trending)}
        self._stored = [each for each in models.values() if isinstance(each, Stored) and each.config.hybrid]
        # Each fitted model that trends bear on, and its copy that counts them.
        self.models: dict[Model, Model] = {each: each for each in (*self._trending.values(), *self._stored)}
        self._counts = np.zeros(0)
        self._clock = shelf.data.end
        self._counted, self._today = _Seen(), _Day(0)
        self._kinds = [name for name, weight in shelf.data.settings.weights.items() if weight]
        self._following = Lock()

    def follow(self, store: "Store", head: int) -> None:
        with self._following:
            if head <= self.position or not self._trending:
                return
            self.position = max(self.position, head - _REPLAYED)
            while self.position < head:
                through = min(head, self.position + _PER_READ)
                columns = [
                    "position",
                    "timestamp",
                    "received",
                    "event",
                    "rating",
                    "item_id",
                    "source",
                    *_PEOPLE,
                ]
                events = store.events(self.position, through, columns=columns)
                days = events.with_columns(day=pl.col("received").dt.epoch("d"))
                for same_day in days.partition_by("day"):
                    self._count(same_day)
                self.position = through
            self._make_room()
            for model in self._trending.values():
                scores = self._scores(model)
                self.models[model] = rescored = model.rescored(scores[: model.n_items])
                self._shelf.cold_items.follow(scores)
                for stored in self._stored:
                    self.models[stored] = stored.with_trending(rescored.order)

    def _count(self, events: pl.DataFrame) -> None:
        shelf = self._shelf
        if events["day"][0] > self._today.number:
            self._today = _Day(events["day"][0])
        events = self._without_crowds(events.filter(pl.col("event") != "impression"))
        liked = pl.col("rating").fill_null(np.inf) >= (shelf.data.settings.liked_rating or 0)
        events = events.filter(pl.col("event").is_in(self._kinds), liked | (pl.col("event") != "rating"))
        if opted_out := names_in(self._people.controls.opted_out):  # their orders are kept, and teach nothing
            events = events.remove(
                among("user_id", opted_out.users) | among("visitor_id", opted_out.visitors)
            )
        votes = events.select(
            "source",
            item=pl.Series([shelf.find(name) for name in events["item_id"].to_list()], dtype=pl.Int64),
            time=epoch_seconds(pl.col("timestamp")),
            voter=pl.coalesce("source", *_PEOPLE, pl.col("position").cast(pl.String)),
        ).filter(pl.col("item") >= 0)
        votes = votes[self._counted.add(votes.select("voter", "item").hash_rows())].drop("voter")
        self._today.votes = pl.concat([self._today.votes, votes.drop_nulls("source")], rechunk=True)
        clock = votes["time"].to_numpy().max(initial=self._clock)
        self._counts *= np.exp((self._clock - clock) / _MEMORY_SECONDS)
        self._clock = clock
        self._add(votes, 1)

    def _without_crowds(self, events: pl.DataFrame) -> pl.DataFrame:
        """Count each source's shoppers. One that has become a crowd loses what it has counted for today."""
        today = self._today
        shoppers = events.drop_nulls("source").select("source", "day", pl.coalesce("user_id", "visitor_id"))
        today.shoppers.update(shoppers["source"].gather(self._counted.add(shoppers.hash_rows())))
        if not (crowds := today.crowds(shoppers["source"])):
            return events
        self._add(today.votes.filter(among("source", crowds)), -1)
        today.votes = today.votes.remove(among("source", crowds))
        return events.remove(among("source", crowds))

    def _make_room(self) -> None:
        """Give a count to each product that has been added."""
        self._counts = np.pad(self._counts, (0, len(self._shelf.ids) - len(self._counts)))

    def _add(self, votes: pl.DataFrame, sign: int) -> None:
        self._make_room()
        weights = np.exp((votes["time"].to_numpy() - self._clock) / _MEMORY_SECONDS)
        np.add.at(self._counts, votes["item"].to_numpy(), sign * weights)

    def _scores(self, model: Trending) -> Floats:
        """The rise that training saw, plus the rise since over each product's usual share of attention."""
        counts, added = self._counts.round(1), (0, len(self._counts) - model.n_items)
        share = np.pad(model.state["recent"] + model.state["usual"], added) + 0.1
        busy = np.flatnonzero(counts >= model.config.min_people)
        now = surprise(counts[busy], share[busy] * (counts.sum() / share.sum()), model.config.min_people)
        scores = np.pad(model.state["scores"], added, constant_values=-np.inf).astype(np.float32)
        scores[busy] = np.where(np.isfinite(now), now + scores[busy].clip(0), scores[busy])
        return scores
