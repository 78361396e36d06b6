"""What a ranker learns for one task, and the two stages that use it: retrieve candidates, then score them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from endcap import compute
from endcap.arrays import Floats, Indices
from endcap.errors import ModelError
from endcap.models.base import State
from endcap.ranking.examples import Examples
from endcap.ranking.forest import Forest, train_forest
from endcap.ranking.network import Network, train_network
from endcap.ranking.store import ALWAYS_READ, OF_VISIT, FeatureComputer, FeatureStore, Retriever
from endcap.ranking.tasks import QueryParts

_USELESS = 0.002  # a source is dropped if it alone found less than this share of the hits
# Cold users, cold items and narrow filters rest on these sources.
_ALWAYS_KEPT = ("popular", "new", "content")
_MOST_TREE_ROWS = 500_000

# A lean scorer gives up the slow blocks that hold this much of the importance between them, and more sources.
_IMPORTANCE_DROPPED, _USELESS_IF_LEAN = 0.2, 0.015
_PILOT_ROWS, _PILOT_EFFORT = 60_000, 0.3


def learn(
    examples: Examples, *, trees: int, seed: int, threads: int, effort: float = 1, lean: bool = False
) -> State:
    """Train the network, and any trees, and return the arrays of a `Scorer`.

    Args:
        effort: Scales the network's epochs.
        lean: Drop the slow feature blocks and the sources that add least, for a quicker list.
    """
    columns = examples.useful_columns()
    with compute.limit_threads(1):  # its matrices are too small to share out
        if lean:
            columns = _without_weak_blocks(examples, columns, seed)
        network, importances = train_network(examples, columns, seed, effort)
    state = {f"network_{name}": array for name, array in network._asdict().items()}
    if trees:
        forest, gains = train_forest(examples.at_most(_MOST_TREE_ROWS, seed), columns, trees, seed, threads)
        state |= {f"forest_{name}": array for name, array in forest._asdict().items()}
        importances = ((importances + gains / max(float(gains.sum()), 1e-20)) / 2).astype(np.float32)
    sources, quotas = list(examples.quotas), np.array(list(examples.quotas.values()), np.int32)
    bits = 1 << np.arange(len(sources))
    found, alone = (examples.found_by[:, None] & bits) > 0, examples.found_by[:, None] == bits
    is_useless = alone.mean(axis=0) < (_USELESS_IF_LEAN if lean else _USELESS)
    quotas[is_useless & ~np.isin(sources, _ALWAYS_KEPT)] = 0
    return state | {
        "names": np.array(examples.features, np.str_),
        "gains": importances,
        "sources": np.array(sources, np.str_),
        "quotas": quotas,
        "recall": found.sum(axis=0) / examples.wanted,
        "visits": np.array([examples.visits]),
    }


def _without_weak_blocks(examples: Examples, columns: Indices, seed: int) -> Indices:
    """A quick pilot network shows which blocks count least. Their work mostly repeats that of the others."""
    _, importances = train_network(examples.at_most(_PILOT_ROWS, seed), columns, seed, _PILOT_EFFORT)
    blocks = np.array(examples.blocks)
    shares = np.bincount(blocks, importances)
    shares[ALWAYS_READ] = np.inf
    weakest_first = np.argsort(shares, kind="stable")
    dropped = weakest_first[shares[weakest_first].cumsum() <= _IMPORTANCE_DROPPED]
    return columns[~np.isin(blocks[columns], dropped)]


class Scored(NamedTuple):
    logits: Floats  # (rows, candidates)
    values: Floats  # (features, rows, candidates), in the order of `Scorer.columns`


class Scorer:
    """Finds its features by name, and computes only the blocks that it reads, or that its caller `also_needs`."""

    def __init__(self, learned: State, store: FeatureStore, also_needs: Collection[str] = ()) -> None:
        self.learned = learned
        self.quotas = dict(zip(learned["sources"].tolist(), learned["quotas"].tolist(), strict=True))
        self.retrieve = Retriever(store, self.quotas)
        names: list[str] = learned["names"].tolist()
        network = Network(*(learned[f"network_{name}"] for name in Network._fields))
        forest = None
        if "forest_leaves" in learned:
            forest = Forest(*(learned[f"forest_{name}"] for name in Forest._fields))
        needed = {names[at] for at in (*network.columns, *(forest.used if forest else ()))} | set(also_needs)
        self.reads_visit = any(name.startswith(OF_VISIT) for name in (*needed, *self.retrieve.labels))
        self._features = FeatureComputer(store, needed)
        self.columns = {name: column for column, name in enumerate(self._features.names)}
        if missing := sorted(needed - self.columns.keys()):
            raise ModelError(
                f"The ranker was trained on the feature {missing[0]!r}, which this data does not give. Train it again."
            )
        moved = np.array([self.columns.get(name, 0) for name in names], np.int32)
        self._network, self._forest = network.reading(moved), forest.reading(moved) if forest else None

    def __call__(self, queries: QueryParts, candidates: Indices, retrieved: Indices) -> Scored:
        """Score `candidates`, which start with the `retrieved`."""
        values = self._features(queries, candidates, retrieved)
        logits = self._network(values)
        return Scored((logits + self._forest(values)) / 2 if self._forest else logits, values)

    def importances(self) -> dict[str, float]:
        """Each feature's share, the largest first."""
        names, gains = self.learned["names"].tolist(), self.learned["gains"]
        return {names[at]: float(gains[at] / gains.sum()) for at in np.argsort(-gains) if gains[at]}

    def recall(self) -> dict[str, float]:
        recalls = zip(self.quotas, self.learned["recall"].tolist(), strict=True)
        return {label: recall for label, recall in recalls if recall}
