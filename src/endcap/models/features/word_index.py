"""An inverted index of products' words, with how well each word describes each product.

A weight is BM25's, less the word's rarity, plus a bonus where the word names the product's type or category. Each two
neighbouring words of a name are also indexed as one, so that "lunchbox" finds LUNCH BOX.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from endcap.arrays import Array, Floats, Indices
from endcap.compute import even_blocks
from endcap.data.ragged import Weighted
from endcap.kernels.rows import sum_decayed
from endcap.models.base import State
from endcap.models.features.fields import as_text
from endcap.models.features.spelling import Speller
from endcap.models.features.words import BREAK, packed, singulars_of, stems_of, unpacked, words_by_row
from endcap.models.sparse import row_sums

Postings = tuple[Indices, Floats]  # items in rising order
NO_POSTINGS: Postings = np.empty(0, np.int32), np.empty(0, np.float32)

_NAMES = ("title", "category", "brand", "translations")  # the columns whose neighbouring words are joined
_ROWS_AT_ONCE = 20_000
# Bonuses, beside a BM25 weight of up to 1, for the words of a type's name and again for those of a category's.
_NAME_BONUS = 0.35  # shared among the words of the name
_HEAD_BONUS = (
    0.25  # for a word that ends a part of the name: "rice cakes" are cakes, and "pasta: canned" is pasta
)
_PARTS = r"[/:&,(]| - | and "
_EMPTY_ENDINGS = r"(?i) (?:products?|items?|supplies|range)\b"


@dataclass(frozen=True)
class Weighting:
    """How the words of a product are counted."""

    columns: Mapping[str, int]  # the times that each counts
    k1: float
    b: float
    mean_length: float | None = None  # in words; if not given, that of the products being read


@dataclass
class Lexicon:
    """A number for each stem, given as its words are met."""

    language: str
    stems: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, int] = field(default_factory=dict)  # the number of each word's stem

    @classmethod
    def within(cls, state: State, language: str) -> Self:
        stems = {stem: code for code, stem in enumerate(unpacked(state["stems"]))}
        spellings = zip(unpacked(state["spellings"]), state["spelling_stems"].tolist(), strict=True)
        return cls(language, stems, dict(spellings))

    def state(self) -> State:
        words = sorted(self.spellings)
        return {
            "stems": packed(list(self.stems)),
            "spellings": packed(words),
            "spelling_stems": np.array([self.spellings[word] for word in words], np.int32),
        }

    def weigh(self, products: pl.DataFrame, type_names: pl.Series, how: Weighting) -> tuple[Weighted, float]:
        """Return each product's weight for each of its stems, and the mean length that they were worked out for."""
        pieces = [
            self._count(products.slice(start, _ROWS_AT_ONCE), how.columns)
            for start in range(0, max(products.height, 1), _ROWS_AT_ONCE)
        ]
        times = Weighted.stacked([times for times, _ in pieces])
        lengths = np.concatenate([lengths for _, lengths in pieces])
        del pieces
        mean_length = how.mean_length or float(lengths.sum()) / max(len(lengths), 1) or 1.0
        damping = (how.k1 * (1 - how.b + how.b * lengths / mean_length)).repeat(times.lengths)
        weights = replace(times, weights=(times.weights / (times.weights + damping)).astype(np.float32))

        bonuses = self._bonuses(type_names)
        if "category" in products.columns:
            leaves = as_text(products["category"]).str.replace(r"\|.*", "").str.replace(r"^.*>", "")
            bonuses = bonuses.followed_by(self._bonuses(leaves))
        # A bonus adds to a word that the product has. It finds none in a column that the shop left out.
        bonuses = bonuses.where(bonuses.found_in(weights))
        runs = even_blocks(len(weights), _ROWS_AT_ONCE) or [(0, 0)]
        sums = [_summed(weights.between(*run).followed_by(bonuses.between(*run))) for run in runs]
        return Weighted.stacked(sums), mean_length

    def _count(self, products: pl.DataFrame, columns: Mapping[str, int]) -> tuple[Weighted, Floats]:
        """How often each row holds each stem, and its length in words."""
        single = joined = Weighted(np.zeros(products.height + 1, np.int64), *NO_POSTINGS)
        for column, count in columns.items():
            if count and column in products.columns:
                words = words_by_row(as_text(products[column])).with_columns(weight=count)
                single = single.followed_by(self._rows(words, products.height, are_spellings=True))
                if column in _NAMES:
                    joined = joined.followed_by(self._rows(_joined(words), products.height))
        return _summed(single.followed_by(joined)), row_sums(single)

    def _bonuses(self, names: pl.Series) -> Weighted:
        distinct = names.unique().drop_nulls().sort()
        marked = distinct.str.replace_all(_EMPTY_ENDINGS, "").str.replace_all(_PARTS, f" {BREAK} ")
        word, row = pl.col("word"), pl.col("row")
        is_head = row.ne_missing(row.shift(-1)) | (word.shift(-1) == BREAK)
        words = words_by_row(marked).with_columns(is_head=is_head).filter(word != BREAK)
        words = words.unique(["row", "word"], maintain_order=True)
        words = words.with_columns(
            weight=_NAME_BONUS / pl.len().over("row") + _HEAD_BONUS * pl.col("is_head")
        )
        bonuses = self._rows(words, len(distinct)).followed_by(self._rows(_joined(words), len(distinct)))
        codes = names.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1)
        return bonuses.take(codes.to_numpy(writable=True))

    def _rows(self, words: pl.DataFrame, count: int, are_spellings: bool = False) -> Weighted:
        """A table of `row`, `word` and `weight` as rows of stems."""
        distinct = words["word"].unique().sort().to_list()
        codes = [
            self.stems.setdefault(stem, len(self.stems)) for stem in singulars_of(distinct, self.language)
        ]
        if are_spellings:
            self.spellings.update(zip(distinct, codes, strict=True))
        stems = np.array(codes, np.int32)[words["word"].cast(pl.Enum(distinct)).to_physical().to_numpy()]
        offsets = np.searchsorted(words["row"].to_numpy(), np.arange(count + 1))
        return Weighted(offsets, stems, np.array(words["weight"], np.float32))


