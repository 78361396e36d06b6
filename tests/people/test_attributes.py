"""Attributes that are stored for a customer after their import."""

import pytest

from endcap import Shop
from endcap.errors import DataError
from endcap.shop.privacy.personal_data import export

NO_TEA = {"action": "block", "where": "category = 'tea'"}


def sees_tea(shop, user, **asked):
    return "tea7" in shop.recommend(user, n=50, **asked).item_ids


def test_a_rule_reads_a_new_attribute_at_once_and_after_a_training(shop, folder):
    assert shop.update_user("saw0-buyer", {"tier": "gold"}) == {"tier": "gold"}
    shop.rules.save("gold", NO_TEA | {"audience": "user.tier = 'gold'"})
    with Shop(folder) as worker, Shop.train(folder) as later:
        for each in (worker, later):
            assert not sees_tea(each, "saw0-buyer") and sees_tea(each, "saw1-buyer")
            assert "tea7" not in each.batch(n=50).filter(user_id="saw0-buyer")["item_id"]
        shop.update_user("saw0-buyer", {"tier": None})
        assert sees_tea(worker, "saw0-buyer") and sees_tea(later, "saw0-buyer")


def test_a_servers_request_overrides_what_is_stored_and_a_browsers_does_not(shop):
    shop.update_user("tea0-buyer", {"age": 70})
    shop.rules.save("old", NO_TEA | {"audience": "user.age > 60"})

    assert sees_tea(shop, "tea0-buyer", attributes={"age": 20})
    for name in ("age", "AGE"):
        assert not sees_tea(shop, "tea0-buyer", attributes={name: 20}, trusted=False)


def test_training_learns_them_over_the_imported_ones(shop, folder):
    shop.update_user("tea0-buyer", {"age": 31, "contact": "her@mail.example"})
    shop.update_user("newcomer", {"age": "50", "member": True})
    with Shop.train(folder) as later:
        ages = dict(later.engine.data.user_attributes.frame.select("user_id", "age").drop_nulls().iter_rows())

    assert ages == {"tea0-buyer": 31, "tea1-buyer": 40, "newcomer": 50}
    assert export(folder, "tea0-buyer")["live"]["attributes"]["contact"].startswith("email:")


@pytest.mark.parametrize(
    "bad",
    [
        {"a b": 1},
        {"orders": 1},
        {"x": [1]},
        {"x": float("nan")},
        {"x": "a\0"},
        {f"a{n}": n for n in range(101)},
    ],
)
def test_a_bad_attribute_changes_nothing(shop, bad):
    with pytest.raises(DataError):
        shop.update_user("ada", {"tier": "gold"} | bad)
    assert shop.update_user("ada", {}) == {}
