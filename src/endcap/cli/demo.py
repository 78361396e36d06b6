"""endcap demo"""

import os
import re
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from endcap.cli.flags import Host, Port
from endcap.cli.output import note
from endcap.cli.recommend import show_list
from endcap.cli.train import show_backtest, show_reading
from endcap.errors import ConfigError

if TYPE_CHECKING:
    from endcap.shop.shop import Shop

_SHOWN = 5


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="Show a copy of this shop folder, instead of a made-up shop."),
    ] = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the export files and the shop in this new folder."),
    ] = None,
    serving: Annotated[bool, typer.Option("--serve/--no-serve", help="Serve the shop at the end.")] = True,
) -> None:
    """Make up a small shop, train on it, and serve its storefront and console."""
    from endcap.simulation.storefront import sandbox

    if folder is not None and (out is not None or not serving):
        raise ConfigError("--out and --no-serve are for the made-up shop. To browse DIR, leave them out.")
    if out is not None and out.exists() and (out.is_file() or any(out.iterdir())):
        raise ConfigError(
            f"{out} already holds something, which the demo might overwrite. Name a new folder."
        )
    with tempfile.TemporaryDirectory(prefix="endcap-demo-") as scratch:
        path = (out or Path(scratch)) / "shop"
        if serving:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the scratch folder is removed
        if folder is not None:
            sandbox.copy_shop(folder, path)
        with sandbox.cut_off():
            if folder is None:
                _make_up(path)
            if serving:
                _serve(path, host, port, folder)


def _make_up(path: Path) -> None:
    from endcap.shop.shop import Shop
    from endcap.simulation.storefront.made_up import write_export

    with Shop.train(path, *write_export(path.parent), on_read=show_reading) as shop:
        show_backtest(shop.engine)
        _show_samples(shop)


def _serve(path: Path, host: str, port: int, original: Path | None) -> None:
    from endcap.console.demo import make_demo_app
    from endcap.console.web.sessions import ticket_path
    from endcap.service.keys import Keys
    from endcap.service.server import run
    from endcap.store.folder import Folder

    def announce(greeting: str) -> None:
        url = re.findall(r"http://[^,]+", greeting)[0]
        note(f"{greeting}\n\n  Storefront  {url}/\n  Console     {url}{ticket_path(Keys(Folder(path)))}\n")
        if original is None:
            note(
                "Simulated shoppers are filling the console's charts. To try a promotion there, write a rule, "
                "choose Test it first, and have the shoppers decide the test."
            )
        else:
            note(
                f"This is a copy of {original}. Nothing done here reaches that shop, and the copy goes at the end."
            )

    os.environ.setdefault("ENDCAP_LOG_LEVEL", "warning")
    run(path, host, port, 1, announce, partial(make_demo_app, is_made_up=original is None))


def _show_samples(shop: "Shop") -> None:
    data = shop.engine.data
    customer = data.users[int(data.histories.lengths[: len(data.users)].argmax())]
    cold_start = shop.recommend(n=_SHOWN)
    product = cold_start[0]
    words = product.title.split()[-1].lower()
    samples = {
        f"Home page of customer {customer}": shop.recommend(customer, n=_SHOWN),
        "Home page of a first-time visitor": cold_start,
        f"Similar to {product.title}": shop.recommend(item=product.item_id, n=_SHOWN),
        f"A cart that holds {product.title}": shop.recommend(cart=[product.item_id], n=_SHOWN),
        f"A search for {words!r}": shop.recommend(customer, query=words, n=_SHOWN),
    }
    for title, answer in samples.items():
        show_list(answer, title)
