"""Which rows of a large export's files can repeat or cancel those of another file. It is seldom many.

The rules pair dated records only by their order, by their event id, or by all that is said of them. One pass over
each file finds the keys that several have, and spares comparing each file's rows with those of all the others.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.compute import scratch_columns
from endcap.data.long_arrays import PIECE_ROWS, spans_of
from endcap.data.tables import Tables
from endcap.history.superseding import comparable
from endcap.store.imports import event_records, void_records

_MOST_SHARED = 2_000_000  # with more, the files mostly repeat each other

# A return may get its buyer from another file, so that is no part of its key.
_PERSON = pl.when(pl.col("event") != "return").then(pl.coalesce("user_id", "visitor_id", "session_id"))
_KEYS = [
    *(pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()) for name in ("order_id", "event_id")),
    pl.when(pl.col("timestamp").is_not_null()).then(pl.struct("timestamp", "item_id", _PERSON).hash()),
]


def shared_keys(parts: Sequence[Tables]) -> pl.Series | None:
    """Return the keys that several parts have, or None if those do not tell which rows can meet."""
    for part in parts:
        events = part.events
        is_undated = events.height and ("timestamp" not in events.columns or events["timestamp"].has_nulls())
        if is_undated or any(
            "order_ref" in each.columns for each in (events, part.voided) if each is not None
        ):
            return None
    (keys,) = scratch_columns([piece] for part in parts for piece in _distinct_keys(part))
    keys.sort()
    shared, count = [keys[:0]], 0
    for span in spans_of(max(len(keys) - 1, 0)):
        shared.append(keys[span][keys[span] == keys[1:][span]])
        if (count := count + len(shared[-1])) > _MOST_SHARED:
            return None
    return pl.Series(np.concatenate(shared))


def with_any_of(records: pl.LazyFrame, keys: pl.Series) -> pl.DataFrame:
    """Return the records that have one of the `shared_keys`."""
    return comparable(records).filter(pl.any_horizontal(key.is_in(keys.implode()) for key in _KEYS)).collect()


def _distinct_keys(part: Tables) -> Iterator[Array]:
    def pieces() -> Iterator[list[Array]]:
        yield [np.empty(0, np.uint64)]
        voids = [] if part.voided is None else [void_records(part.voided.lazy(), 0)]
        for records in (event_records(part.events.lazy(), 0), *voids):
            columns = comparable(records).select(key.alias(str(at)) for at, key in enumerate(_KEYS))
            for batch in columns.collect_batches(chunk_size=PIECE_ROWS):
                yield from ([column.drop_nulls().to_numpy()] for column in batch)

    (keys,) = scratch_columns(pieces())
    keys.sort()
    yield keys[:1]
    for span in spans_of(max(len(keys) - 1, 0)):
        yield keys[1:][span][keys[span] != keys[1:][span]]
