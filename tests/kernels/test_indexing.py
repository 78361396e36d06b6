import json

import numpy as np

from endcap.kernels.indexing import deepest_nesting, number_distinct, sort_rows

OFFSETS = np.array([0, 0, 1, 700, 703, 3000])
RANDOM = np.random.default_rng(0)
ROWS = np.repeat(np.arange(5), np.diff(OFFSETS))
KEYS = RANDOM.integers(0, 900, 3000)


def test_number_distinct_numbers_each_rows_keys_by_first_sight():
    among = KEYS % 7 > 0
    seen = {}
    expected = [
        seen.setdefault(pair, len(seen)) if pair[1] % 7 else -1 for pair in zip(ROWS, KEYS, strict=True)
    ]
    numbers, firsts = number_distinct(OFFSETS, KEYS.astype(np.uint64), among)
    assert numbers.tolist() == expected
    assert firsts.tolist() == [expected.index(number) for number in range(len(seen))]


def test_sort_rows_is_a_stable_sort():
    positions = np.arange(3000)
    sort_rows(OFFSETS, positions, KEYS.astype(np.float64))
    assert positions.tolist() == np.lexsort((KEYS, ROWS)).tolist()


def test_nesting_ignores_brackets_in_strings():
    text = json.dumps({"a": ['[[["\\', {"b": "{{"}]})
    assert deepest_nesting(np.frombuffer(bytearray(text.encode()), np.uint8)) == 3
