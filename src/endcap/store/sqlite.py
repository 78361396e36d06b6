"""SQLite, set up so that a commit survives a power cut and a deleted row leaves no bytes."""

import errno
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.dialects.sqlite import insert

from endcap.errors import StoreError
from endcap.store.database import Database, Rows

# Indexes are written all over, a page for each event. Small pages make that fewer bytes, and a long
# write-ahead log lets one checkpoint serve many commits.
_PAGE_BYTES = 2048
PRAGMAS = {"journal_mode": "wal", "synchronous": 2, "secure_delete": 1, "wal_autocheckpoint": 32_000}
_PATIENCE_SECONDS = 30
_WRITER_CACHE_KB = 16_000  # holds the pages of a large commit, which would otherwise be written twice
_ROWS_PER_STATEMENT = 128
_MOST_COPIED_BYTES = 2**28  # a second or two


class SQLite(Database):
    upsert_into = staticmethod(insert)
    _outages = (sqlite3.DatabaseError,)

    def __init__(self, path: Path) -> None:
        self.path, self.name = path.absolute(), str(path)
        # A connection's cache is void once another has written, so one does all of a process's writing.
        self.engine, self._writing_engine = _engine(self._connect), _engine(self._connect_writer)
        # Before SQLite 3.51.3, a write beside another process's checkpoint can corrupt the log.
        self._one_writer = FileLock(f"{self.path}.lock", _PATIENCE_SECONDS)
        super().__init__()

    def _connect(self) -> sqlite3.Connection:
        if not self._ready:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
        connection = sqlite3.connect(
            self.path, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")  # of a new file
        for name, value in PRAGMAS.items():
            if connection.execute(f"PRAGMA {name}").fetchone()[0] == value:
                continue
            if name == "journal_mode":  # a write, which does not wait for others by itself
                with self._turn():
                    connection.execute(f"PRAGMA {name} = {value}")
            else:
                connection.execute(f"PRAGMA {name} = {value}")
            if connection.execute(f"PRAGMA {name}").fetchone()[0] != value:
                raise StoreError(
                    f"SQLite cannot set {name} to {value} for {self.name}. Keep the shop on a local disk, "
                    "or use PostgreSQL (ENDCAP_DATABASE_URL)."
                )
        connection.execute("PRAGMA fullfsync = 1")  # on macOS, a plain fsync stops at the drive's cache
        connection.execute("PRAGMA temp_store = memory")  # so that a sort spills no ids to a scratch file
        connection.execute(f"PRAGMA journal_size_limit = {2**27}")
        return connection

    _new_reader = _connect

    def _connect_writer(self) -> sqlite3.Connection:
        connection = self._connect()
        connection.execute(f"PRAGMA cache_size = -{_WRITER_CACHE_KB}")
        return connection

    def close(self) -> None:
        super().close()
        self._writing_engine.dispose()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._one_writer.acquire(poll_interval=0.001):
            yield

    @contextmanager
    def _locked(self) -> Iterator[sa.Connection]:
        with self._writing_engine.connect() as connection, self._turn(), connection.begin():
            connection.connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _snapshot(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    def _is_full(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorcode", None) in (
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_IOERR_SHMSIZE,
        ) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)

    def insert(self, connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
        """Many rows a statement: `executemany` would queue for the interpreter's lock after each one."""
        names, done = table.c.keys(), 0
        while done < len(rows):
            # A power of two, so that there are few statements to compile.
            count = min(1 << (len(rows) - done).bit_length() - 1, _ROWS_PER_STATEMENT)
            columns = zip(names, zip(*rows[done : done + count], strict=True), strict=False)
            # The driver binds None several times slower than a value, so blank columns are left out.
            filled = {name: values for name, values in columns if values.count(None) < count}
            values = list(chain.from_iterable(zip(*filled.values(), strict=True)))
            connection.connection.execute(_insertion(table.name, tuple(filled), count), values)
            done += count

    def scrub(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with self._reporting(), self._writer, self.engine.connect() as connection, self._turn():
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"A long read of {self.name} keeps deleted rows in its write-ahead log. Try again."
                    )

    def shrink(self) -> None:
        """SQLite reuses free pages, and never hands them back. Writers wait while what is left is copied."""
        with self.reading() as connection:
            pages, free, page_bytes = (
                connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
                for name in ("page_count", "freelist_count", "page_size")
            )
        if free > pages / 2 and (pages - free) * page_bytes <= _MOST_COPIED_BYTES:
            with self._reporting(), self._writer, self.engine.connect() as connection, self._turn():
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        lock = FileLock(self.path.with_name(f"{name}.lock"))
        with self._reporting(), suppress(Timeout):
            self._open()
            lock.acquire(blocking=False)
        try:
            yield lock.is_locked
        finally:
            lock.release()


def _engine(connect: Callable[[], sqlite3.Connection]) -> sa.Engine:
    return sa.create_engine(
        "sqlite://",
        creator=connect,
        poolclass=sa.QueuePool,
        pool_use_lifo=True,
        max_overflow=-1,
        paramstyle="named",
        hide_parameters=True,
    )


@lru_cache(256)
def _insertion(table: str, names: tuple[str, ...], rows: int) -> str:
    """OR FAIL spares the statement a journal of its own: on an error, the whole transaction is undone."""
    values = ", ".join([f"({', '.join('?' * len(names))})"] * rows)
    return f"INSERT OR FAIL INTO {table} ({', '.join(names)}) VALUES {values}"
