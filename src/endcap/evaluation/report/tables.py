"""An evaluation as tables of text, for a terminal, a notebook and the report's appendix."""

from __future__ import annotations

from typing import TYPE_CHECKING

from endcap.display import Table
from endcap.evaluation.labels import ACCURACY, LABELS, RATING_ERRORS, VARIETY
from endcap.evaluation.report.figures import UNDEFINED, change, figure, interval, label

if TYPE_CHECKING:
    from endcap.evaluation.results import Evaluation, ModelResult


def summary_tables(found: Evaluation) -> list[Table]:
    tables = [_ratings(found), _lift(found), accuracy_table(found), _variety(found), _segments(found)]
    return [table for table in [*tables, *_sweep(found)] if table.rows]


def preamble(found: Evaluation) -> str:
    skipped = [f"Left out {name}: {why}" for name, why in found.skipped.items()]
    scope = f"{found.cases:,} cases of the placement {found.placement!r}, against the whole catalogue."
    lines = [f"Hidden from training: {found.hidden}.", scope, skipped_people(found), *skipped]
    return "\n".join(filter(None, lines))


def skipped_people(found: Evaluation) -> str:
    """Say how many people the figures leave out; nothing if there are none."""
    if not (count := found.skipped_people):
        return ""
    verb = "was" if count == 1 else "were"
    return (
        f"{count:,} of {found.people:,} people {verb} skipped, having nothing to test in the hidden events."
    )


def metrics_table(result: ModelResult) -> Table:
    rows = []
    for metric, score in result.scores.items():
        lift = result.lifts.get(metric)
        beside = [change(lift.mean), interval(lift, change)] if lift else []
        rows.append([label(metric), figure(score.mean, metric), interval(score), *beside])
    return Table(None, ["Metric", "Value", "95% interval", "Lift over bestsellers", "95% interval"], rows)


def accuracy_table(found: Evaluation) -> Table:
    rows = [
        [each.name if k == found.cuts[0] else "", str(k), *_cells(each, [f"{name}@{k}" for name in ACCURACY])]
        for each in found.ranked
        for k in found.cuts
    ]
    return Table("Accuracy by length of list", ["Model", "k", *map(label, ACCURACY)], rows)


def _ratings(found: Evaluation) -> Table:
    rows = [
        [each.name, *_cells(each, ["rmse"]), interval(each.scores["rmse"]), *_cells(each, ["mae"])]
        for each in found.raters
    ]
    return Table(
        "Errors of predicted ratings (lower is better)", ["Model", "RMSE", "95% interval", "MAE"], rows
    )


def _lift(found: Evaluation) -> Table:
    metric, rows = found.headline, []
    for each in found.ranked:
        lift = each.lifts[metric]
        beside = ["", ""] if each is found.baseline else [change(lift.mean), interval(lift, change)]
        rows.append([each.name, *_cells(each, [metric]), interval(each.scores[metric]), *beside])
    return Table(
        "Lift over bestsellers", ["Model", label(metric), "95% interval", "Lift", "95% interval"], rows
    )


def _variety(found: Evaluation) -> Table:
    metrics = [f"{name}@{found.k}" for name in VARIETY]
    rows = [[each.name, *_cells(each, metrics), f"{each.seconds:.1f} s"] for each in found.ranked]
    return Table(f"Beyond accuracy, in lists of {found.k}", ["Model", *map(label, VARIETY), "Fit"], rows)


def _segments(found: Evaluation) -> Table:
    metric = found.headline
    rows = [
        [each.name, *(figure(each.groups[name].scores[metric].mean, metric) for name in found.segments)]
        for each in found.ranked
    ]
    rows.append(["(cases)", *(f"{found.baseline.groups[name].cases:,}" for name in found.segments)])
    headers = ["Model", *(name.replace("_", " ").capitalize() for name in found.segments)]
    return Table(f"{label(metric)} by segment", headers, rows if found.segments else [])


def swept_models(found: Evaluation) -> dict[str, list[tuple[str, ModelResult]]]:
    """Each swept model's results, with the settings' values."""
    models: dict[str, list[tuple[str, ModelResult]]] = {}
    for each in found.models.values():
        if each.swept:
            models.setdefault(each.swept.model, []).append((each.swept.label, each))
    return models


def main_metrics(found: Evaluation, result: ModelResult) -> list[str]:
    names = [name if name in RATING_ERRORS else f"{name}@{found.k}" for name in LABELS]
    return [name for name in names if name in result.scores]


def _sweep(found: Evaluation) -> list[Table]:
    tables = []
    for model, steps in swept_models(found).items():
        metrics = main_metrics(found, steps[0][1])
        rows = [[values, *_cells(each, metrics)] for values, each in steps]
        tables.append(Table(f"{model} against {found.sweep}", [str(found.sweep), *map(label, metrics)], rows))
    return tables


def _cells(result: ModelResult, metrics: list[str]) -> list[str]:
    return [figure(result[metric], metric) if metric in result.scores else UNDEFINED for metric in metrics]
