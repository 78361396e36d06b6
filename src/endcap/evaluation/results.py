"""What an evaluation found, as plain data, tables and frames."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from endcap.display import Block, Displayed, Table, to_pandas
from endcap.errors import ConfigError, did_you_mean
from endcap.evaluation.fairness.results import Audit
from endcap.metrics.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd

BASELINE = "popular"


class SegmentScores(NamedTuple):
    """A model's figures on some of the cases, by metric, such as "ndcg@10"."""

    cases: int
    scores: dict[str, Estimate]
    lifts: dict[str, Estimate]  # over bestsellers; 0.25 is 25% better


class Swept(NamedTuple):
    """One step of a sweep."""

    model: str  # its name without the swept settings
    values: dict[str, Any]  # by setting

    @property
    def label(self) -> str:
        return ", ".join(map(str, self.values.values()))


class SampleSlot(NamedTuple):
    title: str
    reason: str
    hit: bool


class SampleCase(NamedTuple):
    """One case, without its person's id."""

    segment: str
    given: list[str]  # titles: the cart or viewed item, else the latest of the history
    lists: dict[str, list[SampleSlot]]  # by model


@dataclass(frozen=True, repr=False)
class ModelResult(Displayed):
    """One model's scores in an `Evaluation`. `result["ndcg@10"]` is one figure."""

    name: str
    about: str  # one sentence
    spec: str | dict[str, Any]  # what `endcap.train` takes to fit this model with these settings
    groups: dict[str, SegmentScores]  # "all", then each segment that has cases
    tail: list[float]  # the share of slots in each band of popularity
    seconds: float  # to fit, for each split
    importances: dict[str, float] = field(default_factory=dict)
    source_recall: dict[str, float] = field(default_factory=dict)
    swept: Swept | None = None

    @property
    def scores(self) -> dict[str, Estimate]:
        """Each metric's mean and 95% interval, over all cases."""
        return self.groups["all"].scores

    @property
    def lifts(self) -> dict[str, Estimate]:
        """Each metric's lift over the baseline, with its interval: 0.25 is 25% higher."""
        return self.groups["all"].lifts

    def __getitem__(self, metric: str) -> float:
        if metric not in self.scores:
            hint = did_you_mean(metric.lower(), self.scores) or f" It has: {', '.join(self.scores)}."
            raise ConfigError(f"{self.name} has no metric {metric!r}.{hint}")
        return self.scores[metric].mean

    def blocks(self) -> list[Block]:
        from endcap.evaluation.report.tables import metrics_table

        return [f"{self.name}: {self.about}", metrics_table(self)]


@dataclass(frozen=True, repr=False)
class Evaluation(Displayed):
    """What `evaluate` returns: a `ModelResult` for each model, as in `evaluation["als"]["ndcg@10"]`."""

    models: dict[str, ModelResult]  # those asked for, in that order
    baseline: ModelResult
    placement: str
    kind: str  # the built-in placement that it is based on
    hidden: str  # what the models did not see, in words
    by_time: bool  # every hidden event is later than all that the models saw
    cuts: tuple[int, ...]
    k: int  # the length of list that summaries speak of
    counts: dict[str, int]  # events, customers and products
    people: int  # customers, visitors and guests with any event
    skipped_people: int  # those of them with nothing to test; over folds, the mean
    segments: dict[str, str]  # what each means
    demand: list[float]  # as `ModelResult.tail`, for what people really chose
    out_of_reach: float  # the share of right answers that were not on offer at the cut
    alike_by: str  # what diversity compares
    samples: list[SampleCase]
    skipped: dict[str, str] = field(default_factory=dict)  # why a model of the default set could not run
    sweep: str | None = None  # the settings that were swept
    audit: Audit | None = None  # of the most accurate model, where lists are personal

    def __getitem__(self, name: str) -> ModelResult:
        if name not in self.models:
            raise ConfigError(f"{name!r} was not evaluated. These were: {', '.join(self.models)}.")
        return self.models[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.models)

    def __len__(self) -> int:
        return len(self.models)

    @property
    def best(self) -> ModelResult:
        """Of the models asked for, the one with the highest NDCG."""
        return max(self.models.values(), key=lambda each: each[self.headline])

    @property
    def headline(self) -> str:
        return f"ndcg@{self.k}"

    @property
    def cases(self) -> int:
        return self.baseline.groups["all"].cases

    @property
    def ranked(self) -> list[ModelResult]:
        """Every model and the baseline, best lists first."""
        return sorted(
            (self.models | {BASELINE: self.baseline}).values(), key=lambda each: -each[self.headline]
        )

    @property
    def raters(self) -> list[ModelResult]:
        """The models that predict ratings, best first."""
        return sorted((each for each in self.ranked if "rmse" in each.scores), key=lambda each: each["rmse"])

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """Return each model's metrics, `cases`, `intervals`, `lift` and `segments`. Undefined ones are None."""
        return {
            name: _plain(result.groups["all"])
            | {"segments": {key: _plain(group) for key, group in result.groups.items() if key != "all"}}
            | {"fit_seconds": result.seconds, "skipped_people": self.skipped_people}
            | ({"sweep": result.swept.values} if result.swept else {})
            for name, result in self.models.items()
        }

    def to_json(self) -> str:
        """Return `to_dict` as JSON."""
        return json.dumps(self.to_dict(), indent=2)

    def to_polars(self, *, long: bool = False) -> pl.DataFrame:
        """Return a row for each model; or, if `long`, for each model, segment and metric, with intervals."""
        rows: list[dict[str, Any]] = []
        unswept = {key: None for each in self.models.values() if each.swept for key in each.swept.values}
        for name, result in self.models.items():
            keys = {"model": name} | unswept | (result.swept.values if result.swept else {})
            if not long:
                rows.append(keys | {metric: _finite(result[metric]) for metric in result.scores})
                continue
            for segment, group in result.groups.items():
                for metric, score in group.scores.items():
                    figures = map(_finite, (*score, *group.lifts.get(metric, (None,) * 3)))
                    columns = ("value", "low", "high", "lift", "lift_low", "lift_high")
                    about = {"segment": segment, "cases": group.cases, "metric": metric}
                    rows.append(keys | about | dict(zip(columns, figures, strict=True)))
        return pl.DataFrame(rows, infer_schema_length=None)

    def to_pandas(self, *, long: bool = False) -> "pd.DataFrame":
        """Return `to_polars` as a pandas frame."""
        frame = to_pandas(self.to_polars(long=long))
        return frame if long else frame.set_index("model")

    def to_html(self) -> str:
        """Return the report as one self-contained HTML page."""
        from endcap.evaluation.report import render

        return render(self)

    def save_report(self, path: str | Path) -> None:
        """Write `to_html` to a file."""
        Path(path).write_text(self.to_html(), encoding="utf-8")

    def tables(self) -> list[Table]:
        from endcap.evaluation.report.tables import summary_tables

        return summary_tables(self)

    def blocks(self) -> list[Block]:
        from endcap.evaluation.report.tables import preamble

        return [preamble(self), *self.tables()]


def _plain(group: SegmentScores) -> dict[str, Any]:
    return {metric: _finite(score.mean) for metric, score in group.scores.items()} | {
        "cases": group.cases,
        "intervals": {
            metric: [_finite(low), _finite(high)] for metric, (_, low, high) in group.scores.items()
        },
        "lift": {
            metric: {part: _finite(value) for part, value in lift._asdict().items()}
            for metric, lift in group.lifts.items()
        },
    }


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and isfinite(value) else None
