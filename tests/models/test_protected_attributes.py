import polars as pl
import pytest

from endcap.models.demographic import groupings_of


def is_used(column, named=None):
    return bool(groupings_of(pl.DataFrame({column: ["1", "2"] * 10}), named, 5))


@pytest.mark.parametrize(
    "column",
    ["Konfession", "płeć", "性別", "origine_ethnique", "health_plan", "country_of_birth", "group", "q17"],
)
def test_a_column_that_is_not_known_to_be_harmless_counts_only_if_named(column):
    assert not is_used(column) and is_used(column, (column,))


@pytest.mark.parametrize(
    "column", ["ageBand", "Tranche d'âge", "Default Address Country Code", "Código postal", "Haushaltsgröße"]
)
def test_age_and_place_count_unasked(column):
    assert is_used(column)
