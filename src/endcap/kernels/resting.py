"""Moves what a person has only just bought down a ranking."""

import numpy as np

from endcap.arrays import Floats, Indices
from endcap.kernels.compiling import kernel

_LEAST_READY = 1e-4  # the share of its score that a product keeps at the moment it is bought


@kernel()
def move_down(
    items: Indices,
    scores: Floats,
    days_since: Floats,
    gap_days: Floats,
    irregularity: Floats,
    deviations: float,
    lead_days: float,
    least_days: float,
) -> None:
    """Shrink each score by the square of the share of its rest that has passed, and sort the rows again, in place.

    The arrays are (rows, places), best first. A product with NaN among its figures stays as it is.
    """
    for row in range(len(items)):
        own, values = items[row], scores[row]
        count = 0
        while count < len(own) and own[count] >= 0:
            count += 1
        # Some models give negative scores, which shrink towards the lowest in place of 0.
        floor = min(values[count - 1], np.float32(0))
        for place in range(count - 1, -1, -1):
            if np.isnan(days_since[row, place] + gap_days[row, place]):
                continue
            earliest = gap_days[row, place] * np.exp(-deviations * np.sqrt(irregularity[row, place]))
            rested = days_since[row, place] / max(earliest - lead_days, least_days)
            if rested >= 1:
                continue
            item, score = own[place], floor + (values[place] - floor) * max(rested * rested, _LEAST_READY)
            to = place
            while to + 1 < count and values[to + 1] >= score:
                own[to], values[to] = own[to + 1], values[to + 1]
                to += 1
            own[to], values[to] = item, score
