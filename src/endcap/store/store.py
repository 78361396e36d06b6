"""The live store. Every method raises `StoreError` while the database is down or its disk is full."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import orjson
import polars as pl
import sqlalchemy as sa

from endcap.errors import ConfigError
from endcap.store import DATABASE_URL, ELSEWHERE, address_of, logs, schema
from endcap.store.catalogue_log import CatalogueLog
from endcap.store.database import Database, Writing, in_runs
from endcap.store.documents import Documents
from endcap.store.drafts import draft_beside
from endcap.store.email_hashes import digest
from endcap.store.erasure import Subject
from endcap.store.facts import Facts
from endcap.store.files import replace_text, replacing
from endcap.store.folder import Folder
from endcap.store.logs import EVENT_LOG, SERVED_LOG, Log
from endcap.store.partitions import EVENTS
from endcap.store.records import (
    OPTED_OUT,
    Head,
    LogMark,
    NewEvent,
    ServedList,
    Tombstone,
    by_kind,
)
from endcap.store.sqlite import SQLite
from endcap.store.tail import Tail

_INTERNAL_COLUMNS = ("person", "origin", "as_of")
_COPIED_AT_ONCE = 5000
# Of a served list, stored as JSON.
_LISTED_COLUMNS = [
    schema.served.c.keys().index(name) for name in ("items", "placed_by", "propensities", "rules")
]
_IS_NOT_MAILED = schema.served.c.mailing.is_(None)
_MAILED = sa.select(*schema.served.c["user_id", "time", "items"]).where(
    schema.served.c.user_id.in_(sa.bindparam("wanted", expanding=True)), schema.served.c.mailing.is_not(None)
)


class Store:
    """The SQL store at `address`, and what it has sealed into `folder`."""

    def __init__(self, address: str | Path, folder: Folder) -> None:
        self._database, self._folder = _database_at(address), folder
        self.documents = Documents(self._database)
        self.catalogue_log = CatalogueLog(self._database)
        self.tail = Tail(self._database)
        self.facts = Facts(self._database)
        self.event_log = Log(EVENT_LOG, self._database, folder.partitions)
        self.served_log = Log(SERVED_LOG, self._database, folder.partitions)

    @classmethod
    def of(cls, folder: Folder, url: str | None = None) -> Self:
        store = cls(address := address_of(folder.path, url), folder)
        if isinstance(address, str):
            store._database.on_first_write = partial(_note_address, folder, store._database.name)
            store._database.may_trim = _writer_mark(folder).exists
        return store

    def __repr__(self) -> str:
        return f"Store({self._database.name!r})"

    def close(self) -> None:
        self._database.close()

    def transaction(self) -> AbstractContextManager[Writing]:
        """The calls within it, on this thread, happen all or not at all, with no other writer between."""
        return self._database.writing()

    def exclusive(self, name: str) -> AbstractContextManager[bool]:
        """True for the one process, on any replica, that gets the lock of this name. It does not wait."""
        return self._database.exclusive(name)

    def head(self) -> Head:
        return Head._make(self._database.head()[0])

    @property
    def identity(self) -> str:
        """Positions mean something only in the store that gave them out, and in its copies."""
        return self._database.identity

    def position_of(self, mark: LogMark | None) -> int:
        """Return how far into this store's log a mark reaches."""
        return mark.position if mark and mark.store == self.identity else 0

    def append(self, events: Sequence[NewEvent], signs_in: bool = True) -> list[int | None]:
        """Store events durably, and return the position of each: None where its `event_id` is stored already.

        With `signs_in`, one that has both ids gives the browser's visit to the customer.
        """
        with self._database.writing() as writing:
            # A database that was put back to its own backup would give out sealed positions again.
            writing.position = max(writing.position, self.event_log.sealed_to())
            positions = self.tail.append(events)
            stored = [(at, event) for at, event in zip(positions, events, strict=True) if at is not None]
            if handovers := self.facts.note(stored, signs_in):
                self.tail.hand_over(handovers)
        return positions

    def note(self, events: Sequence[NewEvent]) -> None:
        """Store what events say of people, and not the events."""
        with self._database.writing() as writing:
            if handovers := self.facts.note([(writing.next(), event) for event in events]):
                self.tail.hand_over(handovers)

    def events(
        self,
        after: int = 0,
        through: int | None = None,
        since: float | None = None,
        columns: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """Return the live events as they came, in the log's order. `since` is about when they were received."""
        names = list(columns or (name for name in self.event_log.columns if name not in _INTERNAL_COLUMNS))
        rows = self.event_log.scan(after, through, since, list(dict.fromkeys(["position", *names])))
        return rows.sort("position").select(names).collect()

    def scan_events(self, after: int = 0, columns: Sequence[str] | None = None) -> pl.LazyFrame:
        """Return the live events but for impressions, in the log's order, read only as far as a query needs."""
        return self.event_log.scan(after, columns=columns, kind=EVENTS)

    def last_received(self) -> float | None:
        """Return when the newest event arrived."""
        sealed = self._folder.partitions.manifest().stores.get(self.identity)
        times = [each.latest for each in sealed.partitions.get(EVENTS, ()) if each.latest] if sealed else []
        return self.tail.last_received() or max(times, default=None)

    def log_served(self, lists: Sequence[ServedList]) -> None:
        with self._database.writing() as writing:
            first = max(writing.served, self.served_log.sealed_to()) + 1
            rows = [_as_stored(position, each) for position, each in enumerate(lists, first)]
            writing.served = first + len(rows) - 1
            self._database.insert(writing.connection, schema.served, rows)

    def served(self, since: float | None = None, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Return a row for each list, with the fields of `ServedList`."""
        return self.served_log.scan(since=since, columns=columns).collect()

    def scan_served(self, after: int = 0, columns: Sequence[str] | None = None) -> pl.LazyFrame:
        return self.served_log.scan(after, columns=columns)

    def last_mailed(self, users: Sequence[str]) -> dict[str, dict[str, float]]:
        """Return, for each of these customers who has had a mailing, when each product was last in one."""
        found: dict[str, dict[str, float]] = {}
        with self._database.reading() as connection:
            rows = [row for run in in_runs(users) for row in connection.execute(_MAILED, {"wanted": run})]
        for user, moment, items in sorted(rows, key=lambda row: row.time):
            found.setdefault(user, {}).update(dict.fromkeys(orjson.loads(items), moment))
        return found

    def seal_due(self) -> bool:
        """Seal one run of each log that has a whole one waiting, unless another process is writing the folder."""
        due = [log for log in (self.event_log, self.served_log) if log.count_unsealed() >= logs.SEALED_ROWS]
        if not due:
            return False
        with self._folder.locked_if_free() as is_free:
            if is_free:
                for log in due:
                    log.seal()
                self.served_log.trim(_IS_NOT_MAILED)
            return is_free

    def seal(self) -> LogMark:
        """Seal all that the logs hold now, and return how far the sealed events reach."""
        for log in (self.event_log, self.served_log):
            if log.count_unsealed():
                with self._folder.locked():
                    while log.seal() >= logs.SEALED_ROWS:
                        pass
                    self.served_log.trim(_IS_NOT_MAILED)
        return LogMark(self.identity, self.event_log.sealed_to())

    def shrink(self) -> None:
        """Give the disk back its room, if most of the rows have been deleted."""
        self._database.shrink()

    def people(self) -> tuple[list[str], list[str]]:
        """Return every customer and every visitor with an event, a control or a served list."""
        users, visitors = map(set, by_kind(self.facts.people()))
        for log in (self.event_log, self.served_log):
            for rows in (log.scan(columns=["user_id", "visitor_id"]), log.scan_other_stores()):
                named = rows.select("user_id", "visitor_id").unique().collect()
                users.update(named["user_id"].drop_nulls())
                visitors.update(named["visitor_id"].drop_nulls())
        return sorted(users), sorted(visitors)

    def opted_out(self) -> tuple[list[str], list[str]]:
        """The customers and the visitors."""
        return by_kind([fact.person for fact in self.facts.of_kind(OPTED_OUT) if fact.standing])

    def subject(
        self, users: Collection[str], visitors: Collection[str], until: float | None = None
    ) -> Subject:
        """Return what is held under one person's names: all, or what was received until they were erased."""
        return Subject(self, self._database, users, visitors, until)

    def scrub(self) -> None:
        """Leave no bytes of deleted rows in the database's files."""
        self._database.scrub()

    def digest(self, kind: str, name: str) -> str:
        """Return how a tombstone names a "user" or a "visitor"."""
        return digest(self._folder.hasher.key, kind, name)

    def tombstones(self, after: int = 0) -> dict[str, Tombstone]:
        query = sa.select(schema.tombstones).where(schema.tombstones.c.position > after)
        with self._database.reading() as connection:
            return {name: Tombstone(*rest) for name, *rest in connection.execute(query)}

    def add_tombstones(self, times: Mapping[str, float]) -> set[str]:
        """Store when each digest was erased, and return those for which that is news."""
        with self._database.writing() as writing:
            known = self.tombstones_of(times)
            new = {name: at for name, at in times.items() if name not in known or known[name].time < at}
            if new:
                position = writing.next_change()
                rows = [{"digest": name, "time": at, "position": position} for name, at in new.items()]
                self._database.upsert(writing, schema.tombstones, rows)
        return set(new)

    def tombstones_of(self, digests: Collection[str]) -> dict[str, Tombstone]:
        table = schema.tombstones
        queries = (sa.select(table).where(table.c.digest.in_(run)) for run in in_runs(list(digests)))
        with self._database.reading() as connection:
            return {name: Tombstone(*rest) for query in queries for name, *rest in connection.execute(query)}

    def backup(self, path: Path) -> None:
        """The store at one moment, as one SQLite file, while writers carry on."""
        with replacing(path) as draft, closing(SQLite(draft)) as copy:
            _copy(self._database, copy)

    def restore(self, path: Path) -> None:
        """Load a backup into this store, which must be empty."""
        if not path.is_file():
            raise ConfigError(f"There is no file {path}. Give the path of a backup of the store.")
        with draft_beside(self._folder.path / path.name) as draft:
            shutil.copyfile(path, draft)  # opening it would migrate it, and a backup may be read-only
            with closing(SQLite(draft)) as source:
                _copy(source, self._database)
        vars(self._database).pop("identity", None)


def _as_stored(position: int, served: ServedList) -> tuple[Any, ...]:
    row: list[Any] = [position, *served]
    for at in _LISTED_COLUMNS:
        if row[at] is not None:
            row[at] = orjson.dumps(row[at]).decode()
    return tuple(row)


def _note_address(folder: Folder, name: str) -> None:
    with suppress(OSError):  # a replica may have the folder read-only
        if not (note := folder.path / ELSEWHERE).exists():
            replace_text(note, name)
        (mark := _writer_mark(folder)).parent.mkdir(mode=0o700, exist_ok=True)
        mark.touch()


def _writer_mark(folder: Folder) -> Path:
    """The file which says that the folder has written to its database from this path, as a copy has not."""
    return folder.path / "store" / f"writer-{sha256(bytes(folder.path.resolve())).hexdigest()[:16]}"


def _copy(source: Database, target: Database) -> None:
    with source.reading() as reading, target.writing() as writing:
        if writing.position or writing.served:
            raise ConfigError(f"The store at {target.name} is not empty. Restore into a new one.")
        writing.execute(sa.delete(schema.head))
        for table in schema.metadata.sorted_tables:
            everything = sa.select(table).execution_options(yield_per=_COPIED_AT_ONCE)
            for rows in reading.execute(everything).partitions():
                target.insert(writing.connection, table, list(map(tuple, rows)))


def _database_at(address: str | Path) -> Database:
    if isinstance(address, Path):
        return SQLite(address)
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return SQLite(Path(str(url.database)))
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise ConfigError(
            f"{DATABASE_URL} must look like postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///PATH. "
            "Leave it unset to keep the store in the shop folder."
        )
    try:
        from endcap.store.postgres import Postgres
    except ImportError:
        raise ConfigError("PostgreSQL needs its driver: pip install 'endcap[postgres]'.") from None
    return Postgres(url)
