"""Work that reads the whole history. In a large shop it would hold up a worker's lists and swell its memory."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from threading import Lock
from typing import TypeVar

from endcap.shop.shop import Shop

Result = TypeVar("Result")

LARGE_SHOP_EVENTS = 200_000
_one_at_a_time = Lock()


def offloaded(work: Callable[..., Result], shop: Shop, **arguments: str) -> Result:
    """Call `work` on the shop's folder, in a process of its own if the shop is large."""
    call = partial(work, shop.folder.path, database_url=shop.database_url, **arguments)
    if shop.engine.data.n_events + shop.store.head().position < LARGE_SHOP_EVENTS:
        return call()
    with _one_at_a_time, ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(call).result()
