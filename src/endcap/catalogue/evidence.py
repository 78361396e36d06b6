"""What the history adds to the catalogue: products that only orders name, and what sales say of each product.

It lies in a layer of its own, under all that the shop has said, and each training replaces it whole.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from endcap.arrays import Codes
from endcap.catalogue import fields as f
from endcap.catalogue.changes import Origin, Stamp
from endcap.catalogue.editing import Editor, mostly_titled
from endcap.catalogue.offers import Availability
from endcap.catalogue.records import CatalogueTables, FieldKey, FieldTable
from endcap.catalogue.removals import apply_deletions
from endcap.catalogue.snapshot import Catalogue
from endcap.catalogue.storage import Base, Field

_ORDERS = Stamp(0.0, "the orders", Origin.ORDERS)


def listed_mask(catalogue: Catalogue) -> pl.Series:
    """Marks the products that a list, a platform or an API call has told of."""
    products = catalogue.records.products
    return products.series(f.LISTED).is_not_null() & products.series(f.MERGED_INTO).is_null()


def listed_variants(catalogue: Catalogue) -> int:
    """Counts the variants of those products, but for any that a later list has dropped."""
    variants = catalogue.records.variants
    is_listed = listed_mask(catalogue).gather(variants.series(f.OWNER)) & variants.series(f.LISTED).fill_null(
        True
    )
    return int(is_listed.sum())


def unsold_arrivals(catalogue: Catalogue) -> list[str]:
    """Return the products that a live change added, that no import has described, and that nobody has bought."""
    products = catalogue.records.products

    def is_imported(row: int) -> bool:
        stamps = (each.stamp_at(row) for each in products.fields.values())
        return any(stamp is not None and stamp.origin == Origin.IMPORT for stamp in stamps)

    added = (
        row for _, row in products.filled(f.ADDED_AT) if not products.at(f.WAS_BOUGHT, row, f.FROM_ORDERS)
    )
    return [catalogue.id_of(row) for row in added if not is_imported(row)]


def known_ids(catalogue: Catalogue) -> dict[str, pl.DataFrame]:
    """What an order line may call each listed product, as `alias` and the `product`'s id, by kind of name."""
    products, variants = catalogue.records.products, catalogue.records.variants
    owners = variants.series(f.OWNER)
    ids = catalogue.ids.set(~listed_mask(catalogue), None)
    is_current = variants.series(f.LISTED).fill_null(True) & products.series(f.LISTED).gather(owners)

    def pairs(table: FieldTable, *names: str) -> pl.DataFrame:
        found = [pl.DataFrame(schema={"alias": pl.String, "product": pl.String})]
        for name in names:
            for layer in set(table.layers_of(name)) - {f.FROM_ORDERS}:
                frame = pl.DataFrame(
                    {
                        "alias": table.series(name, layer),
                        "product": ids.gather(owners) if table is variants else ids,
                    }
                )
                if table is variants:  # an id that has moved to another product is that one's
                    frame = frame.filter(
                        is_current | ~pl.col("alias").is_in(frame["alias"].filter(is_current).implode())
                    )
                found.append(
                    (frame.explode("alias") if frame["alias"].dtype == pl.List else frame).drop_nulls()
                )
        return pl.concat(found)

    return {
        "own": pairs(products, f.ITEM_ID),
        "alias": pairs(products, f.ALIASES, f.NUMBER, f.LOCAL_ID),
        "variant_id": pairs(variants, f.VARIANT_ID),
        "sku": pairs(variants, f.SKU),
        "other": pairs(products, f.OTHER_IDS),
        "title": pl.concat([pairs(variants, f.ORDER_NAME), pairs(products, "title")]),
    }


