"""The two long logs, events and served lists. Rows arrive in SQL, and are sealed into the folder's partitions.

Sealing copies a run of rows and notes its last position in the manifest. The rows are deleted from SQL only
after that, so a crash in between leaves them in both places, and a reader takes each from one.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from endcap.errors import ConfigError, did_you_mean
from endcap.store import schema
from endcap.store.database import Database
from endcap.store.frames import frames
from endcap.store.partitions import EVENTS, IMPRESSIONS, SERVED, Partition, Partitions, SealedStore

SEALED_ROWS = 25_000  # a worker seals them beside its requests, with about 1.5 KB of scratch for each list
_MERGED_ROWS = 500_000
_DELETED_AT_ONCE = 5000  # so that no writer waits long
_TIMES = ("received", "timestamp", "time")
_LISTS = {"items": pl.String, "placed_by": pl.String, "propensities": pl.Float32, "rules": pl.String}
_IS_IMPRESSION = pl.col("event") == "impression"


class LogLayout(NamedTuple):
    table: sa.Table
    clock: str  # the column that says when a row was written
    kinds: dict[str, pl.Expr]  # the rows that go into each kind of partition
    hidden: tuple[str, ...] = ()  # columns that only serve look-ups in SQL


EVENT_LOG = LogLayout(
    schema.events, "received", {EVENTS: ~_IS_IMPRESSION, IMPRESSIONS: _IS_IMPRESSION}, ("retention", "known")
)
SERVED_LOG = LogLayout(schema.served, "time", {SERVED: pl.lit(True)})


class Log:
    """Whoever calls a method that changes partitions holds `Folder.locked`."""

    def __init__(self, layout: LogLayout, database: Database, partitions: Partitions) -> None:
        self._table, self._clock, self._kinds = layout.table, layout.clock, layout.kinds
        self._database, self._partitions = database, partitions
        self.columns = [column.name for column in layout.table.c if column.name not in layout.hidden]

    @cached_property
    def _empty(self) -> pl.LazyFrame:
        with self._database.reading() as connection:
            return self._rows(connection, self.columns, sa.false()).lazy()

    def sealed_to(self) -> int:
        """Return the position up to which the partitions hold every row."""
        return self._sealed().sealed_to.get(self._table.name, 0)

    def scan(
        self,
        after: int = 0,
        through: int | None = None,
        since: float | None = None,
        columns: Sequence[str] | None = None,
        kind: str | None = None,
    ) -> pl.LazyFrame:
        """Return the rows from those after the position `after` to `through`, as they are now.

        Those of one `kind` of partition are in the order of their positions.
        """
        names = list(columns or self.columns)
        if unknown := [name for name in names if name not in self.columns]:
            raise ConfigError(
                f"The log has no column {unknown[0]!r}.{did_you_mean(unknown[0], self.columns)}"
            )
        position, clock = self._table.c.position, self._table.c[self._clock]
        wanted, in_sql = [pl.col("position") > after], [position > max(after, self.sealed_to())]
        if through is not None:
            wanted.append(pl.col("position") <= through)
            in_sql.append(position <= through)
        if since is not None:
            wanted.append(pl.col(self._clock) >= _as_time(pl.lit(since)))
            in_sql.append(clock >= since)
        needed = ["position", *names, *(self._kinds[kind].meta.root_names() if kind else ())]
        with self._database.reading() as connection:
            unsealed = self._rows(connection, list(dict.fromkeys(needed)), *in_sql).lazy()

        def read(_: object) -> pl.LazyFrame:
            sealed = self._sealed()  # read after SQL, so that it has whatever was deleted there
            parts = [
                self._partitions.scan(partition).filter(wanted).select(names)
                for each in ([kind] if kind else self._kinds)
                for partition in sealed.partitions.get(each, ())
                if partition.last > after and (since is None or (partition.latest or 0) >= since)
            ]
            rest = unsealed.filter(pl.col("position") > sealed.sealed_to.get(self._table.name, 0))
            return pl.concat([*parts, (rest.filter(self._kinds[kind]) if kind else rest).select(names)])

        return self._partitions.reading(read)

    def count_unsealed(self) -> int:
        """Count the rows that wait, up to as many as one run takes."""
        position = self._table.c.position
        waiting = sa.select(position).where(position > self.sealed_to()).limit(SEALED_ROWS).subquery()
        with self._database.reading() as connection:
            return connection.execute(sa.select(sa.func.count()).select_from(waiting)).scalar_one()

    def seal(self) -> int:
        """Copy the oldest run of unsealed rows into partitions, and return how many. Writers do not wait."""
        position, start = self._table.c.position, self.sealed_to()
        run = sa.select(position).where(position > start).order_by(position).limit(SEALED_ROWS).subquery()
        with self._database.reading() as connection:
            if (last := connection.scalar(sa.select(sa.func.max(run.c.position)))) is None:
                return 0
            rows = self._rows(connection, self.columns, position > start, position <= last)
        with self._partitions.editing() as manifest:
            sealed = manifest.stores.setdefault(self._database.identity, SealedStore())
            sealed.sealed_to[self._table.name] = last
            for kind, belongs in self._kinds.items():
                if (own := rows.filter(belongs)).height:
                    partition = self._partitions.write(kind, own, self._clock, last)
                    sealed.partitions.setdefault(kind, []).append(partition)
        return rows.height

    def trim(self, *conditions: sa.ColumnElement[bool]) -> None:
        """Delete from SQL the sealed rows that meet the conditions."""
        position, after, sealed_to = self._table.c.position, 0, self.sealed_to()
        while self._database.may_trim():
            wanted = position > after, position <= sealed_to, *conditions
            run = sa.select(position).where(*wanted).order_by(position).limit(_DELETED_AT_ONCE).subquery()
            with self._database.reading() as connection:
                if (after := connection.scalar(sa.select(sa.func.max(run.c.position)))) is None:
                    return
            with self._database.writing() as writing:
                writing.execute(sa.delete(self._table).where(*wanted, position <= after))

    def remove_sealed(self, unwanted: pl.Expr) -> None:
        """Take rows out of the partitions, also those of a store that the shop used before this one."""
        with self._partitions.editing() as manifest:
            for sealed in manifest.stores.values():
                for kind in self._kinds.keys() & sealed.partitions.keys():
                    sealed.partitions[kind] = self._partitions.remove_rows(
                        sealed.partitions[kind], unwanted, self._clock
                    )

    def scan_other_stores(self) -> pl.LazyFrame:
        """Return what was sealed of the stores that the shop used before this one."""
        parts = [
            self._partitions.scan(partition)
            for identity, sealed in self._partitions.manifest().stores.items()
            if identity != self._database.identity
            for kind in self._kinds
            for partition in sealed.partitions.get(kind, ())
        ]
        return pl.concat([self._empty, *parts])

    def expire(self, kind: str, before: float) -> None:
        """Delete the sealed rows of one kind that were written before a time."""
        is_old = pl.col(self._clock) < _as_time(pl.lit(before))
        with self._partitions.editing() as manifest:
            for sealed in manifest.stores.values():
                kept = []
                for partition in sealed.partitions.get(kind, ()):
                    if (partition.earliest or 0) >= before:
                        kept.append(partition)
                    elif (partition.latest or 0) >= before:
                        kept += self._partitions.remove_rows([partition], is_old, self._clock)
                if kind in sealed.partitions:
                    sealed.partitions[kind] = kept

    def merge(self, kind: str) -> None:
        """Join neighbouring small partitions, so that their number follows the rows and not the days."""
        with self._partitions.editing() as manifest:
            for sealed in manifest.stores.values():
                if kind in sealed.partitions:
                    sealed.partitions[kind] = [
                        self._joined(kind, run) for run in _runs(sealed.partitions[kind])
                    ]

    def _joined(self, kind: str, run: list[Partition]) -> Partition:
        if len(run) == 1:
            return run[0]
        rows = pl.concat([self._partitions.scan(partition) for partition in run]).collect()
        return self._partitions.write(kind, rows, self._clock, run[-1].last)

    def _sealed(self) -> SealedStore:
        stores = self._partitions.manifest().stores
        return (stores.get(self._database.identity) if stores else None) or SealedStore()

    def _rows(self, connection: sa.Connection, names: list[str], *conditions: Any) -> pl.DataFrame:
        decoded = [
            *(_as_time(pl.col(name)) for name in names if name in _TIMES),
            *(pl.col(name).str.json_decode(pl.List(_LISTS[name])) for name in names if name in _LISTS),
        ]
        # A frame at a time, since decoding takes many times the memory of its result.
        return pl.concat(
            part.with_columns(decoded) for part in frames(connection, self._table, names, conditions)
        )


def _runs(partitions: list[Partition]) -> list[list[Partition]]:
    """Group neighbours. One joins those after it only once they are as large, so a row is seldom rewritten."""
    runs: list[list[Partition]] = []
    for partition in partitions:
        runs.append([partition])
        while len(runs) > 1:
            earlier, later = (sum(each.rows for each in run) for run in (runs[-2], runs[-1]))
            if earlier > 2 * later or earlier + later > _MERGED_ROWS:
                break
            last = runs.pop()
            runs[-1] += last
    return runs


def _as_time(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
