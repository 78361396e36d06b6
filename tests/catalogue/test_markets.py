"""A request's market, through every way in."""

import shutil
from string import Formatter

import polars as pl
import pytest

from endcap import Shop
from endcap.errors import ConfigError
from endcap.merchandising.reasons import LANGUAGES, TEMPLATES, ReasonSettings, shipped

COUNTRIES = """\
item_id,market,title,price,currency,stock,url
mug,uk,Mug,10,GBP,1,/mug
mug,de,Becher,12,EUR,1,/de/becher
tea,uk,Green tea,3,GBP,1,/tea
tea,de,Grüner Tee,4,EUR,0,/de/tee
jug,uk,Jug,20,GBP,1,/jug
jug,de,Krug,8,EUR,1,/de/krug
pie,uk,Pork pie,5,GBP,1,/pie
"""
TRANSLATED = """\
ID,Type,SKU,Name,Published,In stock?,Regular price,Categories,Parent,Language,Translation group
10,simple,S0,Mug,1,1,10,Kitchen,,en,g0
11,simple,S1,Tray,1,1,10,Kitchen,,en,g1
12,simple,S2,Jug,1,1,10,Kitchen,,en,g2
13,simple,S3,Pot,1,1,10,Kitchen,,en,g3
20,simple,S0,Tasse,1,1,10,Küche,,de,g0
21,simple,S1,Tablett,1,1,10,Küche,,de,g1
22,simple,S2,Krug,1,1,10,Küche,,de,g2
"""


@pytest.fixture(scope="module")
def _countries(tmp_path_factory):
    root = tmp_path_factory.mktemp("markets")
    (root / "items.csv").write_text(COUNTRIES, encoding="utf-8")
    events = pl.DataFrame({"user_id": list("aabbcc"), "item_id": ["mug", "tea", "mug", "jug", "mug", "pie"]})
    Shop.train(root / "shop", events, root / "items.csv", model="popular").close()
    return root / "shop"


@pytest.fixture
def ways(_countries, tmp_path, opened):
    return opened(shutil.copytree(_countries, tmp_path / "shop"))


@pytest.fixture
def translated(trained, saved):
    orders = {"user_id": list("aabbccd"), "item_id": ["10", "12", "20", "22", "20", "22", "11"]}
    return trained(pl.DataFrame(orders), saved("items.csv", TRANSLATED))


@pytest.mark.slow
def test_a_market_chooses_what_is_offered_and_how_it_is_shown(ways):
    assert sorted(ways.ids(market="uk")) == ["jug", "mug", "pie", "tea"]
    answer = ways.ask(market="de").to_dict()["items"]

    assert [(each["title"], each["price"], each["currency"], each["url"]) for each in answer] == [
        ("Becher", 12, "EUR", "/de/becher"),
        ("Krug", 8, "EUR", "/de/krug"),
    ]
    assert answer[0]["reason"]["text"] == "Beliebt im Shop"


def test_filters_rules_search_and_pages_read_the_markets_values(ways):
    shop = ways.shop
    assert shop.recommend(market="de", filter="price < 10").item_ids == ["jug"]
    assert shop.recommend(market="de", query="becher").item_ids == ["mug"]
    assert not shop.recommend(market="de", query="pork pie")
    (row, *_) = shop.page(market="de")
    assert (row.title, row.item_ids) == ("Mehr aus dem Shop", ["mug", "jug"])

    shop.rules.save("dear", {"action": "block", "where": "price > 11"})
    assert shop.recommend(market="de").item_ids == ["jug"]
    assert sorted(shop.recommend(market="uk").item_ids) == ["mug", "pie", "tea"]
    assert "not sold in this market" in shop.explain("pie", market="de").verdict


