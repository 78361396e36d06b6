"""Ways to hide some events from training, to test on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Mask
from endcap.data.attributes import Catalogue
from endcap.data.availability import Status
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, PURCHASE, RATING
from endcap.errors import ConfigError, DataError


class Split(NamedTuple):
    """Two parts of one dataset, under the same ids."""

    train: Dataset
    test: Dataset


def by_time(data: Dataset, days: float) -> Split:
    """The last days are the test: the only split in which no model sees anybody's future."""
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
    """The last n purchases (or orders) of everyone who has more than n, and whatever followed them.

    Ratings stand in for purchases where there are none, and failing those any sign of interest.
    """
    _require(n >= 1, f"The test needs at least 1 purchase of each customer, not {n}.")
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
    return _undated(data, np.arange(data.n_events) >= first_hidden[events.rows])


def share_of_each(data: Dataset, share: float = 0.2, seed: int = 0) -> Split:
    """A random share of each person's distinct items: at least one, and never all."""
    _require_share(share)
    people, pair_of_event = _pairs(data)
    counts = np.bincount(people, minlength=data.n_people)
    order = np.argsort(people + np.random.default_rng(seed).random(len(people)))
    place = np.empty(len(people), np.int64)
    place[order] = np.arange(len(people)) - (counts.cumsum() - counts)[people]
    hidden = np.minimum(np.rint(counts * share).clip(min=1), counts - 1)
    return _undated(data, (place < hidden[people])[pair_of_event])


def k_fold(data: Dataset, k: int = 5, seed: int = 0) -> list[Split]:
    """Every pair of person and item is tested in exactly one of k splits of equal size."""
    people, pair_of_event = _pairs(data)
    _require(2 <= k <= len(people), f"The number of folds must be from 2 to {len(people):,} here, not {k}.")
    fold = (np.random.default_rng(seed).permutation(len(people)) % k)[pair_of_event]
    return [_undated(data, fold == each) for each in range(k)]


def hide_items(data: Dataset, share: float = 0.1, seed: int = 0) -> Split:
    """A random share of the products loses all its events. They stay on offer, as new products do."""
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
    return Split(replace(_offering(train, hidden), catalogue=Catalogue(frame)), test)


def _pairs(data: Dataset) -> tuple[Indices, Array]:
    """The person of each distinct (person, item), and each event's pair.

    A pair falls on one side whole: else a view, or an earlier rating, would give the answer away.
    """
    events = data.histories
    pairs, pair_of_event = np.unique(events.rows * np.int64(data.n_items) + events.items, return_inverse=True)
    return (pairs // data.n_items).astype(np.int32), pair_of_event


def _undated(data: Dataset, hidden: Mask) -> Split:
    # These tests are spread over the whole history, when products since retired were still on sale.
    train = data.past(~hidden)
    return Split(_offering(train, train.status == Status.RETIRED), data.select(hidden))


def _offering(data: Dataset, items: Mask) -> Dataset:
    return replace(data, status=np.where(items, Status.OFFERED, data.status).astype(np.uint8))


def _require_share(share: float) -> None:
    _require(0 < share < 1, f"A share lies between 0 and 1, such as 0.2; {share} does not.")


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise ConfigError(message)
