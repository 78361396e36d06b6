"""Product recommendations from a shop's own order export."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `endcap --help` loads no numerical library.
_HOMES = {
    "read": "endcap.data.readers",
    "Dataset": "endcap.data.dataset",
    "Queries": "endcap.data.queries",
    "Engine": "endcap.engine.engine",
    "train": "endcap.training.train",
    "evaluate": "endcap.training.evaluate",
    "load": "endcap.shop.shop",
    "Shop": "endcap.shop.shop",
    "EndcapError": "endcap.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'endcap' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
