"""Events as callers send them, checked one by one."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from time import time
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from endcap.catalogue.assortment import Assortment
from endcap.catalogue.fields import NUMBER
from endcap.data.crawlers import is_crawler
from endcap.errors import DataError, did_you_mean
from endcap.ids import id_text
from endcap.people.sources import CRAWLER
from endcap.store.email_hashes import AddressHasher
from endcap.store.records import CANCEL, NewEvent

BROWSING = (
    "view",
    "click",
    "cart",
    "cart_remove",
    "wishlist",
    "search",
    "impression",
    "dismiss",
    "pick",
    "pick_category",
)
MAX_ID_LENGTH = 256

_NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store it
Id = Annotated[str, Field(max_length=MAX_ID_LENGTH, pattern=_NO_NUL)]
Text = Annotated[str, Field(max_length=1000, pattern=_NO_NUL)]
Amount = Annotated[float, Field(ge=0, le=1e12)]


@with_config(
    ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False)
)
class IncomingEvent(TypedDict, total=False):
    """Needs `item_id` and one of `user_id`, `visitor_id`, `session_id` and `order_id`."""

    event: Id | None
    event_id: Id | None
    timestamp: datetime | None
    user_id: Id | None
    visitor_id: Id | None
    session_id: Id | None
    order_id: Id | None
    order_ref: Id | None
    email: Id | None
    item_id: Id | None
    variant_id: Id | None
    sku: Id | None
    title: Text | None
    quantity: Annotated[float, Field(ge=-1e9, le=1e9)] | None
    price: Amount | None
    rating: Annotated[float, Field(ge=-100, le=100)] | None
    dwell: Amount | None
    query: Text | None
    device: Id | None
    region: Id | None
    recommendation_id: Id | None
    simulated: bool | None
    user_agent: Text | None  # not stored


_IDS = frozenset(
    {"user_id", "visitor_id", "session_id", "order_id", "order_ref", "item_id", "variant_id", "sku"}
)
_NAME_PRODUCTS = frozenset({"item_id", "variant_id", "sku", "title"})
_SERVERS_ALONE = ("order_id", "order_ref", "email", "title", "rating", "simulated")


class Receipt(NamedTuple):
    accepted: int
    duplicates: int
    rejected: list[tuple[int, str]]  # each one's index, and why

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"rejected": [{"index": at, "error": why} for at, why in self.rejected]}


class EventChecker:
    """`products` gives the catalogue as it is now, and `usual_name` endcap's name for a platform's kind of event."""

    def __init__(
        self,
        products: Callable[[], Assortment],
        kinds: Collection[str],
        hasher: AddressHasher,
        usual_name: Callable[[str], str],
    ) -> None:
        self._products, self._hasher, self._usual_name = products, hasher, usual_name
        self._kinds = frozenset({*kinds, CANCEL})

    def checked(
        self, given: Sequence[Any], trusted: bool, signed: Collection[str]
    ) -> tuple[dict[int, NewEvent], list[tuple[int, str]]]:
        """The sound events by their index, and what is wrong with the others."""
        sound, rejected, now, validate = {}, [], time(), _validator()
        products = self._products()
        for at, each in enumerate(given):
            try:
                sound[at] = self._event(validate(each), trusted, signed, now, products)
            except ValidationError as error:
                rejected.append((at, _described(error)))
            except DataError as error:
                rejected.append((at, str(error)))
        return sound, rejected

    def _event(
        self, given: dict[str, Any], trusted: bool, signed: Collection[str], now: float, products: Assortment
    ) -> NewEvent:
        fields, user = {}, given.get("user_id")
        for name, value in given.items():
            if type(value) is str:
                if ".0" in value and name in _IDS:
                    value = id_text(value)
                if "@" in value and name not in _NAME_PRODUCTS and name != "user_agent":
                    value = self._hasher.text(value)
            if value is not None and value != "":
                fields[name] = value
        if (kind := fields.get("event", "purchase")) not in self._kinds:
            kind = self._kind(kind)
        if "user_agent" in fields and is_crawler(fields.pop("user_agent")) and kind in BROWSING:
            raise DataError(CRAWLER)
        if not trusted:
            _refuse_if_private(kind, fields, bool(user) and id_text(user) not in signed)
        if fields.get("quantity", 0) < 0:
            kind, fields["quantity"] = "return" if kind == "purchase" else kind, -fields["quantity"]
        if "order_id" in fields:
            fields["order_id"] = fields["order_id"].removeprefix("#") or "#"
        if "email" in fields:
            fields.setdefault("user_id", fields["email"])
        if product := self._product(fields, products):
            fields["item_id"] = product
        _require(kind, fields)
        if stamp := fields.get("timestamp"):
            stamp = (stamp if stamp.tzinfo else stamp.replace(tzinfo=UTC)).timestamp()
            if stamp <= 0:
                raise DataError(
                    "timestamp is before 1970. Give ISO 8601 text or seconds since 1970, or none."
                )
        fields["event"], fields["timestamp"] = kind, min(stamp or now, now)
        return NewEvent(trusted=trusted, **fields)

    def _kind(self, name: str) -> str:
        if (kind := name.lower()) in self._kinds or (kind := self._usual_name(kind)) in self._kinds:
            return kind
        raise DataError(
            f"There is no kind of event {name!r}.{did_you_mean(name, self._kinds)} The kinds are "
            f"{', '.join(sorted(self._kinds))}; a weight in `data.weights` adds one of your own."
        )

    def _product(self, fields: dict[str, Any], products: Assortment) -> str | None:
        """An order line may know its product by another id than the catalogue does, or only by its title."""
        named, title = fields.get("item_id"), fields.get("title")
        if (item := products.find(named)) >= 0:
            return products.ids[item] if products.records.products.at(NUMBER, item) == named else named
        others = [fields[name] for name in ("variant_id", "sku") if name in fields]
        if found := products.known(others) or (
            [item] if title and (item := products.titled(title)) >= 0 else []
        ):
            return products.ids[found[0]]
        return named or next(iter(others), title)


@lru_cache(1)
def _validator() -> Callable[[Any], Any]:
    return TypeAdapter(IncomingEvent).validator.validate_python


def _refuse_if_private(kind: str, fields: dict[str, Any], unsigned: bool) -> None:
    if kind not in BROWSING:
        raise DataError(f"A browser may send only {', '.join(BROWSING)}. Send {kind!r} with the secret key.")
    if unsigned:
        raise DataError(
            "A browser may name a user_id only with its user_token. Send that, or only visitor_id."
        )
    if private := [name for name in _SERVERS_ALONE if name in fields]:
        raise DataError(f"A browser may not send {private[0]}. Leave it out, or use the secret key.")
    if "user_id" not in fields and "visitor_id" not in fields:
        raise DataError("visitor_id is missing. A browser's event needs it, or a signed user_id.")


def _require(kind: str, fields: dict[str, Any]) -> None:
    ordered = "order_id" in fields or "order_ref" in fields
    if kind == CANCEL:
        if not ordered:
            raise DataError("order_id is missing. A cancellation names its order.")
    elif not ("user_id" in fields or "visitor_id" in fields or "session_id" in fields or ordered):
        raise DataError("The event names nobody. Give user_id, visitor_id, session_id or order_id.")
    elif (needed := "query" if kind == "search" else "item_id") not in fields:
        raise DataError(f"{needed} is missing. An event of the kind {kind!r} needs it.")
    elif kind == "rating" and "rating" not in fields:
        raise DataError("rating is missing. An event of the kind 'rating' needs it.")


def _described(error: ValidationError) -> str:
    first = error.errors()[0]
    if not first["loc"]:
        return "An event is an object, such as {'event': 'view', 'visitor_id': 'v1', 'item_id': 'A'}."
    name = str(first["loc"][0])[:100].encode(errors="replace").decode()
    if first["type"] == "extra_forbidden":
        return f"An event has no field {name!r}.{did_you_mean(name, IncomingEvent.__annotations__) or ' Remove it.'}"
    problem = (
        "It may not hold a NUL character" if first["type"] == "string_pattern_mismatch" else first["msg"]
    )
    return f"{name}: {problem}."
