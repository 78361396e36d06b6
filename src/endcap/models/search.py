"""Products that match what was typed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from math import log1p
from typing import Annotated, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from endcap.arrays import Floats, Indices, Mask
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.partitions import mapped_if_large
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.data.searches import answered_searches
from endcap.kernels.rows import look_up
from endcap.kernels.text import merge
from endcap.models.base import Evidence, Model, State, Why, best_entries
from endcap.models.features.embeddings import ModelName
from endcap.models.features.fields import FeatureSettings, Language, fields_of, require_columns
from endcap.models.features.meaning import Meanings
from endcap.models.features.spelling import USUAL_NAMES, USUAL_SPELLINGS
from endcap.models.features.word_index import NO_POSTINGS, Lexicon, Postings, Weighting, WordIndex
from endcap.models.features.words import packed, singulars_of, stems_of, unpacked, words_of
from endcap.models.popularity import popularity
from endcap.models.product_types import ProductTypes, product_types
from endcap.models.table import matrix_in, state_of

_COUNTS = {"title": 3, "translations": 3, "category": 2, "brand": 2, "tags": 2}
_STOP_WORDS = (
    "a an and are as at be but by for if in into is it no not of on or such that the their then there these "
    "they this to was will with"
)
_MOST_WORDS = 16
LONGEST_SYNONYM = 6  # in words
_PER_WORD = 64.0  # above any sum of weights, so one number carries both the words matched and their weight
_MOSTLY_NEW = 0.1  # with more of the catalogue new than this, all of it is read again

# Shares of a word's weight.
_INDIRECT = 0.9  # for a synonym or an abbreviation
_GUESSED = 0.7  # for a corrected or completed word, or another form of it
_PHRASE = 1.15  # for two words that stand side by side, as they were typed

# A score is the exponential of a sum, in which these are the factors.
_WORDS = 3.0  # of the fit: the mean weight of the query's words, which is about 1 for the name of a type
_APPEAL = 10.0  # of sales (0 to 1) times the fit (up to 1): a passing mention does little for a bestseller
_CHOSEN = 5.0  # of the root of the share of a query's searchers who chose the product

_SALES_HALF_LIFE_DAYS = 28.0
_TYPE_SHARE = 0.35  # of a product's appeal, that comes from the sales of its type
_FEWEST_SALES = 100  # the top of the scale of sales is no lower, so a handful of orders decides little
_NEW_APPEAL = 0.6  # until it has had the time to sell, a new product counts as a fair seller
_MEANING = 2.0  # the fit that a cosine of 1 adds
_FEWEST_SEARCHERS = 3  # who chose a product; so no one person's query or choice is kept
_PRIOR_SEARCHERS = 5
_CHOSEN_OFTEN = 0.1  # with this share of its searchers, a product is a match whatever its words

# The index depends on the catalogue alone, so a backtest's search and its baseline share it.
_indexes: WeakKeyDictionary[object, dict[str, State]] = WeakKeyDictionary()


class _Found(NamedTuple):
    """By row of a batch."""

    matches: Weighted
    is_partial: tuple[bool, ...]


class Search(Model, name="search"):
    """Matches words, split or joined and however spelled, and orders by the product's type, its sales and clicks.

    The matches are the products that hold the most words of the query, and at least half of them.
    """

    class Config(Model.Config):
        columns: dict[str, Annotated[NonNegativeInt, Field(le=20)]] = Field({})  # times that each counts
        typos: Annotated[int, Field(ge=0, le=2)] = 2  # at most; one from 4 letters, two from 8
        language: Language = "english"
        k1: NonNegativeFloat = 1.2
        b: Annotated[float, Field(ge=0, le=1)] = 0.75
        sales: Annotated[float, Field(ge=0, le=2)] = (
            1.0  # how much recent sales count; 0 goes by the words alone
        )
        clicks: bool = True  # learn what people chose after each logged search
        text_model: ModelName = None  # finds products by meaning where no product holds every word

    counts_in_sums = True

    def _fit(self, data: Dataset) -> State:
        known = _indexes.setdefault(data.catalogue, {})
        key = self.config.model_dump_json(exclude={"sales", "clicks", "typos"})
        if key not in known:
            known[key] = mapped_if_large(self._index(data), data)
        return known[key] | self._demand(data)

    def _index(self, data: Dataset) -> State:
        config, frame, types = self.config, data.catalogue.frame, product_types(data)
        lexicon, columns = Lexicon(config.language), self._columns(frame)
        weights, mean_length = lexicon.weigh(
            frame, types.named(types.codes), Weighting(columns, config.k1, config.b)
        )
        return {
            **lexicon.state(),
            **state_of(weights.transposed(len(lexicon.stems)), "postings"),
            **(Meanings.learn(frame, config.text_model) if config.text_model else {}),
            "columns": packed([column for column, count in columns.items() for _ in range(count)]),
            "mean_length": np.array([mean_length]),
        }

    def _columns(self, frame: pl.DataFrame) -> dict[str, int]:
        require_columns(frame, list(self.config.columns), "catalogue")
        worded = [
            each.column for each in fields_of(frame, FeatureSettings()) if each.kind in ("text", "labels")
        ]
        counts = {column: _COUNTS.get(column, 1) for column in worded if frame[column].dtype != pl.Boolean}
        return counts | self.config.columns

    def _demand(self, data: Dataset) -> State:
        """What sells, and what was chosen after each search."""
        sales, _ = popularity(data, _SALES_HALF_LIFE_DAYS if data.has_time else None)
        types = product_types(data).codes
        of_type = np.where(types >= 0, np.bincount(types + 1, sales)[types + 1], sales)
        own, of_type = (
            np.log1p(each) / np.log1p(each.max(initial=_FEWEST_SALES)) for each in (sales, of_type)
        )
        appeal = (1 - _TYPE_SHARE) * own + _TYPE_SHARE * of_type
        if data.increment and "queries" in self.state:  # searches are counted again with the whole history
            return {"appeal": appeal.astype(np.float32)}
        queries, chosen = self._choices(data)
        return {"appeal": appeal.astype(np.float32), "queries": packed(queries), **state_of(chosen, "chosen")}

    def _choices(self, data: Dataset) -> tuple[list[str], Weighted]:
        """The queries that several people answered alike, and the share of each one's searchers by product."""
        people, texts, chosen = answered_searches(
            data.searches if self.config.clicks else data.searches.clear(), data.histories
        )
        keys = {text: self.key_of(text) for text in set(texts)}
        searches = pl.DataFrame(
            {"query": pl.Series([keys[text] for text in texts], dtype=pl.String), "person": people}
        )
        searches = searches.with_columns(searchers=pl.col("person").n_unique().over("query"))
        pairs = (
            searches[chosen.rows]
            .with_columns(item=chosen.items)
            .group_by("query", "item")
            .agg(pl.col("person").n_unique(), pl.col("searchers").first())
            .filter(pl.col("person") >= _FEWEST_SEARCHERS, pl.col("query") != "")
            .sort("query", "item")
        )
        rows = pairs.group_by("query", maintain_order=True).len()
        offsets = np.append(0, rows["len"].cum_sum()).astype(np.int64)
        shares = np.array(pairs["person"] / (pairs["searchers"] + _PRIOR_SEARCHERS), np.float32)
        return rows["query"].to_list(), Weighted(offsets, np.array(pairs["item"], np.int32), shares)

    def updated(self, change: DataChange) -> Self:
        """Only new and reworded products are read. The others keep their weights."""
        data, fresh = change.data, np.flatnonzero(change.rewritten)
        if len(fresh) > _MOSTLY_NEW * data.n_items or not len(self.state["columns"]):
            refitted = self.refitted(data)
            if data.increment is None or "queries" not in self.state:
                return refitted
            # An increment has no searches to count, so what was chosen after each one is carried over.
            learned = {"queries": self.state["queries"], **state_of(self._chosen, "chosen")}
            return self.unfitted().restore(refitted.state | learned, {}, data)
        if not len(fresh) and np.array_equal(change.origins, np.arange(self.n_items)):
            return self.unfitted().restore(self.state | self._demand(data), {}, data)
        lexicon, types = Lexicon.within(self.state, self.config.language), product_types(data)
        new, _ = lexicon.weigh(
            data.catalogue.frame[fresh], types.named(types.codes[fresh]), self._weighting()
        )
        new = new.take(np.where(change.rewritten, change.rewritten.cumsum() - 1, -1).astype(np.int32))
        kept = matrix_in(self.state, "postings").transposed(self.n_items)
        kept = kept.take(np.where(change.rewritten, np.int32(-1), change.origins))
        postings = new.followed_by(kept).transposed(len(lexicon.stems))
        state = self.state | lexicon.state() | state_of(postings, "postings") | self._demand(data)
        if self._meanings:
            state |= Meanings.learn(data.catalogue.frame, self.config.text_model, self._meanings)
        return self.unfitted().restore(state, {}, data)

    def _weighting(self) -> Weighting:
        columns = Counter(unpacked(self.state["columns"]))
        return Weighting(columns, self.config.k1, self.config.b, self.state["mean_length"].item())

    def _prepare(self, data: Dataset) -> None:
        if "appeal" not in self.state:  # saved by 0.2.0, whose index had no joined words or types
            self.state = self._fit(data)
        state, config = self.state, self.config
        self._ids, self._offered, self._appeal = data.items, data.offered, state["appeal"]
        self._indexes = [WordIndex(state, matrix_in(state, "postings"), config.language, config.typos)]
        self._queries = {query: row for row, query in enumerate(unpacked(state["queries"]))}
        self._chosen = matrix_in(state, "chosen")
        self._meanings = Meanings(state, config.text_model) if config.text_model else None
        self._synonyms = self._by_stems(())

    def with_synonyms(self, synonyms: Iterable[tuple[str, str]]) -> Self:
        """Return a copy in which the first phrase of each pair also finds what the second does."""
        model = copy(self)
        model._synonyms = self._by_stems(synonyms)
        return model

    def among(self, allowed: Mask) -> Self:
        """Return a copy in which a product that may not be shown hides no match of fewer words."""
        model = copy(self)
        model._offered = allowed[: self.n_items]
        return model

    def with_products(self, items: Indices, products: pl.DataFrame, types: ProductTypes) -> Self:
        """Return a copy that also finds products by their words of today.

        Args:
            items: Those added or reworded since training, in rising order. New ones follow the trained ones.
            products: A row for each.
            types: Of the catalogue that this model was fitted on.
        """
        lexicon = Lexicon(self.config.language)
        trained = self._weighting()
        # The trained products are found by id in another way, and may have had no titles.
        weighting = replace(trained, columns={"item_id": 1, "title": 1, **trained.columns})
        weights, _ = lexicon.weigh(products, types.named(types.of_new(products).types), weighting)
        postings = weights.transposed(len(lexicon.stems))
        postings = Weighted(postings.offsets, items[postings.items], postings.weights)
        added = 0, max(int(items.max(initial=0)) + 1 - self.n_items, 0)
        model = copy(self)
        model._indexes = [
            self._indexes[0],
            WordIndex(lexicon.state(), postings, self.config.language, self.config.typos),
        ]
        model._appeal = np.pad(self.state["appeal"], added, constant_values=_NEW_APPEAL)
        model._offered = np.pad(self._offered[: self.n_items], added, constant_values=True)
        model.n_items = len(model._appeal)
        return model

    def with_products_of(self, other: "Search") -> Self:
        """Return a copy that also finds the products which `with_products` gave another search of this shop."""
        model = copy(self)
        model._indexes = [self._indexes[0], *other._indexes[1:]]
        model._appeal, model._offered, model.n_items = other._appeal, other._offered, other.n_items
        return model

    def _by_stems(self, synonyms: Iterable[tuple[str, str]]) -> dict[tuple[str, ...], list[list[str]]]:
        table = defaultdict(list)
        for typed, meant in (*synonyms, *(USUAL_NAMES if self.config.language == "english" else ())):
            if (phrase := self._words(typed)) and (other := self._words(meant)):
                table[tuple(self._stems(phrase))].append(self._stems(other))
        return dict(table)

    def _words(self, text: str) -> list[str]:
        typed = words_of(text)
        stop_words = STOP_WORDS if self.config.language == "english" else ()
        return ([word for word in typed if word not in stop_words] or typed)[:_MOST_WORDS]

    def _stems(self, words: Sequence[str]) -> list[str]:
        return singulars_of(words, self.config.language)

    def key_of(self, text: str) -> str:
        """Return a query's stems in a fixed order, which is the same for all the ways of typing it."""
        return " ".join(sorted(set(self._stems(self._words(text)))))

    def _holding(self, stem: str) -> Postings:
        """The products that hold a stem, under either of its usual spellings."""
        stems = (stem, *_OTHER_SPELLINGS.get(stem, ()))
        return _best_of(found for index in self._indexes for each in stems for found in index.holding(each))

    def _holding_all(self, stems: list[str]) -> Postings:
        """The products that hold every word of a phrase, or the phrase as one word."""
        items, sums = _added([self._holding(stem) for stem in stems], [1 / len(stems)] * len(stems))
        every = sums >= _PER_WORD * len(stems)
        return items[every], sums[every] - np.float32(_PER_WORD * len(stems))

    def _readings(self, words: list[str], stems: list[str]) -> Iterator[tuple[range, Postings, float]]:
        """Each run of the query's words, with products that stand for it and how much they count."""
        joined = self._stems([first + second for first, second in pairwise(words)])
        roots = stems_of(words, self.config.language)
        renamed = list(self._other_names(stems))
        yield from ((run, found, _INDIRECT) for run, found in renamed)
        # "Wrapping paper" is one name, so "wrapping" does not also stand for "wraps".
        in_name = {at for run, (items, _) in renamed if len(run) > 1 and len(items) for at in run}
        for at, (word, stem, root) in enumerate(zip(words, stems, roots, strict=True)):
            yield range(at, at + 1), self._holding(stem), 1.0
            for index in self._indexes:
                for each in () if at in in_name else (root, *_OTHER_SPELLINGS.get(root, ())):
                    yield range(at, at + 1), _best_of(index.related(each)), _GUESSED
                yield range(at, at + 1), _best_of(index.abbreviated(word)), _INDIRECT
            if at < len(joined):
                yield range(at, at + 2), self._holding(joined[at]), _PHRASE

    def _other_names(self, stems: list[str]) -> Iterator[tuple[range, Postings]]:
        """Each run of the query's words that has a synonym, with the products that hold that."""
        for at in range(len(stems)):
            for stop in range(at + 1, min(at + LONGEST_SYNONYM, len(stems)) + 1):
                for other in self._synonyms.get(tuple(stems[at:stop]), ()):
                    yield range(at, stop), self._holding_all(other)

    def _by_words(self, text: str) -> tuple[Postings, bool, bool]:
        """The matches with the mean weight of the query's words; whether they lack a word; whether one was guessed."""
        words = list(dict.fromkeys(self._words(text)))
        if not words:
            return NO_POSTINGS, True, False
        by_word = [NO_POSTINGS] * len(words)
        for run, (items, weights), share in self._readings(words, self._stems(words)):
            for at in run if len(items) else ():
                by_word[at] = _best_of([by_word[at], (items, weights * np.float32(share))])
        is_guessed = not all(len(items) for items, _ in by_word)
        for at, word in enumerate(words):
            if not len(by_word[at][0]):
                is_last = at == len(words) - 1
                items, weights = _best_of(
                    found for index in self._indexes for found in index.guessed(word, is_last)
                )
                by_word[at] = items, weights * np.float32(_GUESSED)
        rarities = [log1p(len(self._appeal) / max(len(items), 1)) for items, _ in by_word]
        items, sums = _added(by_word, [rarity / sum(rarities) for rarity in rarities])
        held = (sums * np.float32(1 / _PER_WORD)).astype(np.int32)
        most = int(held.max(initial=(len(words) + 1) // 2, where=self._offered[items]))
        kept = held >= most
        weights = sums[kept] - held[kept].astype(np.float32) * np.float32(_PER_WORD)
        return (items[kept], weights), bool(most < len(words) or not kept.any()), is_guessed

    def _matches(self, text: str | None) -> tuple[Postings, bool]:
        """The matches with their scores, and whether none of them holds every word."""
        if not text or not (text := text.strip()):
            return NO_POSTINGS, False
        (items, fit), is_partial, is_guessed = self._by_words(text)
        named = self._ids.known((text, text.upper(), text.lower()))[:1]
        if self._meanings and (is_partial or is_guessed) and not named:
            near, cosines = self._meanings.nearest(text, self._offered)
            items, fit = merge(items, fit, near, np.float32(_MEANING) * cosines, True)
        logs = _WORDS * fit + (_APPEAL * self.config.sales) * self._appeal[items] * np.minimum(fit, 1)
        if self._queries and (row := self._queries.get(self.key_of(text))) is not None:
            items, logs = self._with_choices(items, logs, row)
        if named:
            first = np.array([logs.max(initial=0) + 1], np.float32)
            items, logs = merge(items, logs, np.array(named, np.int32), first, False)
        return (items, np.exp(logs - logs.max(initial=0))), is_partial and not named

    def _with_choices(self, items: Indices, logs: Floats, row: int) -> Postings:
        """Raise what people chose after this query, and add what they often chose that its words missed."""
        chosen = self._chosen.between(row, row + 1)
        is_match = np.isin(chosen.items, items)
        kept = is_match | (chosen.weights >= _CHOSEN_OFTEN)
        start = np.where(is_match, 0, np.median(logs) if len(logs) else 0)
        raised = (start + _CHOSEN * np.sqrt(chosen.weights)).astype(np.float32)
        return merge(items, logs, chosen.items[kept], raised[kept], True)

    def matches(self, queries: Queries) -> Weighted:
        """Return every match of each row's text, with its score. The best scores 1 at most."""
        return self._found(queries).matches

    def is_partial(self, queries: Queries, row: int) -> bool:
        """Return whether no product holds every word of a row's text."""
        return self._found(queries).is_partial[row]

    def _found(self, queries: Queries) -> _Found:
        if self not in queries.memo:
            rows = [self._matches(text) for text in queries.texts]
            items, scores = zip(NO_POSTINGS, *(matches for matches, _ in rows), strict=True)
            offsets = np.cumsum(list(map(len, items)))
            matches = Weighted(offsets, np.concatenate(items), np.concatenate(scores))
            queries.memo[self] = _Found(matches, tuple(is_partial for _, is_partial in rows))
        found: _Found = queries.memo[self]
        return found

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return look_up(*self.matches(queries).arrays, candidates, -np.inf)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        return best_entries(*self.matches(queries).arrays, k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.of(Why.MATCHES, candidates)


def _best_of(lists: Iterable[Postings]) -> Postings:
    """The union, with each product's largest weight."""
    filled = [each for each in lists if len(each[0])]
    return reduce(partial(_merged, adds=False), filled) if filled else NO_POSTINGS


def _added(lists: list[Postings], shares: list[float]) -> Postings:
    """The union, with `_PER_WORD` for each list that holds a product, plus its weights in these shares."""
    scaled = [
        (items, weights * np.float32(share) + np.float32(_PER_WORD))
        for (items, weights), share in zip(lists, shares, strict=True)
    ]
    return reduce(partial(_merged, adds=True), scaled)


def _merged(left: Postings, right: Postings, adds: bool) -> Postings:
    return merge(left[0], left[1], right[0], right[1], adds)


def _spellings_by_stem() -> dict[str, list[str]]:
    others = defaultdict(list)
    for pair in USUAL_SPELLINGS:
        for first, second in {tuple(stem(pair, "english")) for stem in (stems_of, singulars_of)}:
            others[first].append(second)
            others[second].append(first)
    return dict(others)


STOP_WORDS = frozenset(_STOP_WORDS.split())
_OTHER_SPELLINGS = _spellings_by_stem()
