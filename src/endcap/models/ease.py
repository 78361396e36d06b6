"""EASE (Steck, 2019): each item's ridge regression on the others, from one matrix inverse."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from endcap import compute
from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.ragged import Weighted
from endcap.kernels.rows import row_positions
from endcap.kernels.selection import strongest_entries
from endcap.kernels.sparse import grouped_order
from endcap.models.base import State
from endcap.models.linear_algebra import invert, lower_gram
from endcap.models.sparse import row_sums, top_products
from endcap.models.table import InterestModel, state_of

_LINKS = 100  # neighbours of an item that guide the grouping


class EASE(InterestModel, name="ease"):
    """A linear model that predicts each item from all the others, so overlapping evidence counts once.

    Up to `max_exact` items it is exact. A larger catalogue is solved in groups of related items, each
    together with its closest outsiders, and every item keeps its `neighbors` strongest weights.
    """

    class Config(InterestModel.Config):
        regularization: Annotated[float, Field(ge=0.01)] = 100.0
        popularity_regularization: NonNegativeFloat = 0.5  # more for each item, for each person who chose it
        max_exact: Annotated[int, Field(ge=0, le=30_000)] = 5000  # takes 4 bytes for each pair of items
        group_size: Annotated[int, Field(ge=2, le=10_000)] = 320
        neighbors: PositiveInt = 200
        max_history: PositiveInt = 1000

    def _fit(self, data: Dataset) -> State:
        config, matrix = self.config, self._matrix(data)
        by_item = matrix.transposed(data.n_items)
        squares = row_sums(by_item, np.square(by_item.weights))
        ridge = config.regularization + config.popularity_regularization * squares
        if data.n_items <= config.max_exact:
            return {"table": _regression(by_item, len(matrix), ridge, data.n_items)}

        norms = np.sqrt(squares + ridge)
        links = top_products(
            by_item, matrix, data.n_items, _LINKS, row_norms=norms, column_norms=norms, skip_diagonal=True
        )

        def solve(group: Indices) -> Weighted:
            near = links.take(group)
            outsiders = _closest(near.where(~np.isin(near.items, group)), config.group_size)
            items = np.concatenate([group, outsiders])
            weights = _regression(by_item.take(items), len(matrix), ridge[items], len(group)).ravel()
            offsets = np.arange(len(group) + 1) * len(items)
            keep = strongest_entries(offsets, weights, config.neighbors) & (weights != 0)
            return Weighted(offsets, np.tile(items, len(group)), weights).where(keep)

        seeds = np.argsort(-squares, kind="stable").astype(np.int32)
        order = grouped_order(links.arrays, seeds, config.group_size)
        groups = [order[start:stop] for start, stop in compute.even_blocks(len(order), config.group_size)]
        return state_of(_assembled(groups, compute.run(solve, groups), data.n_items))


def _regression(by_item: Weighted, people: int, ridge: Floats, sources: int) -> Floats:
    """The weights from each of the first `sources` items to every item."""
    precision = lower_gram(by_item, people)
    precision[np.diag_indices(len(ridge))] += ridge
    invert(precision)
    weights = precision[:sources]
    weights *= -1 / precision.diagonal()
    np.fill_diagonal(weights, 0)
    return weights


def _closest(links: Weighted, count: int) -> Indices:
    """The items with the most weight in all."""
    items, places = np.unique(links.items, return_inverse=True)
    return items[np.argsort(-np.bincount(places, links.weights), kind="stable")[:count]]


def _assembled(groups: list[Indices], parts: list[Weighted], n_items: int) -> Weighted:
    """One table from each group's rows."""
    lengths = np.zeros(n_items + 1, np.int64)
    for group, part in zip(groups, parts, strict=True):
        lengths[group + 1] = part.lengths
    offsets = lengths.cumsum()
    items, weights = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for group, part in zip(groups, parts, strict=True):
        places = row_positions(offsets, group)[1]
        items[places], weights[places] = part.items, part.weights
    return Weighted(offsets, items, weights)
