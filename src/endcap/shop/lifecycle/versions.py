"""The kept models."""

from contextlib import suppress
from os import PathLike
from typing import Any

from endcap.errors import ModelError
from endcap.store.files import MANIFEST, read_versioned
from endcap.store.folder import Folder


def listing(path: str | PathLike[str]) -> list[dict[str, Any]]:
    """Newest first. `trained_at` is in seconds since 1970, and None where the manifest cannot be read.

    `updated_at` is that of its last update, if it has had any, and `is_automatic` whether the service made that.
    """
    folder = Folder(path)
    found, current = [], folder.current()
    for version in reversed(folder.versions()):
        row = {"version": version, "serving": version == current.model}
        row |= {"trained_at": None, "updated_at": None, "is_automatic": False}
        row |= {"models": {}, "backtest": [], "promoted": {}}
        with suppress(OSError, ValueError, LookupError, ModelError):
            manifest = read_versioned(folder.models / version / MANIFEST)
            summary, names = manifest["summary"], [each["spec"]["name"] for each in manifest["models"]]
            row["models"] = {placement: names[at] for placement, at in manifest["placements"].items()}
            row |= {"trained_at": summary["trained_at"], "backtest": summary.get("backtest", [])}
            row |= {"updated_at": summary.get("updated_at"), "is_automatic": bool(summary.get("follows"))}
            row["promoted"] = summary.get("promoted", {})
        found.append(row)
    return found
