"""One file a model, behind one contract and one registry."""

from typing import Any

from endcap.models.base import Evidence, Model, Why
from endcap.models.registry import all_models, create

__all__ = ["Evidence", "Model", "Why", "all_models", "create"]


def __getattr__(name: str) -> Any:
    if name[0].isupper():
        for model in all_models().values():
            if model.__name__ == name:
                return model
    raise AttributeError(f"module 'endcap.models' has no attribute {name!r}")
