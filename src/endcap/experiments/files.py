"""A test that was run elsewhere, from a file with a row a person."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from endcap.errors import ConfigError, DataError, did_you_mean
from endcap.experiments.analysis import analyze
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.settings import DEFAULTS, AnalysisSettings, Metric
from endcap.experiments.stats.cohort import is_before
from endcap.readers import open_cells
from endcap.readers.containers.sheet import ROW
from endcap.readers.values.text import keywords, of_distinct, one_spelling

# Each column's headers, the first choice first.
_HEADERS = {
    "variant": ("variant", "variation", "arm", "group"),
    "converted": ("converted", "conversion", "conversions"),
    "revenue": ("revenue",),
    "returned": ("returned",),
    "person": ("user id", "customer id", "visitor id", "person id", "person", "user"),
}
_METRICS = (
    Metric(name="conversion", column="converted", once=True),
    Metric(name="revenue", column="revenue", label="revenue per visitor"),
    Metric(name="revenue_per_buyer", column="revenue", per="converted"),
    Metric(name="return_rate", column="returned", per="converted", higher_is_better=False),
)
_TOTAL = r"^(grand )?(totals?|sum)$"


def analyze_file(
    path: str | Path,
    *,
    metric: str = "conversion",
    split: Sequence[str] = (),
    settings: AnalysisSettings = DEFAULTS,
    **reading: Any,
) -> dict[str, Any]:
    """`split` is as typed: "control=90,b=10", or "90/10" for the control and then the others by name."""
    goal = _metric(metric)
    people, notes = _read(path, reading)
    if goal.column not in people.columns:
        raise DataError(
            f"{Path(path).name} has no column {goal.column!r}, which the metric {metric!r} needs."
        )
    names = people["variant"].unique().sort().to_list()
    settings = settings.model_copy(update={"control": _as_spelled(settings.control, names)})
    rest = [each for each in _METRICS if each is not goal and each.column in people.columns]
    result = analyze(
        people,
        goal,
        guardrails=[each for each in rest if not each.higher_is_better],
        others=[each for each in rest if each.higher_is_better],
        split=_shares(split, sorted(names, key=lambda name: name != settings.control)) if split else None,
        settings=settings,
    )
    return result | {"notes": notes + result["notes"]}


def _metric(name: str) -> Metric:
    known = {metric.name: metric for metric in _METRICS}
    if found := known.get("conversion" if name == "converted" else name):
        return found
    raise ConfigError(
        f"There is no metric {name!r}.{did_you_mean(name, known)} The metrics are: {', '.join(known)}."
    )


def _as_spelled(name: str, names: list[str]) -> str:
    return next((each for each in names if each.lower() == name.strip().lower()), name.strip())


def _shares(typed: Sequence[str], names: list[str]) -> dict[str, float]:
    text = ",".join(typed)
    number = r"\s*(\d+\.?\d*|\.\d+)\s*%?\s*"
    if re.fullmatch(rf"{number}([,/:;-]{number})*", text):
        shares = re.findall(number, text)
        if len(shares) == len(names) or len(names) < 2:
            return dict(zip(names, map(float, shares), strict=False))
    elif all(pairs := [re.fullmatch(rf"(.+)[=:]{number}", part) for part in re.split("[,;]", text)]):
        return {_as_spelled(pair[1], names): float(pair[2]) for pair in pairs if pair}
    example = ",".join(f"{name}={100 / len(names):.3g}" for name in names[:5])
    raise ConfigError(f"--split cannot be {text!r}. Give a share to each variant, as in {example}.")


def _read(path: str | Path, reading: dict[str, Any]) -> tuple[pl.DataFrame, list[str]]:
    rows, cells = open_cells(path, [*_HEADERS], **reading)
    name = cells.reading.name
    if rows.is_empty():
        raise TooEarlyError(
            f"There is no data: {name} has a header and no rows. Export it with a row a person."
        )
    written = rows.drop(ROW).columns
    unitless = pl.Series(written).str.replace(r"\s*[(\[]\s*(\p{Sc}|[A-Z]{3})\s*[)\]]$", "")
    headers = dict(zip(keywords(unitless), written, strict=True))
    found = {
        column: headers[known[0]]
        for column, choices in _HEADERS.items()
        if (known := [choice for choice in choices if choice in headers])
    }
    for needed in ("variant", "converted"):
        if needed not in found:
            raise DataError(
                f"{name} has no column {needed!r}; it has {', '.join(written[:20])}. "
                "Give a row a person, with variant, converted and, if you like, revenue."
            )
    variant = one_spelling(of_distinct(cells.text(rows, found["variant"]), _names))
    closing = pl.int_range(rows.height, eager=True) == rows.height - 1
    kept = variant.is_not_null() & ~(closing & keywords(variant).str.contains(_TOTAL).fill_null(False))
    rows = rows.filter(kept)
    amounts = {
        word: header for word, header in headers.items() if word and (word == "revenue" or is_before(word))
    }
    cells.learn_decimal(rows, *amounts.values())
    people = pl.DataFrame(
        {"variant": variant.filter(kept)}
        | {
            column: cells.flags(rows, found[column])
            for column in ("converted", "returned")
            if column in found
        }
        | {word: cells.numbers(_without_nan(rows, header), header) for word, header in amounts.items()}
    )
    counts = {
        "Rows left out for having no variant": len(kept) - rows.height,
        "Rows with a blank for converted, taken as no": people["converted"].null_count(),
    }
    if "revenue" in people.columns:
        unpriced = people["converted"] & people["revenue"].is_null()
        counts["Conversions with a blank for revenue, taken as 0"] = int(unpriced.sum())
    if "person" in found:
        people, more = _one_row_each(people, cells.ids(rows, found["person"]))
        counts |= more
    return people, [f"{what}: {count:,}." for what, count in counts.items() if count]


def _names(written: pl.Series) -> pl.Series:
    """A rule or a fence across the table is no variant."""
    return written.str.normalize("NFKC").str.replace(r"\.$|^[-=`_*]+$", "").replace("", None)


def _without_nan(rows: pl.DataFrame, header: str) -> pl.DataFrame:
    """Notebooks write NaN for the revenue of those who bought nothing."""
    return rows.with_columns(pl.when(pl.col(header).cast(pl.String).str.to_lowercase() != "nan").then(header))


def _one_row_each(rows: pl.DataFrame, ids: pl.Series) -> tuple[pl.DataFrame, dict[str, int]]:
    """Ten visits of one person are not ten people."""
    unnamed = pl.when(pl.col("person").is_null()).then(pl.int_range(pl.len())).alias("unnamed")
    merged = (
        rows.with_columns(person=ids)
        .group_by("person", unnamed, "variant", maintain_order=True)
        .agg(
            pl.col(column).sum() if column == "revenue" else pl.col(column).max()
            for column in rows.columns
            if column != "variant"
        )
    )
    named = merged["person"].drop_nulls()
    return merged.drop("person", "unnamed"), {
        "Rows merged with another of the same person": rows.height - merged.height,
        "People in more than one variant, who blur the difference": named.filter(
            named.is_duplicated()
        ).n_unique(),
    }
