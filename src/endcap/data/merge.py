"""What two exports say of products and customers, joined. `history.overlap` joins their events."""

import polars as pl

from endcap.data.spilling import with_columns
from endcap.data.tables import PERSON_COLUMNS, Tables, stacked, with_blanks
from endcap.data.variants import summed_up


def merge_other_tables(old: Tables, new: Tables) -> Tables:
    """Return all but the events of two exports. Where both speak, `new` wins."""
    items, variants = _catalogues(old, new)
    return Tables(
        items=items,
        users=_updated(old.users, new.users, "user_id"),
        variants=variants,
        identities=_distinct(stacked(old.identities, new.identities)),
        sign_ins=_distinct(stacked(old.sign_ins, new.sign_ins)),
    )


def with_buyers_of_returns(events: pl.DataFrame) -> pl.DataFrame:
    """A refund often names its order and nobody: it belongs to whoever placed the order."""
    if "event" not in events.columns:
        return events
    returned = pl.col("event") == "return"
    for key in ("order_ref", "order_id"):
        people = [name for name in PERSON_COLUMNS if name != key and name in events.columns]
        if key not in events.columns or not people:
            continue
        unclaimed = returned & pl.col(people[0]).is_null()
        wanted = events.lazy().filter(unclaimed).select(key).drop_nulls().collect()[key]
        if wanted.is_empty():
            continue
        known = pl.any_horizontal(pl.col(people).is_not_null())
        orders = (
            events.lazy().filter(pl.col(key).is_in(wanted.implode()), known, ~returned).select(key, *people)
        )
        if (buyers := orders.unique(key, keep="first").collect()).height:
            people = [name for name in people if buyers[name].count()]
            theirs = {
                name: pl.col(key).replace_strict(buyers[key], buyers[name], default=None) for name in people
            }
            filled = {name: pl.col(name).fill_null(pl.when(unclaimed).then(theirs[name])) for name in people}
            events = with_columns(events, **filled)
    return events


def _distinct(frame: pl.DataFrame | None) -> pl.DataFrame | None:
    return None if frame is None else frame.unique(maintain_order=True)


def _updated(old: pl.DataFrame | None, new: pl.DataFrame | None, key: str) -> pl.DataFrame | None:
    """Rows of both, in their first order. Columns that `new` lacks keep their older values."""
    if old is None or new is None:
        return new if old is None else old
    stale = [*new.columns, *(["available"] if "stock" in new.columns else [])]
    kept = old.select(key, pl.exclude(stale))
    fresh = new.join(kept, on=key, how="left", maintain_order="left")
    for name in set(old.columns) & set(new.columns):  # a list in one export and text in the other
        if old[name].dtype.is_nested() != new[name].dtype.is_nested():
            old = old.drop(name)
    rows = pl.concat([old.join(new, on=key, how="anti"), fresh], how="diagonal_relaxed")
    order = pl.concat([old[key], new[key]]).unique(maintain_order=True).to_frame()
    return order.join(rows, on=key, how="left", maintain_order="left")


def _catalogues(old: Tables, new: Tables) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
    if old.items is None or new.items is None:
        only = new if old.items is None else old
        return only.items, only.variants
    if "title" not in new.items.columns:
        return _restocked(old, new.items)
    items = _updated(old.items, new.items, "item_id")
    assert items is not None
    relisted = pl.col("item_id").is_in(new.items["item_id"].implode())
    variants = None if old.variants is None else old.variants.filter(~relisted)
    # Most of the range, with its stock, is the whole range: what it leaves out has been deleted.
    if {"stock", "available"} & set(new.items.columns) and 2 * old.items.filter(
        relisted
    ).height > old.items.height:
        items = with_blanks(items, pl.Boolean, "available")
        items = items.with_columns(available=pl.when(relisted).then("available").otherwise(False))
        variants = None if variants is None else variants.with_columns(available=False)
    return items, stacked(variants, new.variants)


def _restocked(old: Tables, changes: pl.DataFrame) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
    """A list of stock or prices, whose ids may be products' or variants'."""
    assert old.items is not None
    items, variants = old.items, old.variants
    values = [name for name in ("price", "stock", "available") if name in changes.columns]
    for column in ("variant_id", "sku"):
        if variants is None or column not in variants.columns or not values:
            continue
        is_variant = pl.col("item_id").is_in(variants[column].implode())
        is_variant &= ~pl.col("item_id").is_in(items["item_id"].implode())
        theirs = changes.filter(is_variant).select(pl.col("item_id").alias(column), *values)
        if "stock" in values and "available" not in values:
            theirs = theirs.with_columns(available=pl.col("stock") > 0)
        changes = changes.filter(~is_variant)
        variants = variants.update(theirs, on=column)
        touched = variants.join(theirs, on=column, how="semi").select("item_id")
        totals = summed_up(variants.join(touched, on="item_id", how="semi"))
        items = with_blanks(with_blanks(items, pl.Float64, "price", "stock"), pl.Boolean, "available")
        items = items.update(totals, on="item_id")
    return _updated(items, changes, "item_id"), variants
