"""An export in endcap's columns, its ids still text. Every reader ends here."""

from dataclasses import dataclass

import polars as pl

PERSON_COLUMNS = ("user_id", "visitor_id", "session_id", "order_id")
CONTEXT_COLUMNS = ("device", "region")


@dataclass(frozen=True, eq=False)
class Tables:
    """A column that the export lacks is absent. Ids are String, times Datetime("us", "UTC").

    events: `item_id` and any of PERSON_COLUMNS, `timestamp`, `event`, `quantity`, `price`, `rating`,
        `dwell`, `query`, `event_id`, `title` and CONTEXT_COLUMNS.
    items: one row a product; `item_id`, the standard item columns (`tags` is a list) and any attribute.
    users: one row a customer; `user_id` and any attribute.
    """

    events: pl.DataFrame
    items: pl.DataFrame | None = None
    users: pl.DataFrame | None = None
