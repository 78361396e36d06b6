"""Tables that hold several products in a row, made into one row for each.

They are: a basket a line; numbered columns ("Item 1", "Item 2"); a list in one cell; and a column for each product.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

import polars as pl

from endcap.readers.containers.sheet import ROW, Sheet
from endcap.readers.headers import contents
from endcap.readers.headers.matching import PRODUCT_IDS
from endcap.readers.headers.vocabulary import is_header_of
from endcap.readers.headers.words import singular, words_of
from endcap.readers.values import codes
from endcap.readers.values.text import as_labels

_PRODUCT = "product"  # the header that a list's entries are given
_PRODUCT_WORDS = frozenset({"item", "product", "sku"})
_LIST_WORDS = frozenset({"items", "products", "skus", "lines", "basket", "cart", "ids"})
_WORDS_OF_LISTS = _LIST_WORDS | _PRODUCT_WORDS | {"line", "order", "ordered", "purchased", "list", "details"}
_COUNTED = r"^(?P<quantity>\d+(?:[.,]\d+)?)\s*[x\u00d7]\s+(?P<product>.+)$"  # "2 x Tea"
_COUNTED_AFTER = r"^(?P<product>.+?)\s+\(?[x\u00d7]\s*(?P<quantity>\d+)\)?$"  # "Tea x2"
_LABELLED_FIELD = (
    r"(?:^|[,|]\s*)((?:Product|Item) [A-Z][\w ]*):"  # "Product ID: 7, Product Qty: 1|Product ID: 8"
)
_SUMS = ("line_total", "price", "quantity")
_BREAK = "\x1f"
_LEAST_PRODUCT_COLUMNS, _MOST_OTHER_COLUMNS = 5, 3  # of a table with a column for each product


def as_lines(sheet: Sheet, columns: Mapping[str, int]) -> Sheet | None:
    """The sheet with a row for each product, or None if it has that form. `columns` are its matches as events."""
    if not sheet.has_header:
        return _baskets(sheet)
    listed = next((at for at in range(len(sheet.headers)) if _may_list_products(sheet, at, columns)), None)
    ids = {columns[name] for name in PRODUCT_IDS if name in columns} - {listed}
    if ids - {columns.get("title")}:  # a bare "Item" may only count those in the columns beside it
        return None
    has_order = "order_id" in columns and columns["order_id"] != listed
    sheet = _without_sums(sheet)
    if (reshaped := _numbered_columns(sheet, has_order)) is not None:
        return reshaped
    if listed is not None and not ids:
        return _list_in_a_cell(sheet, listed, has_order)
    return None if "title" in columns else _column_for_each_product(sheet, has_order)


def _without_sums(sheet: Sheet) -> Sheet:
    """Where a row is a whole order, its amount and its quantity are those of no one line."""
    sums = [at for at, header in enumerate(sheet.headers) if is_header_of(header, _SUMS)]
    headers = [f"{header} in all" if at in sums else header for at, header in enumerate(sheet.headers)]
    return replace(sheet, headers=headers) if sums else sheet


def _with_lines(sheet: Sheet, lines: pl.DataFrame, spent: list[int], has_order: bool, layout: str) -> Sheet:
    """`lines` have ROW and their own headers. Each takes its row's columns, but for those that are `spent`."""
    own = [header for header in lines.columns if header != ROW]
    taken = {words_of(header) for header in own}
    kept = [
        at for at, header in enumerate(sheet.headers) if at not in spent and words_of(header) not in taken
    ]
    rows = lines.sort(ROW, maintain_order=True)
    if kept:
        shared = sheet.load({f"_{at}": at for at in kept})
        rows = rows.join(shared, on=ROW, how="left", maintain_order="left")
    headers = [*own, *(sheet.headers[at] for at in kept)]
    if not has_order:  # each row is an order of its own
        stem = PurePath(sheet.name).name
        rows, headers = (
            rows.with_columns(_order=f"{stem}:" + pl.col(ROW).cast(pl.String)),
            [*headers, "order id"],
        )
    reshaped = Sheet.of(sheet.name, rows, headers, height=rows.height)
    return replace(reshaped, separator=sheet.separator, notes=[*sheet.notes, f"each row is {layout}"])


def _stacked(sheet: Sheet, places: list[int]) -> pl.DataFrame:
    """The filled cells of some columns as one column, `value`, beside ROW and the position that each came from."""
    cells = sheet.load({str(at): at for at in places}).with_columns(pl.exclude(ROW).cast(pl.String))
    stacked = cells.lazy().unpivot(index=ROW, variable_name="position")
    return stacked.filter(pl.col("value").str.strip_chars() != "").collect()


