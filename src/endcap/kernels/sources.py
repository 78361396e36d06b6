"""Which of a row's items speaks most for a candidate."""

import numpy as np
from numba import njit

from endcap.arrays import Floats, Indices, Offsets

OWN = -2  # in place of a table: the candidate is one of the row's own items
_DEPTH = 40  # a link further down an item's list is too weak to give as a reason


@njit(cache=True, nogil=True)
def strongest_links(
    own: tuple[Offsets, Indices, Floats],
    leads: tuple[Offsets, Indices, Floats],
    tables: tuple[Offsets, Indices, Floats],
    trust: Floats,
    candidates: Indices,
    slots: Indices,
) -> tuple[Indices, Indices, Floats]:
    """(rows, candidates): the lead with the most support over all tables, its best table, and its share of
    all leads' support. A link's support is the lead's weight times its strength against the lead's closest."""
    offsets, columns, values = tables
    n_items, width = (len(offsets) - 1) // len(trust), candidates.shape[1]
    sources, chosen = np.full(candidates.shape, -1, np.int32), np.full(candidates.shape, -1, np.int32)
    share = np.zeros(candidates.shape, np.float32)
    support, peak = np.zeros(width + 1, np.float32), np.zeros(width + 1, np.float32)
    total, table_of = np.zeros(width + 1, np.float32), np.zeros(width + 1, np.int32)
    for row in range(len(candidates)):
        total[:] = 1e-20
        for place in range(width):
            if candidates[row, place] >= 0:
                slots[candidates[row, place]] = place + 1
        for at in range(leads[0][row], leads[0][row + 1]):
            support[:], peak[:] = 0, 0
            for table in range(len(trust)):
                start, stop = (
                    offsets[table * n_items + leads[1][at]],
                    offsets[table * n_items + leads[1][at] + 1],
                )
                for entry in range(start, min(stop, start + _DEPTH)):
                    slot = slots[columns[entry]]
                    if slot and values[start] > 0:
                        term = (
                            trust[table] * (leads[2][at, 0] + leads[2][at, 1]) * values[entry] / values[start]
                        )
                        support[slot] += term
                        if term > peak[slot]:
                            peak[slot], table_of[slot] = term, table
            for place in range(width):
                total[place] += support[place + 1]
                if support[place + 1] > share[row, place]:
                    share[row, place] = support[place + 1]
                    sources[row, place], chosen[row, place] = leads[1][at], table_of[place + 1]
        for place in range(width):
            share[row, place] /= total[place]
        for at in range(own[0][row], own[0][row + 1]):
            if slots[own[1][at]]:
                place = slots[own[1][at]] - 1
                sources[row, place], chosen[row, place], share[row, place] = own[1][at], OWN, 1
        for place in range(width):
            slots[max(candidates[row, place], 0)] = 0
    return sources, chosen, share
