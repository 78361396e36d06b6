"""The first tables."""

from typing import Any
from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _keys(names: str) -> list[Any]:
    return [sa.Column(name, sa.Text, primary_key=True) for name in names.split()]


def _required(kind: Any, names: str) -> list[Any]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def _optional(kind: Any, names: str) -> list[Any]:
    return [sa.Column(name, kind) for name in names.split()]


def _position() -> Any:
    return sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def upgrade() -> None:
    head = op.create_table(
        "endcap_head", *_keys("store"), *_required(sa.BigInteger, "position changed served")
    )
    op.bulk_insert(head, [{"store": uuid4().hex, "position": 0, "changed": 0, "served": 0}])
    op.create_table(
        "endcap_events",
        _position(),
        *_optional(sa.Text, "person"),
        *_required(sa.SmallInteger, "bearing"),
        *_required(sa.BigInteger, "known"),
        *_required(sa.Double, "received"),
        *_required(sa.Text, "event"),
        *_required(sa.Double, "timestamp"),
        *_required(sa.Boolean, "trusted"),
        *_optional(sa.Text, "event_id user_id visitor_id session_id order_id order_ref"),
        *_optional(sa.Text, "item_id variant_id sku title"),
        *_optional(sa.Double, "quantity price rating dwell"),
        *_optional(sa.Text, "query device region recommendation_id"),
        *_required(sa.Boolean, "simulated"),
        sqlite_autoincrement=True,
    )
    for name, columns in {
        "id": ["event_id"],
        "person": ["person", "bearing", "known"],
        "order": ["order_id"],
        "order_ref": ["order_ref"],
    }.items():
        given = sa.text(f"{columns[0]} IS NOT NULL")
        where: dict[str, Any] = {"sqlite_where": given, "postgresql_where": given}
        op.create_index(f"endcap_events_by_{name}", "endcap_events", columns, unique=name == "id", **where)
    op.create_table(
        "endcap_facts",
        *_keys("person kind value"),
        *_required(sa.SmallInteger, "standing"),
        *_required(sa.BigInteger, "position"),
        sqlite_with_rowid=False,
    )
    op.create_index("endcap_facts_by_kind", "endcap_facts", ["kind", "position"])
    dated = lambda: [*_required(sa.Double, "time"), *_required(sa.BigInteger, "position")]  # noqa: E731
    op.create_table("endcap_items", *_keys("item_id variant field"), *_required(sa.Text, "value"), *dated())
    op.create_table(
        "endcap_documents",
        *_keys("kind name"),
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        *_required(sa.Text, "body"),
        *_optional(sa.Text, "author"),
        *_optional(sa.Integer, "restores"),
        *dated(),
    )
    op.create_table("endcap_tombstones", *_keys("digest"), *dated())
    for table in ("endcap_items", "endcap_documents", "endcap_tombstones"):
        op.create_index(f"{table}_by_position", table, ["position"])
    op.create_table(
        "endcap_served",
        _position(),
        *_required(sa.Text, "recommendation_id"),
        *_required(sa.Double, "time"),
        *_optional(sa.Text, "user_id visitor_id"),
        *_required(sa.Text, "placement model"),
        *_required(sa.Boolean, "fallback"),
        *_required(sa.Text, "items placed_by"),
        *_optional(sa.Text, "experiment variant strategy propensities rules context"),
        *_optional(sa.Double, "propensity"),
        *_required(sa.Boolean, "simulated"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "endcap_segments",
        *_keys("source"),
        sa.Column("last", sa.BigInteger, primary_key=True, autoincrement=False),
        *_required(sa.Double, "earliest latest"),
        *_required(sa.LargeBinary, "body"),
    )
