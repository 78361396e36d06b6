"""Onboarding choices that obey the same stock, blocks and sensitive topics as a stranger's home list."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from endcap.arrays import Mask
from endcap.catalogue.shelf import Shelf
from endcap.data.queries import Visit
from endcap.merchandising.merchandiser import Merchandiser
from endcap.models.onboarding import Onboarding

# A change of rules makes a new engine on the same shelf, and must not read the whole history again.
_unruled: WeakKeyDictionary[Shelf, Onboarding] = WeakKeyDictionary()


class RuledOnboarding:
    def __init__(self, rules: Merchandiser) -> None:
        if rules.shelf not in _unruled:
            _unruled[rules.shelf] = Onboarding(rules.shelf.data)
        self._rules, self._choices = rules, _unruled[rules.shelf]
        self.events = self._choices.events

    def __repr__(self) -> str:
        return repr(self._choices)

    def items(self, n: int = 12, exclude: Iterable[object] = (), offered: Mask | None = None) -> list[str]:
        return self._choices.items(n, exclude, self._allowed(offered))

    def categories(self, n: int = 12, offered: Mask | None = None) -> list[str]:
        return self._choices.categories(n, self._allowed(offered))

    def _allowed(self, offered: Mask | None) -> Mask:
        rules, data = self._rules, self._rules.shelf.data
        stranger = rules.situations(data.queries([Visit()]), None, None, None)[0]
        allowed = rules.allowed(stranger.limits)[: data.n_items]
        return allowed if offered is None else allowed & offered[: data.n_items]
