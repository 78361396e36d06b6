"""A kept model version, opened as an engine."""

from endcap.engine.engine import Engine
from endcap.engine.model_format import read_version
from endcap.engine.settings import EngineSettings
from endcap.store.folder import Folder


def load_version(folder: Folder, version: str, settings: EngineSettings) -> Engine:
    saved = read_version(folder, version)
    return Engine(saved.data, saved.placements, saved.fallback, settings, saved.manifest)
