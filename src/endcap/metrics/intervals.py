"""95% confidence intervals from one value a case. Too few cases give infinite bounds."""

from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from endcap.arrays import Array


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def estimate(per_row: Array) -> Estimate:
    """The mean, with Student's interval. Rows that are NaN have no value and are left out."""
    values = np.asarray(per_row, np.float64)
    values = values[~np.isnan(values)]
    count = len(values)
    mean = float(values.mean()) if count else nan
    if count < 2:
        return Estimate(mean, -inf, inf)
    from scipy.special import stdtrit

    margin = float(stdtrit(count - 1, 0.975) * values.std(ddof=1)) / sqrt(count)
    return Estimate(mean, mean - margin, mean + margin)


def difference(a: Array, b: Array) -> Estimate:
    """a minus b, both measured on the same cases."""
    return estimate(np.subtract(a, b, dtype=np.float64))


def leads(a: Array, b: Array) -> bool:
    """Whether a is above b, on the same cases, by more than about one standard error."""
    gap = difference(a, b)
    return gap.mean > (gap.high - gap.low) / 4


def lift(a: Array, b: Array) -> Estimate:
    """a over b, less one (0.25 is 25% better), both measured on the same cases. NaN if b is all zero.

    The delta method on the log of the ratio, which stays honest when b is small.
    """
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if not b.any():
        return Estimate(nan, -inf, inf)
    if not a.any():
        return Estimate(-1.0, -1.0, difference(a, b).high / float(b.mean()))
    ratio = float(a.mean() / b.mean())
    _, low, high = estimate(a / a.mean() - b / b.mean())
    return Estimate(ratio - 1, ratio * float(np.exp(low)) - 1, ratio * float(np.exp(high)) - 1)


def clustered(per_row: Array, people: Array | None) -> Array:
    """One value a person, with the rows' mean and a spread that gives its cluster-robust interval.

    Ten orders of one customer say less than one order each of ten. Person -1 is a different
    anonymous person each time, and NaN rows are left out.
    """
    known = ~np.isnan(per_row)
    if people is None or not known.any():
        return per_row[known]
    people = np.where(people >= 0, people, -1 - np.arange(len(people)))
    values, groups = per_row[known], np.unique(people[known], return_inverse=True)[1]
    mean = values.mean()
    sums = np.bincount(groups, values - mean)
    return mean + sums * len(sums) / len(values)
