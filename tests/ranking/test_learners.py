import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from endcap.kernels.ranker.training import softmax_gradients
from endcap.ranking.examples import Examples
from endcap.ranking.forest import Forest, train_forest
from endcap.ranking.network import train_network


def as_one_row(values):
    return np.ascontiguousarray(values.T[:, None])


@pytest.mark.parametrize("leaves", [2, 7, 31])
def test_the_forest_scores_as_lightgbm_does(leaves):
    rng = np.random.default_rng(leaves)
    values = rng.normal(size=(2000, 6)).astype(np.float32).round(1)
    settings = {
        "num_leaves": leaves,
        "min_data_in_leaf": 5,
        "use_missing": False,
        "verbose": -1,
        "num_threads": 1,
    }
    booster = lightgbm.train(settings, lightgbm.Dataset(values[:, 1:], values[:, 1] * values[:, 4]), 20)

    forest = Forest.of(booster.dump_model()["tree_info"], np.arange(1, 6, dtype=np.int32))

    assert_allclose(forest(as_one_row(values))[0], booster.predict(values[:, 1:]), atol=1e-5)


@given(st.lists(st.floats(-5, 5), min_size=2, max_size=8), st.integers(0, 7))
def test_gradients_are_those_of_the_softmax_loss(scores, hit):
    scores, gains = np.array(scores), np.zeros(len(scores), np.float32)
    gains[hit % len(scores)] = 2
    gradients, hessians = np.empty((2, len(scores)), np.float32)
    softmax_gradients(np.array([0, len(scores)]), scores, gains, gradients, hessians)

    def loss(at):
        return -(gains * (at - np.logaddexp.reduce(at))).sum()

    measured = [(loss(scores + step) - loss(scores - step)) / 2e-4 for step in np.eye(len(scores)) * 1e-4]
    assert_allclose(gradients, measured, atol=1e-4)


@pytest.mark.parametrize(
    "learn",
    [
        lambda rows: train_forest(rows, rows.useful_columns(), 60, 0, 1)[0],
        lambda rows: train_network(rows, rows.useful_columns(), 0)[0],
    ],
)
def test_a_learner_finds_a_planted_rule(learn):
    rng = np.random.default_rng(0)
    values = rng.exponential(size=(3000, 10, 5)).astype(np.float32)
    chosen = (values[..., 1] / values[..., 3]).argmax(axis=1)
    gains = np.eye(10, dtype=np.float32)[chosen]
    taught = slice(2500)
    rows = Examples(
        np.split(values[taught].reshape(-1, 5), 2),
        gains[taught].ravel(),
        np.zeros(25_000),
        np.full(2500, 10),
        None,
        0,
        list("abcde"),
        {},
    )

    scores = learn(rows)(np.ascontiguousarray(values[2500:].transpose(2, 0, 1)))

    assert (scores.argmax(axis=1) == chosen[2500:]).mean() > 0.6  # chance is 0.1
