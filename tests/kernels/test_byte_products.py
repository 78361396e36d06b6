import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_array_equal

from endcap.data.queries import Eligible
from endcap.data.ragged import Ragged
from endcap.kernels.byte_products import is_supported, mark_reaching, rounded_queries
from endcap.models.factors import FactorIndex

SHAPES = {
    "normal": lambda random, size: random.standard_normal(size),
    "signs": lambda random, size: random.choice(
        [-1, 1], size
    ),  # every code rounds the same way, and scores tie
    "parallel": lambda random, size: 5 + random.standard_normal(size),
    "spiky": lambda random, size: random.standard_cauchy(size),
    "sparse": lambda random, size: random.random(size) < 0.1,
}
supported = njit(lambda: is_supported())


def draw(random, shape, rows, width, scale=1.0):
    return (SHAPES[shape](random, (rows, width)) * scale).astype(np.float32)


def marked(vectors, tile, floors, bias=0.0):
    lengths, longest = np.linalg.norm(vectors, axis=1), np.linalg.norm(tile, axis=1).max()
    queries, best = rounded_queries(vectors, lengths), floors.astype(np.float32)[:, None].copy()
    marks = mark_reaching(queries, np.arange(len(vectors)), best, tile, longest, np.float32(bias))
    return np.unpackbits(marks.view(np.uint8), axis=1, bitorder="little").astype(bool)


@pytest.fixture(scope="module")
def _avx2():
    if not supported():
        pytest.skip("this processor has no AVX2")


@pytest.mark.usefixtures("_avx2")
@pytest.mark.parametrize("shape", SHAPES)
@given(
    width=st.sampled_from([1, 2, 7, 64, 129, 1024]),
    scale=st.sampled_from([1e-8, 1.0, 1e6]),
    bias=st.sampled_from([0.0, -3.0, 1e4]),
    seed=st.integers(0, 100),
)
def test_no_item_that_reaches_the_floor_is_missed(shape, width, scale, bias, seed):
    random = np.random.default_rng(seed)
    tile = draw(random, shape, 256, width, scale)
    vectors = np.concatenate(
        [draw(random, shape, 24, width), tile[:4], -tile[:4]]
    )  # the extremes of a product
    scores = vectors @ tile.T + np.float32(bias)
    for rank in (0, 128, 255):
        floors = np.sort(scores, axis=1)[:, rank]
        assert marked(vectors, tile, floors, bias)[scores >= floors[:, None]].all()


@pytest.mark.usefixtures("_avx2")
def test_few_others_are_marked():
    random = np.random.default_rng(0)
    vectors, tile = draw(random, "normal", 100, 64), draw(random, "normal", 256, 64)
    assert marked(vectors, tile, (vectors @ tile.T).max(axis=1)).sum(axis=1).mean() < 4


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("bias", [0, 0.1])
def test_a_batch_gets_the_lists_of_its_rows_alone(shape, bias):
    random = np.random.default_rng(0)
    vectors, items = draw(random, shape, 70, 33), draw(random, shape, 6000, 33)
    items /= np.linalg.norm(items, axis=1, keepdims=True).clip(1e-9)
    index = FactorIndex(items, bias * random.standard_normal(len(items), np.float32))
    leaders = np.argsort(-vectors @ items.T)
    barred = Ragged.of([row[: 3 if at % 9 else 700] for at, row in enumerate(leaders)])
    eligible = Eligible(random.random(len(items)) < 0.9, barred)

    together = index.exact(vectors, 5, eligible)

    for row in range(len(vectors)):
        assert not set(together.items[row]) & set(barred[row])
        alone = index.exact(vectors[row : row + 1], 5, eligible.between(row, row + 1))
        assert_array_equal(together.items[row], alone.items[0])
        assert_array_equal(together.scores[row], alone.scores[0])
