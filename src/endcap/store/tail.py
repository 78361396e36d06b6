"""The history's recent events, in SQL, filed under the person whose they are."""

from collections.abc import Collection, Sequence
from operator import attrgetter
from time import time
from typing import Any

import polars as pl
import sqlalchemy as sa

from endcap.store.database import Database, in_runs
from endcap.store.records import (
    CANCEL,
    ORDER_KINDS,
    SIGNED_IN,
    USER,
    Handover,
    NewEvent,
    RecentEvent,
    RetentionClass,
    person_key,
)
from endcap.store.schema import events, facts

# Of one person's newest events, until the next training.
REMEMBERED = {RetentionClass.BROWSING: 200, RetentionClass.ACTION: 1000}

_RETENTION = {
    **dict.fromkeys(("view", "click", "search"), int(RetentionClass.BROWSING)),
    # A dismissal is kept as a fact, so that it outlasts the event and can be taken back.
    **dict.fromkeys(("impression", "dismiss"), int(RetentionClass.NONE)),
}
_ACTION = int(RetentionClass.ACTION)
_sent_fields = attrgetter(*(column.name for column in events.c if column.name in NewEvent._fields))
_WANTED: sa.BindParameter[Any] = sa.bindparam("wanted", expanding=True)
_WITH_EVENTS = sa.select(events.c.person).where(events.c.person.in_(_WANTED)).distinct()
_HAND_OVER = (
    sa.update(events)
    .where(events.c.person == sa.bindparam("browser"), events.c.known < sa.bindparam("at"))
    .values(person=sa.bindparam("customer"), known=sa.bindparam("at"))
)


def _recent_query() -> sa.Executable:
    person, since = sa.bindparam("person", type_=sa.Text()), sa.bindparam("since", type_=sa.BigInteger())
    column = events.c
    derived = {
        "value": sa.case(
            (column.event == "rating", column.rating),
            (column.event == "view", column.dwell),
            else_=column.quantity,
        ),
        "order": sa.func.coalesce(column.order_id, column.order_ref),
        "variant": sa.func.coalesce(column.variant_id, column.sku),
    }
    fields = [derived[name].label(name) if name in derived else column[name] for name in RecentEvent._fields]
    newest = [
        sa.select(*fields)
        .where(column.person == person, column.retention == int(retention), column.known > since)
        .order_by(column.known.desc())
        .limit(most)
        .subquery()
        .select()
        for retention, most in REMEMBERED.items()
    ]
    return sa.union_all(*newest)