def with_ordered(catalogue: Catalogue, ordered: pl.Series, joined: pl.DataFrame) -> Catalogue:
    """Return the catalogue with a product for each of the `ordered` ids.

    Args:
        ordered: Distinct ids of products that have events.
        joined: Ids on order lines, as `alias`, that belong to another `product`. One of them that was a product
            of its own, for want of a better list, is merged into that one.
    """
    products, variants = catalogue.records.products, catalogue.records.variants
    known = catalogue.ids
    added = ordered.filter(~ordered.is_in(known.implode()))
    ids = pl.concat([known, added.cast(pl.String)])
    before = products.series(f.MERGED_INTO).extend_constant(None, len(added))
    is_listed = listed_mask(catalogue).extend_constant(False, len(added))
    places = ids.to_frame("product").with_row_index("place").cast({"place": pl.Int32})
    successors = joined.join(places, on="product").unique("alias")
    into = ids.replace_strict(successors["alias"], successors["place"], default=None, return_dtype=pl.Int32)
    merged = into.set(is_listed, None).fill_null(before).set(ids.is_in(ordered.implode()), None)
    if not len(added) and merged.equals(before):
        return catalogue
    # A row that is used again may have handed its variants on.
    has_variant = np.zeros(len(ids), np.bool_)
    has_variant[variants.series(f.OWNER).to_numpy()] = True
    bare = pl.Series(np.flatnonzero(~has_variant & merged.is_null().to_numpy()), dtype=pl.Int32)
    owners = pl.concat([variants.series(f.OWNER), bare])
    records = replace(
        catalogue.records,
        products=_with(
            products, {(f.ITEM_ID, f.EVERYWHERE): ids, (f.MERGED_INTO, f.EVERYWHERE): merged}, None
        ),
        variants=_with(variants, {(f.OWNER, f.EVERYWHERE): owners}, None),
    )
    return catalogue.with_records(records)


def with_evidence(
    catalogue: Catalogue, evidence: Mapping[str, pl.Series], data_end: float | None, ages_known_after: float
) -> Catalogue:
    """Return the catalogue with these fields, each of a value for every product, as all that the orders imply."""
    before = catalogue.records
    kept = {key: each for key, each in before.products.fields.items() if key[1] != f.FROM_ORDERS}
    news = {(name, f.FROM_ORDERS): values for name, values in evidence.items() if values.count()}
    records = replace(before, products=_with(FieldTable(len(catalogue), kept), news, _ORDERS))
    facts = replace(
        before.facts, has_titles=mostly_titled(records), data_end=data_end, ages_known_after=ages_known_after
    )
    records = replace(records, facts=facts)
    if waiting := before.chronology.unmatched:  # an order may have shown whose number it was
        editor = Editor(records)
        apply_deletions(editor, list(waiting))
        records = editor.finished()
    return catalogue.with_records(records)


def of_frame(frame: pl.DataFrame, availability: Codes) -> Catalogue:
    """Return a catalogue with no past, of one row for each product, in which `availability` says what is on sale."""
    columns = [
        each.cast(f.STANDARD_TYPES.get(each.name, each.dtype), strict=False)
        for each in frame
        if each.name != "available"
    ]
    of_products = {(each.name, f.EVERYWHERE): each for each in columns if each.name not in f.OFFER_FIELDS}
    of_variants = {(each.name, f.EVERYWHERE): each for each in columns if each.name in f.OFFER_FIELDS}
    fixed = pl.Series(availability).cast(pl.Int32)
    if f.STOCK in frame.columns:
        is_sold_out = (fixed == Availability.SWITCHED_OFF.value) & (frame[f.STOCK] <= 0).fill_null(False)
        fixed = fixed.set(is_sold_out, Availability.SOLD_OUT.value)
    of_products[f.FIXED, f.EVERYWHERE] = fixed
    of_products[f.LISTED, f.EVERYWHERE] = pl.repeat(True, frame.height, eager=True)
    of_variants[f.OWNER, f.EVERYWHERE] = pl.int_range(frame.height, dtype=pl.Int32, eager=True)
    return Catalogue(
        CatalogueTables(_with(FieldTable(), of_products, None), _with(FieldTable(), of_variants, None))
    )


def _with(table: FieldTable, columns: Mapping[FieldKey, pl.Series], stamp: Stamp | None) -> FieldTable:
    size = max([table.size, *map(len, columns.values())])
    return FieldTable(
        size, {**table.fields, **{key: Field(Base.of(each, stamp)) for key, each in columns.items()}}
    )
