"""The live changes to the catalogue, in the order in which they were made."""

from typing import NamedTuple

import sqlalchemy as sa

from endcap.store import schema
from endcap.store.database import Database

_TABLE = schema.catalogue_changes


class Appended(NamedTuple):
    position: int
    body: str
    previous: int  # the position of the store's last change before it, of any kind


class CatalogueLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def append(self, body: str, after: int = 0) -> Appended:
        """Store a change durably, at a position beyond `after`."""
        with self._database.writing() as writing:
            # A database that was put back to its own backup would give out positions that a snapshot holds.
            writing.position = max(writing.position, after)
            previous, position = writing.changed, writing.next_change()
            self._database.insert(writing.connection, _TABLE, [(position, body)])
        return Appended(position, body, previous)

    def after(self, position: int, through: int | None = None) -> list[tuple[int, str]]:
        """Return the position and the body of each later change, oldest first."""
        query = sa.select(_TABLE).where(_TABLE.c.position > position).order_by(_TABLE.c.position)
        if through is not None:
            query = query.where(_TABLE.c.position <= through)
        with self._database.reading() as connection:
            return [(at, body) for at, body in connection.execute(query)]

    def prune(self, through: int) -> None:
        """Delete the changes that every kept snapshot holds."""
        if not self._database.may_trim():
            return
        with self._database.writing() as writing:
            writing.execute(sa.delete(_TABLE).where(_TABLE.c.position <= through))
