"""Product recommendations from a shop's own order export."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from endcap.compute import on_cluster
    from endcap.data.dataset import Dataset
    from endcap.data.queries import Queries
    from endcap.engine.engine import Engine
    from endcap.errors import ClusterError, ConfigError, DataError, EndcapError, ModelError, StoreError
    from endcap.evaluation.evaluate import evaluate
    from endcap.evaluation.fairness.audit import audit
    from endcap.evaluation.preview import preview
    from endcap.readers import read
    from endcap.shop.shop import Shop, load
    from endcap.training.train import train
    from endcap.training.update import update

__all__ = [
    "ClusterError",
    "ConfigError",
    "DataError",
    "Dataset",
    "EndcapError",
    "Engine",
    "ModelError",
    "Queries",
    "Shop",
    "StoreError",
    "audit",
    "evaluate",
    "load",
    "on_cluster",
    "preview",
    "read",
    "train",
    "update",
]

# Imported on first use, so that `endcap --help` loads no numerical library.
_HOMES = {
    "on_cluster": "endcap.compute",
    "read": "endcap.readers",
    "Dataset": "endcap.data.dataset",
    "Queries": "endcap.data.queries",
    "Engine": "endcap.engine.engine",
    "train": "endcap.training.train",
    "update": "endcap.training.update",
    "evaluate": "endcap.evaluation.evaluate",
    "audit": "endcap.evaluation.fairness.audit",
    "preview": "endcap.evaluation.preview",
    "load": "endcap.shop.shop",
    "Shop": "endcap.shop.shop",
    "EndcapError": "endcap.errors",
    "ClusterError": "endcap.errors",
    "ConfigError": "endcap.errors",
    "DataError": "endcap.errors",
    "ModelError": "endcap.errors",
    "StoreError": "endcap.errors",
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> Any:
        if name == "models":
            return import_module("endcap.models")
        if name == "__version__":
            return import_module("importlib.metadata").version("endcap")
        if name not in _HOMES:
            raise AttributeError(f"module 'endcap' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "models"]
