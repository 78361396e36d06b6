import json
import shutil
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from endcap import ConfigError, Shop
from endcap.errors import ConflictError
from endcap.merchandising.synonyms import MOST_SYNONYMS, Synonym

TITLES = [
    "Velvet Sofa",
    "Linen Sofa",
    "Sleeper Settee",
    "Striped Tea Towel",
    "Red Mug",
    "Blue Mug",
    "Egg Cup",
]
SOFAS = {"Velvet Sofa", "Linen Sofa"}
START = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search") / "shop"
    orders = pl.DataFrame({"user_id": list("abcdefg"), "item_id": TITLES, "timestamp": START})
    Shop.train(folder, orders, pl.DataFrame({"item_id": TITLES, "title": TITLES}), model="popular").close()
    return folder


@pytest.fixture
def ways(trained, tmp_path, opened):
    return opened(shutil.copytree(trained, tmp_path / "shop"))


def test_a_search_with_no_match_says_so_and_one_with_few_says_nothing(ways):
    assert ways.ask(query="couch").notes == ("No product matches this search.",)
    assert ways.ask(query="sofa").notes == ()


def test_a_two_way_synonym_holds_from_the_next_request_until_it_is_removed(ways):
    assert ways.cli("synonyms", "add", ways.folder, "sofa", "Couch", "settee").code == 0

    for query in ("couches", "sofa", "settee"):
        assert set(ways.ids(query=query)) == {*SOFAS, "Sleeper Settee"}
    assert ways.ids(query="settee")[0] == "Sleeper Settee"
    assert ways.ids(query="linen couch") == ["Linen Sofa"]

    (entry,) = json.loads(ways.cli("synonyms", "list", ways.folder, "--json").out)
    assert ways.cli("synonyms", "remove", ways.folder, entry["name"]).code == 0
    assert ways.ids(query="couch") == []


def test_a_one_way_synonym_of_phrases_is_not_reversed(ways):
    for body in ({"words": ["cup"], "finds": ["mug"]}, {"words": ["dish cloth"], "finds": ["tea towel"]}):
        assert ways.http.post("/v1/synonyms", json=body).status_code == 201

    assert set(ways.ids(query="cup")) == {"Egg Cup", "Red Mug", "Blue Mug"}
    assert set(ways.ids(query="mug")) == {"Red Mug", "Blue Mug"}
    assert ways.ids(query="striped dish cloths") == ["Striped Tea Towel"]
    assert ways.ids(query="dish") == []

    assert ways.http.delete("/v1/synonyms/cup to mug").status_code == 204
    assert ways.ids(query="cup") == ["Egg Cup"]
    assert ways.http.post("/v1/synonyms/cup to mug/undo").status_code == 204
    assert len(ways.http.get("/v1/synonyms").json()["items"]) == 2


def test_a_synonym_in_the_settings_file_holds_and_is_changed_only_there(ways):
    with (ways.folder / "endcap.toml").open("a") as file:
        file.write('\n[synonyms.seats]\nwords = ["couch"]\nfinds = ["sofa"]\n')
    ways.shop.refresh()

    assert set(ways.ids(query="couch")) == SOFAS
    with pytest.raises(ConflictError, match=r"endcap\.toml"):
        ways.shop.synonyms.delete("seats")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"words": ["sofa"]}, "two different"),
        ({"words": ["Sofa", "sofa!"]}, "two different"),
        ({"words": ["sofa", "?"]}, "1 to 6 words"),
        ({"words": ["sofa", "a b c d e f g"]}, "1 to 6 words"),
        ({"words": "sofa, couch"}, "Give a list"),
        ({"words": ["sofa"], "find": ["couch"]}, "finds"),
    ],
)
def test_a_faulty_synonym_is_refused_with_the_fix(ways, body, message):
    refused = ways.http.post("/v1/synonyms", json=body)

    assert refused.status_code == 422
    assert message in refused.json()["error"]["message"]
    assert ways.shop.synonyms.list() == []


def test_long_synonyms_that_begin_alike_get_names_of_their_own():
    names = {Synonym(words=("a" * 99, last)).default_name for last in ("sofa", "couch")}
    assert [len(name) for name in names] == [100, 100]


