"""What lists are like, apart from being right: how broad, how varied, how little known, how surprising."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from endcap import compute
from endcap.arrays import Array, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.ragged import Ragged, Weighted
from endcap.metrics.accuracy import as_rows, hits

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LISTS_PER_BLOCK = 1024
_AUDIENCE_SAMPLE = 5000  # people; bounds the cost of comparing two bestsellers


def coverage(lists: Indices, offered: Mask) -> float:
    """The share of the products on offer that are in at least one list."""
    listed = np.bincount(lists[lists >= 0], minlength=len(offered)) > 0
    return float(listed[offered].mean()) if offered.any() else 0.0


def novelty(lists: Indices, audience: Array, people: int) -> Array:
    """Each list's mean of -log2(the share of people who chose the item), in bits. NaN for an empty list."""
    return mean_of_lists(lists, np.log2(max(people, 1) / np.maximum(audience, 1)))


def mean_of_lists(lists: Indices, of_items: Array) -> Array:
    """Each list's mean of a value that items have. NaN is no value, for an item and for a list."""
    values = np.where(lists >= 0, of_items[lists], np.nan)
    return _ratio(np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1))


def serendipity(lists: Indices, truth: Ragged, obvious: Ragged, k: int) -> Array:
    """The share of each list's k slots that hold a hit which is not among that row's `obvious` items."""
    lists = lists[:, :k]
    expected = as_rows(lists).found_in(obvious).reshape(lists.shape)
    return (hits(lists, truth) & ~expected).sum(axis=1) / k


def diversity(lists: Indices, traits: "csr_array") -> Array:
    """One less the mean cosine between the pairs of each list. NaN for a list of under two items.

    `traits` is items by features. An item that has none is unlike every other.
    """
    norms = np.sqrt(traits.multiply(traits).sum(axis=1))
    scales = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
    slots = as_rows(lists)
    members = Weighted(slots.offsets, slots.items, scales[slots.items]).where(slots.items >= 0)

    def squared_sums(rows: tuple[int, int]) -> Array:
        sums = members.between(*rows).to_scipy(len(norms)) @ traits
        return sums.power(2).sum(axis=1)

    # The squared length of a sum of unit vectors is their number plus the cosine of every ordered pair.
    squares = np.concatenate(
        [[], *compute.run(squared_sums, compute.even_blocks(len(lists), _LISTS_PER_BLOCK))]
    )
    cosines = squares - members.where(members.weights > 0).lengths
    return (1 - _ratio(cosines, members.lengths * (members.lengths - 1))).clip(0, 1)


def traits_of(data: Dataset) -> tuple["csr_array", str]:
    """What makes products alike, whatever the model, and its name: category, else title, else audience."""
    catalogue = data.catalogue
    words = catalogue.column("title").cast(pl.String).str.to_lowercase().str.extract_all(r"\w+")
    for name, values in (("category", catalogue.column("category")), ("title", words)):
        if values.null_count() * 2 < len(values):
            pairs = pl.DataFrame({"trait": values}).with_row_index("item")
            if isinstance(values.dtype, pl.List):
                pairs = pairs.explode("trait")
            pairs = pairs.drop_nulls().unique(maintain_order=True)
            offsets = np.searchsorted(pairs["item"].to_numpy(), np.arange(data.n_items + 1))
            codes = (pairs["trait"].rank("dense").cast(pl.Int32) - 1).to_numpy(writable=True)
            if len(np.unique(codes)) > 1:
                return _indicators(Ragged(offsets, codes), codes.max() + 1), name
    people = np.random.default_rng(0).permutation(data.n_people)[:_AUDIENCE_SAMPLE].astype(np.int32)
    chosen = data.histories.take(people).interests(data.end, None)
    return _indicators(chosen, data.n_items).T.tocsr(), "audience"


def _indicators(rows: Ragged, columns: int) -> "csr_array":
    return Weighted(rows.offsets, rows.items, np.ones(len(rows.items), np.float32)).to_scipy(columns)


def _ratio(totals: Array, counts: Array) -> Array:
    return np.divide(totals, counts, out=np.full(len(totals), np.nan), where=counts > 0)
