"""Train-test splits: the ways to hide events from a model, and `Splitter`, which picks and repeats one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Mask
from endcap.data.attributes import ItemAttributes
from endcap.data.availability import Status
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, PURCHASE, RATING
from endcap.errors import ConfigError, DataError, did_you_mean

_USUAL_DAYS = 14.0
_WINDOW_DAYS = (_USUAL_DAYS, 28.0, 56.0)  # the shortest that holds enough shoppers is taken
_FEWEST_SHOPPERS = 100
_USUAL_SHARE = 1 / 8  # of a log's days, visits or products: the most that a default split hides
_ENOUGH_VISITS = 15_000  # to hide; with more, the model would be needlessly out of date
_STRAY_DATES = 0.001  # the share of events whose early dates may be mistakes, and do not lengthen a log
_ORDER_SAMPLE_EVENTS = 2_000_000
# Order matters where steps recur this much more often than in shuffled histories, beyond a few by chance.
_RECURRENCE_RATIO, _RECURRENCE_BY_CHANCE = 1.15, 10


class Split(NamedTuple):
    """Two parts of one dataset, under the same ids."""

    train: Dataset
    test: Dataset


def by_time(data: Dataset, days: float) -> Split:
    """Hide the last days. It is the only split in which no model sees anybody's future."""
    _require(0 < days < np.inf, f"The test needs more than 0 days, not {days}.")
    if not data.has_time:
        raise DataError("These events have no dates, so they cannot be split by time. Use the split 'last'.")
    cut = data.end - days * DAY
    later = data.histories.times > cut
    if later.all():
        raise DataError(
            f"Every event falls in the last {days:g} days, leaving none to learn from. Test on fewer days."
        )
    return Split(data.before(cut), data.select(later))


def last_of_each(data: Dataset, n: int = 1, *, whole_orders: bool = False) -> Split:
    """Hide the last n purchases (or orders) of everyone who has more than n, and whatever followed them.

    Ratings stand in for purchases where there are none, and failing those any sign of interest.
    """
    _require(n >= 1, f"The test needs at least 1 purchase of each customer, not {n}.")
    return _undated(data, _last_events(data, n, whole_orders))


def share_of_each(data: Dataset, share: float = 0.2, seed: int = 0) -> Split:
    """Hide a random share of each person's distinct items: at least one, and never all."""
    return next(_shares_of_each(data, share, seed))


def share_of_visits(data: Dataset, share: float = 0.2, seed: int = 0) -> Split:
    """Hide every event of a random share of the people, which in a log with no ids are its visits."""
    return next(_shares_of_visits(data, share, seed))


def k_fold(data: Dataset, k: int = 5, seed: int = 0) -> list[Split]:
    """Return k splits of equal size, such that every pair of person and item is tested in exactly one."""
    people, pair_of_event = _pairs(data)
    _require(2 <= k <= len(people), f"The number of folds must be from 2 to {len(people):,} here, not {k}.")
    fold = (np.random.default_rng(seed).permutation(len(people)) % k)[pair_of_event]
    return [_undated(data, fold == each) for each in range(k)]


def hide_items(data: Dataset, share: float = 0.1, seed: int = 0) -> Split:
    """Hide every event of a random share of the products. They stay on offer, as new products do."""
    _require_share(share)
    seen = np.bincount(data.histories.items, minlength=data.n_items) > 0
    products = np.flatnonzero(seen & (data.status != Status.NOT_A_PRODUCT))
    hidden = np.zeros(data.n_items, np.bool_)
    hidden[np.random.default_rng(seed).permutation(products)[: max(1, round(len(products) * share))]] = True
    train, test = _undated(data, hidden[data.histories.items])
    frame = train.catalogue.frame
    if not np.isnan(data.prices).all():
        prices = np.where(hidden, data.prices, train.prices)
        frame = frame.with_columns(price=pl.Series(prices, nan_to_null=True).cast(pl.Float64))
    return Split(replace(_offering(train, hidden), catalogue=ItemAttributes(frame)), test)


