"""Item neighbours over people's histories."""

from dataclasses import replace

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from endcap.data.dataset import Dataset
from endcap.models.base import State
from endcap.models.neighbours import Similarity, in_pieces, nearest_columns
from endcap.models.table import TableModel, state_of


class ItemKNN(TableModel, name="item-knn"):
    """Items chosen by the same people as the ones in a history."""

    class Config(TableModel.Config):
        neighbors: PositiveInt = 100
        similarity: Similarity = "cosine"
        shrinkage: NonNegativeFloat = 10.0
        min_support: PositiveInt = 1

    def _fit(self, data: Dataset) -> State:
        config, interests = self.config, data.interests()
        matrix = in_pieces(replace(interests, weights=np.sqrt(interests.weights)), 2000)
        rules = {"shrinkage": config.shrinkage, "min_support": config.min_support}
        return state_of(nearest_columns(matrix, data.n_items, config.neighbors, config.similarity, **rules))
