"""An export in endcap's columns, its ids still text. Every reader ends here."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import time
from typing import ClassVar, Literal, Self

import polars as pl

from endcap.catalogue.changes import Change
from endcap.catalogue.patches import of_table
from endcap.data.long_tables import filtered, where
from endcap.errors import Remedy

PERSON_COLUMNS = ("user_id", "visitor_id", "session_id", "order_id")
CONTEXT_COLUMNS = ("device", "region")

Subject = Literal["events", "items", "users"]


@dataclass(frozen=True)
class Doubt:
    """Something that may have been misread. Doubts lead the report."""

    text: str
    remedy: Remedy | None = None


@dataclass(frozen=True)
class JoinSummary:
    """What a file took from another table."""

    table: str
    on: str  # the file's own header for the key
    columns: dict[str, str]  # endcap's name -> the other table's header
    matched: int  # rows that found their key
    rows: int  # rows that have a key
    saved_at: float | None = None  # when the other table's file was last written


@dataclass
class Reading:
    """How one file was understood."""

    name: str
    format: str = ""
    subject: Subject | None = None  # none for a file in a folder that is no export
    columns: dict[str, str] = field(default_factory=dict)  # endcap's name -> the file's
    named: dict[str, str] = field(default_factory=dict)  # those of them that the user had to name
    date_order: str | None = None  # where the dates showed it, or were told it
    saved_at: float | None = None  # when its file was last written; none for a frame, database or pipe
    kept: int = 0
    variants: int = 0  # of a product list
    set_aside: dict[str, int] = field(default_factory=dict)  # reason -> rows
    notes: list[str] = field(default_factory=list)
    joins: list[JoinSummary] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)

    def count(self, reason: str, rows: int) -> None:
        if rows:
            self.set_aside[reason] = self.set_aside.get(reason, 0) + rows

    def without(self, rows: pl.DataFrame, unwanted: pl.Expr | pl.Series, reason: str) -> pl.DataFrame:
        """The one way that a reader drops rows, so that none goes unreported."""
        marked = where(rows, unwanted) if isinstance(unwanted, pl.Expr) else unwanted.fill_null(False)
        self.count(reason, int(marked.sum()))
        return filtered(rows, ~marked) if marked.any() else rows


@dataclass(frozen=True)
class BuildSummary:
    """What was decided when tables became a dataset."""

    set_aside: dict[str, int]  # reason -> events
    unlisted: list[str]  # items that have events and are not in the catalogue
    unlisted_events: int
    stray_times: int  # events dated long after all the others
    latest: float  # the last time as it was written, stray or not


def _no_events() -> pl.DataFrame:
    return pl.DataFrame(schema={"item_id": pl.String})


@dataclass(frozen=True, eq=False)
class Tables:
    """A column that the export lacks is absent. Ids are String, times Datetime("us", "UTC").

    events: `item_id` as the export spells it, so that a later catalogue can still be joined; and any of
        PERSON_COLUMNS, `timestamp`, `event`, `quantity`, `price`, `rating`, `dwell`, `query`, `event_id`,
        `order_ref` (a platform's second id for the order), CONTEXT_COLUMNS, and what the line says of its
        product: `variant_id`, `sku`, `title`, `category`, `brand`.
    items: only for tables made in code: one row a product, with endcap's columns. It becomes one of `products`.
    users: one row a customer; `user_id` and any attribute.
    products: the product lists, as changes to the catalogue.
    identities: `alias`, an e-mail address of the customer `user_id`.
    sign_ins: `visitor_id` and the `user_id` that it signed in as, where no event shows it.
    voided: the `order_id` of orders that are no purchase, with an `item_id` if only that line is void;
        `final` unless it may yet be paid.
    """

    FRAMES: ClassVar = ("events", "users", "identities", "sign_ins", "voided")

    events: pl.DataFrame = field(default_factory=_no_events)
    items: pl.DataFrame | None = None
    users: pl.DataFrame | None = None
    products: tuple[Change, ...] = ()
    identities: pl.DataFrame | None = None
    sign_ins: pl.DataFrame | None = None
    voided: pl.DataFrame | None = None
    readings: tuple[Reading, ...] = ()
    outcome: BuildSummary | None = None  # set on `Dataset.tables`
    read_at: float = field(default_factory=time)  # what a shop recorded after this is newer

    def __post_init__(self) -> None:
        if self.items is not None:
            vars(self).update(products=(*self.products, of_table(self.items)), items=None)

    @property
    def mapping(self) -> dict[str, str]:
        """What could not be recognised in the files, as `ReadOptions.remembered` takes it."""
        mapping: dict[str, str] = {}
        for reading in self.readings:
            prefix = "" if reading.subject == "events" else f"{reading.subject}."
            mapping |= {prefix + name: header for name, header in reading.named.items()}
            if reading.date_order:
                mapping[prefix + "date_order"] = reading.date_order
        return mapping

    def map_users(self, rewrite: Callable[[pl.Series], pl.Series]) -> Self:
        """The same tables with every customer id and alias rewritten, as when e-mails are hashed."""
        changed = {}
        for name in ("events", "users", "identities", "sign_ins"):
            if (frame := getattr(self, name)) is not None:
                columns = [column for column in ("user_id", "alias") if column in frame.columns]
                changed[name] = frame.with_columns(rewrite(frame[each]).alias(each) for each in columns)
        return replace(self, **changed)


def with_blanks(frame: pl.DataFrame, dtype: pl.DataType | type[pl.DataType], *names: str) -> pl.DataFrame:
    """The frame with a blank column for each of `names` that it lacks."""
    return frame.with_columns(pl.lit(None, dtype).alias(name) for name in names if name not in frame.columns)


def stacked(*frames: pl.DataFrame | None) -> pl.DataFrame | None:
    """The rows of whichever frames there are, with the columns of all."""
    given = [frame for frame in frames if frame is not None]
    return pl.concat(given, how="diagonal_relaxed") if given else None
