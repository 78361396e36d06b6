"""Product lists and direct changes, and what is on sale after them."""

import time
from datetime import UTC, datetime

import pytest

from endcap.catalogue import changes
from endcap.catalogue.description import describe
from endcap.errors import ConfigError, DataError

DAY = 86_400
PLAIN = """\
item_id,title,price,stock,status,discontinued,available
ok,Mug,10,0,active,,
draft,Bowl,10,0,draft,,
archived,Jug,10,0,archived,,
discontinued,Pot,10,0,active,yes,
recalled,Pan,10,3,active,,false
"""
WOO = """\
ID,Type,SKU,Name,Published,Visibility in catalog,In stock?,Stock,Sale price,Regular price,Categories,Parent,\
Attribute 1 name,Attribute 1 value(s),Password
10,variable,HOOD,Hoodie,1,visible,1,,,,Tops,,Size,"S, M",
11,variation,HOOD-S,Hoodie - S,1,visible,1,3,,40,,HOOD,Size,S,
12,variation,,Hoodie - M,1,visible,1,2,,45,,HOOD,Size,M,
21,simple,,Spare lid,1,search,1,5,,8,Home,,,,
22,simple,,No price,1,visible,1,,,,Home,,,,
23,variable,RUG,No variations,1,visible,1,,,,Home,,,,
24,simple,,Backordered,1,visible,backorder,-3,,5,Home,,,,
25,simple,,Members only,1,visible,1,4,,5,Home,,,,secret
26,simple,,Not in search,1,catalog,1,4,,5,Home,,,,
61,variation,,AUTO-DRAFT - S,1,visible,1,,,5,,id:60,,,
"""
SHOPIFY = """\
Handle,Title,Option1 Name,Option1 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,\
Variant Inventory Policy,Variant Price,Status,Included / EU,Price / EU
tee,Tee,Size,S,TEE-S,shopify,5,deny,10,active,true,12
tee,,,M,TEE-M,shopify,5,deny,11,,,
mug,Mug,Title,Default Title,MUG,shopify,5,deny,5,active,false,
"""
SHIRTS = """\
item_id,group_id,title,size,price,stock
s,shirt,Shirt S,S,10,1
m,shirt,Shirt M,M,12,1
hat,,Hat,,5,1
"""


@pytest.mark.parametrize("how", ["list", "patch"])
def test_stock_changes_stock_alone(shop, how):
    shop.imports(PLAIN)
    names = ["ok", "draft", "archived", "discontinued", "recalled"]
    if how == "list":
        shop.imports("item_id,stock\n" + "".join(f"{name},9\n" for name in names))
    for name in names if how == "patch" else ():
        shop.patch(name, stock=9)

    assert list(map(shop.why, names)) == ["on_sale", "draft", "archived", "archived", "switched_off"]
    assert {shop.value(name, "stock") for name in names} == {9}


def test_each_withdrawal_is_lifted_by_its_own_field(shop):
    shop.imports(PLAIN)
    shop.patch("draft", stock=1, status="active")
    shop.patch("discontinued", stock=1, discontinued=False)
    shop.patch("recalled", available=True)
    shop.patch("archived", stock=1, available=True)

    assert shop.on_sale() == ["draft", "discontinued", "recalled"]


def test_a_recall_that_also_zeroes_the_stock_outlasts_a_delivery(shop):
    shop.imports(SHIRTS)
    shop.patch("hat", available=False, stock=0)
    shop.imports("item_id,stock\nhat,5\n")

    assert shop.why("hat") == "switched_off"


def test_a_feeds_out_of_stock_is_about_stock(shop):
    shop.imports("id,title,link,availability\na,A,u,out_of_stock\nb,B,u,discontinued\nc,C,u,in_stock\n")
    assert shop.on_sale() == ["c"]
    shop.imports("item_id,stock\na,2\nb,2\nc,0\n")
    assert shop.on_sale() == ["a"]


