"""Events become the tail of one history, whose older rows are sealed into the shop folder."""

from io import BytesIO

import orjson
import polars as pl
import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_FROM_WEBHOOK = (
    "(event_id LIKE 'shopify:%' OR event_id LIKE 'woocommerce:%') AND event IN ('purchase', 'cancel')"
)


def upgrade() -> None:
    _upgrade_events()
    _unpack_served_lists()
    _add_mailings()
    _bound_dismissals()
    op.drop_table("endcap_segments")
    op.execute("DELETE FROM endcap_facts WHERE kind = 'modified_at'")
    op.create_index("endcap_facts_by_value", "endcap_facts", ["value", "kind"])


def _upgrade_events() -> None:
    op.alter_column("endcap_events", "bearing", new_column_name="retention")
    for name, kind in (("source", sa.Text), ("origin", sa.Text), ("as_of", sa.Double)):
        op.add_column("endcap_events", sa.Column(name, kind))
    op.execute("UPDATE endcap_events SET order_id = substr(order_id, 2) WHERE order_id LIKE '#_%'")
    # The lines that are left of an order are its newest version, as of when the last of them came.
    op.execute(f"UPDATE endcap_events SET origin = 'webhook', as_of = received WHERE {_FROM_WEBHOOK}")
    op.execute("""
        UPDATE endcap_events SET as_of = (
            SELECT max(line.received) FROM endcap_events AS line
            WHERE line.order_id = endcap_events.order_id AND line.origin = 'webhook' AND line.event = 'purchase'
        ) WHERE origin = 'webhook' AND event = 'purchase' AND order_id IS NOT NULL
    """)
    # A request no longer works out which of a person's lines were cancelled.
    op.execute("""
        UPDATE endcap_events SET retention = 0
        WHERE order_id IS NOT NULL AND event IN ('purchase', 'return') AND EXISTS (
            SELECT 1 FROM endcap_events AS news
            WHERE news.order_id = endcap_events.order_id AND news.event = 'cancel'
            AND (news.item_id IS NULL OR news.item_id = endcap_events.item_id)
        )
    """)


def _add_mailings() -> None:
    op.add_column("endcap_served", sa.Column("mailing", sa.Text))
    mailed = sa.text("mailing IS NOT NULL")
    op.create_index(
        "endcap_served_mailed", "endcap_served", ["user_id"], sqlite_where=mailed, postgresql_where=mailed
    )


def _unpack_served_lists() -> None:
    """Their rows were deleted as they were packed. As rows again, they are sealed like any others."""
    connection = op.get_bind()
    served = sa.Table("endcap_served", sa.MetaData(), autoload_with=connection)
    segments = "FROM endcap_segments WHERE source = 'endcap_served'"
    for last in list(connection.scalars(sa.text(f"SELECT last {segments}"))):
        body = connection.scalar(sa.text(f"SELECT body {segments} AND last = :last"), {"last": last})
        rows = pl.read_parquet(BytesIO(body)).with_columns(pl.col("time").dt.epoch("us") / 1e6).to_dicts()
        for row in rows:
            row.update(
                {name: orjson.dumps(cell).decode() for name, cell in row.items() if type(cell) is list}
            )
        connection.execute(sa.insert(served), rows)


def _bound_dismissals() -> None:
    """Browsers could store any number, and each of that visitor's requests reads them all. The newest stay."""
    op.execute("""
        DELETE FROM endcap_facts WHERE (person, kind, value) IN (
            SELECT person, kind, value FROM (
                SELECT person, kind, value, row_number() OVER (PARTITION BY person ORDER BY position DESC) AS nth
                FROM endcap_facts WHERE kind = 'item' AND person LIKE 'v:%'
            ) AS dismissals WHERE nth > 1000
        )
    """)
