"""The people, aliases and sign-ins that the history loses with an undone import."""

import polars as pl

from endcap.data.identities import ALIAS_SCHEMA, SIGN_IN_SCHEMA, Names, among
from endcap.data.increments.additions import RecountNeeded
from endcap.data.tables import Tables, with_blanks

_IDS = ("user_id", "visitor_id")


def only_named_by(undone: Tables, standing: Tables, events: pl.LazyFrame) -> Names:
    """Return the ids and aliases in `undone` that neither the `standing` side tables nor `events` have.

    Raises:
        RecountNeeded: One of its aliases or sign-ins has decided whose a standing event is.
    """
    pairs, sign_ins = _pairs(standing.identities, ALIAS_SCHEMA), _pairs(standing.sign_ins, SIGN_IN_SCHEMA)
    aliases = _pairs(undone.identities, ALIAS_SCHEMA).join(pairs, on=list(ALIAS_SCHEMA), how="anti")
    browsers = _pairs(undone.sign_ins, SIGN_IN_SCHEMA).join(sign_ins, on=list(SIGN_IN_SCHEMA), how="anti")
    own = with_blanks(undone.events, pl.String, *_IDS)
    users = pl.concat([own["user_id"].cast(pl.String), aliases["alias"], aliases["user_id"]]).unique()
    visitors = own["visitor_id"].cast(pl.String).unique()

    blank = pl.LazyFrame(schema=dict.fromkeys(_IDS, pl.String))
    named = pl.concat([blank, events], how="diagonal_relaxed").select(_IDS)
    is_anonymous = pl.col("user_id").is_null()
    is_theirs = among("user_id", users) | (is_anonymous & among("visitor_id", visitors))
    staying = named.filter(is_theirs).unique().collect(engine="streaming")
    anonymous = set(staying.filter(is_anonymous)["visitor_id"])
    listed = [] if standing.users is None else [standing.users["user_id"].cast(pl.String)]
    elsewhere = pl.concat([staying["user_id"], pairs["alias"], pairs["user_id"], *listed])
    known = set(elsewhere.filter(elsewhere.is_in(users.implode())))
    if not (known.isdisjoint(aliases["alias"]) and anonymous.isdisjoint(browsers["visitor_id"])):
        raise RecountNeeded("the undone import had joined two ids of one person")
    return Names(frozenset(users.drop_nulls()) - known, frozenset(visitors.drop_nulls()) - anonymous)


def _pairs(frame: pl.DataFrame | None, schema: dict[str, type[pl.String]]) -> pl.DataFrame:
    return pl.DataFrame(schema=schema) if frame is None else frame.select(list(schema)).cast(pl.String)
