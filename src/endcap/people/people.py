"""What a serving shop knows of people: their names, attributes and controls, and who has been erased."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from endcap.data.dataset import Dataset
from endcap.data.identities import AliasIndex, Names, names_of
from endcap.errors import StoreError
from endcap.ids import MAX_ID_LENGTH, id_text
from endcap.people.held_controls import HeldControls
from endcap.people.ledger import Ledger, LedgerFile, names_in
from endcap.store.email_hashes import HASH_PREFIX
from endcap.store.folder import Folder
from endcap.store.link import StoreLink
from endcap.store.records import (
    ALIAS_OF,
    ALSO_CALLED,
    CONTROLS,
    OPTED_OUT,
    ORDER_KINDS,
    SIGNED_IN,
    USER,
    VARIANT,
    VISITOR,
    Fact,
    RecentEvent,
    Standing,
    Tombstone,
)

if TYPE_CHECKING:
    from endcap.store.store import Store

FactsOf = Callable[[str], Sequence[Fact]]  # by a person's key

_UNGUESSABLE_LENGTH = 16
_HANDED_OVER = int(Standing.HANDED_OVER)
_OPT_OUT = Fact(OPTED_OUT, "")


def is_guessable(visitor: object) -> bool:
    """Whether a visitor id is short, or an e-mail address. Such a one opens to a browser only what browsers sent."""
    name = id_text(visitor)
    return len(name) < _UNGUESSABLE_LENGTH or "@" in name or HASH_PREFIX in name


class Shopper(NamedTuple):
    """The person behind a request."""

    names: list[str]  # of the customer, their own id first
    row: int  # in the history index, or -1 if there is none that may be used
    events: list[RecentEvent]  # that the row lacks
    facts: list[Fact]
    is_erased: bool  # and has not come back


class _ReadOnce(dict[str, Sequence[Fact]]):
    """One request's facts, by key. `functools.cache` takes longer to set up than the store does to answer."""

    def __init__(self, read: FactsOf) -> None:
        self._read = read

    def __missing__(self, key: str) -> Sequence[Fact]:
        found = self[key] = self._read(key)
        return found


