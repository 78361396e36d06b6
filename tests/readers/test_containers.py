import gzip
import io
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from datetime import datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from endcap.data.report import describe_reading
from endcap.errors import DataError
from endcap.readers import read
from endcap.readers.containers import limits

ORDERS = "order_id,user_id,item_id,timestamp\n1,42,007,2024-03-01 10:00:00\n2,,7,2024-03-02 10:00:00\n"
EXPECTED = [("", "7", "purchase", "2024-03-02 10:00:00"), ("42", "007", "purchase", "2024-03-01 10:00:00")]


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def test_an_archive_is_sorted_into_events_and_products(saved, listed):
    members = {
        "a/orders.csv.gz": gzip.compress(ORDERS.encode()),
        "a/products.csv": "sku,name\n007,Tea\n7,Mug\n",
        "a/visits.csv": "week,total\n1,20\n",
        "README.txt": "Hello",
        "__MACOSX/._orders.csv": b"\0\5",
    }
    data = read(saved(zipped(**members), "export [1].bin"))
    assert listed(data) == EXPECTED
    assert data.catalogue.titles == ["Tea", "Mug"]
    assert "visits.csv: skipped" in describe_reading(data)


def test_overlapping_files_and_an_empty_one(saved, listed):
    header, first, _ = ORDERS.splitlines()
    paths = [saved(f"{header}\n{first}", "a.csv"), saved(header, "b.csv"), saved(ORDERS, "c.csv")]
    assert listed(read(paths)) == listed(read(paths[0].parent)) == EXPECTED


