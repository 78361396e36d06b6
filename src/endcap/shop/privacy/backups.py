"""Where a shop's backups were written, so that each can be told of a later erasure."""

import json
from contextlib import suppress
from pathlib import Path

from endcap.errors import ModelError
from endcap.people.erasures import Erasures
from endcap.store.files import replace_text
from endcap.store.folder import Folder

LABEL = "backup.json"  # in a backup, in place of current.json: it cannot be served until it is restored
PLACES = "backups.json"


def _places(folder: Folder) -> list[Path]:
    file = folder.path / PLACES
    return [Path(place) for place in json.loads(file.read_bytes())] if file.exists() else []


def remember(folder: Folder, backup: Path) -> None:
    """Hold `folder.locked()`."""
    places = dict.fromkeys([*_places(folder), backup.resolve()])
    replace_text(folder.path / PLACES, json.dumps([str(place) for place in places]))


def tell_backups(folder: Folder, erased: Erasures) -> None:
    """One that has been moved, or is read-only, learns of them from the shop's own list when it is restored."""
    for backup in map(Folder, _places(folder)):
        with suppress(OSError, ModelError):
            if (backup.path / LABEL).exists():
                backup.hasher_of(erased.hasher.fingerprint)  # the place may hold another shop's by now
                Erasures.of(backup).joined(erased).save(backup)
