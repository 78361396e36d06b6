"""The tables as they are today. A change here needs a migration.

Every write takes the next positions of one log, whose end is `head`.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)

REVISION = "2"

metadata = MetaData()
_Position = BigInteger().with_variant(Integer, "sqlite")  # there, INTEGER alone makes it the row's own id


def _texts(*names: str, nullable: bool = True) -> list[Column[str]]:
    return [Column(name, Text, nullable=nullable) for name in names]


def _where_given(name: str, *columns: str, unique: bool = False) -> Index:
    given = text(f"{columns[0]} IS NOT NULL")
    return Index(name, *columns, unique=unique, sqlite_where=given, postgresql_where=given)


head = Table(
    "endcap_head",
    metadata,
    Column("store", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("changed", BigInteger, nullable=False),
    Column("served", BigInteger, nullable=False),  # served lists are numbered apart, as they change nothing
)

# The recent tail of the history. Older rows are in the shop folder's partitions alone.
events = Table(
    "endcap_events",
    metadata,
    Column("position", _Position, primary_key=True),
    Column("person", Text),  # whose it is now: a visitor's passes to the customer who signs in
    Column("retention", SmallInteger, nullable=False),
    Column("known", BigInteger, nullable=False),  # the position at which it became theirs
    Column("received", Double, nullable=False),
    Column("event", Text, nullable=False),
    Column("timestamp", Double, nullable=False),
    Column("trusted", Boolean, nullable=False),
    *_texts("event_id", "user_id", "visitor_id", "session_id", "order_id", "order_ref"),
    *_texts("item_id", "variant_id", "sku", "title"),
    *(Column(name, Double) for name in ("quantity", "price", "rating", "dwell")),
    *_texts("query", "device", "region", "recommendation_id"),
    Column("simulated", Boolean, nullable=False),
    *_texts("source", "origin"),
    Column("as_of", Double),
    _where_given("endcap_events_by_id", "event_id", unique=True),
    _where_given("endcap_events_by_person", "person", "retention", "known"),
    _where_given("endcap_events_by_order", "order_id"),
    _where_given("endcap_events_by_order_ref", "order_ref"),
    sqlite_autoincrement=True,
)

facts = Table(
    "endcap_facts",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("person", "kind", "value")),
    Column("standing", SmallInteger, nullable=False),
    Column("position", BigInteger, nullable=False),
    Index("endcap_facts_by_kind", "kind", "position"),
    Index("endcap_facts_by_value", "value", "kind"),
    sqlite_with_rowid=False,
)

catalogue_changes = Table(
    "endcap_catalogue_changes",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),  # JSON
)

documents = Table(
    "endcap_documents",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("kind", "name")),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),  # JSON
    Column("time", Double, nullable=False),
    Column("author", Text),
    Column("restores", Integer),
    Column("position", BigInteger, nullable=False),
    Index("endcap_documents_by_position", "position"),
)

tombstones = Table(
    "endcap_tombstones",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("position", BigInteger, nullable=False),
    Index("endcap_tombstones_by_position", "position"),
)

_IS_MAILED = text("mailing IS NOT NULL")
served = Table(
    "endcap_served",
    metadata,
    Column("position", _Position, primary_key=True),
    Column("recommendation_id", Text, nullable=False),
    Column("time", Double, nullable=False),
    *_texts("user_id", "visitor_id"),
    *_texts("placement", "model", nullable=False),
    Column("fallback", Boolean, nullable=False),
    *_texts("items", "placed_by", nullable=False),  # JSON lists
    *_texts("experiment", "variant", "strategy", "propensities", "rules", "context"),
    Column("propensity", Double),
    Column("simulated", Boolean, nullable=False),
    Column("mailing", Text),
    # A mailing's rows stay here after they are sealed, so that a rule can ask what one person has been sent.
    Index("endcap_served_mailed", "user_id", sqlite_where=_IS_MAILED, postgresql_where=_IS_MAILED),
    sqlite_autoincrement=True,
)
