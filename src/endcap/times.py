"""Moments as seconds since 1970, which is how arrays and the store hold them."""

from typing import TypeVar

import polars as pl

Moments = TypeVar("Moments", pl.Expr, pl.Series)

_MICROSECONDS = 1_000_000


def epoch_seconds(moments: Moments) -> Moments:
    """Return the same number for the same moment, wherever it stands. Whole seconds are exact.

    polars divides one row exactly and many by the reciprocal, so a plain division makes equal times differ.
    """
    micros = moments.dt.epoch("us")
    return micros // _MICROSECONDS + micros % _MICROSECONDS * (1 / _MICROSECONDS)
