from math import log2

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.data.ragged import Ragged
from endcap.metrics.accuracy import accuracy

A, B, C, D, E, F = range(6)


def scored(items, relevant, k):
    scores = accuracy(np.array([items], np.int32), Ragged.of([relevant]), k)
    return {name: values[0] for name, values in scores.items()}


def test_one_relevant_item_in_five():
    assert scored([A, B, C, D, E], [A], 5) == pytest.approx(
        {"precision": 0.2, "recall": 1, "hit_rate": 1, "ndcg": 1, "map": 1, "mrr": 1}
    )


def test_a_perfect_list_shorter_than_the_truth():
    assert scored([A, B], [A, B, C, D], 2) == pytest.approx(
        {"precision": 1, "recall": 0.5, "hit_rate": 1, "ndcg": 1, "map": 1, "mrr": 1}
    )


def test_hits_in_second_and_fourth_place():
    assert scored([A, B, C, D, F], [B, D, F], 4) == pytest.approx(
        {
            "precision": 2 / 4,
            "recall": 2 / 3,
            "hit_rate": 1,
            "ndcg": (1 / log2(3) + 1 / log2(5)) / (1 + 1 / log2(3) + 1 / log2(4)),
            "map": (1 / 2 + 2 / 4) / 3,
            "mrr": 1 / 2,
        }
    )


def test_a_short_list_is_judged_on_all_k_slots():
    assert scored([A, -1], [A, B, C], 4) == scored([A, D, E, F], [A, B, C], 4)


def test_repeats_earn_nothing():
    assert scored([A, A, A], [A, A, B], 3) == scored([A, C, D], [A, B], 3)


def test_nothing_relevant_scores_zero():
    assert set(scored([A, -1], [], 2).values()) == {0}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.permutations(range(8)), st.sets(st.integers(0, 7), min_size=1), st.integers(1, 10))
def test_no_order_beats_the_relevant_items_first(items, relevant, k):
    best = scored(sorted(items, key=lambda item: item not in relevant), list(relevant), k)
    assert (best["ndcg"], best["map"], best["mrr"]) == pytest.approx((1, 1, 1))
    assert all(0 <= value <= best[name] + 1e-12 for name, value in scored(items, list(relevant), k).items())