def test_the_number_of_synonyms_is_limited(ways):
    many = {str(at): {"words": ["sofa", f"w{at}"]} for at in range(MOST_SYNONYMS + 1)}
    with pytest.raises(ConfigError, match=r"^A shop has 2,000 synonyms at most"):
        ways.shop.engine.with_settings(synonyms=many)


def test_the_public_key_reads_no_synonym_and_no_search(ways):
    public = {"Authorization": f"Bearer {ways.shop.folder.key('public')}"}
    for path in ("/v1/synonyms", "/v1/searches"):
        assert ways.http.get(path, headers=public).status_code == 403


def visit(person, *steps, days_ago=0, minutes_apart=1):
    """A step is a product that was clicked, or else a query."""
    start = datetime.now(UTC) - timedelta(days=days_ago, hours=2)
    return [
        {"visitor_id": person * 16, "timestamp": (start + timedelta(minutes=at * minutes_apart)).isoformat()}
        | ({"event": "click", "item_id": step} if step in TITLES else {"event": "search", "query": step})
        for at, step in enumerate(steps)
    ]


def test_the_report_counts_searches_and_suggests_what_several_people_meant(ways):
    events = [
        *visit("a", "Couch", "sofa", "Linen Sofa"),
        *visit("b", " couch ", "SOFA", "Velvet Sofa"),
        *visit("c", "couch"),
        *visit("d", "beaker", "Red Mug"),
        *visit("e", "beaker", "Blue Mug"),
        *visit("f", "zebra", "sofa", "Linen Sofa", "zebra", "sofa", "Linen Sofa"),  # one person is not enough
        *visit("g", "towel", "Striped Tea Towel", minutes_apart=30),  # too late to be the search's doing
        *visit("h", "long ago", days_ago=20),
    ]
    assert ways.shop.record(events).accepted == len(events)

    report = ways.shop.searches(days=7)

    assert [tuple(row.model_dump().values()) for row in report.commonest] == [
        ("sofa", 4, 3, 4, 2),
        ("couch", 3, 3, 0, 0),
        ("beaker", 2, 2, 2, 0),
        ("zebra", 2, 1, 0, 0),
        ("towel", 1, 1, 0, 1),
    ]
    assert [row.query for row in report.no_result] == ["couch", "beaker", "zebra"]
    assert [row.query for row in report.no_click] == ["towel"]
    assert [(*each.words, *each.finds) for each in report.suggestions] == [
        ("beaker", "mug"),
        ("couch", "sofa"),
    ]
    assert ways.shop.searches().searches == report.searches + 1
    printed = json.loads(ways.cli("searches", ways.folder, "--days", 7, "--json").out)
    assert printed == ways.http.get("/v1/searches?days=7").json() == report.model_dump(mode="json")
    assert "2 people then searched for it" in " ".join(ways.cli("searches", ways.folder).out.split())

    ways.shop.synonyms.save("couch", report.suggestions[1].model_dump(include={"words", "finds"}))
    after = ways.shop.searches(days=7)
    assert [each.words for each in after.suggestions] == [["beaker"]]
    assert "couch" not in [row.query for row in after.no_result]


def test_a_report_of_no_searches_says_how_to_log_them(ways):
    assert ways.http.get("/v1/searches").json()["commonest"] == []
    assert "`search` event" in ways.cli("searches", ways.folder).out
    assert ways.cli("searches", ways.folder, "--days", 0).code == 2


def test_a_pin_and_a_boost_hold_for_their_query_alone(ways):
    plain = ways.ids(query="sofa")
    for_query = {"placements": ["search"], "audience": "query = 'mugs'"}
    ways.shop.rules.save("Cup first", for_query | {"action": "pin", "items": ["Egg Cup"], "position": 1})
    ways.shop.rules.save(
        "Raise", for_query | {"action": "boost", "items": plain[-1:], "audience": "query LIKE '%sofas%'"}
    )

    assert ways.ids(query=" MUGS ")[0] == "Egg Cup"
    assert "Egg Cup" not in ways.ids(query="red mug")
    assert ways.ids(query="sofas") == plain[::-1]
    assert ways.ids(query="sofa") == plain