@dataclass(frozen=True)
class Splitter:
    """One of the splits above with its amount. Training and every backtest get their splits from here."""

    method: Literal["days", "last", "share", "visits", "new-items"]
    amount: float  # days, a count or a share, by the method
    whole_orders: bool = False  # "last" counts orders, and not products
    latest: bool = False  # "visits" hides those that the log ends with, and not a random draw

    @staticmethod
    def parse(text: str) -> "Splitter":
        """Read a split as a user names it, such as "last" or "time:28"."""
        name, _, amount = text.partition(":")
        if name not in _NAMED:
            hint = did_you_mean(name, _NAMED) or f" The splits are: {', '.join(_NAMED)}."
            raise ConfigError(f"There is no split {name!r}.{hint}")
        usual = _NAMED[name]
        number = int if usual.method == "last" else float
        try:
            return replace(usual, amount=number(amount or usual.amount))
        except ValueError:
            raise ConfigError(
                f"The split {text!r} needs a number like that in {name}:{usual.amount:g}."
            ) from None

    @staticmethod
    def suited_to(data: Dataset) -> "Splitter":
        """Choose by what the data has: dates, visits, orders, sequences, or only sets."""
        events = data.histories
        span = (data.end - np.quantile(events.times, _STRAY_DATES)) / DAY if data.n_events else 0.0
        # People rate in one sitting, so a later fortnight holds few who were there before.
        mostly_ratings = np.count_nonzero(events.kinds == RATING) * 2 > data.n_events
        if data.has_time and span >= 1 and not mostly_ratings:
            return Splitter("days", float(min(_window_days(data), span * _USUAL_SHARE)))
        if not len(data.users) and not len(data.visitors):
            # Logs grow at the end, so even without dates the last visits are most like the coming ones.
            share = min(_USUAL_SHARE, _ENOUGH_VISITS / max(data.n_people, 1))
            return Splitter("visits", share, latest=True)
        # The lines of an order are chosen at once, and an export's order of them means nothing.
        if data.has_orders and _people_order_again(data):
            return Splitter("last", 1, whole_orders=True)
        return Splitter("last", 1) if _order_matters(data) else Splitter("share", _USUAL_SHARE)

    @property
    def is_random(self) -> bool:
        """Whether what is hidden is drawn by chance, and is not the latest."""
        return self.method not in ("days", "last") and not self.latest

    @property
    def pace(self) -> float:
        """What scales every span of days: 1, or less for a log too short to hide a whole fortnight of."""
        return min(self.amount / _USUAL_DAYS, 1.0) if self.method == "days" else 1.0

    def describe(self) -> str:
        """Say what is hidden, as in "the last 14 days"."""
        share = f"{self.amount * 100:.3g}%"
        match self.method:
            case "days" if self.amount >= 1:
                return f"the {_last(self.amount, 'day')}"
            case "days":
                return f"the {_last(self.amount * 24, 'hour')}"
            case "last":
                return f"each customer's {_last(self.amount, 'order' if self.whole_orders else 'product')}"
            case "share":
                return f"{share} of each customer's products, drawn at random"
            case "visits" if self.latest:
                return f"the last {share} of the visits"
            case "visits":
                return f"{share} of the visits, drawn at random"
            case "new-items":
                return f"every event of {share} of the products, drawn at random"

    def split(self, data: Dataset, seed: int = 0) -> Split:
        """Return the latest split. Its test is empty where the data has nothing to hide."""
        if self.method == "days":
            return by_time(data, self.amount)
        if self.method == "last":
            return last_of_each(data, int(self.amount), whole_orders=self.whole_orders)
        if self.latest:
            return _last_visits(data, self.amount)
        return next(self._random_splits(data, seed))

    def windows(self, data: Dataset, seed: int = 0, overlapping: bool = False) -> Iterator[Split]:
        """Yield `split` and then others that hide different events, the latest first. No test is empty.

        `overlapping` dated windows share half their days.
        """
        if self.method == "days":
            splits = self._dated_splits(data, overlapping)
        elif self.method == "last" or self.latest:
            splits = self._earlier_and_earlier(data)
        else:
            splits = self._random_splits(data, seed)
        return (split for split in splits if split.test.n_events)

    def _dated_splits(self, data: Dataset, overlapping: bool) -> Iterator[Split]:
        seconds = self.amount * DAY
        while data.histories.times.min(initial=np.inf) <= data.end - seconds:
            yield (split := by_time(data, self.amount))
            if not split.test.n_events:  # the shop was shut, or its dates are coarser than a window
                data = data.before(data.histories.times.max())
            else:
                data = data.before(data.end - seconds / 2) if overlapping else split.train

    def _earlier_and_earlier(self, data: Dataset) -> Iterator[Split]:
        while (split := self.split(data)).test.n_events:
            yield split
            data = split.train

    def _random_splits(self, data: Dataset, seed: int) -> Iterator[Split]:
        if self.method == "share":
            return _shares_of_each(data, self.amount, seed)
        if self.method == "visits":
            return _shares_of_visits(data, self.amount, seed)
        return (hide_items(data, self.amount, each) for each in count(seed))


_NAMED = {
    "time": Splitter("days", _USUAL_DAYS),
    "last": Splitter("last", 1),
    "last-order": Splitter("last", 1, whole_orders=True),
    "share": Splitter("share", 0.2),
    "visits": Splitter("visits", 0.2),
    "new-items": Splitter("new-items", 0.1),
}


def _last(amount: float, noun: str) -> str:
    return f"last {noun}" if amount == 1 else f"last {round(amount, 2):g} {noun}s"


