"""What a user may give to read, and the options that say what a file cannot say for itself."""

import codecs
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Literal, TypeAlias
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from endcap.data.tables import Subject
from endcap.options import Options

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Frame: TypeAlias = "pl.DataFrame | pl.LazyFrame | pd.DataFrame"
Source: TypeAlias = "str | PathLike[str] | Frame | Sequence[Source]"  # text may be a database's URL

_CODED_COLUMNS = (
    "event", "status", "payment_status", "line_status", "delivery_status", "time_zone", "voided", "refunded",
    "returned", "published", "product_status", "sellable", "visibility", "available", "discontinued",
)  # fmt: skip


class ReadOptions(Options):
    """Plain data, so that a shop can read next month's export the same way."""

    # endcap's name -> the file's header. A catalogue's are "items.title", a customer list's "users.user_id".
    columns: dict[str, str] = Field(default_factory=dict)
    remembered: dict[str, str] = Field(default_factory=dict)  # a `Tables.mapping`: used only where it fits
    codes: dict[str, str] = Field(default_factory=dict)  # "status:3" -> a word that endcap knows, "cancelled"
    date_order: Literal["dmy", "mdy"] | None = None
    timezone: str = "UTC"  # of times that name none
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    overlap: Literal["same", "new"] | None = None  # what undated rows are that equal an earlier export's
    sql: str | None = None
    items_sql: str | None = None
    users_sql: str | None = None

    @field_validator("codes")
    @classmethod
    def _known_columns(cls, codes: dict[str, str]) -> dict[str, str]:
        for key in codes:
            name, colon, _ = key.partition(":")
            if not colon or name not in _CODED_COLUMNS:
                raise ValueError(
                    f"Write each as in status:3=cancelled, for one of: {', '.join(_CODED_COLUMNS)}"
                )
        return codes

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name != "UTC" and name not in available_timezones():
            raise ValueError("Name a zone as in Europe/Paris or America/New_York")
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError("Name an encoding as in shift_jis or cp1250") from None
        return name and codecs.lookup(name).name

    def query_for(self, subject: Subject) -> str | None:
        return {"events": self.sql, "items": self.items_sql, "users": self.users_sql}[subject]


def flag_prefix(subject: Subject) -> str:
    return "" if subject == "events" else f"{subject}."


def for_subject(mapping: dict[str, str], subject: Subject) -> dict[str, str]:
    """The entries about one kind of table, without their prefix."""
    entries = ((*name.rpartition("."), value) for name, value in mapping.items())
    return {name: value for prefix, _, name, value in entries if (prefix or "events") == subject}
