"""endcap backup"""

from pathlib import Path
from typing import Annotated

import typer

from endcap.cli.flags import ShopFolder
from endcap.cli.output import note


def backup(
    folder: ShopFolder,
    out: Annotated[Path, typer.Option(metavar="BACKUP", help="A new folder for the copy.")],
) -> None:
    """Copy a shop consistently, even while it is serving."""
    from endcap.shop import backup

    backup.backup(folder, out)
    note(f"Wrote {out}. It holds the shop's keys and its customers' histories, so keep it private.")
