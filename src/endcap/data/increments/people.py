"""The people whom additions touch, and their stored events as a table again, to be laid out with the new ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices
from endcap.data.dataset import Dataset
from endcap.data.events import DISMISS, RETURN
from endcap.data.increments.additions import Additions, RecountNeeded
from endcap.data.tables import with_blanks
from endcap.kernels.rows import row_positions

_MATCHED_BY = ["item", "time", "kind", "order"]


class Named(NamedTuple):
    additions: Additions  # with each known customer under their own id, and no alias that is known already
    rows: dict[str, int]  # of those customers, by that id


def under_own_ids(before: Dataset, additions: Additions) -> Named:
    added = additions.added
    events = _with_buyers(before, with_blanks(added.events, pl.String, "user_id", "visitor_id"))
    frames = [events, with_blanks(additions.removed, pl.String, "user_id"), additions.handovers]
    frames += [frame for frame in (added.identities, added.sign_ins) if frame is not None]
    names = pl.concat(
        frame[column].cast(pl.String).alias("")
        for frame in frames
        for column in ("user_id", "alias")
        if column in frame.columns
    )
    names = names.drop_nulls().unique()
    found = zip(names, before.users.encode(names).tolist(), strict=True)
    known = [(name, before.users[row], row) for name, row in found if row >= 0]
    aliases = {name: own for name, own, _ in known if name != own}

    def renamed(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(pl.col("user_id").cast(pl.String).replace(aliases))

    pairs, sign_ins = added.identities, added.sign_ins
    added = replace(
        added,
        events=renamed(events),
        identities=None if pairs is None else renamed(pairs).filter(~pl.col("alias").is_in(list(aliases))),
        sign_ins=None if sign_ins is None else renamed(sign_ins),
    )
    return Named(
        Additions(added, renamed(frames[1]), renamed(additions.handovers)),
        {own: row for _, own, row in known},
    )


def _with_buyers(before: Dataset, events: pl.DataFrame) -> pl.DataFrame:
    """A refund that names only its order belongs to whoever placed that."""
    keys = [name for name in ("order_id", "order_ref") if name in events.columns]
    if not keys:
        return events
    is_unclaimed = (pl.col("kind") == RETURN) & pl.col("user_id").is_null() & pl.col("visitor_id").is_null()
    order = pl.when(is_unclaimed).then(pl.coalesce(keys).cast(pl.String))
    buyers = before.buyers(events.select(order.drop_nulls().unique()).to_series().to_list())
    if not buyers:
        return events
    return events.with_columns(
        pl.col(name).fill_null(
            order.replace_strict(
                {number: ids[at] for number, ids in buyers.items()}, default=None, return_dtype=pl.String
            )
        )
        for at, name in enumerate(("user_id", "visitor_id"))
    )


def touched_people(before: Dataset, named: Named) -> Indices:
    """Return the rows of everybody whom the additions name, or who may have an event that they remove."""
    added, removed, handovers = named.additions.added, named.additions.removed, named.additions.handovers
    frames = [frame for frame in (added.events, added.sign_ins, handovers) if frame is not None]
    browsers = pl.concat(frame["visitor_id"].cast(pl.String) for frame in frames).drop_nulls().unique()
    visitors = np.array(before.visitors.known(browsers), np.int64) + len(before.users)
    unnamed = _people_with(before, removed.filter(pl.col("user_id").is_null()))
    return np.unique(np.concatenate([np.fromiter(named.rows.values(), np.int64), visitors, unnamed])).astype(
        np.int32
    )


def _people_with(before: Dataset, lines: pl.DataFrame) -> Array:
    """Those with an event at the time and of the product of one of the lines. This reads every event's time."""
    if lines.is_empty():
        return np.empty(0, np.int64)
    events, times = before.histories, lines["time"].to_numpy()
    near = np.flatnonzero((events.times >= times.min()) & (events.times <= times.max()))
    stored = pl.DataFrame({"at": near, "time": events.times[near], "item": events.items[near]})
    found = stored.join(lines, on=["time", "item"], how="semi")["at"].to_numpy()
    return np.searchsorted(events.offsets, found, "right") - 1


def stored_events(before: Dataset, people: Indices, handovers: pl.DataFrame) -> pl.DataFrame:
    """Return these people's events, with the columns that the additions have and each one's earlier `person`."""
    offsets, entries = row_positions(before.histories.offsets, people)
    events = before.histories.pick(offsets, entries)
    customers, visitors = len(before.users), len(before.visitors)
    owners = pl.DataFrame(
        {
            "person": people,
            "user_id": [before.users[row] if row < customers else None for row in people.tolist()],
            "visitor_id": [
                before.visitors[row] if 0 <= row < visitors else None for row in (people - customers).tolist()
            ],
        },
        {"person": pl.Int32, "user_id": pl.String, "visitor_id": pl.String},
    )
    heirs = handovers.unique("visitor_id", keep="first").rename({"user_id": "heir"})
    owners = owners.join(heirs, on="visitor_id", how="left", maintain_order="left").select(
        "person",
        pl.coalesce("user_id", "heir"),
        pl.when(pl.col("heir").is_null()).then("visitor_id"),
        guest=pl.when(pl.col("person") >= customers + visitors).then(pl.format("guest {}", "person")),
    )
    orders = before.orders[events.baskets] if len(before.orders) else np.zeros((len(entries), 2), np.uint64)
    columns = {
        "item": events.items,
        "time": events.times,
        "kind": events.kinds,
        "order": orders[:, 0].copy(),
        "ref": orders[:, 1].copy(),
        "basket": events.baskets,
        "price": before.paid[entries],
        **dict.fromkeys(("quantity", "rating", "dwell"), events.values),
    }
    return owners[events.rows].hstack(pl.DataFrame(columns)).with_columns(entry=entries)


def without_removed(
    stored: pl.DataFrame, removed: pl.DataFrame, rows: dict[str, int]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the stored events that stay, and the removed ones, each with the `entry` that it was."""
    if removed.is_empty():
        return stored, removed.with_columns(entry=pl.lit(0, pl.Int64))
    person = pl.col("user_id").replace_strict(rows, default=-1, return_dtype=pl.Int32)
    learned_from = stored.filter(pl.col("kind") != DISMISS)["person"].unique().implode()
    # The rest are of people who have opted out.
    named = (
        removed.drop_nulls("user_id").with_columns(person=person).filter(pl.col("person").is_in(learned_from))
    )
    found = []
    for lines, keys in (
        (named, ["person", *_MATCHED_BY]),
        (removed.filter(pl.col("user_id").is_null()), _MATCHED_BY),
    ):
        nth = pl.int_range(pl.len()).over(keys).alias("nth")
        entries = stored.join(lines, on=keys, how="semi").select(*keys, "entry", nth)
        matched = lines.with_columns(nth).join(entries, on=[*keys, "nth"])
        if matched.height < lines.height:
            raise RecountNeeded(
                "an event that no longer counts cannot be found among those that were counted"
            )
        stored = stored.join(matched, on="entry", how="anti", maintain_order="left")
        found.append(matched.drop("person", "nth", strict=False))
    return stored, pl.concat(found)
