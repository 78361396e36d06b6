"""Several tables are joined by their keys, in whatever container they come."""

import json
import sqlite3
import zipfile
from contextlib import closing

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.data import long_arrays
from endcap.data.report import describe_reading
from endcap.errors import DataError
from endcap.readers import read, read_tables
from endcap.readers.containers import database, sheet

SHOP = {
    "orders": "id,customer_id,status,created_at\n1,7,paid,2025-01-02\n2,8,cancelled,2025-01-03\n3,8,paid,2025-01-04\n",
    "order_items": "id,order_id,variant_id,quantity\n1,1,2,1\n2,1,3,2\n3,2,1,1\n4,3,1,1\n",
    "products": "id,name,category_id,brand_id,price\n1,Cape,2,1,40\n2,Map,1,1,5\n3,Tent,1,1,90\n",
    "product_variants": "id,product_id,sku,size\n1,1,CAPE-S,S\n2,1,CAPE-L,L\n3,2,MAP,\n4,3,TENT,\n",
    "categories": "id,name,parent_id\n1,Outdoors,\n2,Coats,1\n",
    "brands": "id,name\n1,Fell\n",
    "inventory": "variant_id,warehouse,quantity\n1,N,0\n1,S,2\n2,N,0\n3,N,4\n4,N,0\n4,S,0\n",
    "customers": "id,email,age\n7,a@example.org,30\n8,b@example.org,40\n",
    "returns": "id,order_item_id,created_at\n1,2,2025-01-09\n",
    "employees": "id,name,email\n1,Jo,jo@example.org\n",
}


def frames(tables):
    return {name: pl.read_csv(text.encode()) for name, text in tables.items()}


def as_files(tables, path):
    for name, frame in frames(tables).items():
        frame.write_csv(path / f"{name}.csv")
    return path


def as_parquet(tables, path):
    for name, frame in frames(tables).items():
        frame.write_parquet(path / f"{name}.parquet")
    return path


def as_archive(tables, path):
    with zipfile.ZipFile(path / "shop.zip", "w") as archive:
        for name, text in tables.items():
            archive.writestr(f"dump/{name}.csv", text)
    return path / "shop.zip"


def as_workbook(tables, path):
    with xlsxwriter.Workbook(path / "shop.xlsx") as book:
        for name, frame in frames(tables).items():
            frame.write_excel(book, worksheet=name)
    return path / "shop.xlsx"


def as_database(tables, path):
    with closing(sqlite3.connect(path / "shop.db")) as connection, connection:
        for name, frame in frames(tables).items():
            connection.execute(f"CREATE TABLE {name} ({', '.join(frame.columns)})")
            connection.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * frame.width)})", frame.rows())
    return path / "shop.db"


def as_document(tables, path):
    (path / "shop.json").write_text(
        json.dumps({name: frame.to_dicts() for name, frame in frames(tables).items()})
    )
    return path / "shop.json"


@pytest.mark.parametrize(
    "container", [as_files, as_parquet, as_archive, as_workbook, as_database, as_document]
)
def test_a_shops_tables_are_joined(container, tmp_path, listed, on_sale):
    data = read(container(SHOP, tmp_path))
    assert listed(data) == [
        ("7", "1", "purchase", "2025-01-02 00:00:00"),
        ("7", "2", "purchase", "2025-01-02 00:00:00"),
        ("7", "2", "return", "2025-01-09 00:00:00"),
        ("8", "1", "purchase", "2025-01-04 00:00:00"),
    ]
    assert on_sale(data) == ["1", "2"]
    cape = data.catalogue.frame.select("title", "category", "brand", "price", "stock").row(0)
    assert cape == ("Cape", "Outdoors > Coats", "Fell", 40, 2)
    assert data.items.find("CAPE-L") == data.items.find("1")
    assert data.user_attributes.values("age") == [30, 40]
    assert "on order_id (4 of 4 rows match): user_id = customer_id" in describe_reading(data)


def test_tables_longer_than_their_samples(tmp_path, monkeypatch, listed):
    whole = listed(read(as_database(SHOP, tmp_path)))
    for module in (sheet, database):
        monkeypatch.setattr(module, "SAMPLED_ROWS", 3)
    assert listed(read(tmp_path / "shop.db")) == whole


