"""Registering a model enrols it here."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import endcap
from endcap.data.queries import Eligible, Event, Visit
from endcap.data.ragged import Ragged
from endcap.engine.engine import Engine
from endcap.errors import ConfigError, ModelError
from endcap.models import Why, all_models, create
from endcap.models.popularity import Popular

NAMES = sorted(all_models())
CLOSE = {"rtol": 2e-3, "atol": 1e-4}


@pytest.fixture(scope="module")
def shop(synthetic):
    """The synthetic shop with ratings and a column of vectors, so that every model can serve it."""
    rng = np.random.default_rng(0)
    bought = synthetic.events.filter(pl.col("event") == "purchase", pl.col("user_id").is_not_null())
    rated = bought.with_columns(event=pl.lit("rating"), rating=rng.integers(2, 6, len(bought)).astype(float))
    vectors = pl.Series(rng.normal(size=(len(synthetic.items), 8)).tolist())
    items = synthetic.items.with_columns(embedding=vectors)
    return endcap.read(pl.concat([synthetic.events, rated], how="diagonal_relaxed"), items, synthetic.users)


@pytest.fixture(scope="module", params=NAMES)
def model(request, shop):
    with endcap.compute.limit_threads(1):
        return create(request.param).fit(shop)


@pytest.fixture(scope="module")
def visits(shop):
    regulars = np.argsort(-shop.histories.lengths[: len(shop.users)], kind="stable")[[0, 5, 40]]
    common = [shop.items[item] for item in Popular().fit(shop).order[:4]]
    unseen_history = [Event(item, "purchase") for item in common[:3]] + [Event(common[3], "rating", value=5)]
    return [
        *(Visit(user=shop.users[user]) for user in regulars),
        Visit(events=unseen_history),
        Visit(viewed=common[:2]),
        Visit(cart=common[2:3]),
        Visit(text=shop.catalogue.titles[0]),
        Visit(user="nobody"),
    ]


def everything(shop, rows):
    return np.tile(np.arange(shop.n_items, dtype=np.int32), (rows, 1))


@pytest.mark.slow
def test_retrieve_agrees_with_score(model, shop, visits):
    queries = shop.queries(visits)
    top = model.retrieve(queries, k=5)
    scores = model.score(queries, everything(shop, len(visits)))

    assert top.items.dtype == np.int32
    assert top.scores.dtype == scores.dtype == np.float32
    assert not np.isnan(scores).any()
    assert not np.isposinf(scores).any()
    assert (top.items >= 0).any()
    assert_array_equal(top.items == -1, np.isneginf(top.scores))
    assert (top.scores[:, :-1] >= top.scores[:, 1:]).all()
    rows, ranks = np.nonzero(top.items >= 0)
    assert len(set(zip(rows, top.items[rows, ranks], strict=True))) == len(rows)
    assert_allclose(scores[rows, top.items[rows, ranks]], top.scores[rows, ranks], **CLOSE)
    if model.exhaustive:
        assert_allclose(top.scores, -np.sort(-scores)[:, :5], **CLOSE)


def test_padding_gets_no_opinion(model, shop, visits):
    padding = np.full((len(visits), 2), -1, np.int32)
    assert np.isneginf(model.score(shop.queries(visits), padding)).all()


def test_a_row_does_not_depend_on_its_batch(model, shop, visits):
    together = model.retrieve(shop.queries(visits), k=5)
    for row, visit in enumerate(visits):
        assert_allclose(model.retrieve(shop.queries([visit]), k=5).scores[0], together.scores[row], **CLOSE)


def test_eligibility_applies_before_the_top_is_cut(model, shop, visits):
    queries = shop.queries(visits)
    barred = Ragged.of([[item for item in row if item >= 0] for row in model.retrieve(queries, k=2).items])
    allowed = np.arange(shop.n_items) % 2 == 0

    top = model.retrieve(queries, 3, Eligible(allowed, barred))

    scores = model.score(queries, everything(shop, len(visits)))
    scores[:, ~allowed] = -np.inf
    scores[barred.rows, barred.items] = -np.inf
    rows, ranks = np.nonzero(top.items >= 0)
    assert np.isfinite(scores[rows, top.items[rows, ranks]]).all()
    if model.exhaustive:
        assert_allclose(top.scores, -np.sort(-scores)[:, :3], **CLOSE)


def test_a_named_item_is_in_the_query_and_removing_it_lowers_the_score(model, shop, visits):
    queries = shop.queries(visits)
    top = model.retrieve(queries, k=2)
    evidence = model.explain(queries, top.items)

    assert evidence.why.shape == evidence.sources.shape == top.items.shape
    for row, rank in zip(*np.nonzero(top.items >= 0), strict=True):
        source = evidence.sources[row, rank]
        assert (source >= 0) == (evidence.why[row, rank] <= Why.AGAIN)
        if source >= 0:
            assert source in queries.history[row]
            rest = queries.between(row, row + 1).without(np.array([source]))
            assert model.score(rest, top.items[row : row + 1])[0, rank] < top.scores[row, rank]


def test_the_same_seed_gives_the_same_fit(model, shop):
    with endcap.compute.limit_threads(1):
        again = model.unfitted().fit(shop)
    assert again.state.keys() == model.state.keys()
    for name, array in model.state.items():
        assert_array_equal(again.state[name], array)


def test_a_saved_model_gives_the_same_lists(model, shop, visits, tmp_path):
    Engine(shop, {"home": model}, Popular().fit(shop)).save(tmp_path / "shop")
    loaded = endcap.load(tmp_path / "shop")

    before = model.retrieve(shop.queries(visits), k=5)
    after = loaded.models["home"].retrieve(loaded.data.queries(visits), k=5)
    assert_array_equal(after.items, before.items)
    assert_array_equal(after.scores, before.scores)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("customers", [1, 10])
def test_too_little_data_gives_finite_scores_or_a_message(name, customers):
    ids = [str(each) for each in range(customers)]
    data = endcap.read(pl.DataFrame({"user_id": ids, "item_id": ids}))
    model = create(name)
    if obstacle := model.obstacle(data):
        with pytest.raises(ModelError, match=name):
            model.fit(data)
        assert len(obstacle) > 20
        return
    top = model.fit(data).retrieve(data.queries([Visit(user="0"), Visit()]), k=3)
    assert np.isfinite(top.scores[top.items >= 0]).all()


@pytest.mark.parametrize("name", NAMES)
def test_an_unknown_setting_is_refused(name):
    with pytest.raises(ConfigError, match="no setting 'colour'"):
        all_models()[name](colour="red")


def test_a_used_model_survives_the_trip_to_a_cluster(model, shop, visits):
    expected = model.retrieve(shop.queries(visits), k=5)
    copy, data = pickle.loads(pytest.importorskip("cloudpickle").dumps((model, shop)))
    found = copy.retrieve(data.queries(visits), k=5)
    assert_array_equal(found.items, expected.items)
    assert_allclose(found.scores, expected.scores, **CLOSE)
