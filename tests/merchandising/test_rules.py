from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

import endcap
from endcap.engine.requests import Request
from endcap.errors import ConfigError
from endcap.merchandising.rules import Rule

SIZE = 300


@pytest.fixture(scope="module")
def shop(ordered):
    """The model's 150 best are all of the brand "big"."""
    at = range(SIZE)
    return ordered(
        brand=["big" if i < 150 else f"small{i % 5}" for i in at],
        category=["tea" if i % 2 else "mugs" for i in at],
        price=[10.0 + i for i in at],
        cost=[1.0 if i == 4 else 10.0 + i for i in at],
        compare_at_price=[99.0 if i == 6 else None for i in at],
        stock=[0 if i == 299 else 9000 if i == 7 else 1 for i in at],
        created_at=[datetime(2024, 1, 1, tzinfo=UTC) + timedelta(300 * (i >= 290)) for i in at],
        bought={"ada": [0], "bo": [1], "cy": [i for i in at if i != 7]},
        users=pl.DataFrame({"user_id": ["ada", "bo"], "country": ["FR", "UK"], "aisle": ["tea", None]}),
    )


def ruled(shop, *rules):
    return shop.with_rules([{"name": f"r{at}", **rule} for at, rule in enumerate(rules)])


def top(engine, user=None, n=4, **asked):
    return [int(item) for item in engine.recommend(user, n=n, **asked).item_ids]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"action": "block", "items": [0, "2"]}, [1, 3, 4, 5]),
        ({"action": "block", "where": "category = 'mugs'"}, [1, 3, 5, 7]),
        ({"action": "filter", "where": "price > 305"}, [296, 297, 298]),
        ({"action": "boost", "items": "9"}, [9, 0, 1, 2]),
        ({"action": "boost", "items": "3", "strength": 1.05}, [0, 1, 3, 2]),
        ({"action": "boost", "by": "margin"}, [4, 0, 1, 2]),
        ({"action": "boost", "by": "promotion"}, [6, 0, 1, 2]),
        ({"action": "boost", "by": "overstock"}, [7, 0, 1, 2]),
        ({"action": "bury", "where": "price < 12"}, [2, 3, 4, 5]),
        ({"action": "pin", "items": "250", "position": 2}, [0, 250, 1, 2]),
        ({"action": "pin", "items": "0", "position": 3}, [1, 2, 0, 3]),
        ({"action": "pin", "items": "0", "position": 9}, [0, 1, 2, 3]),
        ({"action": "pin", "items": ["299", "200"]}, [200, 0, 1, 2]),
        ({"action": "collection", "items": ["260", "299", "5"], "position": 2}, [0, 260, 5, 1]),
        ({"action": "collection", "where": "category = 'tea'", "slots": 2}, [1, 3, 0, 2]),
        ({"action": "sponsored", "items": ["50", "20"], "positions": [2, 4]}, [0, 20, 1, 2]),
        ({"action": "cap", "where": "category = 'mugs'", "max": 1}, [0, 1, 3, 5]),
        ({"action": "cap", "by": "brand", "max": 1}, [0, 150, 151, 152]),
        ({"action": "cap", "by": "price_tier", "max": 2}, [0, 1, 100, 101]),
        ({"action": "cap", "by": "category", "max": 1, "strict": True}, [0, 1]),
        ({"action": "quota", "where": "price > 50", "min": 2}, [0, 41, 1, 42]),
        ({"action": "quota", "where": "category = 'tea'", "share": 0.5}, [0, 1, 2, 3]),
        ({"action": "new", "share": 0.25}, [0, 1, 2, 290]),
        ({"action": "block", "items": "0", "enabled": False}, [0, 1, 2, 3]),
        ({"action": "block", "items": "0", "placements": "cart"}, [0, 1, 2, 3]),
    ],
)
def test_each_kind_of_rule(shop, rule, expected):
    engine = ruled(shop, rule)
    assert top(engine) == expected
    assert (
        engine.rank("home", shop.data.queries([Request()]), 4).items[0, : len(expected)].tolist() == expected
    )
    assert top(shop) == [0, 1, 2, 3]


