"""How well lists foresee what people chose. One value a row, so that any group of rows has an interval."""

import numpy as np

from endcap.arrays import Array, Indices, Mask
from endcap.data.ragged import Ragged
from endcap.kernels.rows import last_of_each

METRICS = ("precision", "recall", "hit_rate", "ndcg", "map", "mrr")


def as_rows(lists: Indices) -> Ragged:
    """(rows, k) as ragged rows of equal length, padding included."""
    offsets = np.arange(len(lists) + 1, dtype=np.int64) * lists.shape[1]
    return Ragged(offsets, np.array(lists, np.int32).ravel())


def hits(lists: Indices, truth: Ragged) -> Mask:
    """Which slots hold a relevant item. An item listed twice earns one hit, in its first slot."""
    backwards = as_rows(lists[:, ::-1])
    found = backwards.found_in(truth) & (backwards.items >= 0)
    return last_of_each(backwards.offsets, backwards.items, found).reshape(lists.shape)[:, ::-1]


def accuracy(lists: Indices, truth: Ragged, k: int) -> dict[str, Array]:
    """Each of `METRICS` for the first k of each list. A row with nothing relevant scores 0."""
    hit = hits(lists[:, :k], truth)
    relevant = truth.where(last_of_each(truth.offsets, truth.items, truth.items >= 0)).lengths.clip(min=1)
    reachable = np.minimum(relevant, k)
    ranks = np.arange(1, hit.shape[1] + 1)
    gains = 1 / np.log2(np.arange(max(hit.shape[1], reachable.max(initial=1))) + 2)
    found = hit.sum(axis=1)
    return {
        "precision": found / k,
        "recall": found / relevant,
        "hit_rate": (found > 0).astype(np.float64),
        "ndcg": (hit * gains[: hit.shape[1]]).sum(axis=1) / gains.cumsum()[reachable - 1],
        "map": (hit * hit.cumsum(axis=1) / ranks).sum(axis=1) / reachable,
        "mrr": (hit / ranks).max(axis=1, initial=0),
    }
