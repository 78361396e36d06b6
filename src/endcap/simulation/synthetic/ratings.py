"""Made-up star ratings."""

import numpy as np
import polars as pl

from endcap.compute import even_blocks
from endcap.errors import ConfigError
from endcap.simulation.synthetic.people import Urns

_TRAITS = 8
_NOISE = 0.65


def synthetic_ratings(
    users: int = 300, items: int = 200, ratings: int = 12_000, seed: int = 0
) -> pl.DataFrame:
    """`user_id`, `item_id`, `event` and a `rating` from 1 to 5, for distinct pairs in random order.

    A rating is a person's bias, an item's bias, the match of their hidden traits, and noise. Activity and
    popularity have long tails.
    """
    if min(users, items, ratings) < 1 or ratings > users * items / 2:
        raise ConfigError("Ask for at least one rating, and for no more than half of users times items.")
    rng = np.random.default_rng(seed)
    urns = [
        Urns(np.zeros(count, np.int64), np.ceil(4 * rng.lognormal(0, spread, count)).astype(np.int64), 1)
        for count, spread in ((users, 0.9), (items, 1.3))
    ]
    pairs = pl.Series(dtype=pl.Int64)
    while len(pairs) < ratings:
        user, item = (
            urn.draw(np.zeros(int(1.5 * (ratings - len(pairs))) + ratings // 20 + 9, np.int8), rng)
            for urn in urns
        )
        pairs = pairs.append(pl.Series(user.astype(np.int64) * items + item)).unique(maintain_order=True)
    user, item = np.divmod(rng.permutation(pairs.head(ratings).to_numpy()), items)

    strengths = 0.45 * 0.75 ** np.arange(_TRAITS)
    tastes = (rng.normal(size=(users, _TRAITS)) * strengths).astype(np.float32)
    traits = rng.standard_normal((items, _TRAITS), np.float32)
    stars = (
        rng.normal(3.5, 0.4, users)[user] + rng.normal(0, 0.45, items)[item] + rng.normal(0, _NOISE, ratings)
    )
    for start, stop in even_blocks(ratings, 2**18):
        stars[start:stop] += np.einsum("ij,ij->i", tastes[user[start:stop]], traits[item[start:stop]])
    return pl.DataFrame(
        {"user_id": user + 1, "item_id": item + 1, "rating": stars.round().clip(1, 5)}
    ).select(pl.col("user_id", "item_id").cast(pl.String), event=pl.lit("rating"), rating="rating")
