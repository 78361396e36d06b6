"""Whether two variants would show shoppers the same lists."""

from datetime import UTC, datetime
from itertools import combinations
from typing import NamedTuple

from endcap.engine.engine import Engine
from endcap.errors import ConfigError
from endcap.experiments.plans import ExperimentVariant, Plan, Spec
from endcap.experiments.variants import model_for
from endcap.merchandising.settings import Diversity
from endcap.models.registry import spec_of


class _Behaviour(NamedTuple):
    """All that decides one placement's lists."""

    off: bool
    model: Spec
    diversity: Diversity
    rules: frozenset[str]


def refuse_same_sides(engine: Engine, plan: Plan) -> None:
    """Refuse a plan in which a change changes nothing. Variants that set nothing make an A/A test, which may run."""
    placements = plan.placements_in(engine.settings)
    shown = {
        name: [_behaviour(engine, variant, placement) for placement in placements]
        for name, variant in plan.variants.items()
    }
    for first, second in combinations(shown, 2):
        if shown[first] == shown[second] and (plan.variants[first].changes or plan.variants[second].changes):
            raise ConfigError(
                f"The variants {first!r} and {second!r} would show the same lists: both have the same model, "
                "variety and rules there. Choose a change that the placement does not have yet."
            )


def missing_from(engine: Engine, plan: Plan, variant: ExperimentVariant) -> list[str]:
    """Return what the plan's placements lack of a variant today: any of "model", "diversity" and "rules"."""
    missing = []
    for placement in plan.placements_in(engine.settings):
        wanted, serving = (_behaviour(engine, each, placement) for each in (variant, ExperimentVariant()))
        missing += [name for name in _Behaviour._fields if getattr(wanted, name) != getattr(serving, name)]
    return list(dict.fromkeys(missing))


def _behaviour(engine: Engine, variant: ExperimentVariant, placement: str) -> _Behaviour:
    settings, now = engine.settings, datetime.now(UTC)
    kind = settings.kind_of(placement)
    spec: Spec = spec_of(engine.pipeline(placement).model)
    if variant.model:
        trained = model_for(engine, settings.model_kind_of(placement), variant.model)
        spec = spec_of(trained) if trained else variant.model
    rules = [*(rule for rule in settings.rules if rule.name not in variant.without_rules), *variant.rules]
    in_force = frozenset(
        rule.model_dump_json(exclude={"name", "placements"})
        for rule in rules
        if rule.enabled and rule.acts_on(placement, kind) and not (rule.ends and rule.ends <= now)
    )
    return _Behaviour(variant.off, spec, variant.diversity or settings.diversity_of(placement), in_force)
