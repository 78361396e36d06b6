"""A product list's rows, sorted into products and their variants."""

import re
from collections.abc import Sequence
from enum import StrEnum
from itertools import takewhile

import polars as pl

from endcap.catalogue import fields as f
from endcap.catalogue.changes import About, ChangeRows

ROW_ID, GROUP, IS_VARIANT = "@row_id", "@group", "@is_variant"
OPTION = "option:"  # before the name of an attribute that a format knows to be the variant's

_MOST_OPTIONS = 50
_STATE = (f.STATUS, f.AVAILABLE, f.DISCONTINUED)
_BLANK_SAYS_NOTHING = frozenset({*_STATE, f.VISIBILITY, f.LISTED, f.TRACKED, f.BACKORDER})
_OF_A_VARIANT = (f.VARIANT_ID, f.SKU, f.OPTIONS, f.ORDER_NAME, f.FORMER_ID, f.LISTED, *sorted(f.OFFER_FIELDS))
_WORKING = (ROW_ID, GROUP, IS_VARIANT, "variant_image")


class ListKind(StrEnum):
    TABLE = "table"  # a group needs no row of its own
    SHOPIFY = "shopify"  # a blank count is unknown, and a handle may have been edited
    WOOCOMMERCE = "woocommerce"  # a variation says nothing of its parent
    INVENTORY = "inventory"  # counts of variants, and no more
    TRANSLATIONS = "translations"  # of products that another list describes


def option_columns(pairs: Sequence[tuple[pl.Series, pl.Series]]) -> list[pl.Series]:
    """A column for each option, such as size, from columns of options' names and of their values."""
    named = [
        (names.str.to_lowercase().str.replace_all(r"[\W_]+", "_").str.strip_chars("_"), values)
        for names, values in pairs
        if values.count()
    ]
    used = [names.filter(values.is_not_null()).drop_nulls().alias("name") for names, values in named]
    if not used:
        return []
    common = pl.concat(used).value_counts().sort("count", "name", descending=[True, False])["name"]
    return [
        pl.select(pl.coalesce(pl.when(names == name).then(values) for names, values in named))
        .to_series()
        .alias(OPTION + (f"{name}_2" if name in f.STANDARD_TYPES or name == "available" else name))
        for name in common[:_MOST_OPTIONS]
        if name != "title" and re.match(r"[^\W\d]", name)
    ]


def with_products(table: pl.DataFrame, kind: ListKind) -> pl.DataFrame:
    """Give each row its product's `item_id`, and tell variants from the rows that describe their parents."""
    own = table[ROW_ID]
    product = _product_of(table) if GROUP in table.columns else own
    grouped = product != own
    if IS_VARIANT not in table.columns:
        table = table.with_columns(
            (grouped | ~own.is_in(product.filter(grouped).implode())).alias(IS_VARIANT)
        )
    table = table.with_columns(product.alias(f.ITEM_ID), pl.col(IS_VARIANT).fill_null(True))
    if not grouped.any():
        return table

    def given(name: str) -> pl.Expr:
        return pl.col(name) if name in table.columns else pl.lit(None, pl.String)

    return table.with_columns(
        pl.when(grouped).then(ROW_ID).alias(f.FORMER_ID),
        given(f.VARIANT_ID).fill_null(pl.when(grouped).then(ROW_ID)).alias(f.VARIANT_ID),
        given(f.ORDER_NAME).fill_null(pl.when(grouped).then(given("title"))).alias(f.ORDER_NAME),
    )


def _product_of(table: pl.DataFrame) -> pl.Series:
    """A row's group, which may be given as its parent's SKU; else the row itself."""
    group = pl.col(GROUP)
    if not (table[ROW_ID] == "0").any():
        group = group.replace("0", None)  # a database's way to say "no parent"
    parent = group
    if f.SKU in table.columns:
        skus = table.filter(group.is_null()).select(f.SKU, ROW_ID).drop_nulls().unique(f.SKU, keep="first")
        parent = pl.when(group.is_in(table[ROW_ID].implode())).then(group).otherwise(group.replace(*skus))
    return table.select(pl.coalesce(parent, ROW_ID)).to_series()


