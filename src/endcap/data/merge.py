"""What two exports say of products and customers, joined. `history.overlap` joins their events."""

import polars as pl

from endcap.data.long_tables import with_columns
from endcap.data.tables import PERSON_COLUMNS, Tables, stacked


def merge_other_tables(old: Tables, new: Tables) -> Tables:
    """Return all but the events of two exports. Where both speak, `new` wins."""
    return Tables(
        users=updated_rows(old.users, new.users, "user_id"),
        products=(*old.products, *new.products),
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


def updated_rows(old: pl.DataFrame | None, new: pl.DataFrame | None, key: str) -> pl.DataFrame | None:
    """Rows of both, in their first order. Columns that `new` lacks keep their older values."""
    if old is None or new is None:
        return new if old is None else old
    kept = old.select(key, pl.exclude(new.columns))
    fresh = new.join(kept, on=key, how="left", maintain_order="left")
    for name in set(old.columns) & set(new.columns):  # a list in one export and text in the other
        if old[name].dtype.is_nested() != new[name].dtype.is_nested():
            old = old.drop(name)
    rows = pl.concat([old.join(new, on=key, how="anti"), fresh], how="diagonal_relaxed")
    order = pl.concat([old[key], new[key]]).unique(maintain_order=True).to_frame()
    return order.join(rows, on=key, how="left", maintain_order="left")
