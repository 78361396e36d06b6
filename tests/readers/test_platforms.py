import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from endcap.catalogue.evidence import listed_variants
from endcap.data.availability import Status
from endcap.data.build import build_dataset
from endcap.history.overlap import merge_tables
from endcap.readers import read, read_records, read_tables

SHOPIFY_ORDERS = """\
Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Cancelled at,Id
#4,Ann@Example.org,paid,2024-05-04 10:00:00 -0400,1,Rain Cape - Red / S,40.00,CAPE-RS,,904
#4,Ann@Example.org,,2024-05-04 10:00:00 -0400,1,Flask - 1 l - Steel,20.00,,,
#3,bo@example.org,paid,2024-05-03 10:00:00 -0400,1,Map,5.00,0042,2024-05-03 11:00:00 -0400,903
#3,bo@example.org,,2024-05-03 10:00:00 -0400,1,Rain Cape - Red / L,40.00,CAPE-RL,,
#2,,partially_refunded,2024-05-02 10:00:00 -0400,2,Map,5.00,0042,,9.02E+12
#1,ann@example.org,pending,2024-05-01 10:00:00 -0400,1,Old Boots,60.00,BOOT,,901
"""
SHOPIFY_PRODUCTS = """\
Handle,Title,Body (HTML),Type,Tags,Published,Option1 Value,Option2 Value,Variant SKU,\
Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src,Status
cape,Rain Cape,<p>Dry &amp; light</p>,Coats,"wet, red",true,Red,S,CAPE-RS,shopify,0,deny,40.00,a.jpg,active
cape,,,,,,Red,L,CAPE-RL,shopify,3,deny,44.00,,
cape,,,,,,,,,,,,,b.jpg,
flask,Flask - 1 l,,Kit,,true,Steel,,,shopify,-1,continue,20.00,,active
map,Map,,Kit,,true,Default Title,,'0042,,0,deny,5.00,,active
tent,Tent,,Kit,,true,Default Title,,TENT,shopify,9,deny,99.00,,draft
stove,Stove,,Kit,,true,Default Title,,STOVE,shopify,0,deny,30.00,,active
"""


def offered(data):
    return data.items.ids.filter(data.offered).to_list()


def test_shopify_orders_join_their_products(saved, listed):
    data = read(saved(SHOPIFY_ORDERS), saved(SHOPIFY_PRODUCTS, "products.csv"))
    assert [event[:2] for event in listed(data)] == [
        ("", "map"),
        ("ann@example.org", "BOOT"),
        ("ann@example.org", "cape"),
        ("ann@example.org", "flask"),
    ]
    assert offered(data) == ["cape", "flask", "map"]
    assert data.status[data.items.find("BOOT")] == Status.UNLISTED
    assert data.items.find("CAPE-RL") == data.items.find("cape")
    cape = data.catalogue.frame.row(0, named=True)
    assert (cape["description"], cape["tags"], cape["price"], cape["stock"]) == (
        "Dry & light",
        ["wet", "red"],
        44,
        3,
    )
    assert listed_variants(data.products) == 6


def shopify_order(**changes):
    line = {
        "product_id": 71,
        "variant_id": 711,
        "sku": "CAPE-RS",
        "name": "Rain Cape - Red / S",
        "quantity": 1,
    }
    order = {
        "id": 904,
        "name": "#4",
        "email": "ann@example.org",
        "customer": {"id": 55},
        "created_at": "2024-05-04T10:00:00-04:00",
        "financial_status": "paid",
        "cancelled_at": None,
        "line_items": [line],
        "refunds": [],
    }
    return order | changes


def test_a_shopify_webhook_and_an_export_are_one_order_of_one_customer(saved):
    export = read_tables(saved(SHOPIFY_ORDERS), saved(SHOPIFY_PRODUCTS, "products.csv"))
    data = build_dataset(merge_tables(export, read_records(shopify_order())))
    assert data.n_events == 4
    assert data.users.names == ["55"]
    assert data.users.find("ann@example.org") == 0


