"""Small steps of every request, which as a dozen numpy calls each would cost more than a ranker's network."""

import numpy as np

from endcap.arrays import Codes, Floats, Indices, Offsets
from endcap.kernels.compiling import kernel
from endcap.kernels.rows import last_of_each

_PURCHASE, _RATING, _RETURN, _DISMISS = 0, 5, 6, 7  # `data.events.Kind`


@kernel()
def refusals(
    offsets: Offsets, items: Indices, kinds: Codes, values: Floats, weights: Floats
) -> tuple[Offsets, Indices]:
    """Each row's items that were dismissed, or whose last purchase, return or rating is a return or a low rating."""
    is_verdict = np.empty(len(items), np.bool_)
    for at in range(len(items)):
        is_verdict[at] = kinds[at] == _PURCHASE or kinds[at] == _RATING or kinds[at] == _RETURN
    is_last = last_of_each(offsets, items, is_verdict)
    ends, refused, count = np.zeros(len(offsets), np.int64), np.empty(len(items), np.int32), 0
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            is_low = kinds[at] == _RATING and weights[at] == 0 and not np.isnan(values[at])
            if kinds[at] == _DISMISS or (is_last[at] and (is_low or kinds[at] == _RETURN)):
                refused[count] = items[at]
                count += 1
        ends[row + 1] = count
    return ends, refused[:count].copy()


@kernel()
def group_rows(memberships: Indices, people: Indices) -> tuple[Offsets, Indices, Floats]:
    """A sparse row of ones for each person's groups. `memberships` counts them from 1, and -1 is nobody."""
    offsets, groups = (
        np.zeros(len(people) + 1, np.int64),
        np.empty(len(people) * memberships.shape[1], np.int32),
    )
    weights, count = np.empty(len(groups), np.float32), 0
    for row in range(len(people)):
        for column in range(memberships.shape[1] if people[row] >= 0 else 0):
            if memberships[people[row], column] > 0:
                groups[count], weights[count] = memberships[people[row], column] - 1, 1
                count += 1
        offsets[row + 1] = count
    return offsets, groups[:count], weights[:count]
