"""The word of a title that says what the product is: "doormat" in "DOORMAT UNION FLAG", and not "flag".

No grammar settles that for the titles that shops write, so it is learned from the catalogue. Each title has one head
noun. Products that share a head noun cost about the same and sit in the same category, and those that share only a
pattern, a brand or a material do not. Expectation-maximisation weighs that against where the word stands.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.models.features.words import BREAK, stemmed, without_markup, words_by_row

# Where a word stands. The main phrase is the title up to its first comma, dash or preposition.
LAST, FIRST, INSIDE, AFTER = range(4)
_POSITION_ODDS = np.array([1.0, 0.12, 0.25, 0.02])  # of being the head noun

# What a product comes in. So is any first word before "of" and a number, as in "tube of 12 pencils".
_PACK = r"(?i)\b(?:set|pack|box|pair|bag|lot|case) (?:of|de)\b|^\s*\p{L}+ (?:of|de) \d+\b"
_BREAKS = (
    r"(?i)[,(|]| [-\u2013\u2014] "
    r"| (?:with|w|for|in|of|by|from|mit|für|aus|avec|pour|en|de|du|à|con|para|per|di|da|com|em|met|voor|van) "
)
_PATTERN = r"(?i) (\p{L}+) design\s*$"  # "lunch bag fox design" is a bag
_NEVER_HEADS = (
    "the and an or no new set pack piece pieces pc pcs size design style colour color colours colors assorted "
    "small medium large mini big xs xl xxl cm mm ml kg oz lb "
    "red blue green pink yellow purple black white grey gray brown ivory navy beige silver gold"
)

_ROUNDS = 8
_HABIT = 0.5  # a shop has few types and many patterns, so the odds grow with this power of the titles that a word heads
_PRIOR_TITLES = 2.0  # a word starts with this many made-up titles, which are like the whole catalogue
_PRIOR_HEAD_SHARE = 0.25
_FEWEST_FOR_PHRASE = 3  # titles
_COLLOCATION = 0.5  # of the uses of a word: with so many before one noun, the two are a phrase
_PHRASE_GAIN = (
    0.5  # in nats: what the word before a noun must add to what the noun says of price and category
)
_STYLE_WORD = 0.05  # a word with less of its uses before this noun goes with anything


@dataclass(frozen=True, eq=False)
class HeadNouns:
    """What one catalogue taught, to read titles that come later.

    A title's head is a row of `noun` (a stem), `phrase` (with the stem before it, where the two belong together) and
    `name` (the phrase as it was written).
    """

    odds: pl.DataFrame  # of each `stem` being a head noun, wherever it stands
    phrases: pl.Series
    compounds: dict[str, str]  # words that are also written as two, with the second's stem: notebook, book

    @classmethod
    def learn(
        cls, titles: pl.Series, brands: pl.Series, traits: Sequence[Sequence[Array]]
    ) -> tuple["HeadNouns", pl.DataFrame]:
        """Return what was learned, and each title's head.

        Args:
            titles: Distinct titles.
            brands: The brand of each, or null.
            traits: What products of one type share, such as a price band. Each trait is one or more codings of the
                titles, with -1 for blank, whose evidence is averaged.
        """
        words = _with_odds(_title_words(titles, brands), traits)
        odds = words.group_by("stem").agg(pl.col("odds").log().mean().exp())
        split = words.filter(pl.col("joined").is_in(pl.col("singular").implode())).sort("stem")
        learned = cls(odds, words.filter("splits")["pair"].unique(), dict(split["joined", "stem"].rows()))
        return learned, learned._heads(words, len(titles))

    def of(self, titles: pl.Series, brands: pl.Series) -> pl.DataFrame:
        """Return the head of each title."""
        words = _title_words(titles, brands).join(self.odds, on="stem", how="left", maintain_order="left")
        unseen = _PRIOR_HEAD_SHARE / (1 - _PRIOR_HEAD_SHARE) * (_PRIOR_TITLES * _PRIOR_HEAD_SHARE) ** _HABIT
        return self._heads(words.with_columns(pl.col("odds").fill_null(unseen), is_phrase=False), len(titles))

    def _heads(self, words: pl.DataFrame, count: int) -> pl.DataFrame:
        odds = words["odds"] * _POSITION_ODDS[words["position"].to_numpy()]
        best = words.sort(odds, maintain_order=True).unique("row", keep="last")
        in_phrase = pl.col("pair").is_in(self.phrases.implode())
        is_split = pl.col("joined").is_in(list(self.compounds)).fill_null(False)
        compound = (
            pl.when(is_split)
            .then("joined")
            .when(pl.col("singular").is_in(list(self.compounds)))
            .then("singular")
        )
        best = best.select(
            "row",
            noun=pl.col("singular").replace_strict(
                self.compounds, default=pl.col("stem"), return_dtype=pl.String
            ),
            phrase=pl.when(in_phrase & ~is_split).then("pair").otherwise(pl.coalesce(compound, "stem")),
            name=pl.when(is_split | pl.col("is_phrase")).then("written_pair").otherwise("word"),
        )
        rows = pl.select(row=pl.int_range(count, dtype=pl.UInt32))
        return rows.join(best, on="row", how="left", maintain_order="left").drop("row")


def _title_words(titles: pl.Series, brands: pl.Series) -> pl.DataFrame:
    """The words that could be a head noun: `row`, `word`, `stem`, `position`, and the `pair` that each ends.

    `singular` is the word with no final s, and `joined` is the same of the pair, as one word.
    """
    text = without_markup(titles).str.replace_all(_PACK, " ").str.replace_all(_BREAKS, f" {BREAK} ")
    text = text.str.replace_all(_PATTERN, f" {BREAK} ${{1}}")
    text = text.str.replace_all(r"\b(\p{L})-(\p{L})", "${1}${2}")  # T-shirt
    word, row = pl.col("word"), pl.col("row")
    words = words_by_row(text).with_columns(part=(word == BREAK).cum_sum(), place=pl.int_range(pl.len()))
    words = words.filter(word.str.contains(r"^\p{L}{2,}$"), ~word.is_in(_NEVER_HEADS.split()))
    # A brand that opens the title is no part of the name.
    opening = words.with_columns(nth=pl.int_range(pl.len()).over("row"))
    brand_words = words_by_row(brands).with_columns(nth=pl.int_range(pl.len()).over("row"))
    words = opening.join(brand_words, on=["row", "word", "nth"], how="anti", maintain_order="left")
    starts_row = row.ne_missing(row.shift(1))
    in_main = pl.col("part") == pl.when(starts_row).then("part").forward_fill()
    ends_main = row.ne_missing(row.shift(-1)) | pl.col("part").ne_missing(pl.col("part").shift(-1))
    position = pl.when(~in_main).then(AFTER).when(ends_main).then(LAST).when(starts_row).then(FIRST)
    is_adjacent = ~starts_row & (pl.col("place").diff() == 1)
    singular = word.str.strip_suffix("s")
    return words.with_columns(stem=stemmed(words["word"], "english")).select(
        "row",
        "word",
        "stem",
        singular=singular,
        joined=pl.when(is_adjacent).then(word.shift(1) + singular),
        position=position.otherwise(INSIDE),
        pair=pl.when(is_adjacent).then(pl.col("stem").shift(1) + " " + pl.col("stem")),
        written_pair=pl.when(is_adjacent).then(word.shift(1) + " " + word),
    )


def _with_odds(words: pl.DataFrame, traits: Sequence[Sequence[Array]]) -> pl.DataFrame:
    """Add each word's `odds` of being its title's head noun, but for its position, and whether it ends a phrase."""
    if words.is_empty():
        return words.with_columns(odds=1.0, is_phrase=False, splits=False)
    rows, positions = words["row"].to_numpy(), words["position"].to_numpy()
    stems, pairs = _codes(words["stem"]), _codes(words["pair"])
    alone, paired = (_gain(groups, rows, traits) for groups in (stems, pairs))
    evidence = np.exp(np.maximum(alone, np.where(pairs >= 0, paired, -np.inf)))

    uses = np.bincount(stems)[stems]
    stems_in_place = 2 * stems + (positions == LAST)  # "whole milk" sets no habit for "milk chocolate"
    odds, prior = evidence, _PRIOR_TITLES * _PRIOR_HEAD_SHARE
    for _ in range(_ROUNDS):
        chance = odds * _POSITION_ODDS[positions]
        chance /= np.bincount(rows, chance)[rows]
        # A title does not vote on its own words, or any rare word would confirm itself.
        as_head, in_place = (
            np.bincount(each, chance)[each] - chance + prior for each in (stems, stems_in_place)
        )
        odds = evidence * in_place**_HABIT * as_head / (uses - 1 + _PRIOR_TITLES - as_head)

    pair_uses = np.bincount(pairs + 1)[pairs + 1]
    share_of_before = pair_uses / np.roll(uses, 1)
    added = np.bincount(pairs + 1, paired - alone)[pairs + 1] / pair_uses
    is_phrase = (share_of_before >= _COLLOCATION) | ((added > _PHRASE_GAIN) & (share_of_before > _STYLE_WORD))
    is_phrase &= (pairs >= 0) & (pair_uses >= _FEWEST_FOR_PHRASE)
    # A noun is not split for the sake of one or two other titles.
    splits = is_phrase & (uses - pair_uses >= _FEWEST_FOR_PHRASE)
    return words.with_columns(odds=odds, is_phrase=is_phrase, splits=splits)


def _codes(values: pl.Series) -> Array:
    return (values.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()


def _gain(groups: Array, rows: Array, traits: Sequence[Sequence[Array]]) -> Array:
    """For each word, the log of how much likelier the others of its group make its title's traits."""
    total = np.zeros(len(rows))
    for codings in traits:
        ratios = [_likelihood_ratio(groups + 1, coding, rows) for coding in codings]
        total += np.log(np.mean(ratios, axis=0))
    return total


def _likelihood_ratio(groups: Array, coding: Array, rows: Array) -> Array:
    values = coding[rows] + 1
    usual = np.bincount(coding + 1)[values] / max(np.count_nonzero(coding >= 0), 1)
    _, cell, sizes = np.unique(groups * (values.max() + 1) + values, return_inverse=True, return_counts=True)
    others = np.bincount(groups, values > 0)[groups] - (values > 0)
    likelihood = (sizes[cell] - 1 + _PRIOR_TITLES * usual) / (others + _PRIOR_TITLES)
    return np.where(values > 0, likelihood / usual, 1)