def test_a_workbook_with_a_title_and_typed_cells(tmp_path, listed):
    def workbook(customer):
        with xlsxwriter.Workbook(tmp_path / "orders.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
            book.add_worksheet("Notes").write(0, 0, "Made by the till")
            sheet = book.add_worksheet("Sales")
            sheet.write(1, 1, "March")
            sheet.write_row(3, 1, ["Order", "Customer", "SKU", "Date", "Qty"])
            sheet.write_row(4, 1, [1, customer, "007", datetime(2024, 3, 1, 10), 1])
            sheet.write_row(5, 1, [2, None, 7, datetime(2024, 3, 2, 10), 1])
            sheet.write_row(7, 1, [None, None, None, "Total", 2])
        return tmp_path / "orders.xlsx"

    assert listed(read(workbook(42))) == EXPECTED
    with pytest.raises(DataError, match=r"Row 5 .*spreadsheet"):
        read(workbook(1234567890123456789))


def test_a_far_off_cell_is_refused_unless_it_is_only_formatted(tmp_path):
    def workbook(stray):
        with xlsxwriter.Workbook(tmp_path / "orders.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["user_id", "item_id"])
            sheet.write_row(1, 0, ["u", "a"])
            sheet.write("XFD1048576", stray, book.add_format({"bold": True}))
        return tmp_path / "orders.xlsx"

    with pytest.raises(DataError, match="cell XFD1048576"):
        read(workbook("note"))
    assert read(workbook(None)).n_events == 1


@pytest.mark.parametrize(
    "more", [{}, {"image": [{"bytes": b"\xff", "path": "a.png"}], "logo": [b"\xff"], "size": [{"cm": 3}]}]
)
def test_a_catalogue_frame_with_nested_lists_and_bytes(more):
    nested = [[["Home", "Mugs"], ["Gifts"]]]
    data = read(None, pl.DataFrame({"item_id": ["a"], "category": nested, "tags": nested, **more}))
    labels = data.catalogue.frame.select("category", "tags").row(0)
    assert labels == ("Home", ["Home", "Mugs", "Gifts"])


def test_an_empty_frame_with_nested_columns():
    with pytest.raises(DataError, match="is empty"):
        read(
            pl.DataFrame({"event_name": ["a"], "event_timestamp": [1], "items": [[{"item_id": "a"}]]}).clear()
        )


def test_pandas_bands_and_periods_are_labels(tmp_path):
    months = pd.period_range("2024-01", periods=2, freq="M")
    items = pd.DataFrame({"item_id": ["a", "b"], "band": pd.cut([5, 99], [0, 10]), "season": months})
    assert read(None, items).catalogue.frame.rows() == [("a", "(0, 10]", "2024-01"), ("b", None, "2024-02")]
    pytest.importorskip("pyarrow")  # for pandas to write with
    items.drop(columns="band").to_parquet(tmp_path / "items.parquet")
    assert read(None, tmp_path / "items.parquet").catalogue.column("season").dtype.is_integer()


def test_frames_with_float_and_mixed_ids(listed):
    frame = pd.DataFrame(
        {
            "user_id": [42, None],
            "item_id": ["007", 7],
            "timestamp": pd.to_datetime(["2024-03-01 10:00", "2024-03-02 10:00"]),
        }
    )
    assert listed(read(frame)) == listed(read(frame.set_index("user_id"))) == EXPECTED
    assert listed(read(pl.scan_csv(ORDERS.encode(), infer_schema=False))) == EXPECTED


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            """CREATE TABLE lines (user_id, item_id, timestamp); CREATE TABLE products (id, name);
            INSERT INTO lines VALUES (42, '007', '2024-03-01 10:00:00'), (NULL, 7, '2024-03-02 10:00:00');
            INSERT INTO products VALUES ('007', 'Tea');"""
        )
    return path


def test_sqlite_by_path_or_url(database, listed):
    query = "SELECT * FROM lines WHERE timestamp LIKE '%:00';"
    data = read(f"sqlite:///{database}", database, sql=query, items_sql="SELECT * FROM products")
    assert listed(data) == EXPECTED
    assert data.catalogue.titles[0] == "Tea"
    assert listed(read(database)) == EXPECTED


def test_a_query_cannot_write(database):
    with pytest.raises(DataError, match="readonly"):
        read(database, sql="DELETE FROM lines RETURNING *")
    assert read(database, sql="SELECT * FROM lines").n_events == 2


@pytest.mark.parametrize(
    "content",
    [
        lambda: b"user_id,item_id\nu," + b"a" * (limits.LINE_BYTES + 1),
        lambda: b'{"a":' * 100_000,
        lambda: b'{"user_id":1}\n{"item_id":' + b"[" * 100 + b"]" * 100 + b"}",
        lambda: b"<a>" * 100_000,
        lambda: b"user_id,item_id" + b",c" * limits.COLUMNS,
        lambda: gzip.compress(b"u,a\n" * 2**22) * 12,
        lambda: gzip.compress(gzip.compress(gzip.compress(gzip.compress(ORDERS.encode())))),
    ],
    ids=["line", "json", "json lines", "xml", "columns", "unpacked size", "archive depth"],
)
def test_input_past_a_limit_is_refused(content, saved):
    with pytest.raises(DataError, match="the limit"):
        read(saved(content()))


def test_a_zip_is_refused_by_its_declared_size(saved, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10)
    with pytest.raises(DataError, match="the limit"):
        read(saved(zipped(**{"orders.csv": ORDERS})))


def test_xml_entities_are_refused(saved):
    with pytest.raises(DataError, match="entities"):
        read(items=saved('<!DOCTYPE a [<!ENTITY b "c">]><rss><item><id>&b;</id></item></rss>'))


WITHOUT_PYARROW = """
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "pyarrow" else find(name, *rest)
import pandas as pd, polars as pl
from endcap.data import long_arrays
from endcap.readers import read_tables

frame = pd.DataFrame({
    "user_id": ["u", None, "v"],
    "order_id": pd.array([1, 2, None], dtype="Int64"),
    "item_id": pd.Categorical(["a", "b", "a"]),
    "timestamp": pd.to_datetime(["2025-01-01 12:00"] * 3).tz_localize("Europe/Paris"),
})
events = read_tables(frame).events
assert events.select("user_id", "order_id", "item_id", pl.col("timestamp").dt.hour()).rows() == [
    ("u", "1", "a", 11), (None, "2", "b", 11), ("v", None, "a", 11)
]
pl.DataFrame({"user_id": ["u", "v", "w"], "item_id": "a"}).write_excel(sys.argv[1])
long_arrays.LARGE_ROWS = 2
assert read_tables(sys.argv[1]).events.height == 3
"""


@pytest.mark.slow
def test_frames_workbooks_and_large_tables_need_no_pyarrow(tmp_path):
    subprocess.run([sys.executable, "-c", WITHOUT_PYARROW, tmp_path / "orders.xlsx"], check=True)