def as_rows(table: pl.DataFrame, kind: ListKind, market: str = f.EVERYWHERE) -> list[ChangeRows]:
    """The rows of one market, as tables of products and of variants."""
    optional = _BLANK_SAYS_NOTHING | ({f.STOCK} if kind == ListKind.SHOPIFY else set())

    def rows(about: About, frame: pl.DataFrame, **more: bool) -> ChangeRows:
        values = frame.drop(_WORKING, strict=False).rename(lambda name: name.removeprefix(OPTION)).to_dict()
        return ChangeRows(about, values, market, optional, **more)

    table = table.drop(
        [name.removeprefix(OPTION) for name in table.columns if name.startswith(OPTION)], strict=False
    )
    if kind == ListKind.TRANSLATIONS:
        return [rows(About.PRODUCTS, table, only_known=True)]
    if kind == ListKind.INVENTORY:
        return [rows(About.VARIANTS, table)]
    ids = [name for name in (f.VARIANT_ID, f.SKU, f.OPTIONS) if name in table.columns and table[name].count()]
    is_repeated = not table[f.ITEM_ID].is_unique().all()
    is_described = "title" in table.columns or f.FORMER_ID in table.columns or kind != ListKind.TABLE
    if not is_described and (ids or not is_repeated):  # stock or prices, by the ids of products or variants
        own = [pl.when(pl.col(name) != pl.col(f.ITEM_ID)).then(name).alias(name) for name in ids]
        return [rows(About.EITHER, table.with_columns(own))]
    if not ids and not is_repeated and kind == ListKind.TABLE:
        return [rows(About.PRODUCTS, table)]
    varying = _varying(table) if is_repeated else []
    if not ids and (apart := [name for name in varying if name not in f.LINKS]):
        labels = pl.concat_str(
            [pl.col(name).cast(pl.String) for name in apart], separator=" / ", ignore_nulls=True
        )
        table = table.with_columns(labels.replace("", None).alias(f.OPTIONS))
    products, variants = _products(table, varying, kind), _variants(table, varying, kind)
    has_offers = not (f.OFFER_FIELDS - {f.MARKED_SOLD_OUT}).isdisjoint(table.columns)
    if market != f.EVERYWHERE or not has_offers:
        return [rows(About.PRODUCTS, products), rows(About.VARIANTS, variants)]
    # A product that is described comes with all its variants. A variation alone does not.
    is_whole = pl.col(f.ITEM_ID).is_in(products[f.ITEM_ID].implode())
    return [
        rows(About.PRODUCTS, products),
        rows(About.VARIANTS, variants.filter(is_whole), is_whole=True),
        rows(About.VARIANTS, variants.filter(~is_whole).with_columns(pl.lit(True).alias(f.LISTED))),
    ]


def _varying(table: pl.DataFrame) -> list[str]:
    """The attributes in which some product's variants differ."""
    names = [
        name
        for name, dtype in table.schema.items()
        if f.is_attribute(name)
        and name not in (f.ITEM_ID, *f.PRODUCT_FIELDS, *f.OFFER_FIELDS, *_WORKING)
        and not name.startswith(OPTION)
        and not dtype.is_nested()
    ]
    if not names:
        return []
    differs = table.filter(IS_VARIANT).group_by(f.ITEM_ID).agg(pl.col(names).drop_nulls().n_unique() > 1)
    return [name for name in names if differs[name].any()]


def _is_bad(name: str) -> pl.Expr:
    column = pl.col(name)
    return {f.STATUS: column != f.ACTIVE, f.AVAILABLE: ~column, f.DISCONTINUED: column}[name].fill_null(False)


def _is_the_products(name: str) -> pl.Expr:
    """Of a product with no row of its own: whether what withdraws its variants is better said of the product."""
    return _is_bad(name).all() & ((pl.len() == 1) | (name != f.AVAILABLE))