def test_shopify_refund_and_cancellation_webhooks(listed):
    order = read_records(shopify_order())
    lines = [{"quantity": 1, "line_item": shopify_order()["line_items"][0]}]
    refund = {"id": 1, "order_id": 904, "created_at": "2024-05-09T00:00:00Z", "refund_line_items": lines}
    returned = build_dataset(merge_tables(order, read_records(refund)))
    assert [event[:3] for event in listed(returned)] == [("55", "71", "purchase"), ("55", "71", "return")]
    assert listed(build_dataset(read_records(shopify_order(refunds=[refund])))) == listed(returned)
    assert read_records(refund | {"refund_line_items": []}).events.is_empty()
    cancelled = read_records(shopify_order(cancelled_at="2024-05-05T00:00:00Z"))
    assert merge_tables(order, cancelled).events.is_empty()


def test_a_shopify_product_webhook():
    variant = {"inventory_management": "shopify", "inventory_policy": "deny", "price": "9.00"}
    variants = [
        variant | {"id": 711, "title": "S", "inventory_quantity": 0},
        variant | {"id": 712, "title": "L", "inventory_quantity": 2},
    ]
    product = {
        "id": 71,
        "handle": "cape",
        "title": "Cape",
        "status": "active",
        "tags": "a, b",
        "variants": variants,
    }
    data = build_dataset(read_records(product))
    assert offered(data) == ["cape"]
    assert data.items.encode([71, 712]).tolist() == [0, 0]
    assert offered(build_dataset(read_records(product | {"variants": variants[:1]}))) == []
    assert offered(build_dataset(read_records(product | {"published_at": None}))) == []


def woo_order(number, status, customer, email, *products):
    lines = [
        {"id": 1, "product_id": each, "variation_id": 0, "name": f"Seed {each}", "quantity": 1}
        for each in products
    ]
    times = {"date_created": "2024-04-01T12:00:00", "date_created_gmt": "2024-04-01T10:00:00"}
    return {
        "id": number,
        "status": status,
        "customer_id": customer,
        "billing": {"email": email},
        "line_items": lines,
        **times,
    }


def test_woocommerce(saved, listed):
    orders = [
        woo_order(1, "completed", 7, "a@example.org", 10, 0),
        woo_order(2, "on-hold", 0, "A@example.org", 20),
        woo_order(3, "processing", 0, "", 20),
        woo_order(4, "failed", 0, "b@example.org", 10),
    ]
    products = (
        "ID,Type,SKU,Name,Published,In stock?,Stock,Sale price,Regular price,Categories,Parent\n"
        "11,variation,,Pea - Tall,1,0,0,,3,,PEA\n"
        '10,variable,PEA,Pea,1,1,,,,"Seeds > Peas\\, Beans, Gifts",\n'
        "12,variation,,Pea - Dwarf,1,backorder,0,2,3,,id:10\n"
        "20,simple,,Leek,-1,1,5,,1,Seeds,\n"
    )
    data = read(saved(json.dumps(orders), "orders.json"), saved(products, "products.csv"))
    assert {event[3] for event in listed(data)} == {"2024-04-01 10:00:00"}
    assert [event[:2] for event in listed(data)] == [("", "20"), ("7", "10"), ("7", "20"), ("7", "Seed 0")]
    assert offered(data) == ["10"]
    assert data.catalogue.frame.select("title", "category", "price").row(0) == (
        "Pea",
        "Seeds > Peas, Beans",
        2,
    )
    assert data.items.encode(["PEA", "12"]).tolist() == [0, 0]


def test_woocommerce_in_the_shops_language(saved):
    products = "ID,Type,Nom,Publié,En stock ?,Tarif régulier,Parent\n1,variable,Pois,1,1,,\n"
    products += '2,variation,Pois - Nain,1,0,"2,5",id:1\n'
    frame = read(items=saved(products)).catalogue.frame
    assert frame.select("item_id", "title", "price", "available").rows() == [("1", "Pois", 2.5, False)]


def test_a_woocommerce_product_webhook():
    product = {"id": 20, "parent_id": 0, "type": "simple", "name": "Leek &amp; Kale", "status": "publish"}
    product |= {"regular_price": "2", "price": "1.5", "stock_status": "outofstock", "stock_quantity": None}
    items = products_of(read_records(product | {"categories": [{"name": "Seeds"}], "tags": [], "images": []}))
    assert items.select("title", "category", "price", "available").row(0) == (
        "Leek & Kale",
        "Seeds",
        1.5,
        False,
    )


