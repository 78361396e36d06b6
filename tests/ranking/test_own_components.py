"""A data scientist's own source and feature block are backtested, saved and served."""

import numpy as np
import polars as pl
import pytest

import endcap
from endcap.data.change import DataChange
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, ModelError
from endcap.models import Model
from endcap.ranking import FeatureBlock, Ranker

pytestmark = pytest.mark.slow

PRODUCTS = 1500


def numbers_of(data):
    return {"numbers": np.array([int(name[1:]) for name in data.items.names])}


def is_partner(numbers, queries, candidates):
    """The planted rule, which no count can find: each pair of products occurs about once."""
    history = queries.history
    latest = np.append(history.items, 0)[history.offsets[1:] - 1]
    return numbers[candidates] == ((numbers[latest] + history.lengths * 101) % PRODUCTS)[:, None]


class Partner(Model, name="test-partner"):
    listed = False

    def _fit(self, data):
        return numbers_of(data)

    def score(self, queries, candidates):
        return np.where(is_partner(self.state["numbers"], queries, candidates), 1, -np.inf)


class Parity(FeatureBlock, name="test-parity"):
    names = ("parity: is even",)

    def _fit(self, data):
        return {"even": np.arange(data.n_items) % 2 == 0}

    def compute(self, queries, candidates, out):
        out[0] = self.state["even"][candidates]


class IsPartner(FeatureBlock, name="test-is-partner"):
    names = ("partner: is the next",)

    def _fit(self, data):
        return numbers_of(data)

    def compute(self, queries, candidates, out):
        out[0] = is_partner(self.state["numbers"], queries, candidates)


class Broken(FeatureBlock, name="test-broken"):
    names = ("fine", "broken")

    def compute(self, queries, candidates, out):
        out[1] = np.nan


@pytest.fixture(scope="module")
def planted():
    walks = (np.arange(PRODUCTS)[:, None] + 101 * np.arange(6).cumsum()) % PRODUCTS
    starts = np.random.default_rng(0).integers(100, size=(PRODUCTS, 1))
    events = pl.DataFrame(
        {
            "user_id": np.arange(PRODUCTS).repeat(6).astype(str),
            "item_id": [f"P{item:04}" for item in walks.ravel()],
            "timestamp": pl.Series((starts + 15 * np.arange(6)).ravel() + 19_000, dtype=pl.Int32).cast(
                pl.Date
            ),
        }
    )
    return endcap.read(events, retire_after_days=0)


def test_own_components_are_learned_saved_updated_and_served(planted, tmp_path):
    engine = endcap.train(
        planted,
        "popular",
        settings=EngineSettings.parse({"placements": {"home": {"model": {"name": "ranker", "trees": 20}}}}),
        sources=[Partner],
        features=[IsPartner, Parity()],
        backtest=False,
    )
    model = engine.models["home"]
    assert model.source_recall()["test-partner source"] > 0.8
    assert "partner" in next(iter(model.feature_importances()))
    assert sum(model.importances().values()) == pytest.approx(1)

    engine.save(tmp_path / "shop")
    loaded, queries = endcap.load(tmp_path / "shop"), planted.queries_for(np.array([7], np.int32))
    expected = f"P{(int(planted.users[7]) + 101 * 21) % PRODUCTS:04}"
    assert loaded.recommend(planted.users[7]).item_ids[0] == expected
    assert loaded.models["home"].store.parts["test-parity block"].state["even"][:2].tolist() == [True, False]
    updated = loaded.models["home"].updated(DataChange(loaded.data, planted))
    assert planted.items[updated.retrieve(queries, 1).items[0, 0]] == expected


def test_a_feature_that_is_not_finite_is_named(data):
    with pytest.raises(ModelError, match=r"'test-broken' gave NaN or infinity for the feature 'broken'"):
        Ranker(features=[Broken]).fit(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["als"]}, "subclass of endcap.ranking.FeatureBlock"),
        ({"sources": [Parity]}, "under `features`"),
        ({"features": [Parity, Parity]}, "twice"),
    ],
)
def test_a_misplaced_component_is_refused(data, options, message):
    with pytest.raises(ConfigError, match=message):
        Ranker(**options).fit(data)
