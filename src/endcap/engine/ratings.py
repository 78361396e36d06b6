"""Predicted ratings, from whichever of an engine's models can give them."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from endcap.arrays import Floats
from endcap.data.dataset import Dataset
from endcap.data.queries import Visit
from endcap.engine.parts import with_parts
from endcap.engine.requests import Id
from endcap.errors import ConfigError, ModelError
from endcap.models.base import Model

_PAIRS_PER_BLOCK = 1024


def predicted_ratings(
    data: Dataset,
    models: Iterable[Model],
    users: ArrayLike | None,
    items: ArrayLike,
    visit_of: Callable[[Id | None], Visit],
) -> float | Floats:
    """One rating for one pair of ids. Where either is a sequence, an array with a rating for each pair."""
    predict = _predictor(data, models)
    users, items = np.asarray(users, object), np.asarray(items, object)
    try:
        people, products = np.broadcast_arrays(users, items)
    except ValueError:
        raise ConfigError(
            f"There are {users.size:,} customers and {items.size:,} products. Give one of each for every rating."
        ) from None
    candidates = data.items.encode(products.flat)[:, None]
    ratings = np.empty(people.size, np.float32)
    for start in range(0, people.size, _PAIRS_PER_BLOCK):
        block = slice(start, start + _PAIRS_PER_BLOCK)
        visits = [visit_of(user) for user in people.flat[block]]
        ratings[block] = predict(data.queries(visits), candidates[block])[:, 0]
    return ratings.reshape(people.shape) if people.ndim else float(ratings[0])


def _predictor(data: Dataset, models: Iterable[Model]) -> Callable[..., Floats]:
    if not data.has_ratings:
        raise ModelError(
            "This shop's events hold no ratings, so none can be predicted. Train on an export with a `rating` "
            "column and the model 'svd', or ask `recommend` for a list."
        )
    for model in with_parts(models):
        if predict := getattr(model, "predict", None):
            return predict
    raise ModelError(
        "None of this engine's models predicts ratings. Train one that does, such as 'svd' or 'bayesian-mf': "
        '`endcap.train(data, model="svd")`, or `--model svd`.'
    )
