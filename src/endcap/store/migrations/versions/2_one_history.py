"""Events become the tail of one history, whose older rows are sealed into the shop folder."""

from collections import defaultdict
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

_ANY_VARIANT = "any variant is available"
_OF_A_VARIANT = {"variant_id": "@variant_id", "sku": "@sku", "price": "price", "stock": "stock"}
_SWITCHED_OFF = 7  # of `Availability`


def upgrade() -> None:
    _upgrade_events()
    _unpack_served_lists()
    _add_mailings()
    _bound_dismissals()
    _upgrade_item_changes()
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
    # Lines that arrived apart would be two versions, and the one that an edit added would replace the others.
    op.execute("UPDATE endcap_events SET received = as_of WHERE origin = 'webhook'")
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


def _upgrade_item_changes() -> None:
    """The newest value of each field becomes a log of changes, each at the position where it was stored."""
    log = op.create_table(
        "endcap_catalogue_changes",
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    query = (
        "SELECT item_id, variant, field, value, time, position FROM endcap_items ORDER BY position, item_id"
    )
    stored = op.get_bind().execute(sa.text(query)).all()
    # With each change to a variant, the product got the sum of its variants, which is now worked out.
    summed = {(row.item_id, row.time) for row in stored if row.variant or row.field == _ANY_VARIANT}
    values: dict[int, dict[tuple[str, str], dict[str, object]]] = defaultdict(lambda: defaultdict(dict))
    times: dict[int, float] = {}
    for row in stored:
        is_sum = not row.variant and row.field in ("price", "stock") and (row.item_id, row.time) in summed
        if not is_sum and row.field != _ANY_VARIANT:
            values[row.position][row.item_id, row.variant][row.field] = orjson.loads(row.value)
            times[row.position] = max(times.get(row.position, 0.0), row.time)
    changes, newest = [], max(times.values(), default=0.0)
    for position, by_product in values.items():
        rows = [each for key, fields in by_product.items() for each in _as_rows(*key, fields)]
        change = {"source": "a live change, stored by endcap 0.2", "origin": "live", "rows": rows}
        body = orjson.dumps(change | {"as_of": times[position], "received": newest})
        changes.append({"position": position, "body": body.decode()})
    op.bulk_insert(log, changes)
    op.drop_table("endcap_items")


def _as_rows(item_id: str, variant: str, fields: dict[str, object]) -> list[dict[str, object]]:
    def table(about: str, values: dict[str, object]) -> dict[str, object]:
        return {
            "about": about,
            "values": {name: [value] for name, value in ({"item_id": item_id} | values).items()},
        }

    is_available, stock = fields.get("available"), fields.get("stock")
    is_counted = isinstance(stock, int | float) and stock > 0
    if variant:
        own = {"@variant_id": variant} | {
            ours: fields[name] for name, ours in _OF_A_VARIANT.items() if name in fields
        }
        if is_available is not None and not (is_available and is_counted):
            own["@in_stock"] = is_available
        numbered = [table("products", {"@number": number})] if (number := fields.get("product_ref")) else []
        return [*numbered, table("either", own | {"@variant_id": own["@variant_id"] or variant})]
    own = {name: value for name, value in fields.items() if name not in ("available", "product_ref", "sku")}
    if is_available is False:  # why was not recorded, so any later word on its state takes over
        own["@fixed"] = _SWITCHED_OFF
    elif is_available:
        own |= {"@available": True} | ({"@in_stock": True} if "stock" in fields and not is_counted else {})
    return [table("either", own)]
