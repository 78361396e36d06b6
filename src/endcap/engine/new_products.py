"""Introduces products that were added or reworded since training to the ones that the models know."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.catalogue.assortment import Assortment
from endcap.catalogue.fields import OFFER_FIELDS, PRICE, as_attribute, is_attribute
from endcap.catalogue.snapshot import Catalogue
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, TopK, Visit
from endcap.data.ragged import Ragged
from endcap.engine.parts import first_of_type
from endcap.merchandising.shelf import Shelf
from endcap.models.base import Model
from endcap.models.content import Content
from endcap.models.product_types import product_types
from endcap.models.search import Search

_NEAREST = 30
_FAINT = 0.15  # a likeness below this, or below half of the best, is a shared word or price and no more
_ROWS_PER_BLOCK = 1000
_SAY_NOTHING = {*OFFER_FIELDS, "url", "image_url", "created_at"} - {PRICE}  # of what a product is
_WORDED = ("item_id", "title", "category", "brand", "tags", "description")


def keep_new(shelf: Shelf, models: Iterable[Model], unsold: Iterable[str]) -> None:
    """Products that were added live, and had not sold by training, stay new unless a model knows them by content."""
    if not first_of_type(Content, models):
        shelf.cold_items.unlearned = frozenset(shelf.known(unsold))


def introduce(shelf: Shelf, models: Iterable[Model], before: Catalogue | None = None) -> None:
    """Bring `shelf.cold_items` up to the catalogue, from how it was `before` or else at training."""
    now, models, cold = shelf.catalogue, list(models), shelf.cold_items
    changed = None if before is None else now.changed_since(before)
    if before is not None and changed is not None:
        fields = now.fields_changed_since(before) - _SAY_NOTHING
        if not any(is_attribute(name) for name in fields):
            return
    with shelf.in_market(None):
        added, reworded = _added_and_reworded(shelf, changed)
        if not added and not reworded:
            return
        if search := first_of_type(Search, models):
            cold.reworded.update(reworded)
            items = sorted({*cold.reworded, *cold.unlearned, *range(shelf.data.n_items, len(shelf))})
            cold.search_with(partial(_with_todays_words, search, shelf.data, now, items))
        for block in (added[at : at + _ROWS_PER_BLOCK] for at in range(0, len(added), _ROWS_PER_BLOCK)):
            for item, others, likeness in zip(block, *nearest(shelf, models, block), strict=True):
                close = (others >= 0) & (likeness >= max(_FAINT, likeness[0] / 2))
                cold.resemble(item, others[close], likeness[close])


def _added_and_reworded(shelf: Shelf, changed: Indices | None) -> tuple[list[int], list[int]]:
    """Of the changed products, or of all: those that no model knows, and those whose words are not as trained."""
    cold, trained = shelf.cold_items, shelf.data.catalogue
    if changed is None:
        is_reworded = np.zeros(shelf.data.n_items, np.bool_)
        for name in (name for name in _WORDED[1:] if name in shelf):
            words = shelf.series(name).head(len(is_reworded))
            is_comparable = name in trained and trained.column(name).dtype == words.dtype
            is_reworded |= (
                words.ne_missing(trained.column(name)) if is_comparable else words.is_not_null()
            ).to_numpy()
        unknown = [*cold.unlearned, *range(shelf.data.n_items, len(shelf))]
        changed = np.union1d(np.flatnonzero(is_reworded), np.array(unknown, np.int64))
    items = changed.tolist()
    added = [item for item in items if item in cold]
    return added, [item for item in items if item not in cold and _is_reworded(shelf, item)]


def nearest(shelf: Shelf, models: list[Model], items: list[int]) -> TopK:
    """By content where the engine has a model of it; else by what a search for each one's words finds."""
    if content := first_of_type(Content, models):
        return content.nearest(_rows_of(shelf.data, shelf.assortment, items), _NEAREST)
    top = TopK(np.full((len(items), _NEAREST), -1, np.int32), np.zeros((len(items), _NEAREST), np.float32))
    if search := first_of_type(Search, models):
        learned = np.ones(shelf.data.n_items, np.bool_)
        learned[list(shelf.cold_items.unlearned)] = False
        for names in (("title", "category", "brand"), ("title",), ("category",)):
            if len(rows := np.flatnonzero(top.items[:, 0] < 0)):
                asked = shelf.data.queries([Visit(text=_text(shelf, items[row], names)) for row in rows])
                top.items[rows], scores = search.retrieve(
                    asked, _NEAREST, Eligible(learned, Ragged.empty(len(rows)))
                )
                top.scores[rows] = scores.clip(0) / scores[:, :1].clip(1e-9)
    return top


def _with_todays_words(search: Search, data: Dataset, catalogue: Catalogue, items: list[int]) -> Search:
    return search.with_products(
        np.array(items, np.int32), _rows_of(data, catalogue.at(), items), product_types(data)
    )


def _rows_of(data: Dataset, products: Assortment, items: list[int]) -> pl.DataFrame:
    """Today's catalogue rows, with the types that their columns had at training."""
    types, indices = data.catalogue.frame.schema, np.array(items, np.int32)
    values = {
        name: products.series(name, indices) for name in products.names if name in types or name in _WORDED
    }
    return pl.DataFrame(
        [
            as_attribute(name, column.to_list(), types[name])
            if name in types and column.dtype != types[name]
            else column.alias(name)
            for name, column in values.items()
        ]
    )


def _is_reworded(shelf: Shelf, item: int) -> bool:
    trained = shelf.data.catalogue
    return any(
        _words(shelf.value(name, item)) != _words(trained.frame[name][item] if name in trained else None)
        for name in _WORDED[1:]
    )


def _text(shelf: Shelf, item: int, names: Iterable[str]) -> str:
    return " ".join(_words(shelf.value(name, item)) for name in names)


def _words(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, list | pl.Series) else str(value or "")
