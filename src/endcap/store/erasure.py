"""All that the store and its sealed partitions hold of one person: found, handed over, or deleted."""

from collections.abc import Collection
from math import inf
from typing import TYPE_CHECKING, Any

import orjson
import polars as pl
import sqlalchemy as sa

from endcap.store.database import Database
from endcap.store.records import ALIAS_OF, ALSO_CALLED, ATTRIBUTE, SIGNED_IN, USER, VISITOR
from endcap.store.schema import served

if TYPE_CHECKING:
    from endcap.store.store import Store

_NOT_EXPORTED = ("position", "person", "origin", "as_of")


class Subject:
    """A person under all the names that `Identities` gave. With `until`, only what was received by then."""

    def __init__(
        self,
        store: "Store",
        database: Database,
        users: Collection[str],
        visitors: Collection[str],
        until: float | None,
    ) -> None:
        self._store, self._database, self._until = store, database, until
        self._tail, self._event_log, self._served_log = store.tail, store.event_log, store.served_log
        self.users, self.visitors = set(users), set(visitors)
        self._keys = [USER + user for user in self.users] + [VISITOR + each for each in self.visitors]
        browsers = [fact.person for fact in store.facts.naming(SIGNED_IN, self.users)]
        self._events, self._earlier_events = (
            rows.filter(self._is_due("received")) for rows in self._find_events(browsers, list(visitors))
        )
        ordered = pl.concat([self._events, self._earlier_events])
        self.orders: set[str] = {*ordered["order_id"].drop_nulls(), *ordered["order_ref"].drop_nulls()}

    def export(self) -> dict[str, Any]:
        facts = [fact for own in self._store.facts.of_each(self._keys).values() for fact in own]
        frames = {
            "events": pl.concat([self._earlier_events, self._events.sort("position")]),
            "lists": self._lists().collect(),
        }
        return {
            "controls": [
                {"kind": fact.kind, "value": fact.value}
                for fact in facts
                if fact.kind not in (SIGNED_IN, ALIAS_OF, ALSO_CALLED, ATTRIBUTE)
            ],
            "attributes": dict(orjson.loads(fact.value) for fact in facts if fact.kind == ATTRIBUTE),
            **{
                name: orjson.loads(frame.drop(_NOT_EXPORTED, strict=False).write_json())
                for name, frame in frames.items()
            },
        }

    def delete(self) -> tuple[int, int]:
        """Return how many events and lists went. Facts that are newer than their tombstones stay.

        The partitions go first, since the tail and the facts say whose their rows are. Hold `Folder.locked`.
        """
        store, events = self._store, pl.concat([self._events, self._earlier_events])
        if events.height:
            identity = pl.struct("position", "received")  # positions alone repeat between stores
            self._event_log.remove_sealed(identity.is_in(events.select(identity).to_series().implode()))
        if lists := self._lists().select(pl.len()).collect().item():
            self._served_log.remove_sealed(self._is_their_list() & self._is_due("time"))
        theirs = served.c.user_id.in_(self.users) | (
            served.c.user_id.is_(None) & served.c.visitor_id.in_(self.visitors)
        )
        digests = [store.digest("user", name) for name in self.users]
        digests += [store.digest("visitor", name) for name in self.visitors]
        with self._database.writing() as writing:
            self._tail.delete(self._events["position"].to_list())
            writing.execute(sa.delete(served).where(theirs, served.c.time <= (self._until or inf)))
            positions = [each.position for each in store.tombstones_of(digests).values()]
            store.facts.erase(self._keys, self.users, min(positions, default=writing.position))
        return events.height, lists

    def _lists(self) -> pl.LazyFrame:
        lists = pl.concat([self._served_log.scan_other_stores(), self._served_log.scan()])
        return lists.filter(self._is_their_list(), self._is_due("time"))

    def _is_due(self, clock: str) -> pl.Expr:
        return pl.col(clock).dt.epoch("us") <= (self._until or inf) * 1e6

    def _find_events(self, browsers: list[str], named: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return their events of this store, and of any that the shop used before it."""
        # The visits of a browser that is named outright count, though a customer has since taken them.
        visited = pl.col("user_id").is_null() & pl.col("visitor_id").is_in(
            pl.Series(named, dtype=pl.String).implode()
        )
        is_theirs = pl.col("person").is_in(self._keys) | visited
        logged, earlier = self._event_log.scan(), self._event_log.scan_other_stores()
        possible = logged.filter(pl.col("person").is_in([*self._keys, *browsers]) | visited)
        found = []
        for everything, own in ((logged, self._tail.with_owners(possible)), (earlier, earlier)):
            theirs = own.filter(is_theirs).collect()
            unclaimed = pl.col("person").is_null() & pl.any_horizontal(
                pl.col(name).is_in(theirs[name].drop_nulls().implode()) for name in ("order_id", "order_ref")
            )
            found.append(pl.concat([theirs, everything.filter(unclaimed).collect()]))
        return found[0], found[1]

    def _is_their_list(self) -> pl.Expr:
        named = pl.col("user_id").is_in(pl.Series(list(self.users), dtype=pl.String).implode())
        unnamed = pl.col("visitor_id").is_in(pl.Series(list(self.visitors), dtype=pl.String).implode())
        return named.fill_null(unnamed).fill_null(False)
