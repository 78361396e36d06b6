"""Ways to group products, so that a taste for one carries over to its kind, brand or range."""

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.data.attributes import Catalogue
from endcap.models.features.fields import FeatureSettings, fields_of, guess_kind

_MOST = 4


def _codes(values: pl.Series) -> Indices:
    return (values.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy(writable=True)


def _as_one_label(lists: pl.Series) -> pl.Series:
    """The same for the same entries in any order. `list.sort` is thirty times slower on text."""
    joined = lists.cast(pl.List(pl.String)).list.join("|")
    distinct = joined.unique().drop_nulls()
    return joined.replace(
        distinct, pl.Series(["|".join(sorted(each.split("|"))) for each in distinct], dtype=pl.String)
    )


def groupings(catalogue: Catalogue) -> dict[str, Indices]:
    """Each item's group, or -1, by name of grouping. The first says what kind of thing a product is."""
    frame = catalogue.frame
    columns = {}
    if "title" in catalogue:
        titles = frame["title"].cast(pl.String).str.to_lowercase()
        if titles.n_unique() * 2 < len(titles):
            columns["title"] = titles
        else:
            columns["last word of title"] = titles.str.extract(r"(\p{L}{3,})\P{L}*$")
            columns["first word of title"] = titles.str.extract(r"(\p{L}{3,})")
    labels = [field.column for field in fields_of(frame, FeatureSettings()) if field.kind == "labels"]
    makers = [
        name
        for name in frame.columns
        if any(word in name for word in ("brand", "manufacturer", "vendor")) and guess_kind(frame[name])
    ]
    for name in dict.fromkeys([*labels, *makers]):
        values = frame[name]
        columns[name] = _as_one_label(values) if values.dtype == pl.List else values.cast(pl.String)
    found = {
        name: _codes(values) for name, values in columns.items() if 2 < values.n_unique() <= len(values) / 2
    }
    makers = sorted((name for name in makers if name in found), key=lambda name: -found[name].max())[:1]
    preferred = ["title", "last word of title", "category", *makers, *found]
    chosen = {
        name: found[name] for name in [name for name in dict.fromkeys(preferred) if name in found][:_MOST]
    }
    if makers and (kind := next(iter(chosen))) != makers[0]:
        ranges = pl.Series(chosen[kind].astype(np.int64) * len(frame) + found[makers[0]])
        chosen[f"{kind} and {makers[0]}"] = np.where(
            (chosen[kind] < 0) | (found[makers[0]] < 0), -1, _codes(ranges)
        )
    return chosen
