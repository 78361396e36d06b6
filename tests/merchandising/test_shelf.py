from concurrent.futures import ThreadPoolExecutor

import pytest

from endcap.data.queries import Event
from endcap.errors import DataError


@pytest.fixture
def shop(ordered):
    return ordered(
        title=[f"Thing {name}" for name in "abcdefgh"],
        price=[10.0] * 8,
        cost=[5.0] * 8,
        stock=[1] * 7 + [0],
        brand=["Acme"] * 8,
        tags=[["old"]] * 8,
    )


def found(engine, text=None, **asked):
    return "".join(engine.recommend(filter=text, **asked).item_ids)


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ("price > 10", {"price": 11}),
        ("margin > 0.6", {"cost": "1.5"}),
        ("brand = 'Bolt'", {"brand": "Bolt"}),
        ("brand IS NULL", {"brand": None}),
        ("'sale' IN tags", {"tags": ["sale"]}),
        ("tags IS NULL", {"tags": []}),
        ("title LIKE '%mug%' AND price > 1", {"title": "A mug"}),
        ("stock > 5", {"stock": 9}),
    ],
)
@pytest.mark.parametrize("compiled", [True, False])
def test_a_change_holds_from_the_next_request(shop, text, change, compiled):
    if compiled:
        assert found(shop, text) == ""
    shop.shelf.update({"3": change})
    assert found(shop, text) == "3"


def test_stock_and_rules_follow_in_every_copy_of_the_engine(shop):
    ruled = shop.with_rules([{"name": "dear", "action": "block", "where": "price > 10"}])
    assert found(ruled) == "0123456"
    shop.shelf.update({"0": {"stock": 0}, "1": {"available": False}, "2": {"price": 11}, "7": {"stock": 3}})
    assert found(ruled) == "34567"
    shop.shelf.update({"0": {"stock": 2}, "1": {"stock": 2}})
    assert found(ruled) == "034567"


def test_new_stock_does_not_bring_back_a_hidden_product(ordered):
    shop = ordered(stock=[0, 4, None, 1], available=[False, False, False, True])
    shop.shelf.update({name: {"stock": 9} for name in "012"})
    assert found(shop) == "03"


def test_a_new_product_can_be_filtered_placed_and_dismissed(shop):
    ruled = shop.with_rules([{"name": "new", "action": "new", "min": 1}])
    assert found(ruled, "price > 1 AND 'old' IN tags", n=2) == "01"
    shop.shelf.update({"N": {"title": "Lamp", "price": 3, "colour": "red"}, "W": {"title": "Red wine"}})
    answer = ruled.recommend(n=2)
    assert (answer.item_ids, answer[1].title, answer[1].reason.kind) == (["0", "N"], "Lamp", "new")
    assert found(shop, "colour = 'red'") == found(shop, "item_id = 'N' AND tags IS NULL") == "N"
    assert found(shop) == "0123456N"
    assert found(ruled, events=[Event("N", "dismiss")]) == found(ruled, cart=["N"]) == "0123456"


def test_a_bad_change_changes_nothing(shop):
    with pytest.raises(DataError, match="price must be a number"):
        shop.shelf.update({"0": {"stock": 0}, "N": {"price": "dear"}})
    assert found(shop) == "0123456"


def test_products_may_arrive_while_requests_are_answered(shop):
    with ThreadPoolExecutor(3) as pool:
        lists = [
            pool.submit(lambda: [len(shop.recommend(n=99, filter="price > 0")) for _ in range(40)])
            for _ in "ab"
        ]
        for at in range(20):
            shop.shelf.update({f"N{at}": {"title": "New", "price": 1}})
    assert all(each.result() == sorted(each.result()) for each in lists)
    assert len(shop.recommend(n=99)) == 27
