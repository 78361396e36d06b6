"""Whether a factor model gets approximate search, and how hard it must search: both are found by trying it."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from endcap import compute, progress
from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries
from endcap.data.ragged import Ragged
from endcap.errors import ConfigError
from endcap.kernels.rows import group_order
from endcap.models.factors import FactorIndex, FactorModel
from endcap.models.vector_index import IVFIndex

PROMISED_RECALL = 0.97
MISSING = "Approximate search needs faiss: pip install 'endcap[ann]'."

_AIMED_RECALL = 0.985  # on the queries that set the effort, so that the others keep the promise
_LIST = 10
_QUERIES = 400  # of each shape
_LONGEST = 1024  # vectors that win too often to be left to a cell's centre
_ROWS_PER_CELL, _ROWS_PER_BLOCK = 40, 2**16

# Costs are counted in items read, and not timed, so that a seed fixes the model.
_WORTH_TRYING = 16_000
_SAVING = 2  # what giving up exactness must gain


def check_installed() -> None:
    if find_spec("faiss") is None:
        raise ConfigError(MISSING)


def add_ivf_index(model: FactorModel, data: Dataset, always: bool = False) -> list[dict[str, Any]]:
    """Give a fitted model approximate search where it is quicker, or `always`. Returns what was measured."""
    if data.n_items < (0 if always else _WORTH_TRYING) or not data.n_events:
        return []
    queries, state, reports = _sample(data), dict(model.state), []
    for name, (index, vectors) in model.searches(queries).items():
        asked = np.flatnonzero(vectors.any(axis=1)).astype(np.int32)
        if len(asked) < 2 or len(index.order) < 2 * _LONGEST:
            continue
        eligible = Eligible(data.offered, queries.history.plain()).take(asked)
        tuning = _RecallTest(index, vectors[asked], eligible, 0)
        if not always and tuning.exact_cost < _WORTH_TRYING:
            continue
        check_installed()
        progress.report(f"Building the search index of {model.name}")
        ivf = _build_index(index)
        searched = FactorIndex(index.factors, index.bias, ivf)
        probes = tuning.fewest_probes(searched, len(ivf.centres))
        recall = _RecallTest(index, vectors[asked], eligible, 1).recall(searched, probes)
        cost = len(ivf.centres) + np.mean([len(ivf.places(each[None], probes)) for each in vectors[asked]])
        used = recall >= PROMISED_RECALL and (always or bool(_SAVING * cost < tuning.exact_cost))
        reports.append({"vectors": name, "used": used, "recall": recall, "read": int(cost)})
        if used:
            state |= replace(ivf, probes=probes).state(name)
    if len(state) > len(model.state):
        model.restore(state, model.parts, data)
    return reports


def _sample(data: Dataset) -> Queries:
    """People, product pages and carts, of products as often as they are chosen."""
    random, events = np.random.default_rng(0), data.histories
    people = np.full(3 * _QUERIES, -1, np.int32)
    people[:_QUERIES] = random.choice(np.flatnonzero(events.lengths), _QUERIES)
    items = random.choice(events.items, (2, _QUERIES))
    viewed, cart = (
        Ragged((np.arange(len(people) + 1) - shape * _QUERIES).clip(0, _QUERIES), items[shape - 1])
        for shape in (1, 2)
    )
    return data.queries_for(people, viewed, cart)


def _build_index(index: FactorIndex) -> IVFIndex:
    import faiss

    def points(items: Indices) -> Floats:
        return np.column_stack([index.factors[items], index.bias[items]])

    rest = index.order[_LONGEST:]
    count = int(2 * np.sqrt(len(rest)))
    faiss.omp_set_num_threads(compute.thread_count())  # its OpenMP loads too late for `limit_threads`
    means = faiss.Kmeans(index.factors.shape[1] + 1, count, niter=6, min_points_per_centroid=1)
    means.train(points(rest[:: max(1, len(rest) // (_ROWS_PER_CELL * count))]))
    blocks = compute.even_blocks(len(rest), _ROWS_PER_BLOCK)
    nearest = [means.assign(points(rest[start:stop]))[1] + 1 for start, stop in blocks]
    cell = np.concatenate([np.zeros(_LONGEST), *nearest]).astype(np.int32)
    offsets, places = group_order(cell, count + 1)
    centres = np.pad(np.asarray(means.centroids), ((1, 0), (0, 0)))
    # The mean of a loose cell is short, which would hide its members: it gets their length.
    lengths = np.sqrt(np.einsum("ij,ij->i", index.factors, index.factors))[index.order]
    stretch = np.bincount(cell, lengths, count + 1) / np.diff(offsets).clip(1)
    stretch /= np.linalg.norm(centres[:, :-1], axis=1).clip(1e-30) + (np.arange(count + 1) == 0)
    vectors = (centres[:, :-1] * stretch[:, None]).astype(np.float32)
    return IVFIndex(index.order[places], offsets, vectors, centres[:, -1].copy(), count)


class _RecallTest:
    """Every other query, with its exact answer."""

    def __init__(self, index: FactorIndex, vectors: Floats, eligible: Eligible, half: int) -> None:
        rows = np.arange(half, len(vectors), 2, dtype=np.int32)
        self._vectors, self._eligible = vectors[rows], eligible.take(rows)
        self._floors = index.exact(self._vectors, _LIST, self._eligible).scores[:, -1]
        self.exact_cost = float(index.depths(self._vectors, self._floors).mean())

    def recall(self, index: FactorIndex, probes: int) -> float:
        """An item that ties with the exact list's last counts as found."""
        top = index.probed(self._vectors, _LIST, self._eligible, probes)
        return float((top.scores >= self._floors[:, None]).mean())

    def fewest_probes(self, index: FactorIndex, cells: int) -> int:
        probes = 4
        while probes < cells and self.recall(index, probes) < _AIMED_RECALL:
            probes += probes // 3
        return probes
