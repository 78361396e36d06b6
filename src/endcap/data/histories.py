"""What people did, one row a person, oldest first."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from math import log
from typing import Any

import numpy as np

from endcap.arrays import Array, Codes, Floats, Indices, Mask, Offsets, Times
from endcap.data.events import CART, CART_REMOVE, DAY, PURCHASE, RATING, RETURN, VIEW, DataSettings
from endcap.data.ragged import Ragged, Weighted
from endcap.kernels.histories import Columns
from endcap.kernels.requests import refusals
from endcap.kernels.rows import last_of_each, sum_decayed, uncancelled_share

_USUAL_DWELL_SECONDS = 30.0
_EVENTS_AT_ONCE = 2**15
_WHOLE_LINE = np.float32(1e6)  # a removal with no quantity takes all of them


def decay_rate(half_life_days: float | None) -> float:
    """Per second; 0 for no decay."""
    return log(2) / (half_life_days * DAY) if half_life_days else 0.0


@dataclass(frozen=True, eq=False)
class Histories(Ragged):
    times: Times  # all equal where the data has no dates
    kinds: Codes
    values: Floats  # the quantity bought or returned, the rating, or a view's dwell seconds; else NaN
    baskets: Indices  # the order or visit; one basket belongs to one person
    weights: Floats  # interest shown, before decay; 0 for a return, a low rating or a cancelled purchase

    @property
    def arrays(self) -> Columns:
        return self.offsets, self.items, self.times, self.kinds, self.values, self.baskets, self.weights

    @staticmethod
    @lru_cache(64)
    def of_nobody(rows: int) -> "Histories":
        """Empty rows."""
        types: tuple[Any, ...] = np.int32, np.float64, np.uint8, np.float32, np.int32, np.float32
        return Histories(np.zeros(rows + 1, np.int64), *(np.empty(0, each) for each in types))

    def pick(self, offsets: Offsets, entries: Array | slice) -> "Histories":
        """As any rows do it, spelled out since every request comes here."""
        return Histories(
            offsets,
            self.items[entries],
            self.times[entries],
            self.kinds[entries],
            self.values[entries],
            self.baskets[entries],
            self.weights[entries],
        )

    def interests(self, now: float, half_life_days: float | None) -> Weighted:
        """Each person's distinct items, with their events' weights decayed and summed."""
        rate = decay_rate(half_life_days)
        return Weighted(*sum_decayed(self.offsets, self.items, self.weights, self.times, now, rate))

    def totals(self, n_items: int) -> Array:
        """Each item's summed weights, with no decay."""
        sums = np.zeros(n_items)
        for events, _ in self.blocks():
            np.add.at(sums, events.items, events.weights.astype(float))
        return sums

    def blocks(self) -> Iterator[tuple["Histories", slice]]:
        """Whole people's events and where they lie, few enough that arrays as long as them stay in cache."""
        offsets = self.offsets
        starts = np.unique(np.searchsorted(offsets, np.arange(0, max(len(self.items), 1), _EVENTS_AT_ONCE)))
        for start, stop in pairwise([*starts.tolist(), len(self)]):
            yield self.between(start, stop), slice(offsets[start], offsets[stop])

    def still_in_cart(self) -> Mask | None:
        """Mark every event but the cart removals and the cart events that they undo. None if there are none."""
        if CART_REMOVE not in self.kinds.tobytes():
            return None
        is_removal = self.kinds == CART_REMOVE
        amounts = np.where(is_removal & ~(self.values > 0), _WHOLE_LINE, self.values)
        return ~is_removal & (
            uncancelled_share(self.offsets, self.items, self.kinds, amounts, CART, CART_REMOVE) > 0
        )

    @cached_property
    def ratings(self) -> Weighted:
        """Each person's latest rating of each item."""
        latest = last_of_each(self.offsets, self.items, (self.kinds == RATING) & ~np.isnan(self.values))
        return Weighted(self.offsets, self.items, self.values).where(latest)

    @property
    def refused(self) -> Ragged:
        """What each person dismissed, or sent back or rated low and has not bought since."""
        if np.count_nonzero(self.weights) == len(self.weights):  # only an event of no weight can be a refusal
            return Ragged.empty(len(self))
        return Ragged(*refusals(self.offsets, self.items, self.kinds, self.values, self.weights))


class Weigher:
    """Gives events their weights, the same way for an export and for a live visit."""

    def __init__(self, settings: DataSettings) -> None:
        self._liked = settings.liked_rating or 0.0
        self._by_kind = np.zeros(256, np.float32)
        codes = settings.kind_codes()
        for name, weight in settings.weights.items():
            self._by_kind[codes[name]] = weight

    def __call__(self, events: Histories, first_guest: int | None = None) -> Histories:
        """Return the events with their weights. The rows from `first_guest` on are guests, who have no id."""
        kinds, values = events.kinds, events.values
        weights = self._by_kind.take(kinds)
        present = np.bincount(kinds, minlength=RETURN + 1).tolist()
        if present[VIEW] and np.count_nonzero(timed := (kinds == VIEW) & (values >= 0)):
            weights[timed] *= np.sqrt(values[timed] / _USUAL_DWELL_SECONDS).clip(0.25, 3)
        if present[RATING]:
            rated = kinds == RATING
            stands = last_of_each(events.offsets, events.items, rated & ~np.isnan(values)) & (
                values >= self._liked
            )
            weights[rated & ~stands] = 0
        if present[RETURN]:
            kept = uncancelled_share(events.offsets, events.items, kinds, values, PURCHASE, RETURN)
            if first_guest is not None:
                _cancel_guest_sales(
                    events.between(first_guest, len(events)), kept[events.offsets[first_guest] :]
                )
            weights *= kept
        return Histories(events.offsets, events.items, events.times, kinds, values, events.baskets, weights)


def _cancel_guest_sales(guests: Histories, kept: Floats) -> None:
    """A guest's refund may have a slip number of its own. It undoes the latest sales to guests, in `kept`."""
    is_sale, is_return = guests.kinds == PURCHASE, guests.kinds == RETURN
    is_stray = is_return & ~guests.found_in(guests.where(is_sale))
    if not is_stray.any():
        return
    rows = np.flatnonzero(is_stray | (is_sale & (kept > 0) & np.isin(guests.items, guests.items[is_stray])))
    rows = rows[np.lexsort((is_return[rows], guests.times[rows]))]
    units = np.where(guests.values[rows] > 0, guests.values[rows], np.float32(1)) * kept[rows]
    all_as_one = np.array([0, len(rows)])
    kept[rows] *= uncancelled_share(
        all_as_one, guests.items[rows], guests.kinds[rows], units, PURCHASE, RETURN
    )
