"""What the store knows of the person behind a request: who they are, what they did, what they asked for."""

from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from endcap.arrays import Indices
from endcap.data.dataset import Dataset
from endcap.data.queries import Event
from endcap.data.recent import as_request_events
from endcap.engine.requests import NOBODY, Request, Who
from endcap.errors import StoreError
from endcap.history.events import MAX_ID_LENGTH
from endcap.ids import id_text
from endcap.store.email_hashes import HASH_PREFIX
from endcap.store.folder import Folder
from endcap.store.link import StoreLink
from endcap.store.records import (
    ALIAS_OF,
    ALSO_CALLED,
    BRAND,
    CATEGORY,
    ITEM,
    OPTED_OUT,
    SIGNED_IN,
    USER,
    VARIANT,
    VISITOR,
    Fact,
    RecentEvent,
    Standing,
    Tombstone,
    Trail,
)

_UNGUESSABLE_LENGTH = 16
_FACTS_KEPT = 20_000  # people whose controls are remembered, for when the store is down
_HANDED_OVER = int(Standing.HANDED_OVER)


def is_guessable(visitor: object) -> bool:
    """A short id, or an e-mail address. It opens to a browser only what browsers sent."""
    name = id_text(visitor)
    return len(name) < _UNGUESSABLE_LENGTH or "@" in name or HASH_PREFIX in name


@dataclass
class Controls:
    """A shopper's own say."""

    opted_out: bool = False
    items: list[str] = field(default_factory=list)  # dismissed, like the other two
    brands: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)

    @staticmethod
    def of(facts: Iterable[Fact]) -> "Controls":
        said: dict[str, dict[str, None]] = {ITEM: {}, BRAND: {}, CATEGORY: {}, OPTED_OUT: {}}
        for kind, value, _ in facts:
            if kind in said:
                said[kind][value] = None
        return Controls(bool(said[OPTED_OUT]), list(said[ITEM]), list(said[BRAND]), list(said[CATEGORY]))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Shopper(NamedTuple):
    names: list[str]  # of the customer, the one that was asked for first
    row: int  # in the model's histories, or -1 if there is none that may be used
    deeds: list[RecentEvent]  # that the row lacks
    facts: list[Fact]
    is_erased: bool  # and has not come back