def _baskets(sheet: Sheet) -> Sheet | None:
    """With no header, rows of differing length whose values turn up in any column are baskets."""
    if len(sheet.headers) == 1:
        return _list_in_a_cell(sheet, 0, has_order=False)
    places, headers = list(range(len(sheet.headers))), list(sheet.headers)
    while len(places) > 1 and (header := _leading_header(sheet, places)):
        headers[places.pop(0)] = header
    sample = pl.DataFrame({str(at): sheet.sample(at) for at in places})
    values = sample.unpivot().drop_nulls().unique()["value"]
    lengths = sample.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    is_ragged = lengths.filter(lengths > 0).n_unique() > 1
    are_words = contents.share_matching(values, r"\p{L}") == 1
    is_packed_left = not any(
        (sample[str(at)].is_null() & sample[str(at + 1)].is_not_null()).any() for at in places[:-1]
    )
    has_dates = contents.share_matching(values, f"{contents.DATE}|{contents.EPOCH}") > 0
    if has_dates or not (is_packed_left and values.is_duplicated().any() and (is_ragged or are_words)):
        return None
    lines = _stacked(sheet, places).select(ROW, pl.col("value").alias(_PRODUCT))
    return _with_lines(replace(sheet, headers=headers), lines, places, "order id" in headers, "a basket")


def _leading_header(sheet: Sheet, places: list[int]) -> str | None:
    """A date or a number may stand before a basket's products."""
    first = sheet.sample(places[0]).drop_nulls()
    if contents.share_matching(first, contents.DATE) == 1:
        return "date"
    others = pl.concat([sheet.sample(at) for at in places[1:]])
    is_numbered = first.is_unique().all() and contents.share_matching(first, r"\d") == 1
    return "order id" if is_numbered and not first.is_in(others.implode()).any() else None


def _numbered_columns(sheet: Sheet, has_order: bool) -> Sheet | None:
    """ "Product 1, Qty 1, Product 2, Qty 2" and so on."""
    series: dict[str, dict[int, int]] = defaultdict(dict)  # "Qty" -> its number -> its position
    for at, header in enumerate(sheet.headers):
        if found := re.fullmatch(r"(\D+?)[ _#-]*(\d{1,4})(\D*)", header):
            series[f"{found[1]} {found[3]}".strip()][int(found[2])] = at
    products = next((places for header, places in series.items() if _names_product(header)), {})
    if len(products) < 2:
        return None
    fields = {header: places for header, places in series.items() if places.keys() == products.keys()}
    spent = [at for places in fields.values() for at in places.values()]
    cells = sheet.load({str(at): at for at in spent}).with_columns(pl.exclude(ROW).cast(pl.String))
    lines = pl.concat(
        cells.filter(pl.col(str(product)).str.strip_chars() != "").select(
            ROW, **{header: str(places[number]) for header, places in fields.items()}
        )
        for number, product in products.items()
    )
    totals = [at for at, header in enumerate(sheet.headers) if words_of(header) <= {"item", "items", "s"}]
    return _with_lines(
        sheet, lines, spent + totals, has_order, "an order, with its products in numbered columns"
    )


def _names_product(header: str) -> bool:
    words = words_of(header) - {"id", "name", "code", "number", "title"}
    return bool(words) and words <= _PRODUCT_WORDS


def _may_list_products(sheet: Sheet, at: int, columns: Mapping[str, int]) -> bool:
    words, sample = words_of(sheet.headers[at]), sheet.sample(at)
    if words == {"description"} or len(sheet.headers) == 1:
        return (
            len(sheet.headers) == 1
            or _count_pattern(_entries(sample).explode(empty_as_null=True)) is not None
        )
    is_list = (
        sheet.first_rows[str(at)].dtype.is_nested() and {singular(word) for word in words} & _PRODUCT_WORDS
    )
    is_named_so = words <= _WORDS_OF_LISTS and words & (_LIST_WORDS | {"details", "list"})
    return bool(is_list or (is_named_so and contents.share_matching(sample, r"^\d+$") < 1))


def _list_in_a_cell(sheet: Sheet, at: int, has_order: bool) -> Sheet | None:
    sample = sheet.sample(at)
    is_nested = sheet.first_rows[str(at)].dtype.is_nested()
    is_labelled = contents.share_matching(sample, _LABELLED_FIELD) > 0.5
    has_objects = contents.share_matching(sample, r'^\[\s*\{\s*"') > 0.5
    if not (is_nested or is_labelled or has_objects or _holds_lists(sample)):
        return None
    cells = sheet.load({"list": at})
    if is_labelled:
        lines = _labelled_lines(cells)
    elif has_objects:
        with sheet.failures_named():
            objects = cells["list"].replace("", None).str.json_decode(infer_schema_length=None)
        lines = cells.with_columns(objects).explode("list", empty_as_null=True).unnest("list")
        lines = lines.select(name for name, kind in lines.schema.items() if not kind.is_nested())
    else:
        entries = as_labels(cells["list"]) if is_nested else _entries(cells["list"].cast(pl.String))
        lines = cells.select(ROW, entries.alias(_PRODUCT)).explode(_PRODUCT, empty_as_null=True)
        if pattern := _count_pattern(lines[_PRODUCT]):
            parts = lines[_PRODUCT].str.extract_groups(pattern).struct.unnest()
            lines = lines.with_columns(parts["quantity"], parts[_PRODUCT].fill_null(lines[_PRODUCT]))
    return _with_lines(
        sheet, lines, [at], has_order, f"an order, with its products listed in {sheet.headers[at]!r}"
    )


