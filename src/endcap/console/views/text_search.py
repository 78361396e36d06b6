"""Finding names by what somebody has typed, whatever its case and accents."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from endcap.arrays import Array, Mask

_MOST_WORDS = 8


def searchable(columns: Iterable[pl.Series]) -> pl.Series:
    """Join the columns into one text a row: lower case, with no accents, and a space before and after."""
    texts = [pl.lit(each.cast(pl.String)) for each in columns]
    joined = pl.concat_str([pl.lit(""), *texts, pl.lit("")], separator=" ", ignore_nulls=True)
    plain = joined.str.normalize("NFKD").str.replace_all(r"\p{Mn}", "").str.to_lowercase()
    return pl.select(plain).to_series()


def holding(names: pl.Series, text: str) -> Mask:
    """Return which of the searchable `names` hold every word of `text`."""
    found = np.ones(len(names), np.bool_)
    for word in _words(text):
        found &= names.str.contains(word, literal=True).to_numpy()
    return found


def closest_first(names: pl.Series, text: str) -> Array:
    """Return the rows that hold every word: those with the most whole words first, and then the shortest."""
    rows = np.flatnonzero(holding(names, text))
    found, whole_words = names.gather(rows), np.zeros(len(rows), np.int32)
    for word in _words(text):
        whole_words += found.str.contains(f" {word} ", literal=True).to_numpy()
    return rows[np.lexsort((found.str.count_matches(" ", literal=True).to_numpy(), -whole_words))]


def _words(text: str) -> list[str]:
    return searchable([pl.Series([text])]).item().split()[:_MOST_WORDS]
