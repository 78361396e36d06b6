"""Which product each event is about: variants roll up, and order lines join the catalogue."""

from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Indices, Mask
from endcap.data.ids import IdMap
from endcap.data.numbering import alias_indices, number_ids, positions_in, renumbered, unambiguous
from endcap.data.spellings import usual_spellings
from endcap.data.tables import Tables, with_blanks
from endcap.errors import DataError, Remedy

_DESCRIBING = ("title", "category", "brand")
_OTHER_IDS = ("variant_id", "sku")
_TOO_MANY_TO_MISS = 10  # with this many items ordered and none listed, the files do not belong together


class ProductIndex(NamedTuple):
    ids: IdMap
    frame: pl.DataFrame  # the catalogue's products, then those that only events name
    listed: int  # how many of them are the catalogue's
    of_events: Indices  # -1 for an event that is not kept


def index_products(tables: Tables, kept: Mask) -> ProductIndex:
    numbers, names = number_ids(tables.events, "item_id", kept)
    lines = _lines(tables.events, numbers, names)
    known = _catalogue_names(tables)
    lines = lines.with_columns(product=_joined(lines, tables, known))
    lines = lines.with_columns(product=_in_usual_case(lines, numbers, tables))
    frame = lines.select(pl.col("product").alias("item_id"), *(n for n in _DESCRIBING if n in lines.columns))
    frame = frame.unique("item_id", keep="first", maintain_order=True)
    listed = 0
    if tables.items is not None:
        listed = tables.items.height
        frame = _completed(tables.items, frame)
        if listed and frame.height - listed == lines["product"].n_unique() >= _TOO_MANY_TO_MISS:
            raise DataError(
                f"No ordered item is in the catalogue: events name items such as {names[0]!r}, and the "
                f"catalogue such as {frame['item_id'][0]!r}.",
                Remedy(
                    "Name the events' column that holds the catalogue's ids",
                    "columns",
                    ("HEADER",),
                    "item_id",
                ),
                Remedy("Or name the catalogue's", "columns", ("HEADER",), "items.item_id"),
            )
    if not frame["item_id"].equals(names):
        numbers = renumbered(numbers, positions_in(frame["item_id"], lines["product"]))
    aliases = pl.concat([known, _ordered_names(tables.events, lines)]).unique("alias", keep="first")
    ids = frame["item_id"]
    return ProductIndex(IdMap(ids, alias_indices(ids, *aliases)), frame, listed, numbers)


def _lines(events: pl.DataFrame, numbers: Indices, names: pl.Series) -> pl.DataFrame:
    """Each id that events use, with what they most often say of it; of equals, the last."""
    lines = names.to_frame("item_id").with_row_index("number").cast({"number": pl.Int32})
    for column in (*_DESCRIBING, *_OTHER_IDS):
        if column in events.columns:
            said = (
                pl.LazyFrame({"number": numbers, column: events[column]}).with_row_index("row").drop_nulls()
            )
            counts = said.group_by("number", column).agg(pl.len(), pl.col("row").max()).sort("len", "row")
            usual = counts.unique("number", keep="last").select("number", column).collect()
            lines = lines.join(usual, on="number", how="left", maintain_order="left")
    return lines


def _pairs(frame: pl.DataFrame | None, alias: str) -> pl.DataFrame:
    if frame is None or alias not in frame.columns:
        return pl.DataFrame(schema={"alias": pl.String, "product": pl.String})
    return unambiguous(frame.select(alias=pl.col(alias).cast(pl.String), product="item_id"), "alias")


def _catalogue_names(tables: Tables) -> pl.DataFrame:
    """Every id by which the catalogue knows a product. Its own id outranks another's variant or SKU."""
    others = [_pairs(tables.variants, column) for column in ("product_ref", *_OTHER_IDS)]
    names = pl.concat([_pairs(tables.items, "item_id"), *others])
    return names.unique("alias", keep="first", maintain_order=True)


def _ordered_names(events: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    """Every id by which events know a product."""
    products = lines.select("item_id", "product")
    others = [
        _pairs(events, column).join(products, left_on="product", right_on="item_id").drop("product")
        for column in _OTHER_IDS
    ]
    renamed = products.filter(pl.col("item_id") != pl.col("product"))
    return pl.concat([pairs.select(alias=pl.nth(0), product=pl.nth(1)) for pairs in (renamed, *others)])


def _joined(lines: pl.DataFrame, tables: Tables, known: pl.DataFrame) -> pl.Series:
    """The catalogue's product for each line: by any id, else by name, else none but itself."""
    if tables.items is None:
        return lines["item_id"]

    def plain(column: str) -> pl.Expr:
        return pl.col(column).str.to_lowercase().str.replace_all(r"\s+", " ")

    def look_up(key: pl.Expr, pairs: pl.DataFrame) -> pl.Expr:
        return key.replace_strict(pairs["alias"], pairs["product"], default=None, return_dtype=pl.String)

    titles = pl.concat([_pairs(tables.variants, "name"), _pairs(tables.items, "title")])
    titles = unambiguous(titles.with_columns(plain("alias")), "alias")
    any_case = unambiguous(known.with_columns(plain("alias")), "alias")
    product = pl.coalesce(
        *(look_up(pl.col(column), known) for column in ("item_id", *_OTHER_IDS)),
        look_up(plain("item_id"), any_case),
        *(look_up(plain(column), titles) for column in ("title", "item_id")),
        "item_id",
    )
    return with_blanks(lines, pl.String, "title", *_OTHER_IDS).select(product).to_series()


def _in_usual_case(lines: pl.DataFrame, numbers: Indices, tables: Tables) -> pl.Series:
    """Ids that no catalogue claims, and that differ only in letter case, become one."""
    products = lines["product"]
    if products.str.to_lowercase().n_unique() == products.n_unique():
        return products
    counts = pl.Series(np.bincount(numbers + 1, minlength=lines.height + 1)[1:])
    usual = usual_spellings(products, with_blanks(lines, pl.String, "title")["title"], counts)
    return (
        usual
        if tables.items is None
        else products.zip_with(products.is_in(tables.items["item_id"].implode()), usual)
    )


def _completed(items: pl.DataFrame, ordered: pl.DataFrame) -> pl.DataFrame:
    """The catalogue, its blanks filled from order lines, and then the items that it lacks."""
    described = ordered.columns[1:]
    filled = with_blanks(items, pl.String, *described).join(
        ordered, on="item_id", how="left", suffix=":ordered", maintain_order="left"
    )
    filled = filled.with_columns(pl.coalesce(name, f"{name}:ordered") for name in described)
    missing = ordered.join(items, on="item_id", how="anti", maintain_order="left")
    return pl.concat([filled.drop(f"{name}:ordered" for name in described), missing], how="diagonal")