class Shoppers:
    """One model's view. Nobody's events stay in memory: a look-up in the store's index is as quick."""

    def __init__(self, data: Dataset, folder: Folder, link: StoreLink) -> None:
        self._data, self._folder, self._link = data, folder, link
        self.trained_to = 0  # the position in the log
        self.tombstones: dict[str, Tombstone] = {}
        self.opted_out: set[str] = set()  # whole, so that it holds while the store is down
        self._last_facts: OrderedDict[str, Any] = OrderedDict()

    def name(self, given: object) -> str | None:
        """An id as the store holds it. One that it could not hold is nobody's."""
        if given is None or not (text := id_text(given)) or len(text) > MAX_ID_LENGTH:
            return None
        if not text.isprintable() and ("\0" in text or text != text.encode(errors="replace").decode()):
            return None
        return self._folder.hasher.text(text) if "@" in text else text

    def fill(self, request: Request, strict: bool = False) -> Who:
        """Add the live state to a request."""
        user, visitor = self.name(request.user), self.name(request.visitor)
        if user is None and visitor is None:
            return NOBODY
        names, row, deeds, facts, is_erased = self.find(user, visitor, request.trusted, strict)
        if row >= 0:
            request.user = self._data.users[row] if user and len(names) > 1 else request.user
        elif self._data.person(request) >= 0:
            request.user = request.visitor = None
        events = as_request_events(deeds) if deeds else []
        variants = [fact for fact in facts if fact.kind == VARIANT] if facts else ()
        if len(facts) > len(variants):
            controls = Controls.of(facts)
            events[:0] = [Event(item, "dismiss", basket="dismissed") for item in controls.items]
            request.opted_out |= controls.opted_out
            request.dismissed_brands = _joined(request.dismissed_brands, controls.brands)
            request.dismissed_categories = _joined(request.dismissed_categories, controls.categories)
        if events:
            request.events = [*events, *request.events]
        return NOBODY if is_erased or request.opted_out else Who(user, visitor, variants)

    def find(
        self, user: str | None, visitor: str | None, trusted: bool = True, strict: bool = False
    ) -> Shopper:
        """Unless `strict`, a store that is down gives what is remembered."""
        names: list[str] = []
        deeds: list[RecentEvent] = []
        facts: list[Fact] = []
        row, erased_at = -1, 0
        if user is not None:
            row, names = self._data.users.find(user), [user]
            erased_at = self._erased_at("user", user) if self.tombstones else 0
            since = self.trained_to if row >= 0 and erased_at <= self.trained_to else 0
            row = self._gather(names, row, since, deeds, facts, strict)
            if self.tombstones and len(names) > 1:
                erased_at = max(self._erased_at("user", name) for name in names)
            if erased_at > self.trained_to:
                row = -1
            elif row >= 0 and since < self.trained_to:
                deeds = [deed for deed in deeds if deed.known > self.trained_to]
        if visitor is not None:
            gone = self._erased_at("visitor", visitor) if self.tombstones else 0
            is_open = trusted or not is_guessable(visitor)
            own = self._data.visitors.find(visitor) if user is None and is_open else -1
            own = -1 if gone > self.trained_to else own
            trail = self._trail(VISITOR + visitor, self.trained_to if own >= 0 else 0, strict)
            if own >= 0 and any(fact.kind == SIGNED_IN for fact in trail.facts):
                # What the model knows of this browser has since become a customer's.
                own, trail = -1, self._trail(VISITOR + visitor, 0, strict)
            if user is None:
                row = own + len(self._data.users) if own >= 0 else -1
            erased_at = max(erased_at, gone)
            deeds += trail.events if is_open else [deed for deed in trail.events if not deed.trusted]
            facts += [
                fact
                for fact in trail.facts
                if user is None or fact.standing != _HANDED_OVER or fact.kind in (OPTED_OUT, VARIANT)
            ]
        deeds.sort()
        return Shopper(names, row, deeds, facts, bool(erased_at) and row < 0 and not deeds)

    def keys_of(self, request: Request) -> list[str]:
        """Where to start looking for this person in the store."""
        user, visitor = self.name(request.user), self.name(request.visitor)
        names = [user, *self._names_in_model(self._data.users.find(user))] if user else []
        return [USER + name for name in names] + ([VISITOR + visitor] if visitor else [])

    def is_erased(self, user: str | None, visitor: str | None, moment: float) -> bool:
        """Whether what this person did at that moment has been erased."""
        if not self.tombstones:
            return False
        kind, name = ("user", user) if user else ("visitor", visitor)
        tombstone = self.tombstones.get(self._link.store.digest(kind, name)) if name else None
        return tombstone is not None and moment <= tombstone.time

    def has_tombstone(self, keys: list[str]) -> bool:
        return bool(self.tombstones) and any(
            self._erased_at("user" if key.startswith(USER) else "visitor", key[len(USER) :]) for key in keys
        )

    def warm(self) -> None:
        self._names_in_model(0 if len(self._data.users) else -1)

    def _gather(
        self,
        names: list[str],
        row: int,
        since: int,
        deeds: list[RecentEvent],
        facts: list[Fact],
        strict: bool,
    ) -> int:
        """Follow a customer's names to each other, collecting what is filed under them. Returns their row."""
        names += [name for name in self._names_in_model(row) if name != names[0]]
        sure = len(names)
        for at, name in enumerate(waiting := names.copy()):
            trail = self._trail(USER + name, since, strict)
            if trail.facts:
                owners = [fact.value for fact in trail.facts if fact.kind == ALIAS_OF]
                if len(owners) > 1 and at >= sure:  # an address that two accounts share names neither
                    names.remove(name)
                    continue
                more = [fact.value for fact in trail.facts if fact.kind == ALSO_CALLED]
                if len(owners) == 1:
                    row = row if row >= 0 else self._data.users.find(owners[0])
                    more += [owners[0], *self._names_in_model(row)]
                more = [each for each in dict.fromkeys(more) if each not in waiting]
                waiting += more
                names += more
                facts += trail.facts
            deeds += trail.events
        return row if row >= 0 or len(names) == 1 else max(map(self._data.users.find, names))

    def _trail(self, key: str, since: int, strict: bool) -> Trail:
        link = self._link
        if strict or link.error is None:
            try:
                trail = link.store.persons.trail(key, since)
            except StoreError as error:
                link.failed(error)
                if strict:
                    raise
            else:
                if trail.facts or key in self._last_facts:
                    self._remember(key, trail)
                return trail
        remembered = [fact for fact in self._last_facts.get(key, ()) if fact.kind != OPTED_OUT]
        # Whether a browser has signed in is not known, so the model's history of it is not used.
        assumed = [Fact(SIGNED_IN, "")] * key.startswith(VISITOR) + [Fact(OPTED_OUT, "")] * (
            key in self.opted_out
        )
        return Trail((), remembered + assumed)

    def _remember(self, key: str, trail: Trail) -> None:
        self._last_facts.pop(key, None)
        self._last_facts[key] = trail.facts[:100]
        if len(self._last_facts) > _FACTS_KEPT:
            with suppress(KeyError):
                self._last_facts.popitem(last=False)

    def _erased_at(self, kind: str, name: str) -> int:
        tombstone = self.tombstones.get(self._link.store.digest(kind, name))
        return tombstone.position if tombstone else 0

    def _names_in_model(self, row: int) -> list[str]:
        if row < 0:
            return []
        if not self._data.users.aliases:
            return [self._data.users[row]]
        starts, aliases = self._aliases
        return [self._data.users[row], *aliases[starts[row] : starts[row + 1]]]

    @cached_property
    def _aliases(self) -> tuple[Indices, list[str]]:
        """By row."""
        users = self._data.users
        rows = np.fromiter(users.aliases.values(), np.int32, len(users.aliases))
        order, names = np.argsort(rows), list(users.aliases)
        starts = np.searchsorted(rows[order], np.arange(len(users) + 1)).astype(np.int32)
        return starts, [names[at] for at in order.tolist()]


def _joined(asked: Any, stored: list[str]) -> Any:
    return [*([asked] if isinstance(asked, str) else asked or ()), *stored] if stored else asked
