"""WooCommerce's products: its CSV, and the JSON of its REST API and webhooks."""

from collections.abc import Mapping

import polars as pl

from endcap.readers.containers.records import NestedRecords
from endcap.readers.containers.sheet import ROW, Sheet
from endcap.readers.formats.base import RecordFormat, SheetFormat
from endcap.readers.subjects.items import KIND
from endcap.readers.subjects.variants import ListKind, option_columns
from endcap.readers.values.cells import CellParser
from endcap.readers.values.text import keywords, unescaped

_LIST_ENTRY = r"(?:\\,|[^,\s])(?:\\,|[^,])*"  # a comma inside a name has a backslash before it
_ATTRIBUTES = range(1, 6)
_STATUSES = {"2": "draft", "2.0": "draft", "trash": "deleted"}  # 2 awaits review; the other words are flags


def _entries(text: pl.Series) -> pl.Series:
    entries = unescaped(text).str.extract_all(_LIST_ENTRY)
    return entries.list.eval(pl.element().str.replace_all("\\,", ",", literal=True))


def _products(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    categories = _entries(cells.text(rows, "category"))
    return _sellable(
        cells, rows.with_columns(group_id=cells.text(rows, "group_id").str.strip_prefix("id:"))
    ).with_columns(
        categories=categories,
        category=categories.list.first(),
        tags=_entries(cells.text(rows, "tags")),
        brand=_entries(cells.text(rows, "brand")).list.first(),
        description=cells.text(rows, "description")
        .fill_null(cells.text(rows, "summary"))
        .str.replace_all(r"\\n", " "),
        image_url=cells.text(rows, "image_url").str.extract(r"^(\S+?)(,\s|$)"),
    )


def _sellable(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """What the CSV and the JSON have in common: what can be bought, and where it is shown."""
    kind = keywords(cells.text(rows, "type")).fill_null("")
    is_variant = ~kind.str.contains(r"\bvariable\b")
    is_a_set = (
        kind.str.contains(r"\bgrouped\b") & cells.text(rows, "members").is_not_null()
    )  # priced by its members
    is_locked = cells.text(rows, "password").is_not_null()
    stock = cells.text(rows, "stock")
    options = [
        (
            cells.text(rows, f"attribute{at}_name"),
            unescaped(cells.text(rows, f"attribute{at}")).set(~is_variant, None),
        )
        for at in _ATTRIBUTES
    ]
    given = set(rows.columns)
    rows = rows.with_columns(
        *option_columns(options),
        pl.lit(ListKind.WOOCOMMERCE.value).alias(KIND),
        is_variant=is_variant,
        title=unescaped(cells.text(rows, "title")),
        published=cells.text(rows, "published").replace(_STATUSES),
        visibility=keywords(cells.text(rows, "visibility")).set(is_locked, "hidden"),
        stock=stock.replace("parent", None),
        shared_stock=(stock == "parent").fill_null(False)
        | (cells.text(rows, "manages") == "parent").fill_null(False),
        in_stock=cells.text(rows, "available"),
        backorder=cells.flags(rows, "backorder", strict=False).fill_null(
            keywords(cells.text(rows, "available")).str.contains("backorder")
        ),
    ).drop("available", strict=False)
    if "price" in given:
        rows = rows.with_columns(needs_price=~is_a_set)
    if not given & {"stock", "available"}:
        return rows.drop("stock", "shared_stock", "in_stock")
    if rows["shared_stock"].any():  # the parent's row has the count, under its id or its SKU
        parents = rows.filter(~pl.col("is_variant"))
        counts = {
            cell: count
            for name in ("sku", "item_id")
            for cell, count in zip(cells.text(parents, name), parents["stock"], strict=True)
            if cell
        }
        of_parent = cells.text(rows, "group_id").replace_strict(counts, default=None, return_dtype=pl.String)
        rows = rows.with_columns(stock=pl.col("stock").fill_null(pl.when("shared_stock").then(of_parent)))
    return rows


# The exporter writes its headers in the shop's language: here English, German, French and Spanish.
_ATTRIBUTE_NAME = "Attribute {0} name, Attribut {0} Name, Nom de l'attribut {0}, Nombre del atributo {0}"
_ATTRIBUTE_VALUE = (
    "Attribute {0} value(s), Attribut {0} Wert(e), Valeur(s) de l'attribut {0}, Valor(es) del atributo {0}"
)
_COLUMNS = {
    "item_id": "ID",
    "group_id": "Parent, Übergeordnetes Produkt, Superior",
    "type": "Type, Typ, Tipo",
    "sku": "SKU, Artikelnummer, UGS",
    "title": "Name, Nom, Nombre",
    "description": "Description, Beschreibung, Descripción",
    "summary": "Short description, Kurzbeschreibung, Description courte, Descripción corta",
    "category": "Categories, Kategorien, Categorías",
    "brand": "Brands, Marken, Marques, Marcas",
    "tags": "Tags, Schlagwörter, Étiquettes, Etiquetas",
    "price": "Regular price, Regulärer Preis, Tarif régulier, Precio normal",
    "sale_price": "Sale price, Angebotspreis, Tarif promo, Precio rebajado",
    # Without the German headers' comma, which here parts one header from the next.
    "sale_starts": "Date sale price starts, Datum an dem Angebotspreis beginnt, Date de début de promo, "
    "Día en que empieza el precio rebajado",
    "sale_ends": "Date sale price ends, Datum an dem Angebotspreis endet, Date de fin de promo, "
    "Día en que termina el precio rebajado",
    "cost": "Cost of goods",
    "stock": "Stock, Bestand, Lager, Inventario",
    "available": "In stock?, Vorrätig?, En stock ?, ¿En inventario?, ¿Existencias?",
    "backorder": "Backorders allowed?, Lieferrückstande erlaubt?, Lieferrückstände erlaubt?",
    "published": "Published, Veröffentlicht, Publié, Publicado",
    "visibility": "Visibility in catalog, Sichtbarkeit im Katalog, Visibilité dans le catalogue, "
    "Visibilidad en el catálogo",
    "password": "Password, Post password",
    "members": "Grouped products, Gruppierte Produkte, Groupes de produits, Produits groupés, Productos agrupados",
    "image_url": "Images, Bilder, Imágenes",
    # As translation plugins add them.
    "language": "Language, Sprache, Langue, Idioma",
    "translation_group": "Translation group, Translations group",
    **{f"attribute{at}_name": _ATTRIBUTE_NAME.format(at) for at in _ATTRIBUTES},
    **{f"attribute{at}": _ATTRIBUTE_VALUE.format(at) for at in _ATTRIBUTES},
}


def _is_product_list(sheet: Sheet) -> bool:
    def has(name: str) -> bool:
        return any(map(sheet.has, _COLUMNS[name].split(",")))

    return has("type") and has("title") and has("price") and (has("group_id") or has("published"))


PRODUCTS = SheetFormat(
    "WooCommerce products", "items", _is_product_list, _COLUMNS, _products, attributes=r"featured|^meta: [^_]"
)


def _api_products(cells: CellParser, records: NestedRecords, paths: Mapping[str, str]) -> pl.DataFrame:
    listed = [name for name, path in paths.items() if "[]" in path]
    single = {name: path for name, path in paths.items() if name not in listed}
    chosen = {"name": "attributes[].name", "option": "attributes[].option"}
    rows, options, *lists = records.tables(single, chosen, *({name: paths[name]} for name in listed))
    for name, table in zip(listed, lists, strict=True):
        entries = (
            table.with_columns(unescaped(table[name]))
            .group_by(ROW, maintain_order=True)
            .agg(pl.col(name).drop_nulls())[name]
        )
        rows = rows.with_columns(entries if name == "tags" else entries.list.first())
        if name == "category":
            rows = rows.with_columns(categories=entries)
    options = options.group_by(ROW, maintain_order=True).agg(
        *(pl.col("name").get(at - 1, null_on_oob=True).alias(f"attribute{at}_name") for at in _ATTRIBUTES),
        *(pl.col("option").get(at - 1, null_on_oob=True).alias(f"attribute{at}") for at in _ATTRIBUTES),
    )
    # With no sale price sent, the current price shows whether there is a sale.
    reduced = pl.when(
        pl.col("current").cast(pl.Float64, strict=False) != pl.col("price").cast(pl.Float64, strict=False)
    ).then("current")
    rows = rows.hstack(options.drop(ROW)).with_columns(
        pl.col("sale_starts", "sale_ends", "created_at").str.replace(r"(T[\d:.]+)$", "${1}Z"),
        sale_price=pl.col("sale_price").replace("", None).fill_null(reduced),
        image_url=pl.coalesce("image_url", "variation_image"),
    )
    return _sellable(cells, rows)


API_PRODUCTS = RecordFormat(
    "WooCommerce products (JSON)",
    "items",
    lambda records: records.has("id", "stock_status", "regular_price"),
    {
        "item_id": "id",
        "group_id": "parent_id",
        "type": "type",
        "sku": "sku",
        "title": "name",
        "description": "description",
        "price": "regular_price",
        "current": "price",
        "sale_price": "sale_price",
        "sale_starts": "date_on_sale_from_gmt",
        "sale_ends": "date_on_sale_to_gmt",
        "stock": "stock_quantity",
        "manages": "manage_stock",
        "available": "stock_status",
        "backorder": "backorders_allowed",
        "published": "status",
        "visibility": "catalog_visibility",
        "password": "post_password",
        "created_at": "date_created_gmt",
        "url": "permalink",
        "variation_image": "image.src",
        "category": "categories[].name",
        "brand": "brands[].name",
        "tags": "tags[].name",
        "image_url": "images[].src",
        "members": "grouped_products[]",
    },
    _api_products,
)
