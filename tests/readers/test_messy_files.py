"""A file as people save or type it reads as the clean one does, or says what is ambiguous."""

import unicodedata

import polars as pl
import pytest

from endcap.data.report import describe_reading
from endcap.errors import ConfigError, DataError
from endcap.readers import read, read_cells, read_tables

CLEAN = """\
Order No,Customer ID,SKU,Product Name,Order Date,Qty,Unit Price
1,17850,007,Crème jug,2024-03-02 09:15:00,2,4.5
1,17850,7,Tea towel,2024-03-02 09:15:00,1,1249.5
2,NA,007,Crème jug,2024-03-14 18:00:00,1,4.5
3,,7,Tea towel,2024-04-01 00:00:00,3,1249.5
"""
HEADER, *ROWS = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace("4.5", "4,50 €").replace("1249.5", "1.249,50 €")
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "accents apart": unicodedata.normalize("NFD", CLEAN),
    "header case": "\n".join([HEADER.upper().replace(" ", "_"), *ROWS]),
    "units in header": CLEAN.replace("Unit Price", " Unit Price (GBP) "),
    "title": 'Sales, "spring"\n\nExported,today\n' + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "totals": CLEAN + ",,,,,,\nTotal,,,,,7,2508\n",
    "totals under the id": CLEAN + ",,Total,,,7,\n",
    "empty rows": CLEAN.replace("\n", "\n\n  \n"),
    "header again": "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "trailing separator": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "spaces and quotes": CLEAN.replace(",", ", ").replace("1249.5", '"$1,249.50"'),
    "spreadsheet ids": CLEAN.replace("17850", "17850.0", 1).replace(",007", ",'007"),
    "order's fields once": CLEAN.replace("1,17850,7,Tea towel,2024-03-02 09:15:00", "1,,7,Tea towel,"),
    "full-width digits": CLEAN.replace("17850", "\uff11\uff17\uff18\uff15\uff10", 1),
    "failed look-up": CLEAN.replace("3,,", "3,#REF!,"),
    "guest as a word": CLEAN.replace("3,,", "3,Guest,"),
}


@pytest.mark.parametrize("way", SAVED)
def test_any_way_of_saving_gives_the_clean_result(way, saved):
    clean = read_tables(saved(CLEAN, "clean.csv")).events
    assert clean["item_id"].to_list() == ["007", "7", "007", "7"]
    assert clean["user_id"].to_list() == ["17850", "17850", "NA", None]
    assert read_tables(saved(SAVED[way])).events.equals(clean)


def dated(*values, **options):
    events = read_tables(pl.DataFrame({"user": "u", "sku": "a", "date": values}), **options).events
    return events["timestamp"].dt.strftime("%F %T").to_list()


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-14T18:05:00Z",
        "2024-03-14 14:05:00 -0400",
        "2024-03-14T23:35:00.250+05:30",
        "2024/3/14 18:05",
        "14/03/2024 18:05",
        "3/14/24 6:05 PM",
        "14.03.2024, 18:05:00",
        "14-Mar-24 18:05",
        "14. März 2024 18:05",
        "March 14th, 2024 at 6:05pm",
        "Thu, 14 Mar 2024 11:05:00 PDT",
        "Thu Mar 14 2024 19:05:00 GMT+0100 (Central European Time)",
        "20240314T180500Z",
        "20240314180500",
        "1710439500",
        1710439500.0,
        1710439500_000,
        1710439500_000_000,
        1710439500_000_000_000,
        45365.753472222,
    ],
)
def test_date_spellings(spelling):
    assert dated(spelling) == ["2024-03-14 18:05:00"]


def test_dates_that_read_either_way_need_the_flag():
    with pytest.raises(DataError, match=r"'date'.*date_order="):
        dated("01/02/2024", "03/02/2024")
    assert dated("01/02/2024", date_order="mdy") == ["2024-01-02 00:00:00"]
    assert dated("01/02/2024", "13/02/2024")[0] == "2024-02-01 00:00:00"
    assert dated("01/02/2024", remembered={"date_order": "dmy"}) == ["2024-02-01 00:00:00"]
    with pytest.raises(DataError, match="02/14/2024"):
        dated("13/02/2024", "02/14/2024")


def test_a_zone_applies_only_to_times_that_name_none():
    times = dated("2024-07-01 12:00", "2024-07-01 12:00Z", "2024-03-31 02:30", timezone="Europe/Paris")
    assert times == ["2024-07-01 10:00:00", "2024-07-01 12:00:00", "2024-03-31 01:30:00"]


def test_date_and_time_in_two_columns(saved, listed):
    data = read(saved("Date,Time,Customer,Item\n2024-03-14,18:05,u,Tea\n"))
    assert listed(data) == [("u", "Tea", "purchase", "2024-03-14 18:05:00")]


def test_a_two_digit_year_after_iso_dates_is_not_the_first_century(saved, listed):
    data = read(saved("user,sku,date\nu,a,2024-03-14\nu,b,15-03-24\n"))
    assert listed(data)[1][3] == "2024-03-15 00:00:00"


def test_a_mark_that_could_be_thousands_needs_the_flag(saved):
    path = saved("user;sku;price\nu;a;1.249\nv;b;3\n")
    with pytest.raises(DataError, match="decimal="):
        read(path)
    assert read_tables(path, decimal=",").events["price"].to_list() == [1249, 3]


