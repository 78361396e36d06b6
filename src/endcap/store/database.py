"""Connections, the one writer at a time, and one kind of error for a store that is out of order."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from endcap.errors import StoreError
from endcap.store import migrations, schema
from endcap.store.records import Head

Rows = list[tuple[Any, ...]]
VALUES_PER_QUERY = 5000


class Writing:
    """A transaction that holds the log's lock, so positions are taken in the order of their commits."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection, self.execute = connection, connection.execute
        # What every write pays for goes straight to the driver, since requests wait while Python works.
        self._cursor = connection.connection.cursor()
        self._cursor.execute(f"SELECT position, changed, served FROM {schema.head.name}")
        self.position, self.changed, self.served = self._found = self._cursor.fetchall()[0]
        self._marker = "%s" if connection.dialect.paramstyle == "pyformat" else "?"

    def next(self, count: int = 1) -> int:
        """The first of `count` new positions."""
        self.position += count
        return self.position - count + 1

    def next_change(self) -> int:
        """A position for something that every worker has to apply."""
        self.changed = self.next()
        return self.changed

    def stored(self, column: sa.Column[Any], values: Sequence[Any], where: str = "1 = 1") -> set[Any]:
        """Return those of the values that the column holds, in a row that meets the SQL condition `where`."""
        found = set()
        for run in in_runs(values):
            among = ", ".join([self._marker] * len(run))
            self._cursor.execute(
                f"SELECT {column.name} FROM {column.table.name} WHERE {column.name} IN ({among}) AND {where}",
                run,
            )
            found.update([value for (value,) in self._cursor.fetchall()])
        return found

    def finish(self) -> None:
        if (ends := (self.position, self.changed, self.served)) != self._found:
            moving = "UPDATE {0} SET position = {1}, changed = {1}, served = {1}"
            self._cursor.execute(moving.format(schema.head.name, self._marker), ends)


class Database(ABC):
    """Connects, and migrates, on first use: a store that is down at the start is only a store that is down."""

    engine: sa.Engine
    name: str  # for messages, so without a password
    upsert_into: Callable[[sa.Table], Any]
    _outages: tuple[type[Exception], ...]  # the driver's errors that are no fault of the query

    def __init__(self) -> None:
        self._ready = False
        self.on_first_write: Callable[[], None] | None = None
        # A folder that only reads the database, as for a trial training, must leave the rows to the shop's own.
        self.may_trim: Callable[[], bool] = lambda: True
        self._local = threading.local()
        self._writer = threading.RLock()
        self._readers: list[Any] = []  # idle connections of the driver's own
        self.head = self.prepared(sa.select(*(schema.head.c[name] for name in Head._fields)))

    @abstractmethod
    def _locked(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that no other writer, in any process, overlaps."""

    @abstractmethod
    def _snapshot(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that sees one moment throughout."""

    @abstractmethod
    def _new_reader(self) -> Any:
        """A driver's connection in autocommit."""

    @abstractmethod
    def _is_full(self, error: BaseException) -> bool: ...

    @abstractmethod
    def insert(self, connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
        """Whole rows, the quickest way that the driver has."""

    @abstractmethod
    def scrub(self) -> None:
        """Leave no bytes of deleted rows in the database's files."""

    @abstractmethod
    def shrink(self) -> None:
        """Give the disk back its room, if most of the rows have been deleted."""

    @abstractmethod
    def exclusive(self, name: str) -> AbstractContextManager[bool]:
        """True for the one process, on any machine, that gets this lock. It does not wait."""

    @cached_property
    def identity(self) -> str:
        """Positions mean something only in the store that gave them out, and in its copies."""
        with self.reading() as connection:
            return connection.execute(sa.select(schema.head.c.store)).scalar_one()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        if writing := getattr(self._local, "writing", None):
            yield writing.connection
            return
        with self._reporting():
            self._open()
            with self._snapshot() as connection:
                yield connection

    @contextmanager
    def writing(self) -> Iterator[Writing]:
        """Durable once the outermost one ends."""
        if writing := getattr(self._local, "writing", None):
            yield writing
            return
        with self._reporting(), self._writer:
            self._open()
            with self._locked() as connection:
                try:
                    self._local.writing = writing = Writing(connection)
                    yield writing
                    writing.finish()
                finally:
                    self._local.writing = None
            if notify := self.on_first_write:
                self.on_first_write = None
                notify()

    def prepared(self, query: sa.Executable) -> Callable[..., Rows]:
        """A query for the request path, run on the driver itself: SQLAlchemy would add 40 microseconds."""
        compiled = query.compile(self.engine)  # type: ignore[attr-defined]
        sql, constants = str(compiled), compiled.params
        readers = self._readers
        failures: tuple[type[Exception], ...] = (*self._outages, sa.exc.DBAPIError, OSError)

        def run(**values: Any) -> Rows:
            while True:
                idle = reader = None
                try:
                    try:
                        idle = reader = readers.pop()
                    except IndexError:
                        self._open()
                        reader = self._new_reader()
                    rows = reader.execute(sql, constants | values).fetchall()
                except failures as error:
                    self._close_readers(reader)
                    if idle is None or isinstance(error, TimeoutError):
                        raise self._failure(error) from error
                else:  # an idle connection may date from before a restart, so its failure is tried again
                    readers.append(reader)
                    return rows

        return run

    def upsert(self, writing: Writing, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            keys, statement = table.primary_key.columns.keys(), self.upsert_into(table)
            rest = {name: statement.excluded[name] for name in rows[0] if name not in keys}
            distinct = {tuple(row[key] for key in keys): row for row in rows}
            writing.execute(
                statement.on_conflict_do_update(index_elements=keys, set_=rest), list(distinct.values())
            )

    def close(self) -> None:
        self._close_readers(None)
        self.engine.dispose()

    def _close_readers(self, taken: Any) -> None:
        with suppress(IndexError):
            while True:
                (taken or self._readers.pop()).close()
                taken = None

    def _open(self) -> None:
        if not self._ready:
            with self._writer:
                with self._snapshot() as connection:
                    current = migrations.is_current(connection)
                if not current:
                    with self._locked() as connection:
                        migrations.upgrade(connection)
                self._ready = True

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(getattr(error, "orig", error), (*self._outages, sa.exc.TimeoutError, OSError)):
                raise self._failure(error) from error
            raise

    def _failure(self, error: BaseException) -> StoreError:
        cause = getattr(error, "orig", None) or error
        if self._is_full(cause):
            return StoreError(
                f"The disk of the store at {self.name} is full, so nothing was saved. Free some space and try again."
            )
        said = next(iter(str(cause).splitlines()), type(cause).__name__)
        return StoreError(
            f"The store at {self.name} cannot be used ({said}). Check that it is there and running, and try again."
        )


def in_runs(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """As many values at a time as one query takes."""
    return (values[at : at + VALUES_PER_QUERY] for at in range(0, len(values), VALUES_PER_QUERY))
