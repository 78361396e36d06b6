"""From the scores of single cases, over every split, to figures with intervals."""

from collections.abc import Sequence
from math import inf, nan

import numpy as np

from endcap.arrays import Array, Mask
from endcap.evaluation.fold import NEW_DAYS, CaseScores, FoldResult
from endcap.evaluation.labels import ACCURACY
from endcap.evaluation.results import SegmentScores
from endcap.metrics.intervals import Estimate, clustered, estimate, lift
from endcap.metrics.ratings import mae, rmse

_ITEM_SEGMENTS = {
    "new_items": f"products with no history, or under {NEW_DAYS} days of it",
    "unseen_items": "products with no history, ranked only against each other",
}


class Segments:
    """Customers by how much of their history the models saw, and products by their age."""

    def __init__(self, history_lengths: Array) -> None:
        self._lengths = history_lengths
        known = history_lengths[history_lengths > 0]
        self._median = int(np.median(known)) if len(known) else 0
        self.meanings = {
            "cold": "no earlier event",
            "light": "1 earlier event" if self._median == 1 else f"1 to {self._median:,} earlier events",
            "heavy": f"more than {self._median:,} earlier events",
        } | _ITEM_SEGMENTS

    def of(self, lengths: Array) -> Array:
        return np.select([lengths == 0, lengths <= self._median], ["cold", "light"], "heavy")

    def masks(self) -> dict[str, Mask]:
        """None where every case is in the same segment, as carts are."""
        names = self.of(self._lengths)
        masks = {name: names == name for name in ("cold", "light", "heavy")}
        return {name: mask for name, mask in masks.items() if mask.any() and not mask.all()}


def groups(
    outcomes: Sequence[FoldResult], baseline: Sequence[FoldResult], segments: Segments
) -> dict[str, SegmentScores]:
    def pooled(part: str) -> tuple[CaseScores, CaseScores]:
        return _pooled([each.scores[part] for each in outcomes]), _pooled(
            [each.scores[part] for each in baseline]
        )

    everyone = pooled("all")
    found = {"all": _group(*everyone)}
    found |= {name: _group(*everyone, mask) for name, mask in segments.masks().items()}
    found |= {name: _group(*pooled(name)) for name in _ITEM_SEGMENTS if len(pooled(name)[0].people)}
    scores = found["all"].scores
    for metric in outcomes[0].coverage:
        scores[metric] = Estimate(float(np.mean([each.coverage[metric] for each in outcomes])), nan, nan)
    if predictions := [each.predictions for each in outcomes if each.predictions]:
        columns = [np.concatenate(column) for column in zip(*predictions, strict=True)]
        found["all"] = found["all"]._replace(scores={"rmse": rmse(*columns), "mae": mae(*columns)} | scores)
    return found


def _pooled(scores: list[CaseScores]) -> CaseScores:
    values = {metric: np.concatenate([each.values[metric] for each in scores]) for metric in scores[0].values}
    return CaseScores(np.concatenate([each.people for each in scores]), values)


def _group(ours: CaseScores, baseline: CaseScores, rows: Mask | slice = slice(None)) -> SegmentScores:
    people = ours.people[rows]
    values = {metric: clustered(per_row[rows], people) for metric, per_row in ours.values.items()}
    lifts = {
        metric: lift(values[metric], clustered(baseline.values[metric][rows], people))
        for metric in values
        if metric.partition("@")[0] in ACCURACY
    }
    return SegmentScores(
        len(people), {metric: _in_range(metric, estimate(each)) for metric, each in values.items()}, lifts
    )


def _in_range(metric: str, score: Estimate) -> Estimate:
    """An interval from few cases would reach past what the metric can be."""
    highest = inf if metric.startswith("novelty") else 1.0
    return Estimate(score.mean, max(score.low, 0.0), min(score.high, highest))
