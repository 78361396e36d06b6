"""One opened file: which format it is, what it is about, and its rows as `Tables`."""

from collections.abc import Collection

import polars as pl

from endcap.data.spilling import gathered
from endcap.data.tables import Reading, Subject, Tables
from endcap.readers.containers.limits import check_events
from endcap.readers.containers.records import Records
from endcap.readers.containers.sheet import Sheet
from endcap.readers.formats import RECORD_FORMATS, SHEET_FORMATS
from endcap.readers.formats.base import RecordFormat, SheetFormat
from endcap.readers.headers.matching import match_columns, missing, named_columns
from endcap.readers.headers.vocabulary import COMMON, Vocabulary
from endcap.readers.options import ReadOptions, for_subject
from endcap.readers.subjects import events, items, users
from endcap.readers.subjects.attributes import attribute_columns
from endcap.readers.subjects.non_data import data_rows
from endcap.readers.values import dates
from endcap.readers.values.cells import CellParser

_KEYS = {"events": events.PRODUCT_COLUMNS, "items": items.KEY_COLUMNS, "users": users.KEY_COLUMNS}
# A plain table's status may be any word of the shop's, which a rule may want; so may the dates of a sale.
_ALSO_ATTRIBUTES = ("published", "discontinued", "sale_starts", "sale_ends")
_TABLES: dict[Subject, SheetFormat] = {
    subject: SheetFormat(f"a table of {noun}", subject, lambda sheet: True, COMMON[subject])
    for subject, noun in zip(COMMON, ("events", "products", "customers"), strict=True)
}


class Export:
    def __init__(self, content: Sheet | Records, options: ReadOptions) -> None:
        self.name, self._options = content.name, options
        self._format: SheetFormat | RecordFormat | None = None
        if isinstance(content, Records):
            self._format = next((each for each in RECORD_FORMATS if each.recognises(content)), None)
        self._content = content.flattened() if isinstance(content, Records) and not self._format else content
        if isinstance(self._content, Sheet):
            self._format = next((each for each in SHEET_FORMATS if each.recognises(self._content)), None)

    @property
    def certain_subject(self) -> Subject | None:
        return self._format.subject if self._format else None

    def as_table(self, subject: Subject) -> tuple[Sheet, Vocabulary] | None:
        """Its rows, and the words by which their headers are recognised. None for a platform's JSON."""
        layout = self._format or _TABLES[subject]
        if isinstance(layout, RecordFormat) or not isinstance(self._content, Sheet):
            return None
        return self._content, layout.columns

    def likely_subject(self) -> Subject | None:
        """What a table is about, by its headers."""
        sheet = self._content
        if self._format or not isinstance(sheet, Sheet):
            return self.certain_subject
        as_events, as_items = (
            set(match_columns(sheet, subject, COMMON[subject], self._options, strict=False))
            for subject in ("events", "items")
        )
        if as_events & set(events.WHO_COLUMNS):
            happened = {"order_id", "quantity", "event", "rating"} & as_events or {
                "timestamp",
                "price",
            } <= as_events
            if as_events & {"item_id", "sku", "variant_id"} or ("title" in as_events and happened):
                return None if sheet.has("movieId", "tag") else "events"
            return "users" if as_events & {"user_id", "email"} and not happened else None
        logged = "event" in as_events or ("timestamp" in as_events and "created_at" not in as_items)
        logged |= {"quantity", "timestamp"} <= as_events and "title" not in as_items
        described = as_items - {"item_id", "sku", "variant_id"} or (
            sheet.has("item_id") and len(sheet.headers) > 2
        )
        return "items" if as_items & {"item_id", "sku"} and described and not logged else None

    def read(self, subject: Subject, own_events: Collection[str]) -> Tables:
        layout = self._format or _TABLES[subject]
        cells = CellParser(Reading(self.name, layout.name, subject), self._options)
        if isinstance(layout, RecordFormat):
            assert isinstance(self._content, Records)
            cells.reading.columns = {**layout.paths, **for_subject(self._options.columns, subject)}
            cells.options = self._options.model_copy(update={"decimal": "."})
            pieces = self._content.pieces() if subject == "events" else [self._content]
            rows = gathered(layout.rows(cells, piece, cells.reading.columns) for piece in pieces)
        else:
            assert isinstance(self._content, Sheet)
            rows = _sheet_rows(self._content, layout, cells)
        if layout.prepare:
            rows = layout.prepare(cells, rows)
        if subject == "events":
            return events.read_events(cells, rows, own_events)
        return items.read_items(cells, rows) if subject == "items" else users.read_users(cells, rows)


def _sheet_rows(sheet: Sheet, layout: SheetFormat, cells: CellParser) -> pl.DataFrame:
    subject = layout.subject
    columns = match_columns(sheet, subject, layout.columns, cells.options)
    key = next((name for name in _KEYS[subject] if name in columns), None)
    if key is None or (key == "title" and _hides_an_id(sheet, columns)):
        what, name = ("the customer", "user_id") if subject == "users" else ("the product's id", "item_id")
        raise missing(sheet, subject, what, name)
    if subject == "events" and not set(columns) & set(events.WHO_COLUMNS):
        raise missing(sheet, subject, "the customer, visitor, session or order", "user_id")
    if key == "sku" and not layout.prepare:
        columns, key = {"item_id" if name == key else name: at for name, at in columns.items()}, "item_id"
    cells.reading.named = named_columns(sheet, subject, cells.options)
    cells.separator = sheet.separator
    cells.reading.columns = {name: sheet.headers[at] for name, at in columns.items()}
    if subject == "events":
        check_events(sheet.name, sheet.height)
        rows = sheet.load(columns, _quick_parsers(sheet, columns, cells))
        if sheet.separator and "timestamp" in rows.columns and dates.misread(rows["timestamp"]):
            rows = sheet.load(columns)
        unused = [header for at, header in enumerate(sheet.headers) if header and at not in columns.values()]
        if "timestamp" not in columns:
            cells.reading.notes.append(
                "no date column, so row order stands in for time (--column timestamp=HEADER)"
            )
        if unused and layout is _TABLES[subject]:
            cells.reading.notes.append(
                f"columns not used: {', '.join(unused[:20])}{' and more' * (len(unused) > 20)}"
            )
    else:
        used = [at for name, at in columns.items() if layout.prepare or name not in _ALSO_ATTRIBUTES]
        rows = sheet.load(columns | attribute_columns(sheet, used, layout.attributes))
    return data_rows(rows, cells.reading, key)


def _hides_an_id(sheet: Sheet, columns: dict[str, int]) -> bool:
    """A bare "Name" is as likely a person's as a product's, so it cannot stand in for a missing id."""
    return sheet.headers[columns["title"]].lower() == "name" and bool(set(columns) & set(events.WHO_COLUMNS))


def _quick_parsers(sheet: Sheet, columns: dict[str, int], cells: CellParser) -> dict[str, pl.Expr]:
    """Typing plain numbers and ISO dates while the file streams by halves the time and the memory."""
    preview = sheet.preview(columns)
    parsers: dict[str, pl.Expr] = {}
    if "timestamp" in preview.columns:
        parser = dates.quick_parser("timestamp", preview["timestamp"])
        if parser is not None:
            parsers["timestamp"] = parser
    if sheet.separator != ";" and cells.options.decimal != ",":
        names = [name for name in events.NUMBER_COLUMNS if name in preview.columns]
        numbers = {name: pl.col(name).cast(pl.Float64, strict=False) for name in names}
        if preview.select(names).null_count().equals(preview.select(**numbers).null_count()):
            parsers |= numbers
    return parsers
