"""Models and settings, resolved once into a pipeline for each placement."""

from collections.abc import Mapping
from typing import Any

from endcap.data.placements import POLICIES
from endcap.engine.listings import Listing
from endcap.engine.new_arrivals import NewArrivals
from endcap.engine.pipeline import Pipeline
from endcap.engine.recently_viewed import RecentlyViewed
from endcap.engine.repurchases import Repurchases
from endcap.engine.requests import MAX_ITEMS
from endcap.engine.settings import EngineSettings
from endcap.engine.visit import VisitPrior
from endcap.errors import ConfigError
from endcap.merchandising.bound_rules import BoundRule, check_against_catalogue, condition_on
from endcap.merchandising.merchandiser import GATES, Merchandiser
from endcap.merchandising.shelf import Shelf
from endcap.models.base import Model
from endcap.models.fixed_order import FixedOrder
from endcap.models.registry import create, spec_of
from endcap.models.rhythms import rhythms_of
from endcap.models.search import Search
from endcap.models.stored import Stored
from endcap.models.together import Together

_PIPELINES: dict[str, type[Pipeline]] = {
    "rank": Listing,
    "recently_viewed": RecentlyViewed,
    "new_arrivals": NewArrivals,
}
_SPARE_DEPTH = 0.2  # of a stored list, kept back so that a few sold-out products call for no filling


class Pipelines:
    """The pipelines of one set of models under one set of settings. Each is built on first use."""

    def __init__(
        self, shelf: Shelf, models: Mapping[str, Model], fallback: FixedOrder, settings: EngineSettings
    ) -> None:
        self.shelf, self.models, self.fallback, self.settings = shelf, dict(models), fallback, settings
        self.rules = [BoundRule(rule, shelf) for rule in settings.rules]
        self._check_page_filters()
        self._built: dict[str, Pipeline] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipelines, (self.shelf, self.models, self.fallback, self.settings)

    def __getitem__(self, placement: str) -> Pipeline:
        if placement not in self._built:
            self._built[placement] = self._build(placement)
        return self._built[placement]

    def under(self, settings: EngineSettings) -> "Pipelines":
        """Return the same models under other settings."""
        return Pipelines(self.shelf, self.models, self.fallback, settings)

    def check_changes(self, before: EngineSettings) -> None:
        """Refuse any rule or pair that `before` lacks, and that cannot work with today's catalogue."""
        if self.settings.pairs != before.pairs:
            self.settings.pairs.check_against(self.shelf)
        new = [rule for rule in self.settings.rules if rule not in before.rules]
        check_against_catalogue(self.rules, new, self.shelf)

    def check_new_models(self, before: EngineSettings) -> None:
        """Refuse to give a placement a model that has not been trained for it."""
        for name, own in self.settings.placements.items():
            was = before.placements.get(name)
            if (was is None or was.model != own.model) and (problem := self.untrained_model(name)):
                raise ConfigError(
                    f"{problem} Set it in endcap.toml and run `endcap retrain`, or try it in an experiment."
                )

    def untrained_model(self, placement: str) -> str | None:
        """Say so, if the settings give a placement a model other than the one that it has."""
        own = self.settings.placements[placement]
        if own.model in (None, "auto"):
            return None
        wanted, model = spec_of(create(own.model)), self._model_of(placement) or self.fallback
        serving = model.config.model if isinstance(model, Stored) else spec_of(model)
        settings = {"name": serving["name"]} | create(serving).config.model_dump(mode="json") | serving
        if all(settings.get(key) == value for key, value in wanted.items()):
            return None
        lacking = "has not been trained" + " with these settings" * (wanted["name"] == serving["name"])
        return f"The model {wanted['name']!r} {lacking} for {placement!r}, which {serving['name']!r} serves."

    def can_serve(self, placement: str) -> bool:
        """Whether it has a model, or can do with bestsellers."""
        policy = POLICIES[self.settings.kind_of(placement)]
        return self._model_of(placement) is not None or policy.pads or policy.scored_by is not None

    def _model_of(self, placement: str) -> Model | None:
        settings, kind = self.settings, self.settings.kind_of(placement)
        keys = [settings.model_key(placement), placement, kind]
        if placement in POLICIES and kind != placement and settings.placements[placement].model is None:
            keys = [key for key in keys if key != placement]  # that model is the built-in placement's
        keys.append(settings.model_kind_of(placement))
        model = next((self.models[key] for key in keys if key in self.models), None)
        if isinstance(model, Search) and settings.synonyms:
            return model.with_synonyms(pair for each in settings.synonyms.values() for pair in each.pairs())
        return model

    def _build(self, placement: str) -> Pipeline:
        settings, kind = self.settings, self.settings.kind_of(placement)
        if not self.can_serve(placement):
            raise ConfigError(f"This engine has no model for {kind!r}. Train one with `endcap.train`.")
        policy, model = POLICIES[kind], self._model_of(placement) or self.fallback
        merchandising = settings.merchandising
        if isinstance(model, Stored):
            usable = int(model.config.depth * (1 - _SPARE_DEPTH))
            merchandising = merchandising.model_copy(
                update={"shortlist": min(merchandising.shortlist, usable)}
            )
        if policy.lists_all:  # so that a boost reaches the last product
            merchandising = merchandising.model_copy(update={"shortlist": MAX_ITEMS})
        in_force = [
            bound for bound in self.rules if bound.rule.enabled and bound.rule.acts_on(placement, kind)
        ]
        if policy.keeps_order:
            in_force = [bound for bound in in_force if bound.rule.placements or bound.action in GATES]
        rules = Merchandiser(
            policy,
            self.shelf,
            in_force,
            bestsellers=self.fallback.order,
            diversity=settings.diversity_of(placement),
            sensitive=settings.sensitive,
            settings=merchandising,
            curated=getattr(settings.pairs, kind, None),
        )
        is_precomputed = isinstance(model, Stored) and not model.config.hybrid
        takes_taste = policy.ordered_by and not (model.reads_person or isinstance(model, Stored))
        follows_visit = policy.predicts_next and not is_precomputed
        return _PIPELINES.get(kind, Pipeline)(
            placement,
            kind,
            policy,
            self.shelf,
            model=model,
            fallback=self.fallback,
            rules=rules,
            wording=settings.reasons,
            pairs=pairs if isinstance(pairs := self.models.get("together"), Together) else None,
            taste=self.models.get(policy.ordered_by or "") if takes_taste else None,
            visit=VisitPrior(self.shelf, model, self._model_of("search")) if follows_visit else None,
            repurchases=Repurchases(self.shelf, rhythms_of(self.shelf.data), policy.rest)
            if policy.rest
            else None,
        )

    def _check_page_filters(self) -> None:
        """A mistyped column must not wait for a shopper. Stock passes, since a backtest hides it."""
        for name, rows in self.settings.pages.items():
            for text in filter(None, (row.filter for row in rows)):
                try:
                    condition_on(self.shelf, text, [*self.shelf.names, "stock", "stock_days"], ())
                except ConfigError as error:
                    raise ConfigError(f"The page {name!r}: {error}") from None
