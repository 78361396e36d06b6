"""JSON and JSON Lines, read along paths such as "line_items[].sku", where [] makes a row of each entry."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import polars as pl

from endcap.data import long_arrays, long_tables
from endcap.errors import DataError, Detail
from endcap.kernels.indexing import deepest_nesting
from endcap.readers.containers.limits import check_document, check_lines, check_nesting
from endcap.readers.containers.sheet import ROW, Sheet
from endcap.readers.containers.text import TextFile
from endcap.readers.headers.vocabulary import fold

_SAMPLED_RECORDS = 200
_PIECE_BYTES_PER_ROW = 16  # of JSON, for each row that a piece may give: decoding takes twelve times as much
_USUAL_LINES = 4  # of an order
_MONGODB_MARKS = r"^_(?=id\.\$oid$)|(\.\$(oid|date|number\w+))+$"  # as in {"_id": {"$oid": "65f1"}}
# The lists that make rows, likeliest first, with what holds such a list and what is in it.
_NESTINGS = (
    ("visit", "event", "events hits actions interactions pageviews activities"),
    ("visit", "visit", "sessions visits"),
    ("customer", "order", "orders purchases transactions"),
    (
        "order",
        "line",
        "lineitems orderitems orderlines orderdetails orderrows items lines products positions details",
    ),
    ("product", "variant", "variants variations"),
)


@dataclass
class NestedRecords:
    name: str
    source: Path | bytes  # JSON Lines
    sample: list[dict[str, object]]
    height: float = 0  # about how many
    first_line: int = 1

    @staticmethod
    def of(name: str, document: object) -> "NestedRecords":
        """A list of records, one record, or an API's wrapping of either: {"orders": [...]}."""
        while isinstance(document, dict) and not _is_record(document):
            inner = [value for value in document.values() if isinstance(value, list | dict) and value]
            lists = [value for value in inner if isinstance(value, list)]
            if len(lists or inner) != 1:
                break
            document = (lists or inner)[0]
        records: list[Any] = document if isinstance(document, list) else [document]
        if not records or not all(isinstance(record, dict) and record for record in records):
            raise DataError(
                f"{name} holds no list of records. Give a JSON array of objects, or one object a line."
            )
        try:
            return NestedRecords(name, b"\n".join(map(orjson.dumps, records)), records[:_SAMPLED_RECORDS])
        except orjson.JSONEncodeError as error:
            raise DataError(f"{name} is not plain JSON. Send long ids as text.", Detail(error)) from None

    @staticmethod
    def of_lines(name: str, file: Path, height: float = 0) -> "NestedRecords":
        records = NestedRecords(name, file, [], height)
        records.sample = [
            each for each in islice(records._parsed(), _SAMPLED_RECORDS) if isinstance(each, dict)
        ]
        return records

    @cached_property
    def _keys(self) -> set[str]:
        return {key for record in self.sample for key in record}

    def has(self, *keys: str) -> bool:
        return set(keys) <= self._keys

    def pieces(self) -> Iterator["NestedRecords"]:
        first_line = self.first_line
        with self._open() as file:
            while lines := file.read(long_arrays.PIECE_ROWS * _PIECE_BYTES_PER_ROW) + file.readline():
                if not lines.isspace():
                    yield NestedRecords(self.name, lines, self.sample, first_line=first_line)
                first_line += lines.count(b"\n")

    def table(self, paths: Mapping[str, str]) -> pl.DataFrame:
        """A text column for each path, and ROW. A record whose list is empty still has a row."""
        return self.tables(paths)[0]

    def tables(self, *groups: Mapping[str, str]) -> list[pl.DataFrame]:
        """A table for each group of paths, from one parsing."""
        schema = _schema(path for paths in groups for path in paths.values())
        rows = pl.concat(piece._decoded(schema) for piece in self.pieces())
        return [_along(rows, paths) for paths in groups]

    def _decoded(self, schema: pl.Struct) -> pl.DataFrame:
        try:  # several times as fast as `read_ndjson` on lists of records
            lines = pl.read_lines(self.source, glob=False).to_series().str.strip_chars()
            rows = lines.filter(lines != "").str.json_decode(schema).struct.unnest()
        except pl.exceptions.PolarsError:
            self._check_syntax()
            with self._misshapen_named():  # a field of another shape, as in a custom event, reads as blank
                rows = pl.read_ndjson(self.source, schema=schema.to_schema(), ignore_errors=True)
        return rows.with_row_index(ROW, self.first_line)

    def flattened(self) -> Sheet:
        """Records of no known format as a sheet, with a row for each of an order's lines."""
        with self._misshapen_named():
            schema = pl.scan_ndjson(self.source, infer_schema_length=None).collect_schema()
            orders = _unnested(pl.scan_ndjson(self.source, schema=schema)).with_row_index(ROW, 1)
            rows = _with_lines(orders)
            height = self.height * (1 if rows is orders else _USUAL_LINES)
            tables = [name for name, kind in rows.collect_schema().items() if _is_table(kind)]
            table = long_tables.collected(rows.drop(tables), height)
        return Sheet.of(self.name, table, height=table.height)

    @contextmanager
    def _misshapen_named(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError as error:
            self._check_syntax()
            cause = str(error).splitlines()[0][:200]
            raise DataError(
                f"The records of {self.name} differ in shape. Export them again, or as CSV.", Detail(cause)
            ) from None

    def _check_syntax(self) -> None:
        """Names the first line that is not JSON, if there is one."""
        for _ in self._parsed():
            pass

    def _open(self) -> IO[bytes]:
        return self.source.open("rb") if isinstance(self.source, Path) else io.BytesIO(self.source)

    def _parsed(self) -> Iterator[object]:
        with self._open() as file:
            for number, line in enumerate(file, self.first_line):
                if line.strip():
                    yield _loaded(f"Line {number:,} of {self.name}", line)


def read_json(text: TextFile) -> list[NestedRecords]:
    """One table, or one for each list of a document such as {"orders": [...], "products": [...]}."""
    lines = [line for line in text.head.split("\n") if line.strip()]
    one_a_line = len(lines) > 1 and all(line.lstrip().startswith("{") for line in lines[:2])
    if one_a_line:
        check_lines(text.name, text.path)
    else:
        check_document(text.name, text.path, "Export it as JSON Lines, or convert it with jq -c '.[]'.")
    check_nesting(text.name, deepest_nesting(np.asarray(np.memmap(text.path, np.uint8, "c"))))
    if not one_a_line:
        document = _loaded(text.name, text.path.read_bytes())
        is_wrapping = isinstance(document, dict) and not _is_record(document)
        lists = {key: each for key, each in document.items() if _lists_records(each)} if is_wrapping else {}
        if len(lists) > 1:
            return [NestedRecords.of(f"{text.name} ({key})", each) for key, each in lists.items()]
        return [NestedRecords.of(text.name, document)]
    return [NestedRecords.of_lines(text.name, text.path, text.lines)]


def _loaded(name: str, content: bytes) -> Any:
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise DataError(f"{name} is not valid JSON. Fix it, or export it again.", Detail(error)) from None


def _lists_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) and each for each in value)


