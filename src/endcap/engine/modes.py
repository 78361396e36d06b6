"""Serving modes. A placement that is not live has a second model, which holds the first one's answers."""

from endcap.engine.engine import Engine
from endcap.models.registry import spec_of
from endcap.models.stored import Stored


def with_stored_lists(engine: Engine) -> Engine:
    """The engine with lists or pools for each placement whose `mode` asks for them, and has none yet."""
    models, settings = dict(engine.models), engine.settings
    for placement, own in settings.placements.items():
        if own.mode != "live" and (key := settings.model_key(placement)) not in models:
            pipeline = engine.pipeline(placement)
            stored = Stored(
                model=spec_of(pipeline.model),
                kind=pipeline.kind,
                hybrid=own.mode == "hybrid",
                depth=own.depth,
            )
            models[key] = stored.of(pipeline.model, engine.data, pipeline.rules.allowed_for_anyone())
    if len(models) == len(engine.models):
        return engine
    return Engine(engine.data, models, engine.fallback, settings, engine.summary, engine.shelf)
