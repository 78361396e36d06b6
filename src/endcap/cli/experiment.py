"""endcap experiment"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from endcap.cli.analyze import analyze, print_analysis
from endcap.cli.flags import ShopFolder
from endcap.cli.key_values import parse_assignments, split_pairs
from endcap.cli.output import AsJson, note, print_json, print_table, say
from endcap.errors import ConfigError

if TYPE_CHECKING:
    from endcap.shop.experiments import Experiments

experiment = typer.Typer(
    help="Run A/B tests, interleaving and bandits on live traffic.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The experiment's name.")]
Split = Annotated[str | None, typer.Option(metavar="SHARES", help="As in control=90,b=10. Default: equal.")]
Traffic = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Of the people, who take part: up to 1.")
]
Metric = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="conversion, add_to_cart, click, revenue, orders, order_value, items_per_basket or return_rate.",
    ),
]


@experiment.command()
def create(
    folder: ShopFolder,
    name: Name,
    variant: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=MODEL", help="A variant with this model, or `off` for none; repeat it."),
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other field, such as variants.b.weight=0.8."),
    ] = None,
    file: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="The fields, in a file.")] = None,
    kind: Annotated[
        str | None, typer.Option(metavar="NAME", help="ab, interleaving, bandit or exploration. Default: ab.")
    ] = None,
    placement: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Where it runs, or `all`; repeat it. Default: home."),
    ] = None,
    metric: Metric = None,
    split: Split = None,
    traffic: Traffic = None,
    as_json: AsJson = False,
) -> None:
    """Start an experiment, after training any model that it needs. The control is the placement as it is."""
    from endcap.store.settings_file import apply_changes, read_settings

    if file and not file.is_file():
        raise ConfigError(
            f"There is no file {file}. Give the path of a TOML file with the experiment's fields."
        )
    body = read_settings(file) if file else {}
    flags = {
        "kind": kind,
        "placements": placement,
        "metric": metric,
        "split": _shares(split),
        "traffic": traffic,
    }
    changes: dict[tuple[str, ...], Any] = {(key,): value for key, value in flags.items() if value is not None}
    for own, model in split_pairs(variant, "--variant", "b=als").items():
        changes["variants", own] = {"off": True} if model == "off" else {"model": {"name": model}}
    apply_changes(body, changes)
    apply_changes(body, {tuple(key.split(".")): value for key, value in parse_assignments(fields).items()})
    with _of(folder) as experiments:
        _tell(experiments.create(name, body), as_json)


@experiment.command()
def start(folder: ShopFolder, name: Name, as_json: AsJson = False) -> None:
    """Train the models of an experiment that is still waiting, and start it."""
    with _of(folder) as experiments:
        _tell(experiments.start(name), as_json)


@experiment.command("list")
def list_all(folder: ShopFolder, as_json: AsJson = False) -> None:
    """The shop's experiments."""
    with _of(folder) as experiments:
        entries = experiments.list()
    if as_json:
        print_json(entries)
    elif not entries:
        note("There are no experiments yet. Start one with `endcap experiment create`.")
    else:
        rows = [
            (
                *(each[key] for key in ("name", "kind", "state")),
                ", ".join(each["plan"]["placements"]),
                ", ".join(each["plan"].get("variants", ())),
                each["started"] and datetime.fromtimestamp(each["started"], UTC).date(),
                each["problem"] or each["not_serving"],
            )
            for each in entries
        ]
        print_table(None, ("Name", "Kind", "State", "Placements", "Variants", "Started", ""), rows)