def _products(table: pl.DataFrame, varying: list[str], kind: ListKind) -> pl.DataFrame:
    """One row a product. Its own row describes it, and its variants' rows fill the blanks."""
    is_parent = ~pl.col(IS_VARIANT)
    if kind == ListKind.WOOCOMMERCE:
        is_own = pl.col(ROW_ID) == pl.col(f.ITEM_ID)
        table = table.filter(pl.col(f.ITEM_ID).is_in(table.filter(is_own)[f.ITEM_ID].implode()))
    names = [
        n
        for n in table.columns
        if n not in (f.ITEM_ID, *_OF_A_VARIANT, *_WORKING) and not n.startswith(OPTION)
    ]
    if table[f.ITEM_ID].is_unique().all():
        parents_sku = [pl.when(is_parent).then(f.SKU).alias(f.SKU)] if f.SKU in table.columns else []
        return table.select(f.ITEM_ID, *names, *parents_sku)

    def value(name: str) -> pl.Expr:
        of_parent = pl.col(name).filter(is_parent).first(ignore_nulls=True)
        if name in _STATE:
            sound = pl.col(name).filter(~_is_bad(name)).first(ignore_nulls=True)
            together = pl.when(_is_the_products(name)).then(pl.col(name).first()).otherwise(sound)
            return pl.when(is_parent.any()).then(of_parent).otherwise(together).alias(name)
        if name == f.SKU or (name in varying and name not in f.LINKS):
            return of_parent
        return pl.col(name).first(ignore_nulls=True)

    values = [value(name) for name in (*names, f.SKU) if name in table.columns]
    if "title" in names:
        titles = pl.col("title").filter(pl.col(IS_VARIANT) == pl.col(IS_VARIANT).min())
        values += [titles.min().alias("@first"), titles.max().alias("@last")]
    products = table.sort(IS_VARIANT, maintain_order=True).group_by(f.ITEM_ID).agg(values)
    products = table.select(pl.col(f.ITEM_ID).unique(maintain_order=True)).join(
        products, on=f.ITEM_ID, maintain_order="left"
    )
    if "title" not in names:
        return products
    differing = products.filter(pl.col("@first") != pl.col("@last"))
    shared = [_shared_title(*titles) for titles in differing.select("title", "@first", "@last").iter_rows()]
    titled = differing.select(f.ITEM_ID, title=pl.Series(shared, dtype=pl.String))
    return products.update(titled, on=f.ITEM_ID).drop("@first", "@last")


def _variants(table: pl.DataFrame, varying: list[str], kind: ListKind) -> pl.DataFrame:
    has_parent = (~pl.col(IS_VARIANT)).any().over(f.ITEM_ID)
    is_alone = ~pl.col(IS_VARIANT).any().over(f.ITEM_ID)  # a parent with no variants is its own
    if kind == ListKind.WOOCOMMERCE:
        has_parent |= pl.col(ROW_ID) != pl.col(f.ITEM_ID)
        is_alone = pl.lit(False)
    state = []
    for name in (name for name in _STATE if name in table.columns):
        sound = {f.STATUS: f.ACTIVE, f.AVAILABLE: True, f.DISCONTINUED: False}[name]
        is_shared = is_alone | (~has_parent & _is_the_products(name).over(f.ITEM_ID))
        state.append(pl.when(is_shared).then(pl.lit(sound)).otherwise(name).alias(name))
    own = [
        name for name in table.columns if name in _OF_A_VARIANT or name in varying or name.startswith(OPTION)
    ]
    if f.FORMER_ID in table.columns and kind == ListKind.WOOCOMMERCE:
        own += [name for name in f.LINKS if name in table.columns and name not in own]
    variants = table.select(f.ITEM_ID, *own, *state, _kept=pl.col(IS_VARIANT) | is_alone)
    if "variant_image" in table.columns:
        variants = variants.with_columns(image_url=table["variant_image"])
    return variants.filter("_kept").drop("_kept")


def _shared_title(usual: str, first: str, last: str) -> str:
    """ "Percale Sheet" from "Percale Sheet, Blue" and "Percale Sheet, White"."""
    words = takewhile(lambda pair: pair[0] == pair[1], zip(first.split(), last.split(), strict=False))
    stem = " ".join(word for word, _ in words).rstrip(" ,/|(-\u2013")
    return stem if 3 * len(stem) >= len(usual) else usual
