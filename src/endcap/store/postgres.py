"""PostgreSQL, for several replicas."""

import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from time import monotonic
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from endcap.store import schema
from endcap.store.database import Database, Rows

_LOCKS = 0x656E6463  # "endc": the first half of each advisory lock's key
_LOG_LOCK = 0
# Locks and settings last for one transaction, since a pooler lends a server's session for no longer.
_BEGIN_WRITING = f"""
    SELECT pg_advisory_xact_lock({_LOCKS}, {_LOG_LOCK}),
    CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
_READ_SECONDS, _WRITE_SECONDS = 1.0, 60.0
_CONNECTING = {"connect_timeout": 2, "tcp_user_timeout": 10_000, "application_name": "endcap"}


class _Impatient(psycopg.Connection[Any]):
    """A server that has stopped answering, with its socket still open, counts as down."""

    patience = _WRITE_SECONDS

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        def watched() -> Any:
            deadline = monotonic() + self.patience
            try:
                state = next(gen)
                while (ready := (yield state)) or monotonic() < deadline:
                    state = gen.send(ready)
            except StopIteration as done:
                return done.value
            self.pgconn.finish()
            raise TimeoutError(f"no answer in {self.patience:g} s")

        return super().wait(watched(), *args, **options)


class Postgres(Database):
    upsert_into = staticmethod(insert)
    _outages = (
        psycopg.OperationalError,
        psycopg.InterfaceError,
        psycopg.errors.ReadOnlySqlTransaction,
        psycopg.errors.InsufficientPrivilege,
    )

    def __init__(self, url: sa.URL) -> None:
        url = url.set(drivername="postgresql+psycopg")
        self.name = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        self.engine = sa.create_engine(
            url, creator=self._connect, pool_pre_ping=True, pool_use_lifo=True, hide_parameters=True
        )
        self._options: Any = _CONNECTING | self.engine.dialect.create_connect_args(url)[1]  # type: ignore[operator]
        self._options["prepare_threshold"] = None  # PgBouncer may send the next statement to another server
        super().__init__()

    def _connect(self) -> _Impatient:
        return _Impatient.connect(**self._options)

    def _new_reader(self) -> _Impatient:
        connection = _Impatient.connect(**self._options, autocommit=True)
        connection.patience = _READ_SECONDS
        return connection

    @contextmanager
    def _locked(self) -> Iterator[sa.Connection]:
        with self.engine.connect().execution_options(isolation_level="READ COMMITTED") as connection:
            connection.exec_driver_sql(_BEGIN_WRITING)
            yield connection
            connection.commit()

    @contextmanager
    def _snapshot(self) -> Iterator[sa.Connection]:
        with self.engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
            yield connection

    def _is_full(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.DiskFull)

    def insert(self, connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
        names = ", ".join(f'"{name}"' for name in table.c.keys())  # noqa: SIM118
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def scrub(self) -> None:
        """Frees the dead rows' space for reuse. The server's own log and backups keep what they keep."""
        with self._reporting(), closing(self._connect()) as connection:
            connection.autocommit = True
            for table in (schema.events, schema.facts, schema.served):
                connection.execute(f"VACUUM {table.name}")

    def shrink(self) -> None:
        """That is left to autovacuum, since `VACUUM FULL` would keep readers waiting too."""

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        with self._reporting():
            connection = self._connect()
        with closing(connection):  # which ends the transaction, and frees the lock
            with self._reporting():
                key = zlib.crc32(name.encode()) >> 1 | 1
                rows = connection.execute(f"SELECT pg_try_advisory_xact_lock({_LOCKS}, {key})").fetchall()
            yield rows[0][0]