def _joined(words: pl.DataFrame) -> pl.DataFrame:
    """Each two neighbouring words as one. Two numbers stay apart."""
    word, before = pl.col("word"), pl.col("word").shift(1)
    are_numbers = before.str.contains(r"\d$") & word.str.contains(r"^\d")
    pairs = words.select("row", "weight", word=before + word, kept=(pl.col("row").diff() == 0) & ~are_numbers)
    return pairs.filter("kept")


def _summed(rows: Weighted) -> Weighted:
    return Weighted(*sum_decayed(*rows.arrays, np.empty(0), 0.0, 0.0))


class WordIndex:
    """Looks up the products of a stem, or of the words that a mistyped one may stand for."""

    def __init__(self, lexicon: State, postings: Weighted, language: str, typos: int) -> None:
        self._codes = {stem: code for code, stem in enumerate(unpacked(lexicon["stems"]))}
        self._spelling_stems: Array = lexicon["spelling_stems"]
        words = unpacked(lexicon["spellings"])
        self._speller = Speller(words, typos)
        self._by_root: dict[str, list[int]] = {}
        for at, root in enumerate(stems_of(words, language)):
            self._by_root.setdefault(root, []).append(at)
        self._postings = postings

    def holding(self, stem: str) -> list[Postings]:
        return [self._of(self._codes[stem])] if stem in self._codes else []

    def related(self, root: str) -> list[Postings]:
        """Of the words that stem to `root`, as "coloured" and "colouring" do."""
        return self._spelled(self._by_root.get(root, []))

    def abbreviated(self, word: str) -> list[Postings]:
        return self._spelled(self._speller.abbreviation(word))

    def guessed(self, word: str, unfinished: bool) -> list[Postings]:
        return self._spelled(self._speller.guesses(word, unfinished))

    def _spelled(self, words: list[int]) -> list[Postings]:
        return [self._of(code) for code in {int(self._spelling_stems[word]) for word in words}]

    def _of(self, code: int) -> Postings:
        start, stop = self._postings.offsets[code : code + 2].tolist()
        return self._postings.items[start:stop], self._postings.weights[start:stop]
