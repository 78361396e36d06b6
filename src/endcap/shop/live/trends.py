"""What is trending since the model was trained. Each person counts once for a product, however often they act."""

from collections.abc import Mapping
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from endcap.arrays import Floats
from endcap.catalogue.shelf import Shelf
from endcap.data.events import DAY
from endcap.models.base import Model
from endcap.models.popularity import Trending, surprise
from endcap.models.stored import Stored

if TYPE_CHECKING:
    from endcap.store.store import Store

_MEMORY_SECONDS = DAY
_REPLAYED = 500_000  # at most, of the events that a worker finds waiting
_PER_READ = 50_000
_BITS = 2**25  # one for each pair of a person and a product that has been counted; a clash only undercounts
_PEOPLE = ("user_id", "visitor_id", "session_id", "order_id")


class Trends:
    def __init__(self, shelf: Shelf, models: Mapping[str, Model], position: int) -> None:
        self._shelf, self.position = shelf, position
        self._trending = {id(each): each for each in models.values() if isinstance(each, Trending)}
        self._stored = [each for each in models.values() if isinstance(each, Stored) and each.config.hybrid]
        # Each fitted model that trends bear on, and its copy that counts them.
        self.models: dict[Model, Model] = {each: each for each in (*self._trending.values(), *self._stored)}
        self._counts = np.zeros(0)
        self._clock = shelf.data.end
        self._counted, self._pairs = np.zeros(_BITS // 8, np.uint8), 0
        self._kinds = [name for name, weight in shelf.data.settings.weights.items() if weight]
        self._following = Lock()

    def follow(self, store: "Store", head: int) -> None:
        with self._following:
            if head <= self.position or not self._trending:
                return
            self.position = max(self.position, head - _REPLAYED)
            while self.position < head:
                through = min(head, self.position + _PER_READ)
                columns = ["position", "timestamp", "event", "rating", "item_id", *_PEOPLE]
                self._count(store.events(self.position, through, columns=columns))
                self.position = through
            for model in self._trending.values():
                scores = self._scores(model)
                self.models[model] = rescored = model.rescored(scores[: model.n_items])
                self._shelf.newcomers.follow(scores, rescored.order)
                for stored in self._stored:
                    self.models[stored] = stored.with_trending(rescored.order)

    def _count(self, events: pl.DataFrame) -> None:
        shelf = self._shelf
        liked = pl.col("rating").fill_null(np.inf) >= (shelf.data.settings.liked_rating or 0)
        events = events.filter(pl.col("event").is_in(self._kinds), liked | (pl.col("event") != "rating"))
        items = np.array([shelf.find(name) for name in events["item_id"].to_list()], np.int64)
        self._counts = np.pad(self._counts, (0, len(shelf.ids) - len(self._counts)))
        if not len(known := np.flatnonzero(items >= 0)):
            return
        person = pl.coalesce(*_PEOPLE, pl.col("position").cast(pl.String))
        pairs = events.select(pl.struct(person, item=pl.Series(items)).hash() % _BITS).to_series().to_numpy()
        bits, first = np.unique(pairs[known].astype(np.int64), return_index=True)
        if self._pairs > _BITS // 8:
            self._counted[:], self._pairs = 0, 0
        masks = (1 << (bits & 7)).astype(np.uint8)
        new = known[first[self._counted[bits >> 3] & masks == 0]]
        np.bitwise_or.at(self._counted, bits >> 3, masks)
        self._pairs += len(new)
        times = events["timestamp"].dt.epoch("us").to_numpy()[new] / 1e6
        clock = times.max(initial=self._clock)
        self._counts *= np.exp((self._clock - clock) / _MEMORY_SECONDS)
        np.add.at(self._counts, items[new], np.exp((times - clock) / _MEMORY_SECONDS))
        self._clock = clock

    def _scores(self, model: Trending) -> Floats:
        """The rise that training saw, plus the rise since over each product's usual share of attention."""
        counts, added = self._counts.round(1), (0, len(self._counts) - model.n_items)
        share = np.pad(model.state["recent"] + model.state["usual"], added) + 0.1
        busy = np.flatnonzero(counts >= model.config.min_people)
        now = surprise(counts[busy], share[busy] * (counts.sum() / share.sum()), model.config.min_people)
        scores = np.pad(model.state["scores"], added, constant_values=-np.inf).astype(np.float32)
        scores[busy] = np.where(np.isfinite(now), now + scores[busy].clip(0), scores[busy])
        return scores
