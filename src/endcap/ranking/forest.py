"""Boosted trees: trained by LightGBM, and kept as arrays so that answering does not need it."""

from typing import Any, NamedTuple

import numpy as np

from endcap.arrays import Array, Floats, Indices
from endcap.errors import ModelError
from endcap.kernels.ranker.scoring import SPLITS_PER_PASS, run_forest
from endcap.kernels.ranker.training import softmax_gradients
from endcap.ranking.examples import Examples

MOST_LEAVES = 31
_MANY_CASES = 20_000  # with fewer, deep and finely cut trees learn noise


class Forest(NamedTuple):
    """One row a tree."""

    features: Indices
    thresholds: Floats
    survivors: Array  # a bit for each leaf that is still in reach after going right
    leaves: Floats

    def __call__(self, values: Floats) -> Floats:
        return run_forest(values, *self)

    def reading(self, columns: Indices) -> "Forest":
        """The same trees, for values in which feature f has moved to `columns[f]`."""
        return self._replace(features=columns[self.features])

    @property
    def used(self) -> Indices:
        """The features that it splits on. A padding split lets no leaf survive."""
        return np.unique(self.features[self.survivors != 0])

    @staticmethod
    def of(trees: list[dict[str, Any]], columns: Indices) -> "Forest":
        """From `Booster.dump_model()["tree_info"]`, trained on the features `columns` with none missing."""
        splits = max((tree["num_leaves"] - 1 for tree in trees), default=0)
        shape = len(trees), -(-splits // SPLITS_PER_PASS) * SPLITS_PER_PASS
        forest = Forest(
            np.zeros(shape, np.int32),
            np.full(shape, np.finfo(np.float32).max, np.float32),
            np.zeros(shape, np.uint32),
            np.zeros((len(trees), MOST_LEAVES + 1), np.float32),
        )

        def write(tree: int, node: dict[str, Any], first_leaf: int) -> int:
            """Returns the first leaf to the right of this node."""
            if "leaf_value" in node:
                forest.leaves[tree, first_leaf] = node["leaf_value"]
                return first_leaf + 1
            middle, at = write(tree, node["left_child"], first_leaf), (tree, node["split_index"])
            # Rounded down, so that a float32 falls on the same side as it does of the double.
            threshold = np.float32(node["threshold"])
            forest.thresholds[at] = (
                threshold if float(threshold) <= node["threshold"] else np.nextafter(threshold, -np.inf)
            )
            forest.features[at] = columns[node["split_feature"]]
            forest.survivors[at] = 0xFFFFFFFF ^ ((1 << middle) - (1 << first_leaf))
            return write(tree, node["right_child"], middle)

        for index, tree in enumerate(trees):
            write(index, tree["tree_structure"], 0)
        return forest


def train_forest(
    examples: Examples, columns: Indices, trees: int, seed: int, threads: int
) -> tuple[Forest, Floats]:
    """Trees that read `columns`, and the gain that each feature gave. The loss is a softmax over each case."""
    try:
        import lightgbm
    except OSError as error:
        raise ModelError(
            f"LightGBM cannot start ({error}). Install OpenMP: `apt install libgomp1`, or `brew install libomp`."
        ) from error

    offsets = examples.offsets
    wanted = examples.gains * np.float32(np.count_nonzero(examples.gains) / examples.gains.sum())
    gradients, hessians = np.empty((2, len(wanted)), np.float32)

    def objective(scores: Array, _: object) -> tuple[Floats, Floats]:
        softmax_gradients(
            offsets, np.add(scores, examples.shifts, dtype=np.float32), wanted, gradients, hessians
        )
        return gradients, hessians

    many = len(examples.sizes) >= _MANY_CASES
    settings = {
        "objective": objective,
        "num_leaves": MOST_LEAVES if many else 16,
        "extra_trees": not many,
        "learning_rate": 16 / max(trees, 80),
        "feature_fraction": 0.3,
        "min_data_in_leaf": int(np.clip(len(wanted) // 500, 20, 300)),
        "lambda_l2": 100,
        "max_bin": 63,
        "bin_construct_sample_cnt": 10_000,
        "feature_pre_filter": False,
        "use_missing": False,
        "force_col_wise": True,
        "deterministic": True,
        "seed": seed,
        "num_threads": threads,
        "verbose": -1,
    }
    values = np.concatenate([piece[:, columns] for piece in examples.values])
    booster = lightgbm.train(settings, lightgbm.Dataset(values, wanted), trees)
    gains = np.zeros(len(examples.features), np.float32)
    gains[columns] = booster.feature_importance("gain")
    return Forest.of(booster.dump_model()["tree_info"], columns), gains
