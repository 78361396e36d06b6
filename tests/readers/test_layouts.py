"""Layouts other than a line a row, headers that mislead, and columns that change what a row means."""

import json
import pickle

import polars as pl
import pytest

from endcap.cli.remedies import as_flags
from endcap.data.report import describe_reading
from endcap.errors import DataError
from endcap.readers import read, read_tables

BASKETS = {
    "a basket a line": "figs,honey,nuts\nhoney\nnuts,figs\n",
    "padded baskets": "figs,honey,nuts\nhoney,,\nnuts,figs,\n",
    "numbered baskets": "T1,figs,honey,nuts\nT2,honey\nT3,nuts,figs\n",
    "as pandas writes them": "0,1,2\nfigs,honey,nuts\nhoney,,\nnuts,figs,\n",
    "quoted whole": '"figs,honey,nuts"\n"honey"\n"nuts,figs"\n',
    "numbered columns": "Item(s),Item 1,Item 2,Item 3\n3,figs,honey,nuts\n1,honey,,\n2,nuts,figs,\n",
    "numbered with counts": "Order,SKU 1,Qty 1,SKU 2,Qty 2,SKU 3,Qty 3\n1,figs,1,honey,2,nuts,1\n2,honey,1,,,,\n"
    "3,nuts,1,figs,1,,\n",
    "a list in a cell": 'Order,Items\n1,"figs, honey, nuts"\n2,honey\n3,"nuts, figs"\n',
    "a Python list": "Order,Products\n1,\"['figs', 'honey', 'nuts']\"\n2,['honey']\n3,\"['nuts', 'figs']\"\n",
    "counted": 'Receipt number,Description\n1,"1 x figs, 2 x honey, 1 x nuts"\n2,1 x honey\n3,"1 x nuts, 1 x figs"\n',
    "a column each": "id,figs,honey,nuts,oats,rye\n1,1,1,1,0,0\n2,0,1,0,0,0\n3,1,0,1,0,0\n",
    "JSON lists": '{"order":1,"items":["figs","honey","nuts"]}\n{"order":2,"items":["honey"]}\n'
    '{"order":3,"items":["nuts","figs"]}',
    "numbers on first lines": "Order,Date,Item\n1,2025-01-02,figs\n,,honey\n,,nuts\n2,2025-01-03,honey\n"
    "3,2025-01-04,nuts\n,,figs\n",
    "no header": "2025-01-02,09:00,1,figs\n2025-01-02,09:00,1,honey\n2025-01-02,09:00,1,nuts\n"
    "2025-01-03,09:00,2,honey\n2025-01-04,10:00,3,nuts\n2025-01-04,10:00,3,figs\n",
    "XML": "<orders>"
    + "".join(
        f"<order id='{at}'><items>"
        + "".join(f"<item><sku>{each}</sku></item>" for each in basket.split())
        + "</items></order>"
        for at, basket in enumerate(["figs honey nuts", "honey", "nuts figs"])
    )
    + "</orders>",
}


@pytest.mark.parametrize("layout", BASKETS)
def test_baskets_in_any_layout(layout, saved):
    orders = (
        read_tables(saved(BASKETS[layout])).events.group_by("order_id", maintain_order=True).agg("item_id")
    )
    assert [sorted(each) for each in orders["item_id"]] == [
        ["figs", "honey", "nuts"],
        ["honey"],
        ["figs", "nuts"],
    ]


def test_a_title_with_a_comma_is_no_list(saved):
    data = read(saved('Order,Items\n1,"Mug, red"\n2,"Mug, blue"\n3,"Jug, red"\n'))
    assert data.items.names == ["Mug, red", "Mug, blue", "Jug, red"]


def test_bare_ids_with_no_header_are_named_by_number(saved, bought):
    path = saved("196\t242\t4\t881250949\n186\t196\t5\t891717742\n")
    with pytest.raises(DataError, match=r"no header.*1: '196', 2: '242'.*by its number"):
        read(path)
    data = read(path, columns={"user_id": "1", "item_id": "2", "rating": "3"})
    assert bought(data) == ["186 196 rating", "196 242 rating"]
    assert data.has_time


