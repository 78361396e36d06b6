"""From a dataset to an engine."""

from typing import Any

from endcap import compute, progress
from endcap.data.cases import cases
from endcap.data.dataset import Dataset
from endcap.data.holdout import Holdout, default_split
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.metrics.intervals import estimate
from endcap.models.popular import Popular
from endcap.models.registry import ModelSpec, create, spec_of
from endcap.training.backtest import ndcg_of
from endcap.training.settings import TrainSettings

_DEFAULTS = {
    "home": "item-knn",
    "discover": "item-knn",
    "cart": "cooccurrence",
    "similar": "content",
    "buy_again": "buy-again",
    "trending": "trending",
    "search": "search",
}


def train(
    data: Dataset, model: ModelSpec = "auto", *, settings: EngineSettings | None = None, **options: Any
) -> Engine:
    """Fit a model for every placement. `options` are the fields of `TrainSettings`."""
    how = TrainSettings.parse(options, "train")
    specs: dict[str, ModelSpec] = dict(_DEFAULTS)
    if create("content").obstacle(data):
        specs["similar"] = "item-knn"
    if model != "auto":
        specs |= dict.fromkeys(("home", "discover", "cart", "similar"), model)

    def fit(part: Dataset) -> Engine:
        fitted = {
            id(spec): create(spec).fit(part) for spec in {id(spec): spec for spec in specs.values()}.values()
        }
        return Engine(
            part, {name: fitted[id(spec)] for name, spec in specs.items()}, Popular().fit(part), settings
        )

    with compute.limit_threads(how.threads):
        engine = fit(data)
        rows = []
        if how.backtest and data.n_events:
            progress.report("Backtesting")
            split = default_split(data)
            past = fit(split.train)
            plain = Engine(split.train, {}, past.fallback)
            for name in ("home", "discover", "cart", "similar"):
                if len(asked := cases(split, name, limit=5000)) > 1:
                    rows.append(
                        {
                            "placement": name,
                            "who": None,
                            "model": engine.models[name].name,
                            "cases": len(asked),
                            "metric": "ndcg@10",
                            "score": list(estimate(ndcg_of(past, name, asked))),
                            "baselines": {"bestsellers": list(estimate(ndcg_of(plain, name, asked)))},
                        }
                    )
    engine.summary = {"held_out": Holdout.fitting(data).describe(), "backtest": rows, "notes": []}
    asked = how.model_dump(mode="json", exclude_unset=True, exclude={"threads", "backtest"})
    engine.summary["asked"] = {
        "model": model if isinstance(model, str) else spec_of(create(model)),
        "train": asked,
    }
    return engine
