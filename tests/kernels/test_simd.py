import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from endcap.kernels.simd import aligned_zeros, dot, load, prefetch, store, width_of, zeros


@njit(cache=True)
def mix(table, width):
    prefetch(table, 2, width)
    x, y = load(table, 0, width), load(table, 2, width)
    store(table, 1, zeros(width) + dot(x, y) * x - x * y)


@pytest.mark.parametrize("factors", [1, 7, 64, 100])
def test_vector_arithmetic_matches_numpy_and_touches_only_its_row(factors):
    table = np.random.default_rng(0).random((3, factors), np.float32)
    x, _, y = table.copy()

    mix(table, width_of(factors))

    assert_allclose(table, [x, x @ y * x - x * y, y], rtol=1e-5, atol=1e-6)


def test_a_table_starts_on_a_cache_line():
    assert all(aligned_zeros(rows, 5).ctypes.data % 64 == 0 for rows in range(1, 20))


@pytest.mark.slow
def test_a_kernel_of_constant_width_comes_from_the_disk_cache():
    program = """
import numpy as np
from endcap.kernels.als import improve_rows
from endcap.kernels.simd import width_of
table = np.ones((2, 64), np.float32)
improve_rows(np.zeros(3, int), np.zeros(0, np.int32), table[0], table, table, False, 1, 0.1, width_of(64))
print(len(improve_rows.stats.cache_hits), len(improve_rows.stats.cache_misses))
"""
    runs = [subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2)]
    assert runs[1].split() == ["1", "0"]
