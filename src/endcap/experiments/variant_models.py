"""Training the models that only experiments use. They are saved with a version, and erased from like any other."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from endcap import compute
from endcap.data.dataset import Dataset
from endcap.engine.engine import Engine
from endcap.engine.loading import load_version
from endcap.engine.manifest import Manifest
from endcap.engine.model_format import add_version
from endcap.engine.modes import with_stored_lists
from endcap.engine.settings import EngineSettings, PlacementSettings
from endcap.errors import ConfigError, ModelError
from endcap.experiments.plans import AUTO, EXPERIMENT, Experiment, Plan, Spec
from endcap.experiments.variants import model_for, model_key, untrained, warm_variants
from endcap.merchandising.controls import without_people
from endcap.models.base import Model
from endcap.store.folder import Folder
from endcap.training.settings import TrainSettings

if TYPE_CHECKING:
    from endcap.store.store import Store


def open_experiments(store: "Store") -> list[Experiment]:
    stored = store.documents.all(EXPERIMENT)
    return [Experiment.parse(each.body) for each in stored if each.body["state"] in ("waiting", "running")]


def starts_of_tests(store: "Store") -> list[float]:
    """Of those that need their whole log. A bandit can do without its oldest part."""
    tests = [each for each in open_experiments(store) if each.plan.kind in ("ab", "interleaving")]
    return [each.started for each in tests if each.stages]


def with_variant_models(engine: Engine, plans: Iterable[Plan], settings: TrainSettings) -> Engine:
    """For a retraining. A variant that no longer fits the shop pauses its experiment, and holds up nothing else."""
    models = dict(engine.models)
    for plan in plans:
        try:
            for key, (kind, spec) in untrained(engine, [plan]).items():
                models[key] = models.get(key) or _fitted(engine.data, kind, spec, settings)
        except (ConfigError, ModelError):
            continue
    warm_variants(engine := _with_models(engine, models))
    return engine


def train_variants(
    folder: Folder, store: "Store", serving: EngineSettings, plan: Plan, settings: TrainSettings, keep: int
) -> None:
    """Switch to a version that is the present one and the plan's models."""

    def extended(engine: Engine) -> Engine:
        data, missing = _usable(engine, store), untrained(engine, [plan])
        added = {key: _fitted(data, *each, settings) for key, each in missing.items()}
        return _with_models(engine, engine.models | added)

    with compute.limit_threads(settings.threads):
        _save_with(folder, serving, extended, keep)


def put_in_place(
    folder: Folder,
    store: "Store",
    serving: EngineSettings,
    experiment: Experiment,
    spec: Spec,
    settings: TrainSettings,
    keep: int,
) -> None:
    """Switch to a version in which a variant's model is its placements' own.

    A retraining drops the models of a stopped experiment, so it is fitted again if need be.
    """

    def replaced(engine: Engine) -> Engine:
        models, promoted = dict(engine.models), {}
        for placement in experiment.plan.placements_in(serving):
            kind = serving.model_kind_of(placement)
            model = model_for(engine, kind, spec) or models.get(model_key(kind, spec))
            if model is None:
                model = models[model_key(kind, spec)] = _fitted(_usable(engine, store), kind, spec, settings)
            if model is not models.get(placement):
                models.pop(serving.model_key(placement), None)  # its stored lists are the loser's
                models[placement], promoted[placement] = model, experiment.name
        return _with_models(engine, models, engine.manifest.with_promoted(promoted))

    with compute.limit_threads(settings.threads):
        _save_with(folder, serving, replaced, keep)


def _usable(engine: Engine, store: "Store") -> Dataset:
    """Return the engine's data, less the people who have opted out since it was trained."""
    return without_people(engine.data, *gone) if any(gone := store.opted_out()) else engine.data


def _save_with(
    folder: Folder, serving: EngineSettings, change: Callable[[Engine], Engine], keep: int
) -> None:
    with folder.training():
        # Rules may read what only the live catalogue has, and no model needs them.
        engine = load_version(folder, folder.current().model, EngineSettings(placements=serving.placements))
        if (changed := change(engine)).models != engine.models:
            add_version(folder, with_stored_lists(changed), keep=keep)


def _with_models(engine: Engine, models: dict[str, Model], manifest: Manifest | None = None) -> Engine:
    manifest = manifest or engine.manifest
    return Engine(engine.data, models, engine.fallback, engine.settings, manifest, engine.shelf)


def _fitted(data: Dataset, kind: str, spec: Spec, settings: TrainSettings) -> Model:
    from endcap.training.train import train

    options = settings.model_dump(exclude_unset=True)
    options.update(backtest=False, placements=(kind,))
    if spec == AUTO:
        return train(data, AUTO, **options).models[kind]
    own = EngineSettings(placements={kind: PlacementSettings(model=spec)})
    return train(data, "popular", settings=own, **options).models[kind]