def _window_days(data: Dataset) -> float:
    """A fortnight, or longer where a fortnight has too few shoppers to tell models apart."""
    events = data.histories
    latest_events = events.offsets[1:][events.lengths > 0] - 1
    days_away = (data.end - events.times[latest_events]) / DAY
    for days in _WINDOW_DAYS:
        if np.count_nonzero(days_away < days) >= _FEWEST_SHOPPERS:
            return days
    return _WINDOW_DAYS[-1]


def _people_order_again(data: Dataset) -> bool:
    """Whether over a quarter of the events lie outside their person's first order."""
    events = data.histories
    first_orders = events.baskets[events.offsets[events.rows]]
    return int(np.count_nonzero(events.baskets != first_orders)) * 4 > data.n_events


def _order_matters(data: Dataset) -> bool:
    """Whether the same steps from item to item recur more often than they would in shuffled histories."""
    events = data.histories
    events = events.between(0, int(np.searchsorted(events.offsets[:-1], _ORDER_SAMPLE_EVENTS)))
    rows = events.rows
    same_person = rows[1:] == rows[:-1]

    def recurring_steps(items: Array) -> int:
        steps = (items[:-1].astype(np.int64) * data.n_items + items[1:])[same_person]
        return len(steps) - len(np.unique(steps))

    shuffled = events.items[np.argsort(rows + np.random.default_rng(0).random(len(rows)))]
    by_chance = _RECURRENCE_RATIO * recurring_steps(shuffled) + _RECURRENCE_BY_CHANCE
    return recurring_steps(events.items) > by_chance


def _last_events(data: Dataset, n: int, whole_orders: bool) -> Mask:
    events = data.histories
    outcomes = (events.kinds == PURCHASE) & (events.weights > 0)
    if not outcomes.any():
        outcomes = events.kinds == RATING if data.has_ratings else events.weights > 0
    starts = np.flatnonzero(outcomes)
    if whole_orders:
        starts = np.sort(starts[np.unique(events.baskets[starts], return_index=True)[1]])
    ends = np.searchsorted(starts, events.offsets)
    tested = np.diff(ends) > n
    first_hidden = events.offsets[1:].copy()
    first_hidden[tested] = starts[ends[1:][tested] - n]
    return np.arange(data.n_events) >= first_hidden[events.rows]


def _shares_of_each(data: Dataset, share: float, seed: int) -> Iterator[Split]:
    """Each person's items are shuffled once, and each split hides the next run of them."""
    _require_share(share)
    people, pair_of_event = _pairs(data)
    counts = np.bincount(people, minlength=data.n_people)
    order = np.argsort(people + np.random.default_rng(seed).random(len(people)))
    place = np.empty(len(people), np.int64)
    place[order] = np.arange(len(people)) - (counts.cumsum() - counts)[people]
    run = np.minimum(np.rint(counts * share).clip(min=1), counts - 1)[people]
    for turn in range(int(1 / share)):
        hidden = (place - turn * run) % counts[people] < run
        yield _undated(data, hidden[pair_of_event])


def _last_visits(data: Dataset, share: float) -> Split:
    """Visits are numbered in the order of the log. Those that an earlier split emptied do not count."""
    visits = np.flatnonzero(data.histories.lengths)
    hidden = np.zeros(data.n_people, np.bool_)
    hidden[visits[len(visits) - int(len(visits) * share) :]] = True
    return _undated(data, hidden.repeat(data.histories.lengths))


def _shares_of_visits(data: Dataset, share: float, seed: int) -> Iterator[Split]:
    _require_share(share)
    turns = np.random.default_rng(seed).random(data.n_people) // share
    for turn in range(int(1 / share)):
        yield _undated(data, (turns == turn)[data.histories.rows])


def _pairs(data: Dataset) -> tuple[Indices, Array]:
    """The person of each distinct (person, item), and each event's pair.

    A pair falls on one side whole: else a view, or an earlier rating, would give the answer away.
    """
    events = data.histories
    pairs, pair_of_event = np.unique(events.rows * np.int64(data.n_items) + events.items, return_inverse=True)
    return (pairs // max(data.n_items, 1)).astype(np.int32), pair_of_event


def _undated(data: Dataset, hidden: Mask) -> Split:
    # These tests are spread over the whole history, when products since retired were still on sale.
    train = data.past(~hidden)
    return Split(_offering(train, train.status == Status.RETIRED), data.select(hidden))


def _offering(data: Dataset, items: Mask) -> Dataset:
    return replace(data, status=np.where(items, Status.OFFERED, data.status).astype(np.uint8), products=None)


def _require_share(share: float) -> None:
    _require(0 < share < 1, f"A share lies between 0 and 1, such as 0.2; {share} does not.")


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise ConfigError(message)
