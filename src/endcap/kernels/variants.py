"""From variants to their products."""

import numpy as np

from endcap.arrays import Indices, Mask
from endcap.kernels.compiling import kernel

_BLOCK = 2048


@kernel()
def owners_of_marked(marked: Mask, eligible: Mask, owners: Indices, products: int) -> Mask:
    """Return the products that own a variant which is both marked and eligible."""
    found = np.zeros(products + 1, np.bool_)
    places = np.empty(_BLOCK, np.uint32)
    for start in range(0, len(owners), _BLOCK):
        block = slice(start, start + _BLOCK)
        own, is_marked, is_eligible = owners[block], marked[block], eligible[block]
        # The others get a spare first place. With no branch, this loop is vectorised.
        for at in range(len(own)):
            places[at] = (own[at] + 1) * (is_marked[at] & is_eligible[at])
        for at in range(len(own)):
            found[places[at]] = True
    return found[1:]
