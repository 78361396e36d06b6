"""What a caller asks for, and what comes back."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack, cast, overload

import orjson
import polars as pl

from endcap.catalogue.assortment import Offer
from endcap.data.queries import Event
from endcap.display import Table, as_html, printable, to_pandas
from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.controls import BaseRequest
from endcap.merchandising.reasons import Reason
from endcap.people.sources import Browser
from endcap.store.records import Fact

if TYPE_CHECKING:
    import pandas as pd

USUAL_N = 10
MAX_N = 1000
MAX_PUBLIC_N = 200
MAX_ITEMS = 5000  # that one request ranks
MAX_FIELDS = 50
MAX_FACETS = 10
MAX_PAGED = 10_000
MAX_CURSOR_LENGTH = 500_000

Id = str | int
Ids = Id | Iterable[Id] | None


def id_list(ids: Ids) -> list[str]:
    """Return one id, several or none as a list of text."""
    if ids is None:
        return []
    return [str(ids)] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(map(str, ids))


class Who(NamedTuple):
    """The ids under which a list is logged, and by which an experiment assigns its shopper."""

    user: str | None = None
    visitor: str | None = None
    variants: Sequence[Fact] = ()  # of the experiments that they have met


NOBODY = Who()


class RequestOptions(TypedDict, total=False):
    """The keywords of `Recommender.recommend`, which describes them, for the calls that take the same."""

    visitor: str | None
    item: Id | None
    cart: Ids
    viewed: Ids
    query: str | None
    items: Ids
    placement: str | None
    n: int | None
    exclude: Ids
    market: str | None
    filter: str | None
    cursor: str | None
    fields: Sequence[str]
    facets: Sequence[str]
    group_by: str | None
    events: Sequence[Event]
    attributes: Mapping[str, Any] | None
    context: Mapping[str, Any] | None
    dismissed_brands: Sequence[str]
    dismissed_categories: Sequence[str]
    opted_out: bool
    trusted: bool
    now: float | None
    explore: Mapping[int, Sequence[str]] | None


@dataclass(slots=True)
class Request(BaseRequest):
    """A request for one list."""

    placement: str | None = None
    n: int = USUAL_N
    exclude: Sequence[str] = ()
    cursor: str | None = None
    fields: Sequence[str] = ()
    facets: Sequence[str] = ()
    has_n: bool = True  # false where the caller left the length to the placement
    browser: Browser | None = None  # where a call with the public key came from, which limits what is logged
    who: Who | None = None  # set once the shop has added what it knows of the shopper

    def __post_init__(self) -> None:
        most = MAX_ITEMS if self.items is not None or self.placement == "rank" else MAX_N
        if not isinstance(self.n, (int, Integral)) or not 1 <= self.n <= most:
            raise ConfigError(f"n must be a whole number from 1 to {most}, not {self.n!r}.")

    @staticmethod
    def of(user: Id | None = None, **options: Unpack[RequestOptions]) -> "Request":
        """Make a request from the arguments of `recommend`, in which an id may be a number or stand alone."""
        fields = cast("dict[str, Any]", options)
        if not _OPTIONS.issuperset(fields):
            unknown = min(fields.keys() - _OPTIONS)
            known = ["user", *sorted(_OPTIONS)]
            hint = did_you_mean(unknown, known) or f" It takes {', '.join(known)}."
            raise ConfigError(f"A request has no {unknown!r}.{hint}")
        item = fields.get("item")
        for name, given in (("user", user), ("item", item)):
            if given is not None and not isinstance(given, str) and hasattr(given, "__len__"):
                raise ConfigError(
                    f"`{name}` takes one id, not a {type(given).__name__}. Ask once for each; "
                    "several products go in `cart` or `viewed`."
                )
        for name in ("cart", "viewed", "exclude"):
            fields[name] = id_list(fields.get(name))
        if fields.get("items") is not None:
            advice = "Choose more with `filter`, and page through them."
            fields["items"] = _at_most(MAX_ITEMS, "items", fields["items"], advice)
        for name, most in (("fields", MAX_FIELDS), ("facets", MAX_FACETS)):
            given = fields.get(name)
            is_blank = given is None or (type(given) is tuple and not given)
            fields[name] = () if is_blank else _at_most(most, name, given, "Ask for fewer.")
        if fields.get("n") is None:
            fields["n"], fields["has_n"] = USUAL_N, False
        fields["item"] = None if item is None else str(item)
        fields["text"] = fields.pop("query", None)
        return Request(user, **fields, names_customer=user is not None)

    def astuple(self) -> tuple[Any, ...]:
        """Return the arguments that would make it again."""
        return _all_fields(self)

    def copy(self) -> "Request":
        """Return a shallow copy, several times faster than `copy.copy` does."""
        return Request(*_all_fields(self))

    @property
    def chosen_placement(self) -> str:
        """The placement that it names, or else the one that its other fields imply."""
        if self.placement is not None:
            return self.placement
        if self.text is not None:
            return "search"
        if self.items is not None:
            return "rank"
        if len(self.cart):
            return "cart"
        return "home" if self.item is None else "similar"


_OPTIONS = frozenset(RequestOptions.__annotations__)
_all_fields = attrgetter(*Request.__match_args__)


def _at_most(most: int, name: str, given: Ids, advice: str) -> list[str]:
    if len(names := id_list(given)) > most:
        raise ConfigError(f"`{name}` may hold {most:,} names, and this has {len(names):,}. {advice}")
    return names


def cursor_after(shown: list[str]) -> str | None:
    """Return a cursor that holds the ids already shown, so any worker can go on, even after a retraining."""
    if len(shown) >= MAX_PAGED:
        return None
    cursor = urlsafe_b64encode(orjson.dumps(shown)).rstrip(b"=").decode()
    return cursor if len(cursor) <= MAX_CURSOR_LENGTH else None


def shown_before(cursor: str | None) -> list[str]:
    """Return the ids that a cursor holds."""
    if not cursor:
        return []
    try:
        shown = orjson.loads(urlsafe_b64decode(cursor + "==")) if len(cursor) <= MAX_CURSOR_LENGTH else None
    except (ValueError, TypeError):
        shown = None
    if isinstance(shown, list) and len(shown) <= MAX_PAGED and all(isinstance(each, str) for each in shown):
        return shown
    raise ConfigError("That is not a cursor. Pass a list's `next_cursor` as it came, or leave it out.")


@dataclass(slots=True)
class Recommendation:
    """One product in a list. `reason.text` is a sentence for the shopper."""

    item_id: str
    title: str
    score: float
    reason: Reason
    sponsored: bool = False
    fallback: bool = False  # it fills a slot that the placement's model had nothing for
    placed_by: str = "model"  # `model`, or `fallback`, `rule:NAME`, `curated`, `exploration` and so on
    moved_by: tuple[str, ...] = ()  # `rule:NAME`, `visit`, `diversity` or `cap_gave_way`
    due_at: datetime | None = None  # in `buy_again`: when the person is likely to need it
    group: Any = None  # with `group_by`: the category, brand or other value that it stands for
    fields: Mapping[str, Any] | None = None  # the product's columns that the request asked for
    offer: Offer | None = None  # the variant to show, where the shop has variants or markets

    @property
    def variant_id(self) -> str | None:
        """The variant that meets the request's filters, in the person's size if that is on sale, else the cheapest."""
        return self.offer.variant_id if self.offer else None

    def to_dict(self, trusted: bool = True) -> dict[str, Any]:
        """Return it as the API does. Only a trusted caller learns of rules."""
        body = {
            "item_id": self.item_id,
            "title": self.title,
            "score": self.score,
            "reason": self.reason.to_dict(),
            "sponsored": self.sponsored,
            "fallback": self.fallback,
        }
        if self.offer:
            body |= self.offer.to_dict()
        if self.due_at:
            body["due_at"] = self.due_at.isoformat()
        if self.group is not None:
            body["group"] = self.group
        if self.fields:
            body |= self.fields
        if trusted:
            body["placed_by"], body["moved_by"] = self.placed_by, list(self.moved_by)
        return body


@dataclass(slots=True)
class Dropped:
    """One of a request's `items` that is not in its listing."""

    item_id: str
    reason: str  # unknown, unavailable, blocked, filtered, excluded or duplicate; to a browser, unavailable