ORDERS = st.lists(
    st.tuples(
        st.sampled_from(["u", "v", None]),
        st.sampled_from(["paid", "cancelled"]),
        st.text("abc", min_size=1, max_size=3),
    ),
    min_size=1,
    max_size=5,
).filter(lambda orders: any(status == "paid" for _, status, _ in orders))


@pytest.mark.slow
@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(orders=ORDERS, key=st.sampled_from(["id", "order_id", "Order No"]), in_pieces=st.booleans())
def test_two_tables_read_as_the_same_rows_flat(orders, key, in_pieces, tmp_path_factory):
    flat = pl.DataFrame(
        [
            (f"A{at}", user, status, f"2025-01-1{at}", item)
            for at, (user, status, items) in enumerate(orders)
            for item in items
        ],
        schema=dict.fromkeys(["order_id", "customer", "status", "date", "sku"], pl.String),
        orient="row",
    )
    path = tmp_path_factory.mktemp("two")
    flat.select("order_id", "sku").write_csv(path / "Sheet1.csv")
    flat.drop("sku").unique(maintain_order=True).reverse().rename({"order_id": key}).write_csv(
        path / "Sheet2.csv"
    )
    with pytest.MonkeyPatch.context() as patch:
        if in_pieces:
            patch.setattr(long_arrays, "PIECE_ROWS", 2)
            patch.setattr(long_arrays, "LARGE_ROWS", 3)
        joined = read_tables(path).events
    expected = read_tables(flat).events
    assert joined.select(expected.columns).equals(expected)


def test_files_named_one_by_one_are_joined_and_may_come_in_parts(folder, bought):
    path = folder(
        jan="Order No,Customer,Date\n1,u,2025-01-02\n",
        feb="Order No,Customer,Date\n2,v,2025-02-02\n",
        sold="Order No,SKU\n1,a\n2,b\n",
    )
    assert bought(read(sorted(path.iterdir()))) == ["u a", "v b"]


def test_a_column_is_the_product_if_it_holds_a_product_tables_key(folder, bought):
    path = folder(
        Invoice="InvoiceId,CustomerId,InvoiceDate\n1,5,2025-01-02\n",
        InvoiceLine="InvoiceLineId,InvoiceId,TrackId,UnitPrice,Quantity\n1,1,2,0.99,1\n",
        Track="TrackId,Name,AlbumId,GenreId,UnitPrice\n1,Dawn,1,1,0.99\n2,Dusk,1,1,0.99\n",
        Album="AlbumId,Title\n1,Days\n",
        Genre="GenreId,Name\n1,Folk\n",
    )
    data = read(path)
    assert bought(data) == ["5 2"]
    assert data.catalogue.frame.select("title", "category", "album").rows() == [
        ("Dawn", "Folk", "Days"),
        ("Dusk", "Folk", "Days"),
    ]


def test_what_is_ordered_may_be_a_size_of_something_named_elsewhere(folder, bought):
    path = folder(
        orders="order_id,date,time\n1,2025-01-02,11:30:00\n",
        order_details="order_details_id,order_id,pie_id,quantity\n1,1,ham_s,1\n2,1,ham_l,1\n",
        pies="pie_id,pie_type_id,size,price\nham_s,ham,S,8\nham_l,ham,L,12\n",
        pie_types="pie_type_id,name,category\nham,Ham pie,Meat\n",
    )
    data = read(path)
    assert bought(data) == ["- ham", "- ham"]
    assert data.catalogue.frame.select("title", "price").rows() == [("Ham pie", 8)]


def test_a_lasting_customer_id_replaces_that_of_one_order(folder, bought):
    path = folder(
        orders="order_id,customer_id,order_status,order_purchase_timestamp\no1,c1,delivered,2025-01-02\n"
        "o2,c2,delivered,2025-01-05\n",
        order_items="order_id,order_item_id,product_id\no1,1,a\no2,1,b\n",
        order_payments="order_id,status,created_at\no1,failed,2025-01-01\n",
        customers="customer_id,customer_unique_id\nc1,ann\nc2,ann\n",
    )
    assert bought(read(path)) == ["ann a", "ann b"]


