"""From variants to their products."""

from numba import njit

from endcap.arrays import Indices, Mask


@njit(cache=True, nogil=True)
def mark_owners(marked: Mask, eligible: Mask, owners: Indices, found: Mask) -> None:
    """Mark in `found` the owner of each variant that is both marked and eligible."""
    for variant in range(len(owners)):
        if marked[variant] & eligible[variant]:
            found[owners[variant]] = True
