"""endcap serve"""

from typing import Annotated

import typer

from endcap.cli.flags import Host, Port, ShopFolder
from endcap.cli.output import note


def serve(
    folder: ShopFolder,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="Processes; they share one model.")] = 1,
) -> None:
    """Answer requests for lists over HTTP, and serve the console."""
    from endcap.console.app import make_served_app
    from endcap.service.server import run

    run(folder, host, port, workers, announce=note, make_app=make_served_app)