def test_events_nested_in_a_visit(saved, listed):
    events = [
        {"aid": 5, "ts": 1_700_000_000_000, "type": "view"},
        {"aid": 6, "ts": 1_700_000_060_000, "type": "cart"},
    ]
    data = read(saved(json.dumps([{"id": "s1", "user_id": "u", "events": events}])))
    assert listed(data) == [
        ("u", "5", "view", "2023-11-14 22:13:20"),
        ("u", "6", "cart", "2023-11-14 22:14:20"),
    ]


@pytest.mark.parametrize(
    "table",
    [
        "order_id,item_id,product_id\n1,1,a\n1,2,b\n2,1,b\n",
        "order_id,item_id,product_id\n1,11,a\n1,12,b\n2,13,b\n",
        "order_id,item_id,sku\n1,11,a\n1,12,b\n2,13,b\n",
        "order_id,product_id,sku\n1,,a\n1,,b\n2,,b\n",
    ],
)
def test_the_product_is_neither_a_lines_number_nor_a_blank(table, saved, bought):
    assert bought(read(saved(table))) == ["- a", "- b", "- b"]


def test_two_readings_that_remain_are_both_named(saved):
    with pytest.raises(DataError, match="either 'item_id' or 'product_id'"):
        read(saved("user_id,item_id,product_id\nu,x,a\nu,x,b\nv,y,a\n"))


def test_values_that_do_not_fit_a_header_rule_it_out(saved):
    tables = read_tables(saved("user,sku,Day,Price,Unit Price,Note\nu,a,Monday,,4.50,ring first\n"))
    assert tables.readings[0].columns == {"user_id": "user", "item_id": "sku", "price": "Unit Price"}


def test_order_lines_are_no_catalogue(saved):
    with pytest.raises(DataError, match="no column for the customer"):
        read(saved("doc,sku,name,qty,price\n1,a,Tea,1,2\n2,a,Tea,3,2\n"))
    with pytest.raises(DataError, match="lists order lines"):
        read(items=saved("order_id,sku,name,qty\n1,a,Tea,1\n2,a,Tea,3\n"))


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Void?", "false true false", ["u a", "v a"]),
        ("Voided", "- Y -", ["u a", "v a"]),
        ("is_cancelled", "0 1 0", ["u a", "v a"]),
        ("qty_canceled", "0 2 0", ["u a", "v a"]),
        ("qty_canceled", "0 1 0", ["u a", "u b", "v a"]),
        ("qty_refunded", "0 1 1", ["u a", "u b", "u b return"]),
        ("Refunded", "no yes no", ["u a", "u b", "u b return", "v a"]),
        ("Returned at", "- - 2025-02-01", ["u a", "u b", "v a", "v a return"]),
        ("item-status", "Shipped Cancelled Shipped", ["u a", "v a"]),
        ("parent_item_id", "- 1 -", ["u a", "v a"]),
        ("order_item_type", "line_item shipping line_item", ["u a", "v a"]),
        ("is_test", "no no yes", ["u a", "u b"]),
    ],
)
def test_flags_and_quantities_that_undo_a_line(header, cells, expected, saved, bought):
    rows = zip(["1,u,a,1", "1,u,b,2", "2,v,a,1"], cells.split(), strict=True)
    table = f"order_id,customer,sku,qty,{header}\n" + "\n".join(
        f"{row},{cell.strip('-')}" for row, cell in rows
    )
    assert bought(read(saved(table))) == expected


def test_a_line_that_is_voided_and_rung_up_again_stands(saved, bought):
    table = "order_id,sku,void\n1,a,yes\n1,a,no\n2,b,no\n"
    assert bought(read([saved(table), saved("order_id,sku\n3,c\n", "later.csv")])) == ["- a", "- b", "- c"]


def test_a_parent_line_and_its_child_are_one_purchase(saved, bought):
    table = "order_id,sku,product_type,price\n1,cape-s,configurable,40\n1,cape-s,simple,0\n1,map,simple,5\n"
    assert read_tables(saved(table)).events.select("item_id", "price").rows() == [("cape-s", 40), ("map", 5)]


