"""A product list's countries, languages and stores: extra rows, or columns such as "Price / Germany"."""

from typing import NamedTuple

import polars as pl

from endcap.catalogue import fields as f
from endcap.catalogue.changes import About, ChangeRows
from endcap.readers.subjects.attributes import BY_MARKET, PREFIX
from endcap.readers.subjects.variants import IS_VARIANT, ROW_ID, ListKind, as_rows
from endcap.readers.values.cells import CellParser
from endcap.readers.values.text import without_markup

MARKET = "market"
_IN = "@market"
_VARIANT_KEYS = (f.VARIANT_ID, f.SKU, f.OPTIONS)
_COUNTS = (f.STOCK, f.IN_STOCK)
_TRANSLATED = (*f.WORDS, *f.LINKS, "language", f.STATUS, f.VISIBILITY)
_AMOUNTS = (f.PRICE, f.SALE_PRICE, f.FULL_PRICE, f.STOCK)


class ListedRows(NamedTuple):
    tables: list[ChangeRows]
    products: int
    variants: int


def in_markets(cells: CellParser, rows: pl.DataFrame, table: pl.DataFrame, kind: ListKind) -> ListedRows:
    """`table` has the fields that were read from `rows`, row for row."""
    markets, stores, languages = (_names(cells, rows, name) for name in (MARKET, "location", "language"))
    by_column = _market_columns(cells, rows, table)
    is_repeated = (
        table.select(pl.struct(_keys(table)).is_duplicated().any()).item() if stores.count() else False
    )
    if markets.count():
        tables = _by_market(table.with_columns(markets.alias(_IN)), kind)
    elif stores.count() and f.STOCK in table.columns and (is_repeated or "title" not in table.columns):
        table = table.drop("location", strict=False)
        tables = _by_store(table.with_columns(stores.alias(_IN)), kind)
    elif (
        languages.n_unique() > 1 and (links := _translation_links(cells, rows, table, languages)) is not None
    ):
        table = table.drop("translation_group", strict=False).with_columns(language=languages)
        table, tables = _by_language(table, links, kind)
    else:
        tables = as_rows(table, kind)
    described = [each for each in tables if each.about == About.VARIANTS and each.market == f.EVERYWHERE]
    products = table[f.ITEM_ID].n_unique()
    with_variants = pl.concat([pl.Series(each.values[f.ITEM_ID]) for each in described] or [pl.Series()])
    variants = products + len(with_variants) - with_variants.n_unique()
    return ListedRows([each for each in (*tables, *by_column) if len(each)], products, variants)


def _names(cells: CellParser, rows: pl.DataFrame, name: str) -> pl.Series:
    """A column of markets, as the catalogue spells them."""
    text = cells.text(rows, name if name in rows.columns else PREFIX + name)
    return text.str.to_lowercase().str.replace_all("_", "-", literal=True).str.strip_chars_start("@")


def _keys(table: pl.DataFrame) -> list[str]:
    return [f.ITEM_ID, *(name for name in _VARIANT_KEYS if name in table.columns)]


def _commonest_first(names: pl.Series) -> list[str]:
    counts = names.drop_nulls().to_frame("name").group_by("name", maintain_order=True).len()
    return counts.sort("len", descending=True, maintain_order=True)["name"].to_list()


def _by_market(table: pl.DataFrame, kind: ListKind) -> list[ChangeRows]:
    """A row with no market holds everywhere. A product without one is sold only where it has rows."""
    common = table.filter(pl.col(_IN).is_null()).drop(_IN)
    tables = as_rows(common, kind) if common.height else []
    everything = table[f.ITEM_ID].unique(maintain_order=True)
    for market in (markets := _commonest_first(table[_IN])):
        own = table.filter(pl.col(_IN) == market).drop(_IN)
        # A market that gives no price or count has the common one, and one that gives no title at all keeps its own.
        tables += as_rows(
            own.drop([name for name in f.WORDS if name in own.columns and not own[name].count()]),
            kind,
            market,
        )
    if "title" in table.columns and kind != ListKind.TRANSLATIONS and len(markets) > 1:
        for market in markets:
            is_here = everything.is_in(table.filter(pl.col(_IN) == market)[f.ITEM_ID].implode())
            included = {f.ITEM_ID: everything, f.INCLUDED: is_here.set(~is_here, None)}
            tables.append(ChangeRows(About.PRODUCTS, included, market, only_known=True))
    return tables


def _by_store(table: pl.DataFrame, kind: ListKind) -> list[ChangeRows]:
    """Each store has its own count, and the shop's is their sum."""
    keys, stores = _keys(table), _commonest_first(table[_IN])
    common = table.drop(_IN).unique([*keys, IS_VARIANT], keep="first", maintain_order=True)
    if len(stores) > 1 or kind == ListKind.INVENTORY or "title" in table.columns:
        common = common.with_columns(pl.lit(None, pl.Float64).alias(f.STOCK)).drop(f.IN_STOCK, strict=False)
    else:
        common = common.drop(_COUNTS, strict=False)
    tables = as_rows(common, kind)
    about = tables[-1].about if len(tables) == 1 else About.VARIANTS
    counted = pl.when(pl.col(f.STOCK).count() > 0).then(pl.col(f.STOCK).sum()).alias(f.STOCK)
    for store in stores:
        counts = (
            table.filter(IS_VARIANT, pl.col(_IN) == store).group_by(keys, maintain_order=True).agg(counted)
        )
        if about == About.EITHER:
            counts = counts.with_columns(
                pl.when(pl.col(key) != pl.col(f.ITEM_ID)).then(key).alias(key) for key in keys[1:]
            )
        tables.append(ChangeRows(about, counts.to_dict(), store))
    return tables


