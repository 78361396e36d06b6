"""endcap demo"""

import signal
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from endcap.cli.flags import Host, Port
from endcap.cli.recommend import show_list
from endcap.cli.serve import serve
from endcap.cli.train import show_backtest, show_reading

if TYPE_CHECKING:
    from endcap.shop.shop import Shop

_SHOWN = 5


def demo(
    port: Port = 8000,
    host: Host = "127.0.0.1",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the export files and the shop in this new folder."),
    ] = None,
    serving: Annotated[bool, typer.Option("--serve/--no-serve", help="Serve the shop at the end.")] = True,
) -> None:
    """Make up a small shop, train on it, show some lists and serve it."""
    from endcap.data.synthetic import SyntheticShop
    from endcap.errors import ConfigError
    from endcap.shop.shop import Shop

    if out is not None and out.exists() and (out.is_file() or any(out.iterdir())):
        raise ConfigError(
            f"{out} already holds something, which the demo might overwrite. Name a new folder."
        )
    with tempfile.TemporaryDirectory(prefix="endcap-demo-") as scratch:
        root = out or Path(scratch)
        shop = Shop.train(root / "shop", *SyntheticShop().write(root), on_read=show_reading)
        show_backtest(shop.engine)
        _show_samples(shop)
        if serving:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the scratch folder is removed
            serve(root / "shop", host, port)


def _show_samples(shop: "Shop") -> None:
    data = shop.engine.data
    customer = data.users[int(data.histories.lengths[: len(data.users)].argmax())]
    newcomers = shop.recommend(n=_SHOWN)
    product = newcomers[0]
    words = product.title.split()[-1].lower()
    samples = {
        f"Home page of customer {customer}": shop.recommend(customer, n=_SHOWN),
        "Home page of a first-time visitor": newcomers,
        f"Similar to {product.title}": shop.recommend(item=product.item_id, n=_SHOWN),
        f"A cart that holds {product.title}": shop.recommend(cart=[product.item_id], n=_SHOWN),
        f"A search for {words!r}": shop.recommend(customer, query=words, n=_SHOWN),
    }
    for title, answer in samples.items():
        show_list(answer, title)
