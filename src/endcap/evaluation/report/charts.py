"""Geometry for the macros of `charts.html`.

Charts are placed in percentages, so they fill any width while their text keeps its size.
"""

from collections.abc import Iterable, Sequence
from math import ceil, floor, isfinite, log10
from typing import NamedTuple

_NARROWEST = 250, 240  # a scatter's plot on a phone, in pixels
_LETTER, _LINE, _DOT = 6.4, 14, 8


class Axis(NamedTuple):
    ticks: list[float]

    @staticmethod
    def over(values: Iterable[float], zero: bool = True, steps: int = 4) -> "Axis":
        """Round ticks that span the finite values in about `steps` steps."""
        finite = [value for value in values if isfinite(value)] + [0.0] * zero
        low, high = min(finite, default=0), max(finite, default=0)
        rough = (high - low or abs(high) or 1) / steps
        unit = 10.0 ** floor(log10(rough))
        step = next(size * unit for size in (1, 2, 5, 10) if size * unit >= rough * 0.999)
        first = floor(low / step + 1e-9)
        last = max(ceil(high / step - 1e-9), first + 1)
        return Axis([round(at * step, 12) for at in range(first, last + 1)])

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return min(max((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0), 1)

    def x(self, value: float) -> str:
        return f"{self.share(value):.2%}"

    def y(self, value: float) -> str:
        return f"{1 - self.share(value):.2%}"

    def width(self, start: float, end: float) -> str:
        return f"{abs(self.share(end) - self.share(start)):.2%}"


class Place(NamedTuple):
    dx: float
    dy: float
    anchor: str


def label_places(
    points: Sequence[tuple[str, tuple[float, float], str]], across: Axis, up: Axis
) -> list[Place]:
    """Where to write each point's name: the nearest spot that covers least of the other names and dots."""
    width, height = _NARROWEST
    centres = [(across.share(x) * width, (1 - up.share(y)) * height) for _, (x, y), _ in points]
    taken = [(x - 5, y - 5, x + 5, y + 5) for x, y in centres]
    spots = [Place(_DOT + 1, 0, "start"), Place(-_DOT - 1, 0, "end")]
    for dy in (-18, 18, -32, 32, -46, 46):
        spots += [Place(0, dy, "middle"), Place(_DOT, dy, "start"), Place(-_DOT, dy, "end")]
    places = []
    for (name, *_), (x, y) in zip(points, centres, strict=True):
        length = len(name) * _LETTER
        options = []
        for spot in spots:
            left = x + spot.dx - length * {"start": 0, "middle": 0.5, "end": 1}[spot.anchor]
            box = left, y + spot.dy - _LINE / 2, left + length, y + spot.dy + _LINE / 2
            outside = length * _LINE - _overlap(box, (0, -20, width + 12, height))
            options.append((round(outside + sum(_overlap(box, other) for other in taken)), spot, box))
        _, spot, box = min(options, key=lambda option: option[0])
        places.append(spot)
        taken.append(box)
    return places


def _overlap(a: Sequence[float], b: Sequence[float]) -> float:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