def test_each_slot_says_what_put_it_there(shop):
    answer = ruled(
        shop,
        {"action": "pin", "items": "250", "reason": "Our own"},
        {"action": "boost", "items": "9"},
        {"action": "sponsored", "items": "20"},
        {"action": "new", "min": 1},
    ).recommend("ada", n=5)
    assert [item.placed_by for item in answer] == ["rule:r0", "model", "rule:r2", "model", "rule:r3"]
    assert [item.moved_by for item in answer] == [(), ("rule:r1",), (), (), ()]
    assert [item.sponsored for item in answer] == [False, False, True, False, False]
    assert [answer[at].reason.text for at in (0, 2, 4)] == ["Our own", "Sponsored", "New in the shop"]
    assert not answer.fallback and not any(item.fallback for item in answer)


def test_a_browser_sees_no_rule_and_no_boosted_score(shop):
    body = ruled(shop, {"action": "boost", "by": "margin"}).recommend(n=2, trusted=False).to_dict()
    assert [item["score"] for item in body["items"]] == [1, 0.5] and "r0" not in str(body)


def test_a_cap_gives_way_before_a_list_is_short_and_says_so(shop):
    answer = ruled(shop, {"action": "cap", "by": "category", "max": 1}).recommend("ada", n=4)
    assert answer.item_ids == ["0", "1", "2", "3"] and "gave way" in answer.notes[0]


def test_a_pin_outranks_a_cap_and_counts_towards_it(shop):
    engine = ruled(
        shop,
        {"action": "cap", "where": "category = 'mugs'", "max": 1},
        {"action": "collection", "items": [10, 12], "position": 3},
    )
    assert top(engine) == [1, 3, 10, 12]


def test_exploration_takes_a_free_slot_and_obeys_the_rules(shop):
    engine = ruled(shop, {"action": "block", "items": "200"}, {"action": "pin", "items": "9", "position": 3})
    answer = engine.recommend(n=4, explore={3: ["299", "200", "201"]})
    assert answer.item_ids == ["0", "201", "9", "1"] and answer[1].placed_by == "exploration"


def test_audience_and_schedule(shop):
    dates = {"starts": "2030-01-01", "ends": date(2030, 1, 31)}
    engine = ruled(shop, {"action": "block", "items": "0", "audience": "user.country = 'fr'", **dates})
    moments = [
        datetime(*day, 12, tzinfo=UTC).timestamp() for day in [(2029, 12, 31), (2030, 1, 31), (2030, 2, 1)]
    ]
    assert [top(engine, "ada", 1, now=now) for now in moments] == [[0], [1], [0]]
    requests = [Request(user=user, n=1, now=moments[1]) for user in ("bo", "ada", None, "ada")]
    assert [answer.item_ids for answer in engine.answer(requests)] == [["0"], ["1"], ["0"], ["1"]]
    regulars = ruled(
        shop, {"action": "block", "items": "0", "audience": "user.orders > 0 AND context.device = 'tv'"}
    )
    assert [top(regulars, user, 1, context={"device": "tv"}) for user in ("ada", None)] == [[1], [0]]


def test_a_rule_stands_aside_when_the_request_lacks_what_it_reads(shop):
    rule = {"action": "filter", "where": "category = user.aisle"}
    assert [top(ruled(shop, rule), user, 2) for user in ("ada", "bo")] == [[1, 3], [0, 1]]
    assert top(ruled(shop, rule | {"if_unknown": "apply"}), "bo") == []
    dearer = ruled(shop, {"action": "filter", "where": "price > anchor.price"})
    assert (top(dearer, n=1), top(dearer, n=1, item="7")) == ([0], [8])


def test_a_rule_on_stock_stands_aside_in_a_backtest(shop):
    engine = ruled(shop, {"action": "filter", "where": "stock > 5"})
    past = shop.data.past(shop.data.histories.weights > 0)
    assert top(engine) == [7]
    assert top(endcap.Engine(past, engine.models, engine.fallback, engine.settings)) == [0, 1, 2, 3]


