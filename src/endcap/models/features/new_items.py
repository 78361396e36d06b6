"""Vectors for products that a factor model has seen little or nothing of, from what they are like."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from endcap.arrays import Array, Floats, Mask
from endcap.data.availability import Status
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.models.features.encoder import item_features

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NewItems = Literal["auto", "centroid", "map", "off"]
Guess = Callable[["csr_array", Floats, "csr_array"], Floats]

_NEW_FOR_DAYS = 14
_PRIOR_PEOPLE = 3  # with this many people, a product is half way to its learned vector
_SETTLED = 30
_ENOUGH_TO_COMPARE = 100
_STEPS = 6


def place_new_items(
    data: Dataset, tables: list[Floats], method: NewItems = "auto", among: Mask | None = None
) -> None:
    """Move the rows of new products toward what their content predicts. Each table has a row an item."""
    if method == "off" or data.catalogue.frame.width == 1 or (among is not None and not among.any()):
        return
    share = _content_share(data, tables)
    new, known = np.flatnonzero(share > 0), np.flatnonzero(share == 0)
    new, known = new if among is None else new[among[new]], known[_learned(tables)[known]]
    if not len(new) or not len(known):
        return
    terms, n_terms = item_features(data.catalogue)
    new = new[terms.lengths[new] > 0]
    features, learned = terms.to_scipy(n_terms), np.column_stack([table[known] for table in tables])
    guess = _best_of(_GUESSES[method], features[known], learned)
    guessed = guess(features[known], learned, features[new])
    widths = [table[0].size for table in tables]
    for table, part in zip(tables, np.split(guessed, np.cumsum(widths)[:-1], axis=1), strict=True):
        rows = table[:, None] if table.ndim == 1 else table
        rows[new] += share[new, None] * (part - rows[new])


def _learned(tables: list[Floats]) -> Array:
    return np.asarray(tables[0].any(axis=1))


def _content_share(data: Dataset, tables: list[Floats]) -> Floats:
    """1 with no events, and less with each person; 0 for what has long been on sale, and sold."""
    histories = data.histories
    people = np.bincount(data.interests().items, minlength=data.n_items)
    recent = np.zeros(data.n_items, np.bool_)
    if data.has_time and (earlier := histories.times < data.end - _NEW_FOR_DAYS * DAY).any():
        recent = np.bincount(histories.items[earlier], minlength=data.n_items) == 0
    share = np.where(recent & (people < _SETTLED), _PRIOR_PEOPLE / (_PRIOR_PEOPLE + people), 0)
    share[~_learned(tables)] = 1
    return (share * np.isin(data.status, [Status.OFFERED, Status.UNAVAILABLE, Status.NOT_YET])).astype(
        np.float32
    )


def _centroid(known: "csr_array", learned: Floats, wanted: "csr_array") -> Floats:
    """The mean of the products that share each term (category, brand, tag, price band, word), by its weight."""
    holders = known.sum(axis=0)
    means = known.T @ learned / np.maximum(holders, 1e-9)[:, None]
    shares = wanted.power(2)
    return shares @ means / np.maximum(shares @ (holders > 0).astype(np.float32), 1e-9)[:, None]


def _map(known: "csr_array", learned: Floats, wanted: "csr_array", ridge: float) -> Floats:
    """Ridge regression from terms to vectors, by conjugate gradients on every factor at once."""
    mean = learned.mean(axis=0)
    inverse = 1 / (known.power(2).sum(axis=0) + ridge)[:, None]
    residual = known.T @ (learned - mean)
    solution, direction = np.zeros_like(residual), residual * inverse
    size = np.einsum("ij,ij->j", residual, direction)
    for _ in range(_STEPS):
        image = known.T @ (known @ direction) + ridge * direction
        step = size / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-30)
        solution += step * direction
        residual -= step * image
        eased, before = residual * inverse, np.maximum(size, 1e-30)
        size = np.einsum("ij,ij->j", residual, eased)
        direction = eased + size / before * direction
    return wanted @ solution + mean


_MAPS: list[Guess] = [partial(_map, ridge=1.0), partial(_map, ridge=10.0)]
_GUESSES: dict[str, list[Guess]] = {"centroid": [_centroid], "map": _MAPS, "auto": [_centroid, *_MAPS]}


def _best_of(guesses: list[Guess], features: "csr_array", learned: Floats) -> Guess:
    """The one that agrees best with the learned vectors of a tenth of the products, given the rest."""
    if len(guesses) == 1 or len(learned) < _ENOUGH_TO_COMPARE:
        return guesses[0]
    random = np.random.default_rng(0)
    hidden = random.random(len(learned)) < 0.1
    sample = learned[:, random.permutation(learned.shape[1])[:16]]  # a few factors tell as well as all
    sample = sample - sample.mean(axis=0)
    given = features[~hidden], sample[~hidden], features[hidden]

    # Correlation and not error: a guess that is too bold or too shy still puts products in the right order.
    def agreement(guess: Guess) -> float:
        guessed = guess(*given)
        return float(np.vdot(guessed, sample[hidden]) / max(float(np.linalg.norm(guessed)), 1e-30))

    return max(guesses, key=agreement)
