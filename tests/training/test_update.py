from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import endcap
from endcap.data.build import build_dataset
from endcap.data.change import DataChange
from endcap.data.queries import Visit
from endcap.data.tables import Tables
from endcap.engine.settings import EngineSettings
from endcap.models.registry import create
from endcap.simulation.synthetic import SyntheticShop


@pytest.fixture(scope="module")
def made():
    return SyntheticShop(products=300, customers=600, events=15_000)


@pytest.fixture(scope="module")
def change(made):
    """Three days later. A product that sells well and its catalogue row are new, so every index moves."""
    events, items = made.events, made.items
    new = events.tail(300).group_by("item_id").len().sort("len", "item_id")["item_id"][-1]
    earlier = events.filter(
        pl.col("timestamp") < pl.col("timestamp").max() - timedelta(days=3), pl.col("item_id") != new
    )
    others, own = items.filter(pl.col("item_id") != new), items.filter(item_id=new)
    before = build_dataset(
        Tables(earlier.filter(pl.col("user_id").ne_missing(made.users["user_id"][0])), others)
    )
    own = own.with_columns(title=pl.col("title") + " Zeppelin")
    return DataChange(before, build_dataset(Tables(events, pl.concat([own, others]))))


def people(data):
    return data.queries_for(np.flatnonzero(data.histories.lengths)[:200].astype(np.int32))


def overlap(first, second):
    return np.mean([len(set(a) & set(b)) / len(a) for a, b in zip(first.items, second.items, strict=True)])


def test_a_change_finds_what_is_new(change):
    assert change.origins.tolist() == [-1, *range(change.before.n_items)]
    assert np.flatnonzero(change.rewritten).tolist() == [0]
    assert change.touched[0] and 0.05 < change.touched.mean() < 0.9
    same = DataChange(change.data, change.data)
    assert not (same.touched.any() or same.active.any() or same.rewritten.any())


@pytest.mark.parametrize("name", ["cooccurrence", "transitions", "item-knn", "rp3beta", "graph-filter"])
def test_touched_rows_are_those_of_a_new_fit_and_the_others_stay(change, name):
    old = create(name).fit(change.before)
    table, fresh = old.updated(change).table, create(name).fit(change.data).table
    for item in range(change.data.n_items):
        if change.touched[item]:
            assert_array_equal(table[item], fresh[item])
        else:
            assert_array_equal(table[item], old.table[item - 1] + 1)


@pytest.mark.parametrize(
    "name", ["forecast", "als", "item2vec", "bpr", "logistic-mf", "truncated-svd", "content", "weighted"]
)
def test_an_update_keeps_what_was_learned_and_places_the_new_product(change, name):
    old = create(name).fit(change.before)
    saved = {key: array.copy() for key, array in old.state.items()}
    model, data = old.updated(change), change.data
    for key, array in saved.items():
        assert_array_equal(old.state[key], array)
    pages = [Visit(viewed=[each]) for each in change.before.items.names]
    then, now = old.retrieve(change.before.queries(pages), 10), model.retrieve(data.queries(pages), 10)
    assert overlap(then._replace(items=np.where(then.items < 0, -1, then.items + 1)), now) > 0.7
    asked = people(data)
    scores = model.score(asked, np.zeros((len(asked), 1), np.int32))[:, 0].clip(-1e3)
    chose = np.array([0 in asked.history[row] for row in range(len(asked))])
    assert np.median(scores[chose]) > np.median(scores[~chose])


def test_a_forecast_is_close_to_a_new_fit(change):
    model, asked = create({"name": "forecast", "factors": 24}), people(change.data)
    updated, fresh = model.fit(change.before).updated(change), model.refitted(change.data)
    assert overlap(updated.retrieve(asked, 10), fresh.retrieve(asked, 10)) > 0.8


def test_search_finds_new_words_and_scores_as_a_new_index_does(change):
    updated, fresh = create("search").fit(change.before).updated(change), create("search").fit(change.data)
    asked = change.data.queries(
        [Visit(text=text) for text in ("zeppelin", "zepelin", change.data.catalogue.titles[5])]
    )
    ours, theirs = updated.retrieve(asked, 1), fresh.retrieve(asked, 1)
    assert ours.items[:2, 0].tolist() == [0, 0]
    assert_allclose(ours.scores, theirs.scores, rtol=0.05)


@pytest.mark.slow
def test_a_ranker_keeps_its_trees_and_is_close_to_one_with_a_new_feature_store(change):
    old, asked = create({"name": "ranker", "trees": 20}).fit(change.before), people(change.data)
    updated = old.updated(change)
    assert updated.state is old.state
    assert overlap(updated.retrieve(asked, 10), old.refitted(change.data).retrieve(asked, 10)) > 0.8
    assert (updated.retrieve(asked, 10).items == 0).any()


def test_stored_lists_are_redone_for_those_who_came_and_kept_for_the_rest(change):
    placements = {mode: {"kind": "home", "mode": mode} for mode in ("hybrid", "precomputed")}
    settings = EngineSettings.parse({"placements": placements})
    key = settings.model_key("precomputed")
    old = endcap.train(change.before, "item-knn", settings=settings, backtest=False)
    engine = endcap.update(old, change.data)
    stored, active = engine.models[key], change.active
    assert stored.by_person[0] is engine.models[settings.model_key("hybrid")].by_person[0]
    fresh = stored.unfitted().of(
        engine.models["home"], change.data, engine.pipeline("home").rules.allowed_for_anyone()
    )
    assert 0 < active.mean() < 0.5
    assert_array_equal(stored.by_person[0][active], fresh.by_person[0][active])
    kept = old.models[key].by_person[0][change.person_origins[~active]]
    assert_array_equal(stored.by_person[0][~active], np.where(kept < 0, -1, kept + 1))


@pytest.mark.slow
def test_a_ranker_outlives_the_first_events_that_have_a_price(made):
    unpriced = made.events.with_columns(price=None)
    before = build_dataset(Tables(unpriced.head(-300), made.items))
    data = build_dataset(
        Tables(pl.concat([unpriced.head(-300), made.events.tail(300)], how="vertical_relaxed"), made.items)
    )
    spec = {"name": "ranker", "trees": 5}
    for model in (create(spec).fit(before).updated(DataChange(before, data)), create(spec).fit(data)):
        assert (model.retrieve(people(data), 10).items >= 0).all()
