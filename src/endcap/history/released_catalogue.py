"""The catalogue of a folder of format 1, which kept its product lists among its imports.

It is worked out whenever the folder is opened, until the next training stores one.
"""

from collections.abc import Collection

import numpy as np
import polars as pl

from endcap.catalogue import fields as f
from endcap.catalogue.changes import About, Change, ChangeRows, Origin
from endcap.catalogue.evidence import with_evidence, with_ordered
from endcap.catalogue.offers import Availability
from endcap.catalogue.snapshot import Catalogue
from endcap.data.availability import Status
from endcap.data.dataset import Dataset
from endcap.data.product_view import aliases_by_product
from endcap.data.sales import sales_evidence, usual_prices
from endcap.data.tables import with_blanks
from endcap.store.files import Reader, read_versioned, reporting_damage
from endcap.store.folder import START_AGAIN, Folder

_TABLES = ("items", "variants")
_VARIANT_FIELDS = {
    "variant_id": f.VARIANT_ID,
    "sku": f.SKU,
    "name": f.ORDER_NAME,
    "price": f.PRICE,
    "stock": f.STOCK,
}
_IS_EMPTY = (pl.col(f.STOCK) <= 0).fill_null(False)


def released_lists(folder: Folder, undone: Collection[str] = ()) -> list[Change]:
    """Return the merged product list of format 1, if there was one. Every live change was newer."""
    tables = {} if "1" in undone else _stored_tables(folder)
    if (items := tables.get("items")) is None:
        return []
    items = with_blanks(with_blanks(items, pl.Boolean, "available"), pl.Float64, f.STOCK)
    variants = tables.get("variants", items.select(f.ITEM_ID).clear())
    variants = with_blanks(with_blanks(variants, pl.Boolean, "available"), pl.Float64, f.STOCK)
    has_variants = pl.col(f.ITEM_ID).is_in(variants[f.ITEM_ID].implode())
    offer = [name for name in items.columns if name in f.OFFER_FIELDS]
    shared = [name for name in offer if name not in (f.PRICE, f.STOCK)]
    # Format 1 did not record why a product was unavailable, so any later word on that takes over.
    is_withdrawn = ~pl.col("available") & ~_IS_EMPTY
    described = items.select(
        pl.exclude("available", "group_id", *offer),
        pl.when(is_withdrawn).then(Availability.SWITCHED_OFF.value).cast(pl.Int32).alias(f.FIXED),
    )
    if "product_ref" in variants.columns:
        numbers = variants.select(f.ITEM_ID, pl.col("product_ref").alias(f.NUMBER)).drop_nulls()
        numbers = numbers.unique(f.ITEM_ID, keep="first").unique(f.NUMBER, keep="none")
        described = described.join(numbers, on=f.ITEM_ID, how="left", maintain_order="left")
    is_backorder = pl.when(pl.col("available") & _IS_EMPTY).then(True)
    is_said = pl.when(pl.col("available") & pl.col(f.STOCK).is_null()).then(True)
    in_stock = pl.coalesce(is_backorder, is_said).alias(f.IN_STOCK)
    own = [pl.col(name).alias(field) for name, field in _VARIANT_FIELDS.items() if name in variants.columns]
    of_variants = variants.select(f.ITEM_ID, *own, in_stock.fill_null(pl.when(is_withdrawn).then(False)))
    parts = [
        (About.PRODUCTS, described),
        (About.VARIANTS, of_variants),
        (About.PRODUCTS, items.filter(~has_variants).select(f.ITEM_ID, *offer, in_stock)),
        (About.PRODUCTS, items.filter(has_variants).select(f.ITEM_ID, *shared)),
    ]
    if "group_id" in items.columns:
        parts.append((About.EITHER, items.select(f.ITEM_ID, "group_id").drop_nulls()))
    rows = tuple(
        ChangeRows(about, {each.name: each for each in frame if each.count() or each.name == f.ITEM_ID})
        for about, frame in parts
    )
    return [
        Change("the product lists that endcap 0.2 had merged", Origin.IMPORT, rows, as_of=0.0, import_id="1")
    ]


def released_catalogue(folder: Folder, data: Dataset) -> Catalogue:
    """Return those lists, with what the orders implied when the model of `data` was trained."""
    if not (lists := released_lists(folder)) and not _has_history(folder):
        return data.lasting_catalogue()
    catalogue, ids = Catalogue().apply(lists, strict=False), data.items.ids
    unknown = ids.filter(pl.Series([catalogue.find(name) < 0 for name in ids], dtype=pl.Boolean))
    nothing_joined = pl.DataFrame(schema={"alias": pl.String, "product": pl.String})
    catalogue = with_ordered(catalogue, unknown, nothing_joined).aligned(ids)
    evidence, ages_known_after = sales_evidence(data.histories, data.n_items, data.end, data.has_time)
    described = [name for name in ("title", "category", "brand") if name in data.catalogue]
    evidence |= {name: data.catalogue.column(name) for name in described}
    evidence[f.OTHER_IDS] = aliases_by_product(data.items)
    evidence[f.PRICE] = usual_prices(data.histories, data.n_items, data.paid)
    evidence[f.STOPPED_SELLING] = pl.Series(data.status == Status.RETIRED)
    evidence[f.IS_CHARGE] = pl.Series(data.status == Status.NOT_A_PRODUCT)
    evidence[f.KEPT] = pl.Series(np.isin(np.arange(data.n_items), data.items.known(data.settings.keep_items)))
    return with_evidence(catalogue, evidence, data.end if data.has_time else None, ages_known_after)


def _has_history(folder: Folder) -> bool:
    return bool(
        folder.partitions.manifest().imports or read_versioned(folder.path / "current.json").get("history")
    )


def _stored_tables(folder: Folder) -> dict[str, pl.DataFrame]:
    with reporting_damage(f"The imported history in {folder.partitions.root}", START_AGAIN):
        if imports := folder.partitions.manifest().imports:
            files = imports[0].tables
            return {name: folder.partitions.scan(files[name]).collect() for name in _TABLES if name in files}
        if folder.is_trained and (version := read_versioned(folder.path / "current.json").get("history")):
            reader = Reader(folder.partitions.root / version)  # a read-only folder is never upgraded
            return {
                name: reader.frame(file)
                for name, file in reader.manifest["tables"].items()
                if name in _TABLES
            }
    return {}
