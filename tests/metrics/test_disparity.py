import numpy as np
import pytest

from endcap.metrics.disparity import chance_of_gap, gini, standing_out


def test_gini():
    assert gini(np.array([5, 5, 5, 5])) == 0
    assert gini(np.array([0, 0, 8, 0])) == pytest.approx(3 / 4)
    assert gini(np.array([1, 3])) == pytest.approx(1 / 4)


def test_rare_hits_in_a_small_group_seldom_look_like_a_gap():
    rng = np.random.default_rng(0)
    chances = [chance_of_gap(*np.split((rng.random(1000) < 0.05) * 1.0, [20])) for _ in range(2000)]
    assert np.mean(np.array(chances) < 0.01) <= 0.01


def test_one_favoured_group_does_not_taint_the_rest():
    groups = np.repeat([0, 1, 2, -1], 200)
    values = np.random.default_rng(0).normal(1 + 3 * (groups == 1) + 9 * (groups == -1), 0.1)
    ((group, others),) = standing_out(values, groups, lambda a, b: abs(a - b) > 0.2, 0.01)
    assert group == 1
    assert set(groups[others]) == {0, 2}
