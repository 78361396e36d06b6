"""Products that match what was typed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from endcap.arrays import Floats, Indices
from endcap.data.change import Change
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.kernels.rows import look_up, sum_decayed
from endcap.kernels.text import merge
from endcap.models.base import Evidence, Model, State, Why, best_entries
from endcap.models.factors import item_counts
from endcap.models.features.fields import FeatureSettings, Language, as_text, fields_of, require_columns
from endcap.models.features.spelling import Speller
from endcap.models.features.words import packed, stems_of, unpacked, words_by_row, words_of
from endcap.models.sparse import row_sums

Matches = tuple[Indices, Floats]

_NOTHING: Matches = np.empty(0, np.int32), np.empty(0, np.float32)
_COUNTS = {"title": 3, "category": 2, "brand": 2, "tags": 2}
_STOP_WORDS = (
    "a an and are as at be but by for if in into is it no not of on or such that the their then there these "
    "they this to was will with"
)
_ROWS_AT_ONCE = 20_000
_MOST_WORDS = 16
_PER_WORD = 512.0  # above any sum of BM25 scores, so one number carries both the words matched and the score
_GUESSED = 0.7  # a corrected or completed word counts for less than one that was typed
_MOSTLY_NEW = 0.1  # with more of the catalogue new than this, all of it is read again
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
        counts, lexicon = self._counts(data.catalogue.frame), _Lexicon(self.config.language, {}, {})
        times = lexicon.count(data.catalogue.frame, counts)
        state = lexicon.arrays() | {
            "stop_words": packed(_STOP_WORDS.split() if self.config.language == "english" else ()),
            "columns": packed([column for column, count in counts.items() for _ in range(count)]),
            "mean_length": np.array([times.weights.sum(dtype=float) / max(data.n_items, 1)]),
        }
        return self._indexed(state, Weighted(np.zeros(data.n_items + 1, np.int64), *_NOTHING), times, data)

    def updated(self, change: Change) -> Self:
        """Only new and reworded products are read. The others keep their scores."""
        state, data = self.state, change.data
        fresh = np.flatnonzero(change.rewritten)
        if len(fresh) > _MOSTLY_NEW * data.n_items or not self._codes:
            return self.refitted(data)
        spellings = zip(unpacked(state["spellings"]), state["spelling_stems"].tolist(), strict=True)
        lexicon = _Lexicon(self.config.language, dict(self._codes), dict(spellings))
        times = lexicon.count(data.catalogue.frame[fresh], Counter(unpacked(state["columns"])))
        times = times.take(np.where(change.rewritten, change.rewritten.cumsum() - 1, -1).astype(np.int32))
        kept = Weighted(state["offsets"], state["items"], state["scores"]).transposed(self.n_items)
        kept = kept.take(np.where(change.rewritten, np.int32(-1), change.origins))
        return self.unfitted().restore(self._indexed(state | lexicon.arrays(), kept, times, data), {}, data)

    def _indexed(self, state: State, kept: Weighted, times: Weighted, data: Dataset) -> State:
        """`state` with its postings: each product's `kept` scores by stem, and Lucene's BM25 of its `times`."""
        config, n_stems = self.config, len(unpacked(state["stems"]))
        holders = item_counts(kept.items, n_stems) + item_counts(times.items, n_stems)
        rarity = np.log1p((data.n_items - holders + 0.5) / (holders + 0.5)).astype(np.float32)
        lengths = row_sums(times) / max(state["mean_length"].item(), 1e-9)
        damping = (config.k1 * (1 - config.b + config.b * lengths)).repeat(times.lengths)
        scores = replace(times, weights=rarity[times.items] / (1 + damping / times.weights))
        postings = scores.followed_by(kept).transposed(n_stems)
        return state | {
            "offsets": postings.offsets,
            "items": postings.items,
            "scores": postings.weights,
            "lift": _lift(data),
        }

    def _counts(self, frame: pl.DataFrame) -> dict[str, int]:
        require_columns(frame, list(self.config.columns), "catalogue")
        worded = [
            field.column for field in fields_of(frame, FeatureSettings()) if field.kind in ("text", "labels")
        ]
        counts = {column: _COUNTS.get(column, 1) for column in worded if frame[column].dtype != pl.Boolean}
        return counts | self.config.columns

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
        found = self.matches(queries)
        return best_entries(found.offsets, found.items, found.weights, k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.of(Why.MATCHES, candidates)


@dataclass
class _Lexicon:
    """A number for each stem, given as its words are met."""

    language: str
    stems: dict[str, int]
    spellings: dict[str, int]  # the number of each word's stem

    def count(self, frame: pl.DataFrame, counts: Mapping[str, int]) -> Weighted:
        """How often each row holds each stem, where a column's words count `counts` times."""
        pieces = list(frame.iter_slices(_ROWS_AT_ONCE)) or [frame]
        return Weighted.stacked([self._count_piece(piece, counts) for piece in pieces])

    def _count_piece(self, frame: pl.DataFrame, counts: Mapping[str, int]) -> Weighted:
        found = Weighted(np.zeros(frame.height + 1, np.int64), *_NOTHING)
        for column in filter(counts.get, counts):
            rows, words = words_by_row(as_text(frame[column]))
            offsets = np.searchsorted(rows.to_numpy(), np.arange(frame.height + 1))
            times = np.full(len(words), counts[column], np.float32)
            found = found.followed_by(Weighted(offsets, self._numbers(words), times))
        return Weighted(*sum_decayed(*found.arrays, np.empty(0), 0.0, 0.0))

    def _numbers(self, words: pl.Series) -> Indices:
        distinct = words.unique().sort().to_list()
        new = [word for word in distinct if word not in self.spellings]
        for word, stem in zip(new, stems_of(new, self.language), strict=True):
            self.spellings[word] = self.stems.setdefault(stem, len(self.stems))
        numbers = np.array([self.spellings[word] for word in distinct], np.int32)
        return numbers[words.cast(pl.Enum(distinct)).to_physical().to_numpy()]

    def arrays(self) -> State:
        words = sorted(self.spellings)
        return {
            "stems": packed(list(self.stems)),
            "spellings": packed(words),
            "spelling_stems": np.array([self.spellings[word] for word in words], np.int32),
        }


def _lift(data: Dataset) -> Floats:
    demand = np.log1p(item_counts(data.interests().items, data.n_items))
    return (1 + _POPULARITY * demand / demand.max(initial=1)).astype(np.float32)
