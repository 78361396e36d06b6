"""A trained engine, taken back to before its last days, so that they can test it."""

from functools import cached_property

from endcap import progress
from endcap.data.cases import Cases
from endcap.data.placements import POLICIES
from endcap.data.splits import Splitter
from endcap.engine.engine import Engine
from endcap.training.backtest import Backtest

_USUAL_CASES = 2000


class Replay:
    """The backtest of an engine's own models under its own rules, for rule previews and audits.

    Each model is fitted once, when it is first needed. Keep a replay for as long as its engine, to ask again quickly.
    """

    def __init__(self, engine: Engine, max_cases: int = _USUAL_CASES) -> None:
        self.present = engine
        self._max_cases = max_cases
        self._engines: dict[str, Engine] = {}

    def __repr__(self) -> str:
        return f"Replay({self.present!r})"

    @property
    def hidden(self) -> str:
        """What the models do not see, in words."""
        return self._splitter.describe()

    def cases(self, placement: str) -> Cases:
        """Return the requests that test a placement, with their right answers."""
        return self._backtest.cases(self.present.settings.kind_of(placement))

    def engine(self, placement: str) -> Engine:
        """Return an engine with the placement's models refitted on the past, under today's rules."""
        if placement not in self._engines:
            present, backtest = self.present, self._backtest
            kind = present.settings.kind_of(placement)
            needed = {placement, *models_behind(kind)}
            models = {
                name: backtest.refitted(each) for name, each in present.models.items() if name in needed
            }
            self._engines[placement] = backtest.engine(models, present.settings)
        return self._engines[placement]

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter.suited_to(self.present.data)

    @cached_property
    def _backtest(self) -> Backtest:
        progress.report("Preparing the backtest")
        data = self.present.data
        return Backtest(data, self._splitter.split(data), max_cases=self._max_cases)


def models_behind(kind: str) -> tuple[str, ...]:
    """Return the placements whose models make a kind of list."""
    ordered_by = POLICIES[kind].ordered_by
    return (kind, ordered_by) if ordered_by else (kind,)