def test_a_merchant_feed_in_either_form(saved):
    fields = ["id", "title", "link", "availability", "price", "item_group_id"]
    rows = [
        ["s1", '"Best" Sock, Blue', "u", "out_of_stock", "5.00 USD", "S"],
        ["09", "Hat", "u", "out of stock", "7.00 USD", ""],
        ["s2", '"Best" Sock, Red', "u", "preorder", "6.00 USD", "S"],
    ]
    shipping = "<g:shipping><g:price>1.00 USD</g:price></g:shipping>"
    items = (
        "".join(f"<g:{name}>{cell}</g:{name}>" for name, cell in zip(fields, row, strict=True))
        for row in rows
    )
    xml = "".join(f"<item>{shipping}{item}</item>" for item in items)
    xml = f'<rss xmlns:g="http://base.google.com/ns/1.0"><channel><title>Shop</title>{xml}</channel></rss>'
    for content in (xml, "\n".join("\t".join(row) for row in [fields, *rows])):
        frame = read(items=saved(content, "feed")).catalogue.frame
        assert frame.select("item_id", "title", "price", "available").rows() == [
            ("S", '"Best" Sock', 6, True),
            ("09", "Hat", 7, False),
        ]


def json_lines(records):
    return "\n".join(map(json.dumps, records))


def test_ga4(saved, listed):
    def event(name, items, order=None, user=None):
        return {
            "event_name": name,
            "event_timestamp": "1714690509487037",
            "event_params": [{"key": "ga_session_id", "value": {"int_value": "5"}}],
            "user_id": user,
            "user_pseudo_id": "12.30",
            "ecommerce": {"transaction_id": order},
            "items": [{"item_id": item, "quantity": "1"} for item in items],
        }

    records = [
        event("view_item", ["a"]),
        event("view_item_list", "abc"),
        event("add_to_cart", ["(not set)"]),
        *[event("purchase", "ab", "T1", "u")] * 2,
        event("refund", "b", "T1"),
        *[event(name, "cd", "T2") for name in ("purchase", "refund")],
        event("purchase", "e", "T3"),
        event("refund", [], "T3"),
    ]
    expected = [("u", "a", "purchase"), ("u", "a", "view"), ("u", "b", "purchase"), ("u", "b", "return")]
    for source in (saved(json_lines(records), "events.json"), pl.DataFrame(records)):
        assert [each[:3] for each in listed(read(source))] == expected


def test_segment(saved, listed):
    def call(message, event, properties, **who):
        return {
            "messageId": message,
            "timestamp": "2024-06-03T09:00:00.250Z",
            "event": event,
            "properties": properties,
            **who,
        }

    calls = [
        *[call("1", "Product Clicked", {"product_id": 7, "sku": "7-B"}, anonymousId="v")] * 2,
        {
            "type": "identify",
            "messageId": "2",
            "anonymousId": "v",
            "userId": "u",
            "traits": {"email": "U@example.org"},
        },
        call("3", "Order Completed", {"order_id": "o", "products": [{"product_id": "8"}]}, userId="w"),
        call("4", "Order Cancelled", {"order_id": "o"}, userId="w"),
        call("5", "Product Reviewed", {"product_id": "7", "rating": "4"}, userId="u"),
        call("6", "Quiz Taken", {"name": "Skin type", "products": "none"}, userId="u"),
    ]
    data = read(saved(json_lines(calls), "calls.jsonl"))
    assert [each[:3] for each in listed(data)] == [("u", "7", "rating"), ("u", "7", "view")]
    assert (data.items.find("7-B"), data.users.find("u@example.org")) == (0, 0)


def test_a_click_is_a_view_only_in_personalize(saved, listed):
    assert listed(read(saved("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE\nu,a,1720039627,click\n")))[0][2] == "view"
    assert listed(read(saved("user_id,item_id,event\nu,a,click\n")))[0][2] == "click"


def test_a_movielens_folder(saved, tmp_path):
    saved("1::5::3::961871442\n2::5::1::961871443\n", "ratings.dat")
    saved("5::Été: Un (1999)::Drama|Romance\n6::Delivery (2000)::Drama\n", "movies.dat", "latin-1")
    saved("1::F::25::10::48067\n", "users.dat")
    saved("userId,movieId,tag,timestamp\n1,6,slow,961871442\n", "tags.csv")
    data = read(tmp_path)
    assert data.histories.values.tolist() == [3, 1]
    assert data.catalogue.frame.select("title", "tags").row(0) == ("Été: Un (1999)", ["Drama", "Romance"])
    assert data.user_attributes.values("age") == [25, None]
    assert data.offered.all()


