"""What each neighbour and linear model computes, and how it behaves on awkward shops."""

import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import endcap
from endcap import compute
from endcap.data.queries import Visit
from endcap.errors import ModelError
from endcap.models import Why, create
from endcap.models.linear_algebra import invert

NAMES = ["cooccurrence", "ease", "graph-filter", "item-knn", "rp3beta", "user-knn"]
SPECS = [*NAMES, {"name": "ease", "max_exact": 0, "group_size": 40}, {"name": "graph-filter", "factors": 80}]


def shop_of(orders, days_ago=None):
    """Each order is a customer's only one."""
    rows = [(str(at), str(at), str(item)) for at, order in enumerate(orders) for item in order]
    frame = pl.DataFrame(rows, ["user_id", "order_id", "item_id"], orient="row")
    if days_ago:
        end = datetime(2024, 6, 1, tzinfo=UTC)
        frame = frame.with_columns(
            timestamp=pl.Series([end - timedelta(days_ago[int(row[0])]) for row in rows])
        )
    return endcap.read(frame)


def listed(model, data, k=3, **visit):
    return [
        data.items[item] for item in model.retrieve(data.queries([Visit(**visit)]), k).items[0] if item >= 0
    ]


@pytest.fixture(scope="module")
def tastes():
    """Three hundred customers in five groups, and their purchases as a matrix of ones."""
    rng = np.random.default_rng(0)
    chances = np.where(np.arange(300)[:, None] % 5 == np.arange(200) % 5, 0.25, 0.01)
    data = shop_of([np.flatnonzero(row) for row in rng.random(chances.shape) < chances])
    return data, (data.interests().to_scipy(data.n_items).toarray() > 0).astype(float)


def table_of(model):
    return model.table.to_scipy(model.n_items).toarray()


def without_diagonal(matrix):
    return matrix * (1 - np.eye(len(matrix)))


@pytest.mark.parametrize("size", [1, 160, 161, 500])
def test_the_tiled_inverse_is_the_inverse(size):
    factor = np.random.default_rng(0).random((size + 5, size))
    matrix = factor.T @ factor + 50 * np.eye(size)
    result = np.tril(matrix).astype(np.float32)
    invert(result)
    assert_allclose(result @ matrix, np.eye(size), atol=2e-3)


def test_ease_is_each_item_s_ridge_regression_on_the_others(tastes):
    data, bought = tastes
    table = create({"name": "ease", "regularization": 20, "popularity_regularization": 0.5}).fit(data).table
    others = bought[:, 1:]
    ridge = np.diag(20 + 0.5 * others.sum(axis=0))
    assert_allclose(
        table[1:, 0], np.linalg.solve(others.T @ others + ridge, others.T @ bought[:, 0]), atol=1e-6
    )
    assert not table.diagonal().any()


@pytest.mark.slow
def test_ease_in_groups_finds_the_exact_model_s_strong_weights(tastes):
    data, _ = tastes
    exact = create("ease").fit(data).table
    grouped = create({"name": "ease", "max_exact": 0, "group_size": 50}).fit(data)
    whole = create({"name": "ease", "max_exact": 0}).fit(data)
    strong = exact >= np.sort(exact)[:, [-5]]
    assert np.isclose(table_of(grouped), exact, rtol=0.1)[strong].mean() > 0.95
    assert_allclose(table_of(whole), exact, atol=1e-6)


@pytest.mark.parametrize("prune_by", ["source", "target"])
def test_rp3beta_is_a_walk_marked_down_by_popularity(tastes, prune_by):
    data, bought = tastes
    degrees = bought.sum(axis=0)
    walk = (bought / degrees).T ** 0.8 @ (bought / bought.sum(axis=1, keepdims=True)) ** 0.8 / degrees**0.5
    walk, axis = without_diagonal(walk), int(prune_by == "source")

    spec = {"name": "rp3beta", "alpha": 0.8, "beta": 0.5, "neighbors": 10, "prune_by": prune_by}
    table = table_of(create(spec).fit(data))

    assert_allclose(table[table > 0], walk[table > 0], rtol=1e-5)
    assert_allclose(table.sum(axis), np.sort(walk, axis).take(range(-10, 0), axis).sum(axis), rtol=1e-5)


def test_the_graph_filter_applies_its_gains_to_the_spectrum(tastes):
    data, bought = tastes
    degrees = bought.sum(axis=0)
    graph = bought / np.sqrt(np.outer(bought.sum(axis=1), degrees))
    values, vectors = np.linalg.eigh(graph.T @ graph)
    values[-5:] += 0.3 - 0.2 * values[-5:]
    expected = (vectors * values) @ vectors.T * (degrees / degrees[:, None]) ** 0.4

    spec = {"name": "graph-filter", "factors": 5, "boost": 0.3, "flatten": 0.2, "popularity": 0.4}
    table = table_of(create(spec | {"iterations": 6}).fit(data))

    assert_allclose(table, without_diagonal(expected) * (bought.T @ bought > 0), atol=2e-4)


