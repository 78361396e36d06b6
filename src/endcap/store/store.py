"""The live store. Every method raises `StoreError` while the database is down or its disk is full."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from functools import cached_property, partial
from pathlib import Path
from time import time
from typing import Any, Self

import orjson
import polars as pl
import sqlalchemy as sa

from endcap.errors import ConfigError
from endcap.store import DATABASE_URL, ELSEWHERE, address_of, schema
from endcap.store.database import Database, Writing, in_runs
from endcap.store.documents import Documents
from endcap.store.email_hashes import digest
from endcap.store.erasure import Subject
from endcap.store.files import replace_text, replacing
from endcap.store.folder import Folder
from endcap.store.logs import EVENTS, SERVED
from endcap.store.orders import replace_order
from endcap.store.people import People
from endcap.store.records import (
    OPTED_OUT,
    ORDER,
    USER,
    VISITOR,
    Erased,
    Head,
    ItemChange,
    NewEvent,
    OrderVersion,
    ServedList,
    Tombstone,
)
from endcap.store.sqlite import SQLite


class Store:
    """`key` is the secret under which the ids of erased people are hashed."""

    def __init__(self, address: str | Path, key: bytes) -> None:
        self._database, self._key = _database_at(address), key
        self.documents = Documents(self._database)
        self.persons = People(self._database)

    @classmethod
    def of(cls, folder: Folder, url: str | None = None) -> Self:
        store = cls(address := address_of(folder.path, url), folder.hasher.key)
        if isinstance(address, str):
            store._database.on_first_write = partial(_note_address, folder, store._database.name)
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

    @cached_property
    def identity(self) -> str:
        """Positions mean something only in the store that gave them out, and in its copies."""
        with self._database.reading() as connection:
            return connection.execute(sa.select(schema.head.c.store)).scalar_one()

    def mark(self) -> dict[str, Any]:
        """For `engine.manifest.log`: how much of the log a model was trained on."""
        return {"store": self.identity, "position": self.head().position}

    def position_of(self, mark: Mapping[str, Any] | None) -> int:
        return min(mark["position"], self.head().position) if mark and mark["store"] == self.identity else 0

    def append(self, events: Sequence[NewEvent]) -> list[bool]:
        """For each event, whether it was new. All are durable when this returns."""
        return self.persons.append(events)

    def replace_order(self, version: OrderVersion, events: Sequence[NewEvent]) -> list[bool]:
        """`append`, in place of the order's earlier lines. A version older than the stored one changes nothing."""
        key = ORDER + self.digest("order", version.source + version.order_id)
        with self._database.writing() as writing:
            return replace_order(writing, self.persons, key, version, events)

    def events(
        self,
        after: int = 0,
        through: int | None = None,
        since: float | None = None,
        columns: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """As they came, in the log's order. `since` is about when they were received."""
        return EVENTS.scan(self._database, after, through, since, columns).collect()

    def scan_events(self, after: int = 0, columns: Sequence[str] | None = None) -> pl.LazyFrame:
        """`events`, unpacked only as far as a query needs."""
        return EVENTS.scan(self._database, after, columns=columns)

    def last_received(self) -> float | None:
        """When the newest event arrived."""
        newest = sa.select(schema.events.c.received).order_by(schema.events.c.position.desc()).limit(1)
        with self._database.reading() as connection:
            return connection.scalar(newest)

    def change_items(self, changes: Sequence[ItemChange]) -> None:
        """Only the newest value of each field is kept."""
        with self._database.writing() as writing:
            now, position = time(), writing.next_change()
            rows = [
                each._replace(
                    value=orjson.dumps(each.value).decode(), time=each.time or now, position=position
                )._asdict()
                for each in changes
            ]
            self._database.upsert(writing, schema.items, rows)

    def item_changes(self, after: int = 0, items: Sequence[str] | None = None) -> list[ItemChange]:
        """Oldest first, of these products or of all."""
        table = schema.items
        query = sa.select(*(table.c[name] for name in ItemChange._fields)).where(table.c.position > after)
        queries = (
            [query] if items is None else [query.where(table.c.item_id.in_(run)) for run in in_runs(items)]
        )
        with self._database.reading() as connection:
            rows = [row for each in queries for row in connection.execute(each)]
        changes = [ItemChange(item, field, orjson.loads(value), *rest) for item, field, value, *rest in rows]
        return sorted(changes, key=lambda change: change.position)

    def log_served(self, lists: Sequence[ServedList]) -> None:
        def text(values: Sequence[Any] | None) -> str | None:
            return None if values is None else orjson.dumps(values).decode()

        with self._database.writing() as writing:
            rows = [
                (
                    at,
                    *each[:7],
                    text(each.items),
                    text(each.placed_by),
                    *each[9:12],
                    *map(text, each[12:14]),
                    *each[14:],
                )
                for at, each in enumerate(lists, writing.served + 1)
            ]
            writing.served += len(rows)
            self._database.insert(writing.connection, schema.served, rows)

    def served(self, since: float | None = None, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """A row for each list, with the fields of `ServedList`."""
        return SERVED.scan(self._database, since=since, columns=columns).collect()

    def scan_served(self, after: int = 0, columns: Sequence[str] | None = None) -> pl.LazyFrame:
        return SERVED.scan(self._database, after, columns=columns)

    def compact(self) -> bool:
        """Seal one run of each log's older rows, for quick bulk reads. True if there may be more to do."""
        with self.exclusive("compacting") as chosen:
            return chosen and any([log.seal(self._database) for log in (EVENTS, SERVED)])  # noqa: C419

    def prune(self, before: float, through: int | None = None) -> None:
        """Delete the lists served before a time, and the events received before it, up to a position."""
        EVENTS.prune(self._database, before, through)
        SERVED.prune(self._database, before)

    def people(self) -> tuple[list[str], list[str]]:
        """Every customer and every visitor with an event, a control or a served list."""
        named = zip(
            _by_kind(self.persons.everyone()), self.served(columns=["user_id", "visitor_id"]), strict=True
        )
        users, visitors = (sorted({*known, *listed.drop_nulls().unique()}) for known, listed in named)
        return users, visitors

    def opted_out(self) -> tuple[list[str], list[str]]:
        """The customers and the visitors."""
        return _by_kind([person for person, _, standing in self.persons.facts(OPTED_OUT) if standing])

    def export(self, users: Collection[str], visitors: Collection[str] = ()) -> dict[str, Any]:
        with self._database.reading() as connection:
            return Subject(connection, users, visitors).export()

    def erase(
        self, users: Collection[str], visitors: Collection[str] = (), before: float | None = None
    ) -> Erased:
        """Delete a person under all their names, leaving only keyed hashes of those."""
        with self._database.writing() as writing:
            erased = Subject(writing.connection, users, visitors).delete(writing, before)
            named = ("user", erased.users), ("visitor", erased.visitors)
            moment = time() if before is None else before
            self.add_tombstones({self.digest(kind, name): moment for kind, names in named for name in names})
        self._database.scrub()
        return erased

    def digest(self, kind: str, name: str) -> str:
        """How a tombstone names a "user" or a "visitor"."""
        return digest(self._key, kind, name)

    def tombstones(self, after: int = 0) -> dict[str, Tombstone]:
        query = sa.select(schema.tombstones).where(schema.tombstones.c.position > after)
        with self._database.reading() as connection:
            return {name: Tombstone(*rest) for name, *rest in connection.execute(query)}

    def add_tombstones(self, times: Mapping[str, float]) -> None:
        with self._database.writing() as writing:
            position = writing.next_change()
            rows = [{"digest": name, "time": at, "position": position} for name, at in times.items()]
            self._database.upsert(writing, schema.tombstones, rows)

    def backup(self, path: Path) -> None:
        """The store at one moment, as one SQLite file, while writers carry on."""
        with replacing(path) as draft, closing(SQLite(draft)) as copy:
            _copy(self._database, copy)

    def restore(self, path: Path) -> None:
        """Load a backup into this store, which must be empty."""
        if not path.is_file():
            raise ConfigError(f"There is no file {path}. Give the path of a backup of the store.")
        with closing(SQLite(path)) as source:
            _copy(source, self._database)
        vars(self).pop("identity", None)


def _note_address(folder: Folder, name: str) -> None:
    with suppress(OSError):  # a replica may have the folder read-only
        if not (note := folder.path / ELSEWHERE).exists():
            replace_text(note, name)


def _copy(source: Database, target: Database) -> None:
    with source.reading() as reading, target.writing() as writing:
        if writing.position or writing.served:
            raise ConfigError(f"The store at {target.name} is not empty. Restore into a new one.")
        writing.execute(sa.delete(schema.head))
        for table in schema.metadata.sorted_tables:
            size = 1 if table is schema.segments else 5000
            for rows in reading.execute(sa.select(table).execution_options(yield_per=size)).partitions():
                target.insert(writing.connection, table, list(map(tuple, rows)))


def _by_kind(keys: Sequence[str]) -> tuple[list[str], list[str]]:
    users, visitors = ([key[len(mark) :] for key in keys if key.startswith(mark)] for mark in (USER, VISITOR))
    return users, visitors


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
