"""endcap experiment analyze"""

from pathlib import Path
from typing import Annotated, Any

import typer

from endcap.cli.output import AsJson, note, print_json, print_table, say


def analyze(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A row a person: variant, converted and, if known, revenue."),
    ],
    split: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SHARES", help="As planned: control=90,b=10, or 90/10, control first. Default: equal."
        ),
    ] = None,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="conversion, revenue, revenue_per_buyer or return_rate.")
    ] = "conversion",
    control: Annotated[str, typer.Option(metavar="NAME", help="The baseline variant.")] = "control",
    confidence: Annotated[float, typer.Option(metavar="LEVEL", help="Of the intervals.")] = 0.95,
    fixed_horizon: Annotated[
        bool,
        typer.Option("--fixed-horizon", help="Narrower intervals, valid only if you look once, as planned."),
    ] = False,
    decimal: Annotated[
        str | None, typer.Option(metavar=".|,", help="The decimal mark, if it could be either.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="For text that is not UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give the verdict on a test that was run elsewhere."""
    from endcap.experiments.files import analyze_file
    from endcap.experiments.settings import AnalysisSettings

    settings = AnalysisSettings.parse(
        {"control": control, "confidence": confidence, "fixed_horizon": fixed_horizon}
    )
    result = analyze_file(
        file, metric=metric, split=split or (), settings=settings, decimal=decimal, encoding=encoding
    )
    if as_json:
        print_json(result)
    else:
        print_analysis(result)


def print_analysis(result: dict[str, Any]) -> None:
    """What `endcap.experiments.analysis.analyze` returned."""
    from endcap.experiments.stats.sentences import lift_range

    shares = [
        (each["name"], f"{each['people']:,}", f"{each['planned_share']:.1%}") for each in result["variants"]
    ]
    print_table(None, ("Variant", "People", "Planned share"), shares)
    control, interval = (
        result["variants"][0]["name"],
        f"{result['confidence'] * 100:g}% {result['method']} interval",
    )
    for comparison in result["comparisons"] if result["verdict"] != "invalid" else ():
        rows = [
            (
                each["name"].replace("_", " ") + (" (guardrail)" if each["role"] == "guardrail" else ""),
                *(_figure(each[side], ",.4f") for side in ("control", "value")),
                _figure(each["lift"], "+.1%"),
                lift_range(each),
                each["verdict"],
            )
            for each in comparison["metrics"]
        ]
        print_table(None, ("Metric", control, comparison["variant"], "Lift", interval, "Verdict"), rows)
        if novelty := comparison["novelty"]:
            days = [(_days(each), each) for each in novelty["by_day"]] + [("What lasts", novelty["lasting"])]
            lifts = [(when, _figure(each["lift"], "+.1%"), lift_range(each)) for when, each in days]
            print_table(None, ("Days since first exposure", "Lift", interval), lifts)
    for text in result["notes"]:
        note(text)
    say(result["sentence"])


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _days(band: dict[str, Any]) -> str:
    return str(band["day"]) if band["day"] == band["until"] else f"{band['day']} to {band['until']}"
