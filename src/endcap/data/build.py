"""From tables with text ids to a `Dataset`."""

from dataclasses import replace

import numpy as np
import polars as pl

from endcap.arrays import Times
from endcap.data.availability import stated_availability, statuses, stopped_selling
from endcap.data.catalogue import Attributes, Catalogue
from endcap.data.dataset import Dataset
from endcap.data.events import IMPRESSION, RATING, SEARCH, VIEW, DataSettings
from endcap.data.histories import Histories, Weigher
from endcap.data.ids import IdMap
from endcap.data.tables import CONTEXT_COLUMNS, PERSON_COLUMNS, Tables


def build_dataset(tables: Tables, settings: DataSettings | None = None) -> Dataset:
    settings = settings or DataSettings()
    given = set(tables.events.columns)
    blank = {name: pl.String for name in (*PERSON_COLUMNS, "item_id", "event", "title")}
    blank |= dict.fromkeys(("quantity", "price", "rating", "dwell"), pl.Float64)
    events = tables.events.with_columns(pl.lit(None, kind).alias(n) for n, kind in blank.items() if n not in given)
    events = events.with_columns(
        kind=pl.col("event").fill_null("purchase").replace_strict(settings.kind_codes(), return_dtype=pl.UInt8),
        time=pl.col("timestamp").dt.epoch("us") / 1e6 if "timestamp" in given else pl.lit(0.0),
    ).filter(~pl.col("kind").is_in([IMPRESSION, SEARCH]))

    def names(column: str, frame: pl.DataFrame | None, rows: pl.DataFrame) -> pl.Series:
        parts = [rows[column]] if frame is None else [frame[column], rows[column]]
        return pl.concat(parts).drop_nulls().unique(maintain_order=True)

    def code(column: str, ids: pl.Series) -> pl.Expr:
        return pl.col(column).cast(pl.Enum(ids), strict=False).to_physical().cast(pl.Int32)

    items, users = names("item_id", tables.items, events), names("user_id", tables.users, events)
    visitors = names("visitor_id", None, events.filter(pl.col("user_id").is_null()))
    guest = pl.when(pl.col("user_id").is_null() & pl.col("visitor_id").is_null()).then(
        pl.coalesce("session_id", "order_id", pl.int_range(pl.len()).cast(pl.String))
    )
    events = events.with_columns(
        item=code("item_id", items),
        person=pl.coalesce(
            code("user_id", users),
            code("visitor_id", visitors) + len(users),
            guest.rank("dense").cast(pl.Int32) - 1 + len(users) + len(visitors),
        ),
    ).sort("person", "time", maintain_order=True)
    basket = pl.struct("person", pl.coalesce("order_id", "session_id")).rank("dense").cast(pl.Int32) - 1
    value = (
        pl.when(pl.col("kind") == RATING).then("rating").when(pl.col("kind") == VIEW).then("dwell").otherwise("quantity")
    )
    columns = events.select("item", "time", "kind", value.abs().cast(pl.Float32), basket)
    counts = np.bincount(events["person"].to_numpy(), minlength=len(users) + len(visitors))
    arrays = [column.to_numpy(writable=True) for column in columns]
    if settings.liked_rating is None:
        top = events["rating"].max() or 5
        settings = settings.model_copy(update={"liked_rating": 3.5 if top <= 5 else 7.0 if top <= 10 else 70.0})
    histories = Weigher(settings)(Histories(np.append(0, counts.cumsum()), *arrays, arrays[3]))

    frame = items.to_frame()
    if tables.items is not None:
        frame = frame.join(tables.items, on="item_id", how="left", maintain_order="left")
    if "title" not in frame.columns and "title" in given:
        titles = events.group_by("item_id").agg(pl.col("title").drop_nulls().mode().min())
        frame = frame.join(titles, on="item_id", how="left", maintain_order="left")
    people = users.to_frame()
    if tables.users is not None:
        people = people.join(tables.users, on="user_id", how="left", maintain_order="left")
    catalogue = Catalogue(frame)
    end = _end_of(histories.times)
    stopped = stopped_selling(histories, len(items), end, settings.retire_after_days)
    data = Dataset(
        users=IdMap(users),
        visitors=IdMap(visitors),
        items=IdMap(items),
        histories=histories,
        paid=events["price"].cast(pl.Float32).to_numpy(writable=True),
        contexts=events.select(name for name in CONTEXT_COLUMNS if name in given),
        catalogue=catalogue,
        user_attributes=Attributes(people),
        status=statuses(stated_availability(catalogue), stopped),
        end=end,
        has_time="timestamp" in given,
        has_orders=bool(given & {"order_id", "session_id"}),
        settings=settings,
    )
    return replace(data, tables=tables)


def _end_of(times: Times) -> float:
    return float(times.max()) if len(times) else 0.0
