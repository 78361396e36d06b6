import pytest

from endcap.data.events import DISMISS
from endcap.data.placements import PLACEMENTS, POLICIES
from endcap.data.queries import Event
from endcap.merchandising.controls import without_people


def asked_of(plain, placement):
    item = plain.recommend("C0001")[0].item_id
    given = {
        "similar": {"item": item},
        "together": {"item": item},
        "cart": {"cart": [item]},
        "search": {"query": "mug"},
    }
    busiest = plain.data.users[int(plain.data.histories.lengths[: len(plain.data.users)].argmax())]
    return {"user": busiest, "placement": placement, **given.get(placement, {})}


@pytest.mark.parametrize("placement", [name for name in PLACEMENTS if not POLICIES[name].is_listing])
def test_not_interested_holds_on_every_placement_but_a_listing(plain, placement):
    asked, shelf = asked_of(plain, placement), plain.shelf
    first = plain.recommend(**asked)[0].item_id
    for opted_out in (False, True):
        assert (
            first
            not in plain.recommend(**asked, events=[Event(first, "dismiss")], opted_out=opted_out).item_ids
        )
    for column, field in (("brand", "dismissed_brands"), ("category", "dismissed_categories")):
        value = shelf.value(column, shelf.find(first))
        left = plain.recommend(**asked, **{field: [value.upper()]}, n=200).item_ids
        assert value not in [shelf.value(column, item) for item in shelf.known(left)]


def test_dismissing_a_category_dismisses_those_under_it(ordered):
    engine = ordered(category=["Kitchen > Mugs", "Kitchen", "Kitchenware", None])
    assert engine.recommend(dismissed_categories=["kitchen"]).item_ids == ["2", "3"]


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_someone_who_opts_out_gets_a_strangers_list(plain, placement):
    asked = asked_of(plain, placement)
    own = plain.recommend(**asked, opted_out=True, events=[Event("P0005", "purchase")])
    strangers = plain.recommend(**asked | {"user": None})
    assert [(item.item_id, item.reason) for item in own] == [
        (item.item_id, item.reason) for item in strangers
    ]


def test_someone_who_opts_out_is_not_trained_on(data):
    left = without_people(data, ["C0001", "nobody"])
    person = data.users.find("C0001")
    assert (left.histories.between(person, person + 1).kinds == DISMISS).all()
    assert data.n_events - left.n_events == data.histories.lengths[person] > 0


@pytest.fixture(scope="module")
def grocer(ordered):
    bought = {"smoker": [0], "drinker": [2], "other": list(range(4, 30))}
    return ordered(category=["Cigarettes", "Cigarettes", "Wine", "Wine"] + ["Bread"] * 26, bought=bought)


def top(engine, user=None, **asked):
    return engine.recommend(user, n=2, **asked).item_ids


def test_sensitive_goods_go_only_to_those_who_chose_them(grocer):
    assert top(grocer) == top(grocer, "other") == top(grocer, viewed=["0"]) == ["4", "5"]
    assert top(grocer, "smoker", opted_out=True) == ["4", "5"]
    assert (top(grocer, "smoker"), top(grocer, "drinker")) == (["0", "1"], ["2", "3"])
    assert top(grocer, cart=["2"]) == top(grocer, item="2") == ["3", "4"]
    assert top(grocer, filter="category = 'wine'") == ["2", "3"]
    assert top(grocer, filter="category IS NOT NULL") == ["4", "5"]
    assert top(grocer.with_rules([{"name": "pin", "action": "pin", "items": "0"}])) == ["4", "5"]
    assert not {"0", "1", "2", "3"} & set(grocer.onboarding.items(30))
    assert grocer.onboarding.categories() == ["Bread"]


def test_the_list_of_topics_is_editable(grocer):
    assert top(grocer.with_settings(sensitive={"enabled": False})) == ["0", "1"]
    edited = grocer.with_settings(
        sensitive={"topics": {"alcohol": [], "gluten": ["bread"]}, "trade_share": 1}
    )
    assert edited.recommend().item_ids == ["2", "3"]


def test_a_wine_shop_works(ordered):
    engine = ordered(category=["Cigars", "Wine", "Wine"] + ["Corkscrews"] * 20, bought={"ada": [1, 2, 3]})
    assert top(engine) == ["1", "2"]
