"""Each person's sizes, by kind of product, and what is sold out in them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from endcap.arrays import Array, Indices, Mask
from endcap.catalogue.columns import Tags, Texts
from endcap.catalogue.variant_columns import VariantColumns
from endcap.merchandising.controls import BaseRequest
from endcap.merchandising.merchandiser import Merchandiser, Restrictions
from endcap.merchandising.reranking.arranging import Ranking
from endcap.merchandising.reranking.diversity import TypeTables

Size = tuple[float, ...]  # a variant's value in each size column

_SIZE_WORDS = frozenset(
    {"size", "größe", "grösse", "groesse", "taille", "pointure", "talla", "taglia", "maat", "tamanho"}
    | {"rozmiar", "storlek", "størrelse", "koko", "velikost", "schuhgröße"}
)
_BLANK = -1
_LEAST_SHARE = 1 / 3  # of the person's commonest size; a rarer one was a gift, or is outgrown
_VOTES = {"purchase": 1.0, "cart": 0.5, "return": -1.0}


class PersonalSizes:
    """One person's sizes. For a type of product that they have not bought, those of its family stand in."""

    def __init__(
        self, variants: VariantColumns, columns: list[Array], types: TypeTables, chosen: dict[int, float]
    ) -> None:
        self._variants, self._columns, self._types = variants, columns, types
        by_type: dict[int, dict[Size, float]] = defaultdict(lambda: defaultdict(float))
        by_family: dict[int, dict[Size, float]] = defaultdict(lambda: defaultdict(float))
        for (variant, weight), size in zip(chosen.items(), self._sizes_of(list(chosen)), strict=True):
            if weight > 0 and set(size) != {_BLANK}:
                item = variants.owner_of(variant)
                by_type[types.types.item(item)][size] += weight
                if (family := types.families.item(item)) >= 0:
                    by_family[family][size] += weight
        self._by_type = {kind: _usual(weights) for kind, weights in by_type.items()}
        self._by_family = {kind: _usual(weights) for kind, weights in by_family.items()}

    def __bool__(self) -> bool:
        return bool(self._by_type)

    def sold_out(self, items: Sequence[int]) -> list[bool]:
        """Return, for each product, whether it is made in these sizes and on sale in none of them."""
        wanted = [self._wanted(item) for item in items]
        members = [
            self._variants.of_product(item) if sizes else ()
            for item, sizes in zip(items, wanted, strict=True)
        ]
        sizes_made = iter(self._sizes_of([variant for own in members for variant in own]))
        is_on_sale, found = self._variants.eligible.item, []
        for own, sizes in zip(members, wanted, strict=True):
            fitting = [variant for variant, size in zip(own, sizes_made, strict=False) if size in sizes]
            found.append(bool(fitting) and not any(map(is_on_sale, fitting)))
        return found

    def preferences(self, item: int) -> Iterator[set[int]]:
        """Yield a product's variants in each of these sizes, the usual one first."""
        own = self._variants.of_product(item)
        made = list(zip(own, self._sizes_of(own), strict=True))
        for size in self._wanted(item):
            yield {variant for variant, its_size in made if its_size == size}

    def _wanted(self, item: int) -> Sequence[Size]:
        if item < 0:
            return ()
        return self._by_type.get(self._types.types.item(item)) or self._by_family.get(
            self._types.families.item(item), ()
        )

    def _sizes_of(self, variants: Sequence[int]) -> list[Size]:
        rows = np.array(variants, np.intp)
        values = (column[rows] for column in self._columns)
        return list(zip(*(np.where(each == each, each, _BLANK).tolist() for each in values), strict=True))


def _usual(weights: dict[Size, float]) -> list[Size]:
    least = _LEAST_SHARE * max(weights.values())
    return sorted(
        (size for size, weight in weights.items() if weight >= least), key=lambda size: -weights[size]
    )


@dataclass(frozen=True, eq=False)
class Sizes:
    """One placement's use of sizes."""

    rules: Merchandiser

    def of(
        self, person: int, visit: BaseRequest, restrictions: Restrictions, items: Sequence[int]
    ) -> PersonalSizes | None:
        """Return the sizes of a row of the history and its visit, for asking about `items`. None if unknown."""
        shelf = self.rules.shelf
        if (variants := shelf.variants) is None or not (chosen := self._chosen(person, visit, variants)):
            return None
        names = _size_columns(variants.own_names, self.rules.settings.sizes)
        # Whoever filters by size has said which they are shopping for.
        if not names or any(not condition.reads.isdisjoint(names) for condition, _ in restrictions.filters):
            return None
        read = [*items, *map(variants.owner_of, chosen)]
        columns = [
            column.codes if isinstance(column, Texts) else column
            for column in (variants.column(name, only=read) for name in names)
            if not isinstance(column, Tags)
        ]
        return (columns and PersonalSizes(variants, columns, self.rules.products.types, chosen)) or None

    def sold_out(
        self, items: Indices, people: Indices, visits: Sequence[BaseRequest], restrictions: Restrictions
    ) -> Mask | None:
        """Mark each row's products that are sold out in its person's size. None if there are none."""
        marked = np.zeros(items.shape, np.bool_)
        for row, (person, visit) in enumerate(zip(people.tolist(), visits, strict=True)):
            if sizes := self.of(person, visit, restrictions, ranked := items[row].tolist()):
                marked[row] = sizes.sold_out(ranked)
        return marked if marked.any() else None

    def _chosen(self, person: int, visit: BaseRequest, variants: VariantColumns) -> dict[int, float]:
        """Return a weight for each variant that the person has bought, or has put in a cart since training."""
        chosen: dict[int, float] = {}
        if 0 <= person < len(bought := self.rules.shelf.data.variants_bought):
            span = slice(*bought.offsets[person : person + 2].tolist())
            chosen.update(zip(bought.items[span].tolist(), bought.weights[span].tolist(), strict=True))
        votes = [(each.item, each.variant, _VOTES[each.kind]) for each in visit.events if each.kind in _VOTES]
        for item, variant_id, vote in (*votes, *((name, None, _VOTES["cart"]) for name in visit.cart)):
            if (variant := variants.named(item, variant_id)) >= 0:
                chosen[variant] = chosen.get(variant, 0.0) + vote
        return chosen


@lru_cache(64)
def _size_columns(of_variants: frozenset[str], named: tuple[str, ...] | None) -> list[str]:
    if named is not None:
        return sorted(of_variants.intersection(named))
    return sorted(
        name for name in of_variants if _SIZE_WORDS.intersection(re.split(r"[\W_\d]+", name.lower()))
    )


def moved_to_the_end(ranking: Ranking, marked: Mask) -> Ranking:
    """Return the ranking with the marked products after the others, each scoring as low as the lowest."""
    is_padding = ranking.items < 0
    lowest = np.where(is_padding | ranking.filled, np.inf, ranking.scores).min(axis=1, keepdims=True)
    scores = np.where(marked, np.where(ranking.filled, np.float32(0), lowest), ranking.scores)
    order = np.argsort(marked + 2 * is_padding, axis=1, kind="stable")
    return Ranking._make(
        np.take_along_axis(each, order, 1) for each in (ranking.items, scores, ranking.filled)
    )
