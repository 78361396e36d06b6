"""The list of commands, and what they all share: progress on stderr, and one message for a mistake."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from endcap.cli.flags import HELD_BACK
from endcap.cli.output import note, say
from endcap.cli.progress import showing_progress
from endcap.cli.remedies import as_flags
from endcap.errors import EndcapError, HeldBackError

# Each is a function, or a group of them, in the file of its name, which imports nothing heavy until it is called.
COMMANDS = (
    "demo",
    "inspect",
    "train",
    "sync",
    "recommend",
    "explain",
    "batch",
    "audience",
    "evaluate",
    "audit",
    "rules",
    "pairs",
    "synonyms",
    "searches",
    "metrics",
    "experiment",
    "models",
    "simulate",
    "serve",
    "keys",
    "retrain",
    "update",
    "imports",
    "sources",
    "versions",
    "rollback",
    "publish",
    "backup",
    "restore",
    "export",
    "erase",
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"endcap {version('endcap')}")
        raise typer.Exit


def _endcap(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Product recommendations from a shop's own order export. Start with `endcap demo`."""


def _app(commands: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_endcap,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in commands:
        command = getattr(import_module(f"endcap.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        gc.set_threshold(100_000)  # importing the libraries makes a million objects and no garbage
        atexit.register(gc.freeze)  # or exiting would walk them all
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    named = [name for name in arguments[:1] if name in COMMANDS]
    try:
        with showing_progress():
            _app(named or COMMANDS)(arguments, prog_name="endcap")
    except EndcapError as error:
        note(f"Error: {error.worded(as_flags)}")
        sys.exit(HELD_BACK if isinstance(error, HeldBackError) else 2)
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        note(
            f"Error: {subject}{error.strerror or error}. Check the path, its permissions and the free space."
        )
        sys.exit(2)
