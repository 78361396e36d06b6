"""Introduces products that were added or reworded since training to the ones that the models know."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from endcap.catalogue.attribute_types import as_attribute
from endcap.catalogue.shelf import Shelf
from endcap.data.queries import Eligible, TopK, Visit
from endcap.data.ragged import Ragged
from endcap.engine.parts import first_of_type
from endcap.models.base import Model
from endcap.models.content import Content
from endcap.models.features.words import unpacked
from endcap.models.search import STOP_WORDS, Search

_NEAREST = 30
_FAINT = 0.15  # a likeness below this, or below half of the best, is a shared word or price and no more
_ROWS_PER_BLOCK = 1000
_SAY_NOTHING = {"stock", "available", "cost", "url", "image_url", "created_at"}  # of what a product is
_WORDED = ("item_id", "title", "category", "brand", "tags", "description")


def keep_new(shelf: Shelf, models: Iterable[Model], unsold: Iterable[str]) -> None:
    """Products that were added live, and had not sold by training, stay new unless a model knows them by content."""
    if not first_of_type(Content, models):
        shelf.newcomers.unlearned = frozenset(shelf.known(unsold))


def introduce(shelf: Shelf, models: Iterable[Model], changes: Mapping[str, Mapping[str, Any]]) -> None:
    """Call it once the shelf has the changes."""
    models, newcomers = list(models), shelf.newcomers
    changed = {shelf.find(name): values.keys() for name, values in changes.items()}
    added = [
        item
        for item, names in changed.items()
        if newcomers.is_new(item) and (names - _SAY_NOTHING or not names)
    ]
    reworded = [
        item
        for item, names in changed.items()
        if item >= 0 and not newcomers.is_new(item) and _is_reworded(shelf, item, names)
    ]
    if not added and not reworded:
        return
    blocks = [added[at : at + _ROWS_PER_BLOCK] for at in range(0, len(added), _ROWS_PER_BLOCK)]
    found = [nearest(shelf, models, block) for block in blocks]
    search = first_of_type(Search, models)
    with shelf.steady.changing():
        if search and not newcomers:
            newcomers.language = search.config.language
            newcomers.old_stems = frozenset(unpacked(search.state["stems"]))
            newcomers.stop_words = STOP_WORDS
        for item in (*added, *reworded):
            newcomers.reword(item, _text(shelf, item, _WORDED))
        for block, top in zip(blocks, found, strict=True):
            for item, others, likeness in zip(block, *top, strict=True):
                close = (others >= 0) & (likeness >= max(_FAINT, likeness[0] / 2))
                newcomers.resemble(item, others[close], likeness[close])


def nearest(shelf: Shelf, models: list[Model], items: list[int]) -> TopK:
    """By content where the engine has a model of it; else by what a search for each one's words finds."""
    if content := first_of_type(Content, models):
        types = shelf.data.catalogue.frame.schema
        columns = [
            as_attribute(name, [shelf.value(name, item) for item in items], types[name])
            for name in shelf.names
            if name in types
        ]
        return content.nearest(pl.DataFrame(columns), _NEAREST)
    top = TopK(np.full((len(items), _NEAREST), -1, np.int32), np.zeros((len(items), _NEAREST), np.float32))
    if search := first_of_type(Search, models):
        learned = np.ones(shelf.data.n_items, np.bool_)
        learned[list(shelf.newcomers.unlearned)] = False
        for names in (("title", "category", "brand"), ("title",), ("category",)):
            if len(rows := np.flatnonzero(top.items[:, 0] < 0)):
                asked = shelf.data.queries([Visit(text=_text(shelf, items[row], names)) for row in rows])
                top.items[rows], scores = search.retrieve(
                    asked, _NEAREST, Eligible(learned, Ragged.empty(len(rows)))
                )
                top.scores[rows] = scores.clip(0) / scores[:, :1].clip(1e-9)
    return top


def _is_reworded(shelf: Shelf, item: int, names: Iterable[str]) -> bool:
    catalogue = shelf.data.catalogue
    return any(
        _words(shelf.value(name, item)) != _words(catalogue.frame[name][item] if name in catalogue else None)
        for name in names
        if name in _WORDED[1:]
    )


def _text(shelf: Shelf, item: int, names: Iterable[str]) -> str:
    return " ".join(_words(shelf.value(name, item)) for name in names)


def _words(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, list | pl.Series) else str(value or "")
