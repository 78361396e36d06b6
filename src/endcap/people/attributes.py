"""What a shop says of its customers after their import. Each attribute is a fact: its name and value, as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import isfinite
from typing import TYPE_CHECKING

import orjson
import polars as pl

from endcap.data.identities import Identities
from endcap.data.tables import Tables
from endcap.errors import DataError
from endcap.ids import MAX_ID_LENGTH
from endcap.store.email_hashes import AddressHasher
from endcap.store.records import ATTRIBUTE, USER, Fact

if TYPE_CHECKING:
    from endcap.store.store import Store

Value = str | float | bool | None

ATTRIBUTE_NAME = "user_attribute"  # a kind of document, so that rules may name one before any training has
MOST_ATTRIBUTES = 100  # of one customer
_MOST_NAME_CHARACTERS = 64
_RESERVED = ("id", "user_id", "orders", "bought", "viewed")  # what conditions work out for themselves
_LARGEST_INTEGER = 2**53


def attributes_in(facts: Iterable[Fact]) -> dict[str, Value]:
    """Return the attributes among a customer's facts. Of two with one name, the first counts."""
    return dict(reversed([orjson.loads(fact.value) for fact in facts if fact.kind == ATTRIBUTE]))


def set_attributes(
    store: "Store", hasher: AddressHasher, names: Sequence[str], given: Mapping[str, Value]
) -> dict[str, Value]:
    """Store attributes, all or none, for the customer who has these names. Return all that are stored for them."""
    for name, value in given.items():
        _check(name, value)
    keys = [USER + name for name in names]
    with store.transaction():
        held = store.facts.of_each(keys)
        earlier = attributes_in(Fact(fact.kind, fact.value) for key in keys for fact in held.get(key, ()))
        attributes = earlier | hasher.plain(dict(given))
        if len(attributes) > MOST_ATTRIBUTES:
            raise DataError(f"A customer may have {MOST_ATTRIBUTES} attributes. Leave some out.")
        if given:
            store.facts.delete(keys, [ATTRIBUTE])
            store.facts.state(
                (keys[0], Fact(ATTRIBUTE, orjson.dumps(each).decode())) for each in attributes.items()
            )
        for name in given.keys() - set(attribute_names(store)):
            store.documents.put(ATTRIBUTE_NAME, name, {})
    return attributes


def attribute_names(store: "Store") -> list[str]:
    return [document.name for document in store.documents.all(ATTRIBUTE_NAME)]


def with_stored_attributes(tables: Tables, store: "Store") -> Tables:
    """Lay the stored attributes over the imported customers'."""
    stated: dict[str, dict[str, Value]] = {}
    for fact in sorted(store.facts.of_kind(ATTRIBUTE), key=lambda fact: fact.position):
        name, value = orjson.loads(fact.value)
        stated.setdefault(name, {})[fact.person.removeprefix(USER)] = value
    if not stated:
        return tables
    identities = Identities.of(Tables(identities=tables.identities))
    users = pl.DataFrame(schema={"user_id": pl.String}) if tables.users is None else tables.users
    users = users.with_columns(identities.customers(users["user_id"])).unique("user_id", maintain_order=True)
    for name, values in stated.items():
        ids = identities.customers(pl.Series("user_id", list(values), pl.String))
        new = ids.to_frame().with_columns(pl.Series(name, list(values.values()), strict=False))
        users = _with_column(users, new.unique("user_id", keep="last", maintain_order=True), name)
    return replace(tables, users=users)


def _with_column(users: pl.DataFrame, new: pl.DataFrame, name: str) -> pl.DataFrame:
    if name in users.columns:
        others = users.select("user_id", name).join(new, on="user_id", how="anti")
        # One odd value must not turn a column of numbers into text.
        if others[name].dtype.is_numeric():
            new = new.with_columns(pl.col(name).cast(pl.Float64, strict=False))
        elif others[name].dtype != new[name].dtype:
            others, new = (each.with_columns(pl.col(name).cast(pl.String)) for each in (others, new))
        new = pl.concat([others, new], how="vertical_relaxed")
    elif new[name].dtype == pl.Null:
        return users
    return users.drop(name, strict=False).join(
        new, on="user_id", how="full", coalesce=True, maintain_order="left_right"
    )


def _check(name: object, value: object) -> None:
    if not isinstance(name, str) or not name.isidentifier() or len(name) > _MOST_NAME_CHARACTERS:
        raise DataError(
            f"{str(name)[:_MOST_NAME_CHARACTERS]!r} cannot name an attribute. Use up to {_MOST_NAME_CHARACTERS} "
            "letters, digits and underscores, as in loyalty_tier."
        )
    if name.lower() in _RESERVED:
        raise DataError(f"endcap works out user.{name} by itself. Give the attribute another name.")
    if isinstance(value, str):
        is_sound = len(value) <= MAX_ID_LENGTH and value.isprintable()
    else:
        is_sound = value is None or (
            isinstance(value, int | float) and abs(value) < _LARGEST_INTEGER and isfinite(value)
        )
    if not is_sound:
        raise DataError(
            f"{name} must be a number, true or false, text of up to {MAX_ID_LENGTH} printable characters, "
            "or null to blank it."
        )
