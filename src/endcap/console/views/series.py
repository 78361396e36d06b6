"""A figure over time, as paths in a box of 100 by 100, which the page stretches to any size."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

_LABELS = 5


class Point(NamedTuple):
    label: str
    value: float | None
    low: float | None = None
    high: float | None = None


class Series:
    """With `ranges`, the shade is each point's interval; without, it is the area under the line."""

    def __init__(self, points: Sequence[Point], ranges: bool = False) -> None:
        from endcap.evaluation.report.charts import Axis

        self.points, self.has_ranges = points, ranges
        self.across = Axis([0, len(points) - 1] if len(points) > 1 else [-1, 1])
        # The first days' intervals can be so wide that the later ones could not be read.
        scaled = points[len(points) // 5 :] if ranges else points
        self.up = Axis.over([each for point in scaled for each in point[1:] if each is not None], steps=4)
        self.labelled = range(len(points) - 1, -1, -max(-(-len(points) // _LABELS), 1))

    @property
    def line(self) -> str:
        return "".join(
            f"M{self._through(run, 1)}" for run in self._runs(lambda point: point.value is not None)
        )

    @property
    def shade(self) -> str:
        if self.has_ranges:
            runs = self._runs(lambda point: point.low is not None)
            return "".join(f"M{self._through(run, 2)} {self._through(run[::-1], 3)}z" for run in runs)
        runs = self._runs(lambda point: point.value is not None)
        return "".join(f"M{self._through(run, 1)}V100H{100 * self.across.share(run[0]):.2f}z" for run in runs)

    @property
    def alone(self) -> list[int]:
        """The points that no line reaches."""
        return [run[0] for run in self._runs(lambda point: point.value is not None) if len(run) == 1]

    def _runs(self, is_known: Callable[[Point], bool]) -> Iterator[list[int]]:
        runs = groupby(range(len(self.points)), lambda at: is_known(self.points[at]))
        return (list(run) for known, run in runs if known)

    def _through(self, run: list[int], field: int) -> str:
        def height(value: object) -> float:
            return self.up.share(value) if isinstance(value, int | float) else 1  # an interval with no top

        return " ".join(
            f"{100 * self.across.share(at):.2f},{100 - 100 * height(self.points[at][field]):.2f}"
            for at in run
        )
