"""From a dataset and additions to its history, to the dataset that models are updated with."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.catalogue.evidence import listed_mask
from endcap.catalogue.snapshot import Catalogue
from endcap.data.build import floats_of, has_values, histories_of, kinds_of
from endcap.data.dataset import TRAITS, Dataset
from endcap.data.events import DAY, DISMISS, RATING
from endcap.data.histories import Weigher
from endcap.data.identities import Names
from endcap.data.increments.additions import Additions, RecountNeeded
from endcap.data.increments.merging import Recounted, merged_dataset
from endcap.data.increments.people import stored_events, touched_people, under_own_ids, without_removed
from endcap.data.increments.products import (
    AddedProducts,
    check_indices,
    find_products,
    left_without_events,
    with_sales,
    with_sales_recounted,
    without_sales,
)
from endcap.data.partitions import partition_of, rows_of
from endcap.data.people import PeopleIndex, index_people
from endcap.data.product_view import product_parts
from endcap.data.sums import Increment
from endcap.data.tables import Tables, with_blanks
from endcap.errors import DataError
from endcap.store.files import Writer
from endcap.store.fingerprints import fingerprints
from endcap.times import epoch_seconds

_LONGEST_STEP_DAYS = 14  # only the whole history can tell a later date from a mistyped one
_MOST_TOUCHED = 0.5  # of the events; these are counted twice, so with more a recount is quicker
_ALWAYS_ADDED = 20_000  # events, which take no time either way
_NOBODY = np.empty(0, np.int32)


def with_additions(
    before: Dataset,
    additions: Additions,
    catalogue: Catalogue,
    opted_out_of: Callable[[Dataset], Names],
    *,
    merge_in: Writer | None,
    can_forget: bool,
) -> Dataset:
    """Return `before` with today's products and clock, and with an `increment` of the people who have changed.

    Args:
        catalogue: Today's, in which the products of `before` come first.
        opted_out_of: Says who has opted out, among the people of a dataset and any others.
        merge_in: Where to draft everybody's new histories, if the result is to have them. That copies all the old ones.
        can_forget: Whether those who have opted out may be subtracted, or call for a new fit.

    Raises:
        RecountNeeded: The additions are not of a kind that can be added.
    """
    _check_shape(before, additions.added.events)
    check_indices(before, catalogue, bool(additions.added.products))
    events, products = _numbered(additions.added.events, before, catalogue)
    removed, _ = _numbered(additions.removed, before, catalogue)
    if window := before.settings.window_days:
        removed = removed.filter(pl.col("time") >= before.end - window * DAY)
    end = float(events["time"].to_numpy().max(initial=before.end))
    if end > before.end + _LONGEST_STEP_DAYS * DAY:
        raise RecountNeeded(f"the new events are over {_LONGEST_STEP_DAYS} days later than the others")

    named = under_own_ids(
        before, replace(additions, added=replace(additions.added, events=events), removed=removed)
    )
    touched = np.union1d(touched_people(before, named), leaving(before, opted_out_of))
    old = partition_of(before, touched)
    if old.n_events + events.height > max(_MOST_TOUCHED * before.n_events, _ALWAYS_ADDED):
        raise RecountNeeded("the new events touch most of the history")
    stored = stored_events(before, touched, named.additions.handovers)
    staying, gone = without_removed(stored, named.additions.removed, named.rows)
    rows = _one_table(staying, named.additions.added.events, before.has_orders)
    added = named.additions.added
    people = index_people(
        Tables(rows, identities=added.identities, sign_ins=added.sign_ins), np.ones(rows.height, np.bool_)
    )
    opted_out = opted_out_of(replace(old, users=people.users, visitors=people.visitors))
    if not can_forget and len(_learned_from(before, opted_out)):
        raise RecountNeeded("somebody whom the models have learned from has opted out")
    _leave_out(people, rows, before, opted_out)

    items, kinds = (rows[name].to_numpy(writable=True) for name in ("item", "kind"))
    histories, order = histories_of(rows, people, items, kinds, has_time=True)
    if (in_cart := histories.still_in_cart()) is not None:
        histories, order = histories.where(in_cart), order[in_cart]
    histories = Weigher(before.settings)(histories, len(people.users) + len(people.visitors))
    paid = floats_of(rows, "price", order)
    catalogue = with_sales(products, histories, paid, before.end, end)
    lost = left_without_events(before, old, histories, gone["item"].to_numpy()) if gone.height else _NOBODY
    parts = product_parts(without_sales(catalogue, lost) if len(lost) else catalogue)
    old = replace(old, **parts)
    new = replace(old, histories=histories, paid=paid, end=end)
    data = replace(before, end=end, **parts)
    if merge_in:
        recounted = Recounted(new, people, rows[order], touched, gone)
        data = merged_dataset(data, before.end, recounted, added.users, additions.unnamed, merge_in)
        if additions.is_undoing and gone.height:  # its sales may have put a retired product back on sale
            parts = product_parts(with_sales_recounted(data, np.setdiff1d(gone["item"].to_numpy(), lost)))
            data, old, new = (replace(each, **parts) for each in (data, old, new))
    return _with_increment(data, Increment(before, old, new))


def leaving(data: Dataset, opted_out_of: Callable[[Dataset], Names]) -> Indices:
    """Return the rows of those who have opted out since their events joined `data`."""
    return _learned_from(data, opted_out_of(partition_of(data, _NOBODY)))


def has_left_out(data: Dataset, names: Names) -> bool:
    """Whether it knows any of these people, but has nothing to learn from them."""
    return len(rows_of(data, names)) > len(_learned_from(data, names))


def with_departures(before: Dataset, people: Indices, rest: Dataset) -> Dataset:
    """Return `rest`, which is `before` without these people's events, with an `increment` that subtracts them.

    Raises:
        RecountNeeded: The catalogue has to change too.
    """
    old, new = partition_of(before, people), partition_of(before, _NOBODY)
    unlisted = old.histories.items[~listed_mask(before.own_catalogue).to_numpy()[old.histories.items]]
    if len(left_without_events(before, old, new.histories, unlisted)):
        raise RecountNeeded("a product is known only from their orders")
    return _with_increment(replace(rest), Increment(before, old, new))


def _with_increment(data: Dataset, increment: Increment) -> Dataset:
    vars(data).update({name: getattr(increment.before, name) for name in TRAITS}, increment=increment)
    return data


def _check_shape(before: Dataset, events: pl.DataFrame) -> None:
    if not before.has_time or (
        events.height and events.get_column("timestamp", default=pl.Series([None])).has_nulls()
    ):
        raise RecountNeeded("some events have no date")
    if not before.has_orders and (has_values(events, "order_id") or has_values(events, "session_id")):
        raise RecountNeeded("the first events with an order or a visit have come")


def _numbered(
    events: pl.DataFrame, before: Dataset, catalogue: Catalogue
) -> tuple[pl.DataFrame, AddedProducts]:
    """The events to learn from, with their `item`, `kind`, `time`, and fingerprints of their `order` and `ref`."""
    events = with_blanks(
        with_blanks(events, pl.Datetime("us", "UTC"), "timestamp"), pl.String, "order_id", "order_ref"
    )
    try:
        kinds, kept = kinds_of(events, before.settings, Counter())
    except DataError:  # none is of a kind that has a weight, which is no mistake in a few of them
        kinds, kept = np.zeros(events.height, np.uint8), np.zeros(events.height, np.bool_)
    if not before.has_ratings and (kinds[kept] == RATING).any():
        raise RecountNeeded("the first ratings have come")
    products = find_products(events, kinds, kept, catalogue)
    order, ref = (
        fingerprints(events[name].cast(pl.String).str.strip_prefix("#")) for name in ("order_id", "order_ref")
    )
    time = epoch_seconds(pl.col("timestamp"))
    numbered = events.with_columns(item=products.of_events, kind=kinds, time=time, order=order, ref=ref)
    return numbered.filter(pl.col("item") >= 0), products


def _one_table(stored: pl.DataFrame, added: pl.DataFrame, has_orders: bool) -> pl.DataFrame:
    """Stored and new events alike, so that a new line of a stored order joins its basket."""
    visit = pl.coalesce(
        "guest", pl.when(has_orders, pl.col("order") == 0).then(pl.col("basket").cast(pl.String))
    )
    stored = stored.with_columns(
        timestamp=(pl.col("time") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
        session_id=visit,
    )
    rows = pl.concat([stored.drop("guest", "basket"), added.drop("order_id")], how="diagonal_relaxed")
    return rows.with_columns(order_id=pl.col("order").replace(0, None))


def _learned_from(data: Dataset, names: Names) -> Indices:
    """Return the rows of those of these people who have any event but a dismissal."""
    people = rows_of(data, names)
    events = data.histories.take(people)
    return np.unique(people[events.rows[events.kinds != DISMISS]])


def _leave_out(people: PeopleIndex, rows: pl.DataFrame, before: Dataset, opted_out: Names) -> None:
    """Keep nothing of those who have opted out but what they dismissed."""
    customers = before.users.known(opted_out.users)
    names = [*opted_out.users, *(before.users[row] for row in customers)]
    theirs = _rows(people.users.known(names), people.visitors.known(opted_out.visitors), len(people.users))
    people.of_events[np.isin(people.of_events, theirs) & (rows["kind"] != DISMISS).to_numpy()] = -1


def _rows(customers: list[int], visitors: list[int], first_visitor: int) -> Indices:
    return np.array([*customers, *(first_visitor + at for at in visitors)], np.int32)