@pytest.mark.parametrize("word", ["sold out", "Out of stock", "ausverkauft"])
@pytest.mark.parametrize("lifted_by", ["status", "stock", "patch"])
def test_a_status_of_sold_out_holds_until_the_next_status_or_count(shop, word, lifted_by):
    listed = "item_id,group_id,title,status\na,,A,{0}\ns,shirt,Shirt,{0}\nm,shirt,Shirt,active\n"
    shop.imports(listed.format(word))
    assert (shop.on_sale(), shop.why("a")) == (["shirt"], "sold_out")
    assert [each.on_sale for each in describe(shop.catalogue, "shirt").variants] == [False, True]

    if lifted_by == "patch":
        shop.patch("a", status="active")
    else:
        shop.imports(listed.format("active") if lifted_by == "status" else "item_id,stock\na,2\n")
    assert shop.on_sale() == ["a", "shirt"]
    shop.patch("a", status="sold_out")
    assert shop.on_sale() == ["shirt"]


def test_a_direct_change_wins_after_the_clock_is_put_back(shop, monkeypatch):
    now = time.time()
    shop.imports(SHIRTS, saved_at=now - DAY)
    monkeypatch.setattr(changes, "time", lambda: now + 3600)
    shop.patch("hat", price=6)
    shop.patch("s", price=7)
    monkeypatch.setattr(changes, "time", lambda: now + 10)
    shop.patch("hat", price=8)
    assert shop.value("hat", "price") == 8

    shop.patch("s", price=1, as_of=now - 2 * DAY)
    assert shop.value("shirt", "price") == 7
    shop.patch("s", price=9, as_of=now + 5)
    assert shop.value("shirt", "price") == 9


def test_the_price_follows_the_clock(shop):
    shop.imports("item_id,title,price,sale_price,sale_starts,sale_ends\na,A,19,7,2031-03-01,2031-03-02\n")
    start = datetime(2031, 3, 1, tzinfo=UTC).timestamp()

    moments = [start - 1, start, start + 2 * DAY - 1, start + 2 * DAY]
    assert [shop.value("a", "price", now=now) for now in moments] == [19, 7, 7, 19]
    assert [shop.catalogue.at(now=now).numbers("discount")[0] > 0 for now in moments] == [
        False,
        True,
        True,
        False,
    ]


def test_a_patched_sale_takes_effect_and_a_patched_price_ends_it(shop):
    shop.imports("item_id,title,price,sale_price,sale_ends\na,A,19,7,2020-01-31\n")
    shop.patch("a", sale_price=9)
    assert (shop.value("a", "price"), shop.value("a", "compare_at_price")) == (9, 19)
    shop.patch("a", sale_ends="2020-02-01")
    assert shop.value("a", "price") == 19
    shop.patch("a", sale_price=9)
    shop.patch("a", price=15)
    assert shop.value("a", "price") == 15


def test_a_whole_range_withdraws_what_it_leaves_out_if_it_is_the_newer(shop):
    shop.imports(SHIRTS, saved_at=time.time() - DAY)
    shop.patch("new", title="New", stock=1)
    shop.imports(SHIRTS.replace(",5,", ",6,"), saved_at=time.time() - 60)
    assert shop.why("new") == "on_sale"

    shop.imports(SHIRTS.replace(",5,", ",7,"))
    shop.patch("new", stock=5)
    assert shop.why("new") == "left_out"
    shop.patch("new", available=True)
    assert shop.why("new") == "on_sale"


def test_only_what_woocommerce_would_sell_is_offered(shop):
    shop.imports(WOO)

    assert sorted(shop.on_sale()) == ["10", "24", "26"]
    assert [shop.why(name) for name in ("21", "22", "23", "25", "60")] == [
        *("search_only", "unpriced", "unpriced", "hidden", "unlisted")
    ]
    now = shop.catalogue.at()
    assert sorted(now.ids[item] for item in now.searchable.nonzero()[0]) == ["10", "21", "24"]
    shop.patch("22", price=3)
    assert shop.why("22") == "on_sale"


