"""What the rating models do beyond the common contract."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import endcap
from endcap.compute import limit_threads
from endcap.data.queries import Event, Visit
from endcap.data.splits import k_fold
from endcap.errors import ModelError
from endcap.models import Why, create, rating_factors
from endcap.simulation.synthetic import synthetic_ratings

FACTORISATIONS = ["svd", "svdpp", "nmf", "bayesian-mf"]
NAMES = ["baseline", "bayesian-average", "rating-volume", *FACTORISATIONS]


def rated(rows, items=None):
    return endcap.read(pl.DataFrame(rows, ["user_id", "item_id", "rating"], orient="row"), items)


def rmse(model, split):
    test = split.test.histories.ratings
    return np.sqrt(np.mean((model.predict_pairs(split.train, test.rows, test.items) - test.weights) ** 2))


def predictions(model, data, visit, items):
    return model.predict(data.queries([visit]), data.items.encode(items)[None])[0]


def verdicts(**stars):
    return Visit(events=[Event(item, "rating", value=value) for item, value in stars.items()])


@pytest.fixture(scope="module")
def split():
    return k_fold(endcap.read(synthetic_ratings()))[0]


@pytest.fixture(scope="module")
def camps():
    """Half the people love the teas and dislike the tools, and half the reverse. Nobody has rated `new`."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{person}", f"{kind}{number}", (5 if (kind == "tea") == person % 2 else 2) - rng.integers(2))
        for person in range(120)
        for kind in ("tea", "tool")
        for number in rng.permutation(8)[:5]
    ]
    return rated(rows, pl.DataFrame({"item_id": [*sorted({row[1] for row in rows}), "new"]}))


@pytest.mark.slow
@pytest.mark.parametrize("name", FACTORISATIONS)
def test_factors_predict_better_than_biases(name, split):
    assert rmse(create(name).fit(split.train), split) < 0.92 * rmse(
        create("baseline").fit(split.train), split
    )


@pytest.mark.parametrize("name", NAMES)
def test_pairs_get_what_single_queries_get(name, split):
    data, rng = split.train, np.random.default_rng(0)
    model = create(name).fit(data)
    people = (rng.geometric(0.1, 300) - 2).astype(np.int32)
    items = rng.integers(-1, 20, 300).astype(np.int32)

    predicted = model.predict_pairs(data, people, items)

    assert_allclose(predicted, model.predict(data.queries_for(people), items[:, None])[:, 0], rtol=1e-4)
    assert 1 <= predicted.min() <= predicted.max() <= 5
    assert len(model.predict_pairs(data, people[:0], items[:0])) == 0


@pytest.mark.parametrize("name", FACTORISATIONS)
def test_a_history_that_was_not_trained_on_is_understood(name, camps):
    model = create(name).fit(camps)
    visit = verdicts(tea0=5, tea1=5, tea2=4, tool0=1, tool1=2, tool2=1)
    tea, tool = predictions(model, camps, visit, ["tea7", "tool7"])
    assert tea > 3.5 > 2.5 > tool


@pytest.mark.slow
@pytest.mark.parametrize("name", FACTORISATIONS)
def test_a_view_shapes_a_list(name, camps):
    top = (
        create(name).fit(camps).retrieve(camps.queries([Visit(viewed=["tea0"]), Visit(viewed=["tool0"])]), 3)
    )
    assert [{camps.items[item][:-1] for item in row} for row in top.items] == [{"tea"}, {"tool"}]


@pytest.mark.parametrize("name", FACTORISATIONS)
def test_a_reason_names_a_liked_item_and_never_a_disliked_one(name, camps):
    queries = camps.queries([verdicts(tea0=5, tool0=2), verdicts(tool0=1, tool1=1)])
    evidence = create(name).fit(camps).explain(queries, np.tile(camps.items.encode(["tea7"]), (2, 1)))
    assert evidence.sources[:, 0].tolist() == [camps.items.find("tea0"), -1]


def test_an_item_is_not_explained_by_people_who_liked_that_same_item(camps):
    evidence = (
        create("svd")
        .fit(camps)
        .explain(camps.queries([verdicts(tea0=5)]), camps.items.encode(["tea0"])[None])
    )
    assert evidence.why.tolist() == [[Why.AGAIN]]


@pytest.mark.parametrize("name", ["baseline", *FACTORISATIONS])
def test_an_unknown_item_gets_what_the_person_usually_gives(name, camps):
    model = create(name).fit(camps)
    visits = verdicts(tea0=1, tool0=1, tea1=1, tool1=1), Visit(), verdicts(tea0=5, tool0=5, tea1=5, tool1=5)
    harsh, stranger, kind = (predictions(model, camps, visit, ["unheard of", "new"]) for visit in visits)
    assert_allclose(stranger, 3, atol=0.15)
    assert (harsh < stranger - 0.2).all()
    assert (kind > stranger + 0.2).all()


@pytest.mark.parametrize("name", NAMES)
def test_an_unrated_item_is_in_no_list(name, camps):
    top = create(name).fit(camps).retrieve(camps.queries([Visit(user="u1")]), camps.n_items)
    assert set(top.items[0]) == set(range(camps.n_items)) - {camps.items.find("new")} | {-1}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stars", [None, 1e30, -3])
