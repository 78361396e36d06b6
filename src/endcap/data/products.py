"""Which product each event is about: variants roll up, and order lines join the catalogue."""

from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Indices, Mask
from endcap.catalogue import fields as f
from endcap.catalogue.evidence import known_ids, listed_mask, with_ordered
from endcap.catalogue.snapshot import Catalogue
from endcap.data.numbering import number_ids, positions_in, renumbered, unambiguous
from endcap.data.spellings import usual_spellings
from endcap.data.tables import with_blanks
from endcap.errors import DataError, Remedy

_DESCRIBING = ("title", "category", "brand")
_OTHER_IDS = ("variant_id", "sku")
_TOO_MANY_TO_MISS = 10  # with this many items ordered and none listed, the files do not belong together


class ProductIndex(NamedTuple):
    catalogue: Catalogue  # with a product for every id that only events have
    listed: Mask  # the products that the shop has told of
    ordered: Mask  # those that events name
    from_orders: dict[str, pl.Series]  # by field: what order lines call each product
    of_events: Indices  # -1 for an event that is not kept

    @property
    def titles(self) -> pl.Series:
        """Each product's title, else its id."""
        titles = self.catalogue.records.products.series("title")
        return titles.fill_null(self.from_orders.get("title", titles)).fill_null(self.catalogue.ids)


def index_products(events: pl.DataFrame, kept: Mask, catalogue: Catalogue) -> ProductIndex:
    numbers, names = number_ids(events, "item_id", kept)
    lines = _lines(events, numbers, names)
    has_list = listed_mask(catalogue).any()
    found = _joined(lines, known_ids(catalogue)) if has_list else lines["item_id"].clear(lines.height)
    if catalogue.records.chronology.has_imports and not found.count() and len(names) >= _TOO_MANY_TO_MISS:
        raise DataError(
            f"No ordered item is in the catalogue: events name items such as {names[0]!r}, and the "
            f"catalogue such as {catalogue.ids.filter(listed_mask(catalogue))[0]!r}.",
            Remedy(
                "Name the events' column that holds the catalogue's ids",
                "columns",
                ("HEADER",),
                key="item_id",
            ),
            Remedy("Or name the catalogue's", "columns", ("HEADER",), key="items.item_id"),
        )
    lines = lines.with_columns(product=found.fill_null(_in_usual_case(lines, numbers)))
    renamed = lines.filter(pl.col("item_id") != pl.col("product")).select(alias="item_id", product="product")
    catalogue = with_ordered(catalogue, lines["product"].unique(maintain_order=True), renamed)
    ids = catalogue.ids
    items = positions_in(ids, lines["product"])
    described = lines.select("product", *(name for name in _DESCRIBING if name in lines.columns))
    aliases = pl.concat([renamed, *(_ordered_as(events, lines, column) for column in _OTHER_IDS)])
    by_product = (
        ids.to_frame("product")
        .join(described.unique("product", keep="first"), on="product", how="left", maintain_order="left")
        .join(_unknown(aliases, catalogue), on="product", how="left", maintain_order="left")
    )
    return ProductIndex(
        catalogue=catalogue,
        listed=listed_mask(catalogue).to_numpy(),
        ordered=ids.is_in(lines["product"].implode()).to_numpy(),
        from_orders=by_product.drop("product").to_dict(),
        of_events=numbers if np.array_equal(items, np.arange(len(items))) else renumbered(numbers, items),
    )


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


def _ordered_as(events: pl.DataFrame, lines: pl.DataFrame, column: str) -> pl.DataFrame:
    """The ids in one column of the events, each with its product."""
    if column not in events.columns:
        return pl.DataFrame(schema={"alias": pl.String, "product": pl.String})
    pairs = unambiguous(events.select("item_id", alias=pl.col(column).cast(pl.String)), "alias")
    return pairs.join(lines.select("item_id", "product"), on="item_id").select("alias", "product")


def _unknown(aliases: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    """For each product, the list of its ids that only orders have."""
    variants = catalogue.records.variants
    known = pl.concat([variants.series(f.VARIANT_ID), variants.series(f.SKU)]).drop_nulls()
    new = aliases.filter(~pl.col("alias").is_in(known.implode()), pl.col("alias") != pl.col("product"))
    return (
        new.unique("alias", keep="first").group_by("product").agg(pl.col("alias").sort().alias(f.OTHER_IDS))
    )


def _joined(lines: pl.DataFrame, known: dict[str, pl.DataFrame]) -> pl.Series:
    """The listed product for each line: by any id, else by name; blank if there is none."""

    def plain(column: str) -> pl.Expr:
        return pl.col(column).str.to_lowercase().str.replace_all(r"\s+", " ")

    def look_up(key: pl.Expr, pairs: pl.DataFrame) -> pl.Expr:
        return key.replace_strict(pairs["alias"], pairs["product"], default=None, return_dtype=pl.String)

    titles = unambiguous(known.pop("title").with_columns(plain("alias")), "alias")
    known = {kind: unambiguous(pairs, "alias") for kind, pairs in known.items()}
    ids = pl.concat(known.values()).unique(
        "alias", keep="first", maintain_order=True
    )  # a product's own id first
    any_case = unambiguous(ids.with_columns(plain("alias")), "alias")
    # A database numbers its products and its variants from 1, and a line may have only the second.
    only_variant = pl.when(pl.col("item_id") == pl.col("variant_id")).then("variant_id")
    product = pl.coalesce(
        look_up(only_variant, known["variant_id"]),
        *(look_up(pl.col(column), ids) for column in ("item_id", *_OTHER_IDS)),
        look_up(plain("item_id"), any_case),
        *(look_up(plain(column), titles) for column in ("title", "item_id")),
    )
    return with_blanks(lines, pl.String, "title", *_OTHER_IDS).select(product).to_series()


def _in_usual_case(lines: pl.DataFrame, numbers: Indices) -> pl.Series:
    """Ids that no catalogue claims, and that differ only in letter case, become one."""
    names = lines["item_id"]
    if names.str.to_lowercase().n_unique() == names.n_unique():
        return names
    counts = pl.Series(np.bincount(numbers + 1, minlength=lines.height + 1)[1:])
    return usual_spellings(names, with_blanks(lines, pl.String, "title")["title"], counts)
