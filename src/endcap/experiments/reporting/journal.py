"""The two logs as frames for analysis. Times are seconds; products are codes and other ids 64-bit hashes,
which join far faster than text.
"""

from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from endcap.data.events import DAY, PURCHASE
from endcap.data.identities import AliasIndex, Identities
from endcap.data.tables import Tables
from endcap.history.attributable import COLUMNS, Attributable, attributable
from endcap.history.history import History
from endcap.merchandising.shelf import Shelf
from endcap.people.links import live_aliases
from endcap.store.folder import Folder
from endcap.store.partitions import IMPRESSIONS
from endcap.times import epoch_seconds

if TYPE_CHECKING:
    from endcap.store.store import Store

TOUCHES = ("click", "view", "cart", "wishlist", "purchase")  # what can follow from a list
HEAD_SHARE = 0.2  # of the products, the best selling; the rest are the long tail

_USER, _VISITOR, _SESSION, _ORDER = 1, 2, 3, 4  # seeds, as one text may be an id of each kind
_BATCH_ROWS = 200_000
_IS_REFUND = pl.col("event") == "return"
_UNITS = pl.col("quantity").fill_null(1.0)


def key(column: str | pl.Expr, seed: int = 0) -> pl.Expr:
    text = pl.col(column) if isinstance(column, str) else column
    return pl.when(text.is_not_null()).then(text.hash(seed))


def seconds(column: str) -> pl.Expr:
    return epoch_seconds(pl.col(column))


def named() -> dict[str, pl.Expr]:
    return {"user": key("user_id", _USER), "visitor": key("visitor_id", _VISITOR)}


