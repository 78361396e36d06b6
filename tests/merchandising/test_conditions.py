import sqlite3
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.errors import ConfigError

COLUMNS = {
    "price": [5.0, 8.45, 20.0, None, 40.0, 0.0],
    "cost": [4.0, 1.0, None, 3.0, 10.0, 0.0],
    "brand": ["Acme", "acme", "Bolt", None, "Men's", "007"],
    "category": ["Mugs", "Tea", "Mugs", "Tea", None, "7"],
}


@pytest.fixture(scope="module")
def shop(ordered):
    return ordered(
        **COLUMNS,
        tags=[["sale", "red"], [], None, ["Sale"], ["red"], []],
        stock=[1, 2, 3, 4, 5, 6],
        organic=[True, False, None, True, False, False],
        created_at=[datetime(2024, month, 1, tzinfo=UTC) for month in range(1, 7)],
        supplier=list("xxyyzz"),
        group=list("aabbcc"),
        users=pl.DataFrame({"user_id": ["someone"], "favourite": ["Bolt"], "budget": [9]}),
    )


def matches(shop, text, user=None, **asked):
    return "".join(shop.recommend(user, filter=text, **asked).item_ids)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price < 20 AND category = 'Mugs'", "0"),
        ("PRICE = 8.45", "1"),
        ("brand = 'ACME'", "01"),
        ("brand = 'Men''s'", "4"),
        ("brand = 007", "5"),
        ("lower(brand) LIKE 'a%'", "01"),
        ("'sale' IN tags", "03"),
        ("'sale' NOT IN (tags)", "1245"),
        ("tags IS NULL", "125"),
        ("organic", "03"),
        ("NOT organic", "145"),
        ("organic IS NOT TRUE", "1245"),
        ("created_at >= '2024-05-01'", "45"),
        ("margin >= 0.2 AND margin < 0.8", "04"),
        ("price_tier = 'high'", "24"),
        ("group = 'b'", "23"),
        ("item_id IN (1, '2')", "12"),
        ("price < '6'", "05"),
        ("1 = 1", "012345"),
    ],
)
def test_what_a_filter_matches(shop, text, expected):
    assert matches(shop, text) == expected


def test_values_come_from_the_anchor_the_customer_and_the_context(shop):
    assert matches(shop, "price <= 1.5 * anchor.price", item="1") == "05"
    assert matches(shop, "category = anchor.category", cart=["1"]) == "3"
    assert matches(shop, "brand = user.favourite OR price BETWEEN 6 AND user.budget", "someone") == "12"
    assert matches(shop, "brand = user.favourite", attributes={"favourite": "acme"}) == "01"
    assert matches(shop, "brand IN user.likes", attributes={"likes": ["Bolt", "007"]}) == "25"
    assert matches(shop, "price > context.floor", context={"floor": 30}) == "4"
    assert matches(shop, "price > context.floor", context={"floor": "plenty"}) == ""
    assert matches(shop, "context.device LIKE 'mob%' AND price = 5", context={"device": "Mobile"}) == "0"
    assert matches(shop, "brand = user.favourite") == ""


numbers = st.recursive(
    st.sampled_from(["price", "cost", "5.0", "8.45", "0.0", "-3.0"]),
    lambda inner: st.tuples(inner, st.sampled_from("+-*/"), inner).map(
        lambda parts: "({} {} {})".format(*parts)
    ),
    max_leaves=2,
)
texts = st.sampled_from(["brand", "category"])
quoted = st.sampled_from(["'acme'", "'Mugs'", "'7'", "'nothing'"])
signs = st.sampled_from(["=", "<>", "<", "<=", ">", ">="])
negation = st.sampled_from(["", "NOT"])
atoms = st.one_of(
    st.tuples(numbers, signs, numbers),
    st.tuples(texts, signs, quoted | texts),
    st.tuples(quoted, signs, texts),
    st.tuples(numbers, negation, st.just("BETWEEN"), numbers, st.just("AND"), numbers),
    st.tuples(numbers | texts, st.just("IS"), negation, st.just("NULL")),
    st.tuples(numbers, negation, st.sampled_from(["IN (5, 20)", "IN (0, NULL)"])),
    st.tuples(texts, negation, st.sampled_from(["IN ('tea', 'Bolt')", "IN ('acme', NULL)"])),
    st.tuples(
        texts, negation, st.sampled_from(["LIKE '%m%'", "LIKE 'a_m_'", "LIKE '%.%'", "LIKE '%'", "LIKE '%s'"])
    ),
).map(" ".join)
conditions = st.recursive(
    atoms,
    lambda inner: st.tuples(negation, inner, st.sampled_from(["AND", "OR"]), inner).map(
        lambda parts: "{} ({} {} {})".format(*parts)
    ),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=200)
