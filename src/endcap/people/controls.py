"""A shopper's own say: dismissals and opting out. Both are facts in the store, so they outlast every model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from endcap.data.dataset import Dataset
from endcap.data.identities import Names
from endcap.errors import ConfigError, did_you_mean
from endcap.ids import MAX_ID_LENGTH
from endcap.people.ledger import Ledger, names_in, tell_backups
from endcap.people.people import People, keys_of
from endcap.store.folder import Folder
from endcap.store.records import BRAND, CATEGORY, ITEM, MOST_DISMISSALS, OPTED_OUT, Fact, Standing

if TYPE_CHECKING:
    from endcap.store.store import Store

Dismissals = Mapping[str, str | int | Iterable[str | int]]  # under "items", "brands" and "categories"

MAX_PER_CHANGE = 1000
TOO_MANY = f"A browser may keep {MOST_DISMISSALS} dismissals for one person. Restore some first."
_KINDS = {"items": ITEM, "brands": BRAND, "categories": CATEGORY}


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


class ControlsEditor:
    """Changes the controls of a customer, or else a visitor. `product_id` gives a variant's product."""

    def __init__(
        self,
        people: People,
        folder: Folder,
        store: "Store",
        product_id: Callable[[str], str],
        user: object,
        visitor: object,
    ) -> None:
        self._people, self._folder, self._store, self._product_id = people, folder, store, product_id
        self._user, self._visitor = people.name(user), people.name(visitor)
        if not (self._user or self._visitor):
            raise ConfigError(
                f"Controls belong to somebody. Give a user_id or a visitor_id of up to {MAX_ID_LENGTH} characters."
            )
        customers = people.names(self._user) if self._user else []
        self._keys = keys_of(customers, self._visitor)
        # A browser beside a customer may be shared, so it keeps nothing of theirs.
        self._own_keys = self._keys[: len(customers) or 1]

    @property
    def names(self) -> Names:
        return names_in(self._own_keys)

    def read(self) -> Controls:
        return Controls.of(self._people.find(self._user, self._visitor, strict=True).facts)

    def change(self, opted_out: bool | None, dismiss: Dismissals, restore: Dismissals, trusted: bool) -> None:
        made, withdrawn = self._facts(dismiss), self._facts(restore)
        facts, taken_back = self._store.facts, {(fact.kind, fact.value) for fact in withdrawn}
        if opted_out is False:
            taken_back.add((OPTED_OUT, ""))
        with self._store.transaction() as writing:
            held = [fact for own in facts.of_each(self._keys).values() for fact in own]
            gone = {fact for fact in held if (fact.kind, self._spelt(fact.kind, fact.value)) in taken_back}
            kept = {(fact.kind, fact.value) for fact in held if fact not in gone}
            dismissed = {what for what in (*kept, *(fact[:2] for fact in made)) if what[0] in _KINDS.values()}
            if made and not trusted and len(dismissed) > MOST_DISMISSALS:
                raise ConfigError(TOO_MANY)
            stated = [(fact.person, Fact(fact.kind, fact.value, Standing.WITHDRAWN)) for fact in gone]
            stated += [(self._own_keys[0], fact) for fact in made]
            if opted_out:
                stated += [(key, Fact(OPTED_OUT, "")) for key in self._own_keys]
            facts.state(stated)
            if opted_out is not None and self._record_choice(opted_out, bool(gone)):
                writing.next_change()
        if opted_out is not None:
            tell_backups(self._folder)

    def _record_choice(self, opted_out: bool, was_stored: bool) -> bool:
        """Put a choice in the ledger, where it outlives a restore and an erasure. Return whether it did."""
        keys = self._own_keys if opted_out else self._keys
        listed = [self._people.ledger.choice_of(key) for key in keys]
        if not (opted_out or was_stored or any(listed)):
            return False
        try:
            Ledger.update(self._folder, lambda ledger: ledger.choosing(names_in(keys), opted_out))
        except PermissionError:
            if not opted_out:  # an opt-out holds in the store, until a replica that can write copies it
                raise
        return True

    def _facts(self, given: Dismissals) -> list[Fact]:
        facts = []
        for plural, values in given.items():
            if plural not in _KINDS:
                hint = did_you_mean(plural, _KINDS) or f" Use {', '.join(_KINDS)}."
                raise ConfigError(f"A shopper cannot dismiss {plural!r}.{hint}")
            for each in [values] if isinstance(values, str | int) else values:
                if not (value := str(each).strip()).isprintable() or not 0 < len(value) <= MAX_ID_LENGTH:
                    raise ConfigError(f"Each of {plural} is 1 to {MAX_ID_LENGTH} printable characters.")
                facts.append(Fact(_KINDS[plural], self._spelt(_KINDS[plural], value)))
        if len(facts) > MAX_PER_CHANGE:
            raise ConfigError(
                f"One change may dismiss or restore {MAX_PER_CHANGE:,} things. Send them in parts."
            )
        return facts

    def _spelt(self, kind: str, value: str) -> str:
        """Return the one spelling: a product's own id for a variant's, and a brand or category in lower case."""
        return self._product_id(value) if kind == ITEM else value.lower()


def recall_choices(folder: Folder, store: "Store", users: Iterable[str], visitors: Iterable[str]) -> None:
    """Bring the store's opt-outs up to the ledger's, for these names and for those that it has as opted out."""
    ledger = Ledger.of(folder)
    if not ledger.choices:
        return
    wanted = ledger.opted_out_among(users, visitors)
    with store.transaction():
        ledger = Ledger.of(folder)  # no choice is made meanwhile
        stored = {fact.person for fact in store.facts.of_kind(OPTED_OUT) if fact.standing}
        choices = {key: ledger.choice_of(key) for key in {*stored, *wanted.keys()}}
        store.facts.state(
            (key, Fact(OPTED_OUT, "", Standing.HOLDS if choice else Standing.WITHDRAWN))
            for key, choice in choices.items()
            if choice is not None and choice != (key in stored)
        )


def opted_in_since(store: "Store", position: int) -> Names:
    """Return those who have taken an opt-out back after a position of the log."""
    stated = store.facts.of_kind(OPTED_OUT, after=position)
    return names_in([fact.person for fact in stated if not fact.standing])


def opted_out_of(folder: Folder, store: "Store | None", data: Dataset) -> Names:
    """Return those who have opted out, with any whom the dataset names again after an erasure."""
    listed = Ledger.of(folder).opted_out_in(data)
    if store is None:
        return listed
    users, visitors = store.opted_out()
    if missing := sorted(listed.keys() - Names(frozenset(users), frozenset(visitors)).keys()):
        again = names_in(missing)
        recall_choices(folder, store, again.users, again.visitors)
    return listed | Names(frozenset(users), frozenset(visitors))
