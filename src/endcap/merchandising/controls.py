"""What a single request brings to the rules, and the customer's own say."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from time import time
from typing import Any

import numpy as np

from endcap.catalogue.columns import Scalar, scalar, value_at
from endcap.catalogue.shelf import Shelf
from endcap.data.dataset import Dataset
from endcap.data.events import DISMISS, PURCHASE
from endcap.data.placements import Policy, Seeds
from endcap.data.queries import Queries, Visit
from endcap.merchandising.conditions.evaluation import Condition, Values
from endcap.merchandising.conditions.parsing import ANCHOR, USER, spelling

USER_FACTS = ("id", "orders")  # known without a file of customers


@dataclass(slots=True)
class BaseRequest(Visit):
    """The fields of a request that rules read, beside those that models do."""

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


def without_people(data: Dataset, users: Iterable[object], visitors: Iterable[object] = ()) -> Dataset:
    """The data to train on once these customers have opted out. Only what they dismissed is kept."""
    events = data.histories
    people = data.users.known(users) + [len(data.users) + at for at in data.visitors.known(visitors)]
    return data.select(~np.isin(events.rows, people) | (events.kinds == DISMISS))


@dataclass(slots=True)
class RequestValues:
    """One row's anchor., user. and context. values."""

    shelf: Shelf
    queries: Queries
    row: int
    policy: Policy
    request: BaseRequest | None
    for_browser: bool = False  # whose filter could otherwise spell out a hidden product, a guess at a time
    _anchor: int | None = field(default=None, init=False)

    def of(self, condition: Condition) -> Values:
        columns = condition.columns
        return tuple([self._value(name.scope, columns[name]) for name in condition.expression.given])

    def _value(self, scope: str, column: str) -> Scalar:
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
        if (
            given := _looked_up(request.attributes if request else self.queries.attributes[row], column)
        ) is not None:
            return given
        person = data.person(request) if request and request.opted_out else int(self.queries.users[row])
        is_customer = 0 <= person < len(data.users)
        if not is_customer and column not in USER_FACTS:
            return None
        if column in data.user_attributes:
            return scalar(data.user_attributes.values(column)[person]) if is_customer else None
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
