"""Serving modes. A placement that is not live has a second model, which holds the first one's answers."""

from collections.abc import Mapping
from typing import Any

from endcap.data.change import DataChange
from endcap.engine.engine import Engine
from endcap.models.registry import spec_of
from endcap.models.stored import Known, Stored


def with_stored_lists(
    engine: Engine, earlier: Mapping[str, Stored] | None = None, change: DataChange | None = None
) -> Engine:
    """The engine with lists or pools for each placement whose `mode` asks for them, and has none yet.

    After a `change`, those of the `earlier` lists that it did not touch are kept.
    """
    models, settings = dict(engine.models), engine.settings
    made: dict[tuple[Any, ...], Known] = {}
    for placement, own in settings.placements.items():
        if own.mode != "live" and (key := settings.model_key(placement)) not in models:
            pipeline = engine.pipeline(placement)
            stored = Stored(
                model=spec_of(pipeline.model),
                kind=pipeline.kind,
                hybrid=own.mode == "hybrid",
                depth=own.depth,
            )
            allowed, before = pipeline.rules.allowed_for_anyone(), (earlier or {}).get(key)
            known = before.carried(change) if change and before and before.config == stored.config else {}
            alike = pipeline.model, pipeline.kind, own.depth, allowed.tobytes()
            models[key] = stored.of(pipeline.model, engine.data, allowed, known | made.get(alike, {}))
            made[alike] = stored.personal_lists()
    if len(models) == len(engine.models):
        return engine
    return Engine(engine.data, models, engine.fallback, settings, engine.manifest, engine.shelf)
