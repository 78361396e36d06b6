"""From tables with text ids to a `Dataset`."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from endcap.arrays import Array, Codes, Floats, Indices, Mask, Offsets, Times
from endcap.catalogue import fields as f
from endcap.catalogue.evidence import with_evidence
from endcap.catalogue.snapshot import Catalogue
from endcap.compute import run
from endcap.data.attributes import Attributes
from endcap.data.charges import find_charges
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, IMPRESSION, PURCHASE, RATING, RETURN, SEARCH, VIEW, DataSettings
from endcap.data.histories import Histories, Weigher
from endcap.data.ids import IdMap
from endcap.data.long_arrays import empty, selected, spans_of, taken
from endcap.data.long_histories import kept_events, people_in_blocks, weighed
from endcap.data.long_tables import only_columns, with_columns
from endcap.data.numbering import evaluate, positions_in, renumbered
from endcap.data.people import PeopleIndex, index_people
from endcap.data.product_view import product_parts
from endcap.data.products import ProductIndex, index_products
from endcap.data.sales import sales_evidence, stopped_selling, usual_prices
from endcap.data.searches import logged_searches
from endcap.data.tables import CONTEXT_COLUMNS, BuildSummary, Reading, Tables
from endcap.data.variants_bought import variants_bought
from endcap.errors import ConfigError, DataError, Remedy, did_you_mean
from endcap.kernels.indexing import number_distinct, rows_by_person, sort_rows
from endcap.store.fingerprints import fingerprints
from endcap.times import epoch_seconds

_VISIT_GAP_SECONDS = 1800
_UNWEIGHTED = 255
_KINDS_NAMED = 10
_FEW_RATINGS = 20
_MANY_ROWS = 2_000_000


def build_dataset(
    tables: Tables,
    settings: DataSettings | None = None,
    earlier: tuple[pl.Series, pl.Series] | None = None,
    catalogue: Catalogue | None = None,
) -> Dataset:
    """Number the tables' products and people, and lay their events out by person.

    `earlier` are the customers and the visitors of an earlier dataset, who keep their indices. So do the products
    of `catalogue`, to which the tables' product lists are applied.
    """
    events = tables.events
    settings = _with_rating_scale(settings or DataSettings(), events)
    set_aside: Counter[str] = Counter()
    kinds, kept = kinds_of(events, settings, set_aside)
    events, dating_note = _with_one_clock(events)
    has_time = has_values(events, "timestamp")

    products = index_products(events, kept, (catalogue or Catalogue()).apply(tables.products))
    wanted = _kept_by_name(products, settings)
    charges = find_charges(products.titles, products.listed, events, products.of_events, kinds) & ~wanted
    if has_values(events, "rating") and not (kinds == PURCHASE).any():
        charges[:] = False  # nothing is sold here, and a film or a book may be called anything
    if charges.any():
        kept = _leave_out(kept, np.append(charges, False)[products.of_events], "not a product", set_aside)

    people = index_people(tables, kept)
    if earlier:
        people = _keeping_indices(people, *earlier)
    histories, rows = histories_of(events, people, products.of_events, kinds, has_time)
    if (in_cart := histories.still_in_cart()) is not None:
        set_aside["put in the cart and taken out again"] = int(np.count_nonzero(~in_cart))
        histories, rows = kept_events(histories, in_cart), selected(rows, in_cart)
    latest = float(histories.times.max()) if len(rows) else 0.0
    end = _end_of(histories.times, latest)
    strays = np.flatnonzero(histories.times > end)
    histories.times[strays] = end
    histories = weighed(histories, Weigher(settings), len(people.users) + len(people.visitors))
    paid = floats_of(events, "price", rows)
    catalogue = _with_evidence(
        products, histories, paid, end if has_time else None, settings, charges, wanted
    )
    contexts = only_columns(events, (name for name in CONTEXT_COLUMNS if has_values(events, name)))
    if contexts.width and len(rows) > _MANY_ROWS:  # a byte or two for each event, where text takes 16
        contexts = contexts.lazy().cast({each.name: _labels_of(each) for each in contexts}).collect()
    data = Dataset(
        users=people.users,
        visitors=people.visitors,
        histories=histories,
        paid=paid,
        contexts=_in_order(contexts, rows),
        user_attributes=Attributes(people.attributes),
        end=end,
        has_time=has_time,
        has_orders=has_values(events, "order_id") or has_values(events, "session_id"),
        settings=settings,
        searches=logged_searches(events, people.of_events),
        orders=_order_fingerprints(events, histories, rows),
        variants_bought=variants_bought(events, rows, histories, catalogue, end),
        **product_parts(catalogue),
    )
    if settings.window_days and has_time:
        recent = histories.times >= end - settings.window_days * DAY
        set_aside[f"older than the window of {settings.window_days:g} days"] = int((~recent).sum())
        data = data.select(recent)
    unlisted, their_events = [], 0
    if products.listed.any():
        unlisted = catalogue.ids.filter(~charges & products.ordered & ~products.listed).to_list()
        their_events = int(np.count_nonzero(~products.listed[data.histories.items]))
    outcome = BuildSummary(dict(+set_aside), unlisted, their_events, len(strays), latest)
    return replace(data, tables=replace(tables, outcome=outcome, readings=(*tables.readings, *dating_note)))


def _with_one_clock(events: pl.DataFrame) -> tuple[pl.DataFrame, list[Reading]]:
    """Where only some events have dates, none is lost: the greater part decides whether time is known."""
    if not has_values(events, "timestamp") or not (undated := events["timestamp"].null_count()):
        return events, []
    if 2 * undated > events.height:
        note = f"{undated:,} of {events.height:,} events have no date, so row order stands in for time in all"
        events = events.drop("timestamp")
    else:
        note = f"{undated:,} events have no date, and count as of the earliest that there is"
        events = with_columns(events, timestamp=pl.col("timestamp").fill_null(events["timestamp"].min()))
    return events, [Reading("The whole history", notes=[note])]


def _keeping_indices(people: PeopleIndex, users: pl.Series, visitors: pl.Series) -> PeopleIndex:
    """Put earlier people first, each in their place. One who is gone leaves a row with no id."""

    def placed(earlier: pl.Series, now: pl.Series) -> tuple[pl.Series, Indices]:
        staying = pl.select(pl.when(earlier.is_in(now.implode())).then(earlier)).to_series()
        staying = staying.head(staying.is_not_null().arg_true()[-1] + 1 if staying.count() else 0)
        ids = pl.concat([staying.alias(now.name), now.filter(~now.is_in(staying.drop_nulls().implode()))])
        return ids, positions_in(ids, now)

    (user_ids, user_rows), (visitor_ids, visitor_rows) = (
        placed(users, people.users.ids),
        placed(visitors, people.visitors.ids),
    )
    named, guests = len(user_ids) + len(visitor_ids), people.total - len(user_rows) - len(visitor_rows)
    rows = np.concatenate([user_rows, len(user_ids) + visitor_rows, named + np.arange(guests)]).astype(
        np.int32
    )
    moved = user_rows.tolist()
    return PeopleIndex(
        users=IdMap(user_ids, {alias: moved[row] for alias, row in people.users.aliases.items()}),
        visitors=IdMap(visitor_ids),
        attributes=user_ids.to_frame("user_id").join(
            people.attributes, on="user_id", how="left", maintain_order="left"
        ),
        of_events=renumbered(people.of_events, rows),
        total=named + guests,
    )


def _order_fingerprints(events: pl.DataFrame, histories: Histories, rows: Offsets) -> Array:
    """Return `Dataset.orders`, by which a later record of an order finds its basket."""
    if not has_values(events, "order_id") or not len(rows):
        return np.empty((0, 2), np.uint64)
    lines = empty(int(histories.baskets.max()) + 1, rows.dtype)
    lines.fill(-1)
    lines[histories.baskets] = rows
    basket_of = empty(events.height + 1, np.int32)  # for one line of each; the last is for those with none
    basket_of.fill(-1)
    for span in spans_of(len(lines)):
        basket_of[lines[span]] = np.arange(span.start, span.stop)
    orders = empty(2 * len(lines), np.uint64).reshape(-1, 2)
    orders.fill(0)
    # A piece of the table at a time, since a gather from all of it would bring it into memory.
    for column, name in enumerate(("order_id", "order_ref")):
        for span in spans_of(events.height) if has_values(events, name) else ():
            own = np.flatnonzero(basket_of[span] >= 0)
            numbers = events[name][span].gather(own).cast(pl.String).str.strip_prefix("#")
            orders[basket_of[span][own], column] = fingerprints(numbers)
    return orders


def _in_order(contexts: pl.DataFrame, rows: Offsets) -> pl.DataFrame:
    if not contexts.width:
        return contexts
    whole = contexts.rechunk()
    return pl.concat([whole.clear(), *(whole[rows[span]] for span in spans_of(len(rows)))], rechunk=True)


def _labels_of(column: pl.Series) -> pl.Enum:
    return pl.Enum(
        column.to_frame().lazy().unique().collect().to_series().drop_nulls().cast(pl.String).sort()
    )


def has_values(events: pl.DataFrame, column: str) -> bool:
    return column in events.columns and events[column].count() > 0


def _leave_out(kept: Mask, unwanted: Mask, reason: str, set_aside: Counter[str]) -> Mask:
    set_aside[reason] += int(np.count_nonzero(kept & unwanted))
    return kept & ~unwanted


def _with_rating_scale(settings: DataSettings, events: pl.DataFrame) -> DataSettings:
    if settings.liked_rating is not None:
        return settings
    highest = events.select(pl.col("rating").max()).item() if has_values(events, "rating") else 5
    top = next((top for top in (5, 10) if highest <= top), 100)
    # A column of ones marks interest, as in implicit feedback; a few of them may be one star of five.
    if highest <= 1 and ((events["rating"] <= 0).any() or events["rating"].count() >= _FEW_RATINGS):
        top = 1
    return settings.model_copy(update={"liked_rating": top * 7 / 10})


def kinds_of(events: pl.DataFrame, settings: DataSettings, set_aside: Counter[str]) -> tuple[Codes, Mask]:
    """Each event's kind, and whether it is one to learn from."""
    if "event" not in events.columns:
        return np.full(events.height, PURCHASE, np.uint8), np.ones(events.height, np.bool_)
    known = settings.kind_codes()
    names = events.lazy().group_by("event").len().drop_nulls().sort("len", "event", descending=True).collect()
    codes = {name: known[name] for name in names["event"] if name in known}
    code = pl.when(pl.col("event").is_null()).then(pl.lit(PURCHASE, pl.UInt8))
    for name, number in codes.items():  # a few comparisons beat a look-up
        code = code.when(pl.col("event") == name).then(pl.lit(number, pl.UInt8))  # type: ignore[assignment]
    kinds = evaluate(events, code.otherwise(pl.lit(_UNWEIGHTED, pl.UInt8)))
    kept = (kinds != IMPRESSION) & (kinds != SEARCH) & (kinds != _UNWEIGHTED)
    for name, count in names.iter_rows():
        if codes.get(name) in (None, IMPRESSION, SEARCH):
            why = "is no sign of interest in a product" if name in codes else "has no weight"
            set_aside[f"{name!r} {why}" if len(set_aside) < _KINDS_NAMED else "other events"] += count
    if not kept.any() and (unknown := next((name for name in names["event"] if name not in known), None)):
        raise DataError(
            f"No event is of a kind that endcap knows; one is {unknown!r}.",
            Remedy("Name another column", "columns", ("HEADER",), "event"),
            Remedy("Or give it a weight", "weights", ("1",), unknown),
        )
    return kinds, kept


