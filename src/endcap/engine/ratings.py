"""Predicted ratings, from whichever of an engine's models can give them."""

from collections.abc import Iterable

import numpy as np

from endcap.data.dataset import Dataset
from endcap.data.queries import Visit
from endcap.errors import ModelError
from endcap.models.base import Model


def predicted_rating(data: Dataset, models: Iterable[Model], visit: Visit, item: object) -> float:
    if not data.has_ratings:
        raise ModelError(
            "This shop's events hold no ratings, so none can be predicted. Train on an export with a `rating` "
            "column and the model 'svd', or ask `recommend` for a list."
        )
    waiting = list(models)
    for model in waiting:
        if predict := getattr(model, "predict", None):
            return float(predict(data.queries([visit]), np.array([[data.items.find(item)]], np.int32))[0, 0])
        waiting += model.parts.values()
    raise ModelError(
        "None of this engine's models predicts ratings. Train one that does, such as 'svd' or 'bayesian-mf': "
        '`endcap.train(data, model="svd")`, or `--model svd`.'
    )
