"""A shopper's own say: dismissals and opting out. Both stay in the store, so they outlast every model."""

from collections.abc import Iterable, Mapping

from endcap.engine.requests import Id, id_list
from endcap.errors import ConfigError, did_you_mean
from endcap.history.events import MAX_ID_LENGTH
from endcap.people.person_rows import Names
from endcap.people.shoppers import Controls
from endcap.shop.live.overlay import Overlay
from endcap.shop.redis.keyspace import withdraw
from endcap.store.folder import Folder
from endcap.store.records import BRAND, CATEGORY, ITEM, OPTED_OUT, USER, VISITOR, Fact, Standing

MAX_PER_CHANGE = 1000
_KINDS = {"items": ITEM, "brands": BRAND, "categories": CATEGORY}


def controls_of(overlay: Overlay, user: Id | None, visitor: str | None) -> Controls:
    return Controls.of(overlay.shoppers.find(*_named(overlay, user, visitor), strict=True).facts)


def change_controls(
    overlay: Overlay,
    folder: Folder,
    user: Id | None,
    visitor: str | None,
    opted_out: bool | None,
    dismiss: Mapping[str, Iterable[Id]],
    restore: Mapping[str, Iterable[Id]],
) -> None:
    user, visitor = _named(overlay, user, visitor)
    names = overlay.shoppers.find(user, None, strict=True).names
    keys = [USER + name for name in names] + ([VISITOR + visitor] if visitor else [])
    made, withdrawn = _facts(overlay, dismiss), _facts(overlay, restore)
    if opted_out is not None:
        (made if opted_out else withdrawn).append(Fact(OPTED_OUT, ""))
    store = overlay.link.store
    with store.transaction():
        taken_back = {(fact.kind, fact.value) for fact in withdrawn}
        stated = [
            (key, fact._replace(standing=Standing.WITHDRAWN))
            for key in (keys if withdrawn else ())
            for fact in store.persons.trail(key).facts
            if (fact.kind, _spelt(overlay, fact.kind, fact.value)) in taken_back
        ]
        # Under each of a customer's names, an opt-out is found without following one to the next.
        stated += [
            (key, fact)
            for fact in made
            for key in keys[: max(len(names), 1) if fact.kind == OPTED_OUT else 1]
        ]
        store.persons.state(stated)
    if opted_out:
        withdraw(folder, Names(frozenset(names), frozenset([visitor] if visitor else [])))


def _named(overlay: Overlay, user: Id | None, visitor: str | None) -> tuple[str | None, str | None]:
    named = overlay.shoppers.name(user), overlay.shoppers.name(visitor)
    if not any(named):
        raise ConfigError(
            f"Controls belong to somebody. Give a user_id or a visitor_id of up to {MAX_ID_LENGTH} characters."
        )
    return named


def _facts(overlay: Overlay, given: Mapping[str, Iterable[Id]]) -> list[Fact]:
    facts = []
    for plural, values in given.items():
        if plural not in _KINDS:
            hint = did_you_mean(plural, _KINDS) or f" Use {', '.join(_KINDS)}."
            raise ConfigError(f"A shopper cannot dismiss {plural!r}.{hint}")
        for value in map(str.strip, id_list(values)):
            if not value.isprintable() or not 0 < len(value) <= MAX_ID_LENGTH:
                raise ConfigError(f"Each of {plural} is 1 to {MAX_ID_LENGTH} printable characters.")
            facts.append(Fact(_KINDS[plural], _spelt(overlay, _KINDS[plural], value)))
    if len(facts) > MAX_PER_CHANGE:
        raise ConfigError(f"One change may dismiss or restore {MAX_PER_CHANGE:,} things. Send them in parts.")
    return facts


def _spelt(overlay: Overlay, kind: str, value: str) -> str:
    """One spelling for each: a product's own id for a variant's, and a brand or category in lower case."""
    shelf = overlay.engine.shelf
    if kind != ITEM:
        return value.lower()
    return shelf.ids[item] if (item := shelf.find(value)) >= 0 else value
