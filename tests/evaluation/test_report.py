from dataclasses import replace
from html.parser import HTMLParser

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import endcap
from endcap.evaluation.report.charts import Axis, label_places

MARKUP = '<img src=x onerror="alert(1)"> & {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def found(synthetic):
    items = synthetic.items.with_columns(title=pl.col("title") + MARKUP)
    return endcap.evaluate(endcap.read(synthetic.events, items), "item-knn", sweep={"neighbors": [5, 50]})


@pytest.mark.slow
def test_the_page_loads_nothing_and_titles_stay_text(found):
    page = Page(found.to_html())
    assert page.tags.isdisjoint({"img", "script", "link", "iframe"})
    assert MARKUP in page.text
    assert "url(" not in page.text
    links = {value for name, value in page.attributes if name in ("href", "src")}
    assert links == {f"#{value}" for name, value in page.attributes if name == "id"}
    assert {"#lift", "#sweep", "#segments", "#tail", "#samples"} <= links


def test_no_customer_is_named(found, data):
    html = found.to_html()
    assert not any(name in html for name in data.users.names)


def test_a_sample_does_not_give_away_a_sensitive_purchase():
    events = pl.DataFrame({"user_id": list("uuuvvv"), "item_id": list("ABCEBD")})
    items = pl.DataFrame({"item_id": list("ABCDEFGH"), "title": ["Pregnancy test", *["Tea"] * 7]})
    events = pl.concat([events, pl.DataFrame({"user_id": "w", "item_id": list("BCDEFGH")})])
    html = endcap.evaluate(endcap.read(events, items), "popular", split="last").to_html()
    assert "(a sensitive product)" in html
    assert "Pregnancy" not in html


def test_a_ranker_shows_what_it_relies_on(found):
    name, result = next(iter(found.models.items()))
    ranker = replace(result, importances={"Price": 1, "Days since bought": 3}, source_recall={"Repeats": 0.4})
    assert "ranker" not in Page(found.to_html()).text
    words = " ".join(Page(replace(found, models={name: ranker}).to_html()).text.split())
    assert "Days since bought 75% Price 25%" in words
    assert "Repeats 40%" in words


def test_no_win_is_claimed_without_one(data):
    assert "No model is clearly better" in endcap.evaluate(data, "random").to_html()


@given(st.lists(st.integers(-(10**7), 10**7).map(lambda value: value / 10**4)), st.booleans())
def test_an_axis_spans_its_values_in_a_few_ticks(values, zero):
    axis = Axis.over([*values, float("nan"), float("inf")], zero)
    assert 2 <= len(axis.ticks) <= 6
    assert all(axis.ticks[0] <= value <= axis.ticks[-1] for value in values)


def test_names_of_points_that_coincide_are_kept_apart():
    points = [(name, (0.5, 0.5), "") for name in ("als", "ease", "svd", "nmf")]
    assert len(set(label_places(points, Axis([0, 1]), Axis([0, 1])))) == 4