def test_a_product_with_no_title_is_not_offered_among_titled_ones(shop):
    shop.imports("item_id,title\na,A\nb,B\nc,\n")
    assert shop.on_sale() == ["a", "b"]
    shop.patch("c", title="C")
    assert shop.on_sale() == ["a", "b", "c"]


def test_a_patched_group_is_the_same_as_an_imported_one(shop):
    shop.imports("item_id,title,size,price,stock\ns,Shirt,S,10,0\nm,Shirt,M,12,1\n")
    shop.patch("s", group_id="shirt")
    shop.patch("m", group_id="shirt")
    shop.patch("l", group_id="shirt", title="Shirt L", size="L", price=9, stock=0)

    record = describe(shop.catalogue, "m")
    assert shop.on_sale() == ["shirt"] and shop.catalogue.find("shirt") == 0
    assert (record.title, record.price, record.stock) == ("Shirt", 12, 1)
    sizes = {
        each.variant_id: [it.value for it in each.values if it.field == "size"] for each in record.variants
    }
    assert sizes == {"s": ["S"], "m": ["M"], "l": ["L"]}


def test_an_offer_for_a_whole_product_holds_for_its_variants(shop):
    shop.imports(SHIRTS)
    shop.patch("shirt", stock=0)
    assert shop.why("shirt") == "sold_out"
    shop.patch("shirt", stock=9, price=8)
    assert [(each.price, each.stock) for each in describe(shop.catalogue, "shirt").variants] == [(8, 9)] * 2
    assert shop.value("shirt", "stock") == 9


def test_shopifys_list_without_quantities_leaves_stock_alone_and_says_so(shop):
    shop.imports(SHOPIFY)
    shop.patch("MUG", stock=0)
    reading = shop.imports(SHOPIFY.replace("Variant Inventory Qty,", "").replace("shopify,5,", "shopify,"))

    assert shop.on_sale() == ["tee"]
    assert "inventory CSV" in reading.notes[0]


@pytest.mark.parametrize(
    "inventory",
    [
        "Handle,Title,Option1 Name,Option1 Value,SKU,HS Code,COO,Location,Available (not editable),On hand (current)\n"
        "tee,Tee,Size,S,TEE-S,,,Shop,0,1\ntee,Tee,Size,S,TEE-S,,,Depot,2,2\n"
        "tee,Tee,Size,M,TEE-M,,,Shop,not stocked,not stocked\ntee,Tee,Size,M,TEE-M,,,Depot,1,1\n"
        "mug,Mug,Title,Default Title,MUG,,,Shop,0,0\nmug,Mug,Title,Default Title,MUG,,,Depot,0,0\n",
        "Handle,Title,Option1 Name,Option1 Value,SKU,HS Code,COO,Shop,Depot\n"
        "tee,Tee,Size,S,TEE-S,,,0,2\ntee,Tee,Size,M,TEE-M,,,not stocked,1\nmug,Mug,Title,Default Title,MUG,,,0,0\n",
    ],
)
def test_shopifys_inventory_list_gives_each_location_its_count(shop, inventory):
    shop.imports(SHOPIFY)
    shop.imports(inventory)

    assert (shop.on_sale(), shop.on_sale("shop"), shop.on_sale("Depot")) == (["tee"], [], ["tee"])
    assert (shop.value("tee", "stock"), len(describe(shop.catalogue, "tee").variants)) == (3, 2)
    shop.patch("tee", stock=0)
    assert shop.on_sale("depot") == []


def test_an_edited_handle_in_a_later_list_is_the_same_product(shop):
    shop.imports(SHOPIFY)
    shop.imports(SHOPIFY.replace("\ntee,", "\nt-shirt,"))

    assert shop.on_sale() == ["tee", "mug"]
    assert shop.value("t-shirt", "url") == "/products/t-shirt"


