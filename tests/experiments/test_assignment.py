import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from endcap.errors import ConfigError
from endcap.experiments.assignment import Bucketer

UNITS = [f"v{number}" for number in range(20_000)]


def variants(split, traffic=1.0):
    return np.array([split.variant(unit, traffic) for unit in UNITS])


def test_shares_are_kept_and_tests_are_independent():
    one, other = variants(Bucketer("one", [70, 0, 30])), variants(Bucketer("other", [1, 1]))
    assert np.bincount(one) / len(UNITS) == pytest.approx([0.7, 0, 0.3], abs=0.01)
    assert stats.chi2_contingency(stats.contingency.crosstab(one, other).count).pvalue > 0.01


def test_a_ramp_moves_nobody():
    split = Bucketer("ramp", [1, 1])
    few, everyone = variants(split, 0.1), variants(split)
    assert (few >= 0).mean() == pytest.approx(0.1, abs=0.01)
    assert (few == everyone)[few >= 0].all()


def test_another_process_agrees():
    code = "from endcap.experiments.assignment import Bucketer\n"
    code += "print([*map(Bucketer('s', [1] * 9).variant, 'abcdefgh')])"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert printed.decode().strip() == str([*map(Bucketer("s", [1] * 9).variant, "abcdefgh")])


@pytest.mark.parametrize("shares", [[], [0, 0], [-1, 2], [float("nan"), 1]])
def test_shares_that_split_nothing_are_refused(shares):
    with pytest.raises(ConfigError, match="cannot split"):
        Bucketer("s", shares)
