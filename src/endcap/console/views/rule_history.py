"""A rule's versions in words, and how two of them differ."""

from collections.abc import Sequence
from typing import NamedTuple

from endcap.console.views.rule_form import Form
from endcap.merchandising.rules import Rule
from endcap.store.records import Document

_LABELS = {
    "action": "What it does",
    "where": "Condition",
    "items": "Named products",
    "placements": "Lists",
    "signal": "In proportion to",
    "per": "For each",
    "max": "At most",
    "min": "At least",
    "starts_time": "Start time",
    "ends_time": "End time",
    "enabled": "Switched",
    "if_unknown": "When a value is missing",
}


class RuleVersion(NamedTuple):
    name: str
    number: int
    newest: int  # the rule's latest version, so that a page that has gone stale changes nothing
    rule: Rule | None  # None for a deletion
    verb: str
    author: str | None
    time: float


class Difference(NamedTuple):
    label: str
    saved: str
    draft: str


def versions_of(history: Sequence[Document], most: int | None = None) -> list[RuleVersion]:
    """Describe the first `most` of `history`, which is newest first and may mix several rules."""
    by_version = {(each.name, each.version): each for each in history}
    newest = {each.name: each.version for each in reversed(history)}
    return [
        RuleVersion(
            name=each.name,
            number=each.version,
            newest=newest[each.name],
            rule=each.body and Rule.parse(each.body),
            verb=_verb(by_version.get((each.name, each.version - 1)), each),
            author=each.author,
            time=each.time,
        )
        for each in history[:most]
    ]


def differences(saved: Form, draft: Form) -> list[Difference]:
    """Return the fields in which somebody's draft differs from what is saved."""
    return [
        Difference(_LABELS.get(name, name.capitalize()), _shown(name, saved[name]), _shown(name, draft[name]))
        for name in saved
        if name != "version" and saved[name] != draft[name]
    ]


def _verb(before: Document | None, after: Document) -> str:
    if after.body is None:
        return "deleted"
    if after.restores is not None:
        return f"brought back version {after.restores} of"
    if before is None or before.body is None:
        return "created"
    if before.body | {"enabled": None} == after.body | {"enabled": None}:
        return "switched on" if after.body.get("enabled", True) else "switched off"
    return "changed"


def _shown(name: str, value: str | list[str]) -> str:
    if name == "enabled":
        return "on" if value else "off"
    return (", ".join(value) if isinstance(value, list) else value) or "\N{EN DASH}"
