"""A variant as an engine. It shares the shop's data and shelf, and every model that it does not replace."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import orjson

from endcap.engine.engine import Engine
from endcap.engine.settings import PlacementSettings
from endcap.engine.warmup import warm
from endcap.errors import RETRAIN, ConfigError, ModelError, did_you_mean
from endcap.experiments.plans import AUTO, ExperimentVariant, Plan, Spec
from endcap.models.base import Model
from endcap.models.registry import spec_of

_MARK = ":trial-"


def model_key(kind: str, spec: Spec) -> str:
    """Where an engine keeps a model that only an experiment uses."""
    return f"{kind}{_MARK}{sha256(orjson.dumps(spec, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]}"


def model_for(engine: Engine, kind: str, spec: Spec) -> Model | None:
    """None if it has yet to be trained."""
    if (own := engine.models.get(model_key(kind, spec))) or not (serving := engine.models.get(kind)):
        return own
    if spec != AUTO:
        return serving if spec_of(serving) == spec else None
    is_chosen = engine.settings.placements.get(kind, PlacementSettings()).model in (None, AUTO)
    return serving if is_chosen and engine.manifest.is_automatic else None


def untrained(engine: Engine, plans: Iterable[Plan]) -> dict[str, tuple[str, Spec]]:
    """The kind of placement and the settings of each model that is missing, by its key."""
    wanted = [
        (engine.settings.model_kind_of(placement), variant.model)
        for plan in plans
        for placement in plan.placements_in(engine.settings)
        for variant in plan.variants.values()
        if variant.model
    ]
    return {model_key(*each): each for each in wanted if model_for(engine, *each) is None}


def variant_engine(engine: Engine, variant: ExperimentVariant, placements: list[str]) -> Engine:
    settings, models = engine.settings, dict(engine.models)
    if not variant.changes - {"off"}:
        return engine
    names = [rule.name for rule in settings.rules]
    if unknown := [name for name in variant.without_rules if name not in names]:
        raise ConfigError(f"There is no rule {unknown[0]!r} to leave out.{did_you_mean(unknown[0], names)}")
    own = dict(settings.placements)
    for placement in placements:
        changes: dict[str, Any] = {"diversity": variant.diversity} if variant.diversity else {}
        if variant.model:
            if (model := model_for(engine, settings.model_kind_of(placement), variant.model)) is None:
                raise ModelError("The model that is serving was saved without a variant's.", RETRAIN)
            models[placement], changes["mode"] = model, "live"
        own[placement] = own.get(placement, PlacementSettings()).model_copy(update=changes)
    rules = (*(rule for rule in settings.rules if rule.name not in variant.without_rules), *variant.rules)
    changed = Engine(engine.data, models, engine.fallback, settings, engine.manifest, engine.shelf)
    return changed.with_settings(placements=own, rules=rules)


def with_weights(plan: Plan, engine: Engine) -> Plan:
    """Each `weight` folded into a model: the variant's own hybrid, the placement's, or else the default one."""
    variants = dict(plan.variants)
    for name, variant in plan.variants.items():
        if variant.weight is None:
            continue
        serving = spec_of(engine.pipeline(plan.placements_in(engine.settings)[0]).model)
        spec = variant.model or (serving if serving["name"] == "weighted" else {"name": "weighted"})
        if isinstance(spec, str) or spec["name"] != "weighted":
            raise ConfigError(f"The variant {name!r} has a weight, which only the model 'weighted' takes.")
        model = {key: value for key, value in spec.items() if key != "weights"} | {"weight": variant.weight}
        variants[name] = ExperimentVariant.parse(
            variant.model_dump(exclude_unset=True, exclude={"weight"}) | {"model": model}
        )
    return plan.model_copy(update={"variants": variants} if variants else {})


def warm_variants(engine: Engine) -> None:
    """Each model that only experiments use, so that the first shopper in a variant waits for no compiler."""
    for key, model in engine.models.items():
        if _MARK in key:
            warm(Engine(engine.data, {key.partition(":")[0]: model}, engine.fallback, shelf=engine.shelf))
