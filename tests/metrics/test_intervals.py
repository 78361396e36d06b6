from math import inf, isnan

import numpy as np
import pytest

from endcap.metrics.intervals import clustered, difference, estimate, lift
from endcap.metrics.ratings import mae, rmse


def test_students_interval():
    margin = 2.776 * (2.5 / 5) ** 0.5
    assert estimate(np.array([1, 2, np.nan, 3, 4, 5])) == pytest.approx((3, 3 - margin, 3 + margin), abs=1e-3)


def test_one_case_proves_nothing():
    assert difference(np.ones(1), np.zeros(1)) == (1, -inf, inf)
    assert isnan(estimate(np.empty(0)).mean)


def test_pairing_finds_a_small_steady_gain():
    b = np.random.default_rng(0).random(50)
    assert difference(b + 0.01, b).low > 0
    assert lift(b * 1.02, b) == pytest.approx((0.02, 0.02, 0.02))


def test_lift_where_one_side_never_scores():
    some = np.array([1.0, 0, 0, 0])
    assert isnan(lift(some, np.zeros(4)).mean)
    assert lift(np.zeros(4), some).mean == -1
    assert lift(np.zeros(4), some).high > 0


def test_lift_intervals_hold_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    held = 0
    for _ in range(1000):
        keenness = rng.random(300)
        found = lift(rng.random(300) < 0.3 * keenness, rng.random(300) < 0.1 * keenness)
        held += found.low <= 2 <= found.high
    assert 930 <= held <= 970


def test_copies_of_one_persons_row_add_no_certainty():
    values = np.array([0.0, 0.2, 1.0, 0.5])
    copied = clustered(np.repeat(values, 10), np.repeat([7, 3, 9, 1], 10))
    assert estimate(copied) == pytest.approx(estimate(values))


def test_strangers_are_not_one_person():
    values = np.array([0.0, 0.2, 1.0, 0.5])
    assert estimate(clustered(values, np.full(4, -1))) == pytest.approx(estimate(values))


def test_clusters_keep_the_mean_of_the_rows():
    assert clustered(np.array([1.0, 1, 1, 0, np.nan]), np.array([0, 0, 0, 1, 2])).mean() == pytest.approx(
        0.75
    )


def test_rating_errors():
    predicted, actual = np.array([3.0, 4, 1, 5]), np.array([4.0, 4, 3, 4])
    assert rmse(predicted, actual).mean == pytest.approx((6 / 4) ** 0.5)
    assert mae(predicted, actual, np.array([0, 0, 0, 1])).mean == pytest.approx(1)
