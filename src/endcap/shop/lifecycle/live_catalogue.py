"""Where live changes and imported catalogues meet: of two values, the newer wins."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from endcap.catalogue.attribute_types import as_attribute
from endcap.catalogue.changes import (
    DECIDING,
    Values,
    grouped,
    sold_out_not_hidden,
    values_of,
    variants_with,
    with_variant_columns,
)
from endcap.data.tables import Tables, stacked, with_blanks
from endcap.errors import DataError

if TYPE_CHECKING:
    from endcap.store.store import Store


def with_item_changes(tables: Tables, imported: pl.LazyFrame, store: "Store") -> Tables:
    """For training: the catalogue with its live changes and its new products."""
    if not (changes := store.item_changes()):
        return tables
    items = tables.items
    if items is None:
        items = imported.collect()
    offers = [name for name in ("stock", "available") if name in items.columns]
    products = grouped(changes)
    touched = items.filter(pl.col("item_id").is_in(list(products))).select("item_id", *offers)
    listed = {row["item_id"]: row for row in touched.to_dicts()}
    columns: dict[str, Values] = defaultdict(dict)
    for name, changed in products.items():
        for field, value in values_of(changed[""], listed.get(name, {})).items():
            # A catalogue that counts no stock must not start to: all that it lacks would seem withdrawn.
            if field != "item_id" and (offers or field not in DECIDING):
                columns[field][name] = value
    added = pl.DataFrame(
        {"item_id": [name for name in products if name not in listed]}, {"item_id": pl.String}
    )
    items = pl.concat([items, added], how="diagonal_relaxed")
    for field, values in columns.items():
        with suppress(DataError):  # the catalogue has since given it another type
            column = as_attribute(field, list(values.values()), items.schema.get(field))
            items = with_blanks(items, column.dtype, field).cast({field: column.dtype})
            news = pl.DataFrame([pl.Series("item_id", list(values)), column])
            items = items.update(news, on="item_id", include_nulls=True)
    variants = tables.variants
    if varied := list({each.item_id for each in changes if each.variant}):
        others = None if variants is None else variants.filter(~pl.col("item_id").is_in(varied))
        variants = stacked(others, variants_with(variants, changes, varied))
    return replace(tables, items=items, variants=variants)


def supersede(store: "Store", export: Tables, as_of: float, history: Tables | None = None) -> None:
    """Overwrite the live changes that a newer catalogue has a word on. `history` has the export merged in.

    They are not deleted, so that a rollback to an older model does not bring older stock back.
    """
    if export.items is None:
        return
    history, said = history or export, set(export.items.columns)
    assert history.items is not None
    with store.transaction():
        older = [
            each for each in store.item_changes() if (each.time or 0) < as_of and each.field != "item_id"
        ]
        changed = pl.col("item_id").is_in(list({each.item_id for each in older}))
        rows = {(row["item_id"], ""): row for row in history.items.filter(changed).to_dicts()}
        named = set(export.items["item_id"])
        touched = {key for key in rows if key[0] in named}
        for row in with_variant_columns(history.variants).filter(changed).to_dicts():
            for name in filter(None, (row["variant_id"], row["sku"])):
                rows[row["item_id"], name] = row
                if named & {row["item_id"], row["variant_id"], row["sku"]}:
                    touched |= {(row["item_id"], name), (row["item_id"], "")}
        news = []
        for change in older:
            if (key := (change.item_id, change.variant)) not in rows:
                continue
            row = rows[key]
            dropped = "title" in said and row.get("available") is False  # a whole range that leaves it out
            if change.field in DECIDING and said & {*DECIDING} and (key in touched or dropped):
                offer = sold_out_not_hidden({name: row.get(name) for name in DECIDING})
                news += [
                    change._replace(field=name, value=value, time=as_of) for name, value in offer.items()
                ]
            elif key in touched and change.field in said:
                news.append(change._replace(value=row.get(change.field), time=as_of))
        stored = {each.key: each.time or 0 for each in store.item_changes()}
        if news := [each for each in news if stored.get(each.key, 0) < as_of]:
            store.change_items(news)
