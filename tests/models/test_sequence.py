import numpy as np
import polars as pl
import pytest

import endcap
from endcap.data.queries import Visit
from endcap.models import NextItem
from endcap.ranking.windows import TrainingConfig

PRODUCTS = 40


@pytest.fixture(scope="module")
def ring():
    """Each visit goes forward round a ring of products, so a product is as near the one before as the one after."""
    starts = np.random.default_rng(0).integers(PRODUCTS, size=3000)
    steps = (starts[:, None] + np.arange(4)) % PRODUCTS
    events = {"session_id": np.arange(3000).repeat(4).astype(str), "item_id": steps.ravel().astype(str)}
    return endcap.read(pl.DataFrame(events).with_columns(event=pl.lit("view")))


def test_it_tells_what_follows_from_what_came_before(ring):
    model = NextItem(factors=32, iterations=10).fit(ring)
    for viewed, following, preceding in ((["7", "8"], "9", "6"), (["20"], "21", "19")):
        candidates = np.array([ring.items.known([following, preceding])], np.int32)
        ((ahead, behind),) = model.score(ring.queries([Visit(viewed=viewed)]), candidates)
        assert ahead > behind + 2


def test_the_latest_product_counts_most(ring):
    model = NextItem(factors=32, iterations=10).fit(ring)
    top = model.retrieve(ring.queries([Visit(viewed=["5", "25"]), Visit(viewed=["25", "5"])]), 1)
    assert [ring.items[item] for item in top.items[:, 0]] == ["26", "6"]


def test_the_ranker_of_a_log_of_visits_retrieves_from_it(ring):
    assert TrainingConfig.suited_to(ring).sources["sequence"]["name"] == "sequence"
