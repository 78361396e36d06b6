"""Products by what their names mean, for a query whose words find none."""

import numpy as np
import polars as pl

from endcap.arrays import Floats, Indices, Mask
from endcap.models.base import State
from endcap.models.factors import unit
from endcap.models.features.fields import as_text
from endcap.models.features.words import packed, unpacked

_LEAST_COSINE = 0.45  # below it, a sentence encoder finds something for any word at all
_NEAR_THE_BEST = 0.1  # a name further than this below the best cosine is left out
_MOST_CHARACTERS = 200  # of a query


class Meanings:
    """A vector for each distinct name: a product's title, and its category where many share that title."""

    def __init__(self, state: State, model: str) -> None:
        self._state, self._model = state, model

    @staticmethod
    def learn(products: pl.DataFrame, model: str, earlier: "Meanings | None" = None) -> State:
        """Return the arrays that a `Meanings` reads. Names that `earlier` has are not encoded again."""
        from endcap.models.features.pretrained import text_vectors

        parts = [as_text(products[name]) for name in ("title", "category") if name in products.columns]
        blank = pl.repeat("", products.height, eager=True)
        names = pl.select(pl.concat_str(*parts or [blank], separator=", ", ignore_nulls=True)).to_series()
        names = names.str.to_lowercase().str.replace_all("\0", "")
        distinct = names.unique().sort().to_list()
        known = {}
        if earlier:
            known = dict(zip(unpacked(earlier._state["names"]), earlier._state["name_vectors"], strict=True))
        if new := [name for name in distinct if name and name not in known]:
            known.update(zip(new, unit(text_vectors(new, model)), strict=True))
        nothing = np.zeros_like(next(iter(known.values()), np.empty(0, np.float32)))
        return {
            "names": packed(distinct),
            "name_vectors": np.array([known.get(name, nothing) for name in distinct], np.float32),
            "name_of": np.array(names.cast(pl.Enum(distinct)).to_physical(), np.int32),
        }

    def nearest(self, text: str, offered: Mask) -> tuple[Indices, Floats]:
        """Return the products whose names are closest to `text`, in rising order, with their cosines."""
        from endcap.models.features.pretrained import text_vectors

        vectors, name_of = self._state["name_vectors"], self._state["name_of"]
        if not vectors.size:
            return np.empty(0, np.int32), np.empty(0, np.float32)
        query = text[:_MOST_CHARACTERS].lower().encode(errors="replace").decode()
        cosines = (vectors @ unit(text_vectors([query], self._model))[0])[name_of]
        best = cosines.max(initial=0, where=offered[: len(cosines)])
        items = np.flatnonzero(cosines >= max(_LEAST_COSINE, best - _NEAR_THE_BEST)).astype(np.int32)
        return items, cosines[items]
