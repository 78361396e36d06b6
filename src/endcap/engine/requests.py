"""What a caller asks for, and what comes back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, overload

import polars as pl

from endcap.display import Table, as_html, printable, to_pandas
from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.controls import BaseRequest
from endcap.merchandising.reasons import Reason

MAX_N = 1000
Id = str | int


def id_list(ids: Id | Iterable[Id] | None) -> list[str]:
    if ids is None:
        return []
    return [str(ids)] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(map(str, ids))


@dataclass(slots=True)
class Request(BaseRequest):
    item: str | None = None
    placement: str | None = None
    n: int = 10
    exclude: Sequence[str] = ()
    cursor: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.n, (int, Integral)) or not 1 <= self.n <= MAX_N:
            raise ConfigError(f"n must be a whole number from 1 to {MAX_N}, not {self.n!r}.")

    @staticmethod
    def of(
        user: Id | None = None,
        *,
        item: Id | None = None,
        cart: Id | Iterable[Id] | None = None,
        viewed: Id | Iterable[Id] | None = None,
        exclude: Id | Iterable[Id] | None = None,
        query: str | None = None,
        **fields: Any,
    ) -> "Request":
        """From the arguments of `Engine.recommend`."""
        if fields and (unknown := fields.keys() - _FIELDS):
            raise ConfigError(
                f"A request has no {min(unknown)!r}.{did_you_mean(min(unknown), [*_FIELDS, 'query'])}"
            )
        for name, given in (("user", user), ("item", item)):
            if given is not None and not isinstance(given, str) and hasattr(given, "__len__"):
                raise ConfigError(
                    f"`{name}` takes one id, not a {type(given).__name__}. BaseRequest once for each; "
                    "several products go in `cart` or `viewed`."
                )
        return Request(
            user=user,
            item=None if item is None else str(item),
            cart=id_list(cart),
            viewed=id_list(viewed),
            exclude=id_list(exclude),
            text=query,
            **fields,
        )

    @property
    def chosen_placement(self) -> str:
        if self.placement is not None:
            return self.placement
        if self.text is not None:
            return "search"
        if len(self.cart):
            return "cart"
        return "home" if self.item is None else "similar"


_FIELDS = frozenset(Request.__match_args__) - {"text"}


@dataclass(slots=True)
class Recommendation:
    item_id: str
    title: str
    score: float
    reason: Reason
    sponsored: bool = False
    fallback: bool = False  # it fills a slot that the placement's model had nothing for
    placed_by: str = "model"  # or fallback, rule:NAME, price_spread, serendipity, exploration
    moved_by: tuple[str, ...] = ()  # rule:NAME, diversity, cap_gave_way

    def to_dict(self, trusted: bool = True) -> dict[str, Any]:
        body = {
            "item_id": self.item_id,
            "title": self.title,
            "score": self.score,
            "reason": self.reason.to_dict(),
            "sponsored": self.sponsored,
            "fallback": self.fallback,
        }
        if trusted:
            body["placed_by"], body["moved_by"] = self.placed_by, list(self.moved_by)
        return body


@dataclass(slots=True)
class Recommendations(Sequence[Recommendation]):
    placement: str
    items: list[Recommendation]
    fallback: bool = False  # nothing was known of the person or product asked about
    notes: tuple[str, ...] = ()  # why the list is a fallback, or short
    next_cursor: str | None = None
    trusted: bool = True  # if not, `to_dict` names no rule
    title: str | None = None  # as a row of a page

    @overload
    def __getitem__(self, at: int) -> Recommendation: ...
    @overload
    def __getitem__(self, at: slice) -> list[Recommendation]: ...
    def __getitem__(self, at: int | slice) -> Recommendation | list[Recommendation]:
        return self.items[at]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Recommendation]:
        return iter(self.items)

    def __repr__(self) -> str:
        lines = [
            f"{rank:>3}. {it.item_id}  {it.title}  ({it.reason.text})" for rank, it in enumerate(self, 1)
        ]
        return "\n".join(map(printable, [f"{self.title or self.placement}:", *lines, *self.notes]))

    def _repr_html_(self) -> str:
        rows = [
            (at, it.item_id, it.title, f"{it.score:.3g}", it.reason.text) for at, it in enumerate(self, 1)
        ]
        table = Table(self.title or self.placement, ("#", "Item", "Title", "Score", "Why"), rows)
        return as_html([table, *self.notes])

    def to_polars(self) -> pl.DataFrame:
        rows = [(at, it.item_id, it.title, it.score, it.reason.text) for at, it in enumerate(self, 1)]
        types = {"rank": int, "item_id": str, "title": str, "score": float, "reason": str}
        return pl.DataFrame(rows, types, orient="row")

    def to_pandas(self) -> Any:
        return to_pandas(self.to_polars())

    @property
    def item_ids(self) -> list[str]:
        return [item.item_id for item in self.items]

    def to_dict(self) -> dict[str, Any]:
        return {
            "placement": self.placement,
            "next_cursor": self.next_cursor,
            "items": [item.to_dict(self.trusted) for item in self.items],
            "fallback": self.fallback,
            "notes": list(self.notes),
            **({"title": self.title} if self.title else {}),
        }
