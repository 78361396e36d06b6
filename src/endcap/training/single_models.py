"""The single models that a placement may get, and what a shop gets before a backtest can tell them apart."""

from endcap.arrays import Array
from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES
from endcap.engine.manifest import Phase
from endcap.models.registry import ModelSpec, create
from endcap.ranking.windows import TrainingConfig
from endcap.training.backtest import Backtest
from endcap.training.scorecard import baselines_of, verdict_on

FEWEST_CASES = 50  # for a backtest to choose between models
_FEWEST_SHOPPERS = 50  # who chose two products, for collaborative filtering to have a say
_SMALL_SHOP_EVENTS = 200_000  # under it, blends and whole-history models are cheap enough to try
_FREQUENT_REPEATS = 0.05  # of purchases; above it, what a person bought before may be their best list

PHASE_NOTES: dict[Phase, str] = {
    "content": "Phase 1 of 3, editorial and content: with no events yet, lists rest on the catalogue and your rules.",
    "popularity": (
        f"Phase 2 of 3, popularity: until {_FEWEST_SHOPPERS} shoppers have chosen more than one product, "
        "lists rest mostly on bestsellers and the catalogue."
    ),
}


def phase_of(data: Dataset) -> Phase:
    """Return what the shop's lists can rest on so far."""
    if not data.n_events:
        return "content"
    return "popularity" if (data.interests().lengths > 1).sum() < _FEWEST_SHOPPERS else "collaborative"


# Views show what shoppers compare, so they count for more than orders, which mostly show what goes together.
_SIMILAR_BY_VIEWS = {
    "name": "similar",
    "behaviour": "transitions",
    "sales": 1.0,
    "wording": 3.0,
    "shoppers": 2.0,
}
# The type's bestsellers, as the baseline has them. Where those run out it goes on to related products, not to any.
_SIMILAR_BY_SALES = {"name": "similar", "price": 0.0, "wording": 0.0, "shoppers": 0.0}


def default_models(data: Dataset) -> dict[str, ModelSpec]:
    """Return models that are sound with any amount of data: sales, and the catalogue where they are silent."""
    has_content = create("content").obstacle(data) is None

    def with_content(name: str, weight: float) -> ModelSpec:
        if not has_content:
            return name
        if not data.n_events:
            return "content"
        return {"name": "weighted", "models": [name, "content"], "weight": weight}

    similar = _SIMILAR_BY_VIEWS if data.has_views else {"name": "similar"}
    personal = with_content("item-knn", weight=0.7)
    return {
        "home": personal,
        "discover": personal,
        "buy_again": "buy-again",
        "similar": similar if has_content else "item-knn",
        "together": "together",
        "cart": with_content("cooccurrence", weight=0.8),
        "trending": "trending",
        "search": "search",
    }


def best_single_model(kind: str, config: TrainingConfig, backtest: Backtest, tested_later: bool) -> ModelSpec:
    """Return the model that scores best. A baseline is plainer than the others, so it has to win clearly.

    A lone contender that will be `tested_later` against its baselines is not fitted here as well.
    """
    contenders = _contenders(kind, config)
    if len(contenders) == 1 and tested_later:
        return contenders[0]
    scored = [(backtest.score(kind, backtest.fits(spec)), spec) for spec in contenders]
    scores, best = max(scored, key=lambda pair: pair[0].mean())
    return winning_baseline(kind, scores, backtest) or best


def winning_baseline(kind: str, scores: Array, backtest: Backtest) -> ModelSpec | None:
    """Return the best of the placement's baselines, if it beats these scores of its cases beyond chance.

    For `similar` that is its own model, ordered by sales alone, unless the baseline beats that too.
    """
    specs = baselines_of(kind, backtest.train).values()
    scored = [(backtest.score(kind, backtest.fits(spec)), spec) for spec in specs]
    theirs, best = max(scored, key=lambda pair: pair[0].mean())
    people = backtest.cases(kind).people
    if verdict_on(scores, theirs, people) != "worse":
        return None
    if kind == "similar" and create("similar").obstacle(backtest.train) is None:
        by_sales = backtest.score(kind, backtest.fits(_SIMILAR_BY_SALES))
        if verdict_on(by_sales, theirs, people) != "worse":
            return _SIMILAR_BY_SALES
    return best


def _contenders(kind: str, config: TrainingConfig) -> list[ModelSpec]:
    data = config.data
    default, is_small = default_models(data)[kind], data.n_events < _SMALL_SHOP_EVENTS
    policy = POLICIES[kind]
    if policy.only_bought:
        return [default]
    if kind == "similar" and create("similar").obstacle(data) is None:
        return [default]  # any other would gain its hits by leaving the product's type
    specs: list[ModelSpec] = [default] if is_small or kind == "similar" else []
    specs += [
        spec for spec in config.sources.values() if policy.is_about_products or spec.get("by") != "order"
    ]
    if kind == "home" and data.repeat_rate > _FREQUENT_REPEATS:
        specs.append("buy-again")
        if is_small:
            blend = ["buy-again", config.sources["forecast"]]
            specs.append({"name": "weighted", "models": blend, "weight": 0.5})
    return specs
