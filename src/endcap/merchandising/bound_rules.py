"""Rules joined to a shop's products: which are in force for a request, and what each one matches."""

from collections.abc import Iterable, Sequence
from math import inf

import numpy as np

from endcap.arrays import Mask
from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.conditions.evaluation import Condition, Values
from endcap.merchandising.conditions.parsing import CART, QUERY, parse, spelling
from endcap.merchandising.controls import USER_FACTS, RequestValues
from endcap.merchandising.rules import SIGNALS, Rule
from endcap.merchandising.shelf import Shelf

# A backtest hides today's stock, so a rule that reads it stands aside there.
_MAY_BE_HIDDEN = ("stock", "stock_days")


def condition_on(
    shelf: Shelf, text: str, attributes: Iterable[str], of_users: Iterable[str] | None
) -> Condition:
    """`of_users` adds to the customers' known attributes; None closes them all."""
    if of_users is not None:
        known = shelf.data.user_attributes
        of_users = [*known.columns, *known.awaited, *USER_FACTS, *of_users]
    expression = parse(text)
    return Condition(expression, expression.resolve(attributes, of_users))


class BoundRule:
    def __init__(self, rule: Rule, shelf: Shelf) -> None:
        self.rule, self.name, self.action, self._shelf = rule, rule.name, rule.action, shelf
        self._starts = rule.starts.timestamp() if rule.starts else -inf
        self._ends = rule.ends.timestamp() if rule.ends else inf
        names = [*shelf.names, *_MAY_BE_HIDDEN]
        of_the_cart = [name for name in shelf.names if spelling(name) != QUERY.attribute]
        try:
            self.where = condition_on(shelf, rule.where, names, ()) if rule.where else None
            self._audience = condition_on(shelf, rule.audience, of_the_cart, ()) if rule.audience else None
            self.by = SIGNALS[rule.by] if rule.by and rule.action != "cap" else rule.by
            if self.by and self.by not in names:
                hint = " A margin needs the columns `price` and `cost`." * (self.by == "margin")
                raise ConfigError(
                    f"There is no product attribute {self.by!r}.{hint or did_you_mean(self.by, names)}"
                )
            self.reads = set(self.where.reads if self.where else ())
            self.reads.update(filter(None, [self.by, "age_days" if self.action == "new" else None]))
            self.hidden = [name for name in self.reads if name not in shelf]
            self.given = self.where.given if self.where else ()
            self._try_out()
        except ConfigError as error:
            raise ConfigError(f"Rule {rule.name!r}: {error}") from None
        self.is_constant = not (rule.starts or rule.ends or rule.audience or self.given or self.hidden)

    def _try_out(self) -> None:
        """A mistake of type shows only on reading, and must not wait for a shopper."""
        if self._audience:
            self._audience.holds(self._shelf, self._audience.blanks)
        if not self.hidden:
            self.mask(self.where.blanks if self.where else ())

    def state(self, given: RequestValues, now: float) -> Values | None:
        """The request's values that it reads, or None if it is not in force."""
        if not self._starts <= now < self._ends or (
            self.hidden and not all(map(self._shelf.__contains__, self.hidden))
        ):
            return None
        if audience := self._audience:
            who = given.of(audience)
            if not self._shelf.cached((audience, who), (), lambda: audience.holds(self._shelf, who)):
                return None
        if self.where is None or not self.given:
            return ()
        values, optional = given.of(self.where), self.where.expression.optional
        lacking = any(
            (value is None or (value == () and name.scope == CART)) and name not in optional
            for name, value in zip(self.given, values, strict=True)
        )
        return None if lacking and self.rule.if_unknown == "skip" else values

    def mask(self, values: Values) -> Mask:
        """Its products. Shared: do not write."""
        rule, shelf = self.rule, self._shelf
        if self.where and not rule.items and rule.action != "new":
            return self.where.mask(shelf, values)

        def make() -> Mask:
            mask = np.full(len(shelf), not rule.items)
            mask[shelf.known(rule.items)] = True
            if rule.action == "new":
                mask &= shelf.numbers("age_days") <= rule.days
            return mask & self.where.mask(shelf, values) if self.where else mask

        return shelf.cached((self, values), self.reads, make)

    def unknown_product(self) -> str | None:
        name = next((name for name in self.rule.items if self._shelf.find(name) < 0), None)
        if name is None:
            return None
        hint = did_you_mean(name, self._shelf.ids) or " Give its id as the catalogue spells it."
        return f"Rule {self.name!r}: There is no product {name!r}.{hint}"

    def doubt(self) -> str | None:
        """Why it may not do what its author meant. A range changes, so none of these is an error."""
        if unknown := self.unknown_product():
            return unknown
        if self.hidden:
            return f"Rule {self.name!r} does nothing: the catalogue has no `stock` column."
        if not self.given and not self.mask(()).any():
            return f"Rule {self.name!r} matches no product today. Check its spelling."
        if self.rule.by == "promotion" and not (self._shelf.numbers("discount") > 0).any():
            return f"Rule {self.name!r} does nothing today: no product's price is below its full price."
        return None


def check_against_catalogue(rules: Sequence[BoundRule], changed: Sequence[Rule], shelf: Shelf) -> None:
    """Refuse new rules that cannot work today. An old one may outlive its products, and is left alone."""
    fixed = [bound for bound in rules if bound.rule.enabled and not bound.given and not bound.hidden]
    for bound in rules:
        if bound.rule not in changed:
            continue
        if bound.hidden:
            raise ConfigError(
                f"Rule {bound.name!r} reads the stock, and the catalogue has no `stock` column."
            )
        if unknown := bound.unknown_product():
            raise ConfigError(unknown)
    gates = [bound for bound in fixed if bound.action in ("block", "filter")]
    for bound in fixed:
        if bound.action in ("bury", "cap") or not (bound.action == "block" or bound.mask(()).any()):
            if bound.action == "filter" and bound.rule in changed:
                raise ConfigError(
                    f"Rule {bound.name!r} matches no product, so its lists would be empty. Widen it."
                )
            continue
        over = [gate for gate in gates if gate.rule.covers(bound.rule)]
        if not over or not any(each.rule in changed for each in (bound, *over)):
            continue
        left = np.ones(len(shelf), np.bool_) if bound.action == "block" else bound.mask(())
        for gate in over:
            left = left & (gate.mask(()) == (gate.action == "filter"))
            if not left.any():
                others = "" if gate is bound else f" once {gate.name!r} has acted"
                raise ConfigError(
                    f"Rule {bound.name!r} has no product left to show{others}. Change or remove one."
                )
