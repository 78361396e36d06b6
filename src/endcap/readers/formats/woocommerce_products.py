"""WooCommerce's products: its CSV, and the JSON of its REST API and webhooks."""

from collections.abc import Mapping

import polars as pl

from endcap.readers.containers.records import Records
from endcap.readers.containers.sheet import ROW, Sheet
from endcap.readers.formats.base import RecordFormat, SheetFormat
from endcap.readers.values.cells import CellParser
from endcap.readers.values.text import keywords, unescaped

_LIST_ENTRY = r"(?:\\,|[^,\s])(?:\\,|[^,])*"  # a comma inside a name has a backslash before it


def _entries(text: pl.Series) -> pl.Series:
    entries = unescaped(text).str.extract_all(_LIST_ENTRY)
    return entries.list.eval(pl.element().str.replace_all("\\,", ",", literal=True))


def _products(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    categories = _entries(cells.text(rows, "category"))
    return _with_variants(cells, rows).with_columns(
        categories.alias("attribute:categories"),
        group_id=cells.text(rows, "group_id").str.strip_prefix("id:"),
        published=cells.text(rows, "published").replace(["2", "2.0"], "pending"),
        category=categories.list.first(),
        tags=_entries(cells.text(rows, "tags")),
        brand=_entries(cells.text(rows, "brand")).list.first(),
        description=cells.text(rows, "description")
        .fill_null(cells.text(rows, "summary"))
        .str.replace_all(r"\\n", " "),
        image_url=cells.text(rows, "image_url").str.extract(r"^(\S+?)(,\s|$)"),
    )


def _with_variants(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(
        is_variant=~keywords(cells.text(rows, "type")).str.contains(r"\bvariable\b").fill_null(False),
        discontinued=keywords(cells.text(rows, "visibility")) == "hidden",
        title=unescaped(cells.text(rows, "title")),
        stock=cells.text(rows, "stock").replace("parent", None),
    )


# The exporter writes its headers in the shop's language: here English, German, French and Spanish.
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
    "published": "Published, Veröffentlicht, Publié, Publicado",
    "visibility": "Visibility in catalog, Sichtbarkeit im Katalog, Visibilité dans le catalogue, "
    "Visibilidad en el catálogo",
    "image_url": "Images, Bilder, Imágenes",
}


def _is_product_list(sheet: Sheet) -> bool:
    def has(name: str) -> bool:
        return any(map(sheet.has, _COLUMNS[name].split(",")))

    return has("type") and has("title") and has("price") and (has("group_id") or has("published"))


PRODUCTS = SheetFormat(
    "WooCommerce products", "items", _is_product_list, _COLUMNS, _products, attributes=r"featured|^meta: [^_]"
)


def _api_products(cells: CellParser, records: Records, paths: Mapping[str, str]) -> pl.DataFrame:
    listed = [name for name, path in paths.items() if "[]" in path]
    single = {name: path for name, path in paths.items() if name not in listed}
    rows, *lists = records.tables(single, *({name: paths[name]} for name in listed))
    for name, table in zip(listed, lists, strict=True):
        entries = table.group_by(ROW, maintain_order=True).agg(pl.col(name).drop_nulls())[name]
        rows = rows.with_columns(entries if name == "tags" else unescaped(entries.list.first()))
    return _with_variants(cells, rows)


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
        "sale_price": "price",
        "stock": "stock_quantity",
        "available": "stock_status",
        "published": "status",
        "visibility": "catalog_visibility",
        "created_at": "date_created_gmt",
        "url": "permalink",
        "category": "categories[].name",
        "brand": "brands[].name",
        "tags": "tags[].name",
        "image_url": "images[].src",
    },
    _api_products,
)