@pytest.mark.parametrize("similarity", ["cosine", "jaccard"])
def test_user_knn_adds_up_the_most_similar_other_people(tastes, similarity):
    data, bought = tastes
    shared, sizes = bought @ bought[7], bought.sum(axis=1)
    scale = np.sqrt(sizes * sizes[7]) if similarity == "cosine" else sizes + sizes[7] - shared
    expected = np.where(shared >= 2, shared / (scale + 3), 0)
    expected[7] = 0

    spec = {"name": "user-knn", "similarity": similarity, "shrinkage": 3, "min_support": 2, "weight_power": 0}
    model, queries = create(spec | {"neighbors": 300}).fit(data), data.queries_for(np.array([7], np.int32))

    scores = model.score(queries, np.arange(data.n_items, dtype=np.int32)[None])
    assert_allclose(scores[0].clip(0), expected @ bought, rtol=1e-5)


def test_user_knn_forgets_a_person(without_person):
    data = shop_of(["XY", "AB", "AB"])
    model = create("user-knn").fit(data)
    assert "Y" in listed(model, data, cart=["X"])

    model.restore(model.state | without_person(model, data, data.users.find("0")), {}, data)

    assert listed(model, data, cart=["X"]) == []
    assert "B" in listed(model, data, cart=["A"])
    assert data.items.find("X") not in model.state["interests_items"]


def test_a_wholesaler_s_order_does_not_outweigh_a_hundred_customers():
    data = shop_of([["tea", "milk"]] * 100 + [["tea", "odd", *range(1000)]])
    model = create("cooccurrence").fit(data)
    assert listed(model, data, 1, cart=["tea"]) == listed(model, data, 1, cart=["tea", "odd"]) == ["milk"]


def test_the_pairs_of_a_huge_order_grow_in_step_with_its_length():
    data = shop_of([range(20_000)])
    model = create({"name": "cooccurrence", "neighbors": 20_000, "max_order": 50}).fit(data)
    assert len(model.table.items) == 20_000 * 49


def test_recent_orders_count_more():
    data = shop_of(["AB"] * 6 + ["AC"] * 4, days_ago=[80] * 6 + [0] * 4)
    assert listed(create("cooccurrence").fit(data), data, cart=["A"]) == ["B", "C"]
    assert listed(create({"name": "cooccurrence", "half_life_days": 20}).fit(data), data, cart=["A"]) == [
        "C",
        "B",
    ]


def test_cooccurrence_pairs_only_what_shares_an_order():
    frame = pl.DataFrame({"user_id": ["u"] * 3, "order_id": ["1", "1", "2"], "item_id": ["A", "B", "C"]})
    data = endcap.read(frame)
    model, queries = create("cooccurrence").fit(data), data.queries([Visit(cart=["A"])])
    evidence = model.explain(queries, np.array([data.items.known(["B", "C"])], np.int32))
    assert listed(model, data, cart=["A"]) == ["B"]
    assert evidence.why.tolist() == [[Why.TOGETHER, Why.CATALOGUE]]


@pytest.mark.parametrize("name", ["item-knn", "user-knn"])
def test_a_similarity_of_ratings_refuses_data_without_them(name):
    data = shop_of(["AB", "AC"])
    with pytest.raises(ModelError, match=r"needs ratings.*cosine"):
        create({"name": name, "similarity": "pearson"}).fit(data)
    with pytest.raises(ModelError, match="no ratings"):
        create(name).fit(data).predict(data.queries([Visit(user="0")]), np.zeros((1, 1), np.int32))


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_the_thread_count_changes_nothing(tastes, spec):
    states = []
    for threads in (1, 4):
        with compute.limit_threads(threads):
            states.append(create(spec).fit(tastes[0]).state)
    for name, array in states[0].items():
        assert_array_equal(states[1][name], array)


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_events_that_show_no_interest_give_no_list(spec):
    data = endcap.read(pl.DataFrame({"user_id": ["u", "u"], "item_id": ["A", "B"], "rating": [1.0, 2.0]}))
    assert listed(create(spec).fit(data), data, viewed=["A"]) == []


@pytest.fixture(scope="module")
def ring():
    """People times items is past 2**31, and a full table of items would take 17 GB."""
    return shop_of([(at, (at + 1) % 65_000) for at in range(65_000)])


@pytest.mark.parametrize("name", NAMES)
def test_a_large_catalogue_overflows_neither_indices_nor_memory(ring, name):
    tracemalloc.start()
    try:
        model = create(name).fit(ring)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**30
    assert set(listed(model, ring, 4, viewed=["64998"])) >= {"64997", "64999"}
