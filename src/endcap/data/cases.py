"""Backtest cases: the requests that hidden events imply, each with its right answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.events import CLICK, DAY, PURCHASE, VIEW
from endcap.data.histories import Histories
from endcap.data.queries import Queries
from endcap.data.ragged import Ragged
from endcap.data.searches import answered_searches
from endcap.data.splits import Split
from endcap.kernels.rows import group_order, last_of_each

_LARGEST_ORDER = 50  # beyond it an order is a restock, and says little of what goes with what
_LARGEST_CART = 3
_LONGEST_VISIT = 50
_VIEWS_COMPARED = 3  # after a product's page, these count as its alternatives
_EVENTS_A_PERSON = 10_000  # over all their cases, each of which holds their whole history
_USUAL_DEMAND_DAYS = 56  # a product has risen if it then outsold these days
_RISE_DEVIATIONS = 2
_FEWEST_SEARCHES = 20
_FEW_CASES = 600  # however many answers each holds, it is one shopper's

Rng = np.random.Generator


@dataclass(frozen=True, eq=False)
class Cases:
    """One row a request."""

    queries: Queries
    truth: Ragged  # distinct items; never empty
    people: Indices  # whose events made the case, also where the request is anonymous; -1 for nobody's
    skipped_people: int = 0  # in the whole split, those whose hidden events, if any, make no case

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Array) -> "Cases":
        rows = rows.astype(np.int32)
        return replace(
            self, queries=self.queries.take(rows), truth=self.truth.take(rows), people=self.people[rows]
        )

    def wanting(self, items: Mask) -> tuple[Array, "Cases"]:
        """Return the rows that chose any of these items, and their cases with only those as right answers."""
        truth = self.truth.where(items[self.truth.items])
        rows = np.flatnonzero(truth.lengths)
        return rows, replace(self, truth=truth).take(rows)

    @property
    def first_timers(self) -> Mask:
        """Cases in which nothing is known of the person."""
        return self.queries.history.lengths == 0


@dataclass(frozen=True, eq=False)
class _Drafts:
    """Cases without their histories, so that sampling comes before the copying."""

    people: Indices
    truth: Ragged
    viewed: Ragged | None = None
    cart: Ragged | None = None
    first_events: Array | None = None  # where in the hidden events each case's visit starts
    texts: list[str] | None = None
    about_products: bool = False  # the request makes sense without its person


def cases(
    split: Split,
    placement: str,
    *,
    limit: int | None = None,
    answers: int | None = None,
    seed: int = 0,
    any_interest: bool = False,
    signed_in: bool = False,
    types: Indices | None = None,
) -> Cases:
    """Make the cases that test one kind of placement.

    Args:
        limit: The most cases, drawn at random.
        answers: Fewer cases than `limit` do, down to a few hundred, if they hold this many right answers.
        any_interest: Views and clicks are right answers too. Otherwise they are only where nothing was bought.
        signed_in: Requests about products, such as a cart, name their person, and only people with a history
            are asked. Otherwise those requests are anonymous.
        types: Each product's type, or -1. Without views, an alternative is a product of the same type.
    """
    rng = np.random.default_rng(seed)
    past, events = split.train.histories, split.test.histories
    wanted = events.weights > 0
    if not any_interest and (wanted & (events.kinds == PURCHASE)).any():
        wanted &= events.kinds == PURCHASE
    drafter = partial(_alternatives, types=types) if placement == "similar" else _DRAFTERS[placement]
    drafts = drafter(split, wanted, rng)
    usable, askers = drafts.truth.lengths > 0, drafts.people
    if drafts.about_products and signed_in:
        usable &= past.lengths[askers] > 0
    elif drafts.about_products:
        askers = np.full(len(askers), -1, np.int32)
    rows = np.flatnonzero(usable).astype(np.int32)
    skipped = _count_skipped(split, drafts.people[rows])
    rows = rows[_thinned(askers[rows], past)]
    if limit is not None and answers is not None and len(rows):
        limit = min(limit, max(_FEW_CASES, int(answers / drafts.truth.lengths[rows].mean())))
    if limit is not None and len(rows) > limit:
        rows = np.sort(rng.choice(rows, limit, replace=False))
    viewed = None if drafts.viewed is None else drafts.viewed.take(rows)
    cart = None if drafts.cart is None else drafts.cart.take(rows)
    queries = split.train.queries_for(askers[rows], viewed, cart)
    if drafts.texts is not None:
        queries = replace(queries, texts=[drafts.texts[row] for row in rows])
    if drafts.first_events is not None:
        queries = replace(queries, contexts=_contexts(split.test, drafts.first_events[rows]))
    return Cases(queries, _distinct(drafts.truth.take(rows)), drafts.people[rows], skipped)


def can_backtest(kind: str) -> bool:
    """Whether `cases` knows how to test this kind of placement."""
    return kind == "similar" or kind in _DRAFTERS


def _count_skipped(split: Split, tested: Indices) -> int:
    if (tested < 0).any():  # a case that is about everybody
        return 0
    untested = split.train.histories.lengths + split.test.histories.lengths > 0
    untested[tested] = False
    return int(np.count_nonzero(untested))


def _thinned(people: Indices, past: Histories) -> Mask:
    """Evenly spaced cases of a very busy account, which would otherwise take most of the memory and the say."""
    frame = pl.DataFrame({"person": people, "events": np.append(past.lengths, 0)[people]})
    stride = pl.len() * pl.col("events").first() // _EVENTS_A_PERSON + 1
    return frame.select((pl.int_range(pl.len()) % stride == 0).over("person")).to_series().to_numpy()


def _distinct(rows: Ragged) -> Ragged:
    return rows.where(last_of_each(rows.offsets, rows.items, np.ones(len(rows.items), np.bool_)))


def _spans(items: Indices, starts: Array, stops: Array, keep: Mask | None = None) -> Ragged:
    """One row for each `items[start:stop]`, with only the entries that `keep` allows."""
    offsets = np.append(0, np.cumsum(stops - starts))
    positions = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)
    rows = Ragged(offsets, items[positions])
    return rows if keep is None else rows.where(keep[positions])


def _one_each(items: Indices) -> Ragged:
    return Ragged(np.arange(len(items) + 1), items)


def _contexts(test: Dataset, events: Array) -> list[dict[str, object] | None]:
    """The hour, device and region that the request would have carried; a case with none has event -1."""
    known = test.contexts[events.clip(0)].to_dicts() if test.contexts.width else [{}] * len(events)
    times = test.histories.times[events].tolist() if test.has_time else [None] * len(events)
    return [
        row | {"time": time} if at >= 0 else None for row, time, at in zip(known, times, events, strict=True)
    ]


def _browsing(events: Histories) -> tuple[Array, Array]:
    """Start and stop of each run of views and clicks within one visit."""
    looks = (events.kinds == VIEW) | (events.kinds == CLICK)
    joined = looks[1:] & looks[:-1] & (events.baskets[1:] == events.baskets[:-1])
    starts = np.flatnonzero(looks & np.append(True, ~joined))
    lasts = np.flatnonzero(looks & np.append(~joined, True))
    return starts, lasts + 1


def _no_drafts() -> _Drafts:
    return _Drafts(np.empty(0, np.int32), Ragged.empty(0))


def _next_items(split: Split, wanted: Mask, rng: Rng, excluded: Mask | None = None) -> _Drafts:
    """What each person chooses next: as they arrive, and again part-way through a visit."""
    events = split.test.histories
    if not len(events.items):
        return _no_drafts()
    starts, stops = _browsing(events)
    stops = np.minimum(stops, starts + _LONGEST_VISIT)
    arrivals = np.flatnonzero(events.lengths)
    if wanted[starts].any():  # the next view is the aim, so every step of a visit is a case
        pauses = _spans(np.arange(len(wanted), dtype=np.int32), starts + 1, stops)
        starts, pause = starts[pauses.rows], pauses.items.astype(np.int64)
        until = pause + 1
        arrivals = arrivals[split.train.histories.lengths[arrivals] > 0]
    else:
        pause = rng.integers(starts, stops) + 1
        until = events.offsets[events.rows[starts] + 1]
    first = events.offsets[arrivals]
    truth_from, truth_to = np.append(first, pause), np.append(events.offsets[arrivals + 1], until)
    return _Drafts(
        people=np.append(arrivals, events.rows[starts]).astype(np.int32),
        truth=_spans(events.items, truth_from, truth_to, wanted if excluded is None else wanted & ~excluded),
        viewed=_spans(events.items, np.append(first, starts), truth_from),
        # When a customer first comes back says how much they will buy, which no request can know.
        first_events=np.append(np.full(len(first), -1), starts),
    )


def _next_new_items(split: Split, wanted: Mask, rng: Rng) -> _Drafts:
    """`_next_items`, less what the person has met before the request."""
    known = split.test.histories.found_in(split.train.histories)
    drafts = _next_items(split, wanted, rng, excluded=known)
    if drafts.viewed is None:
        return drafts
    return replace(drafts, truth=drafts.truth.where(~drafts.truth.found_in(drafts.viewed)))


def _repeats(split: Split, wanted: Mask, rng: Rng) -> _Drafts:
    """What each person buys again."""
    later, past = split.test.histories.plain().where(wanted), split.train.histories
    bought = past.plain().where((past.kinds == PURCHASE) & (past.weights > 0))
    return _Drafts(np.arange(len(later), dtype=np.int32), later.where(later.found_in(bought)))


def _rest_of_order(split: Split, wanted: Mask, rng: Rng, largest_cart: int = _LARGEST_CART) -> _Drafts:
    """A cart holds one to three lines of a later order, and the others are the answers."""
    events = split.test.histories
    lines = np.flatnonzero(wanted)
    lines = lines[rng.permutation(len(lines))]
    offsets, order = group_order(events.baskets[lines], int(events.baskets.max(initial=-1)) + 1)
    lines = lines[order]
    orders = _distinct(Ragged(offsets, events.items[lines]))
    usable = np.flatnonzero((orders.lengths >= 2) & (orders.lengths <= _LARGEST_ORDER))
    if not len(usable):
        drafts = _after_latest(split, wanted)
        return replace(drafts, cart=drafts.viewed, viewed=None)
    starts, stops = orders.offsets[usable], orders.offsets[usable + 1]
    shown = np.minimum(starts + rng.integers(1, largest_cart + 1, len(usable)), stops - 1)
    return _Drafts(
        people=events.rows[lines[offsets[usable]]],
        truth=_spans(orders.items, shown, stops),
        cart=_spans(orders.items, starts, shown),
        about_products=True,
    )


def _bought_with(split: Split, wanted: Mask, rng: Rng) -> _Drafts:
    """A product's page shows one line of a later order, and the others are the answers."""
    drafts = _rest_of_order(split, wanted, rng, largest_cart=1)
    return replace(drafts, viewed=drafts.cart, cart=None)


