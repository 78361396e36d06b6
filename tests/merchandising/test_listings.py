"""Listing pages, and what a request can ask for beside its list."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from endcap.data.queries import Event
from endcap.engine.requests import MAX_ITEMS, Request
from endcap.errors import ConfigError

SIZE = 300


@pytest.fixture(scope="module")
def aisles(ordered):
    """The model's order is 0, 1, 2 ..., and the last product is sold out."""
    return ordered(
        title=[f"Thing {at}" for at in range(SIZE)],
        category=[("Tea", "Mugs", "TEA")[at % 3] for at in range(SIZE)],
        brand=[f"Brand {at % 5}" if at else None for at in range(SIZE)],
        tags=[["sale", "gift"][: at % 3] for at in range(SIZE)],
        price=[1.0 + at for at in range(SIZE)],
        cost=[0.5] * SIZE,
        stock=[int(at < SIZE - 1) for at in range(SIZE)],
    )


def numbers(answer):
    return [int(item) for item in answer.item_ids]


def all_pages(engine, *args, **asked):
    pages = [engine.recommend(*args, **asked)]
    while pages[-1].next_cursor:
        pages.append(engine.recommend(*args, **asked, cursor=pages[-1].next_cursor))
    return pages


def test_items_alone_are_ranked_whole_and_the_rest_are_named(aisles):
    engine = aisles.with_rules([{"name": "no", "action": "block", "items": ["7"]}])
    asked = {"items": [*range(SIZE - 1, -1, -1), "nothing", 5], "exclude": [8], "filter": "price <> 10"}
    answer = engine.recommend("someone", **asked)
    assert answer.placement == "rank" and answer.total == len(answer) and not answer.next_cursor
    assert numbers(answer) == [at for at in range(SIZE - 1) if at not in (7, 8, 9)]
    reasons = {"299": "unavailable", "9": "filtered", "8": "excluded", "7": "blocked", "nothing": "unknown"}
    assert {each.item_id: each.reason for each in answer.dropped} == reasons
    public = engine.recommend(**asked, trusted=False).to_dict()["dropped"]
    assert public == [{"item_id": name, "reason": "unavailable"} for name in reasons]


def test_no_items_are_an_empty_listing_and_too_many_are_refused(aisles):
    answer = aisles.recommend(items=[])
    assert (answer.item_ids, answer.total, answer.dropped) == ([], 0, [])
    with pytest.raises(ConfigError, match="5,000"):
        aisles.recommend(items=range(MAX_ITEMS + 1))


def test_items_narrow_any_other_placement(aisles):
    assert numbers(aisles.recommend("someone", placement="home", items=[40, 20, 30], n=2)) == [20, 30]


@pytest.mark.parametrize("rules", [[], [{"name": "up", "action": "boost", "where": "price < 20"}]])
@pytest.mark.parametrize("asked", [{}, {"viewed": ["P0003", "P0100"]}])
def test_the_pages_of_a_listing_join_up_to_the_whole(plain, rules, asked):
    engine = plain.with_rules(rules)
    whole = engine.recommend("C0001", placement="rank", **asked)
    pages = all_pages(engine, "C0001", placement="rank", n=70, **asked)
    assert whole.total == len(whole) == plain.shelf.offered.sum() > 140
    assert [item for page in pages for item in page.item_ids] == whole.item_ids
    assert {page.total for page in pages} == {whole.total}
    assert [item.score for item in whole] == sorted((item.score for item in whole), reverse=True)


def test_a_listing_is_in_each_persons_own_order(plain):
    orders = [plain.recommend(user, placement="rank", filter="price < 30") for user in ("C0001", "C0002")]
    assert orders[0].item_ids != orders[1].item_ids and set(orders[0].item_ids) == set(orders[1].item_ids)
    assert len(orders[0]) > 100 and not orders[0].fallback


def test_a_listing_too_long_to_score_whole_goes_on_to_its_end(ordered):
    pages = all_pages(ordered(MAX_ITEMS + 500), "someone", placement="rank")
    assert [len(page) for page in pages] == [MAX_ITEMS, 500] and pages[0].total == MAX_ITEMS + 500
    assert len({item for page in pages for item in page.item_ids}) == MAX_ITEMS + 500


def test_facets_count_every_page(aisles):
    asked = {"placement": "rank", "filter": "price <= 30", "n": 5}
    facets = aisles.recommend(**asked, facets=["category", "tags", "price_tier"], trusted=False).facets
    assert facets == {
        "category": {"Tea": 20, "Mugs": 10},
        "tags": {"sale": 20, "gift": 10},
        "price_tier": {"low": 30},
    }
    with pytest.raises(ConfigError, match="neither"):
        aisles.recommend(facets="brand")


def test_a_search_has_a_total_and_facets(plain):
    pages = all_pages(plain, query="mug", n=2, facets=["category"])
    found = [item for page in pages for item in page.item_ids]
    assert pages[0].total == pages[-1].total == len(set(found)) == len(found) > 2
    assert sum(pages[0].facets["category"].values()) == len(found)
    assert plain.recommend(query="zzzzqq").total == 0


def test_nothing_about_the_shopper_takes_a_product_out_of_a_listing(aisles):
    engine = aisles.with_rules([{"name": "one", "action": "cap", "by": "brand", "max": 1, "strict": True}])
    asked = {"items": range(20), "cart": [2], "events": [Event("3", "return"), Event("1", "dismiss")]}
    assert len(engine.recommend("someone", **asked, dismissed_categories=["tea", "mugs"])) == 20
    assert numbers(aisles.recommend("someone", **asked))[-1] == 1
    assert numbers(aisles.recommend("someone", items=range(10), dismissed_brands=["brand 2"]))[-2:] == [2, 7]


