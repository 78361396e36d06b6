"""The shop's own choice of what goes with a product, and of what is like it."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, Self

from pydantic import model_validator

from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.shelf import Shelf
from endcap.options import Options

MAX_PAIRS = 100_000
MAX_FOR_ONE_PRODUCT = 100

PairKind = Literal["together", "similar"]


class Pair(NamedTuple):
    """A row of the table."""

    item_id: str
    related_id: str
    placement: PairKind = "together"


class CuratedPairs(Options):
    """For each of two placements, by item id, the products that lead its list, in their order."""

    together: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    similar: dict[str, tuple[str, ...]] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        lists = [*self.together.items(), *self.similar.items()]
        if (count := sum(len(others) for _, others in lists)) > MAX_PAIRS:
            raise ValueError(f"A shop may have {MAX_PAIRS:,} pairs, not {count:,}. Keep the most important")
        for name, others in lists:
            if len(others) > MAX_FOR_ONE_PRODUCT:
                raise ValueError(
                    f"A product may have {MAX_FOR_ONE_PRODUCT} pairs, and {name!r} has {len(others):,}"
                )
            if name in others:
                raise ValueError(f"{name!r} is paired with itself. Remove that pair")
        return self

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> Self:
        """Gather rows. One that is repeated counts once."""
        tables: dict[str, dict[str, dict[str, None]]] = {}
        for item, related, placement in pairs:
            tables.setdefault(placement, {}).setdefault(item, {})[related] = None
        lists = {
            kind: {item: tuple(others) for item, others in table.items()} for kind, table in tables.items()
        }
        return cls.parse(lists, "the pairs")

    def rows(self) -> Iterator[Pair]:
        """Yield every pair, those of one product in their order."""
        tables: dict[PairKind, dict[str, tuple[str, ...]]] = {
            "together": self.together,
            "similar": self.similar,
        }
        for kind, table in tables.items():
            yield from (Pair(item, related, kind) for item, others in table.items() for related in others)

    def check_against(self, shelf: Shelf) -> None:
        """Refuse ids that the catalogue lacks. A pair that outlives its product later is just passed over."""
        names = dict.fromkeys(name for pair in self.rows() for name in (pair.item_id, pair.related_id))
        if unknown := [name for name in names if shelf.find(name) < 0]:
            hint = did_you_mean(unknown[0], shelf.ids) or " Give its id as the catalogue spells it."
            more = f" {len(unknown) - 1:,} more are unknown, such as {unknown[-1]!r}." * (len(unknown) > 1)
            raise ConfigError(f"The pairs name {unknown[0]!r}, and there is no such product.{hint}{more}")