def test_a_patch_for_one_market_leaves_the_others(ways):
    body = {"items": [{"item_id": "tea", "market": "de", "stock": 3, "price": 5}]}
    assert ways.http.patch("/v1/items", json=body).is_success

    assert ways.shop.recommend(market="de", filter="price = 5").item_ids == ["tea"]
    assert ways.shop.recommend(market="uk", filter="price = 3").item_ids == ["tea"]


def test_a_batch_shows_each_request_its_markets_values(ways):
    asked = pl.DataFrame({"request_id": [1, 2, 3], "market": ["de", "uk", None]})
    wide = ways.shop.batch(asked, n=1, wide=True, market="de")

    assert wide.select("title_1", "price_1").rows() == [("Becher", 12), ("Mug", 10), ("Becher", 12)]


def test_an_unknown_market_is_refused(ways):
    with pytest.raises(ConfigError, match="no market 'fr'"):
        ways.shop.batch(market="fr")
    assert ways.http.post("/v1/recommend", json={"market": "fr"}).status_code == 422


def test_the_api_tells_what_is_stored_where_from_and_why(ways):
    ways.shop.update_items([{"item_id": "tea", "market": "de", "price": 5}])
    record = ways.http.get("/v1/items/tea", params={"market": "de"}).json()

    assert (record["title"], record["on_sale"], record["reason"]) == ("Grüner Tee", False, "It is sold out.")
    assert {each["market"]: each["availability"] for each in record["markets"]} == {
        "uk": "on_sale",
        "de": "sold_out",
    }
    prices = [each for each in record["variants"][0]["values"] if each["field"] == "price"]
    assert {each["market"]: (each["value"], each["source"], each["import_id"]) for each in prices} == {
        "uk": (3, "items.csv", "1"),
        "de": (5, "API", None),
    }
    assert ways.http.get("/v1/items/teaa").status_code == 404
    public = {"Authorization": f"Bearer {ways.shop.folder.key('public')}"}
    assert ways.http.get("/v1/items/tea", headers=public).status_code == 403


def test_translations_learn_together_and_answer_in_the_anchors_language(translated):
    assert translated.recommend().item_ids[:2] in (["10", "12"], ["12", "10"])
    assert translated.recommend(item="20").item_ids == ["22", "21"]
    assert translated.recommend(item="10").item_ids == ["12", "11", "13"]
    assert translated.recommend(item="10", market="de").item_ids == ["22", "21"]
    batch = translated.batch(pl.DataFrame({"item_id": ["20", "10"]}), n=1)
    assert batch["item_id"].to_list() == ["22", "12"]


@pytest.mark.slow
def test_a_click_on_a_translation_is_credited_to_its_list(translated):
    translated.start()
    who = {"visitor_id": "a browser's long id"}
    served = translated.respond(visitor=who["visitor_id"], market="de")
    translated.flush()
    followed = {"item_id": served["items"][0]["item_id"], "recommendation_id": served["recommendation_id"]}
    translated.record([{"event": "click", **followed, **who}])
    translated.record([{"event": "purchase", "item_id": followed["item_id"], "price": 10, **who}])

    figures = translated.metrics()["by_placement"][0]
    assert (figures["clicks"], figures["attributed_revenue"]) == (1, 10)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_translation_has_every_template_with_its_blanks(language):
    def blanks(templates):
        return {
            name: {part[1] for part in Formatter().parse(text)} - {None} for name, text in templates.items()
        }

    assert blanks(shipped(language)) == blanks(TEMPLATES)


def test_the_language_is_the_contexts_else_the_markets_else_the_shops():
    settings = ReasonSettings.parse({"language": "fr", "templates": {"de": {"new": "Frisch"}}})

    def worded(language=None, market=None):
        return settings.templates_for({"language": language}, market)["sponsored"]

    assert [worded("it-CH", "de"), worded("ja", "de-at"), worded(None, "uk"), worded("en")] == [
        *("Sponsorizzato", "Gesponsert", "Sponsorisé", "Sponsored")
    ]
    assert settings.templates_for({"language": "de"})["new"] == "Frisch"