def test_tables_that_are_no_sales_are_not_purchases(folder, bought):
    path = folder(
        order_lines="order_id,user_id,sku\n1,u,a\n",
        wishlist="user_id,sku\nu,b\n",
        shipment_items="order_id,sku\n1,a\n",
        purchase_order_lines="order_id,sku,quantity\nP1,c,500\n",
    )
    assert bought(read(path)) == ["u a", "u b wishlist"]


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ({"returns": "Returned,Order ID\nYes,1\n"}, ["u a", "u a return", "u b", "u b return", "v a"]),
        ({"returns": "Order ID,SKU,Quantity\n1,b,1\n"}, ["u a", "u b", "u b return", "v a"]),
        ({"refunds": "Order ID,SKU\n2,a\n"}, ["u a", "u b"]),
        ({"refunds": "Order ID,Amount\n1,2.50\n"}, ["u a", "u b", "v a"]),
    ],
)
def test_a_table_of_returns(returns, expected, folder, bought):
    data = read(folder(orders="Order ID,Customer,SKU,Quantity\n1,u,a,1\n1,u,b,2\n2,v,a,1\n", **returns))
    assert bought(data) == expected
    assert describe_reading(data).startswith("Check:") == ("Amount" in str(returns))


def test_statuses_and_titles_in_tables_of_their_own(folder, bought):
    path = folder(
        oc_order="order_id,customer_id,order_status_id,date_added\n1,5,1,2025-01-02\n2,5,7,2025-01-03\n",
        oc_order_product="order_product_id,order_id,product_id,quantity\n1,1,30,1\n2,2,31,1\n",
        oc_order_status="order_status_id,language_id,name\n1,1,Complete\n7,1,Canceled\n",
        oc_product="product_id,quantity,price,status\n30,4,9,1\n31,4,9,0\n",
        oc_product_description="product_id,language_id,name\n30,1,Jug\n31,1,Mug\n",
        oc_product_to_category="product_id,category_id\n30,1\n30,2\n",
        oc_category_description="category_id,language_id,name\n1,1,Kitchen\n2,1,Gifts\n",
    )
    data = read(path)
    assert bought(data) == ["5 30"]
    assert data.catalogue.titles == ["Jug", "Mug"]
    assert data.catalogue.values("category")[0].startswith("Kitchen")
    assert data.offered.tolist() == [True, False]


def test_events_take_their_visits_fields(folder, bought):
    path = folder(
        sessions="id,user_id,user_agent\ns1,u,Firefox/130\ns2,,Googlebot/2.1\n",
        events="session_id,product_id,event\ns1,a,view\ns2,b,view\n",
    )
    assert bought(read(path)) == ["u a view"]


def test_a_header_may_be_named_in_either_table(folder, bought):
    path = folder(orders="order_id,Wer,date\n1,u,2025-01-02\n", lines="order_id,Was\n1,a\n")
    assert bought(read(path, columns={"user_id": "Wer", "item_id": "Was"})) == ["u a"]


def test_lines_without_their_orders_lead_the_report(folder):
    path = folder(orders="order_id,customer,date\n1,u,2025-01-02\n", lines="order_id,sku\n1,a\n2,b\n")
    assert "1 of 2 rows have a 'order_id' that is not in" in describe_reading(read(path)).splitlines()[0]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"lines": "order_id,sku\n9,a\n"}, "does not join .*orders.csv.*'9'.*'1'"),
        ({"lines": "order_id,thing,qty\n1,a,1\n"}, "lines.csv has no column for the product"),
        ({"products": "sku,title\na,Tea\n"}, "a row for each order.*order lines"),
    ],
)
def test_tables_that_do_not_join_are_refused(tables, message, folder):
    with pytest.raises(DataError, match=message):
        read(folder(orders="order_id,customer,date\n1,u,2025-01-02\n", **tables))


def test_a_bad_date_is_named_in_its_own_table(folder):
    path = folder(orders="order_id,customer,date\n1,u,2025-01-02\n2,u,soon\n", lines="order_id,sku\n2,a\n")
    with pytest.raises(DataError, match=r"Row 3 of .*orders\.csv"):
        read(path)
