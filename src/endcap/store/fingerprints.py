"""Ids as 64-bit numbers that can be stored: enough to find a person or an order again, in 8 bytes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.kernels.fingerprints import fnv1a

_IDS_AT_ONCE = 2**20


def fingerprints(ids: pl.Series) -> Array:
    """Return a uint64 for each id, and 0 for a blank."""
    found = np.zeros(len(ids), np.uint64)
    for start in range(0, len(ids), _IDS_AT_ONCE):
        block = ids.slice(start, _IDS_AT_ONCE).cast(pl.String).fill_null("")
        lengths = block.str.len_bytes().cast(pl.Int64).to_numpy(writable=True)
        text = np.frombuffer(block.str.join("").item().encode(), np.uint8)
        found[start : start + len(block)] = fnv1a(text, lengths)
    return found


def fingerprints_of_few(ids: Sequence[str]) -> list[int]:
    """Return the same numbers without a data frame, for a live request."""
    encoded = [each.encode(errors="replace") for each in ids]
    lengths = np.array([len(each) for each in encoded], np.int64)
    return fnv1a(np.frombuffer(b"".join(encoded), np.uint8), lengths).tolist()


def person_fingerprints(users: pl.Series, visitors: pl.Series) -> Array:
    """Return one for each customer and then each visitor. A visitor's differs from a customer's of that id."""
    return np.append(fingerprints("u" + users.cast(pl.String)), fingerprints("v" + visitors.cast(pl.String)))
