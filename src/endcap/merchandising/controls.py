"""What a single request brings to the rules, and the customer's own say."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from time import time
from typing import Any

import numpy as np

from endcap.catalogue.columns import Scalar, scalar, value_at
from endcap.data.dataset import Dataset
from endcap.data.events import CLICK, DAY, DISMISS, PURCHASE, VIEW
from endcap.data.placements import Policy, Seeds
from endcap.data.queries import Queries, Visit
from endcap.merchandising.conditions.evaluation import Condition, Values
from endcap.merchandising.conditions.parsing import (
    ANCHOR,
    BOUGHT,
    CART,
    CART_COUNT,
    CART_TOTAL,
    DAYS_SINCE_BOUGHT,
    DAYS_SINCE_MAILED,
    QUERY,
    USER,
    Name,
    spelling,
)
from endcap.merchandising.conditions.past import NO_PAST, Past
from endcap.merchandising.shelf import Shelf

USER_FACTS = ("id", "orders")  # known without a file of customers
_MONEY_DIGITS = 6  # so that 0.1 + 0.2 reaches a threshold of 0.3, and no more


@dataclass(slots=True)
class BaseRequest(Visit):
    """The fields of a request that rules read, beside those that models do."""

    item: str | None = None  # that is being looked at
    market: str | None = None  # a country, language or store of the catalogue
    filter: str | None = None
    items: Sequence[str] | None = None  # the only products that the list may hold
    group_by: str | None = None  # a column: the list holds the best product of each of its values
    shop_filters: Sequence[str] = ()  # from the shop itself, so they may read private attributes
    dismissed_brands: Sequence[str] = ()
    dismissed_categories: Sequence[str] = ()
    opted_out: bool = False  # of personalisation
    trusted: bool = True  # false for a browser, which may not learn private attributes
    now: float | None = None  # for rules' schedules, in seconds since 1970; by default the wall clock
    explore: Mapping[int, Sequence[str]] | None = None  # by position, products to try: the first eligible
    held_out: bool = False  # an experiment shows this shopper no recommendations
    mailed: Mapping[str, float] | None = None  # by item id, when it was last in one of their mailings
    names_customer: bool = False  # it came with a `user`, which for a browser takes a signed token

    def moment(self) -> float:
        """Return the time at which it is asked, from which the ages of its events count."""
        if self.now is not None:
            return self.now
        given = (self.context or {}).get("time")
        return min(given, time()) if isinstance(given, int | float) and given > 0 else time()

    @property
    def narrows(self) -> bool:
        """Whether it has restrictions of its own."""
        chooses = self.filter or self.shop_filters or self.items is not None or self.group_by
        dismisses = self.dismissed_brands or self.dismissed_categories
        return bool(chooses or dismisses or self.held_out)


def unknown_attributes(request: BaseRequest, data: Dataset) -> dict[str, Any]:
    """Return those of a request's attributes that neither the customer list nor the history settles."""
    settled, person = set(USER_FACTS), data.person(request)
    if 0 <= person < len(data.users):
        known = data.user_attributes
        settled.update(
            spelling(name) for name in known.columns if scalar(known.value(name, person)) is not None
        )
    return {
        name: value
        for name, value in (request.attributes or {}).items()
        if spelling(str(name)) not in settled
    }


def without_people(data: Dataset, users: Iterable[object], visitors: Iterable[object] = ()) -> Dataset:
    """The data to train on once these customers have opted out. Only what they dismissed is kept."""
    events = data.histories
    people = data.users.known(users) + [len(data.users) + at for at in data.visitors.known(visitors)]
    return data.select(~np.isin(events.rows, people) | (events.kinds == DISMISS))


