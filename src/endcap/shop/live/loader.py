"""The model that a shop serves: loaded from the folder, and swapped for a newer one between requests."""

from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any

from endcap.errors import EndcapError, Problem, StoreError
from endcap.experiments.bandits import Bandits
from endcap.shop.live.overlay import Overlay
from endcap.store.files import MANIFEST
from endcap.store.folder import Folder
from endcap.store.link import StoreLink


class Loader:
    def __init__(self, folder: Folder, link: StoreLink) -> None:
        self._folder, self._link, self._swapping = folder, link, Lock()
        self._loaded = self._tried = self._on_disk()
        self.overlay = Overlay(folder, self._loaded[0], link, Bandits())
        self.error: str | None = None  # why a newer model, or newer settings, are not in use
        self.on_swap: Callable[[], object] | None = None

    def current(self, strict: bool = False) -> Overlay:
        """Caught up with the store. Unless `strict`, a store that is down leaves things as they were."""
        overlay = self.overlay
        overlay.catch_up(strict)
        return overlay

    def connected(self) -> Overlay:
        """Strictly caught up. Makes the store, if there is none yet."""
        self._link.open()
        return self.current(strict=True)

    def refresh(self) -> bool:
        with self._swapping:
            try:
                self._tried = found = self._on_disk()
                if is_new := found != self._loaded:
                    overlay = Overlay(self._folder, found[0], self._link, self.overlay.bandits)
                    overlay.catch_up(strict=True)  # or it would serve with older stock than this one has
                    if self._link.is_watched:
                        overlay.warm()
                    self.overlay, self._loaded = overlay, found
            except StoreError:
                self._tried = self._loaded
                raise
            except Exception as error:
                self.error = Problem.of(*error.args) if isinstance(error, EndcapError) else repr(error)
                raise
            self.error = None
        if is_new and self.on_swap:
            self.on_swap()
        return is_new

    def refresh_if_changed(self) -> None:
        """A damaged model is tried once, not every second."""
        with suppress(EndcapError):
            if self._link.error or self._on_disk() == self._tried:
                return
        self.refresh()

    def _on_disk(self) -> tuple[Any, ...]:
        """The version in use, and what shows that erasure rewrote it or that the settings were edited."""
        current, stamps = self._folder.current(), []
        version = current.model
        for path in (self._folder.models / version / MANIFEST, self._folder.settings):
            with suppress(FileNotFoundError):
                stamps.append((path.name, (stat := path.stat()).st_ino, stat.st_mtime_ns, stat.st_size))
        return version, current.index, *stamps
