"""All that the store and its sealed partitions hold of one person: found, handed over, or deleted."""

from collections.abc import Collection
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from endcap.store.database import Database
from endcap.store.logs import Log
from endcap.store.records import ALIAS_OF, ALSO_CALLED, SIGNED_IN, USER, VISITOR, Erased, Standing
from endcap.store.schema import facts, served
from endcap.store.tail import Tail

_NOT_EXPORTED = ("position", "person", "source", "origin", "as_of")


class Subject:
    """A person under all their names. A browser or an address that another customer shares is left out."""

    def __init__(
        self,
        database: Database,
        tail: Tail,
        event_log: Log,
        served_log: Log,
        users: Collection[str],
        visitors: Collection[str],
    ) -> None:
        self._database, self._tail, self._event_log, self._served_log = database, tail, event_log, served_log
        self.users, self.visitors = set(users), set(visitors)
        with database.reading() as connection:
            browsers = self._gather_names(connection)
        self._keys = [USER + user for user in self.users] + [VISITOR + each for each in self.visitors]
        naming = facts.c.kind.in_((SIGNED_IN, ALIAS_OF, ALSO_CALLED)) & facts.c.value.in_(self.users)
        self._facts = facts.c.person.in_(self._keys) | naming
        self._events, self._earlier_events = self._find_events(browsers, list(visitors))
        ordered = pl.concat([self._events, self._earlier_events])
        self.orders = {*ordered["order_id"].drop_nulls(), *ordered["order_ref"].drop_nulls()}

    def export(self) -> dict[str, Any]:
        held = sa.select(facts.c.kind, facts.c.value).where(
            facts.c.person.in_(self._keys), facts.c.standing != int(Standing.WITHDRAWN)
        )
        with self._database.reading() as connection:
            controls = connection.execute(held).all()
        lists = pl.concat([self._served_log.scan_other_stores(), self._served_log.scan()])
        frames = {
            "events": pl.concat([self._earlier_events, self._events.sort("position")]),
            "lists": lists.filter(self._is_their_list()).collect(),
        }
        return {
            "user_ids": sorted(self.users),
            "visitor_ids": sorted(self.visitors),
            "controls": [
                {"kind": kind, "value": value}
                for kind, value in controls
                if kind not in (SIGNED_IN, ALIAS_OF, ALSO_CALLED)
            ],
            **{
                name: orjson.loads(frame.drop(_NOT_EXPORTED, strict=False).write_json())
                for name, frame in frames.items()
            },
        }

    def delete(self, before: float | None) -> Erased:
        """With `before`, the person has come back since: their later events stay, and so do their controls.

        The partitions go first, since the tail and the facts say whose their rows are. Hold `Folder.locked`.
        """
        is_due = pl.lit(True) if before is None else pl.col("received").dt.epoch("us") <= before * 1e6
        due = self._events.filter(is_due)
        sealed = pl.concat([due, self._earlier_events.filter(is_due)])
        if sealed.height:
            identity = pl.struct("position", "received")  # positions alone repeat between stores
            self._event_log.remove_sealed(identity.is_in(sealed.select(identity).to_series().implode()))
        lists = served.c.user_id.in_(self.users) | (
            served.c.user_id.is_(None) & served.c.visitor_id.in_(self.visitors)
        )
        sealed_lists = self._is_their_list()
        if before is not None:
            lists &= served.c.time <= before
            sealed_lists &= pl.col("time").dt.epoch("us") <= before * 1e6
        self._served_log.remove_sealed(sealed_lists)
        with self._database.writing() as writing:
            self._tail.delete(due["position"].to_list())
            writing.execute(sa.delete(served).where(lists))
            if due.height == self._events.height:
                writing.execute(sa.delete(facts).where(self._facts))
        return Erased(sorted(self.users), sorted(self.visitors), sorted(self.orders))

    def _gather_names(self, connection: sa.Connection) -> list[str]:
        """Add their aliases and their own browsers. Returns every browser that they have signed in on."""
        fact = facts.c

        def values(kind: str, person: str) -> set[str]:
            return set(
                connection.scalars(sa.select(fact.value).where(fact.person == person, fact.kind == kind))
            )

        for user in list(self.users):
            if len(owners := values(ALIAS_OF, USER + user)) == 1:
                self.users |= owners
        for user in list(self.users):
            for alias in values(ALSO_CALLED, USER + user):
                if values(ALIAS_OF, USER + alias) <= self.users:
                    self.users.add(alias)
        signed_in = sa.select(fact.person).where(fact.kind == SIGNED_IN, fact.value.in_(self.users))
        browsers = list(connection.scalars(signed_in))
        for browser in browsers:
            if values(SIGNED_IN, browser) <= self.users:
                self.visitors.add(browser.removeprefix(VISITOR))
        return browsers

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