class Tail:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent = database.prepared(_recent_query())

    def recent(self, person: str, since: int = 0) -> list[RecentEvent]:
        """Return the newest events that became this person's after the position `since`, oldest first."""
        return sorted(map(RecentEvent._make, self._recent(person=person, since=since)))

    def having_events(self, people: Sequence[str]) -> set[str]:
        with self._database.reading() as connection:
            return {
                key for run in in_runs(people) for key in connection.scalars(_WITH_EVENTS, {"wanted": run})
            }

    def append(self, batch: Sequence[NewEvent]) -> list[int | None]:
        """Store events, and return the position of each: None for one whose `event_id` is stored already."""
        with self._database.writing() as writing:
            ids = [event.event_id for event in batch if event.event_id is not None]
            seen = writing.stored(events.c.event_id, ids)
            now, rows = time(), []
            positions: list[int | None] = []
            for event in batch:
                if event.event_id in seen:
                    positions.append(None)
                    continue
                if event.event_id is not None:
                    seen.add(event.event_id)
                positions.append(position := writing.next())
                person, retention = (
                    person_key(event.user_id, event.visitor_id),
                    _RETENTION.get(event.event, _ACTION),
                )
                rows.append((position, person, retention, position, now, *_sent_fields(event)))
            if rows:
                self._database.insert(writing.connection, events, rows)
        return positions

    def hand_over(self, handovers: Sequence[Handover]) -> None:
        """File what each browser did unnamed under the customer who then signed in on it."""
        with self._database.writing() as writing:
            active = self.having_events(list({each.browser for each in handovers}))
            wanted = [
                {"browser": each.browser, "customer": each.customer, "at": each.position}
                for each in handovers
                if each.browser in active
            ]
            if wanted:
                writing.execute(_HAND_OVER, wanted)

    def of_orders(self, numbers: Collection[str]) -> list[Any]:
        """Return the records of the orders that have one of these as their id or their `order_ref`."""
        found: dict[int, sa.Row[Any]] = {}
        with self._database.reading() as connection:
            for run in in_runs(list(numbers)):
                named = events.c.order_id.in_(run) | events.c.order_ref.in_(run)
                query = sa.select(events).where(named, events.c.event.in_(ORDER_KINDS))
                found.update((row.position, row) for row in connection.execute(query))
        return [found[position] for position in sorted(found)]

    def has_news_of(self, numbers: Collection[str]) -> bool:
        """Return whether a platform has sent any of these orders whole, or anybody has cancelled one."""
        is_news = f"(origin IS NOT NULL OR event = '{CANCEL}')"
        with self._database.writing() as writing:
            return any(
                writing.stored(events.c[name], list(numbers), is_news) for name in ("order_id", "order_ref")
            )

    def retire(self, positions: Sequence[int]) -> None:
        """Keep these events out of people's next lists."""
        with self._database.writing() as writing:
            for run in in_runs(positions):
                retired = sa.update(events).values(retention=int(RetentionClass.NONE))
                writing.execute(retired.where(events.c.position.in_(run)))

    def retire_people(self, people: Sequence[str], until: float) -> None:
        """Keep what was received of these people until a time out of their next lists."""
        retired = sa.update(events).values(retention=int(RetentionClass.NONE))
        with self._database.writing() as writing:
            for run in in_runs(people):
                writing.execute(retired.where(events.c.person.in_(run), events.c.received <= until))

    def delete(self, positions: Sequence[int]) -> None:
        with self._database.writing() as writing:
            for run in in_runs(positions):
                writing.execute(sa.delete(events).where(events.c.position.in_(run)))

    def last_received(self) -> float | None:
        newest = sa.select(events.c.received).order_by(events.c.position.desc()).limit(1)
        with self._database.reading() as connection:
            return connection.scalar(newest)

    def with_owners(self, logged: pl.LazyFrame, through: int | None = None, after: int = 0) -> pl.LazyFrame:
        """Bring the `person` of sealed events up to date with the sign-ins since, up to the position `through`.

        The tail knows who took each of its own rows. An older one goes to the customer who signed in on
        its browser later, if only one has, and did so `after` that position.
        """
        taken = sa.select(events.c.position, events.c.person).where(events.c.known > events.c.position)
        signed_in = sa.select(facts.c.person, facts.c.value, facts.c.position).where(
            facts.c.kind == SIGNED_IN, facts.c.position > after
        )
        with self._database.reading() as connection:
            owners = connection.execute(
                taken if through is None else taken.where(events.c.known <= through)
            ).all()
            sign_ins = connection.execute(signed_in).all()
            first_in_tail = connection.scalar(sa.select(sa.func.min(events.c.position)))
        if not sign_ins and not owners:
            return logged
        known = pl.LazyFrame(
            list(map(tuple, owners)), {"position": pl.Int64, "owner": pl.String}, orient="row"
        )
        browsers = pl.LazyFrame(
            list(map(tuple, sign_ins)), {"person": pl.String, "heir": pl.String, "at": pl.Int64}, orient="row"
        ).unique("person", keep="none")
        is_older = pl.col("position") < pl.min_horizontal("at", pl.lit(first_in_tail, pl.Int64))
        return (
            logged.join(known, on="position", how="left", maintain_order="left")
            .join(browsers, on="person", how="left", maintain_order="left")
            .with_columns(
                person=pl.coalesce("owner", pl.when(is_older).then(USER + pl.col("heir")), "person")
            )
            .drop("owner", "heir", "at")
        )
