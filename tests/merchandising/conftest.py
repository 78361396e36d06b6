import numpy as np
import polars as pl
import pytest

from endcap.data.build import build_dataset
from endcap.data.tables import Tables
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.models.fixed_order import FixedOrder
from endcap.models.popularity import Popular
from endcap.models.registry import create

MODELS = {
    "home": "item-knn",
    "discover": "item-knn",
    "cart": "cooccurrence",
    "similar": "content",
    "together": "together",
    "buy_again": "buy-again",
    "trending": "trending",
    "search": "search",
}


class InCatalogueOrder(FixedOrder):
    name = "in-order"

    def _fit(self, data):
        return {"scores": 0.97 ** np.arange(data.n_items, dtype=np.float32)}

    def explain(self, queries, candidates):
        return Popular.explain(self.fallback, queries, candidates)


def _ordered(size=None, bought=None, users=None, settings=None, **columns):
    size = size or len(next(iter(columns.values())))
    items = pl.DataFrame({"item_id": [str(at) for at in range(size)], **columns}, strict=False)
    # Everything is bought twice, so that a purchase does not bar a product from `home`.
    rows = [(user, str(item)) for user, own in (bought or {"someone": [0]}).items() for item in own * 2]
    data = build_dataset(Tables(pl.DataFrame(rows, ["user_id", "item_id"], orient="row"), items, users))
    model = InCatalogueOrder().fit(data)
    model.fallback = Popular().fit(data)
    settings = EngineSettings.parse({"diversity": {"dial": 0, "price_spread": False}} | (settings or {}))
    return Engine(
        data, dict.fromkeys(("home", "discover", "similar", "cart"), model), model.fallback, settings
    )


@pytest.fixture(scope="session")
def ordered():
    """Makes an engine whose model ranks the products "0", "1", "2" ... in that order, with no diversity."""
    return _ordered


@pytest.fixture(scope="session")
def plain(data):
    """Quick models on the synthetic shop. Shared: do not update its shelf."""
    fitted = {name: create(name).fit(data) for name in set(MODELS.values())}
    return Engine(data, {placement: fitted[name] for placement, name in MODELS.items()}, Popular().fit(data))
