"""The aliases and sign-ins that live events have told of, in the form that `Identities` takes."""

from typing import TYPE_CHECKING

import polars as pl

from endcap.data.identities import ALIAS_SCHEMA, SIGN_IN_SCHEMA
from endcap.data.tables import Tables
from endcap.store.records import ALSO_CALLED, SIGNED_IN, USER, VISITOR

if TYPE_CHECKING:
    from endcap.store.store import Store


def live_aliases(store: "Store", after: int = 0) -> pl.DataFrame:
    stated = store.facts.of_kind(ALSO_CALLED, after=after)
    pairs = [(fact.value, fact.person.removeprefix(USER)) for fact in stated]
    return pl.DataFrame(pairs, ALIAS_SCHEMA, orient="row")


def stored_links(store: "Store") -> Tables:
    pairs = [(fact.person.removeprefix(VISITOR), fact.value) for fact in store.facts.of_kind(SIGNED_IN)]
    return Tables(identities=live_aliases(store), sign_ins=pl.DataFrame(pairs, SIGN_IN_SCHEMA, orient="row"))
