"""Keeps an engine's catalogue level with the store's log of changes, and adds to that log."""

from typing import TYPE_CHECKING, NamedTuple

from endcap.catalogue.changes import Change
from endcap.catalogue.snapshot import Catalogue
from endcap.engine.engine import Engine
from endcap.engine.new_products import introduce, keep_new

if TYPE_CHECKING:
    from endcap.store.catalogue_log import Appended
    from endcap.store.store import Store


class _Tried(NamedTuple):
    """A change that this process has checked, which it need not work out again when it finds it in the log."""

    body: str
    before: Catalogue
    after: Catalogue


class LiveCatalogue:
    def __init__(self, engine: Engine) -> None:
        self._shelf, self._models = engine.shelf, list(engine.models.values())
        self._snapshot = self._shelf.catalogue  # as the folder has it
        self._mark = engine.data.origin and engine.data.origin.catalogue_log
        self._position: int | None = None  # of the last change that has been applied
        self._tried: _Tried | None = None
        keep_new(self._shelf, self._models, engine.manifest.unsold_arrivals)
        introduce(self._shelf, self._models)

    def catch_up(self, store: "Store", from_start: bool = False) -> None:
        """Apply the changes that are new in the log; with `from_start`, all of them to the folder's snapshot."""
        with self._shelf.changing:
            if from_start or self._position is None:
                self._position = store.position_of(self._mark)
            start = self._snapshot.apply(self._shelf.unsaved, strict=False) if from_start else None
            self.apply(store.catalogue_log.after(self._position), start)

    def apply(self, logged: list[tuple[int, str]], start: Catalogue | None = None) -> None:
        """Apply the next entries of the log, each a position and a body."""
        shelf, tried = self._shelf, self._tried
        with shelf.changing:
            before = shelf.catalogue
            start = start or before
            if tried and tried.before is start and [body for _, body in logged] == [tried.body]:
                shelf.catalogue = tried.after
            else:
                shelf.catalogue = start.apply((Change.from_json(body) for _, body in logged), strict=False)
            if logged:
                self._position, self._tried = logged[-1][0], None
            introduce(shelf, self._models, before)

    def save(self, store: "Store", change: Change) -> tuple[Catalogue, "Appended"]:
        """Store a change whole, or refuse it whole. Returns the catalogue as it leaves it, and the log's entry."""
        body, before = change.to_json(), self._shelf.catalogue
        self._tried = tried = _Tried(body, before, before.apply([Change.from_json(body)]))
        return tried.after, store.catalogue_log.append(body, store.position_of(self._mark))
