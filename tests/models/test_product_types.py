import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.models.product_types import ProductTypes

PATTERNS = ["PAISLEY", "NORDIC STAR", "FOX", "DAISY CHAIN", "ANCHOR", "TARTAN"]
FORMS = {
    "RUG {}": 40.0,
    "{} MUG": 6.0,
    "SET OF 4 {} COASTERS": 3.0,
    "WASH BAG {} RED": 14.0,
    "{} GIFT BAG": 0.8,
}
GIFTS = pl.DataFrame(
    [(form.format(pattern), price) for form, price in FORMS.items() for pattern in PATTERNS],
    schema=["title", "price"],
    orient="row",
)


def names(types, codes=None):
    return [types.names[code] if code >= 0 else None for code in (types.codes if codes is None else codes)]


def test_the_type_is_the_noun_wherever_it_stands_and_not_the_pattern():
    types = ProductTypes.learn(GIFTS)

    assert names(types) == [
        name for name in ("rug", "mug", "coasters", "wash bag", "gift bag") for _ in PATTERNS
    ]
    assert types.families[-1] == types.families[-7] != types.families[0]


def test_a_later_product_gets_a_known_type_or_none():
    types = ProductTypes.learn(GIFTS)
    later = pl.DataFrame({"title": ["RUG BADGER", "Tartan Mugs, blue", "WASH BAG FOX", "KETTLE", None]})

    assert names(types, types.of_new(later).types) == ["rug", "mug", "wash bag", None, None]


@pytest.mark.parametrize(
    ("title", "brand", "name"),
    [
        ("Stoneware mug 1", None, "mug"),
        ("Oak Board Co Linen Apron, Navy", "Oak Board Co", "apron"),
        ("Tasse en grès", None, "tasse"),
        ("Lunch box with cutlery", None, "box"),
        ("Organic T-Shirt - Large", None, "tshirt"),
        ("Tube of 12 pencils", None, "pencils"),
        ("Heart of wicker", None, "heart"),
    ],
)
def test_one_title_alone_is_read_by_its_form(title, brand, name):
    assert names(ProductTypes.learn(pl.DataFrame({"title": [title], "brand": [brand]}))) == [name]


def test_titles_that_name_kinds_are_the_types_within_their_categories():
    rows = [
        (category, "PREMIUM", float(price)) for category in ("BACON", "ICE CREAM") for price in range(1, 6)
    ]
    types = ProductTypes.learn(pl.DataFrame(rows, schema=["category", "title", "price"], orient="row"))

    assert types.codes.tolist() == [0] * 5 + [1] * 5


def test_titles_that_are_names_of_their_own_leave_it_to_the_category():
    titles = [f"The {first}{second}x" for first in "bcdfghjklmnprstv" for second in "bcdfghjklmnprstv"]
    films = pl.DataFrame({"title": titles, "category": ["Drama", "Comedy"] * (len(titles) // 2)})

    assert names(ProductTypes.learn(films))[:2] == ["drama", "comedy"]


def test_a_stated_type_wins():
    stated = GIFTS.with_columns(product_type=pl.when(pl.col("price") > 10).then(pl.lit("Textiles")))

    assert set(names(ProductTypes.learn(stated))) == {"textiles", "mug", "coasters", "gift bag"}


TEXT = st.none() | st.text("ab ,-1|É", max_size=8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(TEXT, TEXT, st.none() | st.floats(-1, 100)), max_size=8))
def test_equal_category_and_title_give_an_equal_type(rows):
    schema = {"title": pl.String, "category": pl.String, "price": pl.Float64}
    repriced = [(title, category, 7.0) for title, category, _ in rows]
    codes = ProductTypes.learn(pl.DataFrame(rows + repriced, schema=schema, orient="row")).codes.tolist()

    assert codes[: len(rows)] == codes[len(rows) :]


def test_a_phrase_that_opens_many_titles_outweighs_their_last_words():
    titles = [f"JUMBO BAG {last}" for last in ("TEAL", "LIME", "PLUM", "SAGE", "APPLES", "OWL DESIGN")]
    types = ProductTypes.learn(pl.DataFrame({"title": [*titles, "PENCILS OWL DESIGN"]}))

    assert names(types) == [*["jumbo bag"] * len(titles), "pencils"]


def test_a_noun_is_one_type_whether_it_is_written_as_one_word_or_two():
    titles = ["Fox tablecloth", "Tartan table cloths", "Anchor dish cloth", "Fox table"]
    types = ProductTypes.learn(pl.DataFrame({"title": titles}))

    assert types.codes[0] == types.codes[1] != types.codes[2]
    assert types.families[0] == types.families[1] == types.families[2] != types.families[3]
    assert types.of_new(pl.DataFrame({"title": ["Daisy table cloth"]})).types[0] == types.codes[0]
