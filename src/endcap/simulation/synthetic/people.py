"""The synthetic shop's customers, and the tastes behind what they choose."""

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.simulation.synthetic.products import Products, numbered
from endcap.simulation.synthetic.vocabulary import COLOURS, DEVICES, REGIONS, SEGMENTS, TIERS

_FIRST_TIMERS = 0.45
_SEGMENT_PULL = 14  # how much likelier a segment is to shop in its own categories
_FAVOURITE_KINDS = 2
_FAVOURITE_SHARE = 0.3
# How often the choice within a kind goes by brand, by colour, by price tier, or by appeal alone.
_LOYALTIES = (0.45, 0.25, 0.15, 0.15)


class Urns:
    """One urn a group, in which each member holds tickets. A draw takes constant time."""

    def __init__(self, groups: Array, tickets: Array, count: int) -> None:
        order = np.argsort(groups, kind="stable")
        self.sizes = np.bincount(groups, tickets, count).astype(np.int64)
        self._starts = self.sizes.cumsum() - self.sizes
        self._members = np.repeat(order, tickets[order]).astype(np.int32)

    def draw(self, urns: Array, rng: np.random.Generator) -> Array:
        return self._members[self._starts[urns] + (rng.random(len(urns)) * self.sizes[urns]).astype(np.int64)]


class SyntheticPeople:
    """Customers, then guests. A person chooses a kind of product, then one of that kind."""

    def __init__(self, customers: int, guests: int, products: Products, rng: np.random.Generator) -> None:
        count, kinds = customers + guests, len(products.kinds)
        self._products = products
        self.segment = rng.integers(len(SEGMENTS), size=count)
        self.first_timer = rng.random(count) < _FIRST_TIMERS
        self.first_timer[0] = False  # someone has to make the later visits
        self.activity = rng.lognormal(0, 0.9, count)
        self.region = rng.integers(len(REGIONS), size=count)
        age = (np.array([each.usual_age for each in SEGMENTS])[self.segment] + rng.normal(0, 7, count)).clip(
            18, 90
        )
        self.device = np.where(
            rng.random(count) < 1.1 - age / 80, 0, rng.integers(1, len(DEVICES), size=count)
        )

        liked = np.array([[kind.category in each.likes for kind in products.kinds] for each in SEGMENTS])
        self._pull = np.where(liked, _SEGMENT_PULL, 1) * np.where(products.cycle > 0, 3, 2)
        self._kinds = Urns(np.repeat(np.arange(len(SEGMENTS)), kinds), self._pull.ravel(), len(SEGMENTS))
        self._favourites = np.stack([self._usual_kind(self.segment, rng) for _ in range(_FAVOURITE_KINDS)], 1)

        # A shelf is the products of one kind that share a brand, a colour or a tier; the last holds them all.
        brand = rng.integers(products.n_brands, size=count)
        first_colour, first_tier = products.n_brands, products.n_brands + len(COLOURS)
        self._shelves_a_kind = first_tier + len(TIERS) + 1
        colour = rng.integers(len(COLOURS), size=count)
        anything = np.full(count, self._shelves_a_kind - 1)
        self._wanted = np.stack([brand, first_colour + colour, first_tier + brand % len(TIERS), anything], 1)
        whole = np.full(len(products), self._shelves_a_kind - 1)
        traits = [products.brand, first_colour + products.colour, first_tier + products.tier, whole]
        self._shelved = products.kind * self._shelves_a_kind + np.stack(traits)
        tickets = np.tile(products.appeal, len(traits))
        self._shelves = Urns(self._shelved.ravel(), tickets, kinds * self._shelves_a_kind)

        self.frame = pl.DataFrame(
            {
                "user_id": numbered("C", customers),
                "age": age[:customers].astype(np.int64),
                "region": pl.Series(REGIONS).gather(self.region[:customers]),
                "household_size": 1 + rng.binomial(4, np.where(abs(age - 42) < 12, 0.5, 0.2))[:customers],
            }
        )

    def __len__(self) -> int:
        return len(self.segment)

    def choose_kind(self, people: Array, times: Array, rng: np.random.Generator) -> Array:
        """What is out of season is usually put back for another choice."""
        kinds = self._any_kind(people, rng)
        again = np.arange(len(people))
        for _ in range(3):
            again = again[rng.random(len(again)) > self._products.in_season(kinds[again], times[again])]
            kinds[again] = self._any_kind(people[again], rng)
        return kinds

    def choose_item(self, people: Array, kinds: Array, times: Array, rng: np.random.Generator) -> Array:
        loyalty = np.searchsorted(np.cumsum(_LOYALTIES[:-1]), rng.random(len(people)))
        items = self._shelves.draw(self._shelf(people, kinds, loyalty), rng) % len(self._products)
        early = np.flatnonzero(self._products.created[items] >= times)
        others = self._shelves.draw(self._shelved[-1, items[early]], rng) % len(self._products)
        items[early] = np.where(self._products.created[others] < times[early], others, kinds[early])
        return items

    def chance(self, people: Array, items: Array) -> Array:
        """That a free choice falls on the item, seasons and launch dates aside. The arguments broadcast."""
        kinds, segments = self._products.kind[items], self.segment[people]
        usual = self._pull[segments, kinds] / self._kinds.sizes[segments]
        favourite = (self._favourites[people] == kinds[..., None]).mean(axis=-1)
        within = np.zeros(usual.shape)
        for loyalty, share in enumerate(_LOYALTIES):
            shelf = self._shelf(people, kinds, loyalty)
            on_it = (shelf == self._shelved[loyalty, items]) | (shelf == self._shelved[-1, items])
            within += share * on_it * self._products.appeal[items] / self._shelves.sizes[shelf]
        return ((1 - _FAVOURITE_SHARE) * usual + _FAVOURITE_SHARE * favourite) * within

    def _usual_kind(self, segments: Array, rng: np.random.Generator) -> Array:
        return self._kinds.draw(segments, rng) % len(self._products.kinds)

    def _any_kind(self, people: Array, rng: np.random.Generator) -> Array:
        favourite = self._favourites[people, rng.integers(_FAVOURITE_KINDS, size=len(people))]
        usual = self._usual_kind(self.segment[people], rng)
        return np.where(rng.random(len(people)) < _FAVOURITE_SHARE, favourite, usual)

    def _shelf(self, people: Array, kinds: Array, loyalty: Array | int) -> Array:
        first = kinds * self._shelves_a_kind
        shelf = first + self._wanted[people, loyalty]
        return np.where(self._shelves.sizes[shelf] > 0, shelf, first + self._shelves_a_kind - 1)
