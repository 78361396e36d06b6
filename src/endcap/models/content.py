"""Content-based filtering: products like those that a person chose, by what the catalogue says of them."""

from functools import cached_property
from typing import Annotated, Self
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from endcap.arrays import Floats, Indices
from endcap.data.attributes import ItemAttributes
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.events import RATING, DataSettings
from endcap.data.partitions import mapped_if_large
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.kernels.rows import look_up
from endcap.models.base import Evidence, Model, State, Why, best_of, distinct
from endcap.models.factors import FactorIndex
from endcap.models.features.embeddings import EmbeddingSettings, embed, learn_embeddings
from endcap.models.features.encoder import Encoder
from endcap.models.features.fields import FeatureSettings, as_text, fields_of
from endcap.models.features.similarity import ProductVectors, neighbour_table, padded, singly
from endcap.models.sparse import top_products
from endcap.models.table import matrix_in, state_of, strongest, table_top

_PRIOR_RATINGS = 2  # neutral ratings that everyone starts with, so that one good rating still counts
_SCANNED = 512  # so few eligible products are all scored
_SEEDS = 16  # the items of a history whose neighbours become candidates
_SHORT = 10
_MOSTLY_NEW = 0.1  # with more of the catalogue new than this, its terms are learned again

# A fit reads the catalogue alone, so hybrids and backtests that hold the same one share it.
_fits: WeakKeyDictionary[ItemAttributes, dict[str, State]] = WeakKeyDictionary()


def tastes(queries: Queries, settings: DataSettings) -> Weighted:
    """Decayed event weights; a rated item counts by how far it lies above or below the person's mean."""
    interests, history = queries.interests(), queries.history
    if RATING not in history.kinds:
        return interests
    rated = history.ratings
    star = (settings.liked_rating or 3.5) / 3.5
    neutral, rows = 3 * star, rated.rows
    totals = np.bincount(rows, rated.weights, len(rated)) + _PRIOR_RATINGS * neutral
    above = (rated.weights - (totals / (rated.lengths + _PRIOR_RATINGS))[rows]) / star
    centred = Weighted(
        rated.offsets, rated.items, (above * settings.weights["rating"] / 2).astype(np.float32)
    )
    return interests.where(~interests.found_in(rated)).followed_by(centred)


def shares_in_mean(queries: Queries) -> Weighted:
    """Each rated item's share in its person's mean rating."""
    rated = queries.history.ratings
    shares = 1 / (rated.lengths + _PRIOR_RATINGS)
    return Weighted(rated.offsets, rated.items, shares.astype(np.float32)[rated.rows])


