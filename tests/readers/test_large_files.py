"""A file too large to hold, read in pieces from disk, gives what it gives when read whole."""

import gzip
import json
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from endcap.data import long_arrays, long_tables
from endcap.data.tables import Tables
from endcap.errors import DataError
from endcap.readers import read_tables
from endcap.readers.containers import limits
from endcap.readers.values import dates

pytestmark = pytest.mark.slow

quick = settings(max_examples=8, derandomize=True, deadline=None, database=None)
START = datetime(2024, 3, 1)
LINES = st.lists(
    st.fixed_dictionaries(
        {
            "order": st.sampled_from(["1", "2", "3", "4", "5", None]),
            "user": st.sampled_from(["u", "7.0", "0", "Guest", "A@example.org", None, None]),
            "item": st.sampled_from(["a", "b", " c", "007", None]),
            "message": st.sampled_from(["m1", "m2", None]),
            "hours": st.sampled_from([0, 30, 60, 400, None]),
            "status": st.sampled_from(["paid", "paid", None, None, "cancelled", "failed", "Returned"]),
            "event": st.sampled_from(["purchase", "purchase", "refund", "view_item", "begin_checkout"]),
            "quantity": st.sampled_from([1, 1, 2, -1]),
            "price": st.sampled_from(["0", "3", "1.249", "4,90"]),
        }
    ),
    min_size=8,
    max_size=14,
)


def outcome(path, piece=None):
    """The tables, or the refusal."""
    with pytest.MonkeyPatch.context() as patch:
        if piece:
            patch.setattr(long_arrays, "PIECE_ROWS", piece)
            patch.setattr(long_arrays, "LARGE_ROWS", piece + 1)
            patch.setattr(dates, "_SURVEYED_ROWS", piece)
        try:
            return read_tables(path)
        except DataError as error:
            return str(error)


def assert_same_in_pieces(path, piece):
    whole, pieces = outcome(path), outcome(path, piece)
    if isinstance(whole, str):
        assert pieces == whole
        return
    assert pieces.readings == whole.readings
    for name in Tables.FRAMES:
        if getattr(whole, name) is None:
            assert getattr(pieces, name) is None
        else:
            assert_frame_equal(getattr(pieces, name), getattr(whole, name))


TIME = pl.lit(START) + pl.duration(hours="hours")
LAYOUTS = {
    "ledger": {
        "Invoice": "order",
        "Customer": "user",
        "SKU": "item",
        "Date": TIME.dt.strftime("%d/%m/%Y"),
        "Time": TIME.dt.strftime("%H:%M"),
        "Status": "status",
        "Qty": "quantity",
        "Price": "price",
    },
    "log": {
        "event_id": "message",
        "order_id": "order",
        "user_id": "user",
        "visitor_id": "message",
        "item_id": "item",
        "type": "event",
        "timestamp": 45_000 + pl.col("hours") / 24,
    },
    "shopify": {
        "Name": "#" + pl.col("order"),
        "Email": "user",
        "Financial Status": "status",
        "Created at": TIME.dt.strftime("%F %T -0500"),
        "Lineitem quantity": "quantity",
        "Lineitem name": "item",
        "Lineitem sku": "message",
    },
}
WRITERS = {
    "csv": lambda frame, path: frame.write_csv(path, separator=";"),
    "gzip": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "parquet": lambda frame, path: frame.write_parquet(path, row_group_size=5),
    "json lines": lambda frame, path: frame.write_ndjson(path),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@quick
@given(lines=LINES, container=st.sampled_from(list(WRITERS)), piece=st.integers(2, 5))
def test_tables(layout, lines, container, piece, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "export"
    texts = dict.fromkeys(("order", "user", "item", "message", "status"), pl.String)
    frame = pl.DataFrame(lines, schema_overrides=texts | {"hours": pl.Int64})
    WRITERS[container](frame.select(**LAYOUTS[layout]), path)
    assert_same_in_pieces(path, piece)


def ga4(line):
    return {
        "event_name": line["event"],
        "event_timestamp": 1_714_690_509_000_000 + (line["hours"] or 0),
        "event_params": [{"key": "ga_session_id", "value": {"int_value": 5}}],
        "user_id": line["user"],
        "user_pseudo_id": line["message"],
        "ecommerce": {"transaction_id": line["order"]},
        "items": [{"item_id": item, "quantity": 1} for item in (line["item"], "z") if item],
    }


def nested(line):
    items = [{"sku": item, "qty": line["quantity"]} for item in (line["item"], "z") if item]
    date = str(START + timedelta(hours=line["hours"] or 0))
    return {"id": line["order"], "customer": {"id": line["user"]}, "date": date, "items": items}


@pytest.mark.parametrize("record", [ga4, nested])
@quick
@given(lines=LINES, piece=st.integers(2, 5))
def test_records(record, lines, piece, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "export"
    path.write_text("\n".join(json.dumps(record(line)) for line in lines))
    assert_same_in_pieces(path, piece)


def test_the_last_piece_settles_what_the_first_means(saved):
    rows = [*["2;v;b;01/02/2024;3;paid"] * 5, "1;u;a;01/02/2024;1.249;paid", "1;;c;13/02/2024;4,90;"]
    path = saved("\n".join(["order;user;sku;date;price;status", *rows, "2;;;;;cancelled"]))
    assert outcome(path, 2).events.select(
        "user_id", "item_id", "price", pl.col("timestamp").dt.day()
    ).rows() == [
        ("u", "a", 1249, 1),
        ("u", "c", 4.9, 13),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory map")
def test_large_events_lie_in_a_mapped_file(saved):
    def mapped():
        return Path("/proc/self/maps").read_text().count(f" {tempfile.gettempdir()}/")

    before = mapped()
    events = outcome(saved("user,sku,qty\n" + "u,a,1\nu,b,-1\nu,,1\n" * 4), 3).events
    assert mapped() > before
    assert len({tuple(column.chunk_lengths()) for column in events}) == 1


def test_a_json_array_past_the_limit_is_refused_and_json_lines_are_not(saved, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 50)
    records = ['{"user_id": "u", "item_id": "a"}'] * 3
    with pytest.raises(DataError, match=r"the limit.*JSON Lines"):
        read_tables(saved(f"[{','.join(records)}]"))
    assert read_tables(saved("\n".join(records))).events.height == 3


def test_tables_that_are_chunked_differently_join_without_a_copy():
    first, second = np.arange(6), np.arange(6, 12)
    uneven = pl.DataFrame({"a": first, "b": pl.concat([pl.Series(second[:2]), pl.Series(second[2:])])})
    both = long_tables.concatenated([uneven, pl.DataFrame({"b": first})])
    assert both.to_dict(as_series=False) == {"a": [*first, *[None] * 6], "b": [*second, *first]}
    assert [column.chunk_lengths() for column in both] == [[2, 4, 6]] * 2
    assert np.shares_memory(both["b"][2:6].to_numpy(), second)


def test_a_table_that_is_being_spilled_has_no_file_for_a_killed_process_to_leave(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    rows, seen = pl.DataFrame({"user_id": ["a", "b"]}), []
    watched = rows.lazy().map_batches(lambda batch: seen.extend(tmp_path.iterdir()) or batch)
    assert long_tables.spilled(watched).equals(rows) and not seen
