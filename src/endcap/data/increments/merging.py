"""Everybody's histories, with those of an increment's people in place of their earlier ones."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices
from endcap.data.attributes import Attributes
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE, RETURN
from endcap.data.histories import Histories
from endcap.data.identities import Names
from endcap.data.ids import IdMap
from endcap.data.long_arrays import spans_of
from endcap.data.long_histories import people_in_blocks
from endcap.data.merge import updated_rows
from endcap.data.numbering import positions_in
from endcap.data.people import PeopleIndex
from endcap.data.ragged import Weighted
from endcap.data.sums import lengthened
from endcap.data.tables import with_blanks
from endcap.data.variants_bought import freshness_of, nothing_bought, variants_bought
from endcap.kernels.merging import interleave, renumber_in_order
from endcap.store.files import Writer

_LEAST_WEIGHT = 1e-4  # less is what rounding leaves of a purchase that was taken back


class Recounted(NamedTuple):
    """An increment's people, as they are now."""

    partition: Dataset
    people: PeopleIndex
    events: pl.DataFrame  # a row beside each of the partition's; one that was stored has its earlier `entry`
    touched: Indices  # their earlier rows
    removed: pl.DataFrame  # the lines that no longer count, each with its `entry`


class _Renumbering:
    """Gives numbers below a count new ones in order of first sight, a piece at a time."""

    def __init__(self, count: int) -> None:
        self._new, self._earlier, self._used = np.full(count, -1, np.int32), np.empty(count, np.int32), 0

    def __call__(self, numbers: Indices) -> Indices:
        self._used = renumber_in_order(numbers, self._new, self._earlier, self._used)
        return numbers

    @property
    def earlier(self) -> Indices:
        """What each new number was."""
        return self._earlier[: self._used]


def merged_dataset(
    data: Dataset,
    earlier_end: float,
    recounted: Recounted,
    listed: pl.DataFrame | None,
    unnamed: Names,
    files: Writer,
) -> Dataset:
    """Return `data`, which has the earlier histories, with the new ones. Customers and visitors keep their order.

    `listed` is a new customer list. The `unnamed` ids and aliases go, and leave their rows empty.
    The long arrays are drafted in `files`, so that they are never in memory and are written only once.
    """
    old, new, people = data.histories, recounted.partition.histories, recounted.people
    users, user_rows = _with_customers(data.users, people.users, listed)
    visitor_rows, visitor_ids = _appended(data.visitors.ids, people.visitors.ids)
    users, visitors = _without(users, unnamed.users), _without(IdMap(visitor_ids), unnamed.visitors)
    customers, named = len(users), len(users) + len(visitors)
    earlier_named = len(data.users) + len(data.visitors)
    guests = np.arange(len(old) - earlier_named, dtype=np.int32)
    new_guests = np.arange(people.total - len(user_rows) - len(visitor_rows), dtype=np.int32)
    places = np.concatenate(
        [np.arange(len(data.users)), customers + np.arange(len(data.visitors)), named + guests]
    )
    new_places = np.concatenate([user_rows, customers + visitor_rows, named + len(guests) + new_guests])

    # Each row is taken from one of the two, or is empty.
    starts, lengths = (np.zeros(named + len(guests) + len(new_guests), np.int64) for _ in range(2))
    starts[places], lengths[places] = old.offsets[:-1], old.lengths
    lengths[places[recounted.touched]] = 0
    starts[new_places], lengths[new_places] = len(old.items) + new.offsets[:-1], new.lengths
    offsets = np.append(0, lengths.cumsum())

    def pieces(first: Array, second: Array) -> Iterator[Array]:
        second = second.astype(first.dtype)
        for start, stop in people_in_blocks(offsets):
            ends = offsets[start : stop + 1] - offsets[start]
            interleave(starts[start:stop], ends, first, second, values := np.empty(ends[-1], first.dtype))
            yield values

    def joined(first: Array, second: Array) -> Array:
        return files.draft(pieces(first, second), (int(offsets[-1]),), first.dtype)

    earlier_baskets = len(data.orders) or int(old.baskets.max(initial=-1)) + 1
    new = replace(new, baskets=new.baskets + np.int32(earlier_baskets))
    count = int(new.baskets.max(initial=earlier_baskets - 1)) + 1
    numbering = _Renumbering(count)
    baskets = files.draft(
        map(numbering, pieces(old.baskets, new.baskets)), (int(offsets[-1]),), old.baskets.dtype
    )
    columns = [field.name for field in fields(Histories)[1:] if field.name != "baskets"]
    histories = Histories(
        offsets, baskets=baskets, **{name: joined(getattr(old, name), getattr(new, name)) for name in columns}
    )
    contexts = []
    for column in data.contexts:
        labels, codes, new_codes = _coded(column, recounted.events)
        parts = [labels.clear(), *map(labels.gather, pieces(codes, new_codes))]
        contexts.append(pl.concat(parts, rechunk=True).alias(column.name))
    return replace(
        data,
        users=users,
        visitors=visitors,
        histories=histories,
        paid=joined(data.paid, recounted.partition.paid),
        contexts=pl.DataFrame(contexts),
        user_attributes=_attributes(data.user_attributes, users, listed),
        orders=_orders(data.orders, new.baskets, recounted.events, earlier_baskets, numbering.earlier, files),
        variants_bought=_variants(data, earlier_end, recounted, places, new_places, len(histories)),
        origin=None,
    )


