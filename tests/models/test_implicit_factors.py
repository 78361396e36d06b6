"""ALS, item2vec, BPR, logistic factorisation and truncated SVD."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import endcap
from endcap.compute import limit_threads
from endcap.data.queries import Eligible, Event, Visit
from endcap.errors import ModelError
from endcap.models import ALS, BPR, Item2Vec, TruncatedSVD, Why, create
from endcap.models.factors import damped, weighted_sums
from endcap.models.sampled import noise_pool

NAMES = ["als", "bpr", "item2vec", "logistic-mf", "truncated-svd"]


def shop_of(orders):
    """Each order is its own customer's."""
    lines = [(f"u{number}", f"o{number}", str(item)) for number, order in enumerate(orders) for item in order]
    return endcap.read(pl.DataFrame(lines, ["user_id", "order_id", "item_id"], orient="row"))


def new_items(model, data, visit, k=1):
    queries = data.queries([visit])
    top = model.retrieve(queries, k, Eligible(np.ones(data.n_items, bool), queries.history.plain()))
    return [data.items[item] for item in top.items[0] if item >= 0]


def everyone(data):
    return data.queries_for(np.arange(data.n_people, dtype=np.int32))


@pytest.fixture(scope="module")
def teas_and_tools():
    return shop_of((list(combinations("ABC", 2)) * 4)[:10] + (list(combinations("DEF", 2)) * 7)[:20])


@pytest.mark.parametrize("name", NAMES)
def test_a_tea_buyer_gets_the_third_tea_and_a_tool_buyer_the_third_tool(name, teas_and_tools):
    model = create(name).fit(teas_and_tools)

    assert new_items(model, teas_and_tools, Visit(user="u0")) == ["C"]
    assert new_items(model, teas_and_tools, Visit(user="u10")) == ["F"]
    assert new_items(model, teas_and_tools, Visit(events=[Event("B", "purchase"), Event("C")])) == ["A"]
    assert new_items(model, teas_and_tools, Visit()) == []


@pytest.mark.parametrize("name", NAMES)
def test_a_wholesaler_does_not_outweigh_a_hundred_customers(name):
    others = [[f"x{pair % 20}", f"y{pair % 20}"] for pair in range(200)]
    data = shop_of([["pot", "lid"]] * 100 + others + [["pot", *range(1000)]])
    model = create(name).fit(data)

    assert new_items(model, data, Visit(cart=["pot"])) == ["lid"]


@pytest.mark.parametrize("name", NAMES)
def test_the_named_item_is_the_one_of_the_same_kind(name):
    data = shop_of([order for kind in ("ABCGHI", "DEFJKL", "MNOPQR") for order in combinations(kind, 4)] * 2)
    model = create(name).fit(data)

    evidence = model.explain(data.queries([Visit(viewed=["A", "D"])]), data.items.encode("BEA")[None])

    assert_array_equal(evidence.sources[0], data.items.encode("ADA"))
    assert evidence.why[0].tolist() == [Why.ALSO_LIKED, Why.ALSO_LIKED, Why.AGAIN]


@pytest.mark.parametrize("name", NAMES)
def test_a_product_with_no_events_takes_a_vector_from_its_like(name, data):
    item = np.bincount(data.histories.items).argmax()
    without = data.select(data.histories.items != item)
    queries, candidate = without.queries_for(np.array([0], np.int32)), np.array([[item]], np.int32)
    placed, left = (create({"name": name, "new_items": way}).fit(without) for way in ("centroid", "off"))

    assert np.isfinite(placed.score(queries, candidate)).all()
    assert np.isneginf(left.score(queries, candidate)).all()


@pytest.mark.parametrize("name", ["bpr", "item2vec", "logistic-mf"])
@pytest.mark.parametrize("rate", [20, 1e30])
def test_a_fit_that_diverges_is_an_error(name, rate, data):
    with pytest.raises(ModelError, match="diverged"):
        create({"name": name, "learning_rate": rate, "iterations": 2}).fit(data)


@pytest.mark.parametrize("name", NAMES)
def test_events_that_show_no_interest_are_refused(name):
    data = endcap.read(pl.DataFrame({"user_id": ["a", "b"], "item_id": ["A", "B"], "rating": [1, 2]}))
    with pytest.raises(ModelError, match="cannot be used here"):
        create(name).fit(data)


@pytest.mark.parametrize("name", ["als", "truncated-svd"])
def test_the_number_of_threads_does_not_change_the_model(name):
    data = shop_of(np.random.default_rng(0).integers(5000, size=(9000, 3)))
    states = []
    for threads in (1, 4):
        with limit_threads(threads):
            states.append(create({"name": name, "iterations": 2}).fit(data).state)
    assert_array_equal(states[0]["item_factors"], states[1]["item_factors"])


def test_als_takes_more_people_times_items_than_32_bits_hold():
    data = shop_of(np.arange(50_000)[:, None])
    top = ALS(iterations=1).fit(data).retrieve(data.queries([Visit(user="u49999")]), 1)
    assert np.isfinite(top.scores).all()


