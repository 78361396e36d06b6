"""Fails if the ranker gets clearly worse. Seeds move its scores by about 1%, and the bounds leave it 7%."""

import numpy as np
import pytest

import endcap
from endcap.data.splits import by_time
from endcap.simulation.synthetic import SyntheticShop
from endcap.training.backtest import Backtest

pytestmark = pytest.mark.slow

SINGLE_MODELS = ("popular", "buy-again", "item-knn", "cooccurrence", "forecast")


@pytest.fixture(scope="module")
def backtest():
    data = SyntheticShop(products=300, customers=1500, events=30_000).dataset()
    return Backtest(data, by_time(data, 28))


@pytest.mark.parametrize(
    ("placement", "least_ndcg", "least_lead"), [("home", 0.46, 1.25), ("discover", 0.16, 1.18)]
)
def test_the_ranker_keeps_its_score_and_its_lead(backtest, placement, least_ndcg, least_lead):
    ranker = backtest.score(placement, backtest.fits({"name": "ranker", "kind": placement})).mean()
    best_single = max(backtest.score(placement, backtest.fits(name)).mean() for name in SINGLE_MODELS)
    assert ranker > least_ndcg
    assert ranker > least_lead * best_single


def test_with_enough_views_the_ranker_follows_a_visit_better_than_the_prior():
    data = SyntheticShop(products=300, customers=1500, events=60_000).dataset()
    backtest = Backtest(data, by_time(data, 14))
    ranker, cases = backtest.fits({"name": "ranker"}), backtest.cases("home")
    viewed, known = cases.queries.viewed.lengths, cases.queries.history.lengths
    cases = cases.take(np.flatnonzero((viewed > 0) & (known > viewed)))

    assert ranker.follows_visit
    learned = backtest.score("home", ranker, cases).mean()
    ranker.follows_visit = False
    assert learned > backtest.score("home", ranker, cases).mean()


def test_a_log_of_visits_without_dates_gets_a_ranker_that_reads_their_order():
    views = SyntheticShop(products=300, customers=1500, events=50_000).events.filter(event="view")
    data = endcap.read(views.select("session_id", "item_id", "event"))
    engine = endcap.train(data, placements=["home"], budget=0)

    assert engine.models["home"].source_recall()["sequence"] > 0.3
    assert [row.verdict for row in engine.manifest.backtest] == ["better"]