class Content(Model, name="content"):
    """Products whose text and attributes resemble what a person chose. It needs no sales.

    A score is the product's cosine with each item of the history, weighted and summed. In a large
    catalogue, the candidates are the stored neighbours of the history's weightiest items.
    """

    exhaustive = False
    counts_in_sums = True

    class Config(FeatureSettings, EmbeddingSettings, Model.Config):
        neighbors: Annotated[int, Field(ge=1, le=1000)] = 50
        max_history: PositiveInt = 200

    def obstacle(self, data: Dataset) -> str | None:
        if self.config.has_embeddings or fields_of(data.catalogue.frame, self.config):
            return None
        return "the products have no titles or attributes. Give a catalogue with --items, or use 'item-knn'."

    def _fit(self, data: Dataset) -> State:
        known, key = _fits.setdefault(data.catalogue, {}), self.config.model_dump_json()
        if key not in known or self.config.image_folder:  # pictures may have changed
            known[key] = mapped_if_large(self._learn(data.catalogue.frame), data)
        return dict(known[key])

    def _learn(self, frame: pl.DataFrame) -> State:
        encoder, terms = Encoder.fitted(
            frame.drop(self.config.vector_column or [], strict=False), self.config
        )
        projections, vectors = learn_embeddings(frame, self.config)
        products = self._blend(terms, vectors)
        keys = [
            field.numbers(frame[field.column]) if field.knots else as_text(frame[field.column])
            for field in encoder.fields
        ]
        order = frame.select(pl.arg_sort_by([*keys, pl.int_range(pl.len())]).cast(pl.Int32)).to_series()
        table = neighbour_table(
            products, len(encoder.idf), order.to_numpy(writable=True), self.config.neighbors
        )
        described = state_of(products.terms, "terms") | {"vectors": products.vectors}
        return encoder.arrays() | projections | described | state_of(table)

    def updated(self, change: DataChange) -> Self:
        """New products are described in the terms that it knows, and join their nearest products' lists."""
        fresh, k = np.flatnonzero(change.rewritten).astype(np.int32), self.config.neighbors
        if not len(fresh) and np.array_equal(change.origins, np.arange(self.n_items)):
            return self.unfitted().restore(self.state, {}, change.data)
        if len(fresh) > _MOSTLY_NEW * change.data.n_items:
            return self.refitted(change.data)
        terms = self.products.terms.take(np.where(change.rewritten, np.int32(-1), change.origins))
        vectors, table = (
            change.carried(self.products.vectors),
            change.carried_table(self.table, ~change.rewritten),
        )
        model = self.unfitted()
        if len(fresh):
            rows, spread = change.data.catalogue.frame[fresh], np.full(change.data.n_items, -1, np.int32)
            spread[fresh] = np.arange(len(fresh))
            new = self.describe(rows)
            terms, vectors[fresh] = terms.followed_by(new.terms.take(spread)), new.vectors
            model.restore(self.state | state_of(terms, "terms") | {"vectors": vectors}, {}, change.data)
            links = model.nearest(rows, k + 1).rows().take(spread)
            links = links.where(links.items != links.rows)
            older = links.where(~change.rewritten[links.items]).transposed(len(spread))
            table = table.where(~change.rewritten[table.items]).followed_by(links).followed_by(older)
            table = strongest(table, k)
        state = self.state | state_of(terms, "terms") | {"vectors": vectors} | state_of(table)
        return model.restore(state, {}, change.data)

    def _blend(self, terms: Weighted, vectors: Floats) -> ProductVectors:
        """A product that has only terms, or only a vector, rests on that alone."""
        if not vectors.shape[1]:
            return ProductVectors(terms, vectors)
        share = np.where(terms.lengths > 0, self.config.embedding_share, 1) * vectors.any(axis=1)
        sparse, dense = np.sqrt([1 - share, share]).astype(np.float32)
        return ProductVectors(
            Weighted(terms.offsets, terms.items, terms.weights * sparse[terms.rows]), vectors * dense[:, None]
        )

    def _prepare(self, data: Dataset) -> None:
        self.products = ProductVectors(matrix_in(self.state, "terms"), self.state["vectors"])
        self.table = matrix_in(self.state)
        self._settings = data.settings
        vars(self).pop("_for_new_rows", None)

    @property
    def n_terms(self) -> int:
        return len(self.state["idf"])

    def profiles(self, queries: Queries) -> Weighted:
        """The weighted items whose sum is each person's profile."""
        return strongest(tastes(queries, self._settings), self.config.max_history)

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return self.products.similarity(self.profiles(queries), candidates)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        allowed = np.count_nonzero(eligible.allowed)
        if allowed <= _SCANNED:
            return super()._retrieve(queries, k, eligible)
        profiles = self.profiles(queries)
        seeds = strongest(profiles.where(profiles.weights > 0), _SEEDS)
        candidates = table_top(seeds, self.table, k + 64, eligible).items
        top = best_of(candidates, self.products.similarity(profiles, candidates), k, eligible)
        if allowed < self.n_items / 2:
            # A narrow filter may pass over every stored neighbour.
            starved = (top.items[:, min(k, _SHORT) - 1] < 0) & (seeds.lengths > 0)
            if len(rows := np.flatnonzero(starved).astype(np.int32)):
                top.items[rows], top.scores[rows] = super()._retrieve(
                    queries.take(rows), k, eligible.take(rows)
                )
        return top

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """Names the item of the history that adds most to the score."""
        profiles = self.profiles(queries)
        liked = strongest(profiles.where(profiles.weights > 0), 4 * _SEEDS)
        liked_items = padded(liked, int(liked.lengths.max(initial=1)))
        asked = np.repeat(liked_items, candidates.shape[1], axis=0)
        added = self.products.similarity(singly(candidates.ravel()), asked)
        added = added.reshape(*candidates.shape, liked_items.shape[1])
        if RATING in queries.history.kinds:
            # A good rating also raises the mean, which takes a little from every other rated item.
            shares = shares_in_mean(queries)
            rated = look_up(*shares.arrays, liked_items, 0.0) > 0
            added -= self.products.similarity(shares, candidates).clip(0)[:, :, None] * rated[:, None]
        added *= look_up(*liked.arrays, liked_items, 1.0)[:, None]
        sources = np.take_along_axis(liked_items, added.argmax(axis=2), axis=1)
        sources[added.max(axis=2) <= 0] = -1
        evidence = Evidence.naming(sources, Why.RESEMBLES)
        evidence.why[(sources == candidates) & (sources >= 0)] = Why.AGAIN.value
        return evidence

    @cached_property
    def _for_new_rows(self) -> tuple[Encoder, Weighted, FactorIndex]:
        holders = self.products.terms.transposed(self.n_terms)
        return (
            Encoder.from_arrays(self.state, self.config.language),
            holders,
            FactorIndex(self.products.vectors),
        )

    def describe(self, rows: pl.DataFrame) -> ProductVectors:
        """Catalogue rows that training never saw, in the terms that it learned. Any column may be absent."""
        return self._blend(self._for_new_rows[0].encode(rows), embed(rows, self.config, self.state))

    def nearest(self, rows: pl.DataFrame, k: int = 50) -> TopK:
        """The k known products most like each new catalogue row, with their cosines."""
        new, (_, holders, index) = self.describe(rows), self._for_new_rows
        candidates = padded(top_products(new.terms, holders, self.n_items, 2 * k), 2 * k)
        if new.vectors.shape[1]:
            candidates = distinct(
                candidates, index.best(new.vectors, 2 * k, Eligible.anything(len(new), self.n_items)).items
            )
        return new.best(candidates, k, self.products)