def _translation_links(
    cells: CellParser, rows: pl.DataFrame, table: pl.DataFrame, languages: pl.Series
) -> pl.Series | None:
    """For each row, a key that its translations share. None where languages are only an attribute, as of books."""
    groups = cells.text(rows, "translation_group").fill_null(cells.text(rows, PREFIX + "translation_group"))
    for key in (groups, table[ROW_ID], table.get_column(f.SKU, default=groups)):
        pairs = pl.DataFrame({"key": key, "language": languages}).drop_nulls().unique()
        if pairs["key"].is_duplicated().any():
            return ("=" + key).fill_null(table[ROW_ID])
    return None


def _by_language(
    table: pl.DataFrame, links: pl.Series, kind: ListKind
) -> tuple[pl.DataFrame, list[ChangeRows]]:
    """Translations are one product, whose id, variants and stock are those of the shop's main language."""
    languages = _commonest_first(table["language"])
    rank = pl.col("language").replace_strict(languages, range(len(languages)), default=-1)
    table = table.with_columns(links.alias("@link"), rank.alias("@rank"))
    heads = table.sort(pl.col(ROW_ID) != pl.col(f.ITEM_ID), maintain_order=True).unique(
        [f.ITEM_ID, "language"], keep="first", maintain_order=True
    )
    heads = heads.with_columns(
        pl.col(f.ITEM_ID).sort_by("@rank", maintain_order=True).first().over("@link").alias("@main")
    )
    main_ids = heads.unique(f.ITEM_ID, keep="first").select(f.ITEM_ID, "@main")
    table = table.join(main_ids, on=f.ITEM_ID, maintain_order="left")
    is_main = (pl.col(f.ITEM_ID) == pl.col("@main")) & (
        pl.col("@rank") == pl.col("@rank").min().over(f.ITEM_ID)
    )
    common = table.filter(is_main).drop("@link", "@rank", "@main")
    tables = as_rows(common, kind)
    products = common[f.ITEM_ID].unique(maintain_order=True)
    # One with no language, in a list of several, is for all of them.
    is_for_all = products.is_in(common.filter(pl.col("language").is_null())[f.ITEM_ID].implode())
    tables.append(ChangeRows(About.PRODUCTS, {f.ITEM_ID: products, f.INCLUDED: is_for_all}, only_known=True))
    has_own_ids = (heads[f.ITEM_ID] != heads["@main"]).any()
    prices = [name for name in f.PRICE_FIELDS if name in table.columns]
    usual = common.unique(f.ITEM_ID, keep="none").select(pl.col(f.ITEM_ID).alias("@main"), *prices)
    for language in languages:
        own = heads.filter(language=language).unique("@main", keep="first", maintain_order=True)
        is_translation = pl.col("@main").is_in(
            common.filter(pl.col("language").ne_missing(language))[f.ITEM_ID].implode()
        )
        values = [
            pl.when(is_translation).then(name).alias(name) for name in _TRANSLATED if name in own.columns
        ]
        if f.PRICE in prices:  # a price of its own only where it differs, so that a later change reaches all
            own = own.join(usual, on="@main", how="left", suffix=" usual", maintain_order="left")
            differs = pl.col(f.PRICE) != pl.col(f"{f.PRICE} usual")
            values += [pl.when(differs).then(name).alias(name) for name in prices]
        if has_own_ids:
            values.append(pl.col(f.ITEM_ID).alias(f.LOCAL_ID))
        translated = own.select(pl.col("@main").alias(f.ITEM_ID), *values, pl.lit(True).alias(f.INCLUDED))
        every = products.to_frame().join(translated, on=f.ITEM_ID, how="left", maintain_order="left")
        tables.append(ChangeRows(About.PRODUCTS, every.to_dict(), language, only_known=True))
    # Orders may name the variations of a translation.
    others = table.filter(~is_main, pl.col(ROW_ID) != pl.col(f.ITEM_ID))
    tables.append(
        ChangeRows(About.PRODUCTS, {f.ITEM_ID: others["@main"], f.SKU: others[ROW_ID]}, only_known=True)
    )
    return common, tables


def _market_columns(cells: CellParser, rows: pl.DataFrame, table: pl.DataFrame) -> list[ChangeRows]:
    by_market: dict[str, dict[str, pl.Series]] = {}
    for column in (name for name in rows.columns if name.startswith(BY_MARKET)):
        _, field, market = column.split(":", 2)
        if field in _AMOUNTS:
            values = cells.numbers(rows, column)
        elif field == f.INCLUDED:
            values = cells.flags(rows, column)
        else:
            values = cells.text(rows, column)
        by_market.setdefault(market, {})[field] = without_markup(values) if field == "description" else values
    tables, keys = [], _keys(table)
    is_list_of_offers = "title" not in table.columns
    for market, fields in by_market.items():
        own = table.select(*keys, IS_VARIANT).with_columns(**fields)
        offer = [name for name in fields if name in f.OFFER_FIELDS]
        described = own.group_by(f.ITEM_ID, maintain_order=True).agg(
            pl.col(name).first(ignore_nulls=True) for name in fields if name not in offer
        )
        if described.width > 1:
            tables.append(ChangeRows(About.PRODUCTS, described.to_dict(), market, only_known=True))
        if offer:
            about = About.EITHER if is_list_of_offers else About.VARIANTS if len(keys) > 1 else About.PRODUCTS
            tables.append(
                ChangeRows(
                    about, own.filter(IS_VARIANT).select(*keys, *offer).to_dict(), market, only_known=True
                )
            )
    return tables
