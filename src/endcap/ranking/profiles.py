"""A batch of histories as the ranker's kernels read them: decayed events, and weighted seed items."""

import threading
from math import log
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices, Times
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.histories import decay_rate
from endcap.data.queries import Queries
from endcap.kernels.ranker.seeds import DecayedEvents, SeedItems, decay_of, seed_items, strongest_seeds
from endcap.models.cooccurrence import StepCounter

_LONGEST_HISTORY = 3000  # events; these two limits bound the work of one request
_MOST_SEEDS = 60


class Scratch(NamedTuple):
    """Arrays that kernels find zero and leave so, which lets a request's work ignore the catalogue's size."""

    slots: Indices
    sums: Floats


class QueryProfile(NamedTuple):
    """One row a query."""

    events: DecayedEvents
    own: SeedItems  # every distinct item
    seeds: SeedItems  # the strongest of them


class _PerThread(threading.local):
    scratch = Scratch(np.zeros(0, np.int32), np.zeros(0, np.float32))


_per_thread = _PerThread()


def scratch(size: int) -> Scratch:
    """This thread's scratch arrays, with more than `size` entries."""
    if len(_per_thread.scratch.slots) <= size:
        _per_thread.scratch = Scratch(np.zeros(size + 1, np.int32), np.zeros(size + 1, np.float32))
    return _per_thread.scratch


def _decay_rates(method: str, pace: float) -> tuple[Times, Times]:
    """Per second and per step, for LASTING, RECENT, MONTH and WEEK. Data with no dates decays by steps alone."""
    if method == "days":
        day = decay_rate(pace)
        return np.array([day / 150, 0, day / 35, day / 8]), np.array([0, -log(0.7), 0, 0])
    if method == "share":  # its order means nothing either
        return np.zeros(4), np.zeros(4)
    return np.zeros(4), -np.log([0.92, 0.6, 0.8, 0.3])


class Profiler:
    """Makes the profile of a batch of queries, once for all the components that ask."""

    def __init__(self, data: Dataset, method: str, pace: float) -> None:
        self._key = "profile", method, pace
        self._n_items, self._dated = data.n_items, method == "days"
        self._steps = StepCounter(data)
        self._rates = _decay_rates(method, pace)

    def __call__(self, queries: Queries) -> QueryProfile:
        profile: QueryProfile | None = queries.memo.get(self._key)
        if profile is None:
            events = self._decayed(queries)
            own = seed_items(events, scratch(self._n_items).slots)
            profile = queries.memo[self._key] = QueryProfile(events, own, strongest_seeds(own, _MOST_SEEDS))
        return profile

    def _decayed(self, queries: Queries) -> DecayedEvents:
        history = queries.history
        if len(history.items) > _LONGEST_HISTORY and history.lengths.max() > _LONGEST_HISTORY:
            from_the_end = history.offsets[1:][history.rows] - np.arange(len(history.items))
            history = history.where(from_the_end <= _LONGEST_HISTORY)
        steps = self._steps(history)
        return DecayedEvents(
            offsets=history.offsets,
            items=history.items,
            kinds=history.kinds,
            values=history.values,
            weights=history.weights,
            times=history.times
            if self._dated
            else queries.now - steps * DAY,  # with no dates, a step is a day
            steps=steps,
            decay=decay_of(history.times, steps, queries.now, *self._rates),
        )