class People:
    """One worker's view, over one history index. A person's key is USER or VISITOR and their id.

    Controls and erasures are in memory, so that they hold while the store is down. Nobody's events are, since a
    look-up in the store is as quick.
    """

    def __init__(self, data: Dataset, folder: Folder, link: StoreLink) -> None:
        self._data, self._folder, self._link = data, folder, link
        self._aliases, self._ledger_file = AliasIndex(data.users), LedgerFile(folder)
        self.ledger = self._ledger_file.read()
        self.controls = HeldControls(folder)
        self.tombstones: dict[str, Tombstone] = {}  # by digest
        self.indexed_to = 0  # the position in the log up to which the index holds people's events
        self._applied: int | None = None  # the store's `changed`, once it has been reached
        self._following = Lock()

    def follow(self, store: "Store") -> bool:
        """Take up the latest controls and erasures. Return whether the ledger had to be told of an opt-out."""
        with self._following:
            changed = store.head().changed
            if changed == self._applied:
                return False
            is_whole = self._applied is None or changed < self._applied  # as after the database's own restore
            after = 0 if is_whole else self._applied or 0
            erased, stated = store.tombstones(after), store.facts.of_kind(*CONTROLS, after=after)
            self.ledger = self._ledger_file.read()
            self.tombstones.update(erased)
            self.controls.apply(erased, stated, is_whole)
            self.indexed_to = store.position_of(self._data.origin and self._data.origin.log)
            self._applied = changed
            # An opt-out that a sign-in passed on, or that endcap 0.2 took, is in the store alone so far.
            opted_out = [fact.person for fact in stated if fact.kind == OPTED_OUT and fact.standing]
            if unlisted := [key for key in opted_out if self.ledger.choice_of(key) is None]:
                with suppress(OSError):  # a replica may have the folder read-only, and another will do it
                    self.ledger = Ledger.update(self._folder, lambda own: own.noting(names_in(unlisted)))
            return bool(unlisted)

    def name(self, given: object) -> str | None:
        """Return an id as the store holds it. One that it could not hold is nobody's."""
        if given is None or not (text := id_text(given)) or len(text) > MAX_ID_LENGTH:
            return None
        if not text.isprintable() and ("\0" in text or text != text.encode(errors="replace").decode()):
            return None
        return self._folder.hasher.text(text) if "@" in text else text

    def names(self, user: str, facts_of: FactsOf | None = None) -> list[str]:
        """Return a customer's own id and then their aliases, by what the imports and the live events say."""
        look_up, aliases = facts_of or cache(self._link.store.facts.of), self._aliases
        if not (look_up(USER + user) or aliases.owners_of(user) or aliases.aliases_of(user)):
            return [user]
        owners_of = partial(_links, look_up, ALIAS_OF, aliases.owners_of)
        return names_of(user, owners_of, partial(_links, look_up, ALSO_CALLED, aliases.aliases_of))

    def indexed_names(self, user: str) -> list[str]:
        """Return `names` as far as the index knows them, without asking the store."""
        names = names_of(user, self._aliases.owners_of, self._aliases.aliases_of)
        return names if user in names else [*names, user]

    def all_names(self, asked: Names) -> Names:
        """Add these people's aliases, and the browsers on which only they have signed in."""
        users = asked.users.union(*map(self.names, asked.users))
        facts = self._link.store.facts
        browsers = facts.of_each({fact.person for fact in facts.naming(SIGNED_IN, users)})
        own = [
            key
            for key, stated in browsers.items()
            if all(fact.value in users for fact in stated if fact.kind == SIGNED_IN)
        ]
        return Names(users, asked.visitors) | names_in(own)

    def find(
        self, user: str | None, visitor: str | None, trusted: bool = True, strict: bool = False
    ) -> Shopper:
        """Return all that is known under a request's ids. Unless `strict`, a store that is down gives the controls."""
        link = self._link
        if strict or (link.error is None and self._applied is not None):
            try:
                return self._find(user, visitor, trusted, link.store)
            except StoreError as error:
                link.failed(error)
                if strict:
                    raise
        return self._find(user, visitor, trusted, None)

    def is_opted_out(self, key: str) -> bool:
        return key in self.controls.opted_out or bool(self.ledger.choice_of(key))

    @property
    def has_opt_outs(self) -> bool:
        return bool(self.controls.opted_out or self.ledger.choices)

    def tombstone(self, key: str) -> Tombstone | None:
        return self.tombstones.get(self.ledger.digest_of(key)) if self.tombstones else None

    def is_erased(self, user: str | None, visitor: str | None, moment: float) -> bool:
        """Whether what this person did at that moment has been erased."""
        if not self.tombstones or not (user or visitor):
            return False
        tombstone = self.tombstone(USER + user if user else f"{VISITOR}{visitor}")
        return tombstone is not None and moment <= tombstone.time

    def is_withheld(self, keys: Sequence[str]) -> bool:
        """Whether somebody under these keys has opted out, or has ever been erased."""
        return any(self.tombstone(key) or self.is_opted_out(key) for key in keys)

    def warm(self) -> None:
        self._aliases.warm()

    def _find(self, user: str | None, visitor: str | None, trusted: bool, store: "Store | None") -> Shopper:
        facts_of = _ReadOnce(store.facts.of if store else self.controls.of).__getitem__
        names: list[str] = []
        events: list[RecentEvent] = []
        facts: list[Fact] = []
        row, erased_at = -1, 0
        if user is not None:
            names = self.names(user, facts_of)
            keys = [USER + name for name in names]
            erased_at = max(map(self._erased_at, keys)) if self.tombstones else 0
            for name in names if erased_at <= self.indexed_to else ():
                if (row := self._data.users.find(name)) >= 0:
                    break
            for key in keys:
                facts += facts_of(key)
                if store:
                    events += store.tail.recent(key, self.indexed_to if row >= 0 else 0)
            if row < 0:
                events = self._without_indexed_orders(events)
        if visitor is not None:
            key = VISITOR + visitor
            own, gone = facts_of(key), self._erased_at(key)
            is_open = trusted or not is_guessable(visitor)
            recent = store.tail.recent(key) if store else []
            # What the index has of a browser is a customer's once they sign in, which only the store can tell.
            is_anonymous = user is None and store and not any(fact.kind == SIGNED_IN for fact in own)
            is_usable = is_anonymous and is_open and gone <= self.indexed_to
            if is_usable and (at := self._data.visitors.find(visitor)) >= 0:
                row = at + len(self._data.users)
                recent = self._not_in_row(recent, row)
            elif recent and self._data.visitors.find(visitor) < 0:
                recent = self._without_indexed_orders(recent)
            erased_at = max(erased_at, gone)
            events += recent if is_open else [event for event in recent if not event.trusted]
            facts += [
                fact
                for fact in own
                if user is None or fact.standing != _HANDED_OVER or fact.kind in (OPTED_OUT, VARIANT)
            ]
        if self.ledger.choices and any(map(self.ledger.choice_of, keys_of(names, visitor))):
            facts.append(_OPT_OUT)
        if self._applied is None:  # the store has never been reached, so anybody may have been erased
            row = -1
        events.sort()
        return Shopper(names, row, events, facts, bool(erased_at) and row < 0 and not events)

    def _not_in_row(self, recent: list[RecentEvent], row: int) -> list[RecentEvent]:
        """Keep what is newer than the index, and the browsing that it left out, which still steers their own lists."""
        if not recent or recent[0].known > self.indexed_to:
            return recent
        find, indexed = self._data.items.find, {-1, *self._data.histories[row].tolist()}
        return [
            event
            for event in recent
            if event.known > self.indexed_to or not (event.trusted or find(event.item_id) in indexed)
        ]

    def _without_indexed_orders(self, recent: list[RecentEvent]) -> list[RecentEvent]:
        """For somebody whom the index lacks: it has read their earlier orders, and found that none counts."""
        return [event for event in recent if event.known > self.indexed_to or event.event not in ORDER_KINDS]

    def _erased_at(self, key: str) -> int:
        tombstone = self.tombstone(key)
        return tombstone.position if tombstone else 0


def _links(facts_of: FactsOf, kind: str, indexed: Callable[[str], list[str]], name: str) -> set[str]:
    return {*indexed(name), *(fact.value for fact in facts_of(USER + name) if fact.kind == kind)}


def keys_of(users: Sequence[str], visitor: str | None) -> list[str]:
    return [USER + name for name in users] + ([VISITOR + visitor] if visitor else [])
