"""Who each event belongs to: a customer, else a visitor, else a guest of their own."""

from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Indices, Mask
from endcap.data.identities import Identities
from endcap.data.ids import IdMap
from endcap.data.long_arrays import counts_of
from endcap.data.long_tables import collected
from endcap.data.numbering import alias_indices, number_ids, positions_in, renumbered
from endcap.data.tables import Tables


class PeopleIndex(NamedTuple):
    users: IdMap
    visitors: IdMap
    attributes: pl.DataFrame  # of each customer
    of_events: Indices  # customers, then visitors, then guests; -1 for an event that is not kept
    total: int


def index_people(tables: Tables, kept: Mask) -> PeopleIndex:
    events = tables.events
    identities = Identities.of(tables)
    pairs, owners = identities.aliases, identities.customers
    person, named = number_ids(events, "user_id", kept)
    visitor, visitors = number_ids(events, "visitor_id", kept)
    signed_in = identities.customers_on(visitors)
    listed = tables.users
    if listed is not None:
        listed = listed.with_columns(owners(listed["user_id"])).unique("user_id", maintain_order=True)
    users = named
    if listed is not None or pairs.height or signed_in.count():
        everyone = [owners(named), signed_in.drop_nulls().alias("user_id")]
        users = pl.concat(everyone if listed is None else [listed["user_id"], *everyone])
        users = users.unique(maintain_order=True)
        person = renumbered(person, positions_in(users, owners(named)))

    if len(visitors):
        unnamed = (person < 0) & (visitor >= 0)
        row = positions_in(users, signed_in)
        is_anonymous = (row < 0) & (counts_of(visitor[unnamed], len(visitors)) > 0)
        row[is_anonymous] = len(users) + np.arange(np.count_nonzero(is_anonymous))
        person[unnamed] = row[visitor[unnamed]]
        visitors = visitors.filter(is_anonymous)

    attributes = users.to_frame("user_id")
    if listed is not None:
        described = attributes.lazy().join(listed.lazy(), on="user_id", how="left", maintain_order="left")
        attributes = collected(described, len(users))
    total = _number_guests(events, person, kept, len(users) + len(visitors))
    aliases = alias_indices(users, pairs["alias"], pairs["user_id"]) if pairs.height else None
    return PeopleIndex(IdMap(users, aliases), IdMap(visitors), attributes, person, total)


def _number_guests(events: pl.DataFrame, person: Indices, kept: Mask, total: int) -> int:
    """Give each visit, order or lone row that nobody claims a person of its own. Returns the new total."""
    rows = np.flatnonzero(kept & (person < 0))
    for column in ("session_id", "order_id"):
        if len(rows) and column in events.columns:
            guest, names = number_ids(events.select(column)[rows], column, np.ones(len(rows), np.bool_))
            person[rows[guest >= 0]] = total + guest[guest >= 0]
            rows, total = rows[guest < 0], total + len(names)
    person[rows] = total + np.arange(len(rows))
    return total + len(rows)
