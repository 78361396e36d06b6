import json
from datetime import UTC, datetime, timedelta
from math import log2

import numpy as np
import polars as pl
import pytest

import endcap
from endcap.data.placements import TRAINED_PLACEMENTS
from endcap.data.splits import by_time, k_fold
from endcap.errors import ConfigError, DataError, ModelError
from endcap.models import ItemKNN, create
from endcap.simulation.synthetic import synthetic_ratings


def shop(rows, **columns):
    """From (customer, item, day)."""
    users, items, days = zip(*rows, strict=True)
    times = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(day) for day in days]
    return endcap.read(pl.DataFrame({"user_id": users, "item_id": items, "timestamp": times} | columns))


# A, B and C sell three, two and one; then u buys B, and a newcomer buys C and the unheard-of D.
PAST = [("u", "A", 0), ("v", "A", 0), ("w", "A", 0), ("v", "B", 0), ("w", "B", 0), ("w", "C", 0)]
LATER = [("u", "B", 9), ("x", "C", 9), ("x", "D", 9)]


@pytest.fixture(scope="module")
def found(data):
    return endcap.evaluate(data, ["popular", "random", ItemKNN(neighbors=20)])


@pytest.fixture(scope="module")
def ratings():
    return endcap.read(synthetic_ratings(users=60, items=40, ratings=900))


def test_figures_agree_with_a_shop_worked_on_paper():
    found = endcap.evaluate(shop(PAST + LATER), "popular", placement="discover", k=[2, 3], split="time:2")
    popular = found["popular"]  # B, C for u, who has A; A, B, C for the newcomer
    assert found.cases == 2
    assert popular["precision@2"] == pytest.approx((1 / 2 + 0) / 2)
    assert popular["recall@3"] == pytest.approx((1 + 1 / 2) / 2)
    assert popular["mrr@3"] == pytest.approx((1 + 1 / 3) / 2)
    assert popular["coverage@2"] == 1
    assert popular["novelty@2"] == pytest.approx((log2(3 / 2) + log2(3) + 0 + log2(3 / 2)) / 4)
    assert popular["serendipity@3"] == 0
    assert popular.groups["cold"].scores["recall@3"].mean == 1 / 2
    assert popular.groups["light"].scores["recall@3"].mean == 1
    assert found.out_of_reach == pytest.approx(1 / 3)


def test_people_with_nothing_to_test_are_counted_and_named_in_every_form():
    found = endcap.evaluate(shop(PAST + LATER), "popular", placement="discover", split="time:2", max_cases=1)
    assert (found.people, found.skipped_people) == (
        4,
        2,
    )  # v and w bought nothing later; a sample skips nobody
    assert found.to_dict()["popular"]["skipped_people"] == 2
    for form in (str(found), found.to_html()):
        assert "2 of 4 people were skipped" in form


def test_a_low_rating_is_no_hit():
    rows = [*PAST, ("u", "B", 9), ("u", "C", 9)]
    data = shop(rows, rating=[5.0] * 6 + [1.0, 5.0])
    popular = endcap.evaluate(data, "popular", placement="discover", k=2, split="time:2")["popular"]
    assert (popular["precision@2"], popular["mrr@2"]) == (1 / 2, 1 / 2)


def test_lift_is_over_bestsellers_whether_or_not_they_were_asked_for(data, found):
    alone = endcap.evaluate(data, ItemKNN(neighbors=20))
    assert list(alone) == list(alone.to_dict()) == ["item-knn"]
    lift = alone["item-knn"].lifts["ndcg@10"]
    assert lift.mean == pytest.approx(found["item-knn"]["ndcg@10"] / found["popular"]["ndcg@10"] - 1)
    assert found["random"].lifts["ndcg@10"].high < 0


def test_customer_segments_add_up(found):
    groups = [found["item-knn"].groups[name] for name in ("cold", "light", "heavy")]
    assert sum(group.cases for group in groups) == found.cases
    total = sum(group.cases * group.scores["ndcg@10"].mean for group in groups)
    assert total / found.cases == pytest.approx(found["item-knn"]["ndcg@10"])


def test_hidden_products_are_ranked_among_themselves_too(data):
    found = endcap.evaluate(data, ["content", "random"], split="new-items", k=[3, 20])
    content, random = (found[name].groups["unseen_items"].scores for name in found)
    assert random["recall@20"].mean == 1  # a tenth of the 200 products all fit in one list
    assert content["recall@3"].low > random["recall@3"].high


