"""The rows of a query against SQLite or PostgreSQL. Nothing is ever written."""

import sqlite3
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from endcap.data.spilling import gathered
from endcap.errors import ConfigError, DataError
from endcap.readers.containers.frames import series_of
from endcap.readers.containers.sheet import Sheet

if TYPE_CHECKING:
    import sqlalchemy as sa

_BATCH_ROWS = 100_000


def read_database(source: str | Path, query: str | None, flag: str) -> Sheet:
    import sqlalchemy as sa

    name, engine = _engine(source)
    try:
        with engine.connect() as connection:
            if query is None:
                tables = sa.inspect(connection).get_table_names()
                if len(tables) != 1:
                    raise ConfigError(
                        f"Say what to read from {name} with {flag} 'SELECT ...'. "
                        f"Its tables are: {', '.join(tables) or 'none'}."
                    )
                query = f"SELECT * FROM {engine.dialect.identifier_preparer.quote_identifier(tables[0])}"
            result = connection.execution_options(
                postgresql_readonly=True, stream_results=True, no_parameters=True
            ).exec_driver_sql(query.strip().rstrip(";"))
            headers = list(result.keys())
            if not (first := result.fetchmany(_BATCH_ROWS)):
                raise DataError(f"The query of {name} gave no rows. Check the query in {flag}.")
            rows = gathered(map(_frame, chain([first], result.partitions(_BATCH_ROWS))))
    except sa.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
        raise DataError(
            f"{name} cannot be read ({cause}). Check its address and the query in {flag}."
        ) from None
    finally:
        engine.dispose()
    return Sheet.of(name, rows, headers, height=rows.height)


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
