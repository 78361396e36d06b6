"""Columns of text, tidied."""

import html
from collections.abc import Callable

import polars as pl

from endcap.data.long_tables import piecewise

# "NA" is not here: it is somebody's id.
NO_ID = ["", "-", "null", "none", "nan", "n/a", "#n/a", "<na>", "\\n", "(not set)", "(blank)", "undefined"]
BLANK = [*(word for word in NO_ID if word != "nan"), "na", "--", "\u2013", "\u2014"]
_SPACE = " \t\r\n\0\u00a0\u200b\ufeff"


def of_distinct(values: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`change`, worked out once for each distinct value."""
    distinct = values.to_frame().lazy().unique(maintain_order=True).collect().to_series().drop_nulls()
    changed = change(distinct)
    if changed.dtype == distinct.dtype and changed.equals(distinct):
        return values
    return piecewise(
        values,
        lambda piece: piece.replace_strict(distinct, changed, default=None, return_dtype=changed.dtype),
    )


def as_type(values: pl.Series, kind: type[pl.DataType]) -> pl.Series:
    return values if values.dtype == kind else piecewise(values, lambda piece: piece.cast(kind))


def tidy(values: pl.Series) -> pl.Series:
    """Text without the space around it, its accents in one form; blank is null."""
    text, cell = as_type(values, pl.String), pl.first()
    size = cell.str.len_bytes()
    plain = (size > 0) & (cell.str.strip_chars(_SPACE).str.len_chars() == size)  # ASCII, and trimmed
    odd = text.to_frame().lazy().filter(~plain).unique().collect().to_series()
    clean = odd.str.strip_chars(_SPACE).str.replace_all("\u00a0", " ", literal=True).str.normalize("NFC")
    return replaced(text, odd, clean.replace("", None))


def replaced(values: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    """The very same series where nothing changes, so that a large one is not written again."""
    changed = old.ne_missing(new)
    return values.replace(old.filter(changed), new.filter(changed)) if changed.any() else values


def as_labels(lists: pl.Series) -> pl.Series:
    """Lists or arrays, however deep, as flat lists of text."""
    lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
    while isinstance(lists.dtype, pl.List) and isinstance(lists.dtype.inner, pl.List | pl.Array):
        lists = lists.list.eval(pl.element().explode(empty_as_null=False, keep_nulls=False))
    return lists.cast(pl.List(pl.String))


def keywords(values: pl.Series) -> pl.Series:
    """ "Out_of-Stock." as "out of stock"."""
    text = values.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
    return text.str.replace_all(r"[\W_]+", " ").str.strip_chars().replace("", None)


def one_spelling(labels: pl.Series) -> pl.Series:
    """Labels that differ only in letter case, all in the commonest form."""
    lower = labels.str.to_lowercase()
    if lower.n_unique() == labels.n_unique():
        return labels
    counts = labels.drop_nulls().to_frame("label").group_by("label", maintain_order=True).len()
    usual = counts.sort("len", descending=True, maintain_order=True)["label"]
    usual = usual.filter(usual.str.to_lowercase().is_first_distinct())
    return lower.replace(usual.str.to_lowercase(), usual)


def without_markup(values: pl.Series) -> pl.Series:
    if values.str.contains("<", literal=True).any():
        values = values.str.replace_all(r"(?is)<(script|style)\b.*?</(script|style)>|</?[a-z!][^>]*>", " ")
    return tidy(unescaped(values).str.replace_all(r"\s{2,}|[^\S ]", " "))


def unescaped(values: pl.Series) -> pl.Series:
    escaped = values.filter(values.str.contains(r"&#?\w+;")).unique()
    return values.replace(escaped, [html.unescape(text) for text in escaped]) if len(escaped) else values
