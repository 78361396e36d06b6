"""One model version, with everything that has happened since it was trained laid over it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

from endcap.catalogue.changes import Change
from endcap.catalogue.snapshot import Catalogue
from endcap.data.dataset import Dataset
from endcap.engine.engine import Engine
from endcap.engine.loading import load_version
from endcap.engine.placements import Pipelines
from endcap.engine.requests import NOBODY, Request, Who
from endcap.engine.serving import Assignment, LiveState, Purpose
from endcap.engine.settings import EngineSettings
from endcap.engine.warmup import warm
from endcap.errors import StoreError
from endcap.experiments.bandits import Bandits
from endcap.experiments.plans import EXPERIMENT
from endcap.experiments.running import RunningExperiments
from endcap.experiments.serving import assign, lasting_variant
from endcap.experiments.variants import warm_variants
from endcap.history.events import EventChecker
from endcap.history.recorder import IsErased
from endcap.merchandising.conditions.parsing import DAYS_SINCE_MAILED
from endcap.models.base import Model
from endcap.people.attributes import ATTRIBUTE_NAME, attribute_names
from endcap.people.bursts import DROPPED
from endcap.people.people import People, is_guessable
from endcap.shop.live import stored_settings
from endcap.shop.live.catalogue import LiveCatalogue
from endcap.shop.live.enriching import enrich, keys_in
from endcap.shop.live.trends import Trends
from endcap.shop.redis import keyspace
from endcap.shop.settings import ShopSettings
from endcap.store.files import MANIFEST
from endcap.store.folder import Folder
from endcap.store.link import StoreLink
from endcap.store.records import Document

if TYPE_CHECKING:
    from endcap.store.store import Store


class Overlay(LiveState):
    """A shop folder's live state, for one version of its models."""

    def __init__(self, folder: Folder, version: str, link: StoreLink, bandits: Bandits) -> None:
        self.version, self.link, self.bandits, self._folder = version, link, bandits, folder
        self.settings = ShopSettings.of(folder.settings)
        self.file = self.settings.for_engine()
        # Rules come last, since they may read an attribute that only a live change brings.
        self.engine = load_version(folder, version, EngineSettings())
        super().__init__(self.engine.live.pipelines)
        self.trained_at = (
            self.engine.manifest.trained_at or (folder.models / version / MANIFEST).stat().st_mtime
        )
        self.stored: list[Document] = []
        self._experiments: list[Document] = []
        self.problems: stored_settings.Problems = {}
        self.people = People(self.engine.data, folder, link)
        self.catalogue = LiveCatalogue(self.engine)
        self.trends: Trends | None = None  # until the store has been reached
        self.position = self._changed = 0  # how far the log is known to go, and how far it is applied
        self._applying = RLock()
        self.catch_up()
        self._apply_settings()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens the folder for itself, so that it too obeys what is stored later."""
        return _reopened, (self._folder.path, self.link.url, self.version)

    @property
    def data(self) -> Dataset:
        return self.engine.data

    @property
    def database_url(self) -> str | None:
        return self.link.url

    @cached_property
    def checker(self) -> EventChecker:
        shelf, kinds = self.engine.shelf, self.data.settings.kind_codes()
        return EventChecker(lambda: shelf.assortment, kinds, self._folder.hasher, _usual_name)

    def catch_up(self, strict: bool = False) -> None:
        """One small query when nothing is new. Unless `strict`, a store that is down leaves things as they were."""
        link = self.link
        if not link.exists or (link.error and not strict and link.is_resting):
            return
        try:
            position, changed = link.store.head()
            if changed != self._changed or self.trends is None:
                self._apply(link.store)
            self.position, link.error = position, None
        except StoreError as error:
            link.failed(error)
            if strict:
                raise

    @cached_property
    def live_engine(self) -> Engine:
        """The engine that callers get. `engine` is its like at one moment, and knows nothing of people."""
        return self.engine.following(self)

    @property
    def is_stale(self) -> bool:
        return self.link.error is not None

    def current(self, strict: bool = False) -> Pipelines:
        self.catch_up(strict)
        return self.pipelines

    def enrich(self, requests: Sequence[Request], strict: bool = False) -> Sequence[Request]:
        enriched = list(requests)
        for at in self._with_live_state(requests) if strict else range(len(requests)):
            if requests[at].who is None:
                enriched[at] = request = requests[at].copy()
                request.who = self._fill(request, strict)
        if self._reads_mailings or any(
            request.filter and _names_mailings(request.filter) for request in requests
        ):
            self._add_mailings(enriched, strict)
        return enriched

    def assign(self, request: Request, purpose: Purpose) -> Assignment | None:
        running = self.running
        if purpose is Purpose.BATCH or not (running.comparing or running.exploring):
            return None
        if purpose is not Purpose.SHOPPER:
            return lasting_variant(running, request)
        return assign(running, self.bandits, request)

    def with_trends(self, model: Model) -> Model:
        if self.trends is None or model not in self.trends.models:
            return model
        if not self.link.is_watched:  # or a background job does it
            self.follow_trends()
        return self.trends.models[model]

    def teach_bandits(self) -> None:
        """Let the bandits learn from what has been logged."""
        if self.link.exists:
            forgotten = frozenset(self.people.tombstones.values()), frozenset(self.people.controls.opted_out)
            self.bandits.learn(self.running, self.link.store, forgotten)

    def follow_trends(self) -> None:
        if self.trends is not None and self.link.error is None:
            try:
                self.trends.follow(self.link.store, self.position)
            except StoreError as error:
                self.link.failed(error)

    @contextmanager
    def writing(self) -> Iterator[tuple["Store", IsErased]]:
        """A transaction, and a test for erased people that is right for as long as it lasts."""
        store = self.link.store
        try:
            with store.transaction() as writing:
                if writing.changed != self._changed:
                    self._follow_people(store)
                yield store, self.people.is_erased
        except StoreError as error:
            self.link.write_error = str(error)
            raise
        self.link.write_error = None

    def change_catalogue(self, change: Change) -> Catalogue:
        """Store a change, and return the catalogue after it."""
        store = self.link.store
        after, entry = self.catalogue.save(store, change)
        with self._applying:  # if it is the only news, the store need not be asked for each other kind
            if self._changed == entry.previous and store.head().changed == entry.position:
                self.catalogue.apply([(entry.position, entry.body)])
                self._changed = entry.position
        return after

    def warm(self) -> None:
        warm(self.engine)
        warm_variants(self.engine)
        self.engine.onboarding.items()
        self.people.warm()
        self.checker.checked([{}], True, ())
        self.follow_trends()
        # Requests read what has just been made of the products' columns, and seldom the columns themselves.
        self.data.catalogue.release()
        self.engine.shelf.catalogue.records.release()

    def _fill(self, request: Request, strict: bool) -> Who:
        if self.link.exists:
            who = enrich(self.people, self.data, request, strict)
            return (
                NOBODY if self.trends is None else who
            )  # if it was never reached, anybody may have been erased
        if not request.trusted and is_guessable(request.visitor):
            request.visitor = None
        return NOBODY

    def _add_mailings(self, requests: list[Request], strict: bool) -> None:
        """Look up what each customer was mailed, under any of their names, with one query for them all."""
        link, names = self.link, {}
        if not link.exists or (link.error and not strict):
            return
        try:
            for at, request in enumerate(requests):
                if request.mailed is None and (name := self.people.name(request.user)):
                    # Only someone with live state can have an alias that the index lacks.
                    names[at] = {
                        name,
                        *(self.people.names if request.who else self.people.indexed_names)(name),
                    }
            found = link.store.last_mailed(list(set().union(*names.values()))) if names else {}
        except StoreError as error:
            link.failed(error)
            if strict:
                raise
            return
        for at, own in names.items():
            requests[at] = request = requests[at].copy()
            mailings = [each for name in own for each in found.get(name, {}).items()]
            request.mailed = dict(sorted(mailings, key=lambda each: each[1]))

    def _with_live_state(self, requests: Sequence[Request]) -> list[int]:
        """Return which of many requests need enriching, with one look-up for them all."""
        if not self.position:
            return [at for at, request in enumerate(requests) if not request.trusted]
        keys = [keys_in(self.people, request) for request in requests]
        store, everybody = self.link.store, [key for own in keys for key in own]
        live = store.tail.having_events(everybody) | store.facts.having_any(everybody)
        return [
            at
            for at, own in enumerate(keys)
            if not requests[at].trusted or not live.isdisjoint(own) or self.people.is_withheld(own)
        ]

    def _apply(self, store: "Store") -> None:
        with self._applying:
            after, changed = self._changed, store.head().changed
            if changed == after and self.trends is not None:
                return
            if is_restored := changed < after:  # the database was put back to a backup
                after = 0
            self._follow_people(store)
            self.catalogue.catch_up(store, from_start=is_restored)
            edited = store.documents.kinds_changed(after)
            if edited & {*stored_settings.KINDS, EXPERIMENT, ATTRIBUTE_NAME}:
                self.data.user_attributes.awaited = attribute_names(store)
                self.stored, self._experiments = (
                    stored_settings.stored_in(store),
                    store.documents.all(EXPERIMENT),
                )
                self._apply_settings()
            if self.trends is None or DROPPED in edited:
                self.trends = Trends(self.engine.shelf, self.engine.models, self.people)
            self._changed = changed

    def _follow_people(self, store: "Store") -> None:
        if self.people.follow(store):
            keyspace.withdraw_later(self._folder)

    def _apply_settings(self) -> None:
        self.engine, self.problems = stored_settings.with_stored(self.engine, self.file, self.stored)
        self.running = RunningExperiments(self.engine, self._experiments)
        conditions = self.engine.settings.model_dump_json(include={"rules", "pages"})
        self._reads_mailings = _names_mailings(f"{conditions} {[each.body for each in self._experiments]}")
        self.pipelines = self.engine.live.pipelines


def _names_mailings(text: object) -> bool:
    """Whether conditions may read `days_since_mailed`. A false alarm costs one query."""
    return DAYS_SINCE_MAILED.attribute in str(text).lower()


@lru_cache(256)
def _usual_name(kind: str) -> str:
    from endcap.readers.values.kinds import usual_name  # a server seldom needs the readers

    return usual_name(kind)


def _reopened(path: Path, database_url: str | None, version: str) -> Overlay:
    folder = Folder(path)
    return Overlay(folder, version, StoreLink(folder, database_url), Bandits())
