"""Partitions of a dataset: some of its people, each with their whole history.

Repeats, gaps and orders all lie within one person, so what is counted over partitions adds up.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import polars as pl

from endcap import compute
from endcap.arrays import Array, Floats, Indices
from endcap.compute.memory import release_freed
from endcap.compute.scratch import mapping_of, scratch_copies
from endcap.data import long_arrays
from endcap.data.attributes import Attributes
from endcap.data.dataset import Dataset
from endcap.data.histories import Histories
from endcap.data.identities import Names
from endcap.data.ids import IdMap
from endcap.data.long_arrays import taken
from endcap.data.ragged import Ragged
from endcap.data.variants_bought import nothing_bought
from endcap.kernels.indexing import number_distinct
from endcap.kernels.rows import row_positions

PARTITION_EVENTS = 4_000_000
_LARGE_BYTES = 2**21  # of a fitted array
_WORTH_COLLECTING = 2**26  # bytes of a fit; an earlier fit that only a cycle holds is about as large

Result = TypeVar("Result")
Rows = TypeVar("Rows", bound=Ragged)


def is_partitioned(data: Dataset) -> bool:
    return data.n_events > PARTITION_EVENTS


def anonymous(data: Dataset) -> Dataset:
    """Return all the people as one partition."""
    return _partition(data, data.histories, slice(None))


def over_partitions(
    step: Callable[..., Result], merge: Callable[[Result, Result], Result], data: Dataset, *arguments: Any
) -> Result:
    """Return `step(partition, *arguments)`, merged over runs of consecutive people. No event is copied."""
    if not is_partitioned(data):
        return step(data, *arguments)
    events = data.histories
    blocks = (
        (_Events(events.between(start, stop), data.paid[events.offsets[start] : events.offsets[stop]]),)
        for start, stop in people_of_partitions(events)
    )
    nobody = _partition(data, events.between(0, 0), slice(0))  # the products reach each worker once
    return compute.reduced(_counted, merge, blocks, nobody, step, arguments)


def stacked_rows(step: Callable[[Dataset], Rows], data: Dataset) -> Rows:
    """Return the rows that `step` makes of each partition's people, in mapped files if there are several."""
    if not is_partitioned(data):
        return step(data)
    events = data.histories
    parts = (
        step(_partition(data, events.between(start, stop), slice(*events.offsets[[start, stop]])))
        for start, stop in people_of_partitions(events)
    )
    first = next(parts)
    return first.stacked_on_disk(chain([first], parts))


def mapped_if_large(arrays: dict[str, Array], data: Dataset) -> dict[str, Array]:
    """Return what was fitted on a large history with its large arrays in mapped files, as a served model has them."""
    if data.increment or not is_partitioned(data):  # an update's arrays are about to be saved
        return arrays
    large = {
        id(each): each
        for each in arrays.values()
        if each.nbytes >= _LARGE_BYTES and each.flags.c_contiguous and mapping_of(each) is None
    }
    moved = dict(zip(large, scratch_copies(list(large.values())), strict=True))
    release_freed(cycles=sum(each.nbytes for each in large.values()) >= _WORTH_COLLECTING)
    return {name: moved.get(id(each), each) for name, each in arrays.items()}


@dataclass(frozen=True)
class _Events:
    histories: Histories
    paid: Floats

    def __getstate__(self) -> dict[str, Any]:
        return compute.by_path(vars(self))


def _counted(
    events: _Events, nobody: Dataset, step: Callable[..., Result], arguments: tuple[Any, ...]
) -> Result:
    return step(replace(nobody, histories=events.histories, paid=events.paid), *arguments)


def people_of_partitions(events: Histories) -> list[tuple[int, int]]:
    """Return (start, stop) pairs. They depend on the data alone, so sums round alike on any machines."""
    return compute.balanced_blocks(events.offsets, max(-(-len(events.items) // PARTITION_EVENTS), 1))


def rows_of(data: Dataset, names: Names) -> Indices:
    """Return these people's rows of `data.histories`."""
    visitors = [len(data.users) + at for at in data.visitors.known(names.visitors)]
    return np.unique(np.array(data.users.known(names.users) + visitors, np.int32))


def partition_of(data: Dataset, people: Indices) -> Dataset:
    """Return these people, with their baskets numbered from 0."""
    return _partition(data, *_events_of(data, people))


def only_people(data: Dataset, people: Indices) -> Dataset:
    """Return a shop of just these people, in rising order. Nothing in it is as long as the whole shop's people."""
    events, entries = _events_of(data, people)
    if len(entries) >= long_arrays.LARGE_ROWS:
        events = Histories.stacked_on_disk([events])
    named = len(data.users), len(data.users) + len(data.visitors)
    users, visitors, _ = np.split(people, people.searchsorted(named))
    person = pl.col("person").replace_strict(people, np.arange(len(people), dtype=np.int32), default=None)
    return replace(
        data,
        users=IdMap(data.users.ids.gather(users)),
        visitors=IdMap(data.visitors.ids.gather(visitors - named[0])),
        histories=events,
        paid=taken(data.paid, entries),
        contexts=data.contexts[entries] if data.contexts.width else data.contexts,
        user_attributes=Attributes(data.user_attributes.frame[users]),
        searches=data.searches.with_columns(person).drop_nulls("person"),
        orders=data.orders[:0].copy(),
        variants_bought=data.variants_bought.take(people) if len(data.variants_bought) else nothing_bought(),
        origin=None,
        tables=None,
    )


def _events_of(data: Dataset, people: Indices) -> tuple[Histories, Array]:
    """Return these people's histories, and where their events lie among all."""
    offsets, entries = row_positions(data.histories.offsets, people)
    events = data.histories.pick(offsets, entries)
    baskets, _ = number_distinct(offsets, events.baskets.astype(np.uint64), np.ones(len(entries), np.bool_))
    return replace(events, baskets=baskets), entries


def _partition(data: Dataset, events: Histories, entries: Array | slice) -> Dataset:
    """It has the products, clock and settings of `data`, and names nobody."""
    nobody = pl.Series("user_id", [], pl.String)
    return Dataset(
        users=IdMap(nobody),
        visitors=IdMap(nobody),
        items=data.items,
        histories=events,
        paid=data.paid[entries],
        contexts=pl.DataFrame(),
        catalogue=data.catalogue,
        user_attributes=Attributes(nobody.to_frame()),
        status=data.status,
        end=data.end,
        has_time=data.has_time,
        has_orders=data.has_orders,
        settings=data.settings,
    )
