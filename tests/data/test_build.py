import numpy as np
import polars as pl
import pytest

from endcap.data import numbering
from endcap.data.availability import Status
from endcap.data.charges import names_a_charge
from endcap.data.events import DAY
from endcap.data.profile import profile
from endcap.data.report import describe_reading
from endcap.errors import ConfigError, DataError
from endcap.readers import read

START = 1_700_000_000


def status(data, item):
    return data.status[data.items.find(item)]


def history(data, user):
    return [data.items[item] for item in data.histories[data.users.find(user)]]


@pytest.fixture(scope="module")
def ledger():
    """A year of daily orders. The lantern sells throughout, and the wreath in the first month only."""
    rows = []
    for day in range(360):
        lines = [("L", "FRENCH CARRIAGE LANTERN"), ("P", "POSTAGE"), *[("W", "WREATH")] * (day < 30)]
        rows += [(str(day), 100.0 + day % 9, *line, 1, 2.5, START + day * 86_400) for line in lines]
    rows += [
        ("C1", 100.0, "L", "FRENCH CARRIAGE LANTERN", -1, 2.5, START + 359 * 86_400),
        ("X1", None, "L", "damaged", -40, 0.0, START),
        ("X2", None, "L", "found", 3, 0.0, START),
        ("G1", None, "L", "lantern", 1, 2.5, START),
        ("G1", None, "W", "WREATH", 1, 0.0, START),
    ]
    return pl.DataFrame(
        rows, ["Invoice", "CustomerID", "StockCode", "Description", "Qty", "Price", "Date"], orient="row"
    )


def test_a_ledger_is_read_as_its_owner_would(ledger):
    data = read(ledger)
    assert data.catalogue.titles == ["FRENCH CARRIAGE LANTERN", "POSTAGE", "WREATH"]
    assert data.status.tolist() == [Status.OFFERED, Status.NOT_A_PRODUCT, Status.RETIRED]
    assert profile(data).events == {"purchase": 360 + 30 + 2, "return": 1}
    assert data.histories.refused[data.users.find("100")].tolist() == [0]
    report = describe_reading(data)
    for phrase in (
        "2 rows: stock write-off",
        "360 rows: not a product",
        "POSTAGE [P]",
        "WREATH [W]",
        "keep_items",
    ):
        assert phrase in report


def test_keep_items_overrides_both_judgements(ledger):
    data = read(ledger, keep_items=["P", "W"])
    assert data.offered.all()
    assert "P" in history(data, 100)
    with pytest.raises(ConfigError, match="keep_items names 'Z'"):
        read(ledger, keep_items=["Z"])


def test_a_catalogue_gives_titles_and_keeps_a_slow_seller(ledger):
    items = pl.DataFrame({"sku": ["P", "W"], "name": ["Next day delivery", "Wreath"], "stock": [9, 9]})
    data = read(ledger.drop("Description"), items)
    assert [status(data, item) for item in "PWL"] == [Status.NOT_A_PRODUCT, Status.OFFERED, Status.UNLISTED]
    assert status(read(ledger, items.drop("stock")), "L") == Status.OFFERED


def test_charges_are_judged_by_the_whole_title():
    charges = [
        "Manual",
        "P&P",
        "Bank Charges",
        "MARKETPLACE FEE",
        "Shipping (2nd class)",
        "Adjust bad debt",
        "SAMPLES",
    ]
    products = [
        "Manual coffee grinder",
        "Baby carriage",
        "GASOLINE-REG UNLEADED",
        "Postage stamp album",
        "Coffee",
    ]
    products += ["Tea samples", "Service manual", "Shipping box", "Portrait commission", "Depth Charge", "42"]
    assert names_a_charge(pl.Series(charges)).all()
    assert not names_a_charge(pl.Series(products)).any()


def test_a_commission_is_a_charge_only_if_it_is_never_sold():
    titles = ["Agency commission", "Portrait commission", "Portrait commission", "Vase"]
    data = read(
        pl.DataFrame({"user_id": "u", "item_id": list("APPV"), "title": titles, "qty": [-1, 1, -1, -1]})
    )
    assert [status(data, item) for item in "APV"] == [Status.NOT_A_PRODUCT, Status.OFFERED, Status.RETIRED]


def test_stray_late_dates_do_not_move_the_end(ledger):
    strays = ledger.head(1).with_columns(Date=pl.lit(START + 9000 * 86_400, pl.Int64))
    data = read(pl.concat([ledger, strays, strays]))
    assert data.end == data.histories.times.max() == START + 359 * DAY
    assert status(data, "L") == Status.OFFERED
    assert "2 events dated long after" in describe_reading(data)


def test_a_window_keeps_only_recent_events(ledger):
    data = read(ledger, window_days=9.5)
    assert data.n_events == 11
    assert status(data, "W") == Status.RETIRED
    assert "older than the window" in describe_reading(data)


def test_times_are_exact_and_order_a_history():
    data = read(
        pl.DataFrame({"user_id": "u", "item_id": list("CAB"), "timestamp": [START + 3, START + 1, START + 2]})
    )
    assert history(data, "u") == list("ABC")
    assert data.histories.times.tolist() == [START + 1, START + 2, START + 3]


def test_a_return_on_the_same_date_cancels_its_purchase():
    data = read(pl.DataFrame({"user_id": "u", "item_id": "A", "quantity": [-1, 1], "timestamp": START}))
    assert not data.histories.weights.any()


def test_undated_sessions_keep_row_order():
    data = read(pl.DataFrame({"session_id": list("21212"), "item_id": list("EDCBA"), "event": "view"}))
    assert [[data.items[item] for item in data.histories[row]] for row in range(2)] == [
        list("ECA"),
        list("DB"),
    ]
    assert (data.has_time, data.has_orders) == (False, True)