def test_shopifys_market_columns_and_translations(shop):
    shop.imports(SHOPIFY)
    shop.imports(
        "Type,Identification,Field,Locale,Market,Status,Default content,Translated content\n"
        "PRODUCT,'77,title,de,,,Mug,Becher\nPRODUCT,'77,handle,de,,,mug,becher\nCOLLECTION,'5,title,de,,,All,Alle\n"
    )

    assert shop.on_sale("EU") == ["tee"]
    assert [each.price for each in describe(shop.catalogue, "tee", "eu").variants] == [12, 11]
    assert list(shop.catalogue.at("de").titles) == ["Tee", "Becher"]
    assert shop.value("77", "url", "de") == "/de/products/becher"
    with pytest.raises(ConfigError, match="no market 'fr'"):
        shop.on_sale("fr")


def test_a_row_for_each_market(shop):
    shop.imports(
        "item_id,market,title,price,currency,stock\n"
        "a,UK,Mug,10,GBP,1\na,DE,Becher,12,EUR,0\nb,UK,Tea,3,GBP,1\nc,DE,Krug,8,EUR,2\nd,,Card,5,GBP,9\n"
    )

    assert [sorted(shop.on_sale(market)) for market in (None, "uk", "de")] == [
        list("abcd"),
        list("abd"),
        list("cd"),
    ]
    assert [shop.value("a", name, "de") for name in ("title", "price", "currency")] == ["Becher", 12, "EUR"]
    assert [shop.value("a", name) for name in ("title", "price", "currency")] == ["Mug", 10, "GBP"]
    assert shop.value("d", "currency", "de") == "GBP"
    shop.patch("b", market="de", price=4, stock=1, title="Tee")
    shop.patch("d", market="de", available=False)
    assert (sorted(shop.on_sale("de")), shop.value("b", "price", "uk")) == (list("bc"), 3)


def test_translations_are_one_product_with_an_id_in_each_language(shop):
    shop.imports(
        "ID,Type,SKU,Name,Published,In stock?,Regular price,Categories,Parent,Language,Translation group\n"
        "10,simple,S0,Mug,1,1,10,Kitchen,,en,g0\n20,simple,S0,Tasse,1,1,10,Küche,,de,g0\n"
        "11,simple,S1,Tray,1,1,10,Kitchen,,en,g1\n12,simple,S2,Jug,1,1,10,Kitchen,,en,g2\n"
        "23,simple,S3,Krug,1,1,10,Küche,,de,g3\n"
    )

    assert (shop.on_sale("en"), shop.on_sale("de")) == (["10", "11", "12"], ["20", "23"])
    assert (shop.catalogue.find("20"), shop.catalogue.market_of("20"), shop.catalogue.market_of(10)) == (
        0,
        "de",
        "en",
    )
    shop.patch("20", title="Becher", price=8)
    assert [shop.value("10", name) for name in ("title", "price")] == ["Mug", 8]
    assert [shop.value("10", name, "de") for name in ("title", "price")] == ["Becher", 8]


def test_a_books_language_is_only_an_attribute(shop):
    shop.imports("item_id,title,language\na,Emma,English\nb,Nana,French\n")

    assert (shop.catalogue.markets, shop.value("b", "language")) == ([], "French")


@pytest.mark.parametrize(
    "bad",
    [
        {"price": "dear"},
        {"sale_ends": "soon"},
        {"tags": [["a"]]},
        {"title": ["a"]},
        {"weight": "heavy"},
        {"a b": 1},
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(shop, bad):
    shop.imports("item_id,title,weight,stock\na,A,2,1\n")
    before = shop.catalogue
    with pytest.raises(DataError, match=next(iter(bad))):
        shop.patch("a", stock=0, **bad)

    assert shop.catalogue is before and shop.on_sale() == ["a"]


def test_a_snapshot_stays_as_it_was(shop):
    shop.imports(SHIRTS)
    before = shop.catalogue.at()
    shop.patch("hat", stock=0, title="Cap")
    shop.patch("new", title="New")

    assert shop.on_sale() == ["shirt", "new"]
    assert (before.offered.tolist(), list(before.titles), before.find("new")) == (
        [True] * 2,
        ["Shirt", "Hat"],
        -1,
    )
