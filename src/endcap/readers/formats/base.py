"""What a format has to say: how it is recognised, and which of its fields are endcap's columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from endcap.data.tables import Subject
from endcap.readers.containers.records import Records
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


@dataclass(frozen=True)
class RecordFormat:
    name: str
    subject: Subject
    recognises: Callable[[Records], bool]
    paths: Mapping[str, str]
    rows: Callable[[CellParser, Records, Mapping[str, str]], pl.DataFrame]  # of some of the records
    prepare: Callable[[CellParser, pl.DataFrame], pl.DataFrame] | None = None  # given the rows of them all
