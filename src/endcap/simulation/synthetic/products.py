"""The synthetic shop's catalogue."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.data.events import DAY
from endcap.simulation.synthetic.vocabulary import BRANDS, COLOURS, KINDS, TIERS

YEAR = 365 * DAY
END = datetime(2025, 11, 30, tzinfo=UTC).timestamp()
START = END - YEAR

_PRICE_BY_TIER = np.array([0.7, 1.0, 1.6])
_LAUNCHED_THIS_YEAR = 0.12
_NEVER_SEEN = 0.02
_SOLD_OUT = 0.04


def moments(seconds: Array) -> pl.Series:
    return pl.Series(seconds.astype(np.int64) * 10**6).cast(pl.Datetime("us", "UTC"))


def numbered(prefix: str, count: int) -> pl.Series:
    """P0001, P0002 and so on."""
    digits = pl.int_range(1, count + 1, eager=True).cast(pl.String).str.zfill(max(4, len(str(count))))
    return prefix + digits


class Products:
    """Product k is of kind k, for as many kinds as there are, and has always been on sale."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.kinds = KINDS[: max(1, count // 2)]
        self.n_brands = min(max(6, count // 400), len(BRANDS))
        nouns = {kind.noun: at for at, kind in enumerate(self.kinds)}
        self.complement = np.array([nouns.get(kind.goes_with, at) for at, kind in enumerate(self.kinds)])
        self.cycle = np.array([kind.cycle_days * DAY for kind in self.kinds])

        self.kind = np.arange(count) % len(self.kinds)
        self.brand = rng.integers(self.n_brands, size=count)
        self.tier = self.brand % len(TIERS)
        self.colour = rng.integers(len(COLOURS), size=count)
        # Log-normal: a few bestsellers and a long tail, which is longer in a larger shop.
        self.appeal = np.ceil(4 * rng.lognormal(0, np.log10(count + 10) / 3, count)).astype(np.int64)
        usual = np.array([kind.price for kind in self.kinds])[self.kind]
        self.price = np.ceil(2 * usual * _PRICE_BY_TIER[self.tier] * rng.lognormal(0, 0.15, count)) / 2 - 0.05

        age = rng.random(count)
        age[: len(self.kinds)] = 1
        self.created = np.select(
            [age < _NEVER_SEEN, age < _LAUNCHED_THIS_YEAR],
            [END, END - rng.random(count) * YEAR / 2],
            START - rng.random(count) * 2 * YEAR,
        ).round()
        self.frame = self._describe(rng)

    def __len__(self) -> int:
        return len(self.kind)

    def in_season(self, kinds: Array, times: Array) -> Array:
        """Demand as a share of the kind's peak."""
        peak = np.array([kind.peak_month for kind in self.kinds])[:, None]
        nearness = (1 + np.cos(2 * np.pi * (np.arange(365) / 365 - (peak - 0.5) / 12))) / 2
        by_day = np.where(peak > 0, 0.15 + 0.85 * nearness**2, 0.7)
        return by_day[kinds, (times % (365.25 * DAY) / DAY).astype(np.int64) % 365]

    def _describe(self, rng: np.random.Generator) -> pl.DataFrame:
        count = len(self)
        kinds = pl.DataFrame([kind._asdict() | {"varieties": list(kind.varieties)} for kind in self.kinds])
        frame = kinds[self.kind].with_columns(
            variety=pl.col("varieties").list.get(
                pl.Series(rng.integers(12, size=count)) % pl.col("varieties").list.len()
            ),
            brand=pl.Series(BRANDS).gather(self.brand),
            colour=pl.Series(COLOURS).gather(self.colour),
            tier=pl.Series(TIERS).gather(self.tier),
        )
        runs_out = pl.col("cycle_days") > 0  # its colour is only the packet's
        name = pl.format("{} {} {}", "brand", "variety", pl.col("noun").str.to_titlecase())
        coloured = pl.format("{}, {}", name, pl.col("colour").str.to_titlecase())
        frame = frame.with_columns(title=pl.when(runs_out).then(name).otherwise(coloured))
        edition = pl.int_range(1, pl.len() + 1).over("title")
        finish = pl.when(runs_out).then(pl.lit("")).otherwise(pl.format(" in {}", "colour"))
        return frame.select(
            item_id=numbered("P", count),
            title=pl.when(edition > 1).then(pl.format("{} No. {}", "title", edition)).otherwise("title"),
            description=pl.format(
                "{} {}{}, from the {} range by {}. {}", "variety", "noun", finish, "tier", "brand", "pitch"
            ),
            category="category",
            brand="brand",
            tags=pl.concat_list("noun", pl.col("variety").str.to_lowercase(), "tier"),
            price=pl.Series(self.price.round(2)),
            cost=pl.Series((self.price * rng.uniform(0.35, 0.8, count)).round(2)),
            stock=pl.Series(np.where(rng.random(count) < _SOLD_OUT, 0, rng.geometric(1 / 60, count))),
            created_at=moments(self.created),
            kind="noun",
            colour="colour",
        )