def _entries(cells: pl.Series) -> pl.Series:
    """Text as lists, by the surest sign of a break that the column has."""
    text = cells.str.strip_chars()
    if contents.share_matching(text, r"^[\[{].*[\]}]$") == 1:
        text = text.str.replace_all(r"""^[\[{]\s*['"]?|['"]?\s*[\]}]$""", "")
        breaks = r"""['"]\s*,\s*['"]""" if cells.str.contains("""['"]""").any() else ","
    elif contents.share_matching(text, r"^\d+(\s+\d+)*$") == 1:
        breaks = r"\s+"
    elif contents.share_matching(text, r"[|;\n]"):
        breaks = r"[|;\n]"
    elif contents.share_matching(text, r"^\d+([.,]\d+)?\s*[x\u00d7]\s") > 0.5:  # a title may hold a comma
        return text.str.replace_all(r",\s*(\d+(\.\d+)?\s*[x\u00d7]\s)", f"{_BREAK}$1").str.split(_BREAK)
    else:
        breaks = ","
    return text.str.replace_all(rf"\s*(?:{breaks})\s*", _BREAK).str.split(_BREAK)


def _count_pattern(entries: pl.Series) -> str | None:
    return next(
        (each for each in (_COUNTED, _COUNTED_AFTER) if contents.share_matching(entries, each) > 0.5), None
    )


def _holds_lists(sample: pl.Series) -> bool:
    """Whether cells split into parts that recur at differing places, as a title with a comma does not."""
    lists = _entries(sample.drop_nulls().unique())
    entries = lists.explode(empty_as_null=True)
    if _count_pattern(entries) or contents.share_matching(sample, r"^\[.*\]$") == 1:
        return True
    places = pl.DataFrame({"entry": lists}).with_columns(place=pl.int_ranges(pl.col("entry").list.len()))
    placed = places.explode("entry", "place", empty_as_null=True).drop_nulls().unique()
    return bool(placed["entry"].is_duplicated().any() or contents.share_matching(sample, r"[|;\n]") > 0.3)


def _labelled_lines(cells: pl.DataFrame) -> pl.DataFrame:
    """A new line starts wherever the first label comes again."""
    text = pl.col("list").str.replace_all(_LABELLED_FIELD, f"{_BREAK}$1:").str.strip_prefix(_BREAK)
    fields = cells.select(ROW, field=text.str.split(_BREAK)).explode("field", empty_as_null=True)
    parts = pl.col("field").str.splitn(":", 2).struct.rename_fields(["label", "value"])
    fields = fields.select(ROW, parts.struct.unnest()).drop_nulls()
    fields = fields.with_columns(line=(pl.col("label") == pl.col("label").first()).cum_sum())
    return fields.pivot("label", index=[ROW, "line"], values="value", aggregate_function="first").drop("line")


def _column_for_each_product(sheet: Sheet, has_order: bool) -> Sheet | None:
    """A yes or a no for each product, as basket analysis takes its input."""

    def holds_flags(at: int) -> bool:
        values = sheet.sample(at).drop_nulls().unique()
        return len(values) <= 2 and all(each == "?" or codes.meaning_of(each, codes.FLAGS) for each in values)

    if len(sheet.headers) < _LEAST_PRODUCT_COLUMNS or sheet.first_rows.height < 2:
        return None
    places = [at for at, header in enumerate(sheet.headers) if header and holds_flags(at)]
    if len(places) < _LEAST_PRODUCT_COLUMNS or len(sheet.headers) - len(places) > _MOST_OTHER_COLUMNS:
        return None
    cells = _stacked(sheet, places)
    bought = [each for each in cells["value"].unique() if codes.meaning_of(each, codes.FLAGS) == "yes"]
    product = pl.col("position").replace({str(at): sheet.headers[at] for at in places})
    lines = cells.filter(pl.col("value").is_in(bought)).select(ROW, product.alias(_PRODUCT))
    return _with_lines(sheet, lines, places, has_order, "a basket, with a column for each product")
