"""Onboarding choices that obey the same stock, blocks and sensitive topics as a stranger's home list."""

from collections.abc import Iterable

from endcap.arrays import Mask
from endcap.data.queries import Visit
from endcap.merchandising.merchandiser import Merchandiser
from endcap.models.onboarding import Onboarding


class RuledOnboarding(Onboarding):
    def __init__(self, rules: Merchandiser) -> None:
        super().__init__(rules.shelf.data)
        self._rules = rules

    def items(self, n: int = 12, exclude: Iterable[object] = (), offered: Mask | None = None) -> list[str]:
        return super().items(n, exclude, self._allowed(offered))

    def categories(self, n: int = 12, offered: Mask | None = None) -> list[str]:
        return super().categories(n, self._allowed(offered))

    def _allowed(self, offered: Mask | None) -> Mask:
        rules, data = self._rules, self._rules.shelf.data
        stranger = rules.situations(data.queries([Visit()]), None, None, None)[0]
        allowed = rules.allowed(stranger.limits)[: data.n_items]
        return allowed if offered is None else allowed & offered[: data.n_items]