def _appended(earlier: pl.Series, names: pl.Series) -> tuple[Indices, pl.Series]:
    """Return the row of each name, and the earlier ids followed by the new ones."""
    rows = positions_in(earlier, names)
    is_new = rows < 0
    rows[is_new] = len(earlier) + np.arange(np.count_nonzero(is_new))
    return rows, pl.concat([earlier, names.filter(is_new).alias(earlier.name)])


def _without(ids: IdMap, names: frozenset[str]) -> IdMap:
    if not names:
        return ids
    kept = ids.ids.set(ids.ids.is_in(list(names)), None)
    return IdMap(kept, {alias: row for alias, row in ids.aliases.items() if alias not in names})


def _with_customers(earlier: IdMap, touched: IdMap, listed: pl.DataFrame | None) -> tuple[IdMap, Indices]:
    rows, ids = _appended(earlier.ids, touched.ids)
    aliases = {alias: int(rows[at]) for alias, at in touched.aliases.items()}
    # A guest's address may have turned out to be an alias of an account, which then has their events.
    moved = {row: owner for alias, owner in aliases.items() if (row := earlier.find(alias)) >= 0}
    ids = ids.scatter(sorted(moved), None) if moved else ids
    aliases |= {alias: moved.get(row, row) for alias, row in earlier.aliases.items()}
    if listed is not None:
        names = listed["user_id"].drop_nulls().unique(maintain_order=True)
        _, ids = _appended(ids, names.filter(~names.is_in(list(aliases))))
    return IdMap(ids, aliases), rows


def _attributes(earlier: Attributes, users: IdMap, listed: pl.DataFrame | None) -> Attributes:
    frame = earlier.frame
    frame = pl.concat([frame, frame.clear(len(users) - frame.height)]).with_columns(user_id=users.ids)
    if listed is None:
        return Attributes(frame)
    rows = positions_in(users.ids, listed["user_id"])
    for at in np.flatnonzero(rows < 0).tolist():
        rows[at] = users.aliases.get(listed["user_id"][at], -1)
    listed = listed.filter(rows >= 0).with_columns(user_id=users.ids.gather(rows[rows >= 0]))
    updated = updated_rows(
        frame.drop_nulls("user_id"), listed.unique("user_id", maintain_order=True), "user_id"
    )
    assert updated is not None
    return Attributes(frame.select("user_id").join(updated, on="user_id", how="left", maintain_order="left"))