def _is_record(document: dict[str, object]) -> bool:
    return any(fold(key).endswith(("id", "sku", "event", "handle")) for key in document)


def _schema(paths: Iterable[str]) -> pl.Struct:
    """Every leaf is text, so that 7001 and "7001" are one id."""
    branches: dict[str, list[str]] = {}
    for path in paths:
        first, _, rest = path.partition(".")
        branches.setdefault(first, []).extend([rest] if rest else [])
    fields: dict[str, pl.DataType] = {}
    for name, rests in branches.items():
        kind = _schema(rests) if rests else pl.String()
        fields[name.removesuffix("[]")] = pl.List(kind) if name.endswith("[]") else kind
    return pl.Struct(fields)


def _along(records: pl.DataFrame, paths: Mapping[str, str]) -> pl.DataFrame:
    rows = records.select(*_schema(paths.values()).to_schema(), ROW)
    held = {"": ""}  # a path so far -> the column that holds it
    for path in paths.values():
        steps = re.findall(r"\[\]|[^.\[]+", path)
        for depth, step in enumerate(steps):
            parent, here = ".".join(steps[:depth]), ".".join(steps[: depth + 1])
            if here in held:
                continue
            held[here] = held[parent] if step == "[]" else here
            if step == "[]":
                rows = rows.explode(held[parent], empty_as_null=True, keep_nulls=True)
            elif parent:
                rows = rows.with_columns(pl.col(held[parent]).struct.field(step).alias(here))
        held[path] = held[here]
    return rows.select(*(pl.col(held[path]).alias(name) for name, path in paths.items()), ROW)


def _is_table(kind: pl.DataType) -> bool:
    return isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct)


def _unnested(rows: pl.LazyFrame) -> pl.LazyFrame:
    while nested := [name for name, kind in rows.collect_schema().items() if isinstance(kind, pl.Struct)]:
        rows = rows.unnest(nested, separator=".")
    return rows.rename({name: re.sub(_MONGODB_MARKS, "", name) for name in rows.collect_schema()})


def _with_lines(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A row for each event of a visit, line of an order or variant of a product, however deep they lie."""
    lists = {
        fold(name.rpartition(".")[2]): name for name, kind in rows.collect_schema().items() if _is_table(kind)
    }
    for outer, inner, names in _NESTINGS:
        if nested := next((lists[name] for name in names.split() if name in lists), None):
            exploded = _exploded(rows, nested, "customer" if inner == "visit" else outer, inner)
            return exploded if inner in ("line", "variant") else _with_lines(exploded)
    return rows


def _exploded(rows: pl.LazyFrame, nested: str, outer: str, inner: str) -> pl.LazyFrame:
    """A row for each entry of a list, its fields named apart from its owner's."""
    names = {name: name for name in rows.collect_schema() if name != nested}
    rows = _unnested(rows.explode(nested, empty_as_null=True, keep_nulls=True))
    fields = {name: name.removeprefix(f"{nested}.") for name in rows.collect_schema() if name not in names}
    if inner != "variant":  # a line's name and price are its product's, not the order's
        names |= {name: f"{outer} {name}" for name in names if name in fields.values()}
    folded = {fold(name) for name in (*names.values(), *fields.values())}
    if "id" in names and not folded & {f"{outer}id", "sessionid" if outer == "visit" else ""} - {""}:
        names["id"] = f"{outer} id"
    elif names.get("id") == f"{outer} id" and f"{outer}_id" in names:
        names["id"] = f"{outer} own id"
    taken = {fold(name) for name in names.values()} | {"id"}
    names |= {name: f"{inner} {field}" if fold(field) in taken else field for name, field in fields.items()}
    names_product = any(
        re.search("sku|product|item|article|variant", fold(field)) for field in fields.values()
    )
    if fold(nested).endswith(("products", "items")) and "line" not in fold(nested) and not names_product:
        names |= {name: "product id" for name, field in fields.items() if field == "id"}
    return rows.rename(names)
