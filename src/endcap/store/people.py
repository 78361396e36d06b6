"""Facts about people: their aliases, sign-ins and controls."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from endcap.store.database import Database, Rows, Writing, in_runs
from endcap.store.records import (
    ALIAS_OF,
    ALSO_CALLED,
    BRAND,
    CATEGORY,
    ITEM,
    OPTED_OUT,
    SIGNED_IN,
    USER,
    VARIANT,
    VISITOR,
    Fact,
    Handover,
    NewEvent,
    Standing,
    Trail,
)
from endcap.store.schema import facts
from endcap.store.tail import Tail, person_key

PASSED_ON = (ITEM, BRAND, CATEGORY, OPTED_OUT, VARIANT)  # to a customer who signs in

_AMONG_WANTED = facts.c.person.in_(sa.bindparam("wanted", expanding=True))
_WITH_FACTS = sa.select(facts.c.person).where(_AMONG_WANTED).distinct()
_OF_ONE = sa.select(facts.c.kind, facts.c.value, facts.c.standing).where(
    facts.c.person == sa.bindparam("person", type_=sa.Text()), facts.c.standing > 0
)
_CONTROLS_TO_PASS = sa.select(facts.c.person, facts.c.kind, facts.c.value, facts.c.position).where(
    _AMONG_WANTED, facts.c.kind.in_(PASSED_ON), facts.c.standing == int(Standing.HOLDS)
)


class People:
    def __init__(self, database: Database, tail: Tail) -> None:
        self._database, self._tail = database, tail
        self._of_one = database.prepared(_OF_ONE)

    def trail(self, person: str, since: int = 0) -> Trail:
        """The newest events that became this person's after `since`, oldest first, and all their facts."""
        return Trail(self._tail.recent(person, since), list(map(Fact._make, self._of_one(person=person))))

    def having_trails(self, people: Sequence[str]) -> set[str]:
        with self._database.reading() as connection:
            found = {
                key for run in in_runs(people) for key in connection.scalars(_WITH_FACTS, {"wanted": run})
            }
        return found | self._tail.having_events(people)

    def everyone(self) -> list[str]:
        with self._database.reading() as connection:
            return list(connection.scalars(sa.select(facts.c.person).distinct()))

    def facts(self, kind: str, after: int = 0) -> list[tuple[str, str, int]]:
        """Everybody's of one kind, withdrawn ones too: the person, the value and its standing."""
        query = sa.select(facts.c.person, facts.c.value, facts.c.standing)
        with self._database.reading() as connection:
            found = connection.execute(query.where(facts.c.kind == kind, facts.c.position > after))
            return [tuple(row) for row in found]

    def state(self, stated: Iterable[tuple[str, Fact]]) -> None:
        with self._database.writing() as writing:
            rows = [
                {
                    "person": person,
                    "kind": kind,
                    "value": value,
                    "standing": int(standing),
                    "position": writing.next_change() if kind == OPTED_OUT else writing.next(),
                }
                for person, (kind, value, standing) in stated
            ]
            self._database.upsert(writing, facts, rows)

    def forget(self, kind: str, opening: str) -> None:
        """Everybody's facts of one kind whose value begins so."""
        begins = sa.func.substr(facts.c.value, 1, len(opening)) == opening
        with self._database.writing() as writing:
            writing.execute(sa.delete(facts).where(facts.c.kind == kind, begins))

    def note(self, stored: Iterable[tuple[int, NewEvent]], signs_in: bool = True) -> list[Handover]:
        """Keep what events, each with its position, say of people. Returns their sign-ins."""
        stated: Rows = []
        handovers = []
        for position, event in stored:
            user, visitor = event.user_id, event.visitor_id
            if user and visitor and signs_in:
                handovers.append(Handover(VISITOR + visitor, USER + user, position))
            if event.event == "dismiss" and (person := person_key(user, visitor)):
                stated.append((position, person, ITEM, event.item_id))
            if user and event.email and event.email != user:
                stated.append((position, USER + user, ALSO_CALLED, event.email))
                stated.append((position, USER + event.email, ALIAS_OF, user))
        if stated or handovers:
            with self._database.writing() as writing:
                self._hold(writing, stated)
                self._pass_controls(writing, handovers)
                self._hold(
                    writing,
                    [(at, browser, SIGNED_IN, user.removeprefix(USER)) for browser, user, at in handovers],
                )
        return handovers

    def _hold(self, writing: Writing, stated: Iterable[tuple[Any, ...]]) -> None:
        names, holds = ("position", "person", "kind", "value"), {"standing": int(Standing.HOLDS)}
        self._database.upsert(
            writing, facts, [dict(zip(names, each, strict=True)) | holds for each in stated]
        )

    def _pass_controls(self, writing: Writing, handovers: list[Handover]) -> None:
        """A browser's controls go to the next customer who is named on it."""
        for run in in_runs(list({each.browser for each in handovers})):
            for browser, kind, value, position in writing.execute(_CONTROLS_TO_PASS, {"wanted": run}).all():
                heirs = [each for each in handovers if each.browser == browser and each.position > position]
                if heirs:
                    passed = Fact(kind, value, Standing.HANDED_OVER)
                    self.state([(heirs[0].customer, Fact(kind, value)), (browser, passed)])
