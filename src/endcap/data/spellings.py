"""Products whose names or codes differ only in letter case."""

import polars as pl

_WORDS = r"^(?:(?:\p{Lu}?\p{Ll}+|\p{Lu}+)(?:[^\p{L}\d]+|$))+$"  # as "Rye loaf" is, and the code "aB3x" is not


def usual_spellings(ids: pl.Series, titles: pl.Series, counts: pl.Series) -> pl.Series:
    """For each of some distinct ids, the commonest spelling of the same product.

    Ids that differ only in case are one product if their titles are equal too. With no titles, they are one if
    they read as names, since generated codes may well differ only in case.
    """
    folded = ids.str.to_lowercase()
    if folded.is_unique().all():
        return ids
    title = pl.col("title").str.to_lowercase().str.replace_all(r"\s+", " ")
    is_name = pl.col("id").str.contains(_WORDS) & (pl.col("id").str.len_chars() > 2)
    is_name |= pl.col("id").str.contains(" ", literal=True)
    meaning = pl.coalesce(title, pl.when(is_name).then("folded").otherwise(pl.lit("\0") + pl.col("id")))
    spellings = pl.DataFrame({"id": ids, "folded": folded, "title": titles.cast(pl.String), "count": counts})
    usual = pl.col("id").get(pl.col("count").arg_max()).over("folded", "meaning")
    return spellings.with_columns(meaning=meaning).select(usual).to_series()
