"""Why a rule that is valid may still do nothing."""

from collections.abc import Sequence
from datetime import UTC, datetime

from endcap.console.views.rule_examples import matches
from endcap.merchandising.rules import Rule
from endcap.merchandising.shelf import Shelf

_SHOWING = ("pin", "collection", "sponsored", "quota", "boost", "filter")  # they need a product on sale


def warnings_about(rule: Rule, shelf: Shelf, rules: Sequence[Rule]) -> list[str]:
    """Return a sentence for each reason. `rules` are the shop's, in their order of precedence."""
    warnings = []
    if rule.ends and rule.ends <= datetime.now(UTC):
        warnings.append("Its dates are all past, so it will never act.")
    # A condition that depends on the request has no one answer, but its named products do.
    found = matches(shelf, rule.where or "", rule.items) or matches(shelf, "", rule.items)
    if found and not found.products:
        hint = " A margin or discount of 50% is written 0.5." if _reads_a_share(rule) else ""
        effect = "Its lists will be empty." if rule.action == "filter" else "It does nothing until one does."
        warnings.append(f"No product matches it. {effect}{hint}")
    elif found and not found.on_sale and rule.action in _SHOWING:
        warnings.append("None of its products is on sale, so shoppers see none of them until one is.")
    if rival := _pin_ahead_of(rule, rules):
        warnings.append(
            f"“{rival.name}” also pins position {rule.position}, and comes first wherever both apply."
        )
    return warnings


def _reads_a_share(rule: Rule) -> bool:
    return any(name in (rule.where or "").lower() for name in ("margin", "discount"))


def _pin_ahead_of(rule: Rule, rules: Sequence[Rule]) -> Rule | None:
    if rule.action != "pin":
        return None
    is_dated = bool(rule.starts or rule.ends)
    for other in rules:
        if other.name == rule.name:
            return None
        same_slot = other.action == "pin" and other.enabled and other.position == rule.position
        gives_way = is_dated and not (other.starts or other.ends)
        apart = (
            other.where != rule.where and "anchor." in (other.where or "") and "anchor." in (rule.where or "")
        )
        if same_slot and other.meets(rule) and not gives_way and not apart:
            return other
    return None