@experiment.command()
def results(
    folder: ShopFolder,
    name: Name,
    metric: Metric = None,
    fixed_horizon: Annotated[
        bool, typer.Option("--fixed-horizon", help="Narrower intervals, for the one look that was planned.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """The verdict so far, and the figures behind it. It is safe to look every day."""
    with _of(folder) as experiments:
        result = experiments.results(name, metric, fixed_horizon)
    if as_json:
        print_json(result)
        return
    if result["problem"] and result["started"]:
        note(result["problem"])
    if result["kind"] == "ab" and result["analysis"]:
        print_analysis(result["analysis"] | {"sentence": result["sentence"]})
        return
    if result["arms"]:
        rows = [
            (
                arm["name"],
                "retired" if arm.get("retired") else ", ".join(arm["context"].values()),
                f"{arm['shown']:,}",
                "-" if arm["rate"] is None else f"{arm['rate']:.2%}",
                f"{arm['chance']:.1%}",
            )
            for arm in result["arms"]
        ]
        print_table(None, ("Arm", "", "Shown", "Rate", "Chance now"), rows)
    say(result["sentence"])


@experiment.command()
def ramp(
    folder: ShopFolder, name: Name, split: Split = None, traffic: Traffic = None, as_json: AsJson = False
) -> None:
    """Change the shares for people who join from now on. Everyone else keeps their variant."""
    with _of(folder) as experiments:
        _tell(experiments.ramp(name, _shares(split), traffic), as_json)


@experiment.command()
def withdraw(
    folder: ShopFolder,
    name: Name,
    variant: Annotated[str, typer.Argument(metavar="VARIANT")],
    as_json: AsJson = False,
) -> None:
    """Take everybody out of one variant. The others go on; if it is the last, the test stops."""
    with _of(folder) as experiments:
        _tell(experiments.withdraw(name, variant), as_json)


@experiment.command()
def stop(folder: ShopFolder, name: Name, as_json: AsJson = False) -> None:
    """End it. Everybody gets the placement as it is again, and the results stay."""
    with _of(folder) as experiments:
        _tell(experiments.stop(name), as_json)


@experiment.command()
def promote(
    folder: ShopFolder,
    name: Name,
    variant: Annotated[str, typer.Argument(metavar="VARIANT")],
    as_json: AsJson = False,
) -> None:
    """End it, and make a variant's settings the shop's own."""
    with _of(folder) as experiments:
        _tell(experiments.promote(name, variant), as_json)


@experiment.command()
def delete(folder: ShopFolder, name: Name) -> None:
    """Remove one that is not running."""
    with _of(folder) as experiments:
        experiments.delete(name)
    say(f"Deleted {name}.")


@experiment.command()
def size(
    folder: ShopFolder,
    lift: Annotated[float, typer.Option(metavar="SHARE", help="The change to find: 0.1 is 10%.")] = 0.1,
    placement: Annotated[str, typer.Option(metavar="NAME", help="Where it would run, or `all`.")] = "home",
    metric: Metric = None,
    variants: Annotated[int, typer.Option(metavar="N", help="How many, the control included.")] = 2,
    traffic: Annotated[
        float, typer.Option(metavar="SHARE", help="Of the people, who would take part.")
    ] = 1.0,
    power: Annotated[float, typer.Option(metavar="CHANCE", help="Of finding a change of that size.")] = 0.8,
    as_json: AsJson = False,
) -> None:
    """The people and days that an A/B test needs, from the shop's own traffic."""
    with _of(folder) as experiments:
        found = experiments.size(
            placement, metric or "conversion", lift, variants=variants, traffic=traffic, power=power
        )
    print_json(found) if as_json else say(found["sentence"])


@experiment.command()
def estimate(
    folder: ShopFolder,
    name: Name,
    use: Annotated[
        str | None,
        typer.Option(metavar="ARM", help="A variant or product, or shares: a=1,b=3. Default: all in turn."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """What another policy would have earned on a bandit's logged traffic."""
    with _of(folder) as experiments:
        found = experiments.estimate(name, {"use": _shares(use) if use and "=" in use else use})
    if as_json:
        print_json(found)
        return
    labels = {"logged": "As served", "ips": "IPS", "snips": "Self-normalised IPS", "dr": "Doubly robust"}
    rows = [
        (
            label,
            *(
                "-" if found[key][end] is None else f"{found[key][end]:.2%}"
                for end in ("value", "low", "high")
            ),
        )
        for key, label in labels.items()
    ]
    print_table(found["metric"] + " (simulated)" * found["simulated"], ("", "Rate", "95% from", "to"), rows)
    say(f"The effective sample size is {found['effective_sample_size']:,.0f} of {found['rows']:,}.")
    for text in found["notes"]:
        note(text)


experiment.command()(analyze)


@contextmanager
def _of(folder: Path) -> Iterator["Experiments"]:
    from endcap.shop.shop import Shop

    with Shop(folder) as shop:
        yield shop.experiments


def _shares(text: str | None) -> dict[str, Any] | None:
    """The figures stay text, for the plan to check."""
    if text is None:
        return None
    return {
        name: share.removesuffix("%")
        for name, share in split_pairs(text.split(","), "--split", "b=10").items()
    }


def _tell(entry: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(entry)
    elif entry["state"] == "running":
        stage, is_split = entry["stages"][-1], entry["kind"] == "ab"
        shares = ", ".join(
            f"{name} withdrawn" if name in entry["withdrawn"] else f"{name} {share:.0%}"
            for name, share in stage["split"].items()
        )
        is_ramped = is_split and len(entry["stages"]) > 1
        people = "those who have not joined yet" if is_ramped else "the people"
        where = f"{', '.join(entry['plan']['placements'])}, for {stage['traffic']:.0%} of {people}"
        say(f"{entry['name']} is running on {where}{f': {shares}' * is_split}.")
        if is_ramped:
            say("Whoever has joined keeps their variant, until `endcap experiment withdraw` or `stop`.")
    else:
        say(
            f"{entry['name']} has stopped"
            + (f", and {entry['winner']} is promoted." if entry["winner"] else ".")
        )
