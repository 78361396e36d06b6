"""A shop's settings: what endcap.toml holds, and what `--model` and `--set` change."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat

from endcap.data.events import DataSettings
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, did_you_mean
from endcap.models.base import Model
from endcap.models.registry import ModelSpec, create, model_class, spec_of
from endcap.options import Options
from endcap.people.sources import BrowserSettings
from endcap.readers.options import ReadOptions
from endcap.store.settings_file import Changes, apply_changes, read_settings, with_nulls
from endcap.training.settings import TrainSettings

AUTO = "auto"
Share = Annotated[float, Field(ge=0, le=1)]


class RetrainSettings(Options):
    min_events_share: Share = 0.5  # of the serving model's events; with fewer, a new one is held back
    min_available_share: Share = 0.5  # likewise, of its products on sale
    tolerance: Share = 0.05  # how much worse a backtest may be, even beyond chance
    keep_models: Annotated[int, Field(ge=2, le=100)] = 3
    keep_log_days: NonNegativeFloat = 90.0  # of impressions and served lists
    keep_undo_days: NonNegativeFloat = 30.0  # for which an import can be undone


class ShopSettings(EngineSettings):
    """The engine's own sections (placements, rules and so on) stand at the top level, beside these."""

    model: str | dict[str, Any] = AUTO
    read: ReadOptions = ReadOptions()
    data: DataSettings = DataSettings()
    train: TrainSettings = TrainSettings()
    retrain: RetrainSettings = RetrainSettings()
    browsers: BrowserSettings = BrowserSettings()

    @classmethod
    def of(cls, file: Path, changes: Changes | None = None) -> "ShopSettings":
        """The file's settings, if there is one, under `changes`."""
        values = read_settings(file)
        if not changes:
            return cls.parse(with_nulls(values, cls), str(file))
        apply_changes(values, deepcopy(changes))
        return cls.parse(with_nulls(values, cls))

    def for_engine(self) -> EngineSettings:
        return EngineSettings(
            **{name: getattr(self, name) for name in self.model_fields_set & set(EngineSettings.model_fields)}
        )

    def chosen_model(self) -> ModelSpec:
        """Checked here, so that a mistake shows before any file is read."""
        spec = _as_table(self.model)
        if spec == {"name": AUTO}:
            return AUTO
        return create(with_nulls(spec, model_class(spec["name"]).Config) if "name" in spec else spec)


def changes_for(stored: ShopSettings, model: ModelSpec | None, assignments: Mapping[str, Any]) -> Changes:
    """A key is dotted from the top of the file, or bare: the model's option, else the one setting so named."""
    before = _as_table(stored.model)
    if "model" in assignments:
        assignments = dict(assignments)
        model = assignments.pop("model")
    spec = dict(before) if model is None or model == before.get("name") else _as_table(model)
    name = spec.get("name", AUTO)
    options = [] if name == AUTO else list(model_class(name).Config.model_fields)
    changes: dict[tuple[str, ...], Any] = {}
    for key, value in assignments.items():
        path = tuple(key.split("."))
        if path[0] in ("model", name) and len(path) > 1 and name != AUTO:
            apply_changes(spec, {path[1:]: value})
        elif path[0] in options:
            apply_changes(spec, {path: value})
        else:
            path = _setting_path(path, name, options)
            changes[path] = _id_list(value) if path == ("data", "keep_items") else value
    if spec != before:
        changes["model",] = name if list(spec) == ["name"] else spec
    return changes


def _setting_path(path: tuple[str, ...], model: str, options: list[str]) -> tuple[str, ...]:
    if path[0] in ShopSettings.model_fields and path[0] != "model":
        return path
    settings = {name: name.split(".") for name in ShopSettings.setting_names()}
    found = [name for name, parts in settings.items() if parts[-1] == path[0] != "model"]
    if len(found) == 1:
        return (*settings[found[0]], *path[1:])
    key = ".".join(path)
    if found:
        raise ConfigError(f"The setting {key!r} could be {' or '.join(found)}. Give its full name.")
    hint = did_you_mean(key, [*options, *(parts[-1] for parts in settings.values())])
    if model == AUTO:
        hint = f" A model's option needs --model.{hint or ' The settings are: ' + ', '.join(settings) + '.'}"
    else:
        hint = hint or f" The options of {model} are: {', '.join(options) or 'none'}."
    raise ConfigError(f"There is no setting {key!r}.{hint}")


def _id_list(ids: Any) -> list[str]:
    """One id, several parted by commas, or a list. An id may have been taken for a number."""
    return [str(each).strip() for each in (ids if isinstance(ids, list | tuple) else str(ids).split(","))]


def _as_table(model: Any) -> dict[str, Any]:
    if isinstance(model, Model):
        return spec_of(model)
    return deepcopy(dict(model)) if isinstance(model, Mapping) else {"name": str(model)}