def _coded(column: pl.Series, events: pl.DataFrame) -> tuple[pl.Series, Array, Array]:
    """Return a context's labels, of which the last is blank, and the codes of its earlier and its recounted values."""
    given = with_blanks(events, pl.String, column.name)[column.name].cast(pl.String)
    values = column.gather(events["entry"]).cast(pl.String).fill_null(given)
    known = column.dtype.categories if isinstance(column.dtype, pl.Enum) else column.unique().drop_nulls()
    names = pl.concat([known.alias(""), values.drop_nulls().alias("")]).unique(maintain_order=True)
    kind = pl.Enum(names)
    width = pl.UInt8 if len(names) < 2**8 else pl.UInt32
    earlier = column if isinstance(column.dtype, pl.Enum) else column.cast(kind)
    codes, new_codes = (
        each.to_physical().cast(width).fill_null(len(names)).to_numpy(writable=True)
        for each in (earlier, values.cast(kind))
    )
    labels = names.extend_constant(None, 1)
    return labels.cast(kind) if isinstance(column.dtype, pl.Enum) else labels, codes, new_codes


def _orders(
    earlier: Array,
    new_baskets: Indices,
    events: pl.DataFrame,
    first_new: int,
    baskets: Indices,
    files: Writer,
) -> Array:
    """Return `Dataset.orders`, for the `baskets` that remain."""
    if not len(earlier) and (events["order"] == 0).all():
        return earlier
    added = np.zeros((int(new_baskets.max(initial=first_new)) - first_new + 1, 2), np.uint64)
    added[new_baskets - first_new] = events.select("order", "ref").to_numpy()
    # As one number of 16 bytes, which numpy gathers several times faster than a row of two.
    pairs = lengthened(earlier, max(first_new, 1)).view(np.complex128).ravel()

    def piece(span: slice) -> Array:
        own = baskets[span]
        found, is_new = pairs.take(own, mode="clip").view(np.uint64).reshape(-1, 2), own >= first_new
        found[is_new] = added[own[is_new] - first_new]
        return found

    return files.draft(map(piece, spans_of(len(baskets))), (len(baskets), 2), np.dtype(np.uint64))


def _variants(
    data: Dataset, earlier_end: float, recounted: Recounted, places: Array, new_places: Array, people: int
) -> Weighted:
    """Return `Dataset.variants_bought`: with the new purchases, and less what went back or no longer counts."""
    from scipy.sparse import coo_array

    catalogue, earlier = data.own_catalogue, data.variants_bought
    if catalogue.at().variants is None:
        return nothing_bought()
    events = recounted.events.with_columns(place=new_places[recounted.partition.histories.rows])
    heirs = events.drop_nulls("person").unique("person")
    places = places.copy()
    places[heirs["person"].to_numpy()] = heirs["place"].to_numpy()
    removed = recounted.removed
    removed = removed.with_columns(
        place=places[np.searchsorted(data.histories.offsets, removed["entry"].to_numpy(), "right") - 1]
    )
    added = events.filter(pl.col("entry").is_null())
    terms = [(places[earlier.rows], earlier.items, earlier.weights * freshness_of(data.end - earlier_end))]
    for lines, kind, sign in (
        (added, PURCHASE, 1),
        (added, RETURN, -1),
        (removed, PURCHASE, -1),
        (removed, RETURN, 1),
    ):
        lines = lines.filter(kind=kind)
        bought = variants_bought(lines, np.arange(lines.height), _each_alone(lines), catalogue, data.end)
        terms.append((lines["place"].to_numpy()[bought.rows], bought.items, sign * bought.weights))
    rows, variants, weights = map(np.concatenate, zip(*terms, strict=True))
    table = Weighted.from_scipy(
        coo_array((weights, (rows, variants)), (people, catalogue.records.variants.size)).tocsr()
    )
    return table.where(table.weights > _LEAST_WEIGHT)


def _each_alone(lines: pl.DataFrame) -> Histories:
    """Each line as a purchase of one, in a row of its own."""
    ones, offsets = np.ones(lines.height, np.float32), np.arange(lines.height + 1)
    kinds = np.full(lines.height, PURCHASE, np.uint8)
    return Histories(
        offsets,
        lines["item"].to_numpy(),
        lines["time"].to_numpy(),
        kinds,
        ones,
        offsets[1:].astype(np.int32),
        ones,
    )
