"""endcap serve"""

import re
import shlex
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
    from endcap.console.web.sessions import ticket_path
    from endcap.service.keys import Keys
    from endcap.service.server import run
    from endcap.store.folder import Folder

    def announce(greeting: str) -> None:
        note(greeting)
        if not (shop := Folder(folder)).is_trained:
            url = re.findall(r"http://[^,]+", greeting)[0]
            link = url.replace("//0.0.0.0", "//localhost") + ticket_path(Keys(shop), once=True)
            note(
                f"This link signs you in once, within the hour:\n  {link}\n"
                f"Later, sign in with the key that `endcap keys show {shlex.quote(str(folder))} secret` prints."
            )

    run(folder, host, port, workers, announce=announce, make_app=make_served_app)
