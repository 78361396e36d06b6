"""One opened table: which format it is, what it is about, and its rows as `Tables`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath

import polars as pl

from endcap.data.long_tables import gathered
from endcap.data.tables import Doubt, Reading, Subject, Tables
from endcap.errors import DataError, did_you_mean
from endcap.readers.containers.limits import check_events
from endcap.readers.containers.records import NestedRecords
from endcap.readers.containers.sheet import Sheet
from endcap.readers.containers.sources import OpenedTable
from endcap.readers.formats import RECORD_FORMATS, SHEET_FORMATS
from endcap.readers.formats.base import RecordFormat, SheetFormat
from endcap.readers.headers.headerless import guess_columns
from endcap.readers.headers.matching import (
    PRODUCT_IDS,
    ColumnMatch,
    listing,
    match_columns,
    named_columns,
    naming,
)
from endcap.readers.headers.misnamed import doubts_about_named
from endcap.readers.headers.unused import doubts_about, doubts_about_lacking
from endcap.readers.headers.vocabulary import COMMON
from endcap.readers.headers.words import words_of
from endcap.readers.joins import KEY, Join, joined
from endcap.readers.options import ReadOptions, for_subject
from endcap.readers.reshaping import as_lines
from endcap.readers.subjects import events, items, users
from endcap.readers.subjects.attributes import attribute_columns
from endcap.readers.subjects.non_data import data_rows
from endcap.readers.subjects.offers import with_counted_stock, with_reductions
from endcap.readers.subjects.product_rows import as_product_rows
from endcap.readers.values import dates
from endcap.readers.values.cells import CellParser
from endcap.readers.values.date_parts import date_parts, whole_dates

NOUNS: dict[Subject, str] = {"events": "events", "items": "products", "users": "customers"}

_KEYS = {"events": events.PRODUCT_COLUMNS, "items": items.KEY_COLUMNS, "users": users.KEY_COLUMNS}
# A plain table's status may be any word of the shop's, which a rule may want; so may the dates of a sale.
_ALSO_ATTRIBUTES = (
    "published", "product_status", "sellable", "visibility", "discontinued", "sale_starts", "sale_ends",
    "language", "market", "location", "currency",
)  # fmt: skip
_PLAIN_TABLES: dict[Subject, SheetFormat] = {
    subject: SheetFormat(f"a table of {noun}", subject, lambda sheet: True, COMMON[subject], plain=True)
    for subject, noun in NOUNS.items()
}
_MONEY = ("price", "sale_price", "cost", "line_total")
_UNUSED_SHOWN = 20


class Export:
    def __init__(self, opened: OpenedTable, options: ReadOptions) -> None:
        content, self.among_others, self._saved_at = opened
        self.name, self._options = content.name, options
        self._given: dict[Subject, dict[str, int]] = {subject: {} for subject in NOUNS}
        self._matches: dict[Subject, ColumnMatch] = {}
        self._format: SheetFormat | RecordFormat | None = None
        if isinstance(content, NestedRecords):
            self._format = next((each for each in RECORD_FORMATS if each.recognises(content)), None)
        self._content = (
            content.flattened() if isinstance(content, NestedRecords) and not self._format else content
        )
        if isinstance(self._content, Sheet):
            self._format = next((each for each in SHEET_FORMATS if each.recognises(self.sheet)), None)
            if self.is_plain and self.certain_subject != "items":
                self._reshape()

    def _reshape(self) -> None:
        if (lines := as_lines(self.sheet, self.columns("events"))) is not None:
            self._content, self._matches = lines, {}
        elif not self.sheet.has_header:
            self._given["events"], self._matches = guess_columns(self.sheet), {}

    @property
    def is_sheet(self) -> bool:
        """A platform's JSON is not: it has no columns to choose among."""
        return isinstance(self._content, Sheet)

    @property
    def sheet(self) -> Sheet:
        assert isinstance(self._content, Sheet)
        return self._content

    @property
    def is_plain(self) -> bool:
        """Whether it is read by the common rules, and so may be joined to other tables."""
        return self._format is None or (isinstance(self._format, SheetFormat) and self._format.plain)

    @property
    def certain_subject(self) -> Subject | None:
        return self._format.subject if self._format else None

    @property
    def format_noun(self) -> str:
        """What its format says that it lists, where that is not simply its subject."""
        return self._format.lists if isinstance(self._format, SheetFormat) else ""

    def columns(self, subject: Subject) -> dict[str, int]:
        """Positions by endcap's names, if it were a table of `subject`."""
        return self._match(subject).positions

    def settle(self, subject: Subject, name: str, position: int) -> None:
        """Give a column a name that its header does not, since it joins another table."""
        given = {other: at for other, at in self._given[subject].items() if at != position}
        self._given[subject] = given | {name: position}
        self._matches.pop(subject, None)

    def _match(self, subject: Subject) -> ColumnMatch:
        if subject not in self._matches:
            layout, given = self._layout(subject), self._given[subject]
            match = self._matches[subject] = match_columns(
                self.sheet, subject, layout.columns, self._options, given
            )
            for name, header in layout.same.items():
                if (at := self.sheet.position(header)) is not None:
                    match.positions.setdefault(name, at)
        return self._matches[subject]

    def _layout(self, subject: Subject) -> SheetFormat:
        if isinstance(self._format, SheetFormat) and self._format.subject == subject:
            return self._format
        return _PLAIN_TABLES[subject]

    def likely_subject(self) -> Subject | None:
        """What a table is about, by its headers and its values."""
        if self._format and (not self.is_plain or self._format.subject != "events"):
            return self.certain_subject
        sheet, as_events, as_items = self.sheet, set(self.columns("events")), set(self.columns("items"))
        if as_events & set(events.WHO_COLUMNS):
            happened = {"order_id", "quantity", "event", "rating"} & as_events or {
                "timestamp",
                "price",
            } <= as_events
            if as_events & set(PRODUCT_IDS) or ("title" in as_events and happened):
                return None if sheet.has("movieId", "tag") else "events"
            return "users" if as_events & {"user_id", "email"} and not happened else None
        logged = "event" in as_events or ("timestamp" in as_events and "created_at" not in as_items)
        logged |= {"quantity", "timestamp"} <= as_events and "title" not in as_items
        described = as_items - set(PRODUCT_IDS) or (sheet.has("item_id") and len(sheet.headers) > 2)
        is_list = as_items & {"item_id", "sku"} and described and not logged and not self._lists_order_lines()
        return "items" if is_list else None

    def _lists_order_lines(self) -> bool:
        """Whether a product comes in several rows with a quantity, and nothing tells those rows apart."""
        as_events, as_items = self.columns("events"), self.columns("items")
        product = next((as_events[name] for name in PRODUCT_IDS if name in as_events), None)
        if product is None or "quantity" not in as_events or self.certain_subject == "items":
            return False
        if "order_id" not in as_events and ("price" not in as_events or "group_id" in as_items):
            return False
        telling = ("sku", "variant_id", "title", "location", "market", "language")
        places = {product, *(as_items[name] for name in telling if name in as_items)}
        if "order_id" not in as_events:  # sizes and colours are attributes, which could be any other column
            places |= {
                at
                for at in range(len(self.sheet.headers))
                if self.sheet.sample(at).str.contains(r"^\D+$").any()
            }
        rows = pl.DataFrame({str(at): self.sheet.sample(at) for at in places}).drop_nulls(str(product))
        return rows.is_duplicated().any()

    def read(
        self,
        subject: Subject,
        own_events: Collection[str],
        joins: Sequence[Join] = (),
        event: str | None = None,
    ) -> Tables:
        """Read it as a table of `subject`. `event` is the kind of every row, where no column says."""
        layout: SheetFormat | RecordFormat
        if isinstance(self._format, RecordFormat) and isinstance(self._content, NestedRecords):
            layout, cells = self._format, self.parser(subject)
            cells.reading.columns = {**layout.paths, **for_subject(self._options.columns, subject)}
            cells.options = self._options.model_copy(update={"decimal": "."})
            pieces = self._content.pieces() if subject == "events" else [self._content]
            rows = cells.recoded(
                gathered(self._format.rows(cells, each, cells.reading.columns) for each in pieces)
            )
        else:
            layout, cells = self._layout(subject), self.parser(subject)
            rows = self._sheet_rows(cells, subject, joins)
        if layout.prepare:
            rows = layout.prepare(cells, rows)
        if subject == "users":
            return users.read_users(cells, rows)
        if subject == "items":
            if self.is_plain:
                rows = with_reductions(cells, as_product_rows(cells, with_counted_stock(cells, rows)))
            return items.read_items(cells, rows)
        if event:
            cells.reading.notes.append(f"by the table's name, each row is a {event} event")
            rows = rows.with_columns(event=pl.lit(event))
        return events.read_events(cells, rows, own_events)

    def parser(self, subject: Subject) -> CellParser:
        """What reads its cells, with a new `Reading`."""
        if not self.is_sheet:
            assert self._format is not None
            return CellParser(
                Reading(self.name, self._format.name, subject, saved_at=self._saved_at), self._options
            )
        layout = self._layout(subject)
        reading = Reading(
            self.name, layout.name, subject, saved_at=self._saved_at, notes=list(self.sheet.notes)
        )
        return CellParser(
            reading, self._options, self.sheet.separator, codes=layout.codes, date_order=layout.date_order
        )

    def load(
        self,
        cells: CellParser,
        columns: Mapping[str, int],
        joins: Sequence[Join] = (),
        row_key: str | None = None,
    ) -> pl.DataFrame:
        """Read some columns, and add what `joins` give. With a `row_key`, rows that are no data are set aside."""
        sheet, reading = self.sheet, cells.reading
        assert reading.subject is not None
        layout, match = self._layout(reading.subject), self._match(reading.subject)
        if doubt := next((doubt for name, doubt in match.doubts.items() if name in columns), None):
            raise doubt
        named = named_columns(sheet, reading.subject, self._options)
        reading.named = {name: header for name, header in named.items() if name not in match.absent}
        reading.columns = {
            name: sheet.headers[at]
            for name, at in columns.items()
            if not name.startswith((KEY, "attribute:"))
        }
        keys = {name: at for join in joins for name, at in join.key_columns.items()}
        rows = sheet.load({**columns, **keys}, _quick_parsers(sheet, columns, cells))
        if sheet.separator and "timestamp" in columns and dates.misread(rows["timestamp"]):
            rows = rows.with_columns(sheet.load({"timestamp": columns["timestamp"]})["timestamp"])
        if parts := date_parts(sheet, columns):
            rows = rows.with_columns(whole_dates(cells, sheet.load(parts)))
        if row_key:
            rows = data_rows(rows, reading, row_key)
        for name, pattern, replacement in layout.rewrites:
            if name in rows.columns:
                rows = rows.with_columns(cells.text(rows, name).str.replace_all(pattern, replacement))
        in_cents = [name for name in _MONEY if name in columns and "cents" in words_of(reading.columns[name])]
        rows = rows.with_columns(cells.numbers(rows, name) / 100 for name in in_cents)
        for join in joins:
            rows = joined(cells, rows, join, sheet.headers)
        return cells.recoded(rows.drop(keys))

    def doubts(
        self, subject: Subject, joins: Sequence[Join] = (), known: Collection[str] = ()
    ) -> list[Doubt]:
        """About its unused columns, where other tables give the `known` ones. A platform's need no question."""
        if self._format:
            return []
        used = {*self.columns(subject).values(), *(at for join in joins for at in join.on)}
        left_out = [
            name for name, header in for_subject(self._options.columns, subject).items() if not header
        ]
        if set(PRODUCT_IDS) & set(self.columns(subject)):
            left_out.append("sku")
        names = {
            *self.columns(subject),
            *left_out,
            *known,
            *(name for join in joins for name in join.columns),
        }
        lacking = doubts_about_lacking(self.sheet, used, names) if subject == "events" else ()
        return [*doubts_about(self.sheet, subject, used, left_out), *lacking]

    def _sheet_rows(self, cells: CellParser, subject: Subject, joins: Sequence[Join]) -> pl.DataFrame:
        sheet, layout, reading = self.sheet, self._layout(subject), cells.reading
        columns = dict(self.columns(subject))
        names = {*columns, *(name for join in joins for name in join.columns)}
        key = self._checked_key(subject, names)
        if key == "sku" and layout.plain and "item_id" not in names:
            columns, key = {"item_id" if name == key else name: at for name, at in columns.items()}, "item_id"
        if named_columns(sheet, subject, self._options):
            reading.doubts += doubts_about_named(sheet, subject, columns)
        reading.doubts += self.doubts(subject, joins)
        used = {*columns.values(), *(at for join in joins for at in join.on)}
        if subject != "events":
            used -= {
                columns[name]
                for name in _ALSO_ATTRIBUTES
                if name in columns and layout is _PLAIN_TABLES[subject]
            }
            return self.load(cells, columns | attribute_columns(sheet, used, layout.attributes), joins, key)
        check_events(sheet.name, sheet.height)
        if not sheet.has_header and self._given["events"].keys() - self._options.columns.keys():
            text = "It has no header, so its columns were told by their values."
            reading.doubts.append(Doubt(text, naming("Correct one by its number", "user_id", header="N")))
        if "timestamp" not in names:
            reading.notes.append("no date column, so row order stands in for time")
        used.update(date_parts(sheet, columns).values())
        unused = [header for at, header in enumerate(sheet.headers) if header and at not in used]
        if unused and layout is _PLAIN_TABLES[subject]:
            more = " and more" * (len(unused) > _UNUSED_SHOWN)
            reading.notes.append(f"columns not used: {', '.join(unused[:_UNUSED_SHOWN])}{more}")
        return self.load(cells, columns, joins, key)

    def _checked_key(self, subject: Subject, names: set[str]) -> str:
        """The column that names each row's product or customer. Without all that is needed, say what is wrong."""
        sheet, columns = self.sheet, self.columns(subject)
        for name, header in self._match(subject).absent.items():
            if name not in names:
                hint = did_you_mean(header, sheet.headers) or f" {listing(sheet)}"
                raise DataError(f"{sheet.name} has no column {header!r}, which was named as {name}.{hint}")
        key = next((name for name in _KEYS[subject] if name in columns), None)
        has_who = bool(names & set(events.WHO_COLUMNS))
        # A bare "Name" is as likely a person's as a product's, so it cannot stand in for a missing id.
        if key == "title" and has_who and sheet.headers[columns[key]].lower() == "name":
            key = None
        if not sheet.has_header and (key is None or (subject == "events" and not has_who)):
            raise self._no_header(subject, key)
        if key is None:
            raise self._no_key(subject)
        if subject == "events" and not has_who:
            raise DataError(
                f"{sheet.name} has no column for the customer, visitor, session or order. {listing(sheet)}",
                naming("Name the customer's", "user_id"),
                naming("Or name the order's", "order_id"),
            )
        if subject == "items" and "order_id" in self.columns("events") and self._lists_order_lines():
            raise DataError(
                f"{sheet.name} lists order lines, but was given as the products. Give it as the orders."
            )
        return key

    def _no_header(self, subject: Subject, key: str | None) -> DataError:
        sheet = self.sheet
        values = (next(iter(sheet.sample(at).drop_nulls()), "") for at in range(min(len(sheet.headers), 10)))
        shown = ", ".join(f"{number}: {value[:30]!r}" for number, value in enumerate(values, 1))
        remedies = []
        if key is None and subject != "users":
            remedies.append(naming("Name the product's column by its number", "item_id", subject, "N"))
        if subject != "items":
            remedies.append(naming("Name the customer's column by its number", "user_id", subject, "N"))
        return DataError(
            f"{sheet.name} has no header: its first row is data ({shown}), and the values do not show which column "
            "is which. Add a header row, or name the columns.",
            *remedies,
        )

    def _no_key(self, subject: Subject) -> DataError:
        sheet, columns = self.sheet, self.columns(subject)
        if subject == "users":
            cause = f"{sheet.name} has no column for the customer. {listing(sheet)}"
            return DataError(cause, naming("Name the right one", "user_id", subject))
        is_named_orders = words_of(PurePath(sheet.name).stem) & {"order", "orders"}
        order = columns.get("order_id", sheet.position("id") if is_named_orders else None)
        if (
            order is not None
            and "quantity" not in columns
            and sheet.sample(order).drop_nulls().is_unique().all()
        ):
            return DataError(
                f"{sheet.name} has a row for each order, and does not say which products were in it. Give the "
                f"export of its order lines with it, or export one row for each line. {listing(sheet)}",
                naming("If one of them is the product, name it", "item_id"),
            )
        cause = f"{sheet.name} has no column for the product's id. {listing(sheet)}"
        return DataError(cause, naming("Name the right one", "item_id", subject))


def _quick_parsers(sheet: Sheet, columns: Mapping[str, int], cells: CellParser) -> dict[str, pl.Expr]:
    """Typing plain numbers and ISO dates while a text file streams by halves the time and the memory."""
    if not sheet.separator or cells.reading.subject != "events":
        return {}
    parsers: dict[str, pl.Expr] = {}
    if "timestamp" in columns and "time_of_day" not in columns:
        parser = dates.quick_parser("timestamp", sheet.sample(columns["timestamp"]))
        if parser is not None:
            parsers["timestamp"] = parser
    if sheet.separator != ";" and cells.options.decimal != ",":
        samples = {name: sheet.sample(columns[name]) for name in events.NUMBER_COLUMNS if name in columns}
        if all(each.cast(pl.Float64, strict=False).count() == each.count() for each in samples.values()):
            parsers |= {name: pl.col(name).cast(pl.Float64, strict=False) for name in samples}
    return parsers
