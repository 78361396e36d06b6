"""The business figures, for groups that a `name` column marks. One that has nothing to divide by is blank."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from endcap.arrays import Mask
from endcap.data.events import DAY
from endcap.experiments.reporting.attribution import CLICKS
from endcap.experiments.reporting.journal import Journal

CHURN_DAYS = 90
_COUNTS = ("lists", "slots", "visitors", "buyers", "clicks", "orders", "revenue", "attributed_revenue")


def share(part: pl.Expr | str, whole: pl.Expr | str) -> pl.Expr:
    part, whole = (pl.col(each) if isinstance(each, str) else each for each in (part, whole))
    return pl.when(whole > 0).then(part.fill_null(0) / whole)


class Measures:
    """Holds what every grouping shares: the orders, the customers to date, and the products on sale."""

    def __init__(self, journal: Journal, since: float, with_imports: bool = True) -> None:
        columns = "person", "order", "time", "amount"
        lines = journal.purchases
        self._baskets = lines.group_by("order").agg(
            value=pl.col("amount").sum(), basket=pl.col("units").sum()
        )
        ever = lines.select(columns)
        if with_imports:
            ever = pl.concat([ever, journal.imported.select(columns)])
        customers = ever.group_by("person").agg(
            repeats=pl.col("order").n_unique() > 1,
            worth=pl.col("amount").sum(),
            first=pl.col("time").fill_null(0).min(),
            last=pl.col("time").max(),
        )
        seen = journal.sightings.group_by("person").agg(seen=pl.col("time").min())
        first, cut = pl.col("first"), journal.until - CHURN_DAYS * DAY
        self.customers = customers.join(seen, on="person", how="left").select(
            "person",
            "repeats",
            "worth",
            # Somebody who first ordered lately has not had the time to lapse.
            churned=pl.when(first < cut).then(pl.col("last") < cut),
            # A buyer who was never seen before their order says nothing of how long it took.
            hours=pl.when(first >= since, pl.col("seen") < first).then((first - pl.col("seen")) / 3600),
        )
        self._offered = journal.products.filter("offered").select("item")

    def of_shop(self, sightings: pl.DataFrame, carts: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
        """Rates are shares of visitors."""
        table = _joined(
            sightings.group_by("name").agg(visitors=pl.col("person").n_unique()),
            carts.group_by("name").agg(carters=pl.col("person").n_unique()),
            lines.group_by("name").agg(buyers=pl.col("person").n_unique()),
            *self._sales(lines),
        )
        return table.with_columns(
            add_to_cart_rate=share("carters", "visitors"),
            conversion_rate=share("buyers", "visitors"),
            revenue_per_visitor=share("revenue", "visitors"),
        ).drop("carters")

    def of_lists(
        self, lists: pl.DataFrame, credits: pl.DataFrame, by: Sequence[str]
    ) -> dict[str, pl.DataFrame]:
        """A table for each column in `by`. Rates are shares of lists."""
        kind = pl.col("event")

        def counted(where: pl.Expr) -> pl.Series:
            rows = credits.filter(where).select("list", "item").unique()["list"]
            return pl.Series(np.bincount(rows.to_numpy(), minlength=lists.height), dtype=pl.UInt32)

        shown = self._shown(lists, by)
        lists = lists.select(*by, "person", "fallback", slots=pl.col("items").list.len()).with_columns(
            clicks=counted(kind.is_in(CLICKS)),
            carts=counted(kind == "cart"),
            sales=counted(kind == "purchase"),
        )
        lines, tables = credits.filter(kind == "purchase"), {}
        for column in by:
            own = lists.group_by(name=column).agg(
                pl.col("slots", "clicks").sum(),
                lists=pl.len(),
                visitors=pl.col("person").drop_nulls().n_unique(),
                fallback_share=pl.col("fallback").mean(),
                click_through_rate=(pl.col("clicks") > 0).mean(),
                add_to_cart_rate=(pl.col("carts") > 0).mean(),
                conversion_rate=(pl.col("sales") > 0).mean(),
            )
            own = own.with_columns(
                shown_share=pl.Series([shown[column, name] for name in own["name"]], dtype=pl.Float64)
            )
            table = _joined(own, *self._sales(lines.with_columns(name=lists[column].gather(lines["list"]))))
            tables[column] = table.rename({"revenue": "attributed_revenue"}).with_columns(
                pl.col(pl.Categorical).cast(pl.String),
                attributed_revenue_per_visitor=share("attributed_revenue", "visitors"),
            )
        return tables

    def to_date(self) -> pl.DataFrame:
        """Of every customer that the shop has had, not only the period's buyers."""
        return self.customers.select(**_OF_CUSTOMERS)

    def _sales(self, lines: pl.DataFrame) -> list[pl.DataFrame]:
        amount = pl.col("amount")
        orders = lines.select("name", "order").unique().join(self._baskets, on="order")
        buyers = lines.select("name", "person").unique().join(self.customers, on="person")
        sold = lines.select("name", "item").unique().join(self._offered, on="item", how="semi")
        return [
            lines.group_by("name").agg(
                revenue=amount.sum(),
                return_rate=share(pl.col("returned").sum(), pl.col("units").sum()),
                long_tail_share=share((amount * pl.col("tail")).sum(), amount.sum()),
            ),
            orders.group_by("name").agg(
                orders=pl.len(), order_value=pl.col("value").mean(), items_per_basket=pl.col("basket").mean()
            ),
            sold.group_by("name").agg(sold_share=pl.len() / max(self._offered.height, 1)),
            buyers.group_by("name").agg(**_OF_CUSTOMERS),
        ]

    def _shown(self, lists: pl.DataFrame, by: Sequence[str]) -> dict[tuple[str, object], float]:
        """The share of the range in each group's lists. Slots are many, so each is read once for all groupings."""
        offered = self._offered["item"].to_numpy()
        size = int(offered.max(initial=0)) + 2  # the last stands for any product beyond them
        masks: dict[tuple[str, object], Mask] = defaultdict(lambda: np.zeros(size, np.bool_))
        kinds = lists.select(by).with_row_index().group_by(by).agg("index")
        for names, rows in zip(kinds.select(by).iter_rows(), kinds["index"], strict=True):
            seen = np.zeros(size, np.bool_)
            seen.put(lists["items"].gather(rows).explode().to_numpy(), True, mode="clip")
            for group in zip(by, names, strict=True):
                masks[group] |= seen
        return {group: mask[offered].sum() / max(len(offered), 1) for group, mask in masks.items()}


_OF_CUSTOMERS = {
    "repeat_rate": pl.col("repeats").mean(),
    "churn_rate": pl.col("churned").mean(),
    "customer_value": pl.col("worth").mean(),
    "hours_to_first_purchase": pl.col("hours").median(),
}


def _joined(table: pl.DataFrame, *others: pl.DataFrame) -> pl.DataFrame:
    for other in others:
        table = table.join(other, on="name", how="left")
    counts = [name for name in table.columns if name in _COUNTS or name == "sold_share"]
    return table.with_columns(pl.col(counts).fill_null(0))


def blank(table: pl.DataFrame) -> dict[str, float | None]:
    """The row of a group that has nothing in it."""
    return {name: 0 if name in _COUNTS else None for name in table.columns if name != "name"}
