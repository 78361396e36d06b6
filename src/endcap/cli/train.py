"""endcap train"""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from endcap.cli.flags import AsOf, Cluster, Staging, Threads
from endcap.cli.key_values import Assignments, parse_assignments
from endcap.cli.output import note, print_table, say
from endcap.cli.reading import Items, OptionalEvents, Users, reads_files
from endcap.cli.remedies import as_flags

if TYPE_CHECKING:
    from endcap.data.dataset import Dataset
    from endcap.engine.engine import Engine


@reads_files
def train(
    events: OptionalEvents = None,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The shop folder, new or existing.")],
    items: Items = None,
    users: Users = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of `endcap models`. At first, auto.")
    ] = None,
    assignments: Assignments = None,
    objective: Annotated[
        str | None, typer.Option(metavar="NAME", help="purchases, revenue, margin, engagement or discovery.")
    ] = None,
    budget: Annotated[float | None, typer.Option(metavar="SECONDS", help="How long tuning may take.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Fixes every random choice.")] = None,
    threads: Threads = None,
    cluster: Cluster = None,
    staging: Staging = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Take the place of the earlier imports. It can be undone.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Also say what each of the ranker's candidate sources found.")
    ] = False,
    as_of: AsOf = None,
    force: Annotated[
        bool, typer.Option("--force", help="Take the import even if it fails the checks.")
    ] = False,
    reading: dict[str, Any],
) -> None:
    """Train on an export, and save the result as a shop folder.

    An existing folder adds the export to its history, and remembers its settings.
    """
    if threads:
        os.environ.setdefault("POLARS_MAX_THREADS", str(threads))  # read once, when polars is imported
    from endcap.compute import on_cluster
    from endcap.shop.shop import Shop

    flags = {"train.objective": objective, "train.budget": budget, "train.seed": seed}
    with on_cluster(cluster, staging=staging):
        shop = Shop.train(
            out,
            events or None,
            items,
            users,
            model=model,
            settings=parse_assignments(assignments) | {key: v for key, v in flags.items() if v is not None},
            reading=reading,
            replace=replace,
            as_of=as_of,
            force=force,
            threads=threads,
            on_read=show_reading,
        )
    folder = shlex.quote(str(out))
    if events or items or users:
        say(shop.history.imports()[-1].describe())
    note(f"Saved {shop.version} in {out}. Next: `endcap recommend {folder}` or `endcap serve {folder}`.\n")
    show_backtest(shop.engine, verbose)
    for doubt in shop.engine.doubts():
        note(doubt)


def show_reading(data: "Dataset") -> None:
    from endcap.data.report import describe_reading

    say(describe_reading(data, as_flags).rstrip() + "\n")


def show_backtest(engine: "Engine", verbose: bool = False) -> None:
    for block in engine.blocks(verbose=verbose):
        if isinstance(block, str):
            say(block)
        else:
            print_table(*block)