def test_a_wild_live_rating_stays_within_the_scale(name, stars, camps):
    model = create(name).fit(camps)
    assert 1 <= predictions(model, camps, verdicts(tea0=stars), ["tea1"])[0] <= 5
    assert not np.isnan(model.retrieve(camps.queries([verdicts(tea0=stars)]), 3).scores).any()


@pytest.mark.parametrize("name", NAMES)
def test_the_unit_of_the_scale_does_not_matter(name, split):
    points = k_fold(endcap.read(synthetic_ratings().with_columns(pl.col("rating") * 20)))[0]
    in_stars, in_points = (rmse(create(name).fit(each.train), each) for each in (split, points))
    assert in_points == pytest.approx(20 * in_stars, rel=0.01)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("people", [1, 10])
def test_one_rating_each_and_all_alike(name, people):
    data = rated([(f"u{each}", f"i{each}", 2) for each in range(people)])
    assert predictions(create(name).fit(data), data, Visit(user="u0"), ["i0", "other"]).tolist() == [2, 2]


@pytest.mark.parametrize("name", NAMES)
def test_without_ratings_another_model_is_named(name):
    with pytest.raises(ModelError, match=r"needs ratings.*'als'"):
        create(name).fit(endcap.read(pl.DataFrame({"user_id": ["u"], "item_id": ["A"]})))


@pytest.mark.parametrize("name", ["svd", "svdpp"])
@pytest.mark.parametrize("rate", [0.9, 50])
def test_divergence_is_an_error(name, rate, split):
    with pytest.raises(ModelError, match=r"diverged.*learning_rate"):
        create({"name": name, "learning_rate": rate}).fit(split.train)


@pytest.mark.parametrize("name", FACTORISATIONS)
def test_work_cut_into_blocks_is_as_good_and_alike_on_any_threads(name, split, monkeypatch):
    model = create({"name": name, "iterations": 15})
    whole = rmse(model.unfitted().fit(split.train), split)
    monkeypatch.setattr(rating_factors, "_RATINGS_PER_CELL", 500)
    monkeypatch.setattr(rating_factors, "_RATINGS_PER_BLOCK", 2000)
    fits = []
    for threads in (1, 4):
        with limit_threads(threads):
            fits.append(model.unfitted().fit(split.train))
    assert_array_equal(fits[0].state["item_factors"], fits[1].state["item_factors"])
    assert rmse(fits[0], split) == pytest.approx(whole, abs=0.02)


def test_biases_worked_on_paper():
    data = rated([("u1", "A", 5), ("u1", "B", 3), ("u2", "A", 4)])
    options = {"iterations": 1, "user_regularization": 1, "item_regularization": 2}
    model = create({"name": "baseline", **options}).fit(data)
    # The mean is 4, A's bias 1/4 and B's -1/3, so u2's is (0 - 1/4) / 2.
    assert_allclose(predictions(model, data, Visit(user="u2"), ["B"]), 4 - 1 / 3 - 1 / 8, rtol=1e-6)


def test_the_later_rating_stands():
    data = rated([("u1", "A", 2), ("u2", "B", 1), ("u1", "A", 5)])
    assert predictions(create("rating-volume").fit(data), data, Visit(), ["A"]) == [5]


def test_one_perfect_rating_does_not_beat_many_good_ones():
    stars = {"lone": [5], "good": [5, 4] * 10, "poor": [2] * 19}
    data = rated(
        [(f"u{at}", item, value) for item, values in stars.items() for at, value in enumerate(values)]
    )
    queries, items = data.queries([Visit()]), data.items.encode(stars)[None]
    bayesian, volume = create("bayesian-average").fit(data), create("rating-volume").fit(data)

    mean = 133 / 40
    assert_allclose(
        bayesian.score(queries, items)[0], (np.array([5, 90, 38]) + 10 * mean) / [11, 30, 29], rtol=1e-6
    )
    assert_allclose(volume.score(queries, items)[0], np.array([5, 4.5, 2]) * np.log([2, 21, 20]), rtol=1e-6)
    assert volume.explain(queries, items).why[0, 1:].tolist() == [Why.TOP_RATED, Why.CATALOGUE]


def test_nmf_is_non_negative_on_both_sides(split):
    model = create("nmf").fit(split.train)
    assert model.state["item_factors"].min() == 0
    assert model.vectors(split.train.queries_for(np.arange(300, dtype=np.int32))).min() >= 0


@pytest.mark.parametrize("name", ["svdpp", "bayesian-mf"])
def test_what_a_person_chose_to_look_at_moves_their_predictions(name):
    """Everybody rates only their own camp's items, and the camps disagree about one film."""
    rng = np.random.default_rng(0)
    rows = [(f"u{each}", "film", 5 if each % 2 else 1) for each in range(300)]
    rows += [
        (f"u{each}", f"{'ab'[each % 2]}{item}", rng.integers(2, 5))
        for each in range(300)
        for item in range(5)
    ]
    data = rated(rows)
    model = create(name).fit(data)
    a, b = (
        predictions(model, data, Visit(viewed=[f"{camp}{n}" for n in range(5)]), ["film"]) for camp in "ab"
    )
    assert b > a + 1