@dataclass(slots=True)
class RequestValues:
    """One row's values of the names that are not the listed products' own."""

    shelf: Shelf
    queries: Queries
    row: int
    policy: Policy
    request: BaseRequest | None
    for_browser: bool = False  # whose filter could otherwise spell out a hidden product, a guess at a time
    _anchor: int | None = field(default=None, init=False)

    def of(self, condition: Condition) -> Values:
        columns = condition.columns
        return tuple(
            [
                self._value(name.scope, columns[name]) if name in columns else self._built_in(name)
                for name in condition.given
            ]
        )

    def _built_in(self, name: Name) -> Scalar | Past:
        if name == QUERY:
            return scalar(" ".join((self.queries.texts[self.row] or "").split()))
        if name == CART_COUNT:
            return float(len(self._cart()))
        if name == CART_TOTAL:
            return round(float(np.nansum(self.shelf.numbers("price")[self._cart()])), _MONEY_DIGITS)
        if self.request and self.request.opted_out:
            return NO_PAST
        if name == DAYS_SINCE_MAILED:
            return self._past(list(((self.request and self.request.mailed) or {}).items()))
        if name in (BOUGHT, DAYS_SINCE_BOUGHT):
            return self._past_of({"purchase": PURCHASE})
        return self._past_of({"view": VIEW, "click": CLICK})

    def _cart(self) -> list[int]:
        """An id that is repeated counts each time."""
        items = self.shelf.known(self.request.cart) if self.request else self.queries.cart[self.row].tolist()
        return list(filter(self.shelf.is_on_show, items)) if self.for_browser else items

    def _past_of(self, kinds: Mapping[str, int]) -> Past:
        history, data, request = (
            self.queries.history.between(self.row, self.row + 1),
            self.shelf.data,
            self.request,
        )
        stands = np.isin(history.kinds, list(kinds.values())) & (history.weights > 0)
        items, times = history.items[stands], history.times[stands]
        if request is None:
            return Past(items, (self.queries.now - times) / DAY) if len(items) else NO_PAST
        # The history has no product that was added since training, and no time after it. But it alone knows
        # which purchases were cancelled.
        now, standing = request.moment(), set(items.tolist()) if request.events else set()
        live = [
            (event.item, now if event.time is None else event.time)
            for event in request.events
            if event.kind in kinds
            and ((item := self.shelf.find(event.item)) >= data.n_items or item in standing)
        ]
        live += [(name, now) for name in request.viewed if "view" in kinds]
        return self._past(live, Past(items, np.maximum(now - self.shelf.gap.on_calendar(times), 0) / DAY))

    def _past(self, events: Sequence[tuple[str, float]], earlier: Past = NO_PAST) -> Past:
        """Add events, each an item id and a time, to an earlier past."""
        if not events or self.request is None:
            return earlier if len(earlier.items) else NO_PAST
        items = np.array([self.shelf.find(name) for name, _ in events], np.int32)
        days = np.maximum(self.request.moment() - np.array([moment for _, moment in events]), 0) / DAY
        return Past(np.append(earlier.items, items[items >= 0]), np.append(earlier.days, days[items >= 0]))

    def _value(self, scope: str, column: str) -> Scalar:
        if scope == CART:
            found = [value_at(self.shelf.column(column), item) for item in dict.fromkeys(self._cart())]
            flat = (each for value in found for each in (value if isinstance(value, tuple) else [value]))
            return tuple(dict.fromkeys(each for each in flat if each is not None))
        if scope == ANCHOR:
            if self._anchor is None:
                self._anchor = self._find_anchor()
            return None if self._anchor < 0 else value_at(self.shelf.column(column), self._anchor)
        if scope == USER:
            return self._of_user(column)
        return _looked_up(self.queries.contexts[self.row], column)

    def _find_anchor(self) -> int:
        queries = self.queries
        for rows in (queries.cart,) if self.policy.seeds is Seeds.CART else (queries.viewed, queries.cart):
            if len(rows.items) and len(items := rows[self.row]):
                item = int(items[-1])
                return -1 if self.for_browser and not self.shelf.is_on_show(item) else item
        return -1

    def _of_user(self, column: str) -> Scalar:
        data, request, row = self.shelf.data, self.request, self.row
        given = request.attributes if request else self.queries.attributes[row]
        if given and spelling(column) in map(spelling, map(str, given)):
            return _looked_up(given, column)  # a null blanks the imported value
        person = data.person(request) if request and request.opted_out else int(self.queries.users[row])
        is_customer = 0 <= person < len(data.users)
        if not is_customer and column not in USER_FACTS:
            return None
        if column in data.user_attributes:
            return scalar(data.user_attributes.value(column, person)) if is_customer else None
        if column == "orders":
            history = self.queries.history
            span = slice(*history.offsets[row : row + 2])
            return len(set(history.baskets[span][history.kinds[span] == PURCHASE].tolist()))
        if column != "id":
            return None
        if request and request.user is not None:
            return scalar(str(request.user))
        return scalar(data.users[person]) if is_customer else None


def _looked_up(given: Mapping[str, Any] | None, column: str) -> Scalar:
    if not given:
        return None
    wanted = spelling(column)
    return next((scalar(value) for name, value in given.items() if spelling(str(name)) == wanted), None)
