"""SQLite, set up so that a commit survives a power cut and a deleted row leaves no bytes."""

import errno
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.dialects.sqlite import insert

from endcap.errors import StoreError
from endcap.store.database import Database, Rows

# Indexes are written all over, so a long write-ahead log lets one checkpoint serve many commits.
PRAGMAS = {"journal_mode": "wal", "synchronous": 2, "secure_delete": 1, "wal_autocheckpoint": 16_000}
_PATIENCE_SECONDS = 30


class SQLite(Database):
    upsert_into = staticmethod(insert)
    _outages = (sqlite3.DatabaseError,)

    def __init__(self, path: Path) -> None:
        self.path, self.name = path.absolute(), str(path)
        self.engine = sa.create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=sa.QueuePool,
            pool_use_lifo=True,
            max_overflow=-1,
            paramstyle="named",
            hide_parameters=True,
        )
        # Before SQLite 3.51.3, a write beside another process's checkpoint can corrupt the log.
        self._one_writer = FileLock(f"{self.path}.lock", _PATIENCE_SECONDS)
        super().__init__()

    def _connect(self) -> sqlite3.Connection:
        if not self._ready:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
        connection = sqlite3.connect(
            self.path, _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
        )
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
        connection.execute("PRAGMA temp_store = memory")  # so that a sort spills no ids to a scratch file
        connection.execute(f"PRAGMA journal_size_limit = {2**27}")
        return connection

    _new_reader = _connect

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._one_writer.acquire(poll_interval=0.001):
            yield

    @contextmanager
    def _locked(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection, self._turn(), connection.begin():
            connection.exec_driver_sql("BEGIN IMMEDIATE")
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
        # The driver binds None several times slower than a value, so blank columns are left out.
        columns = zip(table.c.keys(), zip(*rows, strict=True), strict=False)
        if filled := {name: values for name, values in columns if values.count(None) < len(rows)}:
            sql = f"INSERT INTO {table.name} ({', '.join(filled)}) VALUES ({', '.join('?' * len(filled))})"
            connection.connection.cursor().executemany(sql, zip(*filled.values(), strict=True))  # type: ignore[arg-type]

    def scrub(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with self._reporting(), self._writer, self.engine.connect() as connection, self._turn():
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"A long read of {self.name} keeps deleted rows in its write-ahead log. Try again."
                    )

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