class Journal:
    """What was logged until a moment. `simulated` keeps only that traffic, or only the real."""

    def __init__(
        self, store: "Store", folder: Folder, shelf: Shelf, until: float, simulated: bool | None = None
    ) -> None:
        self._store, self._folder, self._shelf, self.until = store, folder, shelf, until
        wanted = pl.lit(True) if simulated is None else pl.col("simulated") == simulated
        self._served = (
            store.scan_served().with_columns(time=seconds("time")).filter(wanted, pl.col("time") <= until)
        )
        # An order that was sent back later was so all the same.
        self._wanted_events = wanted & ((pl.col("time") <= until) | _IS_REFUND)
        # The codes hold for as long as this series does.
        self._catalogue = pl.Series(shelf.ids, dtype=pl.Categorical(pl.Categories.random()))

    def lists(self, where: pl.Expr, *columns: str | pl.Expr) -> pl.DataFrame:
        """Served lists in order of time, with `user`, `visitor` and `person`. Their `id` and `items` on request."""
        items = pl.col("items")
        if translated := self._shelf.catalogue.translated_ids():  # a market's lists have its own ids
            items = items.list.eval(pl.element().replace(translated))
        coded = items.cast(pl.List(self._catalogue.dtype)).to_physical()
        rows = self._served.with_row_index().filter(where).with_columns(coded, id=key("recommendation_id"))
        own = rows.select("index", *columns).collect()
        lists = self._viewers.select(pl.all().gather(own["index"])).hstack(own.drop("index"))
        lists = self.with_persons(lists)
        return lists if lists["time"].is_sorted() else lists.sort("time", maintain_order=True)

    @cached_property
    def sightings(self) -> pl.DataFrame:
        """Each `person`'s days with a list or an event: the first `time`, and whether it was `simulated`."""
        return self.with_persons(self._sightings).select("person", "time", "simulated").drop_nulls("person")

    def daily_impressions(self, start: float, stop: float = float("inf")) -> pl.DataFrame:
        """The number of `impressions` on each `day` that has any."""
        logged = self._impressions.with_columns(time=seconds("timestamp")).filter(self._wanted_events)
        logged = logged.filter(pl.col("time").is_between(start, stop, "left"))
        return logged.group_by(day=(pl.col("time") // DAY).cast(pl.Int32)).len("impressions").collect()

    def expired(self) -> tuple[float, pl.DataFrame | None]:
        """The time before which lists and impressions have expired, and their daily totals."""
        files = self._folder.partitions
        return files.reading(
            lambda now: (now.expired_before, files.scan(now.totals).collect() if now.totals else None)
        )

    @property
    def has_simulated_traffic(self) -> bool:
        return self._events[1]["simulated"].any() or self._viewers["simulated"].any()

    @cached_property
    def actions(self) -> pl.DataFrame:
        """Carts, purchases, returns, and whatever names a list, in order of time. No cancelled order is among them."""
        return _with_orders(self._with_items(self.with_persons(self._events[0]))).sort(
            "time", maintain_order=True
        )

    @cached_property
    def purchases(self) -> pl.DataFrame:
        """The actions that are order lines, with how many of their units were `returned`."""
        lines = self.actions.filter(pl.col("event") == "purchase").with_row_index("line")
        backs = self.actions.filter(pl.col("event") == "return")
        by_order = backs.join(
            lines.select("order", "item", "line").unique(["order", "item"]), on=["order", "item"], how="left"
        )
        by_person = (
            by_order.filter(pl.col("line").is_null())
            .drop("line")
            .sort("time")
            .join_asof(
                lines.select("person", "item", "time", "line"),
                on="time",
                by=["person", "item"],
                check_sortedness=False,
            )
        )
        returned = pl.concat([each.select("line", "units") for each in (by_order, by_person)])
        returned = returned.group_by("line").agg(returned=pl.col("units").sum())
        lines = lines.join(returned, on="line", how="left", maintain_order="left")
        return lines.with_columns(returned=pl.min_horizontal(pl.col("returned").fill_null(0), "units"))

    @cached_property
    def imported(self) -> pl.DataFrame:
        """The order lines of the exports that the log lacks. `time` is blank where they have no dates."""
        bought = self._history.imported.filter(pl.col("event") == "purchase", pl.col("user_id").is_not_null())
        ids = {"order": key("order_id", _ORDER), "ref": key("order_ref", _ORDER)}
        lines = bought.select("item_id", "price", time=seconds("timestamp"), units=_UNITS, **ids, **named())
        lines = lines.filter(pl.col("time").fill_null(0) <= self.until)
        return _with_orders(self._with_items(self.with_persons(lines.collect())))

    @cached_property
    def products(self) -> pl.DataFrame:
        """`item`, `list_price`, and whether it is `offered` and in the long `tail`."""
        shelf, events = self._shelf, self._shelf.data.histories
        bought = events.kinds == PURCHASE
        sales = np.bincount(events.items[bought] if bought.any() else events.items, minlength=len(shelf))
        tail = np.ones(len(shelf), np.bool_)
        tail[
            np.argsort(-sales, kind="stable")[: max(round(HEAD_SHARE * np.count_nonzero(shelf.offered)), 1)]
        ] = False
        prices = pl.Series(shelf.numbers("price"), nan_to_null=True)
        items = self._catalogue.to_physical()
        return pl.DataFrame({"item": items, "list_price": prices, "offered": shelf.offered, "tail": tail})

    @cached_property
    def sign_ins(self) -> pl.DataFrame:
        """Each `visitor` that has signed in, the first customer to do so (`owner`), and when (`since`)."""
        both = self._sightings.filter(pl.col("user").is_not_null(), pl.col("visitor").is_not_null())
        first = both.group_by("visitor").agg(
            user=pl.col("user").get(pl.col("time").arg_min()), since=pl.col("time").min()
        )
        return self._under_own_names(first).rename({"user": "owner"})

    def with_persons(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`person` is the customer, or the one who signed in on that browser, or else whatever id there is."""
        rows = self._under_own_names(rows).join(
            self.sign_ins.drop("since"), on="visitor", how="left", maintain_order="left"
        )
        names = [name for name in ("user", "owner", "visitor", "other") if name in rows.columns]
        return rows.with_columns(person=pl.coalesce(names)).drop("owner", "other", strict=False)

    @cached_property
    def opted_out(self) -> pl.Series:
        users, visitors = self._store.opted_out()
        given = [
            pl.DataFrame({name: ids}, {name: pl.String})
            for name, ids in (("user_id", users), ("visitor_id", visitors))
        ]
        return self.with_persons(pl.concat(given, how="diagonal").select(**named()))["person"]

    @cached_property
    def _history(self) -> Attributable:
        return attributable(History(self._folder, self._store).snapshot())

    @cached_property
    def _impressions(self) -> pl.LazyFrame:
        return self._store.event_log.scan(
            columns=[name for name in COLUMNS if name != "row"], kind=IMPRESSIONS
        )

    @cached_property
    def _viewers(self) -> pl.DataFrame:
        """Of every served list."""
        return self._served.select(
            "time", "simulated", mailed=pl.col("mailing").is_not_null(), **named()
        ).collect()

    @cached_property
    def _events(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The actions and the sightings, from one pass that never holds the whole log."""
        kind, has_list = pl.col("event"), pl.col("id").is_not_null()
        events = pl.concat([self._history.live.drop("row"), self._impressions]).with_columns(
            time=seconds("timestamp")
        )
        events = events.filter(self._wanted_events).select(
            "time",
            "simulated",
            "item_id",
            "price",
            kind.cast(pl.Enum([*TOUCHES, "return"]), strict=False),
            units=_UNITS,
            id=key("recommendation_id"),
            order=key("order_id", _ORDER),
            ref=key("order_ref", _ORDER),
            other=_otherwise_named(),
            **named(),
        )
        matters = kind.is_in(["cart", "purchase"]) | _IS_REFUND | (has_list & kind.is_not_null())
        actions, sightings = [], []
        for batch in chain([events.clear().collect()], events.collect_batches(chunk_size=_BATCH_ROWS)):
            actions.append(batch.drop("simulated").filter(matters).with_columns(self._code("item_id")))
            sightings.append(_first_each_day(batch.remove(_IS_REFUND)))  # a refund is no visit
        return pl.concat(actions, rechunk=True), pl.concat(sightings)

    @cached_property
    def _sightings(self) -> pl.DataFrame:
        on_site = self._viewers.remove("mailed")  # to be sent a list is no visit
        return _first_each_day(pl.concat([self._events[1], on_site], how="diagonal"))

    def _code(self, column: str) -> pl.Expr:
        return pl.col(column).cast(self._catalogue.dtype)

    @cached_property
    def _aliases(self) -> pl.DataFrame:
        """An e-mail address and the one customer whose it is."""
        sources = AliasIndex(self._shelf.data.users).frame(), live_aliases(self._store)
        aliases = Identities.of(*(Tables(identities=pairs) for pairs in sources)).aliases
        return aliases.select(user=key("alias", _USER), own=key("user_id", _USER))

    def _under_own_names(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self._aliases.is_empty():
            return rows
        rows = rows.join(self._aliases, on="user", how="left", maintain_order="left")
        return rows.with_columns(user=pl.coalesce("own", "user")).drop("own")

    def _with_items(self, lines: pl.DataFrame) -> pl.DataFrame:
        """A variant counts as its product, and a line with no price takes the catalogue's."""
        shelf, lines = self._shelf, lines.with_columns(self._code("item_id"))
        unknown = lines.select(pl.col("item_id").drop_nulls().unique())["item_id"]
        unknown = unknown.filter(~unknown.to_physical().is_in(self.products["item"].implode()))
        own = [shelf.ids[at] if (at := shelf.find(name)) >= 0 else name for name in unknown.to_list()]
        codes = unknown.to_physical(), pl.Series(own, dtype=unknown.dtype).to_physical()
        lines = lines.with_columns(item=pl.col("item_id").to_physical().replace(*codes))
        lines = lines.join(self.products.drop("offered"), on="item", how="left", maintain_order="left")
        amount = pl.col("units") * pl.coalesce("price", "list_price", 0.0)
        return lines.with_columns(pl.col("tail").fill_null(True), amount=amount).drop(
            "item_id", "price", "list_price"
        )


def _first_each_day(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each browser and day. One key groups far faster than five."""
    alike = (pl.col("time") // DAY).hash()
    for seed, name in enumerate(names := ("user", "visitor", "other", "simulated"), 1):
        alike = alike.xor(pl.col(name).hash(seed))
    return rows.group_by(alike=alike).agg(pl.col("time").min(), pl.col(names).first()).drop("alike")


def _otherwise_named() -> pl.Expr:
    return pl.coalesce(key("session_id", _SESSION), key(pl.coalesce("order_id", "order_ref"), _ORDER))


def _with_orders(lines: pl.DataFrame) -> pl.DataFrame:
    """Lines with no order id are one order if one person bought them in one minute."""
    together = pl.col("person").xor((pl.col("time") // 60).hash())
    return lines.with_columns(order=pl.coalesce("order", "ref", together))