def test_inch_marks_in_bare_fields(saved):
    data = read(saved('user,sku,title\nu,a,12" pan\nv,b,"Pot, 9"" wide"\nw,c,6" lid\n'))
    assert data.catalogue.titles == ['12" pan', 'Pot, 9" wide', '6" lid']


def test_windows_text_far_down_a_long_file(saved):
    text = "user,sku,title\n" + "u,a,Plain mug\n" * 100_000 + "v,b,Crème brûlée dish\n"
    assert read(saved(text, encoding="cp1252")).catalogue.titles[1] == "Crème brûlée dish"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("shift", range(3))
def test_a_long_line_of_wide_characters(encoding, shift, saved):
    title = "x" * shift + "茶碗" * 60_000
    text = f'\ufeff[{{"user": "u", "sku": "a", "title": "{title}"}}]'
    assert read_tables(saved(text, encoding=encoding)).events["title"][0] == title


def test_a_named_encoding(saved):
    assert read(
        saved("user,sku,title\nu,a,茶碗\n", encoding="shift_jis"), encoding="shift_jis"
    ).catalogue.titles == ["茶碗"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (HEADER + "\n", "header and no rows"),
        ("user_id,item_id\n" + "u,\n" * 5, "no product id: 5"),
        ("user_id,item_id\n,a\n,b\n", "No row .* names a customer"),
        ("user_id,item_id,timestamp\nu,a,-99999999999\n", "no date"),
        ("user_id,Ref\nu,a\n", "'Ref'.*columns=..item_id"),
        ("item_id,Who,date\na,u,2024-01-01\n", "columns=..user_id"),
        ("item_id,title,price\na,Tea,2\n", "items=FILE"),
        ("customer id,client id,sku\n1,2,a\n", "either 'customer id' or 'client id'"),
        ("user_id,item_id,item_id\nu,a,b\n", "two columns named 'item_id'"),
        (CLEAN.replace("2024-04-01", "2024-02-30"), "Row 5 .*'Order Date'"),
        (CLEAN.replace("2024-04-01 00:00:00", "soon"), "Row 5 .*'soon'"),
        (CLEAN.replace(",3,1249", ",NaN,1249"), "Row 5 .*'Qty'.*finite"),
        (CLEAN.replace("4.5", "inf"), "Row 2 .*finite"),
        (CLEAN.replace("4.5", "#REF!"), "Row 2 .*#REF!"),
        (CLEAN.replace("NA", "1.23457E+18"), "Row 4 .*spreadsheet"),
        (CLEAN.replace("Tea towel", "Towel, tea"), "Row 3 .*more cells"),
        (CLEAN.replace("Tea towel", '"Tea towel', 1), "quotation mark"),
        ("user_id,item_id,event\nu,a,zapped\n", "weights=.*zapped"),
        (b"PAR1 and no more", "damaged"),
        (b"\x1f\x8b\x08\x00 cut short", "damaged"),
        ('{"user_id": 1, "item_id": 2}\n{"user_id": 1, "item', "Line 2"),
        ("<rss><item><id>1</id></rss>", "well-formed"),
    ],
)
def test_bad_input_names_its_cause(content, message, saved):
    with pytest.raises(DataError, match=message):
        read(saved(content))


def test_mistaken_options(saved, tmp_path):
    path = saved(CLEAN)
    with pytest.raises(DataError, match="no file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(ConfigError, match="Did you mean 'item_id'"):
        read(path, columns={"itemid": "SKU"})
    with pytest.raises(DataError, match="no column 'Ref'"):
        read(path, columns={"item_id": "Ref"})
    with pytest.raises(ConfigError, match="Did you mean 'window_days'"):
        read(path, window_day=3)


def test_a_skipped_row_is_reported(saved):
    report = describe_reading(read(saved("user_id,item_id\nu,a\nu,b\nv,\nv,a\nw,b\n")))
    assert "read: 4 events" in report
    assert "set aside: 1 row: no product id" in report


def test_named_columns_are_remembered_where_they_fit(saved):
    first = read_tables(saved("Wer,Was\nu,a\n"), columns={"user_id": "Wer", "item_id": "Was"})
    assert read(saved("Was,Wer\nb,v\n"), remembered=first.mapping).items.names == ["b"]
    assert read(saved(CLEAN), remembered=first.mapping).items.names == ["007", "7"]


def test_the_shops_own_events_count_once_they_have_a_weight(saved, listed):
    path = saved("user_id,item_id,event\nu,a,Add_To_Cart\nu,b,Like\nu,c,Shared\n")
    assert "'shared' has no weight" in describe_reading(read(path))
    assert [event[2] for event in listed(read(path, weights={"shared": 1, "like": 2}))] == [
        "cart",
        "like",
        "shared",
    ]


def test_any_table_as_text(saved):
    cells = read_cells(saved("Mailing\n\nrequest_id;user_id\n1;007\n\n"), ["request_id", "user_id"])
    assert cells.to_dicts() == [{"request_id": "1", "user_id": "007"}]


def test_a_label_in_another_letter_case_is_the_same_label(saved):
    data = read(items=saved("sku,category,colour\na,MUGS,Red\nb,Mugs,red\nc,Mugs,\n"))
    assert data.catalogue.values("category") == ["Mugs"] * 3
    assert data.catalogue.values("colour") == ["Red", "Red", None]
