"""The single models that a placement may get, and what a shop gets before a backtest can tell them apart."""

from endcap.data.dataset import Dataset
from endcap.metrics.intervals import difference
from endcap.models.registry import ModelSpec, create
from endcap.ranking.windows import Recipe
from endcap.training.trial import Trial

FEWEST_CASES = 50
_FEW_SHOPPERS = 50
_SMALL_SHOP = 200_000  # events; here blends and whole-history models are cheap enough to try


def plain_models(data: Dataset) -> dict[str, ModelSpec]:
    """Sound with any amount of data: what sales can say, and the catalogue where they are silent."""
    described = create("content").obstacle(data) is None

    def backed(name: str, weight: float) -> ModelSpec:
        if not described:
            return name
        return (
            {"name": "weighted", "models": [name, "content"], "weight": weight}
            if data.n_events
            else "content"
        )

    personal = backed("item-knn", 0.7)
    return {
        "home": personal,
        "discover": personal,
        "buy_again": "buy-again",
        "similar": backed("item-knn", 0.3),
        "cart": backed("cooccurrence", 0.8),
        "trending": "trending",
        "search": "search",
    }


def phase_of(data: Dataset) -> tuple[str, str | None]:
    """The shop's phase, and what to tell its owner about an early one."""
    if not data.n_events:
        return (
            "content",
            "Phase 1 of 3, editorial and content: with no events yet, lists rest on the catalogue and your rules.",
        )
    if (data.interests().lengths > 1).sum() < _FEW_SHOPPERS:
        return "popularity", (
            f"Phase 2 of 3, popularity: until {_FEW_SHOPPERS} shoppers have chosen more than one product, "
            "lists rest mostly on bestsellers and the catalogue."
        )
    return "collaborative", None


def _rivals(kind: str, recipe: Recipe) -> list[ModelSpec]:
    data = recipe.data
    if kind == "buy_again":
        return []
    about_products = kind in ("cart", "similar")
    rivals: list[ModelSpec] = [
        spec for spec in recipe.sources.values() if about_products or spec.get("by") != "order"
    ]
    if kind == "similar" and create("content").obstacle(data) is None:
        rivals.append("content")
    if kind == "home" and data.repeat_rate > 0.05:
        rivals.append("buy-again")
        if data.n_events < _SMALL_SHOP:
            rivals.append(
                {"name": "weighted", "models": ["buy-again", recipe.sources["forecast"]], "weight": 0.5}
            )
    return rivals


def best_single(kind: str, recipe: Recipe, trial: Trial) -> ModelSpec:
    """Bestsellers ignore the shopper, so they are chosen only where they are plainly better."""
    plain = plain_models(recipe.data)[kind]
    if len(trial.cases(kind)) < FEWEST_CASES:
        return plain
    rivals = _rivals(kind, recipe)
    if recipe.data.n_events < _SMALL_SHOP or kind in ("similar", "buy_again"):
        rivals.insert(0, plain)
    marked = [(trial.marks(kind, trial.fits(spec)), spec) for spec in rivals]
    marks, best = max(marked, key=lambda pair: pair[0].mean())
    if (
        kind in ("home", "discover", "cart")
        and difference(trial.marks(kind, trial.fits("popular")), marks).low > 0
    ):
        return "popular"
    return best