def _kept_by_name(products: ProductIndex, settings: DataSettings) -> Mask:
    wanted, catalogue = np.zeros(len(products.listed), np.bool_), products.catalogue
    if settings.keep_items:
        catalogue = with_evidence(catalogue, {f.OTHER_IDS: products.from_orders[f.OTHER_IDS]}, None, 0.0)
    for name in settings.keep_items:
        if (item := catalogue.find(name)) < 0:
            hint = did_you_mean(name, catalogue.ids) or " Give its id as the export spells it."
            raise ConfigError(f"keep_items names {name!r}, which is no item of this shop.{hint}")
        wanted[item] = True
    return wanted


def _with_evidence(
    products: ProductIndex,
    histories: Histories,
    paid: Floats,
    end: float | None,
    settings: DataSettings,
    charges: Mask,
    wanted: Mask,
) -> Catalogue:
    """The catalogue with all that these events imply of its products."""
    size = len(products.listed)
    sales, ages_known_after = sales_evidence(histories, size, end or 0.0, end is not None)
    evidence = products.from_orders | sales
    evidence[f.WAS_SEEN] = sales[f.WAS_SEEN].set(pl.Series(~products.ordered), None)
    evidence[f.PRICE] = usual_prices(histories, size, paid)
    evidence[f.STOPPED_SELLING] = pl.Series(
        stopped_selling(histories, size, end or 0.0, settings.retire_after_days)
    )
    evidence[f.IS_CHARGE], evidence[f.KEPT] = pl.Series(charges), pl.Series(wanted)
    return with_evidence(products.catalogue, evidence, end, ages_known_after)