def test_who_events_belong_to():
    rows = [(None, "v1", None), ("a", "v1", None), (None, "v2", None), (None, None, "1"), (None, None, "1")]
    rows += [(None, None, "2"), ("a", "shared", None), ("b", "shared", None), (None, "shared", None)]
    data = read(
        pl.DataFrame(rows, ["user_id", "visitor_id", "order_id"], orient="row").with_columns(sku=pl.lit("x"))
    )
    assert (data.users.names, data.visitors.names) == (["a", "b"], ["v2", "shared"])
    assert data.histories.lengths.tolist() == [3, 1, 1, 1, 2, 1]


def test_ratings_keep_their_sign_and_find_their_scale():
    def liked(*ratings):
        data = read(pl.DataFrame({"user_id": "u", "item_id": range(len(ratings)), "rating": ratings}))
        return (data.histories.weights > 0).tolist()

    assert liked(3, 4) == liked(5, 9) == liked(-1, 1) == [False, True]


def test_a_column_of_ones_is_interest_and_the_report_says_what_is_liked():
    data = read(pl.DataFrame({"user_id": "u", "item_id": range(30), "rating": 1}))
    assert data.histories.weights.all()
    assert "30 of 30 ratings are 0.7 or more" in describe_reading(data)


def test_purchases_that_few_have_rated_are_all_kept():
    data = read(pl.DataFrame({"user_id": "u", "item_id": range(5), "rating": [None, 4, None, None, 5]}))
    assert profile(data).events == {"purchase": 5}


def test_indices_do_not_overflow():
    data = read(pl.DataFrame({"user_id": range(50_000), "item_id": range(50_000)}))
    assert history(data, 49_999) == ["49999"]
    assert profile(data).sparsity == pytest.approx(1 - 1 / 50_000)


def test_a_catalogue_of_other_ids_is_refused():
    events = pl.DataFrame({"user_id": "u", "item_id": range(10)})
    with pytest.raises(DataError, match="No ordered item is in the catalogue"):
        read(events, pl.DataFrame({"sku": ["A"], "title": ["Tea"]}))


def test_a_new_shop_has_only_products():
    data = read(items=pl.DataFrame({"item_id": ["a", "b"], "stock": [1, 0]}))
    assert (data.n_events, data.offered.tolist()) == (0, [True, False])
    assert profile(data).items == 0


def test_a_profile_worked_by_hand():
    rows = [
        ("a", "1", "x", 0),
        ("a", "2", "x", 5),
        ("a", "2", "y", 5),
        ("b", "3", "x", 1),
        (None, "4", "z", 2),
    ]
    events = pl.DataFrame(rows, ["user_id", "order_id", "item_id", "day"], orient="row")
    shape = profile(read(events.with_columns(day=START + pl.col("day") * 86_400)))
    assert (shape.customers, shape.guests, shape.items, shape.orders) == (2, 1, 3, 4)
    found = [
        shape.sparsity,
        shape.repeat_rate,
        shape.guest_share,
        shape.first_timer_share,
        shape.top_20_percent_share,
    ]
    np.testing.assert_allclose(found, [5 / 9, 1 / 5, 1 / 5, 1 / 2, 3 / 5])


def test_blocks_of_rows_change_nothing(synthetic, monkeypatch):
    whole = read(synthetic.events)
    monkeypatch.setattr(numbering, "_EVALUATED_ROWS", 3000)
    monkeypatch.setattr(numbering, "_LEAST_ROWS_A_THREAD", 700)
    monkeypatch.setattr(numbering, "_MOST_ROWS_A_THREAD", 700)
    monkeypatch.setattr("endcap.data.long_arrays.PIECE_ROWS", 900)
    monkeypatch.setattr("endcap.data.long_histories.PIECE_ROWS", 900)
    blocks = read(synthetic.events)
    assert (blocks.users.names, blocks.items.names) == (whole.users.names, whole.items.names)
    for ours, theirs in zip(blocks.histories.arrays, whole.histories.arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_charges_in_other_languages():
    charges = "Versandkosten Deutschland|Nachnahmegebühr|Porto & Verpackung|Frais de port|Livraison gratuite"
    charges += (
        "|Gastos de envío|Spese di spedizione|Verzendkosten|Frakt|Koszt wysyłki|Доставка|送料|代引手数料"
    )
    products = "Versandkarton|Porto|Fromage frais|Kostenloser Ratgeber|Taxa|Caja de envío|Carte d'expédition"
    assert names_a_charge(pl.Series(charges.split("|"))).all()
    assert not names_a_charge(pl.Series(products.split("|"))).any()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda lines: lines, Status.NOT_A_PRODUCT),
        (lambda lines: lines.filter(pl.col("order_id") > 9).vstack(lines.tail(200).head(9)), Status.OFFERED),
        (lambda lines: lines.with_columns(quantity=pl.col("order_id") % 2 + 1), Status.OFFERED),
        (lambda lines: lines.with_columns(price=30), Status.OFFERED),
    ],
    ids=["postage", "bought alone", "bought in twos", "as dear as the rest"],
)
def test_postage_is_known_in_any_language_by_how_it_is_ordered(change, expected):
    goods = [(order, f"g{order % 25}", order % 2 + 1, 30) for order in range(200)]
    postage = [(order, "Usafirishaji", 1, 4) for order in range(200)]
    lines = pl.DataFrame(goods + postage, ["order_id", "item_id", "quantity", "price"], orient="row")
    assert status(read(change(lines)), "Usafirishaji") == expected


def test_a_profile_prints_as_a_table(ledger):
    assert "Repeat rate" in repr(profile(read(ledger)))
    assert "<table>" in profile(read(items=pl.DataFrame({"sku": ["a"]})))._repr_html_()
