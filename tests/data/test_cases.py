import numpy as np
import polars as pl

import endcap
from endcap.data.cases import cases
from endcap.data.holdout import default_split
from endcap.simulation.synthetic import SyntheticShop


def test_one_very_busy_account_does_not_make_most_of_the_cases():
    events = SyntheticShop(events=20_000).events
    till = pl.when(pl.col("user_id") < "C0250").then(pl.lit("till")).otherwise("user_id")
    split = default_split(endcap.read(events.with_columns(user_id=till)))

    queries = cases(split, "home").queries

    assert 1 <= np.count_nonzero(queries.users == split.train.users.find("till")) <= 3
    assert len(queries) > 100
