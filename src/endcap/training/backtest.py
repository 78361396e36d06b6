"""An engine's lists for cases, through the pipeline that serves them."""

import numpy as np

from endcap import compute
from endcap.arrays import Array, Floats, Indices
from endcap.data.cases import Cases
from endcap.data.dataset import Dataset
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.metrics.accuracy import accuracy, hits
from endcap.models.base import Model
from endcap.models.popularity import Popular

_CASES_PER_BLOCK = 256


def engine_of(data: Dataset, placement: str, model: Model, settings: EngineSettings | None = None) -> Engine:
    """An engine that answers one placement with a model already fitted on `data`."""
    return Engine(data, {placement: model}, Popular().fit(data), settings)


def lists_for(engine: Engine, placement: str, cases: Cases, k: int) -> Indices:
    """(cases, k), padded with -1."""
    blocks = compute.run(
        lambda rows: engine.rank(placement, cases.queries.between(*rows), k).items,
        compute.even_blocks(len(cases), _CASES_PER_BLOCK),
    )
    return np.concatenate([np.empty((0, k), np.int32), *blocks])


def ndcg_of(engine: Engine, placement: str, cases: Cases, k: int = 10, values: Floats | None = None) -> Array:
    """Each case's NDCG. With `values`, one an item, each hit counts for its item's value."""
    lists = lists_for(engine, placement, cases, k)
    ndcg = accuracy(lists, cases.truth, k)["ndcg"]
    if values is None:
        return ndcg
    gains = hits(lists, cases.truth) / np.log2(np.arange(2, k + 2))
    return ndcg * (gains * values[lists]).sum(axis=1) / np.maximum(gains.sum(axis=1), 1e-9)
