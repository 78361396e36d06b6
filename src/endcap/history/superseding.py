"""The one place that decides which records count: an order is replaced or cancelled by a later record.

A record is an event, a line of an order, or news that an order is void. It comes from an export, a webhook or
the API, and is as of some time. Each rule below pairs a record with one that beats it, so a record that has
lost never comes back, and the order in which they arrive does not matter.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from endcap.data.events import DAY
from endcap.store.partitions import PARTITION_ROWS
from endcap.store.records import CANCEL, EXPORT, ORDER_KINDS, VOID, WEBHOOK
from endcap.times import epoch_seconds

RECORD_COLUMNS = pl.Schema(
    {
        "row": pl.Int64(),
        "origin": pl.String(),
        "as_of": pl.Float64(),
        "arrived": pl.Float64(),  # the same for every record of one import or one message
        "partial": pl.Boolean(),  # an export that may hold only some of this order's lines
        "same_as": pl.Int64(),  # the row that an undated one repeats
        "timestamp": pl.Datetime("us", "UTC"),
        **dict.fromkeys(("event", "event_id", "order_id", "order_ref"), pl.String()),
        **dict.fromkeys(("item_id", "sku", "title", "user_id", "visitor_id", "session_id"), pl.String()),
        **dict.fromkeys(("quantity", "price", "rating"), pl.Float64()),
    }
)

# How a record was superseded.
REPEATED, EDITED, REMOVED, CANCELLED = "repeated", "edited", "removed", "cancelled"
SUPERSEDED_COLUMNS = pl.Schema(
    {"row": pl.Int64(), "by": pl.Int64(), "how": pl.Enum([REPEATED, EDITED, REMOVED, CANCELLED])}
)

_SAME_ORDER = 30 * DAY  # an event sent with no timestamp is dated when it arrives, which may be much later
_TIME_ZONES = 14 * 3600  # the furthest that a clock is from UTC
_ZONE_STEP, _MINUTE = 900, 60
_REUSED_AFTER = 20 * 3600  # a till may start its numbers again each morning
_SENT_TOGETHER = 300  # a shop's own call may follow the platform's webhook by this much
_LONGEST_CHAIN = 1000  # of imports that each repeat the one before

_IS_NEWS = pl.col("event").is_in([CANCEL, VOID])
_IS_PURCHASE = pl.col("event") == "purchase"
_HAS_NO_ORDER = pl.col("order_id").is_null() & pl.col("order_ref").is_null()
_APART = (pl.col("time") - pl.col("time_by")).abs()
_BOTH_EXPORTS = pl.col("origin").eq_missing(EXPORT) & pl.col("origin_by").eq_missing(EXPORT)


@dataclass(frozen=True)
class Aliases:
    """Other ids of products and of customers, each with the id that it stands for."""

    products: Mapping[str, str] = field(default_factory=dict)
    customers: Mapping[str, str] = field(default_factory=dict)


def nothing_superseded() -> pl.DataFrame:
    return pl.DataFrame(schema=SUPERSEDED_COLUMNS)


def comparable(records: pl.LazyFrame) -> pl.LazyFrame:
    """Return the records with exactly the columns that the rules read."""
    present = records.collect_schema()
    return records.select(
        (pl.col(name) if name in present else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in RECORD_COLUMNS.items()
    )


def superseded(records: pl.DataFrame, aliases: Aliases) -> pl.DataFrame:
    """Return the `row` of each record that does not count, the one that beat it (`by`), and `how`."""
    rows = _prepared(records, aliases)
    ordered = rows.filter(pl.col("order").is_not_null(), pl.col("event").is_in(ORDER_KINDS))
    repeats = _joined([*_same_events(rows), *_same_lines(ordered)])
    unrepeated = rows.join(repeats, on="row", how="anti")
    return _joined([repeats, _older_versions(ordered), *_cancelled(ordered), _unnumbered(rows, unrepeated)])


def superseded_with(
    new: pl.LazyFrame, earlier: Sequence[pl.LazyFrame], aliases: Aliases, is_one_export: bool
) -> pl.DataFrame:
    """Return what `superseded` finds once `new` records join `earlier` ones, reading only those that can meet."""
    if is_one_export and not earlier:
        return nothing_superseded()
    new = comparable(new)
    old = pl.concat([new.clear(), *map(comparable, earlier)])
    found = []
    for start in range(0, new.select(pl.len()).collect().item(), PARTITION_ROWS):
        ways = _ways_to_meet(new.slice(start, PARTITION_ROWS).collect(), old, aliases)
        # A scan for each, since Parquet's statistics skip the old rows for the one and not for their union.
        theirs = pl.concat(old.filter(way) for way in ways).collect().unique("row", maintain_order=True)
        if theirs.height or not is_one_export:
            ours = new.filter(pl.any_horizontal(ways)).collect()
            found.append(superseded(pl.concat([theirs, ours]), aliases))
    return _joined(found)


def with_last_winners(found: pl.DataFrame, among: pl.DataFrame) -> pl.DataFrame:
    """Where the record that beat another is itself `among` the superseded, name the one that beat it in turn."""
    onward = among.select(by="row", later="by")
    for _ in range(_LONGEST_CHAIN):
        found = found.join(onward, on="by", how="left", maintain_order="left")
        is_done = not found["later"].count()
        found = found.with_columns(by=pl.coalesce("later", "by")).drop("later")
        if is_done:
            break
    return found


def _ways_to_meet(new: pl.DataFrame, old: pl.LazyFrame, aliases: Aliases) -> list[pl.Expr]:
    """Return conditions, of which one holds for every record that some rule could pair with one of `new`."""

    def among(column: str, *values: pl.Series) -> pl.Expr:
        return pl.col(column).is_in(pl.concat(values).drop_nulls().unique().implode())

    def of_orders(lines: pl.DataFrame) -> pl.Expr:
        numbers = lines["order_id"], lines["order_ref"]
        return among("order_id", *numbers) | among("order_ref", *numbers)

    moment, events, news = pl.col("timestamp"), new.filter(~_IS_NEWS), new.filter(_IS_NEWS)
    if (refs := news.filter(pl.col("order_id").is_null())["order_ref"]).len():
        news = pl.concat([news, old.filter(among("order_ref", refs)).collect()])
    alike = [
        of_orders(events),
        among("event_id", events["event_id"]),
        among("same_as", events["same_as"])
        | among("row", events["same_as"], events.drop_nulls("same_as")["row"]),
    ]
    is_recent = pl.lit(True)
    if events.height and not events["timestamp"].has_nulls():
        is_recent = (moment >= events["timestamp"].dt.offset_by("-31d").min()) | moment.is_null() | _IS_NEWS
    is_export = events["origin"].eq_missing(EXPORT).any()
    comparable_times = pl.lit(True) if is_export else pl.col("origin").eq_missing(EXPORT)
    times = old.filter(is_recent, comparable_times, among("timestamp", events["timestamp"]))
    if not aliases.customers:  # in a busy shop every second is shared, but seldom by one person
        whose = pl.struct(moment, person=pl.coalesce("user_id", "visitor_id", "session_id")).hash()
        times = times.filter(whose.is_in(events.select(whose).to_series().implode()))
    times = times.filter(_HAS_NO_ORDER | among("timestamp", events.filter(_HAS_NO_ORDER)["timestamp"]))
    alike.append(among("timestamp", times.select("timestamp").collect().to_series()))
    is_unnumbered = _IS_PURCHASE & _HAS_NO_ORDER & pl.col("origin").is_null()
    unnumbered = pl.concat([old.filter(is_recent), new.lazy()]).filter(is_unnumbered)
    first, count = unnumbered.select(moment.min(), pl.len()).collect().row(0)
    if count:
        alike.append(_IS_PURCHASE & ((moment >= pl.lit(first) - pl.duration(days=2)) | moment.is_null()))
    at_any_time = (news if is_export else pl.concat([news, events])).filter(~_HAS_NO_ORDER)
    return [is_recent & pl.any_horizontal(alike), *([of_orders(at_any_time)] if at_any_time.height else [])]


def _prepared(records: pl.DataFrame, aliases: Aliases) -> pl.DataFrame:
    """Add what the rules compare: one id for each order, product and person, and each record's `rank` in time."""
    refs = records.select("order_ref", "order_id").drop_nulls().unique("order_ref")
    is_api = pl.col("origin").is_null()
    # A shop's own code may name an order by the platform's other id.
    other_id = pl.coalesce("order_ref", pl.when(is_api).then("order_id"))
    by_other_id = other_id.replace_strict(
        refs["order_ref"], refs["order_id"], default=None, return_dtype=pl.String
    )
    is_dated = pl.col("timestamp").is_not_null() | _IS_NEWS  # an export with no dates yields to any with them
    rows = records.with_columns(
        order=pl.coalesce(pl.when(~is_api).then("order_id"), by_other_id, "order_id", "order_ref"),
        product=_standing_for("item_id", records, aliases.products),
        person=pl.coalesce(_standing_for("user_id", records, aliases.customers), "visitor_id", "session_id"),
        time=pl.when(~_IS_NEWS).then(epoch_seconds(pl.col("timestamp"))),
        rank=pl.struct(is_dated, "as_of", "arrived").rank("dense").cast(pl.Int64),
    )
    exported_at = pl.when(pl.col("origin") == EXPORT, _IS_PURCHASE).then("time")
    return rows.with_columns(
        # The API sends an order a line at a time, so all of its records are taken as one batch.
        batch=pl.when(is_api).then(0).otherwise("rank"),
        is_reused=((exported_at.max() - exported_at.min()).over("order") >= _REUSED_AFTER).fill_null(False),
    ).sort("row")


