"""A random shop, written in each format and container, reads back as itself."""

import gzip
import io
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.readers import read

pytestmark = pytest.mark.slow

IDS = st.sampled_from(["7", "007", "NA", "1E5", "9007199254740993117", "9007199254740993118", "Ré/2", "a b"])
TITLES = st.text("abé ,;\"'\n|€", max_size=8).map(lambda text: f"Q{text}z")
ORDERS = st.lists(
    st.tuples(IDS, st.integers(0, 10**6), st.lists(IDS, min_size=1, max_size=3)), min_size=1, max_size=4
)

TEXT = pl.col("time").dt.strftime("%F %T")
SECONDS = pl.col("time").dt.epoch("s")
FORMATS = {
    "endcap": {
        "user_id": "user",
        "order_id": "order",
        "item_id": "item",
        "timestamp": "time",
        "title": "title",
    },
    "home-made": {
        "Invoice No": "order",
        "Customer #": "user",
        "Item Code": "item",
        "Description": "title",
        "Date": pl.col("time").dt.strftime("%d %b %Y %I:%M:%S %p"),
    },
    "shopify": {
        "Name": "#" + pl.col("order"),
        "Email": "user",
        "Financial Status": pl.when(pl.col("order").is_first_distinct()).then(pl.lit("paid")),
        "Created at": (pl.col("time") - timedelta(hours=5)).dt.strftime("%F %T -0500"),
        "Lineitem name": "title",
        "Lineitem sku": "item",
    },
    "personalize": {
        "USER_ID": "user",
        "ITEM_ID": "item",
        "TIMESTAMP": SECONDS,
        "EVENT_TYPE": pl.lit("Purchase"),
    },
    "retailrocket": {
        "timestamp": SECONDS * 1000,
        "visitorid": "user",
        "event": pl.lit("transaction"),
        "itemid": "item",
        "transactionid": "order",
    },
    "rees46": {
        "event_time": TEXT + " UTC",
        "event_type": pl.lit("purchase"),
        "product_id": "item",
        "user_id": "user",
        "user_session": "order",
    },
    "movielens": {"userId": "user", "movieId": "item", "rating": pl.lit(4.5), "timestamp": SECONDS},
    "recbole": {"user_id:token": "user", "item_id:token": "item", "timestamp:float": SECONDS * 1.0},
}


def written(method, **options):
    def write(frame):
        content = io.BytesIO()
        getattr(frame, method)(content, **options)
        return content.getvalue()

    return write


CONTAINERS = [
    written("write_csv"),
    written("write_parquet"),
    written("write_json"),
    written("write_ndjson"),
    written("write_excel"),
    lambda frame: frame.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n").encode("cp1252"),
    lambda frame: frame.write_csv(separator="\t").encode("utf-16"),
    lambda frame: gzip.compress(frame.write_csv(quote_style="always").encode("utf-8-sig")),
]
quick = settings(max_examples=12, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("name", FORMATS)
@quick
@given(orders=ORDERS, title=TITLES, container=st.sampled_from(CONTAINERS))
def test_events(name, orders, title, container, listed, tmp_path_factory):
    lines = [
        {
            "user": user,
            "order": str(at),
            "item": item,
            "time": datetime(2024, 3, 1) + timedelta(seconds=offset),
            "title": title,
        }
        for at, (user, offset, items) in enumerate(orders)
        for item in items
    ]
    path = tmp_path_factory.mktemp("shop") / "export"
    path.write_bytes(container(pl.DataFrame(lines).select(**FORMATS[name])))
    data = read(path)
    kind = "rating" if name == "movielens" else "purchase"
    assert listed(data) == sorted((line["user"], line["item"], kind, str(line["time"])) for line in lines)
    if "title" in data.catalogue:
        assert set(data.catalogue.titles) == {title}


FIRST = pl.col("product").is_first_distinct()
CATALOGUES = {
    "endcap": {"item_id": "sku", "group_id": "product", "title": "title", "stock": "stock"},
    "shopify": {
        "Handle": "product",
        "Title": pl.when(FIRST).then("title"),
        "Variant SKU": "sku",
        "Variant Inventory Tracker": pl.lit("shopify"),
        "Variant Inventory Qty": "stock",
    },
    "shopify, new headers": {
        "Title": pl.when(FIRST).then("title"),
        "URL handle": "product",
        "SKU": "sku",
        "Inventory tracker": pl.lit("shopify"),
        "Inventory quantity": "stock",
    },
    "woocommerce": {
        "ID": "sku",
        "Type": pl.lit("variation"),
        "Name": "title",
        "In stock?": pl.col("stock").sign(),
        "Regular price": pl.lit(2.5),
        "Parent": "id:" + pl.col("product"),
    },
    "merchant": {
        "id": "sku",
        "title": "title",
        "link": pl.lit("/"),
        "availability": pl.when(pl.col("stock") > 0)
        .then(pl.lit("in_stock"))
        .otherwise(pl.lit("out of stock")),
        "item_group_id": "product",
    },
}


@pytest.mark.parametrize("name", CATALOGUES)
@quick
@given(
    stocks=st.dictionaries(IDS, st.lists(st.integers(0, 1), min_size=1, max_size=3), min_size=1, max_size=3),
    title=TITLES,
    container=st.sampled_from(CONTAINERS),
)
def test_catalogues(name, stocks, title, container, tmp_path_factory):
    variants = [
        {"product": product, "sku": f"{product}-{at}", "title": title, "stock": stock}
        for product, counts in stocks.items()
        for at, stock in enumerate(counts)
    ]
    path = tmp_path_factory.mktemp("shop") / "export"
    rows = pl.DataFrame(variants).select(**CATALOGUES[name])
    if name == "woocommerce":  # a variation does not describe its product
        parents = pl.DataFrame({"ID": list(stocks), "Type": "variable", "Name": title})
        rows = pl.concat([parents, rows], how="diagonal")
    path.write_bytes(container(rows))
    data = read(items=path)
    assert dict(zip(data.items.names, data.offered, strict=True)) == {
        key: any(each) for key, each in stocks.items()
    }
    assert set(data.catalogue.titles) == {title}
    assert all(data.items[data.items.find(each["sku"])] == each["product"] for each in variants)
