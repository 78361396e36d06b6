import csv

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from endcap import Shop
from endcap.errors import ConfigError, DataError
from endcap.shop import batch
from endcap.shop.batch_files import spreadsheet_safe

READ = {"csv": pl.read_csv, "parquet": pl.read_parquet, "jsonl": pl.read_ndjson}


@pytest.fixture(scope="module")
def shop(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    engine.save(folder)
    return Shop(folder)


@pytest.mark.parametrize("kind", READ)
def test_every_customer_is_listed_block_by_block(shop, tmp_path, monkeypatch, kind):
    whole = shop.batch(n=3)
    monkeypatch.setattr(batch, "_SLOTS_PER_BLOCK", 1)
    shop.write_batch(tmp_path / f"lists.{kind}", n=3)

    assert whole.columns == ["request_id", "user_id", "rank", "item_id", "score"]
    assert whole["rank"].to_list() == [1, 2, 3] * len(shop.engine.data.users)
    assert_frame_equal(READ[kind](tmp_path / f"lists.{kind}"), whole, check_dtypes=False)
    assert [path.name for path in tmp_path.iterdir()] == [f"lists.{kind}"]


@pytest.mark.parametrize(
    "ids",
    [pl.Series([7, 7], dtype=pl.Int16), pl.Series([2**63 + 1, 0], dtype=pl.UInt64), pl.Series(["007", "7"])],
)
def test_request_id_keeps_its_type(shop, tmp_path, ids):
    pl.DataFrame({"request_id": ids, "item_id": "P0001"}).write_parquet(tmp_path / "in.parquet")
    shop.write_batch(tmp_path / "out.parquet", tmp_path / "in.parquet", n=1)

    assert pl.read_parquet(tmp_path / "out.parquet")["request_id"].equals(ids, check_dtypes=True)


@pytest.mark.parametrize("cell", ["P0001|P0002", "P0001, P0002", '["P0001", "P0002"]', "['P0001' 'P0002']"])
@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "utf-16")])
def test_a_cart_in_a_csv_as_people_save_it(shop, tmp_path, cell, delimiter, encoding):
    with (tmp_path / "in.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["Request ID", "Cart"], [12, cell]])
    lists = shop.batch(tmp_path / "in.csv")

    assert lists["item_id"].to_list() == shop.recommend(cart=["P0001", "P0002"]).item_ids
    assert set(lists["request_id"]) == {12}


def test_a_mailing_list_of_one_column(shop, tmp_path):
    addresses = ["Ada.L@example.com", "bob.k@example.com", "eve.m@example.com"]
    (tmp_path / "in.csv").write_text("\n".join(["user_id", *addresses]))

    assert shop.batch(tmp_path / "in.csv", n=1).select("request_id", "user_id").rows() == [
        *enumerate(addresses, 1)
    ]


def test_a_pandas_frame_with_blanks(shop):
    requests = pl.DataFrame({"user_id": ["C0001", None], "item_id": [None, "P0001"]}).to_pandas()
    expected = shop.recommend("C0001").item_ids + shop.recommend(item="P0001").item_ids

    assert shop.batch(requests)["item_id"].to_list() == expected


@pytest.mark.parametrize("placement", ["similar", "cart"])
def test_wide_has_one_row_a_product(shop, placement):
    wide = shop.batch(placement=placement, n=2, wide=True)
    first = shop.recommend(item=wide["item_id"][0], placement=placement, n=2)

    assert wide["item_id"].to_list() == shop.engine.data.items.names
    assert wide.select("item_id_1", "item_id_2", "title_1").row(0) == (*first.item_ids, first[0].title)


def test_wide_keeps_a_request_with_an_empty_list(shop):
    wide = shop.batch(pl.DataFrame({"user_id": ["nobody"]}), placement="buy_again", n=2, wide=True)

    assert wide.select("user_id", "item_id_1", "item_id_2").rows() == [("nobody", None, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("request_id,userid\n1,C0001\n", "'userid'.*Did you mean 'user_id'"),
        ("user_id\n", "no rows"),
        ("", "in.csv"),
    ],
)
def test_bad_requests_leave_the_old_output(shop, tmp_path, text, message):
    (tmp_path / "in.csv").write_text(text)
    (tmp_path / "out.csv").write_text("yesterday's")

    with pytest.raises(DataError, match=message):
        shop.write_batch(tmp_path / "out.csv", tmp_path / "in.csv")
    assert (tmp_path / "out.csv").read_text() == "yesterday's"


def test_an_unknown_extension_is_refused(shop, tmp_path):
    with pytest.raises(ConfigError, match=r"\.parquet, \.csv or \.jsonl"):
        shop.write_batch(tmp_path / "lists.doc")


def test_a_formula_is_text_in_a_csv_and_untouched_elsewhere(shop, tmp_path):
    requests = pl.DataFrame({"user_id": ["=SUM(1,2)", "-5"]})
    for kind, expected in (("csv", ["'=SUM(1,2)", "-5"]), ("jsonl", ["=SUM(1,2)", "-5"])):
        shop.write_batch(tmp_path / f"out.{kind}", requests, n=1)
        assert READ[kind](tmp_path / f"out.{kind}")["user_id"].to_list() == expected


@given(st.text("=+-@\t\r 1a.(", max_size=5))
def test_safe_text_is_a_number_or_starts_no_formula(text):
    safe = spreadsheet_safe(pl.DataFrame({"title": [text]})).item()

    assert safe in (text, f"'{text}")
    assert not safe.lstrip(" ").startswith(tuple("=+-@")) or safe[1:].replace(".", "", 1).isdigit()
