"""A kept model version, opened as an engine."""

from endcap.engine.engine import Engine
from endcap.engine.manifest import Manifest
from endcap.engine.model_format import read_version
from endcap.engine.settings import EngineSettings
from endcap.store.folder import Folder
from endcap.times import ClosedGap

_MARGIN_SECONDS = 60  # so that rounding leaves an export's last events before the gap


def load_version(folder: Folder, version: str, settings: EngineSettings) -> Engine:
    saved = read_version(folder, version)
    engine = Engine(saved.data, saved.placements, saved.fallback, settings, saved.manifest)
    if saved.manifest.lag:
        engine.shelf.gap = _closed_gap(folder, saved.manifest)
    return engine


def _closed_gap(folder: Folder, manifest: Manifest) -> ClosedGap:
    """Several gaps are taken as one, which is exact for the exports and for the events since the last gap."""
    imports = [each for each in folder.partitions.manifest().imports if each.id in manifest.imports]
    ends = [part.latest for each in imports for part in each.records if part.latest is not None]
    return ClosedGap(max(ends) + _MARGIN_SECONDS, manifest.lag) if ends else ClosedGap()