@pytest.mark.parametrize("header", ["Score", "Book-Rating", "reviews.rating", "Valoración", "Note"])
def test_a_rating_under_another_name(header, saved):
    assert read(saved(f"user,item_id,{header}\nu,a,1\nu,b,5\n")).histories.values.tolist() == [1, 5]


def test_each_row_may_name_its_time_zone(saved):
    zones = ["Eastern Time (US & Canada)", "Europe/Paris", "London", "UTC+05:30", "PST", ""]
    table = "user,sku,date,Time Zone\n" + "".join(f"u,a,2025-07-01 12:00:00,{zone}\n" for zone in zones)
    times = read_tables(saved(table), timezone="Asia/Tokyo").events["timestamp"].dt.strftime("%H:%M")
    assert times.to_list() == ["16:00", "10:00", "11:00", "06:30", "20:00", "03:00"]
    with pytest.raises(DataError, match=r"'Mars'.*no time zone"):
        read(saved(table.replace("London", "Mars")))
    assert read_tables(saved("user,sku,Date (CET)\nu,a,2025-01-01 12:00\n")).events["timestamp"][0].hour == 11


@pytest.mark.slow
def test_a_crawlers_views_count_for_nothing(saved, bought):
    table = (
        "visitor,sku,event,http_user_agent\nv,a,view,Firefox/130\nb,b,view,bingbot/2.0\nw,c,purchase,Wget/1\n"
    )
    assert bought(read(saved(table))) == ["v a view", "w c"]


def test_unknown_order_codes_lead_the_report_until_they_are_explained(saved, bought):
    path = saved("order_id,sku,order_status\n1,a,4\n2,b,3\n")
    assert describe_reading(read(path), as_flags).splitlines()[0].endswith("--code status:4=cancelled.")
    data = read(path, codes={"status:3": "cancelled", "status:4": "paid"})
    assert bought(data) == ["- a"]
    assert "Check" not in describe_reading(data)


def test_an_unused_column_that_may_matter_leads_the_report(saved):
    table = "order_id,sku,Cancel Code,Refund Amount,Marital Status\n1,a,K2,0.00,single\n"
    first, second, *_ = describe_reading(read(saved(table))).splitlines()
    assert first.startswith("Check:") and "'Cancel Code' ('K2')" in first
    assert not second.startswith("Check:")


@pytest.mark.parametrize(
    ("header", "off"),
    [
        ("Status", "Inactive"),
        ("Estado", "Borrador"),
        ("Actif", "non"),
        ("Aktiv", "0"),
        ("Can be Sold", "False"),
        ("Visibility", "none"),
        ("Disponibilità", "esaurito"),
    ],
)
def test_words_that_take_a_product_off_sale(header, off, saved, on_sale):
    assert on_sale(read(items=saved(f"sku,title,stock,{header}\na,Tea,3,\nb,Mug,3,{off}\n"))) == ["a"]


def test_doubt_about_a_product_is_never_silent(saved, on_sale):
    coded = saved("sku,title,status\na,Tea,1\nb,Mug,2\n")
    with pytest.raises(DataError, match=r"Row 3 .*'2'.*on sale"):
        read(items=coded)
    assert on_sale(read(items=coded, codes={"product_status:2": "draft"})) == ["a"]
    for table in (
        "sku,title,status\na,Tea,active\nb,Mug,embargoed\n",
        "sku,title,web_enabled_flag\na,Tea,Y\nb,Mug,N\n",
    ):
        assert describe_reading(read(items=saved(table))).startswith("Check:")
    books = read(items=saved("isbn,title,published\n1,Emma,1815\n"))
    assert on_sale(books) == ["1"]


def test_a_parent_row_that_lists_its_variants(saved, on_sale):
    data = read(
        items=saved(
            'sku,title,price,stock,child skus\nC-S,Cape S,,0,\nC-L,Cape L,,2,\nC,Cape,40,,"C-S, C-L"\n'
        )
    )
    assert on_sale(data) == ["C"]
    assert data.catalogue.frame.select("title", "price").rows() == [("Cape", 40)]


