"""The tables of a SQLite or PostgreSQL database, or the rows of a query. Nothing is ever written."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from endcap.data.long_tables import gathered
from endcap.errors import ConfigError, DataError, Detail, Remedy
from endcap.readers.containers.frames import series_of
from endcap.readers.containers.sheet import ROW, SAMPLED_ROWS, Sheet

if TYPE_CHECKING:
    import sqlalchemy as sa

_BATCH_ROWS = 100_000


class SourceDatabase:
    """`option` is the one that takes a query, for messages. `name` holds no password."""

    def __init__(self, source: str | Path, option: str) -> None:
        self.name, self._engine = _engine(source)
        self._option = option

    def query(self, query: str) -> Sheet:
        with self.connected() as connection:
            headers, rows = _fetched(connection, query.strip().rstrip(";"))
        if rows.is_empty():
            raise DataError(f"The query of {self.name} gave no rows.", self._remedy("Give another"))
        return Sheet.of(self.name, rows, headers, height=rows.height)

    def tables(self) -> list[Sheet]:
        """Each table that has rows. Only its first ones are fetched until its columns are asked for."""
        import sqlalchemy as sa

        sheets: list[Sheet] = []
        with self.connected() as connection:
            for table in sorted(sa.inspect(connection).get_table_names()):
                headers, rows = _fetched(
                    connection, f"SELECT * FROM {self.quoted(table)} LIMIT {SAMPLED_ROWS}"
                )
                if rows.height:
                    cells, name = rows.lazy().with_row_index(ROW, 1), f"{self.name} ({table})"
                    sheets.append(DatabaseTable(name, headers, cells, database=self, table=table))
        if not sheets:
            raise DataError(f"{self.name} has no table with rows.", self._remedy("Say what to read"))
        return sheets

    def quoted(self, identifier: str) -> str:
        return '"' + identifier.replace('"', '""') + '"'

    @contextmanager
    def connected(self) -> Iterator["sa.Connection"]:
        import sqlalchemy as sa

        try:
            with self._engine.connect() as connection:
                yield connection.execution_options(postgresql_readonly=True)
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
            remedy = self._remedy("Check its address, and say what to read")
            raise DataError(f"{self.name} cannot be read.", remedy, Detail(cause)) from None
        finally:
            self._engine.dispose()

    def _remedy(self, action: str) -> Remedy:
        return Remedy(action, self._option, ("SQL",))


@dataclass(kw_only=True)
class DatabaseTable(Sheet):
    """Its `cells` are only its first rows."""

    database: SourceDatabase
    table: str

    def load(self, columns: Mapping[str, int], parsers: Mapping[str, pl.Expr] | None = None) -> pl.DataFrame:
        if self.first_rows.height < SAMPLED_ROWS:
            return super().load(columns)
        quoted = self.database.quoted
        selected = ", ".join(quoted(self.headers[at]) for at in columns.values())
        with self.database.connected() as connection:
            _, rows = _fetched(connection, f"SELECT {selected} FROM {quoted(self.table)}")
        whole = Sheet.of(self.name, rows, height=rows.height)
        return whole.load({name: at for at, name in enumerate(columns)})


def _fetched(connection: "sa.Connection", query: str) -> tuple[list[str], pl.DataFrame]:
    """The headers and the rows, whose columns are named "0", "1" and so on."""
    result = connection.exec_driver_sql(
        query, execution_options={"stream_results": True, "no_parameters": True}
    )
    headers = list(result.keys())
    if not (first := result.fetchmany(_BATCH_ROWS)):
        return headers, pl.DataFrame()
    return headers, gathered(map(_frame, chain([first], result.partitions(_BATCH_ROWS))))


def _engine(source: str | Path) -> tuple[str, "sa.Engine"]:
    """A name for messages, which holds no password, and an engine."""
    import sqlalchemy as sa

    try:
        url = (
            sa.URL.create("sqlite", database=str(source)) if isinstance(source, Path) else sa.make_url(source)
        )
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError(
            "A database's address reads like postgresql://user@host/name or sqlite:///shop.db."
        ) from None
    backend = url.get_backend_name()
    if backend == "sqlite":
        path = Path(url.database or "")
        if not path.is_file():
            raise DataError(f"There is no database at {path}. Check the path.")
        address = f"{path.resolve().as_uri()}?mode=ro"
        return str(path), sa.create_engine("sqlite://", creator=lambda: sqlite3.connect(address, uri=True))
    if backend not in ("postgresql", "postgres"):
        raise ConfigError(
            f"endcap reads files, SQLite and PostgreSQL, not {backend}://. Save the export as a file."
        )
    try:
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"), connect_args={"connect_timeout": 20}
        )
    except ImportError:
        raise ConfigError("Reading PostgreSQL needs a driver: pip install 'endcap[postgres]'.") from None
    return f"the database {url.database or url.host}", engine


def _frame(rows: Sequence[Sequence[object]]) -> pl.DataFrame:
    return pl.DataFrame([series_of(str(at), values) for at, values in enumerate(zip(*rows, strict=True))])
