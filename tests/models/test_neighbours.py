"""The neighbour kernel and the table-scoring path, against dense arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from endcap import compute
from endcap.data.queries import Eligible
from endcap.data.ragged import Ragged, Weighted
from endcap.models.sparse import in_pieces, nearest_columns, top_products
from endcap.models.table import strongest, table_scores, table_top

seeds = st.integers(0, 10_000)


def sparse(dense):
    return Weighted.from_scipy(csr_array(np.asarray(dense, np.float32)))


def whole_numbers(rng, rows, columns, density):
    """Sums of these are exact, so ties are real ties."""
    return rng.integers(-2, 4, (rows, columns)) * (rng.random((rows, columns)) < density)


@given(seeds, st.sampled_from([1, 3, 60, 500]), st.sampled_from([0.02, 0.2, 0.9]), st.integers(1, 3))
def test_top_products_are_the_best_of_the_dense_product(seed, k, density, min_support):
    rng = np.random.default_rng(seed)
    left, right = whole_numbers(rng, 12, 20, density), whole_numbers(rng, 20, 400, density)
    product = (left @ right) * ((left != 0).astype(int) @ (right != 0) >= min_support)
    np.fill_diagonal(product, 0)

    top = top_products(sparse(left), sparse(right), 400, k, min_support=min_support, skip_diagonal=True)

    for row, values in enumerate(product):
        best = np.argsort(-values, kind="stable")[: min(k, (values > 0).sum())]
        assert_array_equal(top[row], best)
        assert_array_equal(top.between(row, row + 1).weights, values[best])


@pytest.mark.parametrize("similarity", ["cosine", "pearson", "adjusted-cosine", "jaccard"])
def test_similarities_follow_their_formulas(similarity):
    rng = np.random.default_rng(0)
    held = rng.random((40, 15)) < 0.5
    matrix = np.ma.array(rng.uniform(1, 5, held.shape), mask=~held)
    vectors = {
        "cosine": matrix,
        "pearson": matrix - matrix.mean(axis=0),
        "adjusted-cosine": matrix - matrix.mean(axis=1, keepdims=True),
        "jaccard": matrix * 0 + 1,
    }[similarity].filled(0)
    dots = vectors.T @ vectors
    own = dots.diagonal()
    scale = own[:, None] + own - dots if similarity == "jaccard" else np.sqrt(np.outer(own, own))
    expected = (dots / (scale + 2)).clip(0) * (1 - np.eye(15))

    table = nearest_columns(sparse(matrix.filled(0)), 15, 100, similarity, shrinkage=2)

    assert_allclose(table.to_scipy(15).toarray(), expected, atol=1e-6)


def test_the_thread_count_changes_nothing():
    matrix = sparse(np.random.default_rng(0).random((300, 200)) < 0.1)
    tables = []
    for threads in (1, 4):
        with compute.limit_threads(threads):
            tables.append(nearest_columns(matrix, 200, 10))
    assert_array_equal(tables[0].items, tables[1].items)
    assert_array_equal(tables[0].weights, tables[1].weights)


@given(
    seeds,
    st.sampled_from([1, 5, 70]),
    st.sampled_from([1, 7, 600]),
    st.sampled_from([(30, 0.5), (2000, 0.01)]),
)
def test_a_table_answers_as_the_dense_product_does(seed, k, rows, shape):
    rng, (width, density) = np.random.default_rng(seed), shape
    sources, table = whole_numbers(rng, rows, 10, 0.6), whole_numbers(rng, 10, width, density)
    allowed, barred = rng.random(width) < 0.8, rng.integers(0, width, (rows, 9))
    expected = np.where((sources != 0) @ (table != 0), sources @ table, -np.inf)
    candidates = rng.integers(-1, width, (rows, 50)).astype(np.int32)

    top = table_top(sparse(sources), sparse(table), k, Eligible(allowed, Ragged.of(barred.tolist())))
    scores = table_scores(sparse(sources), sparse(table), candidates)

    assert_array_equal(
        scores.total, np.where(candidates >= 0, np.take_along_axis(expected, candidates, 1), -np.inf)
    )
    terms = sources[:, :, None] * table[:, candidates].transpose(1, 0, 2) * (candidates >= 0)[:, None]
    assert_array_equal(scores.largest, terms.max(axis=1).clip(0))
    assert_array_equal(scores.source, np.where(terms.max(axis=1) > 0, terms.argmax(axis=1), -1))
    expected[:, ~allowed] = -np.inf
    np.put_along_axis(expected, barred, -np.inf, 1)
    best = np.argsort(-expected, kind="stable")[:, :k]
    values = np.take_along_axis(expected, best, 1)
    assert_array_equal(top.scores[:, :width], values)
    assert_array_equal(top.items[:, :width], np.where(values > -np.inf, best, -1))


def test_barring_nobody_from_a_row_that_reaches_every_column():
    eligible = Eligible(np.ones(8, np.bool_), Ragged.of([[-1]]))
    assert table_top(sparse([[1]]), sparse([range(1, 9)]), 2, eligible).items.tolist() == [[7, 6]]


def test_a_full_table_answers_as_its_sparse_form_does():
    rng = np.random.default_rng(0)
    sources, full = sparse(rng.random((300, 90)) < 0.05), rng.normal(size=(90, 90)).astype(np.float32)
    full[rng.random(full.shape) < 0.5] = 0
    eligible = Eligible(rng.random(90) < 0.9, sources.plain())
    candidates = rng.integers(-1, 90, (300, 20)).astype(np.int32)
    answers = [
        (*table_top(sources, table, 3, eligible), *table_scores(sources, table, candidates))
        for table in (full, sparse(full))
    ]
    for one, other in zip(*answers, strict=True):
        assert_array_equal(one, other)


def test_a_long_history_keeps_its_weightiest_and_then_its_latest_items():
    kept = strongest(sparse([[1, -5, 1, 1, 3], [0, 1, 0, 0, 0]]), 3)
    assert [kept[0].tolist(), kept[1].tolist()] == [[1, 3, 4], [1]]


def test_long_rows_are_cut_evenly():
    assert in_pieces(sparse([[1] * 9, [0] * 9, [1] * 4 + [0] * 5]), 4).lengths.tolist() == [3, 3, 3, 0, 4]
