"""Named pieces of plain data, such as rules, with every version kept."""

from time import time
from typing import Any

import orjson
import sqlalchemy as sa

from endcap.errors import ConflictError, NotFoundError
from endcap.store.database import Database
from endcap.store.records import Document
from endcap.store.schema import documents

_ALL = sa.select(*(documents.c[name] for name in Document._fields))


class Documents:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, kind: str, name: str) -> Document | None:
        newest = self.history(kind, name, 1)
        return newest[0] if newest and newest[0].body is not None else None

    def all(self, kind: str) -> list[Document]:
        """The present version of each, in the order in which they were first saved."""
        d = documents.c
        spans = sa.select(
            d.name, sa.func.max(d.version).label("newest"), sa.func.min(d.position).label("born")
        )
        each = spans.where(d.kind == kind).group_by(d.name).subquery()
        query = _ALL.join(each, (d.name == each.c.name) & (d.version == each.c.newest))
        return self._read(query.where(d.kind == kind, d.body != "null").order_by(each.c.born))

    def history(self, kind: str, name: str | None = None, most: int | None = None) -> list[Document]:
        """Newest first."""
        query = _ALL.where(documents.c.kind == kind).order_by(documents.c.position.desc()).limit(most)
        return self._read(query if name is None else query.where(documents.c.name == name))

    def kinds_changed(self, after: int) -> set[str]:
        with self._database.reading() as connection:
            return set(connection.scalars(sa.select(documents.c.kind).where(documents.c.position > after)))

    def put(
        self,
        kind: str,
        name: str,
        body: Any,
        *,
        author: str | None = None,
        version: int | None = None,
        restores: int | None = None,
    ) -> Document:
        """`version` is the one that the author saw, or 0 for none: a later one is not overwritten."""
        with self._database.writing() as writing:
            newest = next(iter(self.history(kind, name, 1)), None)
            number = newest.version if newest else 0
            if version is not None and version != (number if newest and newest.body is not None else 0):
                raise _changed_since(kind, name)
            saved = Document(kind, name, number + 1, body, time(), author, restores)
            row = {"body": orjson.dumps(body).decode(), "position": writing.next_change()}
            writing.execute(sa.insert(documents), saved._asdict() | row)
        return saved

    def delete(
        self, kind: str, name: str, *, author: str | None = None, version: int | None = None
    ) -> Document:
        with self._database.writing():
            if self.get(kind, name) is None:
                raise NotFoundError(f"There is no {kind} {name!r}.")
            return self.put(kind, name, None, author=author, version=version)

    def undo(
        self, kind: str, name: str, *, author: str | None = None, version: int | None = None
    ) -> Document:
        """Bring back the version before the present one, as a new version. Again, and it goes further back."""
        with self._database.writing():
            versions = self._versions(kind, name, version)

            def original(number: int) -> int:
                restores = versions[number].restores if number else None
                return number if restores is None else restores

            if not (present := original(max(versions))):
                raise ConflictError(f"The {kind} {name!r} has no earlier version to go back to.")
            return self.restore(kind, name, original(present - 1), author=author)

    def restore(
        self, kind: str, name: str, to: int, *, author: str | None = None, version: int | None = None
    ) -> Document:
        """Bring back version `to` as a new version. Version 0 is the time before it existed.

        `version` is the newest that the author saw, a deletion included: a later one is not overwritten.
        """
        with self._database.writing():
            versions = self._versions(kind, name, version)
            if to and to not in versions:
                raise NotFoundError(f"The {kind} {name!r} has versions 1 to {max(versions)}, and no {to}.")
            earlier = versions.get(to)
            original = earlier.restores if earlier and earlier.restores is not None else to
            return self.put(kind, name, earlier and earlier.body, author=author, restores=original)

    def _versions(self, kind: str, name: str, newest_seen: int | None) -> dict[int, Document]:
        versions = {each.version: each for each in self.history(kind, name)}
        if not versions:
            raise NotFoundError(f"There is no {kind} {name!r}.")
        if newest_seen not in (None, max(versions)):
            raise _changed_since(kind, name)
        return versions

    def clear(self) -> None:
        """Delete every document, with its earlier versions."""
        with self._database.writing() as writing:
            writing.execute(sa.delete(documents))

    def _read(self, query: sa.Select[Any]) -> list[Document]:
        with self._database.reading() as connection:
            return [
                Document._make(row)._replace(body=orjson.loads(row.body)) for row in connection.execute(query)
            ]


def _changed_since(kind: str, name: str) -> ConflictError:
    return ConflictError(
        f"The {kind} {name!r} has changed since it was read. Read it again, and repeat the change."
    )