def floats_of(events: pl.DataFrame, column: str, rows: Offsets) -> Floats:
    if not has_values(events, column):
        (blanks := empty(len(rows), np.float32)).fill(np.nan)
        return blanks
    return taken(evaluate(events, pl.col(column).cast(pl.Float32).fill_null(np.nan)), rows)


def histories_of(
    events: pl.DataFrame, people: PeopleIndex, items: Indices, kinds: Codes, has_time: bool
) -> tuple[Histories, Offsets]:
    """Events by person and time, not yet weighed, and the row that each came from."""
    rows = empty(int(np.count_nonzero(people.of_events >= 0)), np.int64)
    offsets = rows_by_person(people.of_events, people.total, rows)
    times = _in_time_order(events, offsets, rows, kinds) if has_time else np.zeros(len(rows))
    kinds, items = taken(kinds, rows), taken(items, rows)
    values = floats_of(events, "quantity", rows)
    np.abs(values, out=values)
    for kind, column in ((RATING, "rating"), (VIEW, "dwell")):
        if (is_kind := kinds == kind).any():
            np.copyto(values, floats_of(events, column, rows), where=is_kind)
    return Histories(
        offsets, items, times, kinds, values, _baskets(events, offsets, rows, times), values
    ), rows


def _in_time_order(events: pl.DataFrame, offsets: Offsets, rows: Offsets, kinds: Codes) -> Times:
    """Sort each person's `rows` in place, and return their times."""
    times = evaluate(events, epoch_seconds(pl.col("timestamp")).fill_null(0))
    returns = np.flatnonzero(kinds == RETURN)
    if len(returns) or (times[1:] < times[:-1]).any():
        exact = times[returns]
        times[returns] = np.nextafter(exact, np.inf)  # on the same date, a return follows its purchase
        run(lambda block: sort_rows(offsets[block[0] : block[1] + 1], rows, times), people_in_blocks(offsets))
        times[returns] = exact
    return taken(times, rows)


