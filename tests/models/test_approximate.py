from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import endcap
from endcap.data.queries import Eligible
from endcap.models import Item2Vec, approximate
from endcap.models.vector_index import IVFIndex
from endcap.simulation.synthetic import SyntheticShop
from endcap.training import search_indexes

pytest.importorskip("faiss")
MODEL = {"name": "item2vec", "factors": 16, "iterations": 5}


@pytest.fixture(scope="module")
def wide():
    return SyntheticShop(products=6000, customers=2000, events=60_000).dataset()


@pytest.fixture(scope="module")
def engine(wide):
    return endcap.train(wide, MODEL, approximate=True, backtest=False)


@pytest.fixture(scope="module")
def asked(wide):
    return wide.queries_for(np.flatnonzero(wide.histories.lengths)[:200].astype(np.int32))


def unindexed(engine):
    model = engine.models["home"]
    state = {name: array for name, array in model.state.items() if "_cell_" not in name}
    return model.unfitted().restore(state, {}, engine.data)


@pytest.mark.slow
@pytest.mark.parametrize(("share", "least"), [(1, 0.97), (0.2, 0.95), (0.01, 1)])
def test_it_agrees_with_exact_search_under_any_filter(engine, asked, share, least):
    model, data = engine.models["home"], engine.data
    cells = IVFIndex.within(model.state, "item")
    assert cells.probes < len(cells.centres) / 2
    allowed = data.offered & (np.random.default_rng(0).random(data.n_items) < share)
    eligible = Eligible(allowed, asked.history.plain())
    ours, exact = model.retrieve(asked, 10, eligible), unindexed(engine).retrieve(asked, 10, eligible)
    assert (ours.scores >= exact.scores[:, -1:]).mean() >= least
    assert_array_equal(ours.items >= 0, exact.items >= 0)
    assert allowed[ours.items[ours.items >= 0]].all()
    assert not any(set(ours.items[row]) & set(asked.history[row]) for row in range(len(asked)))
    assert_array_equal(ours.scores, model.score(asked, ours.items))
    assert_array_equal(
        model.retrieve(asked.between(3, 4), 10, eligible.between(3, 4)).items[0], ours.items[3]
    )


def test_a_list_longer_than_the_cells_read_is_still_full(engine, asked):
    one = asked.between(0, 1)
    assert_array_equal(
        engine.models["home"].retrieve(one, 4000).items, unindexed(engine).retrieve(one, 4000).items
    )


def test_it_is_saved_with_the_model_and_serves_products_added_live(engine, tmp_path):
    engine.save(tmp_path / "shop")
    user = engine.data.users[0]
    with endcap.Shop(tmp_path / "shop") as shop:
        assert IVFIndex.within(shop.engine.models["home"].state, "output") is not None
        assert [each.item_id for each in shop.recommend(user)] == [
            each.item_id for each in engine.recommend(user)
        ]
        shop.update_items([{"item_id": "fresh", "title": "Fresh kettle", "brand": "Newcomer", "stock": 5}])
        assert [each.item_id for each in shop.recommend(user, filter="brand = 'Newcomer'")] == ["fresh"]
        assert len(list(shop.recommend(user))) == 10


def test_an_update_builds_it_again(engine, wide):
    updated = endcap.update(engine, wide)
    assert [index["used"] for index in updated.summary["search"]["indexes"]] == [True, True]
    assert IVFIndex.within(updated.models["home"].state, "item") is not None


def test_an_index_that_misses_too_much_is_not_used(engine, monkeypatch):
    monkeypatch.setattr(approximate, "_AIMED_RECALL", 0)
    monkeypatch.setattr(approximate, "_LONGEST", 1)
    model = unindexed(engine)
    noise = np.random.default_rng(0).standard_normal(model.state["item_factors"].shape, np.float32)
    model.restore(model.state | {"item_factors": noise}, {}, engine.data)
    found = search_indexes.add_indexes([model], engine.data, True)
    assert IVFIndex.within(model.state, "item") is None
    assert "searches exactly" in found.notes[0]


def test_it_is_chosen_only_where_it_reads_less(engine, monkeypatch):
    model = unindexed(engine)
    assert search_indexes.add_indexes([model], engine.data, None).indexes == []
    monkeypatch.setattr(search_indexes, "_LARGE_SHOP", 0)
    assert search_indexes.add_indexes([model], engine.data, None).indexes == []
    monkeypatch.setattr(approximate, "_WORTH_TRYING", 2000)
    monkeypatch.setattr(approximate, "_LONGEST", 100)
    assert search_indexes.add_indexes([model], engine.data, None).indexes[0].used


def test_a_missing_extra_is_an_error_if_asked_for_and_otherwise_a_note(engine, wide, monkeypatch):
    monkeypatch.setattr(approximate, "find_spec", lambda name: None)
    with pytest.raises(endcap.ConfigError, match=r"endcap\[ann\]"):
        endcap.train(replace(wide), Item2Vec(), approximate=True)
    monkeypatch.setattr(search_indexes, "_LARGE_SHOP", 0)
    monkeypatch.setattr(approximate, "_WORTH_TRYING", 2000)
    assert "endcap[ann]" in search_indexes.add_indexes([unindexed(engine)], wide, None).notes[0]