def test_als_reaches_a_minimum_of_its_loss(teas_and_tools):
    """With more factors than the answer needs, the loss is convex in the scores, and this is its minimum."""
    model = ALS(regularization=4, iterations=100).fit(teas_and_tools)
    chosen = model.confidences(teas_and_tools.interests()).to_scipy(6).toarray()
    confidence, expected = np.where(chosen > 0, chosen, 1), np.zeros_like(chosen)
    step = 1 / confidence.max()
    for _ in range(500):  # the two squared norms add up to twice the scores' nuclear norm
        left, values, right = np.linalg.svd(expected + step * confidence * ((chosen > 0) - expected), False)
        expected = left * np.maximum(values - 4 * step, 0) @ right

    scores = model.vectors(everyone(teas_and_tools)) @ model.index.factors.T

    assert_allclose(scores, expected, atol=2e-3)


def test_an_als_fold_in_solves_its_normal_equations_and_its_influences_add_up(data):
    model, queries = ALS(alpha=20).fit(data), everyone(data).between(0, 30)
    vectors, rows = model.vectors(queries), model.confidences(queries.interests())

    for row in range(len(rows)):
        items, confidence = model.index.factors[rows[row]], rows.between(row, row + 1).weights
        exact = np.linalg.solve(np.eye(64) + items.T * (confidence - 1) @ items, confidence @ items)
        assert_allclose(vectors[row], exact, atol=1e-3)
    assert_allclose(weighted_sums(*model.influences(queries)), vectors, atol=1e-2)


def test_truncated_svd_keeps_the_leading_directions(data):
    model = TruncatedSVD(factors=5, iterations=30, new_items="off").fit(data)
    matrix = damped(data.interests(), 50).to_scipy(data.n_items).toarray()
    directions = np.linalg.svd(matrix, full_matrices=False)[2][:5]

    scores = model.vectors(everyone(data)) @ model.index.factors.T

    assert_allclose(scores, matrix @ directions.T @ directions, atol=1e-2)


def test_item2vec_tells_alternatives_from_what_goes_with_a_cart():
    kinds = ["torch", "printer", "razor", "kettle"]
    data = shop_of([[f"{kind} {brand}", f"{kind} refill"] for kind in kinds for brand in "ab"] * 30)
    model = Item2Vec().fit(data)

    assert new_items(model, data, Visit(viewed=["torch a"])) == ["torch b"]
    assert new_items(model, data, Visit(cart=["torch a"])) == ["torch refill"]

    mixed = data.queries([Visit(viewed=["razor a"]), Visit(viewed=["razor a"], cart=["torch a"])])
    evidence = model.explain(mixed, data.items.encode(["razor b", "torch refill"])[:, None])
    assert evidence.why[:, 0].tolist() == [Why.ALSO_LIKED, Why.TOGETHER]
    assert [data.items[item] for item in evidence.sources[:, 0]] == ["razor a", "torch a"]


def test_shuffling_lets_distant_lines_of_an_order_meet():
    data = shop_of([[f"first {kind}", "a", "b", "c", f"last {kind}"] for kind in range(4)] * 30)
    model = Item2Vec(window=1, shuffle=True).fit(data)

    for kind in range(4):
        assert f"last {kind}" in new_items(model, data, Visit(cart=[f"first {kind}"]), 4)


def test_negatives_drawn_by_popularity_cancel_the_bestsellers_head_start_unless_it_is_put_back(data):
    buyers = np.bincount(data.interests().items, minlength=data.n_items)
    uniform, cancelled, restored = (
        np.corrcoef(BPR(**settings).fit(data).state["item_bias"], np.log1p(buyers))[0, 1]
        for settings in ({"sampling": "uniform"}, {"popularity": 0}, {})
    )
    assert min(uniform, restored) > 0.5 > cancelled


@pytest.mark.parametrize("export_sorts", [True, False])
def test_item2vec_shuffles_lines_only_where_the_export_has_sorted_them(export_sorts):
    random = np.random.default_rng(0)
    orders = [random.permutation(30)[:12].tolist() for _ in range(100)]
    data = shop_of([sorted(order, key=str) for order in orders] if export_sorts else orders)
    default, told = (
        Item2Vec(factors=8, iterations=2, **how).fit(data) for how in ({}, {"shuffle": export_sorts})
    )
    assert_array_equal(default.state["item_factors"], told.state["item_factors"])


def test_rare_items_are_drawn_as_negatives_too():
    """An item that is never drawn only ever rises, and ends at the head of every list."""
    common = np.random.default_rng(0).integers(40, size=(4000, 10)).tolist()
    data = shop_of(common + [[f"rare {number}", number % 40] for number in range(50)])
    bias = BPR(popularity=0).fit(data).state["item_bias"]

    assert bias[data.items.encode(f"rare {number}" for number in range(50))].mean() < 0.5


def test_the_noise_pool_holds_items_in_proportion():
    pool = noise_pool(np.array([0, 1, 3, 0, 4, 0]), 1000, np.random.default_rng(0))
    assert_allclose(np.bincount(pool, minlength=6), np.array([0, 1, 3, 0, 4, 0]) / 8 * len(pool))