def _after_latest(split: Split, wanted: Mask) -> _Drafts:
    """A person's latest product, and what else they went on to choose."""
    past = split.train.histories.plain().where(split.train.histories.weights > 0)
    latest = _spans(past.items, np.maximum(past.offsets[1:] - 1, past.offsets[:-1]), past.offsets[1:])
    later = split.test.histories.plain().where(wanted)
    later = later.where(~later.found_in(latest) & (latest.lengths > 0)[later.rows])
    return _Drafts(np.arange(len(past), dtype=np.int32), later, viewed=latest, about_products=True)


def _last_words(data: Dataset) -> pl.Series:
    """What each product is, roughly: the last word of its title."""
    titles = data.catalogue.column("title").cast(pl.String)
    return titles.str.to_lowercase().str.extract(r"(\p{L}{3,})\P{L}*$")


def _alternatives(split: Split, wanted: Mask, rng: Rng, types: Indices | None) -> _Drafts:
    """What is viewed after a product; failing views, what its buyers switch to within its type."""
    events = split.test.histories
    if len(events.items):
        starts, stops = _browsing(events)
        compares = stops - starts > 1
        if compares.any():
            starts, stops = starts[compares], stops[compares]
            page = rng.integers(starts, stops - 1)
            viewed = _one_each(events.items[page])
            later = _spans(events.items, page + 1, np.minimum(stops, page + 1 + _VIEWS_COMPARED))
            truth = later.where(~later.found_in(viewed))
            return _Drafts(events.rows[page], truth, viewed, about_products=True)
    if types is None or (types < 0).all():
        return _after_latest(split, wanted)
    return _switches(split, wanted, pl.Series(types).replace(-1, None))


