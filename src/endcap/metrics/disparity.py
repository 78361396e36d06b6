"""Whether groups of people fare differently, and whether attention is spread evenly."""

from collections.abc import Callable, Iterator
from math import sqrt

import numpy as np

from endcap.arrays import Array, Mask


def gini(counts: Array) -> float:
    """0 where all have the same, and toward 1 where one has everything."""
    total = counts.sum()
    if not total:
        return 0.0
    return float(1 + (1 - 2 * np.sort(counts).cumsum().sum() / total) / len(counts))


def chance_of_gap(group: Array, others: Array) -> float:
    """The two-sided p-value of the gap between two means.

    Welch's test, with no variance taken to be below that of the two together: a small group that happens to
    be all zeros proves little.
    """
    floor = np.concatenate([group, others]).var(ddof=1)
    error = sqrt(sum(max(side.var(ddof=1), floor) / len(side) for side in (group, others)))
    if error < 1e-9:
        return 1.0
    from scipy.special import stdtr

    return float(2 * stdtr(min(len(group), len(others)) - 1, -abs(group.mean() - others.mean()) / error))


def standing_out(
    values: Array, groups: Array, matters: Callable[[float, float], bool], level: float
) -> Iterator[tuple[int, Mask]]:
    """Each group whose mean differs from the others' beyond chance, and by enough, with who those others are.

    Group -1 takes no part. The plainest comes first and is then left out of later comparisons, so that one
    favoured group does not make all the rest look slighted.
    """
    groups = groups.copy()
    while len(left := np.unique(groups[groups >= 0])) > 1:
        found = []
        for group in left.tolist():
            inside, others = values[groups == group], values[(groups >= 0) & (groups != group)]
            if matters(inside.mean(), others.mean()) and (chance := chance_of_gap(inside, others)) < level:
                found.append((-abs(inside.mean() - others.mean()), chance, len(inside), group))
        if not found:
            return
        group = min(found)[-1]
        groups[groups == group] = -1
        yield group, groups >= 0
