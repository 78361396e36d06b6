"""The joins that tables of orders, returns, variants, stock, texts and labels make to the tables that they complete."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

import polars as pl

from endcap.data.tables import Reading, Subject
from endcap.readers.headers import contents
from endcap.readers.headers.matching import PRODUCT_IDS
from endcap.readers.headers.words import singular, words_of
from endcap.readers.joins import KEY, Join, key_of
from endcap.readers.links import Link, Relation, find_link
from endcap.readers.subjects import events, orders
from endcap.readers.subjects.attributes import PREFIX, attribute_columns
from endcap.readers.values import codes
from endcap.readers.values.cells import CellParser
from endcap.readers.values.dates import read_times

_OF_AN_ORDER = (
    "user_id", "email", "visitor_id", "session_id", "timestamp", "time_of_day", "time_zone", "status",
    "payment_status", "delivery_status", "cancelled_at", "voided", "refunded", "returned", "test", "user_agent",
    "bot", "device", "region",
)  # fmt: skip
_LABEL_WORDS = {"name", "title", "label", "description"}
_LABELS = {"categories": "category", "brands": "brand"}
_DEEPEST_CATEGORY = 10

Finish = Callable[[CellParser, pl.DataFrame], pl.DataFrame]


def _reader(
    parts: Sequence[Relation],
    subject: Subject,
    key: Sequence[int],
    columns: Mapping[str, int],
    finish: Finish,
    joins: Sequence[Join] = (),
) -> Callable[[], tuple[pl.DataFrame, Reading]]:
    """`Join.rows` for a table that may come in parts. A later part's row comes first, and so stands."""
    keys = {f"{KEY} own {at}": at for at in key}

    @cache
    def read() -> tuple[pl.DataFrame, Reading]:
        frames = []
        first: Reading | None = None
        for part in reversed(parts):
            cells = part.export.parser(subject)
            cells.reading.date_order = first.date_order if first else None
            rows = part.export.load(cells, {**columns, **keys}, joins)
            rows = rows.with_columns(key_of(cells, rows, list(keys)).alias(KEY)).drop(keys)
            rows = rows.filter(pl.col(KEY).is_not_null()) if rows[KEY].has_nulls() else rows
            frames.append(finish(cells, rows))
            first = first or cells.reading
        assert first is not None
        return pl.concat(frames, how="diagonal_relaxed"), first

    return read


def _name_of(parts: Sequence[Relation]) -> str:
    return parts[0].name + (f" and {len(parts) - 1} more" if len(parts) > 1 else "")


def _headers(table: Relation, columns: Mapping[str, int]) -> dict[str, str]:
    return {name: table.sheet.headers[at] for name, at in columns.items()}


