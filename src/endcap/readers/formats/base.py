"""What a format has to say: how it is recognised, and which of its fields are endcap's columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from endcap.data.tables import Subject
from endcap.readers.containers.records import NestedRecords
from endcap.readers.containers.sheet import Sheet
from endcap.readers.headers.vocabulary import Vocabulary
from endcap.readers.values.cells import CellParser


@dataclass(frozen=True)
class SheetFormat:
    name: str
    subject: Subject
    recognises: Callable[[Sheet], bool]
    columns: Vocabulary
    prepare: Callable[[CellParser, pl.DataFrame], pl.DataFrame] | None = None  # what only this format needs
    attributes: str = ""  # a pattern for the other headers that are worth keeping
    plain: bool = False  # whether the common rules read it: its statuses, its variants and its joins
    codes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # column -> its code -> a known word
    rewrites: Sequence[tuple[str, str, str]] = ()  # a column, a pattern in it, and its replacement
    same: Mapping[str, str] = field(default_factory=dict)  # a header that serves as a second column too
    date_order: str | None = None  # where every date could be read either way
    lists: str = ""  # "orders", "lines" or "variants", for one table of several


@dataclass(frozen=True)
class RecordFormat:
    name: str
    subject: Subject
    recognises: Callable[[NestedRecords], bool]
    paths: Mapping[str, str]
    rows: Callable[[CellParser, NestedRecords, Mapping[str, str]], pl.DataFrame]  # of some of the records
    prepare: Callable[[CellParser, pl.DataFrame], pl.DataFrame] | None = None  # given the rows of them all
