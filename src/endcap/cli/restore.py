"""endcap restore"""

from pathlib import Path
from typing import Annotated

import typer

from endcap.cli.output import note


def restore(
    backup: Annotated[Path, typer.Argument(metavar="BACKUP", help="What `endcap backup` wrote.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new shop folder.")],
    erased: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A later erased.json of the same shop.")
    ] = None,
) -> None:
    """Make a shop folder from a backup.

    People who were erased since the backup stay erased.
    """
    from endcap.shop.backup import restore

    restore(backup, out, erased or ())
    note(f"Restored {backup} as {out}.")