def _baskets(events: pl.DataFrame, offsets: Offsets, rows: Offsets, times: Times) -> Indices:
    """The order, else the visit. In a file with neither, a person's whole history is one basket."""
    given = [name for name in ("order_id", "session_id") if has_values(events, name)]
    if not given:
        return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))
    hashes = (
        pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash(at)) for at, name in enumerate(given)
    )
    all_keys = evaluate(events, pl.coalesce(hashes).fill_null(0))
    baskets = empty(len(rows), np.int32)

    def number(block: tuple[int, int]) -> tuple[slice, int]:
        own = offsets[block[0] : block[1] + 1]
        span = slice(own[0], own[-1])
        keys = all_keys.take(rows[span], mode="clip")
        if len(loose := np.flatnonzero(keys == 0)):
            keys[loose] = np.cumsum(np.diff(times[span][loose], prepend=0) > _VISIT_GAP_SECONDS)
        baskets[span], firsts = number_distinct(own - own[0], keys, np.ones(len(keys), np.bool_))
        return span, len(firsts)

    before = 0
    for span, count in run(number, people_in_blocks(offsets)):
        baskets[span] += before
        before += count
    return baskets


def _end_of(times: Times, latest: float) -> float:
    """The last moment of trade: a few events after a long silence are mistyped or test dates."""
    few = min(len(times) // 10, max(20, len(times) // 200))
    if not few:
        return latest
    tail = times[:0]
    for span in spans_of(len(times)):
        tail = np.append(tail, times[span])
        tail = np.partition(tail, -few - 1)[-few - 1 :] if len(tail) > few else tail
    tail.sort()
    start = np.quantile(times[:: len(times) // 10_000 + 1], 0.05)
    long_silence = max(14 * DAY, 50 * (tail[0] - start) / len(times))
    silences = np.flatnonzero(np.diff(tail) > long_silence)
    return float(tail[silences[0]]) if len(silences) else latest
