"""From variants to their products."""

import numpy as np
from numba import njit

from endcap.arrays import Indices, Mask


@njit(cache=True, nogil=True)
def owners_of_marked(marked: Mask, eligible: Mask, owners: Indices, products: int) -> Mask:
    """Return the products that own a variant which is both marked and eligible."""
    found = np.zeros(products + 1, np.bool_)
    for variant in range(len(owners)):
        # The others write to a spare first place: a branch here would be mispredicted half of the time.
        found[np.uint32((owners[variant] + 1) * (marked[variant] & eligible[variant]))] = True
    return found[1:]
