"""Rules, placements, synonyms and pairs: the read-only ones of endcap.toml, joined by those in the store."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings, PlacementSettings
from endcap.errors import ConfigError, ConflictError, NotFoundError, did_you_mean
from endcap.merchandising.pairs import CuratedPairs
from endcap.merchandising.rules import Rule
from endcap.merchandising.synonyms import Synonym
from endcap.options import Options
from endcap.store.records import Document

if TYPE_CHECKING:
    from endcap.shop.live.overlay import Overlay
    from endcap.store.store import Store

RULE, PLACEMENT, SYNONYM, PAIRS = "rule", "placement", "synonym", "table"
PAIRS_NAME = "pairs"  # the one table
KINDS = (PLACEMENT, RULE, SYNONYM, PAIRS)  # in this order, since a rule may name a placement
Problems = dict[tuple[str, str], str]  # by kind and name

_MAX_NAME_LENGTH = 100


class StoredSetting(NamedTuple):
    name: str
    body: dict[str, Any]
    source: str  # "file" or "store"
    version: int | None = None
    problem: str | None = None  # why it is not in force, as when a newer catalogue lacks what it reads

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


def stored_in(store: "Store") -> list[Document]:
    return [document for kind in KINDS for document in store.documents.all(kind)]


def with_stored(engine: Engine, file: EngineSettings, stored: list[Document]) -> tuple[Engine, Problems]:
    """Return the engine under the file's settings and the stored ones, skipping any that is now invalid."""

    def under(documents: list[Document]) -> Engine:
        settings = merged(file, documents)
        return Engine(engine.data, engine.models, engine.fallback, settings, engine.manifest, engine.shelf)

    try:
        return under(stored), {}
    except ConfigError:
        result, problems = under([]), {}
    working: list[Document] = []
    for document in stored:
        try:
            result = under([*working, document])
            working.append(document)
        except ConfigError as error:
            problems[document.kind, document.name] = str(error)
    return result, problems


def merged(file: EngineSettings, stored: list[Document]) -> EngineSettings:
    if not stored:
        return file
    named = {kind: dict(_in_file(file, kind)) for kind in KINDS}
    for document in stored:
        _refuse_if_in(file, document.kind, document.name)
        named[document.kind][document.name] = _parsed(document.kind, document.name, document.body)
    kept = {name: getattr(file, name) for name in file.model_fields_set}
    settings = EngineSettings.parse(
        kept
        | {"rules": tuple(named[RULE].values()), "placements": named[PLACEMENT], "synonyms": named[SYNONYM]}
        | named[PAIRS]
    )
    for name in settings.placements:
        settings.kind_of(name)
    return settings


def _parsed(kind: str, name: str, body: Mapping[str, Any]) -> Options:
    if kind == RULE:
        return Rule.parse({**body, "name": name})
    kinds: dict[str, Any] = {PLACEMENT: PlacementSettings, SYNONYM: Synonym, PAIRS: CuratedPairs}
    return kinds[kind].parse(body, f"the {kind} {name!r}")


def _in_file(file: EngineSettings, kind: str) -> Mapping[str, Options]:
    if kind == RULE:
        return {rule.name: rule for rule in file.rules}
    if kind == PAIRS:
        return {PAIRS_NAME: file.pairs} if file.pairs.together or file.pairs.similar else {}
    return file.placements if kind == PLACEMENT else file.synonyms


def _refuse_if_in(file: EngineSettings, kind: str, name: str) -> None:
    if name in _in_file(file, kind):
        raise ConflictError(
            f"The {kind} {name!r} is set in endcap.toml. Change it there, or use another name."
        )


def _plain(options: Options) -> dict[str, Any]:
    return options.model_dump(mode="json", exclude_unset=True)


def _setting(saved: Document) -> StoredSetting | None:
    return None if saved.body is None else StoredSetting(saved.name, saved.body, "store", saved.version)


class StoredSettings:
    """A shop's rules, placements or synonyms, each with a name and a history of versions.

    A change is checked against the other settings and the catalogue before it is saved.
    """

    def __init__(self, kind: str, current: Callable[[], "Overlay"]) -> None:
        self._kind, self._current = kind, current

    def get(self, name: str) -> StoredSetting:
        """Return the setting of this name, or raise `NotFoundError`."""
        entries = {entry.name: entry for entry in self.list()}
        if name not in entries:
            raise NotFoundError(f"There is no {self._kind} {name!r}.{did_you_mean(name, entries)}")
        return entries[name]

    def save(
        self,
        name: str,
        body: Mapping[str, Any],
        author: str | None = None,
        version: int | None = None,
        *,
        model_follows: bool = False,
    ) -> StoredSetting:
        """Add it, or replace the one of that name.

        Args:
            version: The one that was read (0 for none), so that somebody else's later change is not overwritten.
            model_follows: Accept a placement whose model is not trained, since the caller will see to that.
        """
        plain = _plain(_parsed(self._kind, name, body))
        with self._changing(name, needs_models=not model_follows) as store:
            saved = store.documents.put(self._kind, name, plain, author=author, version=version)
        return StoredSetting(name, plain, "store", saved.version)

    def delete(self, name: str, author: str | None = None, version: int | None = None) -> None:
        """Remove it. Its history stays, and `version` guards a later change as in `save`."""
        with self._changing(name) as store:
            store.documents.delete(self._kind, name, author=author, version=version)

    def undo(self, name: str, author: str | None = None, version: int | None = None) -> StoredSetting | None:
        """Go one change further back each time. Returns None if it did not exist then."""
        with self._changing(name) as store:
            return _setting(store.documents.undo(self._kind, name, author=author, version=version))

    def restore(
        self, name: str, to: int, author: str | None = None, version: int | None = None
    ) -> StoredSetting | None:
        """Save version `to` of its history again, as a new version. Returns None if that one is a deletion."""
        with self._changing(name) as store:
            return _setting(store.documents.restore(self._kind, name, to, author=author, version=version))

    def history(self, name: str | None = None) -> list[Document]:
        """Return the saved versions of one setting, or of all, newest first."""
        if name is not None and not name.isprintable():
            return []
        return self._current().link.store.documents.history(self._kind, name)

    @contextmanager
    def _changing(self, name: str, needs_models: bool = False) -> Iterator["Store"]:
        if not name.isprintable() or name != name.strip() or not 0 < len(name) <= _MAX_NAME_LENGTH:
            raise ConfigError(
                f"A {self._kind}'s name is 1 to {_MAX_NAME_LENGTH} printable characters, unpadded."
            )
        overlay = self._current()
        store, changed = overlay.link.store, (self._kind, name)
        with store.transaction():
            if changed not in overlay.problems:
                _refuse_if_in(overlay.file, *changed)
            before, problems = with_stored(overlay.engine, overlay.file, stored_in(store))
            yield store
            aside = problems.keys() - {changed}
            after = [each for each in stored_in(store) if (each.kind, each.name) not in aside]
            pipelines = before.live.pipelines.under(merged(overlay.file, after))
            pipelines.check_changes(before.settings)
            if needs_models:
                pipelines.check_new_models(before.settings)

    def list(self) -> list[StoredSetting]:
        """Return all of them: those in endcap.toml, then those in the store."""
        overlay, kind = self._current(), self._kind
        return [
            *(
                StoredSetting(name, _plain(each), "file")
                for name, each in _in_file(overlay.file, kind).items()
            ),
            *(
                StoredSetting(
                    each.name, each.body, "store", each.version, overlay.problems.get((kind, each.name))
                )
                for each in overlay.stored
                if each.kind == kind
            ),
        ]
