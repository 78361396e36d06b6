"""Where one product is shown: the lists that have held it, and the rules that act on it."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import polars as pl

from endcap.catalogue.description import ProductRecord
from endcap.engine.engine import Engine
from endcap.merchandising.rules import Rule
from endcap.shop.shop import Shop

DAYS = 7


class PlacementShare(NamedTuple):
    """Of one placement."""

    placement: str
    lists: int  # that held the product
    share: float  # of all its lists
    position: float  # on average


def exposure_of(shop: Shop, record: ProductRecord) -> list[PlacementShare]:
    """Return the placements that have lately served a product, under any of its ids, the commonest first."""
    is_it = pl.element().is_in([record.item_id, *record.aliases])
    position = pl.col("items").list.eval(is_it.arg_true()).list.first() + 1
    lately = shop.store.scan_served(columns=["time", "placement", "items"]).filter(
        pl.col("time") >= datetime.now(UTC) - timedelta(days=DAYS)
    )
    by_placement = (
        lately.select("placement", position=position)
        .group_by("placement")
        .agg(
            lists=pl.col("position").count(),
            share=pl.col("position").count() / pl.len(),
            position=pl.col("position").mean(),
        )
        .filter(pl.col("lists") > 0)
        .sort("lists", "placement", descending=[True, False])
    )
    return [PlacementShare(*row) for row in by_placement.collect(engine="streaming").iter_rows()]


def rules_on(engine: Engine, item: int) -> list[Rule]:
    """Return the rules that act on a product, but for those whose products depend on the request."""
    return [
        bound.rule
        for bound in engine.live.current().rules
        if bound.rule.enabled
        and not (bound.given or bound.hidden)
        and bound.mask(())[item] != (bound.action == "filter")
    ]