@given(conditions)
def test_a_condition_matches_what_it_does_in_sqlite(shop, text):
    database = sqlite3.connect(":memory:")
    database.execute(
        "CREATE TABLE t (price REAL, cost REAL, brand TEXT COLLATE NOCASE, category TEXT COLLATE NOCASE)"
    )
    database.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", zip(*COLUMNS.values(), strict=True))
    expected = "".join(str(row - 1) for (row,) in database.execute(f"SELECT rowid FROM t WHERE {text}"))
    database.close()
    assert matches(shop, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("brand = 'a' AND prise < 3", "character 17 .*Did you mean 'price'"),
        ('category = "Mugs"', "single quotes"),
        ("price <", "character 7"),
        ("price < 3 brand", "character 11"),
        ("brand = 'Men's'", "not closed"),
        ("price < 'cheap'", "not a number"),
        ("brand * 2 > 1", "brand holds text"),
        ("tags = 'sale'", "'sale' IN tags"),
        ("price = NULL", "IS NULL"),
        ("shop.price > 1", "anchor., cart., user. or context."),
        ("user.favorite = 'a'", "Did you mean 'favourite'"),
        ("price < 3; DROP TABLE items", "';' cannot be used"),
        ("price IN (SELECT 1)", "character"),
        ("sleep(10)", "'sleep' cannot be used"),
        ("__import__('os')", "cannot be used"),
        ("(" * 11 + "price > 1" + ")" * 11, "nested 10 deep"),
        ("NOT " * 99 + "organic " + "x", "nested|character"),
        (" OR ".join(["price = 1"] * 60), "100 operators"),
        ("brand = '" + "a" * 5000 + "'", "5,000 characters"),
        (20, "A filter is text"),
    ],
)
def test_a_mistake_is_named_with_its_place(shop, text, message):
    with pytest.raises(ConfigError, match=message):
        shop.recommend(filter=text)


WORDS = (
    "price brand tags organic created_at anchor.price anchor.tags user.budget context.x 'a' '' 1 1e999 1e 0x1 "
    'NULL TRUE AND OR NOT IN IS LIKE BETWEEN = < <> + - * / ( ) , . lower( "" --'
)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=6).map(" ".join) | st.text(max_size=8))
def test_any_text_gives_a_list_or_a_message(shop, text):
    try:
        assert set(matches(shop, text, "someone", viewed=["0"], context={"x": "a"})) <= set("012345")
    except ConfigError as error:
        assert str(error).endswith((".", "?"))


@pytest.mark.parametrize(
    "name", ["cost", "margin", "stock", "stock_days", "supplier", "anchor.cost", "cots", "suplier"]
)
def test_a_browser_learns_nothing_of_private_attributes(shop, name):
    with pytest.raises(ConfigError, match="no product attribute") as caught:
        shop.recommend(filter=f"{name} IS NULL", trusted=False)
    hint = str(caught.value).split("'", 2)[2]
    assert not any(private in hint for private in ("cost", "margin", "stock", "supplier"))


def test_a_browser_may_filter_on_what_is_public(shop):
    assert matches(shop, "supplier = 'x'") == "01"
    for text in ("supplier = 'x'", "user.budget > 1"):
        with pytest.raises(ConfigError):
            matches(shop, text, "someone", trusted=False)
    assert matches(shop, "price < 6", trusted=False) == "05"
    assert (
        matches(shop.with_settings(merchandising={"public": ["supplier"]}), "supplier = 'x'", trusted=False)
        == "01"
    )