def test_statuses_in_a_home_made_table(saved, listed):
    orders = """order,customer,sku,status
1,u,a,wc-completed
1,u,b,Cancelled
2,u,c,paid
2,u,d,paid
2,,,cancelled
3,v,e,failed
3,v,e,paid
4,v,f,Returned
5,v,g,Partially refunded
"""
    assert [each[1:3] for each in listed(read(saved(orders)))] == [
        ("a", "purchase"),
        ("e", "purchase"),
        ("f", "purchase"),
        ("f", "return"),
        ("g", "purchase"),
    ]


def test_customer_0_is_a_guest_only_where_it_acts_like_one(saved):
    guests = read(saved("order_id,customer_id,email,sku\n1,0,a@example.org,x\n2,0,b@example.org,x\n3,4,,y\n"))
    assert sorted(guests.users.names) == ["4", "a@example.org", "b@example.org"]
    assert read(saved("order_id,user_id,sku\n1,0,x\n2,1,x\n3,0,y\n")).users.names == ["0", "1"]


def test_nested_orders_of_no_known_platform(saved, listed):
    order = {"id": 1, "name": "No. 1", "customer": {"id": 5}, "date": "2024-01-02"}
    order["items"] = [{"id": 90, "sku": "a", "name": "Tea"}, {"id": 91, "sku": "b", "name": "Mug"}]
    data = read(saved(json.dumps({"orders": [order]}), "orders.json"))
    assert [each[:2] for each in listed(data)] == [("5", "a"), ("5", "b")]
    assert data.catalogue.titles == ["Tea", "Mug"]


def test_a_plain_catalogue_rolls_up_and_keeps_its_attributes(saved):
    catalogue = "item_id,group_id,title,stock,Pack Size,Zip\n"
    catalogue += "m1,M,Mug - Red,0,6,01\nm2,M,Mug - Blue,4,6,02\nt,,Tea,0,,03\n"
    data = read(saved("user_id,item_id\nu,m1\nu,m2\n"), saved(catalogue, "items.csv"))
    assert data.catalogue.frame.to_dicts()[0] == {
        "item_id": "M",
        "title": "Mug",
        "pack_size": 6,
        "zip": "01",
        "stock": 4,
    }
    assert data.histories.items.tolist() == [0, 0]
    assert offered(data) == ["M"]


@pytest.mark.parametrize(
    "table",
    [
        "Sale Date,Item Name,Buyer,Transaction ID,Listing ID,Date Paid,Order ID\n03/14/24,Tea,u,5,a,03/15/24,1",
        "Date,Time,Item,Qty,SKU,Transaction ID,Event Type,Customer ID\n2024-03-14,00:00:00,Tea,1.0,a,1,Payment,u",
        "Order ID,Email,Paid at,Created at (UTC),Lineitem name,Lineitem sku\n1,u,2024-03-15,2024-03-14,Tea,a",
        "Bestellnummer;Bestelldatum;Kundennummer;Artikelnummer;Bezeichnung;Menge\n1;14.03.2024;u;a;Tea;1",
        "Invoice Date,Order Date,Customer,Email,Item #,Description\n2024-03-20,2024-03-14,Jo Bloggs,u,a,Tea",
        "Type,Day,Client,Product code,Product\nSale,2024-03-14,u,a,Tea",
        "Type,Day,Client,Product code,Product\nDrinks,2024-03-14,u,a,Tea",
    ],
)
def test_other_platforms_tables(table, saved, listed):
    data = read(saved(table))
    assert listed(data) == [("u", "a", "purchase", "2024-03-14 00:00:00")]
    assert data.catalogue.titles == ["Tea"]


def test_a_type_column_may_hold_the_kind_of_event(saved, listed):
    assert [each[2] for each in listed(read(saved("user,item,type\nu,a,view\nu,b,buy\n")))] == [
        "view",
        "purchase",
    ]


