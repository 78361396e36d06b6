"""Models by name."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from endcap.errors import ConfigError, did_you_mean
from endcap.models.base import MODELS, Model
from endcap.models.custom import import_custom_models

ModelSpec = str | Model | type[Model] | Mapping[str, Any]

_RANKER = "endcap.ranking.ranker"  # built on this layer, so it is imported by name, as a plug-in would be


def all_models() -> dict[str, type[Model]]:
    """The models that users can name: the built-in ones, and those of `ENDCAP_MODELS`."""
    import_module(_RANKER)
    import_custom_models()
    return {name: model for name, model in sorted(MODELS.items()) if model.listed}


def model_class(name: str) -> type[Model]:
    """The class of the model called `name`."""
    if name not in MODELS:
        all_models()
    if name not in MODELS:
        raise ConfigError(
            f"There is no model {name!r}.{did_you_mean(name, MODELS)} `endcap models` lists them. "
            "For a class of your own, import it first, or name its file in the variable ENDCAP_MODELS."
        )
    return MODELS[name]


def create(spec: ModelSpec) -> Model:
    """An unfitted model from a name, a table such as {"name": "als", "factors": 64}, a class or another model."""
    if isinstance(spec, Model):
        return spec.unfitted()
    if isinstance(spec, str):
        return model_class(spec)()
    if isinstance(spec, type) and issubclass(spec, Model):
        return spec()
    if not isinstance(spec, Mapping):
        raise ConfigError(
            f"A {type(spec).__name__} is not a model. Give a name that `endcap models` lists, or a subclass of "
            "`endcap.models.Model`."
        )
    options = dict(spec)
    if "name" not in options:
        raise ConfigError('A model\'s table needs a name, as in {name = "als", factors = 64}.')
    return model_class(options.pop("name"))(**options)


def spec_of(model: Model) -> dict[str, Any]:
    """The plain data that `create` turns back into an unfitted copy."""
    return {"name": model.name, **model.config.model_dump(mode="json", exclude_unset=True)}
