"""Partitions of a dataset: some of its people, each with their whole history.

Repeats, gaps and orders all lie within one person, so what is counted over partitions adds up.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from endcap import compute
from endcap.arrays import Array, Floats, Indices
from endcap.data.attributes import Attributes
from endcap.data.dataset import Dataset
from endcap.data.histories import Histories
from endcap.data.ids import IdMap
from endcap.kernels.indexing import number_distinct
from endcap.kernels.rows import row_positions

PARTITION_EVENTS = 4_000_000

Result = TypeVar("Result")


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


def partition_of(data: Dataset, people: Indices) -> Dataset:
    """Return these people, with their baskets numbered from 0."""
    offsets, entries = row_positions(data.histories.offsets, people)
    events = data.histories.pick(offsets, entries)
    baskets, _ = number_distinct(offsets, events.baskets.astype(np.uint64), np.ones(len(entries), np.bool_))
    return _partition(data, replace(events, baskets=baskets), entries)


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
