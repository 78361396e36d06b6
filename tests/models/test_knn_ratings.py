"""Ratings from neighbours, against Surprise and against examples worked on paper."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import endcap
from endcap.data.queries import Event, Visit
from endcap.models import create

PEERS = {"none": "KNNBasic", "mean": "KNNWithMeans", "baseline": "KNNBaseline"}


def rated(rows):
    return endcap.read(pl.DataFrame(rows, ["user_id", "item_id", "rating"], orient="row"))


@pytest.fixture(scope="module")
def films():
    rng = np.random.default_rng(0)
    pairs = np.argwhere(rng.random((40, 30)) < 0.3)
    return rated([(str(person), str(item), float(rng.integers(1, 6))) for person, item in pairs])


@pytest.mark.parametrize("name", ["item-knn", "user-knn"])
@pytest.mark.parametrize("similarity", ["cosine", "pearson"])
@pytest.mark.parametrize("centering", PEERS)
def test_predictions_equal_surprise_s(films, name, similarity, centering):
    import surprise

    ratings = films.histories.ratings
    rows = zip(ratings.rows.tolist(), ratings.items.tolist(), ratings.weights.tolist(), strict=True)
    train = surprise.Dataset(surprise.Reader()).construct_trainset([(*row, None) for row in rows])
    options = {"name": similarity, "user_based": name == "user-knn", "min_support": 2}
    peer = getattr(surprise, PEERS[centering])(k=4, sim_options=options, verbose=False).fit(train)
    people, items = (grid.ravel().astype(np.int32) for grid in np.mgrid[-1:40, -1:30])
    unrated = ratings.to_scipy(30).toarray()[people, items] == 0
    people, items = people[unrated], items[unrated]

    spec = {"name": name, "similarity": similarity, "centering": centering, "min_support": 2}
    model = create(spec | {"rating_neighbors": 4, "rating_shrinkage": 0}).fit(films)

    expected = [peer.predict(*pair).est for pair in zip(people.tolist(), items.tolist(), strict=True)]
    assert_allclose(model.predict_pairs(films, people, items), expected, atol=1e-5)
    assert_allclose(model.predict(films.queries_for(people), items[:, None])[:, 0], expected, atol=1e-5)


def test_jaccard_with_shrinkage_for_a_history_that_was_not_trained_on():
    data = rated([("u", "A", 1.0), ("u", "B", 1.0), ("u", "C", 5.0), ("v", "A", 3.0), ("v", "C", 2.0)])
    spec = {"name": "user-knn", "similarity": "jaccard", "centering": "none", "rating_shrinkage": 2}
    queries = data.queries([Visit(events=[Event("A", "rating", value=4), Event("B", "rating", value=4)])])
    with_u, with_v = 2 / 3 * 2 / 4, 1 / 3 * 1 / 3

    predicted = create(spec).fit(data).predict(queries, np.array([data.items.known(["C"])], np.int32))

    assert predicted[0, 0] == pytest.approx((5 * with_u + 2 * with_v) / (with_u + with_v))


def test_adjusted_cosine_ignores_an_item_that_people_rate_the_other_way():
    # Less each person's mean, C runs with A and against B; plain cosine finds both alike.
    stars = {"u": (5.0, 2.0, 5.0), "v": (1.0, 4.0, 1.0)}
    data = rated([(person, *pair) for person, row in stars.items() for pair in zip("ABC", row, strict=True)])
    queries = data.queries([Visit(events=[Event("A", "rating", value=4), Event("B", "rating", value=1)])])
    wanted = np.array([data.items.known(["C"])], np.int32)

    def predicted(similarity):
        model = create({"name": "item-knn", "similarity": similarity, "centering": "none"}).fit(data)
        return model.predict(queries, wanted)[0, 0]

    assert predicted("adjusted-cosine") == pytest.approx(4)
    assert predicted("cosine") < 3.5


@pytest.mark.parametrize("name", ["item-knn", "user-knn"])
@pytest.mark.parametrize("similarity", ["pearson", "adjusted-cosine"])
def test_lists_follow_those_who_rate_alike(name, similarity):
    stars = {"u": (5.0, 1.0, 5.0, 1.0), "v": (1.0, 5.0, 1.0, 5.0), "w": (4.0, 2.0, 5.0, 2.0)}
    data = rated([(person, *pair) for person, row in stars.items() for pair in zip("ABCD", row, strict=True)])
    queries = data.queries([Visit(events=[Event("A", "rating", value=5), Event("B", "rating", value=1)])])

    top = create({"name": name, "similarity": similarity}).fit(data).retrieve(queries, 4).items[0]

    assert {data.items[item] for item in top if item >= 0} - {"A"} == {"C"}


@pytest.mark.parametrize("name", ["item-knn", "user-knn"])
def test_a_forgotten_person_s_ratings_are_gone(films, name, without_person):
    model = create(name).fit(films)
    kept = without_person(model, films, 3)
    lengths = films.histories.ratings.lengths
    assert kept.keys() == set(model.personal)
    assert np.diff(kept["ratings_offsets"]).tolist() == [*lengths[:3], 0, *lengths[4:]]
    assert len(kept["ratings_weights"]) == lengths.sum() - lengths[3]