def test_placeholders_and_add_ons_are_not_products(on_sale):
    titles = [
        "NONE",
        "Misc",
        "Route Package Protection",
        "Free gift: sticker",
        "Tote",
        "Gluten free gift box",
        "Tea",
    ]
    lines = pl.DataFrame({"item": titles, "price": [1, 1, 1, 1, 0, 9, 3]}).join(
        pl.DataFrame({"order": range(12)}), how="cross"
    )
    assert on_sale(read(lines)) == ["Gluten free gift box", "Tea"]


def test_names_and_titled_codes_that_differ_in_case_are_one_product(saved):
    named = read(saved("order,item\n1,Rye loaf\n2,RYE LOAF\n3,Rye loaf\n"))
    assert named.items.names == ["Rye loaf"]
    assert named.items.find("RYE LOAF") == 0
    coded = read(saved("order,sku,title\n1,15b,Parasol\n2,15B,PARASOL\n3,7a,Jug\n4,7A,Mug\n"))
    assert coded.items.names == ["15b", "7a", "7A"]
    assert read(saved("order,sku\n1,aB3\n2,Ab3\n")).n_items == 2


@pytest.mark.parametrize(
    ("header", "cancelled"),
    [
        (
            "Nº de pedido;ID del cliente;Fecha del pedido;Código de producto;Cantidad;Precio unitario;Estado",
            "Anulado",
        ),
        (
            "Número do Pedido;Código do Cliente;Data da venda;Referência do produto;Qtde;Preço;Situação",
            "Cancelado",
        ),
        ("N° de commande;Code client;Date de commande;Réf. article;Qté;Prix TTC;État", "Annulée"),
        ("Auftragsnummer;Kunden-Nr.;Bestelldatum;Art.-Nr.;Menge;Einzelpreis;Bestellstatus", "Storniert"),
        (
            "Numero ordine;Codice cliente;Data ordine;Codice articolo;Quantità;Prezzo;Stato dell'ordine",
            "Annullato",
        ),
        ("Bestelnummer;Klantnummer;Besteldatum;Artikelcode;Aantal;Stukprijs;Orderstatus", "Geannuleerd"),
    ],
)
def test_headers_and_statuses_in_other_languages(header, cancelled, saved):
    events = read_tables(
        saved(f"{header}\n1;u;14/03/2025;a;2;4,50;\n2;u;15/03/2025;b;1;4,50;{cancelled}\n")
    ).events
    assert events.select("order_id", "user_id", "item_id", "quantity", "price").rows() == [
        ("1", "u", "a", 2, 4.5)
    ]
    assert events["timestamp"].dt.day().to_list() == [14]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"%PDF-1.7\n1 0 obj\n<<>>\nendobj\n", "a PDF"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "a picture"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0" + bytes(range(256)), "a picture"),
        (b"<!DOCTYPE html>\n<html><body>Sign in<br></body></html>", "a web page"),
        (b"-- dump\nCREATE TABLE orders (id int);\n", "an SQL dump"),
    ],
)
def test_a_file_that_is_no_export_is_called_what_it_is(content, kind, saved):
    with pytest.raises(DataError, match=f"is {kind}"):
        read(saved(content))


