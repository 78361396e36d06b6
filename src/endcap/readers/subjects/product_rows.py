"""A plain table of products, brought to the one form that `read_items` takes, however it lays out its variants."""

import polars as pl

from endcap.data.tables import Doubt
from endcap.errors import Remedy
from endcap.readers.headers.matching import MORE_STOCK
from endcap.readers.subjects.attributes import PREFIX, attribute_name
from endcap.readers.values import codes
from endcap.readers.values.cells import CellParser

_STATUS_COLUMNS = ("published", "product_status", "sellable")
_WORST_LAST = pl.Enum(["active", "draft", "archived", "deleted"])
_SOLD_OUT = {"sold out": codes.SOLD_OUT}
_SIZED_UP = ("price", "sale_price")  # a variant that leaves these blank has its product's
_WORKING = ("row_type", "variant_list", "options", "tracked", "price_change", "product_status", "sellable")
_MOST_OPTIONS = 100


def as_product_rows(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """Variants name their product, and statuses are endcap's words: those of `codes`."""
    rows = rows.with_columns(
        cells.ids(rows, name) for name in ("item_id", "sku", "group_id") if name in rows.columns
    )
    if "item_id" in rows.columns:
        rows = _with_listed_variants(cells, _under_their_products(cells, rows))
    rows = _with_statuses(cells, _with_options(cells, _with_total_stock(cells, rows)))
    if "item_id" in rows.columns and {"is_variant", "group_id"} & set(rows.columns):
        rows = _with_inherited_values(cells, rows)
    if "tracked" in rows.columns and "stock" in rows.columns:
        rows = rows.with_columns(
            pl.when(cells.meanings(rows, "tracked", codes.TRACKING).ne_missing("no")).then("stock")
        )
    return rows.drop(_WORKING, strict=False)


def _under_their_products(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A row of a variant, by its type or for want of an id and a title, belongs to the product above it."""
    item = pl.col("item_id")
    if "row_type" in rows.columns:
        rows = rows.with_columns(cells.meanings(rows, "row_type", codes.ROW_TYPES))
        rows = cells.reading.without(rows, pl.col("row_type") == "other", "a picture or a rule")
        is_variant = pl.col("row_type").eq_missing("variant")
        if "group_id" not in rows.columns:
            rows = rows.with_columns(
                item_id=pl.when(~is_variant).then(item).forward_fill(),
                is_variant=is_variant,
                **{name: pl.when(~is_variant).then(name) for name in ("title",) if name in rows.columns},
            )
    elif {"sku", "title"} <= set(rows.columns) and rows["item_id"].has_nulls():
        continues = item.is_null() & cells.text(rows, "title").is_null() & pl.col("sku").is_not_null()
        rows = rows.with_columns(item_id=pl.when(continues).then(item.forward_fill()).otherwise(item))
    if "is_variant" not in rows.columns:
        return rows
    is_variant = pl.col("is_variant").fill_null(False)
    return rows.with_columns(is_variant=is_variant | ~is_variant.any().over("item_id"))  # or it has none


def _with_listed_variants(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A parent may list its variants: "A-S, A-M", or with their options, "sku=A-S,size=S|sku=A-M,size=M"."""
    if "variant_list" not in rows.columns:
        return rows
    lists = cells.text(rows, "variant_list")
    has_options = lists.str.contains("sku=", literal=True).any()
    entries = lists.str.extract_all(r"[^|]+" if has_options else r"""[^,;|\[\]'"]+""")
    listed = pl.DataFrame({"_parent": rows["item_id"], "_entry": entries}).explode(
        "_entry", empty_as_null=True
    )
    child = pl.col("_entry").str.extract(r"(?:^|,)sku=([^,]+)") if has_options else pl.col("_entry")
    listed = listed.with_columns(_child=child.str.strip_chars()).drop_nulls().unique("_child", keep="first")
    key = (
        "sku" if "sku" in rows.columns and rows["sku"].is_in(listed["_child"].implode()).any() else "item_id"
    )
    listed = listed.filter(pl.col("_child") != pl.col("_parent"))
    rows = rows.join(listed, left_on=key, right_on="_child", how="left", maintain_order="left")
    rows = rows.with_columns(group_id=pl.coalesce(cells.ids(rows, "group_id"), "_parent"))
    if has_options:
        options = pl.concat_str("_entry", cells.text(rows, "options"), separator=",", ignore_nulls=True)
        rows = rows.with_columns(options=options)
    return rows.drop("_parent", "_entry")


def _with_options(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """ "size=S,colour=Red" as attributes."""
    if "options" not in rows.columns:
        return rows
    options = cells.text(rows, "options")
    keys = (
        options.str.extract_all(r"(?:^|,)[^,=]+=")
        .explode(empty_as_null=True)
        .drop_nulls()
        .str.strip_chars(",=")
    )
    commonest = (
        keys.alias("key").value_counts().sort("count", "key", descending=True)["key"].head(_MOST_OPTIONS)
    )
    for key in commonest.filter(commonest != "sku"):
        name = PREFIX + attribute_name(key)
        values = options.str.extract(rf'(?:^|,){pl.escape_regex(key)}="?([^,"]*)')
        rows = rows.with_columns(values.fill_null(cells.text(rows, name)).alias(name))
    return rows


def _with_total_stock(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """Each store or warehouse may have a column."""
    others = [name for name in rows.columns if name.startswith(MORE_STOCK)]
    if not others:
        return rows
    counts = pl.DataFrame([cells.numbers(rows, name).clip(0) for name in ("stock", *others)])
    total = counts.select(
        stock=pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.sum_horizontal("*"))
    )
    return rows.drop(others).with_columns(total)


def _with_statuses(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """Of several columns that say whether a product is on sale, the least hopeful stands."""
    statuses = [
        _decoded(cells, rows, name, codes.PRODUCT_STATUSES)
        for name in _STATUS_COLUMNS
        if name in rows.columns
    ]
    if statuses:
        ranks = pl.DataFrame([each.cast(_WORST_LAST).to_physical() for each in statuses]).max_horizontal()
        words = [cells.meanings(rows, name, _SOLD_OUT) for name in _STATUS_COLUMNS if name in rows.columns]
        rows = rows.with_columns(
            published=_WORST_LAST.categories.gather(ranks),
            marked_sold_out=pl.when(pl.coalesce(words).eq("sold out")).then(True),
        )
    if (
        statuses
        and "item_id" in rows.columns
        and not {"is_variant", "market", "language"} & set(rows.columns)
    ):
        # Where only a product's first row describes it, its other rows are variants.
        rows = rows.with_columns(pl.col("published").fill_null(pl.col("published").first().over("item_id")))
    if "visibility" in rows.columns:
        visibility = _decoded(cells, rows, "visibility", codes.VISIBILITIES)
        alone = pl.when(cells.text(rows, "group_id").is_null()).then(pl.lit("hidden"))
        rows = rows.with_columns(
            visibility=pl.when(visibility == "variant").then(alone).otherwise(visibility)
        )
    if "discontinued" in rows.columns:  # a date says that it has happened
        marks = cells.meanings(rows, "discontinued", codes.FLAGS)
        is_active = cells.meanings(rows, "discontinued", {"active": "active|current"}).is_not_null()
        said = cells.text(rows, "discontinued").str.contains(r"\w")
        rows = rows.with_columns(discontinued=said & marks.ne_missing("no") & ~is_active)
    for name in ("available", "stock"):
        if rows.schema.get(name) == pl.String:
            rows = rows.with_columns(cells.meanings(rows, name, codes.AVAILABILITIES).fill_null(rows[name]))
    return rows


def _decoded(cells: CellParser, rows: pl.DataFrame, name: str, meanings: codes.Meanings) -> pl.Series:
    """An unknown code stops the reading. An unknown word may be the shop's own, and is reported."""
    decoded = cells.meanings(rows, name, meanings)
    unknown = cells.unknown(rows, name, decoded)
    choices = ("visible", "hidden") if name == "visibility" else ("active", "draft")
    if code := next(filter(codes.is_code, unknown), None):
        problem = "a code that does not say whether the product is on sale."
        remedy = Remedy("Say what it means", "codes", choices, f"{name}:{code}")
        cells.refuse(rows.with_columns(cells.text(rows, name)), name, code, problem, remedy)
    if unknown:
        header, shown = cells.reading.columns.get(name, name), ", ".join(map(repr, unknown))
        text = (
            f"The column {header!r} says {shown}, which endcap does not know, so those products are on sale."
        )
        remedy = Remedy("Take them off sale", "codes", (choices[1],), f"{name}:{unknown[0]}")
        cells.reading.doubts.append(Doubt(text, remedy))
    return decoded


def _with_inherited_values(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A variant that has no price of its own, or whose stock is counted for the whole product, has its product's."""
    group = cells.text(rows, "group_id").replace("0", None)
    is_child = pl.lit(rows["is_variant"] if "is_variant" in rows.columns else group.is_not_null())
    product = pl.coalesce(group, "item_id")

    def of_product(values: pl.Expr) -> pl.Expr:
        return values.filter(~pl.col("_is_child")).first().over("_product")

    rows = rows.with_columns(_is_child=is_child, _product=product)
    if "price" in rows.columns:
        cells.learn_decimal(rows, *_SIZED_UP)
        rows = rows.with_columns(cells.numbers(rows, name) for name in _SIZED_UP if name in rows.columns)
        change = cells.numbers(rows, "price_change").fill_null(0)
        rows = rows.with_columns(
            pl.col(name).fill_null(pl.when(pl.col("price").is_null()).then(of_product(pl.col(name)) + change))
            for name in _SIZED_UP
            if name in rows.columns
        )
    if {"tracked", "stock"} <= set(rows.columns):
        rows = rows.with_columns(cells.meanings(rows, "tracked", codes.TRACKING))
        rows = rows.with_columns(tracked=of_product(pl.col("tracked")).fill_null(pl.col("tracked")))
        shared = of_product(pl.col("stock")).fill_null(pl.col("stock"))
        rows = rows.with_columns(stock=pl.when(tracked="product").then(shared).otherwise("stock"))
    return rows.drop("_is_child", "_product")
