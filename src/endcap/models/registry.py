"""Models by name."""

import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from endcap.errors import ConfigError, did_you_mean
from endcap.models.base import MODELS, Model

ModelSpec = str | Model | Mapping[str, Any]


def all_models() -> dict[str, type[Model]]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"endcap.models.{module.name}")
    import_module(
        "endcap.ranking.ranker"
    )  # built on this layer, so it is found by name, as a plug-in would be
    return {name: model for name, model in sorted(MODELS.items()) if model.listed}


def model_class(name: str) -> type[Model]:
    if name not in MODELS and name.replace("-", "_").isidentifier():
        with suppress(ModuleNotFoundError):
            import_module(f"endcap.models.{name.replace('-', '_')}")
    if name not in MODELS:
        all_models()
    if name not in MODELS:
        raise ConfigError(
            f"There is no model {name!r}.{did_you_mean(name, MODELS)} `endcap models` lists them."
        )
    return MODELS[name]


def create(spec: ModelSpec) -> Model:
    """An unfitted model from a name, a table such as {"name": "als", "factors": 64}, or another model."""
    if isinstance(spec, Model):
        return spec.unfitted()
    if isinstance(spec, str):
        return model_class(spec)()
    options = dict(spec)
    if "name" not in options:
        raise ConfigError('A model\'s table needs a name, as in {name = "als", factors = 64}.')
    return model_class(options.pop("name"))(**options)


def spec_of(model: Model) -> dict[str, Any]:
    """The plain data that `create` turns back into an unfitted copy."""
    return {"name": model.name, **model.config.model_dump(mode="json", exclude_unset=True)}