def test_search_and_buy_again_are_not_padded_by_rules(plain):
    found = plain.recommend(query="mug", n=50).item_ids
    other = next(name for name in plain.recommend(n=50).item_ids if name not in found)
    engine = ruled(
        plain, {"action": "pin", "items": [other, found[-1]]}, {"action": "quota", "items": other, "min": 1}
    )
    assert engine.recommend(query="mug", n=50).item_ids == [found[-1], *found[:-1]]
    assert engine.recommend(placement="buy_again").item_ids == []


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([{"action": "pinn", "items": "1"}], "'pin'"),
        ([{"action": "block"}], "Choose its products"),
        ([{"action": "block", "items": "1", "position": 2}], "`position` means nothing to block"),
        ([{"action": "block", "items": "1", "placements": "hom"}], "Did you mean 'home'"),
        ([{"action": "block", "where": "prise > 1"}], "Rule 'r0'.*Did you mean 'price'"),
        ([{"action": "block", "where": "price > 'x'"}], "not a number"),
        ([{"action": "block", "where": "(" * 20 + "1" + ")" * 20}], "nested"),
        ([{"action": "block", "items": "1", "audience": "price > 1"}], "about people"),
        ([{"action": "block", "items": "1", "starts": "2030-02-01", "ends": "2030-01-01"}], "ends before"),
        ([{"action": "block", "where": "price > 0"}], "no product left"),
        ([{"action": "pin", "items": "nothing"}], "no product 'nothing'"),
        ([{"action": "cap", "by": "brnd", "max": 1}], "Did you mean 'brand'"),
        ([{"action": "quota", "items": "1"}], "`min` or `share`"),
        ([{"action": "filter", "where": "price < 0"}], "matches no product"),
        ([{"action": "pin", "items": "1"}, {"action": "pin", "items": "2"}], "both pin position 1"),
        ([{"action": "pin", "items": "1"}, {"action": "block", "items": ["1", "2"]}], "contradict"),
        (
            [{"action": "pin", "items": "1"}, {"action": "block", "where": "category = 'tea'"}],
            "once 'r1' has acted",
        ),
        (
            [{"action": "filter", "where": "price < 20"}, {"action": "filter", "where": "price > 30"}],
            "no product left",
        ),
        ([{"action": "boost", "by": "margin"}, {"action": "bury", "by": "margin"}], "contradict"),
        (
            [
                {"action": "cap", "where": "price > 9", "max": 1},
                {"action": "quota", "where": "price > 9", "min": 2},
            ],
            "above",
        ),
        (
            [{"action": "block", "items": "1", "name": "a"}, {"action": "block", "items": "2", "name": "a"}],
            "named 'a'",
        ),
    ],
)
def test_bad_rules_are_refused_and_the_old_ones_stay(shop, rules, message):
    before = ruled(shop, {"action": "block", "items": "0"})
    with pytest.raises(ConfigError, match=message):
        ruled(before, *rules)
    assert top(before) == [1, 2, 3, 4]


def test_rules_that_never_meet_do_not_clash(shop):
    engine = ruled(
        shop,
        {"action": "pin", "items": "5", "ends": "2029-12-31"},
        {"action": "pin", "items": "6", "starts": "2030-01-01"},
        {"action": "block", "items": "5", "placements": "cart"},
    )
    assert (top(engine, n=1, now=0), top(engine, n=1, now=2e9)) == ([5], [6])


def test_rules_are_plain_data_that_survive_saving(plain, tmp_path):
    item = plain.recommend(n=30)[-1].item_id
    engine = ruled(plain, {"action": "pin", "items": item, "ends": "2099-01-01", "audience": None})
    rule = engine.settings.rules[0]
    assert Rule.parse(rule.model_dump(mode="json")) == rule
    engine.with_settings(diversity={"dial": 0.5}).save(tmp_path / "shop")
    loaded = endcap.load(tmp_path / "shop")
    assert loaded.settings.rules == (rule,) and loaded.settings.diversity.dial == 0.5
    assert loaded.recommend()[0].item_id == item
