"""What keeps a large shop's training within one machine: a sample to decide on, and an estimate beforehand."""

import numpy as np

from endcap.compute import memory
from endcap.data.dataset import Dataset
from endcap.data.long_arrays import LARGE_ROWS
from endcap.data.partitions import only_people

_SAMPLE_EVENTS = 3_000_000
_EVENTS_PER_ITEM = 10  # with fewer, a sample's neighbour lists would be far emptier than those that serve

# Bytes at the default engine's peak; docs/scale.md has the reasoning, and benchmarks/scale.py the check.
_FIXED, _PER_EVENT, _PER_PERSON, _PER_ITEM = 0.7 * memory.GB, 70, 150, 4300
_EXAMPLES_PER_EVENT, _MOST_EXAMPLES = 8500, 2.2 * memory.GB  # the ranker's rows
_PER_EVENT_AS_TEXT = 130  # until there are enough to go to disk
_PER_STORED_SLOT = 11
_ALWAYS_TRIED = 2.5 * memory.GB  # a single model needs far less than the estimate


def sample_of(data: Dataset, seed: int) -> Dataset:
    """Whole people, drawn at random; a shop that is small enough is its own sample."""
    events = max(_SAMPLE_EVENTS, _EVENTS_PER_ITEM * data.n_items)
    if data.n_events <= events:
        return data
    drawn = np.random.default_rng(seed).random(data.n_people) < events / data.n_events
    return only_people(data, np.flatnonzero(drawn).astype(np.int32))


def memory_needed(events: int, people: int, items: int, stored_slots: int = 0) -> float:
    """`stored_slots` is the depth of the lists stored for each person, over all placements."""
    return (
        _FIXED
        + min(_EXAMPLES_PER_EVENT * events, _MOST_EXAMPLES)
        + _PER_EVENT_AS_TEXT * events * (events < LARGE_ROWS)
        + _PER_EVENT * events
        + (_PER_PERSON + _PER_STORED_SLOT * stored_slots) * people
        + _PER_ITEM * items
    )


def check_memory(data: Dataset, stored_slots: int) -> None:
    needed = memory_needed(data.n_events, data.n_people, data.n_items, stored_slots)
    if needed > _ALWAYS_TRIED:
        memory.require(
            needed,
            f"Training on {data.n_events:,} events and {data.n_items:,} products",
            "Train on recent history with --set window_days=180, or on a larger machine.",
        )
