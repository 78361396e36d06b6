"""A shop's events and products, and the only place where its ids become indices."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array, Codes, Floats, Indices, Mask
from endcap.catalogue.evidence import of_frame, with_evidence
from endcap.catalogue.fields import OTHER_IDS
from endcap.catalogue.snapshot import Catalogue
from endcap.compute import by_path
from endcap.data import long_arrays
from endcap.data.attributes import Attributes, ItemAttributes
from endcap.data.availability import Status, availabilities_of
from endcap.data.events import CART, IMPRESSION, PURCHASE, RATING, RETURN, SEARCH, VIEW, DataSettings
from endcap.data.histories import Histories, Weigher
from endcap.data.ids import IdMap
from endcap.data.long_arrays import counts_of, selected, spans_of
from endcap.data.long_histories import kept_events, weighed
from endcap.data.packed import PackedFrame, columns_of
from endcap.data.product_view import aliases_by_product
from endcap.data.queries import CURRENT_BASKET, Queries, Visit
from endcap.data.ragged import Ragged, Weighted
from endcap.data.sales import sales_evidence, stopped_selling
from endcap.data.searches import SEARCH_SCHEMA
from endcap.data.tables import Tables
from endcap.data.variants_bought import nothing_bought
from endcap.display import as_html, to_pandas
from endcap.kernels.histories import extended
from endcap.kernels.rows import group_order, last_of_each, sum_decayed
from endcap.store.fingerprints import fingerprints_of_few
from endcap.store.records import CANCEL, VOID, LogMark
from endcap.times import epoch_seconds

if TYPE_CHECKING:
    import pandas as pd

    from endcap.data.sums import Increment, Sums

# Cached properties of a dataset that decide a model's shape, and so must stay as they were when it was fitted.
TRAITS = ("has_ratings", "has_views", "repeat_rate")

_ANY_ITEM = -1


class IndexOrigin(NamedTuple):
    """The shop folder whose history index a loaded dataset reads."""

    folder: Path
    log: LogMark | None  # how much of the live log it holds
    fitted_on: str | None  # the index's name, if the model was fitted on just this one
    catalogue_log: LogMark | None = None  # how much of the log of changes `products` holds


class _Restated(NamedTuple):
    """A recent event that takes the place of stored lines of its order."""

    order: str
    item: int
    is_cancelled: bool  # so that its returns go too


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A shop's events, products and customers, as `endcap.read` returns them and models read them.

    People and products are numbered from 0. Customers come first, then visitors, then guests who have no id.
    """

    users: IdMap
    visitors: IdMap
    items: IdMap
    histories: Histories
    paid: Floats  # the unit price of each event, or NaN
    contexts: pl.DataFrame  # device and region of each event; no columns where the export has neither
    catalogue: ItemAttributes
    user_attributes: Attributes
    status: Codes  # each item's `Status`
    end: float  # a model's present; 0 where the data has no dates
    has_time: bool
    has_orders: bool  # baskets are real orders or visits, and not whole histories
    settings: DataSettings
    # Logged searches: `person`, `time` and `query`. Only fitting reads them, and they are not saved.
    searches: pl.DataFrame = field(default_factory=SEARCH_SCHEMA.to_frame)
    # For each basket, fingerprints of its `order_id` and `order_ref`. No rows where the data has no orders.
    orders: Array = field(default_factory=lambda: np.empty((0, 2), np.uint64))
    # People by the variants of `products`. No rows where there are none.
    variants_bought: Weighted = field(default_factory=nothing_bought)
    origin: IndexOrigin | None = None
    tables: Tables | None = None  # what it was built from; absent from a part of it, and once loaded
    # What `items`, `catalogue` and `status` show. A backtest's past has none.
    products: Catalogue | None = None
    # What `sums.summed` has counted of these events; and in an update, what it corrects earlier sums by.
    sums: "dict[str, Sums]" = field(default_factory=dict, init=False)
    increment: "Increment | None" = field(default=None, init=False)

    def __getstate__(self) -> dict[str, Any]:
        """The largest parts are of no use to a cluster's workers."""
        return by_path(vars(self) | {"tables": None, "products": None})

    def __repr__(self) -> str:
        return f"Dataset({self.n_events:,} events, {self.n_customers:,} customers, {self.n_items:,} products)"

    def _repr_html_(self) -> str:
        from endcap.data.report import describe_reading

        return as_html([repr(self), describe_reading(self)])

    def to_polars(self) -> pl.DataFrame:
        """The events that models learn from. `person` and `item` are the indices that models see."""
        events, kinds = self.histories, self.settings.kind_codes()
        person, known = pl.col("person"), len(self.users)
        columns = {
            "person": events.rows,
            "item": events.items,
            "value": events.values,
            "weight": events.weights,
        }
        return pl.DataFrame(columns, nan_to_null=True).select(
            pl.lit(self.users.ids).gather(pl.when(person < known).then(person)).alias("user_id"),
            self.items.ids.gather(events.items).alias("item_id"),
            pl.Series("event", events.kinds).replace_strict(
                list(kinds.values()), list(kinds), return_dtype=pl.String
            ),
            *[
                pl.Series("timestamp", events.times * 1e6)
                .round()
                .cast(pl.Int64)
                .cast(pl.Datetime("us", "UTC"))
            ]
            * self.has_time,
            pl.all(),
        )

    def to_pandas(self) -> "pd.DataFrame":
        """Return `to_polars` as a pandas frame."""
        return to_pandas(self.to_polars())

    @property
    def n_people(self) -> int:
        """The number of customers, visitors and guests."""
        return len(self.histories)

    @property
    def n_customers(self) -> int:
        """One who has been erased keeps a row with no id, and is not counted."""
        return self.users.n_named

    @cached_property
    def n_items(self) -> int:
        """The number of products."""
        return len(self.items)

    @property
    def context_columns(self) -> list[str]:
        """Those of `contexts`, which this does not unpack."""
        return columns_of(vars(self)["contexts"])

    def with_fields(self, **changes: Any) -> "Dataset":
        """As `dataclasses.replace`, which would unpack `contexts`."""
        return replace(self, **{"contexts": vars(self)["contexts"]} | changes)

    @property
    def n_events(self) -> int:
        """The number of events."""
        return len(self.histories.items)

    @cached_property
    def offered(self) -> Mask:
        return self.status == Status.OFFERED.value

    @cached_property
    def has_ratings(self) -> bool:
        return bool((self.histories.kinds == RATING).any())

    @cached_property
    def has_views(self) -> bool:
        return bool((self.histories.kinds == VIEW).any())

    @cached_property
    def half_life_days(self) -> float | None:
        return self.settings.half_life_days if self.has_time else None

    @cached_property
    def weigh(self) -> Weigher:
        return Weigher(self.settings)

    def interests(self, half_life_days: float | None = None) -> Weighted:
        """People by items: event weights, decayed (by the shop's default if not given) and summed."""
        events, half_life = self.histories, half_life_days or self.half_life_days
        if self.n_events < long_arrays.LARGE_ROWS:
            return events.interests(self.end, half_life)
        return Weighted.stacked_on_disk(part.interests(self.end, half_life) for part, _ in events.runs())

    @cached_property
    def baskets(self) -> tuple[Ragged, Floats]:
        """The distinct items of each order or visit, in order of first sight, and its age in seconds."""
        events = self.histories
        if not self.n_events:
            return Ragged.empty(0), np.empty(0, np.float32)
        numbers = events.baskets - events.baskets.min()  # a partition's do not start at 0
        offsets, order = group_order(numbers, int(numbers.max()) + 1)
        ends, items, _ = sum_decayed(
            offsets, events.items[order], events.weights[order], events.times, 0.0, 0.0
        )
        used = np.flatnonzero(np.diff(ends))
        ages = np.maximum(self.end - events.times[order[offsets[used]]], 0).astype(np.float32)
        return Ragged(np.append(ends[used], ends[-1]), items), ages

    @cached_property
    def repeat_rate(self) -> float:
        """Of purchases (or of all events, where there are none), the share that repeat the person's own."""
        events = self.histories
        counted = events.kinds == PURCHASE
        if not counted.any():
            counted = events.weights > 0
        total = np.count_nonzero(counted)
        return (
            1 - np.count_nonzero(last_of_each(events.offsets, events.items, counted)) / total
            if total
            else 0.0
        )

    @cached_property
    def prices(self) -> Floats:
        """The mean price paid for each item, as a backtest may know it; else its catalogue price."""
        count, total = np.zeros(self.n_items), np.zeros(self.n_items)
        for span in spans_of(self.n_events):
            priced = self.paid[span] > 0
            items = self.histories.items[span][priced]
            count += np.bincount(items, minlength=self.n_items)
            # Logarithms, so that one mistyped price counts little.
            total += np.bincount(items, np.log(self.paid[span][priced]), self.n_items)
        mean = np.exp(total / np.maximum(count, 1))
        return np.where(count > 0, mean, self.catalogue.numbers("price")).astype(np.float32)

    def select(self, keep: Mask) -> "Dataset":
        """The marked events, under the same ids, clock and catalogue."""
        return replace(
            self,
            histories=weighed(
                kept_events(self.histories, keep), self.weigh, len(self.users) + len(self.visitors)
            ),
            paid=selected(self.paid, keep),
            contexts=self.contexts.filter(keep) if self.contexts.width else self.contexts,
            tables=None,
        )

    def past(self, keep: Mask, end: float | None = None) -> "Dataset":
        """The marked events as a backtest's history: today's stock, prices and later products are hidden."""
        past = self.select(keep)
        end = self.end if end is None else end
        known = counts_of(past.histories.items, self.n_items) > 0
        if "created_at" in self.catalogue and self.has_time:
            created = epoch_seconds(self.catalogue.column("created_at"))
            known |= (created <= end).fill_null(False).to_numpy()
        stopped = stopped_selling(past.histories, self.n_items, end, self.settings.retire_after_days)
        status = np.select(
            [self.status == Status.NOT_A_PRODUCT, ~known, stopped],
            [Status.NOT_A_PRODUCT, Status.NOT_YET, Status.RETIRED],
            Status.OFFERED,
        ).astype(np.uint8)
        frame = self.catalogue.frame.drop("stock", "available", "price", "compare_at_price", strict=False)
        past = replace(
            past,
            end=end,
            status=status,
            catalogue=ItemAttributes(frame),
            products=None,
            variants_bought=nothing_bought(),
        )
        if not np.isnan(past.prices).all():
            frame = frame.with_columns(price=pl.Series(past.prices, nan_to_null=True).cast(pl.Float64))
        return replace(past, catalogue=ItemAttributes(frame))

    @cached_property
    def own_catalogue(self) -> Catalogue:
        """What an engine of this dataset serves from: `products`, or else one made of `catalogue` and `status`."""
        return self.products or self._catalogue_of_frame({})

    def lasting_catalogue(self) -> Catalogue:
        """Return `own_catalogue` with each product's other ids too, for a folder."""
        return self.products or self._catalogue_of_frame({OTHER_IDS: aliases_by_product(self.items)})

    def _catalogue_of_frame(self, evidence: dict[str, pl.Series]) -> Catalogue:
        catalogue = of_frame(self.catalogue.frame, availabilities_of(self.status))
        sales, ages_known_after = sales_evidence(self.histories, self.n_items, self.end, self.has_time)
        return with_evidence(
            catalogue, sales | evidence, self.end if self.has_time else None, ages_known_after
        )

    def before(self, moment: float) -> "Dataset":
        return self.past(self.histories.times <= moment, moment)

    def person(self, visit: Visit) -> int:
        """The visit's row of `histories`, or -1."""
        if visit.user is not None:
            return self.users.find(visit.user)
        visitor = self.visitors.find(visit.visitor)
        return visitor + len(self.users) if visitor >= 0 else -1

    def buyers(self, orders: Sequence[str]) -> dict[str, tuple[str | None, str | None]]:
        """Return the customer, or else the visitor, who placed each of these orders, where just one did."""
        if not orders or not len(self.orders):
            return {}
        names = dict(zip(fingerprints_of_few(orders), orders, strict=True))
        baskets, columns = np.nonzero(np.isin(self.orders, np.array(list(names), np.uint64)))
        if not len(baskets):
            return {}
        events = np.flatnonzero(np.isin(self.histories.baskets, baskets))
        people = np.searchsorted(self.histories.offsets, events, "right") - 1
        owners = dict(zip(self.histories.baskets[events].tolist(), people.tolist(), strict=True))
        placed: dict[str, set[int]] = {}
        for basket, key in zip(baskets.tolist(), self.orders[baskets, columns].tolist(), strict=True):
            if basket in owners:
                placed.setdefault(names[key], set()).add(owners[basket])
        found: dict[str, tuple[str | None, str | None]] = {}
        customers = len(self.users)
        for order, (person, *others) in placed.items():
            if not others and person < customers:
                found[order] = self.users[person], None
            elif not others and person < customers + len(self.visitors):
                found[order] = None, self.visitors[person - customers]
        return found

    def queries(self, visits: Sequence[Visit], items: IdMap | None = None) -> Queries:
        """Return the visits as models read them. `items` may know more of the products' ids than `self.items`."""
        items = self.items if items is None else items
        people = np.array([self.person(visit) for visit in visits], np.int32)
        viewed = [items.known(visit.viewed) for visit in visits]
        cart = [items.known(visit.cart) for visit in visits]
        recent = [
            event
            for row, visit in enumerate(visits)
            if visit.events or viewed[row] or cart[row]
            for event in self._recent(row, visit, viewed[row], cart[row], items)
        ]
        if recent:
            history = Histories(*extended(self.histories.arrays, people, np.array(recent, float)))
        else:
            history = self.histories.take(people)
        current = self._without_restated(history, visits)
        if recent and (kept := current.still_in_cart()) is not None:
            current = current.where(kept)
        if recent or current is not history:
            history = self.weigh(current)
        return Queries(
            people,
            history,
            Ragged.of(viewed),
            Ragged.of(cart),
            self.end,
            self.half_life_days,
            [visit.text for visit in visits],
            [visit.attributes for visit in visits],
            [visit.context for visit in visits],
        )

    def queries_for(
        self, people: Indices, viewed: Ragged | None = None, cart: Ragged | None = None
    ) -> Queries:
        """`queries` for callers that already hold indices."""
        nothing = Ragged.empty(len(people))
        history = self.histories.take(people)
        for items, kind in ((viewed, VIEW), (cart, CART)):
            if items is not None:
                history = history.followed_by(self._in_this_visit(items, kind))
        blanks = [None] * len(people)
        return Queries(
            people, history, viewed or nothing, cart or nothing, self.end, self.half_life_days, *[blanks] * 3
        )

    def _without_restated(self, history: Histories, visits: Sequence[Visit]) -> Histories:
        """Drop the stored lines of the orders that a visit's events give anew, or cancel."""
        outdated = None
        for row, visit in enumerate(visits):
            if not visit.events or not len(self.orders) or not (restated := self._restated(visit)):
                continue
            span = slice(history.offsets[row], history.offsets[row + 1])
            baskets = history.baskets[span]
            if not len(stored := np.unique(baskets[baskets < len(self.orders)])):
                continue
            by_key = {
                key: basket
                for basket, keys in zip(stored.tolist(), self.orders[stored].tolist(), strict=True)
                for key in keys
            }
            for each, key in zip(
                restated, fingerprints_of_few([each.order for each in restated]), strict=True
            ):
                if key in by_key:
                    outdated = np.zeros(len(history.items), np.bool_) if outdated is None else outdated
                    kinds, is_line = history.kinds[span], baskets == by_key[key]
                    is_line &= (kinds == PURCHASE) | (each.is_cancelled & (kinds == RETURN))
                    outdated[span] |= is_line & (
                        (each.item == _ANY_ITEM) | (history.items[span] == each.item)
                    )
        return history if outdated is None else history.where(~outdated)

    def _restated(self, visit: Visit) -> list[_Restated]:
        found = []
        for event in visit.events:
            if event.basket and event.kind in ("purchase", CANCEL, VOID):
                item = self.items.find(event.item) if event.item else _ANY_ITEM
                if item >= 0 or not event.item:
                    found.append(_Restated(event.basket, item, event.kind == CANCEL))
        return found

    def _in_this_visit(self, items: Ragged, kind: int) -> Histories:
        count = len(items.items)
        blank = np.full(count, np.nan, np.float32)
        times, kinds = np.full(count, self.end), np.full(count, kind, np.uint8)
        baskets = np.full(count, CURRENT_BASKET, np.int32)
        return self.weigh(Histories(items.offsets, items.items, times, kinds, blank, baskets, blank))

    @cached_property
    def _kind_codes(self) -> dict[str, int]:
        return {
            name: code
            for name, code in self.settings.kind_codes().items()
            if code not in (IMPRESSION, SEARCH)
        }

    def _recent(
        self, row: int, visit: Visit, viewed: list[int], cart: list[int], items: IdMap
    ) -> list[tuple[float, ...]]:
        """The visit's events as (row, item, time, kind, value, basket)."""
        rows: list[tuple[float, ...]] = []
        baskets: dict[str | None, int] = {None: CURRENT_BASKET}
        for event in visit.events:
            item, kind = items.find(event.item), self._kind_codes.get(event.kind)
            if item >= 0 and kind is not None:
                # Whatever follows the training data happens at the model's present.
                time = self.end if event.time is None else min(event.time, self.end)
                basket = baskets.setdefault(event.basket, CURRENT_BASKET - len(baskets))
                rows.append((row, item, time, kind, np.nan if event.value is None else event.value, basket))
        rows += [(row, item, self.end, VIEW, np.nan, CURRENT_BASKET) for item in viewed]
        return rows + [(row, item, self.end, CART, np.nan, CURRENT_BASKET) for item in cart]


Dataset.contexts = PackedFrame("contexts")  # type: ignore[assignment]
