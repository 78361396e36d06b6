import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from endcap.data.attributes import ItemAttributes
from endcap.data.build import build_dataset
from endcap.data.queries import Eligible, Event, Visit
from endcap.data.ragged import Ragged
from endcap.data.tables import Tables
from endcap.engine.engine import Engine
from endcap.errors import ConfigError, ModelError
from endcap.models import Content, Popular, Search, Why
from endcap.models.features import item_features, similarity
from endcap.models.features.fields import FeatureSettings, fields_of
from endcap.models.features.words import words_by_row, words_of
from endcap.simulation.synthetic import SyntheticShop


def shop(**columns):
    ids = list("ABCDEFGH"[: len(next(iter(columns.values())))])
    events = pl.DataFrame({"user_id": ["u"], "item_id": ["A"], "event": ["rating"], "rating": [5.0]})
    return build_dataset(Tables(events, pl.DataFrame({"item_id": ids, **columns})))


def ranked(data, visit=None, **options):
    """The ids that the model has an opinion on, best first, less the visit's own."""
    queries = data.queries([visit or Visit(viewed=["A"])])
    top = Content(**options).fit(data).retrieve(queries, 8, Eligible(data.offered, queries.history))
    return "".join(data.items[item] for item in top.items[0] if item >= 0)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"title": ["Red Café Mugs", "garden hose", "blue mug", "red cafe mug"]}, "DC"),
        ({"description": ["<p>soft&nbsp;wool</p>", "<p>hard&nbsp;steel</p>", "Wool"]}, "C"),
        ({"brand": ["Acme", "Other", " acme"]}, "C"),
        ({"category": ["Home > Mugs", "Home > Lamps", "Garden", "Home > Mugs"]}, "DB"),
        ({"tags": [["eco", "gift"], ["gift"], ["sale"], ["gift", "eco"], []]}, "DB"),
        ({"genres": ["Action|Comedy", "Comedy", "Drama", "Comedy|Action"]}, "DB"),
        ({"size": ["S", "XXXL", "L", "M"]}, "DC"),
        ({"title": ["緑茶の葉", "赤い靴", "緑茶"]}, "C"),
    ],
)
def test_each_kind_of_column_makes_products_alike(columns, expected):
    assert ranked(shop(**columns)) == expected


def test_nearer_numbers_are_more_alike():
    assert ranked(shop(price=[10.0, 900.0, 30.0, 11.0, 100.0, 200.0, 300.0, float("nan")])) == "DC"


def test_a_shop_can_order_its_own_levels():
    data = shop(roast=["light", "burnt", "dark", "medium"])
    assert ranked(data) == ""
    assert ranked(data, ordinal={"roast": ["Light", "Medium", "Dark", "Burnt"]}) == "DC"


def test_bookkeeping_is_never_a_feature():
    same = ["x", "x", "y"]
    books = dict.fromkeys(["group_id", "url", "image_url", "Variant SKU", "supplierId", "unit_cost"], same)
    data = shop(cost=[1.0, 1.0, 9.0], stock=[5, 5, 1], photo=["https://a", "https://a", "https://b"], **books)
    assert fields_of(data.catalogue.frame, FeatureSettings()) == []
    with pytest.raises(ModelError, match="no titles or attributes"):
        Content().fit(data)


def test_weights_choose_what_matters():
    data = shop(brand=["a", "a", "b"], colour=["red", "blue", "red"])
    assert ranked(data) == "BC"
    assert ranked(data, weights={"colour": 3}) == "CB"
    assert ranked(data, weights={"colour": 0}) == "B"
    with pytest.raises(ConfigError, match="Did you mean 'colour'"):
        ranked(data, weights={"color": 2})


def test_blank_products_have_empty_rows_and_the_rest_unit_length():
    data = shop(title=["mug", None, "", "big mug"], price=[1.0, None, None, 3.0], note=[None] * 4)
    rows, _ = item_features(data.catalogue)
    assert_allclose(np.bincount(rows.rows, rows.weights**2), [1, 0, 0, 1], rtol=1e-6)
    assert ranked(data, Visit(viewed=["B"])) == ""


def test_a_purchase_outweighs_a_view():
    data = shop(title=["tea", "saw", "green tea", "hand saw"])
    assert ranked(data, Visit(events=[Event("A", "purchase"), Event("B", "view")])) == "CD"
    assert ranked(data, Visit(events=[Event("A", "view"), Event("B", "purchase")])) == "DC"