def _switches(split: Split, wanted: Mask, kinds: pl.Series) -> _Drafts:
    """A product that its buyer did not choose again, and the new ones of its kind that they did."""

    def frame(rows: Ragged, name: str) -> pl.DataFrame:
        columns = {"person": rows.rows, name: rows.items, "kind": kinds.gather(rows.items)}
        return pl.DataFrame(columns).drop_nulls()

    later = split.test.histories.plain().where(wanted)
    past = split.train.histories.plain().where(split.train.histories.weights > 0)
    past = past.where((later.lengths > 0)[past.rows])
    dropped = frame(past.where(~past.found_in(later)), "dropped").unique(["person", "kind"], keep="last")
    switches = (
        frame(later.where(~later.found_in(past)), "item")
        .join(dropped, on=["person", "kind"])
        .group_by("person", "dropped")
        .agg(pl.col("item").unique().sort())
        .sort("person", "dropped")
    )
    return _Drafts(
        people=switches["person"].to_numpy(writable=True),
        truth=Ragged.of(switches["item"].to_list()),
        viewed=_one_each(switches["dropped"].to_numpy(writable=True)),
        about_products=True,
    )


def _risers(split: Split, wanted: Mask, rng: Rng) -> _Drafts:
    """One case: the products whose share of buyers in the hidden days is well above that of the months before."""
    data, past = split.train, split.train.histories
    if not data.has_time or split.test.histories.times.min(initial=np.inf) <= data.end:
        return _no_drafts()

    def buyers(events: Histories, among: Mask) -> Array:
        once_each = last_of_each(events.offsets, events.items, among)
        return np.bincount(events.items[once_each], minlength=data.n_items)

    before = buyers(past, (past.weights > 0) & (past.times > data.end - _USUAL_DEMAND_DAYS * DAY))
    after = buyers(split.test.histories, wanted)
    expected = before * after.sum() / max(before.sum(), 1)
    risen = np.flatnonzero(after > expected + _RISE_DEVIATIONS * np.sqrt(expected + 1))
    return _Drafts(np.full(1, -1, np.int32), Ragged.of([risen.tolist()]))


