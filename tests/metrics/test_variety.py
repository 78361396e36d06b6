import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from endcap.data.build import build_dataset
from endcap.data.ragged import Ragged
from endcap.data.tables import Tables
from endcap.metrics.variety import coverage, diversity, novelty, serendipity, traits_of


def lists(*rows):
    return np.array(rows, np.int32)


def test_coverage_counts_only_what_is_on_offer():
    offered = np.array([True, True, False, True, True])
    assert coverage(lists([0, 1], [0, 2], [0, -1]), offered) == 2 / 4


def test_novelty_is_in_bits():
    found = novelty(lists([0, 1], [2, -1], [-1, -1]), np.array([8, 2, 0]), people=8)
    assert found == pytest.approx([(0 + 2) / 2, 3, np.nan], nan_ok=True)


def test_serendipity_needs_a_hit_that_was_not_obvious():
    assert serendipity(lists([0, 1, 2, 3]), Ragged.of([[0, 1, 5]]), Ragged.of([[0, 2]]), 4) == [1 / 4]


def test_diversity_is_one_less_the_mean_cosine():
    traits = csr_array(np.array([[1.0, 0], [2, 0], [0, 1], [1, 1], [0, 0]]))
    found = diversity(lists([0, 1, -1], [0, 1, 2], [0, 3, -1], [0, 4, -1], [0, -1, -1]), traits)
    assert found == pytest.approx([0, 2 / 3, 1 - 0.5**0.5, 1, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("columns", "name", "expected"),
    [
        ({"category": ["tea", "tea", None], "title": ["a", "b", "c"]}, "title", 1),
        ({"category": ["tea", "tea", "mugs"]}, "category", 0),
        ({"title": ["Green tea", "black TEA", None]}, "title", 0.5),
        ({}, "audience", 1 - 0.5**0.5),
    ],
)
def test_products_are_compared_by_the_best_that_is_known(columns, name, expected):
    events = pl.DataFrame({"user_id": list("uuvv"), "item_id": list("ABAC")})
    traits, basis = traits_of(build_dataset(Tables(events, pl.DataFrame({"item_id": list("ABC")} | columns))))
    assert basis == name
    assert diversity(lists([0, 1]), traits) == pytest.approx([expected])