def test_a_customer_list_ties_addresses_to_ids_and_keeps_none(saved):
    customers = saved(
        "Customer ID,Email,Work Email,Age\n'7,A@example.org,a@work.example,30\n", "customers.csv"
    )
    data = read(saved("email,sku\na@example.org,x\n"), users=customers)
    assert data.user_attributes.frame.to_dicts() == [{"user_id": "7", "age": 30}]
    assert data.histories.lengths.tolist() == [1]


@pytest.mark.parametrize(
    "products",
    [
        "Handle,Title,Option1 Value,Variant Price,Variant Compare At Price\n"
        "pea,Pea,Tall,5,9\npea,,Dwarf,{paid},{full}\nleek,Leek,,1,\n",
        "id,item_group_id,title,price,sale_price\n1,pea,Pea,9,5\n2,pea,Pea,4 EUR,{sale}\nleek,,Leek,1,\n",
    ],
)
def test_a_sale_keeps_its_full_price_until_a_later_export_ends_it(saved, products):
    def prices(tables):
        return products_of(tables).select("price", "compare_at_price").rows()

    during = read_tables(None, saved(products.format(paid=3, full=4, sale=3), "during.csv"))
    after = read_tables(None, saved(products.format(paid=4, full="", sale=""), "after.csv"))
    assert prices(during) == [(3, 4), (1, 1)]
    assert prices(merge_tables(during, after)) == [(4, 4), (1, 1)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "ID,Type,Name,Published,Date sale price starts,Date sale price ends,Sale price,Regular price",
            "{id},simple,Pea,1,{start} 0:00:00,{end} 23:59:59,5,9",
        ),
        (
            'ID,Typ,Name,Veröffentlicht,"Datum, an dem Angebotspreis beginnt",'
            '"Datum, an dem Angebotspreis endet",Angebotspreis,Regulärer Preis',
            "{id},simple,Pea,1,{start},{end},5,9",
        ),
        (
            "id,title,link,availability,price,sale_price,sale_price_effective_date",
            "{id},Pea,u,in_stock,9 EUR,5 EUR,{start}T00:00+0100/{end}",
        ),
        ("sku,name,price,special_price,special_from_date,special_to_date", "{id},Pea,9,5,{start},{end}"),
    ],
)
def test_a_sale_price_holds_only_between_its_dates(header, row, saved):
    today = datetime.now(UTC).date()
    spans = [(-9, -2), (-9, 0), (-9, 9), (3, 9)]
    rows = [
        row.format(id=at, start=today + timedelta(start), end=today + timedelta(end))
        for at, (start, end) in enumerate(spans, 1)
    ]
    tables = read_tables(None, saved("\n".join([header, *rows])))
    assert products_of(tables).select("price", "compare_at_price").rows() == [(9, 9), (5, 9), (5, 9), (9, 9)]


def test_a_sale_with_one_date_or_none(saved):
    items = products_of(
        read_tables(None, saved("sku,price,sale price,sale ends\na,9,5,2020-01-31\nb,9,5,\n"))
    )
    assert items["price"].to_list() == [9, 5]


def test_a_woocommerce_product_that_awaits_review_is_not_offered(saved):
    products = "ID,Type,Name,Published,In stock?,Regular price\n1,simple,Pea,1,1,3\n2,simple,Leek,2,1,3\n"
    assert offered(read(items=saved(products))) == ["1"]


def test_shopify_test_orders_and_orders_brought_from_elsewhere(listed):
    assert read_records(shopify_order(test=True)).events.is_empty()
    moved = read_records(shopify_order(test=False, processed_at="2019-02-03T10:00:00Z"))
    assert listed(build_dataset(moved))[0][3] == "2019-02-03 10:00:00"


def test_the_header_named_as_the_events_id_is_the_catalogues_too():
    events = pl.DataFrame({"member": ["u", "v"], "film": [1, 2], "stars": [1, 5]})
    films = pl.DataFrame({"film": [1, 2], "name": ["Up", "Heat"]})
    members = pl.DataFrame({"member": ["u"], "age": [30]})
    data = read(events, films, members, columns={"user_id": "member", "item_id": "film"})
    assert (data.items.names, data.catalogue.titles) == (["1", "2"], ["Up", "Heat"])
    assert data.histories.values.tolist() == [1, 5]


def products_of(tables):
    return build_dataset(tables).catalogue.frame
