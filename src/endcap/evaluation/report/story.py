"""What the report says about an evaluation, and the rows that its charts draw."""

from __future__ import annotations

from collections.abc import Iterable
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple

from endcap.evaluation.labels import ACCURACY, BANDS, VARIETY
from endcap.evaluation.report import tables
from endcap.evaluation.report.figures import percent
from endcap.metrics.intervals import Estimate
from endcap.training.train import AUTO

if TYPE_CHECKING:
    from endcap.evaluation.results import Evaluation, ModelResult, SampleCase

_PLACES = {
    "home": "Home page",
    "discover": "Discover",
    "buy_again": "Buy again",
    "similar": "Similar products",
    "together": "Bought together",
    "cart": "Cart",
    "trending": "Trending",
    "search": "Search",
}
_SEGMENTS = {
    "cold": "First-time customers",
    "light": "Light customers",
    "heavy": "Heavy customers",
    "new_items": "New products",
    "unseen_items": "Unseen products",
}
_CASES = {
    "cart": "Cart",
    "similar": "Product page",
    "together": "Product page",
    "trending": "Trending list",
    "search": "Search",
}
_GIVEN = {"cart": "In the cart", "similar": "Looking at", "together": "Looking at", "search": "Typed"}
_MOST_FEATURES = 12


class ChartRow(NamedTuple):
    """A row of a chart. Its tone is "best", "base" or nothing."""

    name: str
    value: Any
    tone: str = ""


class Story:
    def __init__(self, found: Evaluation) -> None:
        self.found = found
        self.baseline = found.baseline
        self.rivals = [each for each in found.ranked if each is not found.baseline]
        self.best = self.rivals[0] if self.rivals else found.baseline
        self.lift = self.best.lifts[found.headline]
        self.place = _PLACES.get(found.placement, found.placement)
        self.given_name = _GIVEN.get(found.kind, "Latest interests")
        self.bands = list(BANDS)
        self.segment_names = _SEGMENTS
        self.columns = [f"{name}@{found.k}" for name in (*ACCURACY, *VARIETY)]
        self.accuracy_table = tables.accuracy_table(found)
        self.skipped_people = tables.skipped_people(found)
        self._swept = tables.swept_models(found)

    @property
    def verdict(self) -> str:
        lift = self.lift
        lists = "Your endcap lists" if self.best.name == AUTO else f"Lists from {self.best.name}"
        if not self.rivals:
            return "Bestsellers alone were tested"
        if not isfinite(lift.mean):
            return "Too few hits to compare the models with bestsellers"
        if lift.low <= 0:
            return "No model is clearly better than a list of bestsellers"
        if lift.mean >= 1:
            return f"{lists} score {1 + lift.mean:.1f} times as high as bestsellers"
        return f"{lists} score {percent(lift.mean)} higher than bestsellers"

    def name(self, result: ModelResult) -> str:
        if result.swept and len(self._swept) == 1:
            return f"{self.found.sweep} {result.swept.label}"
        return "Bestsellers" if result is self.baseline else result.name

    def case_name(self, sample: SampleCase) -> str:
        return _CASES.get(self.found.kind) or _SEGMENTS[sample.segment].removesuffix("s")

    def tone(self, result: ModelResult) -> str:
        return "base" if result is self.baseline else "best" if result is self.best else ""

    def leads(self, result: ModelResult, metric: str) -> bool:
        values = [each[metric] for each in self.found.ranked if isfinite(each[metric])]
        return len(set(values)) > 1 and result[metric] == max(values)

    def lifts(self) -> list[ChartRow]:
        return [self._row(each, each.lifts[self.found.headline]) for each in self.rivals]

    def scores(self, segment: str) -> list[ChartRow]:
        return [
            self._row(each, each.groups[segment].scores[self.found.headline]) for each in self.found.ranked
        ]

    def rating_errors(self, metric: str) -> list[ChartRow]:
        raters = self.found.raters
        return [
            ChartRow(self.name(each), each.scores[metric], "best" if each is raters[0] else "")
            for each in raters
        ]

    def against(self, name: str) -> list[ChartRow]:
        """Each model at (that metric, accuracy)."""
        metric = f"{name}@{self.found.k}"
        shown = (each for each in self.found.ranked if isfinite(each[metric]))
        return [self._row(each, (each[metric], each[self.found.headline])) for each in shown]

    def tails(self) -> list[ChartRow]:
        models = [self._row(each, each.tail) for each in self.found.ranked]
        return [
            ChartRow("What customers chose", self.found.demand, "best"),
            *(row._replace(tone="") for row in models),
        ]

    def sweeps(self) -> dict[str, dict[str, list[ChartRow]]]:
        """By model and then metric, the score at each value of the setting."""
        return {
            model: {
                metric: [ChartRow(value, each.scores[metric]) for value, each in steps]
                for metric in tables.main_metrics(self.found, steps[0][1])
            }
            for model, steps in self._swept.items()
        }

    @property
    def ranker(self) -> ModelResult | None:
        return next((each for each in self.rivals if each.importances or each.source_recall), None)

    @staticmethod
    def importances(result: ModelResult) -> list[ChartRow]:
        total = sum(result.importances.values()) or 1
        return _largest_first((name, gain / total) for name, gain in result.importances.items())[
            :_MOST_FEATURES
        ]

    @staticmethod
    def sources(result: ModelResult) -> list[ChartRow]:
        return _largest_first(result.source_recall.items())

    def _row(self, result: ModelResult, value: Estimate | tuple[float, float] | list[float]) -> ChartRow:
        return ChartRow(self.name(result), value, self.tone(result))


def _largest_first(shares: Iterable[tuple[str, float]]) -> list[ChartRow]:
    return [ChartRow(name, share, "best") for name, share in sorted(shares, key=lambda pair: -pair[1])]
