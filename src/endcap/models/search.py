"""Products that match what was typed."""

from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.kernels.postings import merge
from endcap.kernels.rows import best_in_rows, look_up
from endcap.models.base import Evidence, Model, State, Why
from endcap.models.features.fields import FeatureSettings, Language, as_text, fields_of, require_columns
from endcap.models.features.spelling import Speller
from endcap.models.features.words import packed, stemmed, stems_of, unpacked, words_by_row, words_of

Matches = tuple[Indices, Floats]

_NOTHING: Matches = np.empty(0, np.int32), np.empty(0, np.float32)
_COUNTS = {"title": 3, "category": 2, "brand": 2, "tags": 2}
_MOST_WORDS = 16
_PER_WORD = 512.0  # above any sum of BM25 scores, so one number carries both the words matched and the score
_GUESSED = 0.7  # a corrected or completed word counts for less than one that was typed
_POPULARITY = 0.05  # enough to order equal matches


class Search(Model, name="search"):
    """BM25 over the catalogue's words, forgiving plurals, accents, typos and an unfinished last word.

    The matches are the products that hold the most words of the query, and at least half of them.
    """

    class Config(Model.Config):
        columns: dict[str, Annotated[NonNegativeInt, Field(le=20)]] = Field({})  # times that each counts
        typos: Annotated[int, Field(ge=0, le=2)] = 2  # at most; one from 4 letters, two from 8
        language: Language = "english"
        k1: NonNegativeFloat = 1.2
        b: Annotated[float, Field(ge=0, le=1)] = 0.75

    def _fit(self, data: Dataset) -> State:
        import bm25s

        config = self.config
        words = self._words(data.catalogue.frame)
        words = words.with_columns(stem=stemmed(words["word"], config.language))
        words = words.with_columns(code=pl.col("stem").rank("dense").cast(pl.Int32) - 1)
        stems = words["stem"].unique().sort().to_list()
        spellings = words.group_by("word").agg(pl.col("code").first()).sort("word")
        postings = Weighted(np.zeros(1, np.int64), *_NOTHING)
        if stems:
            documents: list[list[int]] = [[] for _ in range(data.n_items)]
            for row, codes in words.group_by("row").agg("code").iter_rows():
                documents[row] = codes
            index = bm25s.BM25(k1=config.k1, b=config.b)
            vocabulary = {stem: code for code, stem in enumerate(stems)}
            index.index((documents, vocabulary), create_empty_token=False, show_progress=False)
            table = index.scores
            postings = Weighted(
                table["indptr"].astype(np.int64), table["indices"].astype(np.int32), table["data"]
            )
        interest = data.interests()
        demand = np.log1p(np.bincount(interest.items, minlength=data.n_items))
        stop_words = bm25s.stopwords.STOPWORDS_EN if config.language == "english" else ()
        return {
            "stems": packed(stems),
            "spellings": packed(spellings["word"].to_list()),
            "spelling_stems": spellings["code"].to_numpy(writable=True),
            "stop_words": packed(stop_words),
            "offsets": postings.offsets,
            "items": postings.items,
            "scores": postings.weights,
            "lift": (1 + _POPULARITY * demand / demand.max(initial=1)).astype(np.float32),
        }

    def _words(self, frame: pl.DataFrame) -> pl.DataFrame:
        """`row` and `word`, repeated as often as the word's column counts."""
        require_columns(frame, list(self.config.columns), "catalogue")
        worded = [
            field.column for field in fields_of(frame, FeatureSettings()) if field.kind in ("text", "labels")
        ]
        counts = {column: _COUNTS.get(column, 1) for column in worded if frame[column].dtype != pl.Boolean}
        found = [words_by_row(pl.Series(dtype=pl.String))]
        for column, count in (counts | self.config.columns).items():
            found += [words_by_row(as_text(frame[column]))] * count
        return pl.concat(found)

    def _prepare(self, data: Dataset) -> None:
        state = self.state
        self._ids, self._offered = data.items, data.offered
        self._codes = {stem: code for code, stem in enumerate(unpacked(state["stems"]))}
        self._stop_words = frozenset(unpacked(state["stop_words"]))
        self._speller = Speller(unpacked(state["spellings"]), self.config.typos)

    def _postings(self, code: int, share: float) -> Matches:
        span = slice(*self.state["offsets"][code : code + 2])
        return self.state["items"][span], self.state["scores"][span] * np.float32(share) + np.float32(
            _PER_WORD
        )

    def _holding(self, word: str, stem: str, last: bool) -> Matches:
        """The products that hold one word of the query or, if none does, what it may stand for."""
        if stem in self._codes:
            return self._postings(self._codes[stem], 1.0)
        found = _NOTHING
        for code in set(self.state["spelling_stems"][self._speller.guesses(word, last)].tolist()):
            found = merge(*found, *self._postings(code, _GUESSED), False)
        return found

    def _matches(self, text: str | None) -> Matches:
        if not text or not (text := text.strip()):
            return _NOTHING
        typed = words_of(text)
        words = ([word for word in typed if word not in self._stop_words] or typed)[:_MOST_WORDS]
        distinct = dict(zip(stems_of(words, self.config.language), words, strict=True))
        items, values = _NOTHING
        for stem, word in distinct.items():
            items, values = merge(items, values, *self._holding(word, stem, word == typed[-1]), True)
        held = (values * np.float32(1 / _PER_WORD)).astype(np.int32)
        kept = held >= max(held.max(initial=0, where=self._offered[items]), (len(distinct) + 1) // 2)
        items = items[kept]
        scores = (values[kept] - held[kept].astype(np.float32) * np.float32(_PER_WORD)) * self.state["lift"][
            items
        ]
        if not (named := self._ids.known((text, text.upper(), text.lower()))[:1]):
            return items, scores
        first = np.array([2 * scores.max(initial=1)], np.float32)
        return merge(items, scores, np.array(named, np.int32), first, False)

    def matches(self, queries: Queries) -> Weighted:
        """Every match of each row's text, with its score."""
        items, scores = zip(_NOTHING, *map(self._matches, queries.texts), strict=True)
        return Weighted(np.cumsum(list(map(len, items))), np.concatenate(items), np.concatenate(scores))

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        found = self.matches(queries)
        return look_up(found.offsets, found.items, found.weights, candidates, -np.inf)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        found, barred = self.matches(queries), eligible.barred
        rows = found.offsets, found.items, found.weights
        return TopK(*best_in_rows(*rows, k, eligible.allowed, barred.offsets, barred.items))

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.of(Why.MATCHES, candidates)