def heads(parts: Sequence[Relation], link: Link, lines: Relation, nested: Sequence[Join]) -> Join:
    """What a line takes from its order, or an event from its visit: all that it does not say itself."""
    head = parts[0]
    if "status" in lines.events and "line_status" not in lines.events:
        lines.export.settle("events", "line_status", lines.events["status"])
    own = {name for name, at in lines.events.items() if not lines.sheet.is_blank(at)}
    if "timestamp" in own:
        own |= {"time_of_day"}
    columns = {
        name: at
        for name, at in head.events.items()
        if name in _OF_AN_ORDER and name not in own and at != link.key
    }
    if "timestamp" not in columns:
        columns.pop("time_of_day", None)
    given = _headers(head, columns) | {
        name: header for join in nested for name, header in join.columns.items()
    }

    def finish(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
        cells.reading.doubts += head.export.doubts("events", nested, known=lines.events)
        if "timestamp" not in rows.columns:
            return rows
        rows = (
            rows.filter(pl.col(KEY) != head.sheet.headers[link.key])
            if rows["timestamp"].dtype == pl.String
            else rows
        )
        return rows.with_columns(events.read_event_times(cells, rows)).drop(
            "time_of_day", "time_zone", strict=False
        )

    read = _reader(parts, "events", [link.key], columns, finish, nested)
    is_required = bool({"timestamp", "user_id", "email"} & set(given))
    otherwise = f"they lack its {', '.join(given)}" if is_required else ""
    return Join(_name_of(parts), (link.column,), given, read, otherwise, is_required)


def column(table: Relation, link: Link, name: str, at: int) -> Join:
    """One column of another table, as it is."""
    read = _reader([table], "events", [link.key], {name: at}, lambda cells, rows: rows)
    return Join(table.name, (link.column,), _headers(table, {name: at}), read)


def returns(parts: Sequence[Relation], lines: Relation) -> Join | None:
    """How much of each line came back, and when. A return may name a line, an order's product or a whole order."""
    table = parts[0]
    pairs = _keys_of_returns(table, lines)
    if not pairs:
        return None
    names = ("returned", "refunded", "returned_quantity", "quantity", "timestamp", "status")
    columns = {name: table.events[name] for name in names if name in table.events}
    flag = "refunded" if table.noun == "refunds" else "returned"

    def finish(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
        mark = next((name for name in ("returned", "refunded") if name in rows.columns), None)
        dated = mark if mark and orders.holds_dates(cells, rows, mark) else "timestamp"
        if mark and dated != mark:
            rows = rows.filter(cells.meanings(rows, mark, codes.FLAGS).ne_missing("no"))
        if "status" in rows.columns:
            rows = rows.filter(cells.meanings(rows, "status", codes.ORDER_STATUSES).ne_missing("failed"))
        quantity = cells.numbers(
            rows, "returned_quantity" if "returned_quantity" in rows.columns else "quantity"
        )
        times = (
            read_times(cells, rows, dated)
            if dated in rows.columns
            else pl.lit(None, pl.Datetime("us", "UTC"))
        )
        rows = rows.with_columns(
            returned_quantity=quantity.abs().fill_null(orders.WHOLE_LINE), returned_at=times
        )
        totals = rows.group_by(KEY).agg(pl.sum("returned_quantity"), pl.max("returned_at"))
        return totals.with_columns(pl.lit(True).alias(flag))

    read = _reader(parts, "events", [theirs for _, theirs in pairs], columns, finish)
    given = {"returned_quantity": ", ".join(_headers(table, columns).values()) or "each row"}
    return Join(_name_of(parts), tuple(ours for ours, _ in pairs), given, read)


def _keys_of_returns(table: Relation, lines: Relation) -> list[tuple[int, int]]:
    """Pairs of positions, in the lines and in the returns."""
    line = lines.events.get("line_id", lines.own_key)
    if "line_id" in table.events and line is not None and lines.is_unique(line):
        return [(line, table.events["line_id"])]
    if "order_id" not in table.events or "order_id" not in lines.events:
        return []
    order = (lines.events["order_id"], table.events["order_id"])
    for theirs in (table.events[name] for name in (*PRODUCT_IDS, "title") if name in table.events):
        for ours in (lines.events[name] for name in (*PRODUCT_IDS, "title") if name in lines.events):
            if lines.share_of(table.sheet.sample(theirs), ours):
                return [order, (ours, theirs)]
    # A sum of money may be any part of the order, so it returns nothing.
    has_sum = any(words_of(header) & {"amount", "total", "value"} for header in table.sheet.headers)
    return [] if has_sum or set(PRODUCT_IDS) & set(table.events) else [order]


def variants(table: Relation, link: Link, nested: Sequence[Join]) -> Join:
    """A row for each variant, under its product's id. Its title is only its own part of the name, so it is dropped."""
    columns = {
        name: at for name, at in table.items.items() if name not in ("title", "group_id", "description")
    }
    used = {*table.items.values(), *(at for join in nested for at in join.on)}

    def finish(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
        cells.reading.doubts += table.export.doubts("items", nested)
        return rows.with_columns(item_id=KEY, is_variant=True)

    read = _reader(
        [table], "items", [link.column], columns | attribute_columns(table.sheet, used, ""), finish, nested
    )

    given = _headers(table, {name: at for name, at in columns.items() if name != "item_id"})
    return Join(table.name, (link.key,), given, read, adds_rows=True)


def label_key(table: Relation) -> int | None:
    return next((at for at in table.id_columns if table.topic(at) <= table.words), None)


def _label_column(table: Relation) -> int | None:
    for wanted in (_LABEL_WORDS - {"description"}, set(), {"description"}):
        for at, header in enumerate(table.sheet.headers):
            words = {singular(word) for word in words_of(header)}
            is_named_so = words & wanted if wanted else words and words <= table.words
            if (
                is_named_so
                and at != label_key(table)
                and contents.share_matching(table.sheet.sample(at), r"\p{L}")
            ):
                return at
    return None


def has_labels(table: Relation) -> bool:
    """Whether it gives names to ids, as a table of categories, brands or statuses does."""
    may_have_labels = table.noun in ("categories", "brands", "statuses", "bookkeeping", "")
    return may_have_labels and label_key(table) is not None and _label_column(table) is not None


def labels(
    table: Relation, link: Link, subject: Subject, others: Sequence[Relation], taken: Collection[str] = ()
) -> Join:
    """The name for an id. A category's is its path, through its own table's parents or a table of wider ones."""
    status = "status" if subject == "events" else "product_status"
    name = _LABELS.get(table.noun, status if table.noun == "statuses" else "")
    if not name or name in taken:
        name = PREFIX + "_".join(sorted(table.topic(link.key) or table.words))
    label = _label_column(table)
    assert label is not None
    columns, nested = {name: label}, []
    if name == "category":
        if parents := [at for at, header in enumerate(table.sheet.headers) if "parent" in words_of(header)]:
            columns["parent"] = parents[0]
        for wider in others:
            up = (
                find_link(table, wider) if wider.noun == "categories" and wider.words != table.words else None
            )
            if up and up.key == label_key(wider) and up.column != link.key:
                nested = [column(wider, up, "wider", _label_column(wider) or 0)]

    def finish(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
        path = cells.text(rows, name)
        if "wider" in rows.columns:
            path = pl.select(
                pl.concat_str(cells.text(rows, "wider"), path, separator=" > ", ignore_nulls=True)
            ).to_series()
        elif "parent" in rows.columns:
            path = _paths(rows[KEY], cells.ids(rows, "parent"), path)
        return rows.select(KEY, path.alias(name))

    read = _reader([table], subject, [link.key], columns, finish, nested)
    return Join(table.name, (link.column,), _headers(table, {name: label}), read)


def _paths(ids: pl.Series, parents: pl.Series, names: pl.Series) -> pl.Series:
    """ "Kitchen > Mugs" for each category."""
    parent_of, name_of = dict(zip(ids, parents, strict=True)), dict(zip(ids, names, strict=True))

    def path(category: str) -> str:
        line = [category]
        while (
            len(line) < _DEEPEST_CATEGORY
            and (parent := parent_of[line[-1]]) in name_of
            and parent not in line
        ):
            line.append(parent)
        return " > ".join(filter(None, (name_of[each] for each in reversed(line))))

    return pl.Series([path(each) for each in ids], dtype=pl.String)


def details(
    parts: Sequence[Relation], link: Link, lacking: Collection[str], label_tables: Sequence[Relation]
) -> tuple[Join | None, list[Relation]]:
    """What a table with any number of rows for a product adds to it, and the tables of labels that it uses."""
    table = parts[0]
    allowed = {
        "stock": {"stock"},
        "texts": {"title", "description"},
        "extras": {"price"},
        "categories": {"category"},
    }
    names = allowed.get(table.noun, set()) if table.noun else {"title", "description", "category", "price"}
    if (
        not table.noun and "stock" in table.items and "quantity" not in table.events
    ):  # a bare quantity is anything
        names = {*names, "stock"}
    columns = {
        name: at
        for name, at in table.items.items()
        if name in names and name in lacking and at != link.column
    }
    nested: list[Join] = []
    used: list[Relation] = []
    for other in label_tables:
        if (
            table.noun == other.noun == "categories"
            and other is not table
            and "category" in lacking
            and not nested
        ):
            up = find_link(table, other)
            if up and up.key == label_key(other):
                nested, used = [labels(other, up, "items", label_tables)], [other]
    given = _headers(table, columns) | {
        name: header for join in nested for name, header in join.columns.items()
    }
    if not given:
        return None, []
    if "stock" in columns:
        columns |= {name: table.items[name] for name in ("location",) if name in table.items}
        if "timestamp" in table.events and "created_at" not in table.items:
            columns["timestamp"] = table.events["timestamp"]

    def finish(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
        if "timestamp" in rows.columns:  # counts on several days: each place's latest stands
            rows = rows.with_columns(read_times(cells, rows, "timestamp"))
            place = [name for name in (KEY, "location") if name in rows.columns]
            rows = rows.filter(pl.col("timestamp").eq_missing(pl.col("timestamp").max().over(place)))
        if "stock" in rows.columns:
            rows = rows.with_columns(cells.numbers(rows, "stock"))
        combined = {
            "stock": pl.when(pl.col("stock").count() > 0).then(pl.col("stock").clip(0).sum()),
            "category": pl.col("category")
            .cast(pl.String)
            .drop_nulls()
            .unique(maintain_order=True)
            .str.join(", "),
        }
        return rows.group_by(KEY).agg(
            combined.get(name, pl.col(name).first(ignore_nulls=True)) for name in given
        )

    read = _reader(parts, "items", [link.column], columns, finish, nested)
    otherwise = "their stock is not known, and they are offered" if "stock" in given else ""
    return Join(_name_of(parts), (link.key,), given, read, otherwise=otherwise), used
