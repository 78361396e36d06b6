"""Onboarding choices that obey the same stock, blocks and sensitive topics as a cold user's home list."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from endcap.arrays import Mask
from endcap.data.queries import Visit
from endcap.engine.serving import LiveState
from endcap.merchandising.shelf import Shelf
from endcap.models.onboarding import Onboarding

# Every copy of an engine shares its shelf, and must not read the whole history again.
_choices: WeakKeyDictionary[Shelf, Onboarding] = WeakKeyDictionary()


class EligibleOnboarding:
    """Each call reads the rules and the stock anew."""

    def __init__(self, live: LiveState) -> None:
        shelf = live.pipelines.shelf
        if shelf not in _choices:
            _choices[shelf] = Onboarding(shelf.data)
        self._live, self._choices = live, _choices[shelf]
        self.events = self._choices.events

    def __repr__(self) -> str:
        return repr(self._choices)

    def items(self, n: int = 12, exclude: Iterable[object] = (), offered: Mask | None = None) -> list[str]:
        """Return the ids of products that are well known, and unlike each other."""
        return self._choices.items(n, exclude, self._allowed(offered))

    def categories(self, n: int = 12, offered: Mask | None = None) -> list[str]:
        """Return the best-selling categories."""
        return self._choices.categories(n, self._allowed(offered))

    def _allowed(self, offered: Mask | None) -> Mask:
        home = self._live.current()["home"]
        data = home.shelf.data
        with home.shelf.steady:
            (cold_user,) = home.rules.contexts(data.queries([Visit()]))
            allowed = home.rules.allowed(cold_user.restrictions)[: data.n_items]
        return allowed if offered is None else allowed & offered[: data.n_items]
