import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endcap.data.build import build_dataset
from endcap.data.queries import Eligible, Visit
from endcap.data.ragged import Ragged
from endcap.data.tables import Tables
from endcap.models import Search

PRODUCTS = [
    ("M1", "Red Mug", "Stoneware", True),
    ("M2", "Blue Mug", None, True),
    ("L1", "Red Paper Lantern", None, True),
    ("L2", "Green Lantern", None, False),
    ("T1", "Crème Brûlée Torch", "<b>Fits</b> in a mug", True),
    ("007", "AA Batteries 1500", None, True),
    ("7", "Children's Umbrella", None, True),
    ("X", None, None, True),
]


@pytest.fixture(scope="module")
def search():
    items = pl.DataFrame(PRODUCTS, ["item_id", "title", "description", "available"], orient="row")
    events = pl.DataFrame({"user_id": ["u", "v"], "item_id": ["M2", "M2"]})
    data = build_dataset(
        Tables(
            events,
            items.with_columns(url=pl.lit("https://shop.example/secret"), supplier=pl.lit("Secret Ltd")),
        )
    )

    def ask(text, model=Search().fit(data), **options):  # noqa: B008
        model = Search(**options).fit(data) if options else model
        top = model.retrieve(data.queries([Visit(text=text)]), 10, Eligible(data.offered, Ragged.empty(1)))
        return [data.items[item] for item in top.items[0] if item >= 0]

    return ask


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("red mug", ["M1"]),
        ("MUGS, red!", ["M1"]),
        ("a mug in red", ["M1"]),
        ("battery", ["007"]),
        ("creme brulee", ["T1"]),
        ("childrens", ["7"]),
        ("lanturn", ["L1"]),
        ("alntern", ["L1"]),
        ("umbrelal", ["7"]),
        ("ombrela", []),
        ("red lant", ["L1"]),
        ("green lantern", ["L1"]),
        ("1501", []),
        ("l1", ["L1"]),
        ("007", ["007"]),
        ("7", ["7"]),
        ("x", ["X"]),
        ("L2", []),
        ("secret", []),
        ("b", []),
        ("zebra", []),
        ("zebra striped garden mug", []),
        ("lantern \udc80", ["L1"]),
        ("  ", []),
        (None, []),
    ],
)
def test_matches(search, text, expected):
    assert search(text) == expected


def test_a_title_outranks_a_description_and_sales_settle_a_tie(search):
    assert search("mug") == ["M2", "M1", "T1"]
    assert search("mug", columns={"description": 0}) == ["M2", "M1"]


def test_typos_can_be_turned_off(search):
    assert search("lanturn", typos=0) == []


@given(st.text(max_size=60))
def test_any_text_gives_distinct_products_on_sale(search, text):
    found = search(text + " mug")
    assert len(found) == len(set(found))
    assert "L2" not in found
