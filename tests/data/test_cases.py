import numpy as np
import polars as pl

import endcap
from endcap.data.cases import cases
from endcap.data.splits import Splitter
from endcap.simulation.synthetic import SyntheticShop


def test_one_very_busy_account_does_not_make_most_of_the_cases():
    events = SyntheticShop(events=20_000).events
    till = pl.when(pl.col("user_id") < "C0250").then(pl.lit("till")).otherwise("user_id")
    data = endcap.read(events.with_columns(user_id=till))
    split = Splitter.suited_to(data).split(data)

    queries = cases(split, "home").queries

    assert 1 <= np.count_nonzero(queries.users == split.train.users.find("till")) <= 3
    assert len(queries) > 100


def test_a_signed_in_cart_has_its_customer_s_history_and_an_anonymous_one_has_none(data):
    split = Splitter.suited_to(data).split(data)
    anonymous, signed_in = cases(split, "cart"), cases(split, "cart", signed_in=True)

    assert (anonymous.queries.users == -1).all()
    assert (anonymous.queries.history.lengths == anonymous.queries.cart.lengths).all()
    assert 0 < len(signed_in) <= len(anonymous)
    assert (signed_in.queries.users == signed_in.people).all()
    assert (signed_in.queries.history.lengths > signed_in.queries.cart.lengths).all()
    for asked in (anonymous, signed_in):
        assert asked.truth.found_in(split.test.histories.take(asked.people)).all()


def test_discover_s_answers_are_new_to_the_person_and_fill_the_limit(data):
    asked = cases(Splitter.suited_to(data).split(data), "discover", limit=40)
    assert len(asked) == 40
    assert not asked.truth.found_in(asked.queries.history).any()
