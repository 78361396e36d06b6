"""Which names are one person. Requests, events, imports, training, reports and erasure all ask here.

There are two rules. An alias, such as an e-mail address, stands for the one customer who has it; if two accounts
share it, it names neither. A browser is the one customer's who has signed in on it; if several have, it is
nobody's.

`Identities` applies them to whole columns. `names_of` applies the first to one name, since a live request
touches no data frame; a property test holds the two to the same answers.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from endcap.data.ids import IdMap
from endcap.data.long_arrays import spans_of
from endcap.data.long_tables import only_columns
from endcap.data.numbering import unambiguous
from endcap.data.tables import Tables
from endcap.store.records import USER, VISITOR

ALIAS_SCHEMA = {"alias": pl.String, "user_id": pl.String}
SIGN_IN_SCHEMA = {"visitor_id": pl.String, "user_id": pl.String}

Links = Callable[[str], Collection[str]]


@dataclass(frozen=True)
class Names:
    """The ids of one person, or of several."""

    users: frozenset[str] = frozenset()  # customer ids and hashed addresses
    visitors: frozenset[str] = frozenset()

    def __or__(self, other: "Names") -> "Names":
        return Names(self.users | other.users, self.visitors | other.visitors)

    def keys(self) -> set[str]:
        """Return them as the store files them."""
        return {USER + name for name in self.users} | {VISITOR + name for name in self.visitors}

    def __bool__(self) -> bool:
        return bool(self.users or self.visitors)


def names_of(name: str, owners_of: Links, aliases_of: Links) -> list[str]:
    """Return the customer's own id, and then each alias that is theirs alone.

    Args:
        name: An id or an alias.
        owners_of: Gives the customers who have an alias.
        aliases_of: Gives the aliases that a customer has.
    """
    owners = owners_of(name)
    customer = next(iter(owners)) if len(owners) == 1 else name
    return [customer, *sorted(alias for alias in aliases_of(customer) if len(owners_of(alias)) == 1)]


class Identities:
    """Every alias and sign-in of a shop."""

    def __init__(self, aliases: pl.DataFrame, sign_ins: pl.DataFrame) -> None:
        self.aliases = unambiguous(aliases.filter(pl.col("alias") != pl.col("user_id")), "alias")
        self._sign_ins = sign_ins.with_columns(self.customers(sign_ins["user_id"]))

    @classmethod
    def of(cls, *sources: Tables) -> "Identities":
        aliases = _pairs(ALIAS_SCHEMA, [each.identities for each in sources])
        sign_ins = _pairs(
            SIGN_IN_SCHEMA, [frame for each in sources for frame in (each.events, each.sign_ins)]
        )
        return cls(aliases, sign_ins)

    def customers(self, names: pl.Series) -> pl.Series:
        """Replace each alias by its customer's own id."""
        return names.replace(self.aliases["alias"], self.aliases["user_id"]) if self.aliases.height else names

    def customers_on(self, visitors: pl.Series) -> pl.Series:
        """Return each browser's customer, or null."""
        browsers = visitors.to_frame("visitor_id")
        return browsers.join(self._browsers, on="visitor_id", how="left", maintain_order="left")["user_id"]

    def all_names(self, names: Names, *, shared_browsers: bool = False) -> Names:
        """Add these people's ids, aliases and browsers; with `shared_browsers`, those that others use too."""
        customers = frozenset(self.customers(pl.Series(list(names.users), dtype=pl.String)))
        aliases = self.aliases.filter(among("user_id", customers))["alias"]
        browsers = (self._sign_ins if shared_browsers else self._browsers).filter(among("user_id", customers))
        return names | Names(customers.union(aliases), frozenset(browsers["visitor_id"]))

    @cached_property
    def _browsers(self) -> pl.DataFrame:
        return unambiguous(self._sign_ins, "visitor_id")


class AliasIndex:
    """The aliases of a dataset's customers, to look up one at a time and either way round."""

    def __init__(self, users: IdMap) -> None:
        self._users = users

    def owners_of(self, name: str) -> list[str]:
        row = self._users.aliases.get(name)
        return [] if row is None else [self._users[row]]

    def aliases_of(self, customer: str) -> list[str]:
        users = self._users
        if not users.aliases or customer in users.aliases or (row := users.find(customer)) < 0:
            return []
        return users.aliases_of(row)

    def frame(self) -> pl.DataFrame:
        """Return the aliases as `Tables.identities` has them."""
        users = self._users
        owners = users.ids.cast(pl.String).gather(pl.Series(list(users.aliases.values()), dtype=pl.UInt32))
        return pl.DataFrame({"alias": list(users.aliases), "user_id": owners}, ALIAS_SCHEMA)

    def warm(self) -> None:
        self._users.find("")
        self._users.aliases_of(0)


def among(column: str, values: frozenset[str] | pl.Series) -> pl.Expr:
    """Whether a column of ids holds one of these. A blank does not."""
    listed = values if isinstance(values, pl.Series) else pl.Series(list(values), dtype=pl.String)
    return pl.col(column).cast(pl.String).is_in(listed.cast(pl.String).implode()).fill_null(False)


def _pairs(schema: dict[str, type[pl.String]], frames: list[pl.DataFrame | None]) -> pl.DataFrame:
    """Stack the distinct, complete pairs of those frames that have both columns."""
    found = [
        only_columns(frame[span], schema).drop_nulls().unique(maintain_order=True).cast(pl.String)
        for frame in frames
        if frame is not None and schema.keys() <= set(frame.columns)
        for span in spans_of(frame.height)
    ]
    return pl.concat([pl.DataFrame(schema=schema), *found]).unique(maintain_order=True)
