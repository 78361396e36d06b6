"""Statistics that can be added. Each is written once, as a step that counts one partition.

A training merges the step's results over every partition, here or on a cluster. An update runs it only on the
people whose histories have changed, and corrects the sums that were saved with the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from endcap.arrays import Array
from endcap.data.dataset import Dataset
from endcap.data.partitions import mapped_if_large, over_partitions, partition_of

Sums = dict[str, Array]  # each has a row an item, or a fixed shape
Step = Callable[..., Sums]  # a top-level function of a partition, and of plain values

HIGHEST = "highest "  # a name that starts so is merged by its maximum, which is -inf for none

_SAMPLE_EVENTS = 100_000
_ROUNDING = 1e-5  # of a sum; less than this is all that is left once its every term has been taken away
_MOST_GROWTH = 4.0  # of a sum over a span of days, as time moves other events into the span


def summed(step: Step, data: Dataset, *arguments: Any) -> Sums:
    """Return `step(partition, *arguments)`, merged over all people. It is counted once, so do not change it."""
    key = f"{step.__name__}{arguments}"
    if key not in data.sums:
        if data.increment is None:
            sums = over_partitions(step, merged, data, *arguments)
        else:
            sums = data.increment.added_to(summed(step, data.increment.before, *arguments), step, *arguments)
        data.sums[key] = {
            name: np.asarray(each, np.float64 if name.startswith(HIGHEST) else np.float32)
            for name, each in sums.items()
        }
        data.sums[key] = mapped_if_large(data.sums[key], data)
    return data.sums[key]


def merged(first: Sums, second: Sums) -> Sums:
    return {
        name: np.maximum(each, second[name]) if name.startswith(HIGHEST) else each + second[name]
        for name, each in first.items()
    }


def packed_sums(sums: Sums) -> Array:
    """Return them as the fields of one record, for one file."""
    record = np.zeros(
        1, np.dtype([(name, each.dtype, each.shape) for name, each in sums.items()], align=True)
    )
    for name, each in sums.items():
        record[name][0] = each
    return record


def unpacked_sums(record: Array) -> Sums:
    return {name: record[name][0] for name in record.dtype.names or ()}


@dataclass(frozen=True, eq=False)
class Increment:
    """The people whose histories differ from those that some models were fitted on.

    `old` and `new` are partitions of them, both with today's products.
    """

    before: Dataset  # what the models were fitted on
    old: Dataset  # as the models counted them, at that time
    new: Dataset  # as they are now

    @property
    def elapsed(self) -> float:
        """Seconds, from the end of the one history to that of the other."""
        return self.new.end - self.old.end

    def added_to(self, sums: Sums, step: Step, *arguments: Any) -> Sums:
        """Take these people out of the sums, let the rest age, and count these people anew."""
        old, new = (step(each, *arguments) for each in (self.old, self.new))
        ageing = self.ageing(step, *arguments)
        rest = {}
        for name, total in sums.items():
            if name.startswith(HIGHEST):
                rest[name] = lengthened(total, len(new[name]), -np.inf)
            else:
                rest[name] = without(lengthened(total, len(new[name])), old[name]) * ageing[name]
        return merged(rest, new)

    def ageing(self, step: Step, *arguments: Any) -> Sums:
        """Return the share of each sum that is left after the time that has passed, as a sample of people shows it.

        That is exact for a count and for an exponential decay, and right on average for anything else.
        """
        then = step(self._sample, *arguments)
        now = step(replace(self._sample, end=self.new.end), *arguments) if self.elapsed else then
        shares = {}
        for name in then:
            if not name.startswith(HIGHEST):
                had, has = (np.sum(each[name], axis=0, dtype=np.float64) for each in (then, now))
                shares[name] = np.divide(has, had, out=np.ones_like(had), where=had != 0).clip(
                    0, _MOST_GROWTH
                )
        return shares

    @cached_property
    def _sample(self) -> Dataset:
        stride = self.before.n_events // _SAMPLE_EVENTS + 1
        return partition_of(self.before, np.arange(0, self.before.n_people, stride, dtype=np.int32))


def without(total: Array, part: Array) -> Array:
    """Return `total - part`, which is exactly 0 where the part was all of it."""
    rest = total - part
    is_spent = (np.abs(rest) if (total < 0).any() or (part < 0).any() else rest) <= _ROUNDING * np.abs(part)
    return np.where(is_spent, 0, rest)


def lengthened(rows: Array, count: int, blank: float = 0) -> Array:
    """Return an array with `count` rows, of which the added ones are blank."""
    if len(rows) == count:
        return rows
    return np.concatenate([rows, np.full((count - len(rows), *rows.shape[1:]), blank, rows.dtype)])