def test_a_low_rating_counts_against_what_resembles_it():
    data = shop(genres=["space|comedy", "horror", "space|horror", "space|drama", "horror|drama"])
    liked = Event("A", "rating", value=5)
    assert set(ranked(data, Visit(events=[liked]))) == {"C", "D"}
    assert ranked(data, Visit(events=[liked, Event("B", "rating", value=1)])) == "D"


def test_the_reason_names_the_product_resembled():
    data = shop(title=["tea", "saw", "green tea", "hand saw", "lamp"])
    evidence = Content().fit(data).explain(data.queries([Visit(viewed=["A", "B"])]), np.int32([[2, 3, 4, 0]]))
    assert evidence.sources.tolist() == [[0, 1, -1, 0]]
    assert evidence.why.tolist() == [[Why.RESEMBLES, Why.RESEMBLES, Why.CATALOGUE, Why.AGAIN]]


def test_a_known_row_given_as_new_is_described_the_same(data):
    model = Content().fit(data)
    again = model.describe(data.catalogue.frame)
    assert_array_equal(again.terms.items, model.products.terms.items)
    assert_allclose(again.terms.weights, model.products.terms.weights, rtol=1e-5)


def test_new_rows_find_their_nearest_with_any_columns():
    model = Content().fit(shop(title=["red mug", "saw", "blue mug"], price=[1.0, 50.0, 2.0]))
    top = model.nearest(pl.DataFrame({"title": ["Blue Mugs XL", "unheard of", None], "other": [1, 2, 3]}), 2)
    assert top.items.tolist() == [[2, 0], [-1, -1], [-1, -1]]


@pytest.mark.slow
def test_a_loaded_model_answers_without_the_fitting_libraries(data, tmp_path):
    models = {"similar": Content().fit(data), "search": Search().fit(data)}
    Engine(data, models, Popular().fit(data)).save(tmp_path / "shop")
    script = """
import sys, endcap, polars as pl
engine = endcap.load(sys.argv[1])
title = engine.data.catalogue.titles[0]
assert engine.models["similar"].nearest(pl.DataFrame({"title": [title]})).items[0, 0] >= 0
assert len(engine.recommend(query=title))
assert not {"sklearn", "bm25s"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "shop"], check=True)


@pytest.fixture(scope="module")
def large():
    return SyntheticShop(products=3000, customers=100, events=2000).dataset()


def test_split_terms_still_find_nearly_all_true_neighbours(large, monkeypatch):
    monkeypatch.setattr(similarity, "_PAIRS_PER_TERM", 0)
    monkeypatch.setattr(similarity, "_SHORTEST_PIECE", 100)
    model = Content(neighbors=20).fit(large)
    matrix = model.products.terms.to_scipy(model.n_terms)
    exact = (matrix[:200] @ matrix.T).toarray()
    np.fill_diagonal(exact, 0)
    found = similarity.padded(model.table.between(0, 200), 20)[:, :10]
    assert (np.take_along_axis(exact, found, 1) >= np.sort(exact)[:, [-10]] - 1e-6).mean() > 0.9


def test_a_filter_that_passes_over_the_stored_neighbours_still_gets_a_list(large):
    model = Content(neighbors=5).fit(large)
    allowed = np.arange(large.n_items) % 4 == 1
    allowed[model.table[0]] = False
    queries = large.queries([Visit(viewed=[large.items[0]])])
    top = model.retrieve(queries, 5, Eligible(allowed, Ragged.empty(1)))
    scores = model.score(queries, np.flatnonzero(allowed).astype(np.int32)[None])
    assert_array_equal(top.scores, -np.sort(-scores)[:, :5])


def test_features_are_the_same_every_time(large):
    first, second = (item_features(ItemAttributes(large.catalogue.frame))[0] for _ in range(2))
    assert_array_equal(first.items, second.items)
    assert_array_equal(first.weights, second.weights)


@given(st.text("aZ9 -_'’éÉßİΣ緑のकि€™½\t\0😀"))  # noqa: RUF001
def test_a_query_splits_into_the_same_words_as_the_catalogue(text):
    assert words_of(text) == words_by_row(pl.Series([text]))["word"].to_list()