def test_nothing_about_the_shopper_hides_a_search_result(plain):
    usual = plain.recommend(query="mug")
    first = usual[0].item_id
    brand = plain.shelf.value("brand", plain.shelf.find(first))
    answer = plain.recommend(
        query="mug", cart=first, events=[Event(first, "dismiss")], dismissed_brands=brand
    )
    assert first in answer.item_ids and answer.total == usual.total


@pytest.mark.parametrize("asked", [{"placement": "rank"}, {"placement": "search", "text": "mug"}])
def test_a_shopper_who_is_held_out_gets_the_plain_order(plain, asked):
    held_out, cold_user = plain.answer([Request("C0001", held_out=True, **asked), Request(**asked)])
    assert held_out.item_ids == cold_user.item_ids and held_out.items


def test_a_sensitive_aisle_can_be_listed_and_elsewhere_its_products_come_last(ordered):
    engine = ordered(category=["Wine"] * 3 + ["Bread"] * 27, bought={"someone": [10]})
    assert numbers(engine.recommend("someone", placement="rank", filter="category = 'Wine'")) == [0, 1, 2]
    assert numbers(engine.recommend("someone", items=[0, 1, 5])) == [0, 1, 5]
    assert numbers(engine.recommend("someone", items=[0, 4, 5])) == [4, 5, 0]


def test_rules_reach_the_whole_of_a_listing(aisles):
    rules = [
        {"name": "first", "action": "pin", "items": ["250", "200"]},
        {"name": "down", "action": "bury", "items": ["0"], "strength": 1000},
    ]
    answer = aisles.with_rules(rules).recommend("someone", items=range(220))
    assert numbers(answer)[:2] == [200, 1] and numbers(answer).index(0) > 150 and len(answer) == 220
    assert aisles.explain(250, items=range(220)).verdict == "Not shown. It is not among the request's items."


def test_fields_come_with_the_list(aisles):
    answer = aisles.recommend(n=2, fields=["price", "image_url", "tags", "margin", "title"])
    assert answer[1].fields == {"price": 2.0, "image_url": None, "tags": ["sale"], "margin": 0.75}
    assert answer.to_dict()["items"][1]["price"] == 2.0 and answer.to_polars()["price"].to_list() == [1, 2]
    with pytest.raises(ConfigError, match="Did you mean 'price'"):
        aisles.recommend(fields=["prise"])
    with pytest.raises(ConfigError, match="of its own"):
        aisles.recommend(fields=["score"])


@pytest.mark.parametrize("option", ["fields", "facets", "group_by"])
def test_a_browser_reaches_only_public_columns(aisles, option):
    def refusal(column):
        with pytest.raises(ConfigError) as error:
            aisles.recommend(placement="rank", trusted=False, **{option: column})
        return str(error.value).replace(column, "")

    assert refusal("margin") == refusal("qqqqqq")
    opened = aisles.with_settings(merchandising={"public": ["cost"]})
    assert opened.recommend(placement="rank", trusted=False, **{option: "cost"}).items


def test_top_groups_go_by_all_their_products_and_show_their_best(ordered):
    engine = ordered(brand=["Solo", None, *["Range"] * 200, "Rare"])
    answer = engine.recommend("someone", group_by="brand")
    assert [(item.group, item.item_id) for item in answer] == [("Range", "2"), ("Solo", "0"), ("Rare", "202")]
    assert answer.next_cursor is None and answer.to_dict()["items"][0]["group"] == "Range"


def test_recently_viewed_is_newest_first_and_never_padded(aisles):
    engine = aisles.with_rules([{"name": "up", "action": "boost", "items": ["9"], "strength": 100}])
    events = [Event(name, kind, time.time()) for name, kind in [("9", "view"), ("5", "click"), ("6", "cart")]]
    asked = {"placement": "recently_viewed", "events": events, "viewed": ["3", "299", "5", "nothing", "4"]}
    answer = engine.recommend("someone", **asked)
    assert numbers(answer) == [4, 5, 3, 9] and {item.reason.text for item in answer} == {"You viewed this"}
    assert numbers(engine.recommend(**asked, item=4)) == [5, 3, 9]
    assert not engine.recommend("someone", **asked, opted_out=True).items
    assert not engine.recommend("someone", placement="recently_viewed").items


def test_new_arrivals_are_the_newest_in_the_persons_order(ordered):
    today = datetime(2026, 6, 1, tzinfo=UTC)
    engine = ordered(created_at=[today - timedelta(99 - at) for at in range(100)])
    cold_user = engine.recommend(placement="new_arrivals", n=50)
    assert numbers(cold_user) == list(range(99, 68, -1))
    assert {item.reason.text for item in cold_user} == {"New in the shop"}
    assert numbers(engine.recommend("someone", placement="new_arrivals", n=3)) == [69, 70, 71]
    engine.update_items({"added": {"title": "Just in"}})
    assert "added" in engine.recommend(placement="new_arrivals", n=2).item_ids


@pytest.mark.parametrize(
    ("name", "given", "titles"),
    [
        ("product", "item", ["Often bought together", "Similar products", "Recently viewed"]),
        ("cart", "cart", ["Goes well with these", "Buy again", "Recently viewed"]),
        ("thank_you", "cart", ["Goes well with these", "Because you bought", "New for you"]),
    ],
)
def test_the_default_pages(plain, name, given, titles):
    best = plain.recommend(n=1)[0].item_id
    rows = plain.page("C0001", name=name, viewed=["P0200", "P0201"], n=3, **{given: best})
    assert [row.title[: len(title)] for row, title in zip(rows, titles, strict=True)] == titles
    shown = [item for row in rows for item in row.item_ids]
    assert len(set(shown)) == len(shown) and best not in shown
