"""From an engine and newer data to an engine that knows it, with nothing chosen, tuned or tested again."""

from time import time

from endcap import compute
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.engine.engine import Engine
from endcap.engine.modes import with_stored_lists
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError
from endcap.models.fits import updated
from endcap.models.stored import Stored
from endcap.training.search_indexes import add_indexes
from endcap.training.settings import TrainSettings

# In a smaller shop a new fit takes seconds, and one person weighs on what only a new fit forgets.
_SUBTRACTED_FROM_EVENTS = 200_000


def is_incremental(engine: Engine) -> bool:
    """Whether an update reads no history but that of the people who have changed."""
    return all(model.is_incremental for model in (*engine.models.values(), engine.fallback))


def can_subtract(engine: Engine) -> bool:
    """Whether it forgets people, or an import, by subtracting their events, and not by a new fit."""
    has_lists = any(isinstance(model, Stored) for model in engine.models.values())
    return engine.data.n_events >= _SUBTRACTED_FROM_EVENTS and is_incremental(engine) and not has_lists


def update(
    engine: Engine,
    data: Dataset,
    *,
    settings: EngineSettings | None = None,
    threads: int | None = None,
    afresh: bool = False,
) -> Engine:
    """Return a new engine that knows `data`: the shop's whole history, the new events included.

    `engine` stays as it is. `settings` replace its own. With `afresh`, each model is fitted again with its
    settings, as it is anyway once the history has lost somebody.
    """
    if not isinstance(data, Dataset):
        raise ConfigError(
            f"update takes a Dataset, not a {type(data).__name__}. Make one with endcap.read(...)."
        )
    manifest = engine.manifest
    change = DataChange(engine.data, data, afresh or manifest.base is not None)
    stored = {key: model for key, model in engine.models.items() if isinstance(model, Stored)}
    with compute.limit_threads(threads):
        models = {key: updated(model, change) for key, model in engine.models.items() if key not in stored}
        approximate = TrainSettings.parse(manifest.asked.train).approximate if manifest.asked else None
        manifest = manifest.replace(
            search=add_indexes(models.values(), data, approximate),
            updated_at=time(),
            updates=manifest.updates + 1,
            base=None,
            added_events=manifest.added_events if data.increment else 0,
        )
        fresh = Engine(data, models, engine.fallback.updated(change), settings or engine.settings, manifest)
        return with_stored_lists(fresh, {} if change.forgets else stored, change)
