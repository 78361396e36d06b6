"""A customer list's rows, under endcap's names, made into customers."""

import polars as pl

from endcap.data.tables import Tables
from endcap.readers.subjects.attributes import read_attributes
from endcap.readers.values.cells import CellParser

KEY_COLUMNS = ("user_id", "email")


def read_users(cells: CellParser, rows: pl.DataFrame) -> Tables:
    reading = cells.reading
    rows = rows.with_columns(cells.ids(rows, name) for name in KEY_COLUMNS)
    identities = rows.select(alias="email", user_id="user_id").drop_nulls()
    rows = rows.with_columns(user_id=pl.coalesce(KEY_COLUMNS))
    rows = reading.without(rows, pl.col("user_id").is_null(), "no customer id")
    rows = reading.without(rows, ~rows["user_id"].is_last_distinct(), "the same customer is in a later row")
    reading.kept = rows.height
    # Addresses are stored only as hashed ids, so a second column of them is not kept.
    attributes = [each for each in read_attributes(cells, rows) if not _has_addresses(each)]
    users = pl.DataFrame([rows["user_id"], *attributes])
    return Tables(users=users, identities=identities if identities.height else None, readings=(reading,))


def _has_addresses(values: pl.Series) -> bool:
    return values.dtype == pl.String and values.str.contains(r"\w@[\w-]+\.\w").any()
