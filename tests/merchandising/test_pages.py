from datetime import UTC, datetime

import pytest

from endcap.data.placements import PLACEMENTS
from endcap.data.queries import Event
from endcap.engine.engine import Engine
from endcap.errors import ConfigError


@pytest.fixture(scope="module")
def regular(plain):
    return plain.data.users[int(plain.data.histories.lengths[: len(plain.data.users)].argmax())]


def pages(engine, **asked):
    answer = engine.recommend(**asked)
    yield answer.item_ids
    while answer.next_cursor:
        answer = engine.recommend(**asked, cursor=answer.next_cursor)
        yield answer.item_ids


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_pages_join_up_into_the_long_list(plain, regular, placement):
    engine = plain.with_settings(diversity={"price_spread": False, "max_per_type": None})
    given = {"similar": {"item": "P0003"}, "cart": {"cart": ["P0003"]}, "search": {"query": "range"}}
    given["together"] = given["similar"]
    asked = {"user": regular, "placement": placement, **given.get(placement, {})}
    paged = list(pages(engine, **asked, n=7))
    assert (
        all(paged) and [item for page in paged for item in page] == engine.recommend(**asked, n=1000).item_ids
    )


def test_paging_reaches_the_end_of_a_large_catalogue(ordered):
    assert [int(item) for page in pages(ordered(1500), n=90) for item in page] == list(range(1500))


def test_a_cursor_survives_a_change_of_ranking(plain, regular):
    first = plain.recommend(regular)
    rest = plain.recommend(regular, n=1000, cursor=first.next_cursor, events=[Event("P0100", "cart")])
    assert sorted(first.item_ids + rest.item_ids) == sorted(plain.recommend(regular, n=1000).item_ids)


def test_a_position_counts_from_the_first_page(ordered):
    engine = ordered(9).with_rules([{"name": "pin", "action": "pin", "items": "8", "position": 5}])
    assert ["".join(page) for page in pages(engine, n=3)] == ["012", "384", "567"]


def test_a_page_has_themed_rows_and_nothing_twice(plain, regular):
    rows = plain.page(regular, n=4)
    shown = [item for row in rows for item in row.item_ids]
    assert len(shown) == len(set(shown))
    titles = [row.title for row in rows]
    for start in (
        "Buy again",
        "Picked for you",
        "Because you bought ",
        "Because you viewed ",
        "New for you",
        "Trending",
    ):
        assert any(title.startswith(start) for title in titles), titles


@pytest.mark.parametrize("asked", [{"user": "nobody"}, {"opted_out": True}])
def test_a_strangers_page_claims_nothing_personal(plain, regular, asked):
    new = {"name": "new", "action": "new", "min": 1, "days": 300}
    assert [row.title for row in plain.with_rules([new]).page(**{"user": regular} | asked)] == [
        "Popular in the shop",
        "Trending now",
    ]


def test_a_shops_own_page_keeps_its_filter_from_a_browser(plain, regular):
    row = {"placement": "home", "about": "top_category", "title": "More {category}", "filter": "margin > 0.1"}
    engine = plain.with_settings(pages={"mail": [row]})
    (shown,) = engine.page(regular, name="mail", filter="price > 1", trusted=False)
    assert {f"More {plain.shelf.value('category', item)}" for item in plain.shelf.known(shown.item_ids)} == {
        shown.title
    }
    for text in ("margin > 0", "price > 'x'"):
        with pytest.raises(ConfigError) as caught:
            engine.page(regular, name="mail", filter=text, trusted=False)
        assert "0.1" not in str(caught.value)
    with pytest.raises(ConfigError, match="Did you mean 'mail'"):
        engine.page(name="mails")


def test_under_buy_again_the_picks_are_new_to_the_person(plain, regular):
    again, picked, *_ = plain.page(regular, n=4)
    bought = set(plain.data.to_polars().filter(user_id=regular, event="purchase")["item_id"])
    assert (again.title, picked.title) == ("Buy again", "Picked for you")
    assert set(again.item_ids) <= bought and bought.isdisjoint(picked.item_ids)


def test_a_pin_keeps_its_place_in_its_own_row(plain, regular):
    due = plain.page(regular)[0][1].item_id
    pin = {"name": "hero", "action": "pin", "items": [due], "placements": ["home"]}
    again, picked, *_ = plain.with_rules([pin]).page(regular)
    assert picked[0].item_id == due and due not in again.item_ids


def test_a_dated_pin_takes_over_from_a_standing_one(ordered):
    standing = {"name": "hero", "action": "pin", "items": "8"}
    dated = {"name": "sale", "action": "pin", "items": "7", "starts": "2030-01-01", "ends": "2030-01-31"}
    engine = ordered(9).with_rules([standing, dated])
    moments = [datetime(2030, month, 15, tzinfo=UTC).timestamp() for month in (1, 2)]
    assert [engine.recommend(now=now)[0].item_id for now in moments] == ["7", "8"]


@pytest.mark.parametrize("how", ["blocked", "hidden"])
def test_no_reason_or_title_names_what_is_hidden(plain, regular, how):
    def named(engine):
        rows = engine.page(regular)
        titles = " ".join(row.title for row in rows)
        in_titles = {
            item for item, title in zip(engine.shelf.ids, engine.shelf.titles, strict=True) if title in titles
        }
        return in_titles, {item.reason.item_id for row in rows for item in row} - {None}

    engine = Engine(plain.data, plain.models, plain.fallback)
    in_titles, in_reasons = named(engine)
    assert in_titles and in_reasons
    if how == "blocked":
        engine = engine.with_rules(
            [{"name": "recall", "action": "block", "items": [*in_titles, *in_reasons]}]
        )
    else:
        engine.shelf.update({item: {"available": False, "stock": 3} for item in in_titles | in_reasons})
    assert set.union(*named(engine)).isdisjoint(in_titles | in_reasons)
