"""The shape of a shop's data: what decides which models can work on it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from endcap.arrays import Array
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, PURCHASE, RATING
from endcap.data.long_arrays import counts_of
from endcap.display import Block, Displayed, Table
from endcap.kernels.rows import last_of_each


@dataclass(frozen=True, repr=False)
class Profile(Displayed):
    """Shares run from 0 to 1. A person is a customer, a visitor or one guest."""

    events: dict[str, int]  # by kind
    customers: int
    visitors: int
    guests: int
    items: int  # with events
    offered: int
    orders: int | None  # none where the data has no orders or visits
    sparsity: float  # the share of person-item pairs with no event
    events_per_person: dict[str, float]
    events_per_item: dict[str, float]
    top_1_percent_share: float  # of events, on the busiest 1% of items
    top_20_percent_share: float
    long_tail_share: float  # of items: the quietest, which together have a fifth of the events
    repeat_rate: float
    guest_share: float  # of events: those with no customer or visitor id
    first_timer_share: float  # of customers and visitors: those seen within one day (undated: once)
    ratings: dict[str, int]
    dates: tuple[str, str] | None  # the first and the last day

    def blocks(self) -> list[Block]:
        return [self.table()]

    def table(self) -> Table:
        rows = {
            "Events": _counts(self.events),
            "Dates": " to ".join(self.dates) if self.dates else "none",
            "People": _counts(
                {"customers": self.customers, "visitors": self.visitors, "guests": self.guests}
            ),
            "Orders or visits": self.orders and f"{self.orders:,}",
            "Products with events": f"{self.items:,}",
            "Sparsity": f"{self.sparsity:.2%} of person-product pairs have no event",
            "Events a person": _spread_in_words(self.events_per_person),
            "Events a product": _spread_in_words(self.events_per_item),
            "Bestsellers": f"the top 1% of products have {self.top_1_percent_share:.0%} of events, "
            f"the top 20% have {self.top_20_percent_share:.0%}",
            "Long tail": f"{self.long_tail_share:.0%} of products share the last fifth of events",
            "Repeat rate": f"{self.repeat_rate:.0%}",
            "Guests": f"{self.guest_share:.0%} of events",
            "First-timers": f"{self.first_timer_share:.0%} of customers and visitors",
            "Ratings": _counts(self.ratings),
        }
        return Table("Profile", ["", ""], [(name, value) for name, value in rows.items() if value])


def _counts(of: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in of.items())


def _spread_in_words(of: Mapping[str, float]) -> str:
    words = "median {median:,.0f}, mean {mean:,.1f}, top tenth from {p90:,.0f}, most {max:,.0f}"
    return words.format_map(of) if of else ""


def profile(data: Dataset) -> Profile:
    events = data.histories
    known = len(data.users) + len(data.visitors)
    lengths = events.lengths
    by_item = np.sort(counts_of(events.items, data.n_items))[::-1]
    by_item = by_item[by_item > 0]
    running = np.append(0, by_item.cumsum()) / max(data.n_events, 1)
    everything = np.ones(data.n_events, np.bool_)
    pairs = np.count_nonzero(last_of_each(events.offsets, events.items, everything))
    by_kind = counts_of(events.kinds, 256)
    stars, counts = np.unique(events.values[events.kinds == RATING].round(1), return_counts=True)
    ordered = events.kinds == PURCHASE if by_kind[PURCHASE] else everything
    return Profile(
        events={
            name: int(by_kind[code]) for name, code in data.settings.kind_codes().items() if by_kind[code]
        },
        customers=int(np.count_nonzero(lengths[: len(data.users)])),
        visitors=int(np.count_nonzero(lengths[len(data.users) : known])),
        guests=int(np.count_nonzero(lengths[known:])),
        items=len(by_item),
        offered=int(data.offered.sum()),
        orders=int(np.count_nonzero(np.bincount(events.baskets[ordered]))) if data.has_orders else None,
        sparsity=1 - int(pairs) / max(int(np.count_nonzero(lengths)) * len(by_item), 1),
        events_per_person=_spread(lengths[lengths > 0]),
        events_per_item=_spread(by_item),
        top_1_percent_share=float(running[-(-len(by_item) // 100)]),
        top_20_percent_share=float(running[-(-len(by_item) // 5)]),
        long_tail_share=float(np.count_nonzero(running[:-1] >= 0.8) / max(len(by_item), 1)),
        repeat_rate=float(data.repeat_rate),
        guest_share=float(lengths[known:].sum() / max(data.n_events, 1)),
        first_timer_share=_first_timers(data, known),
        ratings={f"{value:g}": int(count) for value, count in zip(stars, counts, strict=True)},
        dates=(_day(events.times.min()), _day(data.end)) if data.has_time and data.n_events else None,
    )


def _day(seconds: float) -> str:
    return str(np.datetime64(int(seconds // DAY), "D"))


def _spread(counts: Array) -> dict[str, float]:
    if not len(counts):
        return {}
    median, high, most = np.quantile(counts, [0.5, 0.9, 1]).tolist()
    return {"mean": float(counts.mean()), "median": median, "p90": high, "max": most}


def _first_timers(data: Dataset, known: int) -> float:
    events = data.histories.between(0, known)
    active = events.lengths > 0
    if not active.any():
        return 0.0
    first, last = events.offsets[:-1][active], events.offsets[1:][active] - 1
    if data.has_time:
        once = events.times[last] - events.times[first] < DAY
    elif data.has_orders:
        once = np.maximum.reduceat(events.baskets, first) == np.minimum.reduceat(events.baskets, first)
    else:
        once = first == last
    return float(once.mean())