@dataclass(slots=True)
class Recommendations(Sequence[Recommendation]):
    """One list, best first: a sequence of `Recommendation`."""

    placement: str
    items: list[Recommendation]
    fallback: bool = False  # nothing was known of the person or product asked about
    notes: tuple[str, ...] = ()  # why the list is a fallback, or short
    next_cursor: str | None = None
    trusted: bool = True  # if not, `to_dict` names no rule or experiment
    title: str | None = None  # as a row of a page
    recommendation_id: str | None = None  # given by `Shop.serve`, to send with the events that follow
    experiment: str | None = None
    variant: str | None = None
    total: int | None = None  # of a listing or a search: the products on all its pages
    facets: dict[str, dict[str, int]] | None = None  # by column, how many of those have each value
    dropped: Sequence[Dropped] | None = None  # where the request had `items`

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
        """Return a row for each slot: rank, item_id, title, score and reason, and any `fields`."""
        rows = [(at, it.item_id, it.title, it.score, it.reason.text) for at, it in enumerate(self, 1)]
        types = {"rank": int, "item_id": str, "title": str, "score": float, "reason": str}
        frame = pl.DataFrame(rows, types, orient="row")
        if any(item.due_at for item in self):
            frame = frame.with_columns(due_at=pl.Series([item.due_at for item in self]))
        if any(item.group is not None for item in self):
            frame = frame.with_columns(group=pl.Series([item.group for item in self]))
        if own := [item.fields for item in self if item.fields]:
            frame = frame.with_columns(pl.DataFrame(own, infer_schema_length=None))
        return frame

    def to_pandas(self) -> "pd.DataFrame":
        """Return `to_polars` as a pandas frame."""
        return to_pandas(self.to_polars())

    @property
    def item_ids(self) -> list[str]:
        """The products' ids, in order."""
        return [item.item_id for item in self.items]

    def to_dict(self) -> dict[str, Any]:
        """Return it as the body of `POST /v1/recommend`."""
        body: dict[str, Any] = {"recommendation_id": self.recommendation_id} if self.recommendation_id else {}
        body["placement"] = self.placement
        body["next_cursor"] = self.next_cursor
        body["items"] = [item.to_dict(self.trusted) for item in self.items]
        body["fallback"] = self.fallback
        body["notes"] = list(self.notes)
        if self.title:
            body["title"] = self.title
        if self.total is not None:
            body["total"] = self.total
        if self.facets is not None:
            body["facets"] = self.facets
        if self.dropped is not None:
            body["dropped"] = [{"item_id": each.item_id, "reason": each.reason} for each in self.dropped]
        if self.experiment and self.trusted:
            body["experiment"], body["variant"] = self.experiment, self.variant
        return body
