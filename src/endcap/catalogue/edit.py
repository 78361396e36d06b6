"""An edit of the catalogue while it is under way."""

from endcap.catalogue.changes import Conflict, Stamp
from endcap.catalogue.matching import EditedTables
from endcap.catalogue.records import CatalogueTables
from endcap.catalogue.writing import FieldWriter


class Edit:
    """A draft of the records, and what has been changed in it so far."""

    def __init__(self, records: CatalogueTables, strict: bool) -> None:
        self.draft = EditedTables(records)
        self.facts, self.chronology = records.facts, records.chronology
        self.touched: set[int] = set()  # products
        self.touches_all = False
        self.conflicts: list[Conflict] = []
        self.strict = strict

    def writer(self, stamp: Stamp) -> FieldWriter:
        return FieldWriter(self.draft, stamp, self.strict, self.conflicts)
