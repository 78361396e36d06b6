"""Flags of the commands that write a report."""

from pathlib import Path
from typing import Annotated

import typer

from endcap.errors import ConfigError

Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")]
By = Annotated[
    list[str] | None,
    typer.Option(metavar="ATTRIBUTE", help="Audit by this column of the customer list; repeat it."),
]


def check_report(report: Path | None) -> None:
    """Before the work, and so that a slip of the hand cannot overwrite an export."""
    if report is None:
        return
    if report.suffix.lower() not in (".html", ".htm") or report.is_dir():
        raise ConfigError(
            f"--report needs a file name that ends in .html, such as report.html, not {report}."
        )
    if not report.parent.is_dir():
        raise ConfigError(f"The folder {report.parent} does not exist. Create it, or give --report another.")
