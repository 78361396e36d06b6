import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from endcap.data.build import build_dataset
from endcap.data.events import DAY
from endcap.data.queries import Eligible, Event, Visit
from endcap.data.ragged import Ragged
from endcap.data.tables import Tables
from endcap.errors import ConfigError, ModelError
from endcap.models import ALS, ColdStart, Content, Demographic, ItemKNN, Why, create
from endcap.models.features.new_items import place_new_items
from endcap.models.onboarding import Onboarding


def shop(**attributes):
    """Customers 0 to 19 buy A and B, and 20 to 39 buy C and D. 40 has only signed up; only 0 bought X."""
    pairs = [(str(user), item) for user in range(40) for item in ("AB" if user < 20 else "CD")]
    events = pl.DataFrame([*pairs, ("0", "X")], ["user_id", "item_id"], orient="row")
    users = pl.DataFrame({"user_id": [str(user) for user in range(41)], **attributes})
    return build_dataset(Tables(events, users=users))


def halves(first, second):
    return [first] * 20 + [second] * 21


def listed(model, data, visit, k=5):
    return sorted(data.items[item] for item in model.retrieve(data.queries([visit]), k).items[0] if item >= 0)


@pytest.mark.parametrize(
    ("visit", "expected"),
    [
        (Visit(user="40"), ["C", "D"]),
        (Visit(user="40", attributes={"region": " NORTH"}), ["A", "B"]),
        (Visit(context={"region": "north"}), ["A", "B"]),
        (Visit(attributes={"age": "21"}), ["A", "B"]),
        (Visit(attributes={"age": 99.5}), ["C", "D"]),
        (Visit(attributes={"age": "old", "region": "moon", "shoe": [4]}), []),
        (Visit(attributes={"age": float("nan"), "region": None}), []),
        (Visit(user="nobody"), []),
    ],
)
def test_a_person_gets_their_groups_bestsellers_and_never_one_customers_basket(visit, expected):
    data = shop(region=halves("North", "South"), age=[*range(20, 60), None])
    assert listed(Demographic().fit(data), data, visit) == expected


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("Gender", (1, 2)),
        ("ethnicGroup", "ab"),
        ("religion", "ab"),
        ("Geschlecht", "MF"),
        ("first_name", "ab"),
    ],
)
def test_a_protected_attribute_counts_only_where_the_shop_names_it(column, values):
    data = shop(**{column: halves(*values)})
    with pytest.raises(ModelError, match="--users"):
        Demographic().fit(data)
    assert listed(Demographic(attributes=[column]).fit(data), data, Visit(user="40")) == ["C", "D"]


def test_an_unknown_attribute_is_refused():
    with pytest.raises(ConfigError, match="Did you mean 'region'"):
        Demographic(attributes=["regoin"]).fit(shop(region=halves("N", "S")))


def test_the_state_holds_no_rare_value_and_forgets_a_person(without_person):
    data = shop(town=["Tinyville", *halves("Leeds", "York")[1:]])
    model = Demographic().fit(data)
    assert b"tinyville" not in model.state["groupings"].tobytes()
    model.restore(model.state | without_person(model, data, data.users.find("40")), {}, data)
    assert listed(model, data, Visit(user="40")) == []


def test_guests_are_grouped_by_where_they_shop_from():
    rows = [(f"order{at}", "AB"[at % 2], ["north", "south"][at % 2]) for at in range(20)]
    data = build_dataset(Tables(pl.DataFrame(rows, ["order_id", "item_id", "region"], orient="row")))
    assert listed(Demographic().fit(data), data, Visit(context={"region": "south"})) == ["B"]


def test_seventy_percent_visit_and_thirty_demographic_until_the_first_purchase():
    data = shop(region=halves("North", "South"))
    model = ColdStart().fit(data)
    queries = data.queries([Visit(user="40", events=[Event("A", kind)]) for kind in ("view", "purchase")])
    candidates = np.tile(data.items.encode("BC"), (2, 1))
    alone = ItemKNN().fit(data).score(queries, candidates)[1]
    assert_allclose(model.score(queries, candidates), [[0.7, 0.3], alone], rtol=1e-5)
    assert alone[0] > 0
    assert model.explain(queries, candidates).why[0].tolist() == [Why.ALSO_LIKED, Why.SAME_GROUP]


