"""How much each item of a history says about what a person likes."""

import numpy as np

from endcap.data.events import RATING, DataSettings
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted

_PRIOR_RATINGS = 2  # neutral ratings that everyone starts with, so that one good rating still counts


def tastes(queries: Queries, settings: DataSettings) -> Weighted:
    """Decayed event weights; a rated item counts by how far it lies above or below the person's mean."""
    interests, history = queries.interests(), queries.history
    if RATING not in history.kinds:
        return interests
    rated = history.ratings
    star = (settings.liked_rating or 3.5) / 3.5
    neutral, rows = 3 * star, rated.rows
    totals = np.bincount(rows, rated.weights, len(rated)) + _PRIOR_RATINGS * neutral
    above = (rated.weights - (totals / (rated.lengths + _PRIOR_RATINGS))[rows]) / star
    centred = Weighted(
        rated.offsets, rated.items, (above * settings.weights["rating"] / 2).astype(np.float32)
    )
    return interests.where(~interests.found_in(rated)).followed_by(centred)


def shares_in_mean(queries: Queries) -> Weighted:
    """Each rated item's share in its person's mean rating."""
    rated = queries.history.ratings
    shares = 1 / (rated.lengths + _PRIOR_RATINGS)
    return Weighted(rated.offsets, rated.items, shares.astype(np.float32)[rated.rows])
