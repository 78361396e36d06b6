"""The sources that go through the customers who resemble a request."""

from datetime import UTC, datetime
from math import log1p

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import endcap
from endcap.data.queries import Eligible, Visit
from endcap.models.fits import Fits
from endcap.ranking.customers import Peers, Regulars
from endcap.ranking.defaults import default_quotas
from endcap.ranking.store import feature_names
from endcap.ranking.tasks import RankingTask
from endcap.ranking.windows import TrainingConfig

BAKERS, COOKS, WEIGHT = 5, 6, 5


@pytest.fixture(scope="module")
def shop():
    bought = {f"baker {at}": ["flour", "yeast", "salt"] for at in range(BAKERS)}
    bought |= {f"cook {at}": ["rice", "salt"] for at in range(COOKS)}
    bought["cook 0"] += ["saffron"]
    events = pl.DataFrame({"user_id": list(bought), "item_id": list(bought.values())}).explode("item_id")
    return endcap.read(
        events.with_columns(event=pl.lit("purchase"), timestamp=datetime(2024, 1, 1, tzinfo=UTC))
    )


def shares_for(shop, *carts):
    candidates = np.tile(np.arange(shop.n_items, dtype=np.int32), (len(carts), 1))
    values = np.zeros((2, *candidates.shape), np.float32)
    Regulars().fit(shop).compute(shop.queries([Visit(cart=cart) for cart in carts]), candidates, values)
    return [dict(zip(shop.items.ids, row.tolist(), strict=True)) for row in values[0]]


def test_each_customer_counts_by_the_chance_that_the_cart_is_theirs(shop):
    baker, cook, total = 3 * WEIGHT, 2 * WEIGHT, (3 * BAKERS + 2 * COOKS) * WEIGHT

    def evidence(activity, buyers):
        return log1p(WEIGHT / (activity + 20) * 2 * total / (buyers * WEIGHT + 0.5))

    bakers = BAKERS * baker * np.exp(evidence(baker, BAKERS) + evidence(baker, BAKERS + COOKS))
    cooks = COOKS * cook * np.exp(evidence(cook, BAKERS + COOKS))
    (shares,) = shares_for(shop, ["flour", "salt"])
    expected = np.array([bakers * WEIGHT / (baker + 20), cooks * WEIGHT / (cook + 20)]) / (bakers + cooks)
    assert_allclose([shares["yeast"], shares["rice"]], expected, rtol=1e-4)


def test_a_product_of_few_buyers_neither_finds_them_nor_is_offered(shop):
    of_saffron, of_rice, of_nothing = shares_for(shop, ["saffron"], ["rice"], [])
    assert not any(of_saffron.values())
    assert not any(of_nothing.values())
    assert {item for item, share in of_rice.items() if share} == {"rice", "salt"}


def test_it_retrieves_their_usual_products_and_saves_nothing_of_them(shop):
    source, queries = Regulars().fit(shop), shop.queries([Visit(cart=["flour"])])
    (found,) = source.candidates(queries, 3, Eligible(shop.offered, queries.cart))
    assert {shop.items[item] for item in found if item >= 0} == {"yeast", "salt"}
    assert not source.state


def test_peers_count_by_the_cube_of_their_likeness(shop):
    rare, common = (BAKERS + 1) ** -0.5, (BAKERS + COOKS + 1) ** -0.5
    candidates = shop.items.encode(["yeast", "rice", "saffron"])[None]
    values = np.zeros((2, *candidates.shape), np.float32)
    Peers(method="share").fit(shop).compute(shop.queries([Visit(viewed=["flour"])]), candidates, values)
    of_one = (rare / (2 * rare + common) ** 0.5) ** 3 * 3**-0.25
    assert_allclose(values[:, 0], [[BAKERS * of_one, 0, 0], [of_one, 0, 0]], rtol=1e-4)


def test_only_an_anonymous_cart_reads_it(data):
    store = TrainingConfig.suited_to(data).feature_store(Fits(data))
    tasks = [RankingTask("cart"), RankingTask("cart", signed_in=True), RankingTask("home")]
    quotas = [default_quotas(store, task, task.reads_visit(data)) for task in tasks]
    names = [feature_names(store, cart_alone=task.is_cart_alone) for task in tasks]
    assert ["regulars" in each for each in quotas] == [True, False, False]
    assert ["loyalty: outlook" in each for each in names] == [False, True, True]
    assert ["regulars: share" in each for each in names] == [True, False, False]


@pytest.mark.parametrize(("source", "field"), [(Regulars(), "cart"), (Peers(method="share"), "viewed")])
def test_products_that_single_out_one_customer_do_not_give_away_their_others(source, field):
    clues, others = [f"clue {at}" for at in range(6)], range(4)
    bought = {"neighbour": [*clues, "secret"]}
    bought |= {f"{clue} {at}": [clue, "bread"] for clue in clues for at in others}
    bought |= {f"stranger {at}": ["secret"] for at in others}
    events = pl.DataFrame({"user_id": list(bought), "item_id": list(bought.values())}).explode("item_id")
    shop = endcap.read(
        events.with_columns(event=pl.lit("purchase"), timestamp=datetime(2024, 1, 1, tzinfo=UTC))
    )
    candidates, values = shop.items.encode(["secret", "bread"])[None], np.zeros((2, 1, 2), np.float32)

    source.fit(shop).compute(shop.queries([Visit(**{field: clues})]), candidates, values)

    (secret, bread), (closest_secret, closest_bread) = values[:, 0]
    assert 0 < secret < bread / 4
    assert closest_secret <= closest_bread