def test_without_attributes_the_visit_answers_alone():
    data, visit = shop(), Visit(viewed=["C"])
    assert listed(ColdStart().fit(data), data, visit) == listed(ItemKNN().fit(data), data, visit) == ["D"]


def test_onboarding_proposes_more_kinds_of_product_than_the_bestsellers_are(data):
    onboarding, category = Onboarding(data), data.catalogue.labels("category").codes
    picks = onboarding.items(8)
    assert data.offered[data.items.encode(picks)].all()
    assert len(set(category[data.items.encode(picks)])) > len(set(category[onboarding._on_sale(None)[:8]]))
    assert not set(picks) & set(onboarding.items(8, exclude=picks))
    assert sorted(data.items.encode(onboarding.items(10_000))) == np.flatnonzero(data.offered).tolist()


def test_answers_steer_the_list(data):
    onboarding, category = Onboarding(data), data.catalogue.values("category")
    chosen, unwanted = onboarding.categories(3)[2], onboarding.items(1)
    queries = data.queries([Visit(events=onboarding.events(categories=[chosen], disliked=unwanted))])
    top = Content().fit(data).retrieve(queries, 5, Eligible(data.offered, queries.history))
    assert {category[item] for item in top.items[0]} == {chosen}
    assert queries.history.refused.items.tolist() == data.items.known(unwanted)
    with pytest.raises(ConfigError, match="no category"):
        onboarding.events(categories=["Spaceships"])


@pytest.mark.parametrize("method", ["auto", "centroid", "map"])
def test_hidden_products_are_placed_where_their_buyers_find_them(data, method):
    hidden = np.arange(data.n_items) % 5 == 0
    train = data.select(~hidden[data.histories.items])
    wanted = data.interests().where(hidden[data.interests().items])
    queries = train.queries_for(np.arange(data.n_people, dtype=np.int32))
    eligible = Eligible(hidden, Ragged.empty(data.n_people))

    lists = ALS(new_items=method).fit(train).retrieve(queries, 4, eligible).items

    assert (lists[wanted.rows] == wanted.items[:, None]).any(axis=1).mean() > 2 * 4 / hidden.sum()
    assert (ALS(new_items="off").fit(train).retrieve(queries, 4, eligible).items == -1).all()


def test_a_new_product_moves_from_the_centroid_to_its_own_vector_as_people_arrive():
    buyers = {
        "old": (5, 0),
        "older": (1, 0),
        "other": (5, 0),
        "none": (0, 0),
        "few": (3, 100),
        "many": (40, 100),
    }
    rows = [(f"u{at}", item, day * DAY * 1e6) for item, (count, day) in buyers.items() for at in range(count)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    events = events.with_columns(pl.col("timestamp").cast(pl.Int64).cast(pl.Datetime("us", "UTC")))
    items = pl.DataFrame({"item_id": list(buyers), "category": list("aabaac"), "available": True})
    vectors = np.float32([[2], [4], [50], [0], [9], [9]])

    place_new_items(build_dataset(Tables(events, items)), [vectors], "centroid")

    assert_array_equal(vectors[:, 0].round(4), [2, 4, 50, 3, 6, 9])


@pytest.mark.parametrize(
    "name", ["content", "weighted", "switching", "cascade", "augmented", "meta-level", "cold-start"]
)
def test_a_shop_with_no_events_gets_a_model_or_a_message(synthetic, name):
    data = build_dataset(Tables(synthetic.events.clear(), synthetic.items, synthetic.users))
    model = create(name)
    if obstacle := model.obstacle(data):
        assert name != "content"
        assert "'" in obstacle  # it names a model that can
        return
    queries = data.queries([Visit(viewed=Onboarding(data).items(2)), Visit()])
    top = model.fit(data).retrieve(queries, 3)
    assert (top.items[1] == -1).all()
    assert np.isfinite(top.scores[0]).all() or name in ("cascade", "augmented", "meta-level", "cold-start")
    assert model.explain(queries, top.items).why.shape == (2, 3)