def test_a_remedy_is_worded_for_each_user_and_crosses_processes(saved):
    with pytest.raises(DataError) as caught:
        read(saved("Customer ID,Client ID,sku\n1,2,a\n"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error).endswith('columns={"user_id": "Customer ID"} or columns={"user_id": "Client ID"}.')
    assert error.worded(as_flags).endswith("--column 'user_id=Customer ID' or --column 'user_id=Client ID'.")


@pytest.mark.parametrize(
    ("columns", "doubt"),
    [
        ({"user_id": "Thing", "item_id": "Thing"}, "'Thing' is read as both the customer and the product"),
        (
            {"item_id": "Thing", "timestamp": "Qty"},
            "'Qty' is read as the date, but holds small numbers (2, 1)",
        ),
        ({"item_id": "Thing", "title": "Thing", "timestamp": "Week"}, None),
    ],
)
def test_a_column_that_is_unlikely_to_be_what_it_was_named_as_is_questioned(columns, doubt, saved):
    tables = read_tables(saved("Customer,Thing,Qty,Week\nu,a,2,1\nv,b,1,2\n"), columns=columns)
    doubts = [each.text for each in tables.readings[0].doubts]
    assert doubts == ([f"The column {doubt}."] if doubt else [])


def test_the_id_of_deleted_products_is_no_product(saved, bought):
    lines = "user,product id,product name\nu,7,Mug\nu,0,Tea\n"
    assert bought(read(saved(lines))) == ["u 0", "u 7"]
    assert bought(read(saved(lines + "v,0,Pot\nv,0,Jug\n"))) == ["u 7", "u Tea", "v Jug", "v Pot"]


def test_an_unused_sku_beside_names_leads_the_report(saved):
    doubts = read_tables(saved("user,product name,Main SKU text\nu,Mug,M1\n")).readings[0].doubts
    assert "told apart by their names" in doubts[0].text


def test_a_spreadsheets_day_number_beside_a_time(saved, listed):
    assert listed(read(saved("user,sku,Date,Time\nu,a,45730,10:30:00\n")))[0][3] == "2025-03-14 10:30:00"


def test_a_first_basket_in_capitals_is_no_header(saved):
    data = read(saved("Figs,Honey,Nuts\nhoney,tea\nnuts,figs\ntea,figs,honey\n"))
    assert (data.n_events, data.n_items) == (10, 4)


@pytest.mark.parametrize(
    "text",
    [
        "customer,product,year,month,day\nann,mug,2026,3,4\n",
        "Customer,Product,Day,Month,Year\nann,mug,4,March,2026\n",
        "CustomerId,ProductId,CreatedOnUtc\nann,mug,2026-03-04\n",
        "customers_id,products_id,completed_at\nann,mug,2026-03-04\n",
        '[{"customer": {"$oid": "ann"}, "createdAt": {"$date": "2026-03-04T00:00:00Z"}, "items": [{"sku": "mug"}]}]',
        "customer,product,date,status\nann,mug,2026-03-04,complete\nann,pot,2026-03-05,cart\n",
    ],
)
def test_a_dated_purchase_as_other_programs_write_it(text, saved, listed):
    assert listed(read(saved(text))) == [("ann", "mug", "purchase", "2026-03-04 00:00:00")]


def test_a_mongodb_documents_id_is_its_order(saved):
    order = {"_id": {"$oid": "65f1"}, "email": "a@mail.example", "items": [{"sku": "mug"}, {"sku": "tea"}]}
    assert read_tables(saved(json.dumps([order]))).events["order_id"].to_list() == ["65f1", "65f1"]


@pytest.mark.parametrize(
    ("header", "value", "name"),
    [
        ("Buchung", "2026-03-04", "timestamp"),
        ("CPF do Cliente", "111.222.333-44", "user_id"),
        ("Shelf price", "4.50", "price"),
        ("cancel_reason", "fraud", "cancelled_at"),
    ],
)
def test_an_unused_column_is_questioned_if_it_looks_like_one_that_is_lacking(header, value, name, saved):
    path = saved(f"order,sku,{header}\n1,mug,{value}\n2,tea,\n")
    assert f'columns={{"{name}": "{header}"}}' in describe_reading(read(path)).splitlines()[0]
    assert "Check:" not in describe_reading(read(path, columns={name: header}))
    assert "Check:" not in describe_reading(read(path, columns={name: ""}))


def test_orders_without_their_lines_are_called_that(saved):
    with pytest.raises(DataError, match="export of its order lines"):
        read(saved("id,customer_id,created\n1,7,2026-03-14\n2,8,2026-03-15\n", "shop_order.csv"))


def test_prices_in_cents(folder):
    export = folder(
        orders="order,sku,price_cents\n1,mug,450\n",
        products="sku,name,price_in_cents\nmug,Mug,500\ntea,Tea,325\n",
    )
    data = read(export)
    assert data.paid.tolist() == [4.5] and data.catalogue.numbers("price").tolist() == [5, 3.25]
