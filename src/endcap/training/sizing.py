"""What keeps a large shop's training within one machine: a sample to decide on, and an estimate beforehand."""

import numpy as np

from endcap.compute import memory
from endcap.data import long_tables
from endcap.data.dataset import Dataset
from endcap.data.long_arrays import LARGE_ROWS
from endcap.data.partitions import only_people
from endcap.errors import Remedy

_SAMPLE_EVENTS = 3_000_000
_EVENTS_PER_ITEM = 10  # with fewer, a sample's neighbour lists would be far emptier than those that serve

# Bytes at the peak, set from the runs in docs/scale.md. benchmarks/scale.py checks them.
_FIXED, _PER_EVENT, _PER_PERSON, _PER_ITEM = 0.8 * memory.GB, 4, 200, 1500
_EXAMPLES_PER_EVENT, _MOST_EXAMPLES = 8500, 2.1 * memory.GB  # the ranker's rows
_PER_ITEM_IN_A_FIT = 2000  # a catalogue that needs more than the examples leaves few of them
_PER_EVENT_IN_MEMORY = 160  # as text and as numbers, unless they go to disk
_PER_STORED_SLOT = 11
_ALWAYS_TRIED = 2.5 * memory.GB  # how many examples a small shop gives is too hard to foresee


def sample_of(data: Dataset, seed: int) -> Dataset:
    """Whole people, drawn at random; a shop that is small enough is its own sample."""
    events = max(_SAMPLE_EVENTS, _EVENTS_PER_ITEM * data.n_items)
    if data.n_events <= events:
        return data
    drawn = np.random.default_rng(seed).random(data.n_people) < events / data.n_events
    return only_people(data, np.flatnonzero(drawn).astype(np.int32))


def memory_needed(
    events: int, people: int, items: int, stored_slots: int = 0, has_ranker: bool = True
) -> float:
    """`stored_slots` is the depth of the lists stored for each person, over all placements."""
    examples = min(_EXAMPLES_PER_EVENT * events, _MOST_EXAMPLES) if has_ranker else 0
    is_on_disk = events >= LARGE_ROWS and long_tables.can_spill()
    return (
        _FIXED
        + max(examples, _PER_ITEM_IN_A_FIT * items)
        + (_PER_EVENT if is_on_disk else _PER_EVENT_IN_MEMORY) * events
        + (_PER_PERSON + _PER_STORED_SLOT * stored_slots) * people
        + _PER_ITEM * items
    )


def check_memory(data: Dataset, stored_slots: int, has_ranker: bool = True) -> None:
    needed = memory_needed(data.n_events, data.n_people, data.n_items, stored_slots, has_ranker)
    if needed > _ALWAYS_TRIED:
        memory.require(
            needed,
            f"Training on {data.n_events:,} events and {data.n_items:,} products",
            Remedy("Use a larger machine, or train on recent history", "window_days", ("180",)),
        )