def test_folds_pool_every_rating_once(ratings):
    found = endcap.evaluate(ratings, ["baseline", "popular"], folds=3)
    errors = []
    for train, test in k_fold(ratings, 3):
        model, hidden = create("baseline").fit(train), test.histories.ratings
        errors += list(model.predict_pairs(train, hidden.rows, hidden.items) - hidden.weights)
    as_json = json.loads(found.to_json())
    assert as_json["baseline"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-5)
    assert as_json["baseline"]["mae"] == pytest.approx(np.mean(np.abs(errors)), rel=1e-5)
    assert "rmse" not in as_json["popular"]
    assert as_json["popular"]["ndcg@10"] > 0


def test_a_sweep_gives_what_each_setting_gives_alone(data, found):
    swept = endcap.evaluate(data, ["item-knn", "random"], sweep={"neighbors": [1, 20]})
    assert swept.to_polars()["neighbors"].to_list() == [None, 1, 20]
    assert swept["item-knn[neighbors=20]"]["ndcg@10"] == found["item-knn"]["ndcg@10"]
    assert swept["item-knn[neighbors=1]"]["ndcg@10"] != found["item-knn"]["ndcg@10"]
    assert "item-knn against neighbors" in str(swept)


def test_the_best_of_a_grid_can_be_trained(data):
    grid = endcap.evaluate(
        data, ItemKNN, sweep={"neighbors": np.array([1, 20]), "shrinkage": [0, 5]}, max_cases=100
    )
    frame = grid.to_polars()
    assert frame.select("neighbors", "shrinkage").rows() == [(1, 0), (1, 5), (20, 0), (20, 5)]
    assert len(grid) == len(json.loads(grid.to_json())) == 4
    assert grid.best["ndcg@10"] == frame["ndcg@10"].max()
    assert create(grid.best.spec).config.neighbors == grid.best.swept.values["neighbors"]
    assert "What does neighbors, shrinkage change" in grid.to_html()


@pytest.mark.slow
def test_a_setting_reaches_into_a_hybrid(data):
    switching = {"name": "switching", "long": {"name": "item-knn", "neighbors": 2}}
    dotted = endcap.evaluate(data, switching, settings={"switching.long.neighbors": 30})
    switching["long"]["neighbors"] = 30
    assert dotted["switching"]["ndcg@10"] == endcap.evaluate(data, switching)["switching"]["ndcg@10"]


def test_two_of_a_kind_go_by_their_settings_and_stay_unfitted(data):
    models = [ItemKNN(neighbors=5), ItemKNN(), "item-knn"]
    assert list(endcap.evaluate(data, models, split=by_time(data, 7))) == [
        "item-knn[neighbors=5]",
        "item-knn",
    ]
    assert not models[0].state


def test_every_form_holds_the_same_figure(found):
    value = found["item-knn"]["ndcg@10"]
    long = found.to_polars(long=True).filter(model="item-knn", segment="all", metric="ndcg@10")
    assert long["low"].item() < long["value"].item() == value < long["high"].item()
    assert found.to_pandas().loc["item-knn", "ndcg@10"] == value
    assert json.loads(found.to_json(), parse_constant=pytest.fail)["item-knn"]["ndcg@10"] == value
    assert f"{value:.3f}" in repr(found)
    assert f"<td>{value:.3f}</td>" in found._repr_html_()


@pytest.mark.parametrize("placement", TRAINED_PLACEMENTS)
def test_every_placement_can_be_tested_and_reported(data, placement):
    name = {"search": "search", "buy_again": "buy-again", "trending": "trending"}.get(placement, "content")
    found = endcap.evaluate(data, name, placement=placement, k=[10, 200], max_cases=50, split="time:30")
    assert 0 < found.cases <= 50
    assert found[name]["hit_rate@200"] > 0
    assert "nan" not in found.to_html().split("</style>")[1]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"models": "alss"}, ConfigError, "Did you mean 'als'"),
        ({"models": "svd"}, ModelError, "rating"),
        ({"k": 0}, ConfigError, "k"),
        ({"k": []}, ConfigError, "k"),
        ({"folds": 1}, ConfigError, "folds"),
        ({"folds": 3, "split": "last"}, ConfigError, "either"),
        ({"split": "tim"}, ConfigError, "Did you mean 'time'"),
        ({"split": "last:1.5"}, ConfigError, "last:1"),
        ({"split": "time:nan"}, ConfigError, "more than 0 days"),
        ({"split": "last:100000"}, DataError, "nothing to test"),
        ({"placement": "carts"}, ConfigError, "Did you mean 'cart'"),
        ({"models": "als", "sweep": {"factor": [1]}}, ConfigError, "Did you mean 'factors'"),
        ({"models": "als", "sweep": {"factors": [8, -1]}}, ConfigError, "cannot be -1"),
        ({"models": ["als", "random"], "settings": {"colour": 1}}, ConfigError, "None of the models"),
    ],
)
def test_a_mistake_is_named(data, arguments, error, words):
    with pytest.raises(error, match=words):
        endcap.evaluate(data, **arguments)
