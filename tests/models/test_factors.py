import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from endcap.data.queries import Eligible
from endcap.data.ragged import Ragged
from endcap.models.factors import FactorIndex


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    rows=st.sampled_from([0, 1, 7, 8, 300]),
    items=st.sampled_from([1, 5, 256, 700]),
    width=st.sampled_from([1, 3, 40]),
    k=st.sampled_from([1, 10, 300]),
    share_allowed=st.sampled_from([0, 0.03, 0.9]),
    biased=st.booleans(),
)
def test_the_search_is_exact_and_ties_go_to_the_lower_index(rows, items, width, k, share_allowed, biased):
    random = np.random.default_rng(0)
    # Small integers: products are exact, and ties and zero vectors are common.
    factors = (random.integers(-2, 3, (items, width)) * random.integers(0, 9, (items, 1))).astype(np.float32)
    vectors = random.integers(-2, 3, (rows, width)).astype(np.float32)
    bias = random.integers(-9, 10, items).astype(np.float32) * biased
    barred = Ragged.of([random.integers(items, size=row % 20).tolist() for row in range(rows)])
    allowed = random.random(items) < share_allowed

    top = FactorIndex(factors, bias if biased else None).best(vectors, k, Eligible(allowed, barred))

    scores = vectors @ factors.T + bias
    scores[:, ~allowed | (~factors.any(axis=1) & (bias == 0))] = -np.inf
    scores[~vectors.any(axis=1)] = -np.inf
    scores[barred.rows, barred.items] = -np.inf
    scores = np.pad(scores, [(0, 0), (0, k)], constant_values=-np.inf)
    order = np.argsort(-scores, kind="stable")[:, :k]
    expected = np.take_along_axis(scores, order, axis=1)
    assert_array_equal(top.scores, expected)
    assert_array_equal(top.items, np.where(expected > -np.inf, order, -1))


@pytest.mark.parametrize("width", [10, 64, 100])
def test_a_row_gets_the_same_list_alone_as_in_a_batch_even_among_near_ties(width):
    random = np.random.default_rng(1)
    factors = (random.normal(size=width) + 1e-6 * random.normal(size=(900, width))).astype(np.float32)
    vectors = random.normal(size=(40, width)).astype(np.float32)
    index, eligible = FactorIndex(factors), Eligible(np.ones(900, bool), Ragged.empty(40))

    batch = index.best(vectors, 10, eligible)

    assert_array_equal(index.score(vectors, batch.items), batch.scores)
    for row in range(40):
        alone = index.best(vectors[row : row + 1], 10, eligible.between(row, row + 1))
        assert_array_equal(alone.items[0], batch.items[row])


def test_padding_unseen_items_and_zero_vectors_get_no_opinion():
    index = FactorIndex(np.array([[1, 2], [0, 0], [0, 0]], np.float32), np.array([0.5, 0, 2], np.float32))
    vectors = np.array([[1, 1], [0, 0]], np.float32)

    scores = index.score(vectors, np.tile(np.array([0, 1, 2, -1], np.int32), (2, 1)))

    assert_allclose(scores, [[3.5, -np.inf, 2, -np.inf], [-np.inf] * 4])