def _standing_for(column: str, records: pl.DataFrame, aliases: Mapping[str, str]) -> pl.Expr:
    found = {name: aliases[name] for name in records[column].unique() if name in aliases} if aliases else {}
    return pl.col(column).replace(found)


def _same_events(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """One event, given twice: by its id, by its place in an undated file, or by all that is said of it."""
    named = rows.drop_nulls("event_id")
    yield _as_repeats(_pairs(named, named, ["event_id", "event", "product"]))
    placed = rows.with_columns(pl.coalesce("same_as", "row")).filter(pl.col("same_as").is_duplicated())
    yield _as_repeats(_pairs(placed, placed, ["same_as"]))
    said = ["event", "product", "time", "person"]
    dated = rows.drop_nulls(said).filter(pl.col("order").is_null().any().over("time"))
    dated = dated.with_columns(nth=pl.int_range(pl.len()).over(*said, "batch"))
    yield _as_repeats(
        _pairs(dated, dated, [*said, "nth"]).filter(
            pl.col("origin").eq_missing(EXPORT) | pl.col("origin_by").eq_missing(EXPORT),
            *(pl.col(name).is_null() | pl.col(f"{name}_by").is_null() for name in ("order", "event_id")),
        )
    )


def _same_lines(ordered: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """One line of an order, given twice. Two sources may call its product by different ids."""
    day = pl.when(pl.col("origin") == EXPORT).then(pl.col("time") // DAY)
    # Money may be refunded again later, so a return that follows an exported one by days is another.
    is_later_refund = (pl.col("event") == "return") & pl.col("origin").eq_missing(EXPORT) & (_APART >= DAY)
    for name in ("product", "sku", "title"):
        lines = ordered.filter(~_IS_NEWS).drop_nulls(name)
        lines = lines.with_columns(nth=pl.int_range(pl.len()).over("order", "event", name, "batch", day))
        pairs = _pairs_of_one_order(lines, lines, ["event", name, "nth"])
        yield _as_repeats(
            pairs.filter(pl.col("batch") != pl.col("batch_by"), ~is_later_refund.fill_null(False))
        )


def _older_versions(ordered: pl.DataFrame) -> pl.DataFrame:
    """An export or a webhook gives an order whole, so what it leaves out has been removed."""
    parts = ordered.filter(_IS_PURCHASE | (pl.col("event") == VOID))
    versions = parts.filter(pl.col("origin").is_not_null(), pl.col("partial").ne_missing(True))
    pairs = _pairs_of_one_order(parts, versions.unique(["order", "time", "rank"], keep="first"), [])
    # Two tills may give one number on one day. One order has one time, but for a time zone or a bare date.
    is_bare = (pl.col("time") % DAY == 0) | (pl.col("time_by") % DAY == 0)
    in_other_zone = ((_APART + _MINUTE) % _ZONE_STEP < 2 * _MINUTE) | is_bare
    at_one_time = (_APART < _MINUTE) | (in_other_zone & ~pl.col("is_reused"))
    return _found(pairs.filter(~_BOTH_EXPORTS | at_one_time.fill_null(True)), pl.lit(REMOVED))


def _cancelled(ordered: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A cancellation holds against any export. Only the platform's own later message reopens an order."""
    cancellations = ordered.filter(event=CANCEL)
    versions = ordered.filter(_IS_PURCHASE, origin=WEBHOOK).unique(["order", "rank"], keep="first")
    # A platform's times are to the second, so within one a message may be a late retry.
    reopened = cancellations.join(versions, on="order", suffix="_by").filter(
        pl.col("as_of_by").floor() > pl.col("as_of").floor()
    )
    yield _found(reopened, pl.lit(REMOVED))
    standing = cancellations.join(reopened, on="row", how="anti")
    pairs = ordered.filter(~_IS_NEWS).join(standing, on="order", suffix="_by")
    placed_by_then = pl.when(_IS_PURCHASE, pl.col("time") <= pl.col("as_of_by") + _TIME_ZONES).then("time")
    is_last_of_its_number = (pl.col("time") - placed_by_then.max().over("row_by")).abs() < _REUSED_AFTER
    is_cancelled = pl.col("product_by").is_null() | (pl.col("product") == pl.col("product_by"))
    yield _found(pairs.filter(is_cancelled, ~pl.col("is_reused") | is_last_of_its_number), pl.lit(CANCELLED))


def _unnumbered(rows: pl.DataFrame, unrepeated: pl.DataFrame) -> pl.DataFrame:
    """A purchase that was sent with no order id is the same person's nearest line of that product, if any."""
    sent = rows.filter(_IS_PURCHASE, pl.col("origin").is_null(), pl.col("order").is_null()).drop_nulls(
        "person"
    )
    if sent.is_empty():
        return nothing_superseded()
    lines = unrepeated.filter(_IS_PURCHASE, pl.col("origin").is_not_null())
    noon_if_bare = pl.col("time_by") + pl.when(pl.col("time_by") % DAY == 0).then(DAY / 2).otherwise(0)
    pairs = (
        sent.join(lines, on=["person", "product"], suffix="_by")
        .with_columns(gap=(pl.col("time") - noon_if_bare).abs().fill_null(_TIME_ZONES))
        .filter(pl.col("gap") <= _TIME_ZONES)
        .filter((pl.col("time") <= pl.col("as_of_by") + _SENT_TOGETHER) | (_APART < _MINUTE))
        .sort("gap", "row", "row_by")
    )
    taken: set[int] = set()
    is_match = []
    for row, by in pairs.select("row", "row_by").iter_rows():
        is_match.append(row not in taken and by not in taken)
        if is_match[-1]:
            taken.update((row, by))
    return _as_repeats(pairs.filter(pl.Series(is_match, dtype=pl.Boolean)))


def _pairs(older: pl.DataFrame, newer: pl.DataFrame, on: list[str]) -> pl.DataFrame:
    """Join each record to the newer ones that agree `on` some columns. Theirs end in `_by`."""
    pairs = older.lazy().join(newer.lazy(), on=on, suffix="_by", nulls_equal=True)
    return pairs.filter(pl.col("rank") < pl.col("rank_by")).collect()


def _pairs_of_one_order(older: pl.DataFrame, newer: pl.DataFrame, on: list[str]) -> pl.DataFrame:
    """`_pairs` that have one order number, and are near enough in time to be one order."""
    day = pl.when("is_reused").then(pl.col("time") // DAY).otherwise(0)
    reused = newer.filter("is_reused")
    nearby = pl.concat(
        [newer.with_columns(day=day), *(reused.with_columns(day=day + step) for step in (-1, 1))]
    )
    reach = pl.when(_BOTH_EXPORTS).then(DAY).when("is_reused").then(_TIME_ZONES).otherwise(_SAME_ORDER)
    pairs = _pairs(older.with_columns(day=day), nearby, ["order", "day", *on])
    # A shop that changes platform starts its numbers again, but hardly gives one to the same buyer or product.
    agree = [pl.col(name) == pl.col(f"{name}_by") for name in ("person", "order_ref")]
    is_confirmed = ~_BOTH_EXPORTS & ~pl.col("is_reused") & pl.any_horizontal(bool(on), *agree)
    return pairs.filter(_APART.lt(reach).fill_null(True) | is_confirmed)


def _as_repeats(pairs: pl.DataFrame) -> pl.DataFrame:
    differs = [pl.col(name) != pl.col(f"{name}_by") for name in ("quantity", "price", "rating")]
    return _found(pairs, pl.when(pl.any_horizontal(differs)).then(pl.lit(EDITED)).otherwise(pl.lit(REPEATED)))


def _found(pairs: pl.DataFrame, how: pl.Expr) -> pl.DataFrame:
    newest_first = pairs.sort("rank_by", "row_by", descending=[True, False])
    return (
        newest_first.with_columns(how=how.cast(SUPERSEDED_COLUMNS["how"]))
        .select("row", "row_by", "how")
        .rename({"row_by": "by"})
    )


def _joined(found: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([nothing_superseded(), *found]).unique("row", keep="first", maintain_order=True)
