"""`endcap evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from endcap.cli.assignments import Assignments, parse_assignments, split_pairs
from endcap.cli.flags import Threads
from endcap.cli.output import AsJson, note, print_json, print_table
from endcap.cli.reading import Events, Items, Users, reads_files
from endcap.errors import ConfigError

if TYPE_CHECKING:
    from endcap.data.events import DataSettings


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


@reads_files
def evaluate(
    events: Events,
    items: Items = None,
    users: Users = None,
    model: Annotated[
        list[str] | None,
        _option("NAME", "A model to test, or auto; repeat it. By default, a set that suits."),
    ] = None,
    placement: Annotated[str, _option("NAME", "The kind of list to test.")] = "home",
    k: Annotated[
        list[int] | None, _option("K", "A length of list; repeat it. By default 5, 10 and 20.", "--k")
    ] = None,
    split: Annotated[
        str | None,
        _option("HOW", "time[:DAYS], last[:N], last-order[:N], share[:0.2] or new-items[:0.1]."),
    ] = None,
    folds: Annotated[
        int | None, _option("K", "Cross-validate on K random folds, in place of a split.")
    ] = None,
    assignments: Assignments = None,
    sweep: Annotated[str | None, _option("KEY=A,B,C", "Try each value of one model setting.")] = None,
    max_cases: Annotated[int, _option("N", "Test on a random N cases of each split; 0 for all.")] = 10_000,
    seed: Annotated[int, _option("N", "Fixes the split and the cases.")] = 0,
    threads: Threads = None,
    report: Annotated[Path | None, _option("FILE.html", "Also write a page with charts and samples.")] = None,
    as_json: AsJson = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Compare models on events that they have not seen."""
    import endcap
    from endcap.training.report.tables import preamble

    if report:
        _check_destination(report)
    of_data, of_models = _sorted_settings(parse_assignments(assignments), model or [])
    data = endcap.read(events, items, users, settings=of_data, **reading)
    found = endcap.evaluate(
        data,
        model,
        placement=placement,
        k=k or (5, 10, 20),
        split=split,
        folds=folds,
        settings=of_models,
        sweep=_swept(sweep) if sweep else None,
        max_cases=max_cases or None,
        seed=seed,
        threads=threads,
    )
    note(preamble(found) + "\n")
    if as_json:
        print_json(found.to_dict())
    else:
        for table in found.tables():
            print_table(*table)
    if report:
        found.save_report(report)
        note(f"Wrote {report}")


def _sorted_settings(given: dict[str, Any], models: list[str]) -> tuple["DataSettings", dict[str, Any]]:
    """Those of the data and those of the models. As in `train`, a named model has first claim on a key."""
    from endcap.data.events import DataSettings
    from endcap.engine.settings_file import apply_changes, with_nulls
    from endcap.training.contenders import Contender

    named = [Contender.of(name) for name in models]
    of_data: dict[str, Any] = {}
    of_models = {}
    for key, value in given.items():
        path = tuple(key.removeprefix("data.").split("."))
        if path[0] in DataSettings.model_fields and not any(each.has(key) for each in named):
            apply_changes(of_data, {path: value})
        else:
            of_models[key] = value
    return DataSettings.parse(with_nulls(of_data, DataSettings)), of_models


def _check_destination(report: Path) -> None:
    """Before the work, and so that a slip of the hand cannot overwrite an export."""
    if report.suffix.lower() not in (".html", ".htm") or report.is_dir():
        raise ConfigError(
            f"--report needs a file name that ends in .html, such as report.html, not {report}."
        )
    if not report.parent.is_dir():
        raise ConfigError(f"The folder {report.parent} does not exist. Create it, or give --report another.")


def _swept(text: str) -> dict[str, list[Any]]:
    ((key, values),) = split_pairs([text], "--sweep", "weight=0,0.5,1").items()
    return {key: [parse_assignments([f"value={value}"])["value"] for value in values.split(",")]}
