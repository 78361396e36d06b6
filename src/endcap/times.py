"""Moments as seconds since 1970, which is how arrays and the store hold them."""

from math import inf
from typing import NamedTuple, TypeVar

import polars as pl

from endcap.arrays import Times

Moments = TypeVar("Moments", pl.Expr, pl.Series)

_MICROSECONDS = 1_000_000


def epoch_seconds(moments: Moments) -> Moments:
    """Return the same number for the same moment, wherever it stands. Whole seconds are exact.

    polars divides one row exactly and many by the reciprocal, so a plain division makes equal times differ.
    """
    micros = moments.dt.epoch("us")
    return micros // _MICROSECONDS + micros % _MICROSECONDS * (1 / _MICROSECONDS)


class ClosedGap(NamedTuple):
    """The silence between an old export and the live events, which training closed by moving those events back."""

    start: float = inf  # a model's later times were moved
    seconds: float = 0.0

    def on_calendar(self, times: Times) -> Times:
        """Return when a model's events really happened."""
        return times + self.seconds * (times > self.start) if self.seconds else times
