"""People's one table: each row is a fact about one customer or one browser."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sa

from endcap.store.database import Database, in_runs
from endcap.store.records import (
    ALIAS_OF,
    ALSO_CALLED,
    CONTROLS,
    DISMISSALS,
    ITEM,
    MOST_DISMISSALS,
    SIGNED_IN,
    USER,
    VARIANT,
    VISITOR,
    Fact,
    Handover,
    NewEvent,
    Standing,
    StoredFact,
    person_key,
)
from endcap.store.schema import facts

_PASSED_ON = (*CONTROLS, VARIANT)  # from a browser to the customer who signs in on it
_LINKS = (SIGNED_IN, ALIAS_OF, ALSO_CALLED)  # whose value is a customer's name
_FACT = (facts.c.kind, facts.c.value, facts.c.standing)
_STANDS = facts.c.standing != int(Standing.WITHDRAWN)
_HOLDS = int(Standing.HOLDS)


class Facts:
    def __init__(self, database: Database) -> None:
        self._database = database
        is_theirs = facts.c.person == sa.bindparam("person", type_=sa.Text())
        self._of = database.prepared(sa.select(*_FACT).where(is_theirs, _STANDS))

    def of(self, person: str) -> list[Fact]:
        """Return the facts that stand under one key. It is quick enough for a request, and sees only commits."""
        return [Fact._make(row) for row in self._of(person=person)]

    def of_each(self, people: Collection[str], kinds: Collection[str] = ()) -> dict[str, list[StoredFact]]:
        """Return the facts that stand under each of these keys that has any: all, or those of some kinds."""
        found, wanted = defaultdict(list), [facts.c.kind.in_(kinds)] if kinds else []
        for run in in_runs(list(people)):
            for fact in self._select(facts.c.person.in_(run), _STANDS, *wanted):
                found[fact.person].append(fact)
        return dict(found)

    def having_any(self, people: Sequence[str]) -> set[str]:
        queries = (
            sa.select(facts.c.person).where(facts.c.person.in_(run)).distinct() for run in in_runs(people)
        )
        with self._database.reading() as connection:
            return {key for query in queries for key in connection.scalars(query)}

    def of_kind(self, *kinds: str, after: int = 0) -> list[StoredFact]:
        """Return everybody's facts of these kinds that were stated after a position, withdrawn ones too."""
        return self._select(facts.c.kind.in_(kinds), facts.c.position > after)

    def naming(self, kind: str, values: Collection[str]) -> list[StoredFact]:
        """Return everybody's facts of one kind that have one of these values."""
        runs = in_runs(list(values))
        return [fact for run in runs for fact in self._select(facts.c.kind == kind, facts.c.value.in_(run))]

    def people(self) -> list[str]:
        with self._database.reading() as connection:
            return list(connection.scalars(sa.select(facts.c.person).distinct()))

    def count_dismissals(self, people: Collection[str]) -> dict[str, int]:
        counts: dict[str, int] = {}
        counting = sa.select(facts.c.person, sa.func.count()).group_by(facts.c.person)
        with self._database.reading() as connection:
            for run in in_runs(list(people)):
                query = counting.where(facts.c.person.in_(run), facts.c.kind.in_(DISMISSALS), _STANDS)
                counts.update((key, count) for key, count in connection.execute(query))
        return counts

    def state(self, stated: Iterable[tuple[str, Fact]]) -> None:
        """Store facts under their keys."""
        if stated := list(stated):
            with self._database.writing() as writing:
                position = writing.next()
                self._put([StoredFact(person, *fact, position) for person, fact in stated])

    def note(self, events: Iterable[tuple[int, NewEvent]], signs_in: bool = True) -> list[Handover]:
        """Store what events, each with its position, say of people. Return their sign-ins."""
        stated, handovers = [], []
        for position, event in events:
            user, visitor = event.user_id, event.visitor_id
            if user and visitor and signs_in:
                handovers.append(Handover(VISITOR + visitor, USER + user, position))
                stated.append(StoredFact(VISITOR + visitor, SIGNED_IN, user, _HOLDS, position))
            if event.event == "dismiss" and event.item_id and (person := person_key(user, visitor)):
                stated.append(StoredFact(person, ITEM, event.item_id, _HOLDS, position))
            if user and event.email and event.email != user:
                stated.append(StoredFact(USER + user, ALSO_CALLED, event.email, _HOLDS, position))
                stated.append(StoredFact(USER + event.email, ALIAS_OF, user, _HOLDS, position))
        if stated:
            self._put(stated)
        if handovers:
            self._pass_on(handovers)
        return handovers

    def delete(self, people: Collection[str], kinds: Collection[str]) -> None:
        for run in in_runs(list(people)):
            self._delete(facts.c.person.in_(run), facts.c.kind.in_(kinds))

    def erase(self, people: Collection[str], users: Collection[str], through: int) -> None:
        """Delete what was stated until a position under these keys, and the links from others to these users."""
        naming = facts.c.kind.in_(_LINKS) & facts.c.value.in_(users)
        self._delete(facts.c.person.in_(people) | naming, facts.c.position <= through)

    def forget(self, kind: str, beginning: str) -> None:
        """Delete everybody's facts of one kind whose value begins so."""
        self._delete(facts.c.kind == kind, sa.func.substr(facts.c.value, 1, len(beginning)) == beginning)

    def _pass_on(self, handovers: list[Handover]) -> None:
        """Give a browser's controls to the next customer who is named on it."""
        passed = []
        browsers = self.of_each({each.browser for each in handovers}, _PASSED_ON)
        for fact in (fact for own in browsers.values() for fact in own if fact.standing == _HOLDS):
            later = (
                each for each in handovers if each.browser == fact.person and each.position > fact.position
            )
            if heir := next(later, None):
                passed.append((heir.customer, fact))
        if not passed:
            return
        held, stated = Counter(self.count_dismissals({customer for customer, _ in passed})), []
        for customer, fact in passed:
            held[customer] += fact.kind in DISMISSALS
            if fact.kind not in DISMISSALS or held[customer] <= MOST_DISMISSALS:
                stated.append((customer, Fact(fact.kind, fact.value)))
            stated.append((fact.person, Fact(fact.kind, fact.value, Standing.HANDED_OVER)))
        self.state(stated)

    def _put(self, stored: Sequence[StoredFact]) -> None:
        with self._database.writing() as writing:
            rows = [fact._asdict() | {"standing": int(fact.standing)} for fact in stored]
            self._database.upsert(writing, facts, rows)
            if any(fact.kind in CONTROLS for fact in stored):
                writing.changed = writing.position  # every worker holds them, for when the store is down

    def _select(self, *conditions: sa.ColumnElement[bool]) -> list[StoredFact]:
        query = sa.select(*(facts.c[name] for name in StoredFact._fields)).where(*conditions)
        with self._database.reading() as connection:
            return [StoredFact._make(row) for row in connection.execute(query)]

    def _delete(self, *conditions: sa.ColumnElement[bool]) -> None:
        with self._database.writing() as writing:
            writing.execute(sa.delete(facts).where(*conditions))
