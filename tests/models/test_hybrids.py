import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from endcap.data.build import build_dataset
from endcap.data.queries import Eligible, Visit
from endcap.data.tables import Tables
from endcap.errors import ConfigError, ModelError
from endcap.models import (
    Augmented,
    Cascade,
    Content,
    ItemKNN,
    MetaLevel,
    Switching,
    WeightedHybrid,
    Why,
    create,
)
from endcap.models.registry import spec_of

TITLES = {"A": "green tea", "B": "black tea", "K": "kettle", "S": "hand saw", "T": "power saw", "G": "gloves"}


@pytest.fixture(scope="module")
def small():
    """Tea A sells with the kettle and saw S with gloves. Nobody has bought tea B or saw T."""
    pairs = [(f"u{user}", item) for user in range(20) for item in ("AK" if user % 2 else "SG")]
    events = pl.DataFrame(pairs, ["user_id", "item_id"], orient="row")
    return build_dataset(
        Tables(events, pl.DataFrame({"item_id": list(TITLES), "title": list(TITLES.values())}))
    )


def answer(model, data, viewed, k=2):
    """(id, why, source) of each new product."""
    queries = data.queries([Visit(viewed=viewed)])
    items = model.retrieve(queries, k, Eligible(data.offered, queries.history)).items
    why, sources = model.explain(queries, items)
    slots = zip(items[0], why[0], sources[0], strict=True)
    return [(data.items[i], Why(w), data.items[s] if s >= 0 else None) for i, w, s in slots if i >= 0]


def new_items(model, data, k=5):
    queries = data.queries_for(np.arange(40, dtype=np.int32))
    return model.fit(data).retrieve(queries, k, Eligible(data.offered, queries.history))


def test_weighted_gives_each_part_its_share_and_its_own_reason(small):
    model = WeightedHybrid().fit(small)
    assert answer(model, small, ["A"]) == [("K", Why.ALSO_LIKED, "A"), ("B", Why.RESEMBLES, "A")]
    candidates = small.items.encode("KBG")[None]
    assert_allclose(
        model.score(small.queries([Visit(viewed=["A"])]), candidates), [[0.6, 0.4, -np.inf]], 1e-5
    )
    assert answer(WeightedHybrid(weight=0.3).fit(small), small, ["A"])[0][0] == "B"


@pytest.mark.parametrize(("weights", "alone"), [((2, 0), "item-knn"), ((0, 1), "content")])
def test_a_weight_of_zero_leaves_the_other_model_as_it_is(data, weights, alone):
    ours, theirs = new_items(WeightedHybrid(weights=weights), data), new_items(create(alone), data)
    assert (ours.items == theirs.items).mean() > 0.98  # but for ties


def test_switching_goes_by_the_length_of_the_history(small):
    model = Switching().fit(small)
    assert answer(model, small, ["A"] * 4) == [("B", Why.RESEMBLES, "A")]
    assert answer(model, small, ["A"] * 5) == [("K", Why.ALSO_LIKED, "A")]


def test_the_dimmer_hands_over_step_by_step(small):
    queries = small.queries([Visit(viewed=["A"] * count) for count in (1, 5, 10, 30)])
    scores = Switching(gradual=True).fit(small).score(queries, np.tile(small.items.encode("K"), (4, 1)))
    assert_allclose(scores[:, 0], [0.1, 0.5, 1, 1], rtol=1e-5)


def test_a_cascade_orders_the_first_shortlist_by_the_second(data):
    shortlist = new_items(ItemKNN(), data, 12).items
    ordered = new_items(Cascade(first="item-knn", second="content", candidates=12), data, 12).items
    assert_array_equal(np.sort(ordered), np.sort(shortlist))
    second = Content().fit(data).score(data.queries_for(np.arange(40, dtype=np.int32)), ordered).clip(0)
    assert (np.diff(second) <= 0.01 * second.max(axis=1, keepdims=True)).all()


def test_augmentation_carries_a_product_with_no_sales_into_collaborative_lists(small):
    assert answer(ItemKNN().fit(small), small, ["B"]) == []
    found = answer(Augmented(second="item-knn").fit(small), small, ["B"])
    assert {item for item, _, _ in found} == {"A", "K"}
    assert {source for _, _, source in found} == {"B"}


def test_meta_level_finds_people_who_share_no_product_with_the_visitor(small):
    found = answer(MetaLevel().fit(small), small, ["T"], k=4)
    assert sorted(found) == [("G", Why.PEOPLE_LIKE_YOU, None), ("S", Why.PEOPLE_LIKE_YOU, None)]


def test_names_tables_and_models_nest_and_survive_as_json(small):
    model = WeightedHybrid(
        models=["popular", {"name": "content", "neighbors": 3}, Switching(long=ItemKNN(neighbors=7))]
    )
    again = create(json.loads(json.dumps(spec_of(model)))).fit(small)
    assert again.parts["2"].parts["long"].config.neighbors == 7
    assert answer(again, small, ["A"]) == answer(model.fit(small), small, ["A"])


def test_a_table_with_no_name_adjusts_the_default_part():
    assert Augmented(second={"factors": 8}).config.second == {"name": "als", "factors": 8}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "weighted", "models": ["als", "contnet"]}, "Did you mean 'content'"),
        ({"name": "weighted", "models": ["als"]}, "at least 2"),
        ({"name": "weighted", "weights": [1, 2, 3]}, "Give 2 weights"),
        ({"name": "weighted", "weights": [0, 0]}, "not all 0"),
        ({"name": "weighted", "weight": 0.5, "weights": [1, 1]}, "not both"),
        ({"name": "cascade", "first": {"name": "als", "factor": 3}}, "no setting 'factor'"),
        ({"name": "switching", "short": 3}, "model's name"),
        ({"name": "meta-level", "content": "als"}, "come from the model 'content'"),
    ],
)
def test_a_wrong_composition_is_explained(spec, message):
    with pytest.raises(ConfigError, match=message):
        create(spec)


def test_a_part_that_cannot_serve_the_data_stops_the_hybrid_before_it_starts(small):
    with pytest.raises(ModelError, match="for its part 'svd'"):
        WeightedHybrid(models=["content", "svd"]).fit(small)