def has_logged_searches(split: Split) -> bool:
    """Whether the hidden events answer enough real searches to test on."""
    return len(answered_searches(split.test.searches, split.test.histories).people) >= _FEWEST_SEARCHES


def _searches(split: Split, wanted: Mask, rng: Rng) -> _Drafts:
    """Logged searches and what was then chosen.

    Failing those, made-up queries: a customer types the last word of the title of something that they went on to buy.
    """
    if has_logged_searches(split):
        people, texts, chosen = answered_searches(split.test.searches, split.test.histories)
        return _Drafts(people, chosen, texts=texts)
    words = _last_words(split.train)
    later = split.test.histories.plain().where(wanted)
    later = later.where(words.is_not_null().to_numpy()[later.items])
    people = np.flatnonzero(later.lengths).astype(np.int32)
    bought = later.items[rng.integers(later.offsets[people], later.offsets[people + 1])]
    return _Drafts(people, _one_each(bought), texts=words.gather(bought).to_list())


_DRAFTERS: dict[str, Callable[[Split, Mask, Rng], _Drafts]] = {
    "home": _next_items,
    "discover": _next_new_items,
    "buy_again": _repeats,
    "cart": _rest_of_order,
    "together": _bought_with,
    "trending": _risers,
    "search": _searches,
}
