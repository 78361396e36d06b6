"""`endcap evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from endcap.cli.audit import show_audit
from endcap.cli.flags import Cluster, Staging, Threads
from endcap.cli.key_values import Assignments, parse_assignments, split_pairs
from endcap.cli.output import AsJson, note, print_json, print_table
from endcap.cli.reading import Events, Items, Users, reads_files
from endcap.cli.reports import By, Report, check_report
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
        _option(
            "HOW", "time[:DAYS], last[:N], last-order[:N], share[:0.2], visits[:0.2] or new-items[:0.1]."
        ),
    ] = None,
    folds: Annotated[
        int | None, _option("K", "Cross-validate on K random folds, in place of a split.")
    ] = None,
    assignments: Assignments = None,
    sweep: Annotated[
        list[str] | None, _option("KEY=A,B,C", "Try each value of a model setting; repeat it for a grid.")
    ] = None,
    max_cases: Annotated[int, _option("N", "Test on a random N cases of each split; 0 for all.")] = 10_000,
    seed: Annotated[int, _option("N", "Fixes the split and the cases.")] = 0,
    threads: Threads = None,
    cluster: Cluster = None,
    staging: Staging = None,
    config: Annotated[Path | None, _option("endcap.toml", "Apply a shop's rules and data settings.")] = None,
    by: By = None,
    report: Report = None,
    as_json: AsJson = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Compare models on events that they have not seen."""
    import endcap
    from endcap.compute import on_cluster
    from endcap.evaluation.report.tables import preamble
    from endcap.shop.settings import ShopSettings

    check_report(report)
    if config and not config.is_file():
        raise ConfigError(f"There is no file {config}. --config takes the endcap.toml of a shop folder.")
    shop = ShopSettings.of(config) if config else None
    stored = shop.data.model_dump(exclude_unset=True) if shop else {}
    of_data, of_models = _sorted_settings(parse_assignments(assignments), model or [], stored)
    with on_cluster(cluster, staging=staging):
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
            engine_settings=shop.for_engine() if shop else None,
            by=by or (),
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
        if by and found.audit:
            show_audit(found.audit)
    if report:
        found.save_report(report)
        note(f"Wrote {report}")


def _sorted_settings(
    given: dict[str, Any], models: list[str], of_data: dict[str, Any]
) -> tuple["DataSettings", dict[str, Any]]:
    """Those of the data and those of the models. As in `train`, a named model has first claim on a key."""
    from endcap.data.events import DataSettings
    from endcap.evaluation.contenders import Contender
    from endcap.store.settings_file import apply_changes, with_nulls

    named = [Contender.of(name) for name in models]
    of_models = {}
    for key, value in given.items():
        path = tuple(key.removeprefix("data.").split("."))
        if path[0] in DataSettings.model_fields and not any(each.has(key) for each in named):
            apply_changes(of_data, {path: value})
        else:
            of_models[key] = value
    return DataSettings.parse(with_nulls(of_data, DataSettings)), of_models


def _swept(texts: list[str]) -> dict[str, list[Any]]:
    return {
        key: [parse_assignments([f"value={value}"])["value"] for value in values.split(",")]
        for key, values in split_pairs(texts, "--sweep", "weight=0,0.5,1").items()
    }
