"""Text to words, the same way for a whole catalogue (polars) and for one query (plain Python)."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import polars as pl
from Stemmer import Stemmer

from endcap.arrays import Codes

BREAK = "\ue000"  # a private-use character. It reads as a word, so it can mark where a phrase ends

# Explicit ranges, because Python and polars disagree on what \w matches.
_UNSPACED = r"\u3040-\u30ff\u4e00-\u9fff"  # Japanese and Chinese: each character stands as a word
_BETWEEN = (
    r"\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\xbf\xd7\u2000-\u2bff\u3000-\u303f\ufe00-\ufeff\U0001f000-\U0001faff"
)
_WORD = f"[{_UNSPACED}]|[^{_BETWEEN}{_UNSPACED}]+"
_SILENT = r"['\u2019\u0300-\u036f]"  # apostrophes and accents
_MARKUP = r"</?[a-zA-Z][^<>]*>|&#?\w+;"


def words_of(text: str) -> list[str]:
    text = text.encode(errors="replace").decode()  # the stemmer refuses a lone surrogate
    return re.findall(_WORD, re.sub(_SILENT, "", unicodedata.normalize("NFKD", text).lower()))


def words_by_row(texts: pl.Series) -> pl.DataFrame:
    """`row` and `word` of every word, in order."""
    plain = without_markup(texts).str.normalize("NFKD").str.to_lowercase().str.replace_all(_SILENT, "")
    return by_row(plain.str.extract_all(_WORD).alias("word"))


def by_row(lists: pl.Series) -> pl.DataFrame:
    """The entries of a column of lists, each beside its `row`."""
    return lists.to_frame().with_row_index("row").explode(lists.name).drop_nulls()


def without_markup(texts: pl.Series) -> pl.Series:
    return texts.str.replace_all(_MARKUP, " ")


def stems_of(words: Sequence[str], language: str) -> list[str]:
    # A stemmer is cheap to make and not safe to share between threads.
    return Stemmer(language, 0).stemWords(words)


def singulars_of(words: Sequence[str], language: str) -> list[str]:
    """Stems that join a word with its plural, and keep "fishing" apart from "fish". Only English has them."""
    stems = stems_of(words, language)
    if language != "english":
        return stems
    singulars = [word.removesuffix("s") for word in words]
    return [stem if len(word) <= len(stem) + 1 else word for word, stem in zip(singulars, stems, strict=True)]


def stemmed(words: pl.Series, language: str) -> pl.Series:
    distinct = words.unique()
    stems = pl.Series(stems_of(distinct.to_list(), language), dtype=pl.String)
    return words.replace_strict(distinct, stems, return_dtype=pl.String)


def packed(texts: Sequence[str]) -> Codes:
    """Texts as one array, for a model's state."""
    return np.frombuffer("".join(f"{text}\0" for text in texts).encode(), np.uint8).copy()


def unpacked(array: Codes) -> list[str]:
    return array.tobytes().decode().split("\0")[:-1]
