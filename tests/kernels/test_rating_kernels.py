import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from endcap.data.ragged import Weighted
from endcap.kernels.ratings import implicit_epoch
from endcap.kernels.simd import width_of
from endcap.models.rating_factors import Ridge

problems = given(st.integers(0, 40), st.integers(1, 12), st.integers(0, 99))
quickly = settings(max_examples=30, derandomize=True, deadline=None)


def problem(count, width, seed, copies=1):
    """The same row `copies` times, and the item factors that explain it."""
    rng = np.random.default_rng(seed)
    items, stars = rng.permutation(40)[:count].astype(np.int32), rng.normal(size=count).astype(np.float32)
    row = Weighted(np.array([0, count]), items, stars)
    return row.take(np.zeros(copies, np.int32)), rng.normal(0, 0.5, (40, width)).astype(np.float32)


@problems
@quickly
def test_a_solution_meets_the_normal_equations(count, width, seed):
    row, factors = problem(count, width, seed)
    prior, expected = np.full((1, width + 1), 0.3, np.float32), np.linspace(-1, 1, 40, dtype=np.float32)
    penalties = np.linspace(1, 3, width + 1, dtype=np.float32)

    solution = Ridge(penalties, 0.1).solve(row, factors, expected, prior)

    design, pull = np.c_[factors[row.items], np.ones(count)], penalties + 0.1 * count
    targets = design.T @ (row.weights - expected[row.items]) + pull * prior[0]
    assert_allclose(solution[0], np.linalg.solve(design.T @ design + np.diag(pull), targets), atol=2e-3)


@problems
@quickly
def test_a_non_negative_solution_is_scipys(count, width, seed):
    row, factors = problem(count, width, seed)
    ridge = Ridge(np.ones(width, np.float32), nonnegative=True)
    solution = ridge.solve(row, factors, np.zeros(40, np.float32), np.zeros((1, width), np.float32))
    exact, _ = nnls(np.r_[factors[row.items], np.eye(width)], np.r_[row.weights, np.zeros(width)])
    assert_allclose(solution[0], exact, atol=2e-3)


def test_shocks_draw_from_the_posterior_and_the_error_is_reported():
    rows, factors = problem(10, 2, 0, copies=20_000)
    draws = np.zeros((len(rows), 2), np.float32)
    shocks = np.random.default_rng(0).standard_normal((len(rows), 2 * 10), np.float32)

    ridge = Ridge(np.ones(2, np.float32))
    error = ridge.sweep(rows, factors, np.zeros(40, np.float32), draws.copy(), draws, 10, shocks)

    design, stars = factors[rows[0]], rows.weights[:10]
    covariance = np.linalg.inv(design.T @ design + np.eye(2))
    assert_allclose(draws.mean(axis=0), covariance @ design.T @ stars, atol=0.015)
    assert_allclose(np.cov(draws.T), covariance, atol=0.015)
    assert_allclose(error, ((draws @ design.T - stars) ** 2).sum(), rtol=1e-4)


def test_the_short_form_of_svdpp_equals_the_textbook_steps():
    row, factors = problem(12, 20, 0)
    met, rate, keep = np.arange(40, dtype=np.int32), np.float32(0.02), np.float32(0.99)
    implicit, person = factors[::-1] / 4, factors[:1] / 2
    p, q, y, b, c = person[0].copy(), factors.copy(), implicit.copy(), 0.0, np.zeros(40)
    for item, stars in zip(row.items, row.weights, strict=True):
        whole, other = p + y.sum(axis=0) / 40**0.5, q[item].copy()
        step = rate * (stars - b - c[item] - whole @ other)
        b, c[item], q[item] = keep * b + step, keep * c[item] + step, keep * other + step * whole
        p, y = keep * p + step * other, keep * y + step * other / 40**0.5

    fit = person, np.zeros(1, np.float32), factors, np.zeros(40, np.float32), implicit
    implicit_epoch(
        row.offsets, row.items, row.weights, np.array([0, 40]), met, *fit, rate, keep, width_of(20)
    )

    for ours, textbook in zip(fit, (p[None], [b], q, c, y), strict=True):
        assert_allclose(ours, textbook, atol=1e-5)
