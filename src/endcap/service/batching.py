"""Requests for lists that arrive together are answered together, which costs each of them much less.

Most are answered on the event loop, where a list is quickest. Whatever would hold other calls up goes to a thread:
a long listing, and all lists where the store is across a network.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from endcap.engine.requests import MAX_PUBLIC_N, Recommendations, Request
from endcap.shop.shop import Shop

Result = TypeVar("Result")
Outcome = Recommendations | Exception
_Waiting = list[tuple[Request, asyncio.Future[Outcome]]]

_MOST = 16  # a larger batch gains little, and its first answer waits for its last
_THREADS = 4  # each holds a connection to the store


class ListBatcher:
    """Nobody waits on a timer: a batch is answered once a turn of the event loop has added nothing to it."""

    def __init__(self) -> None:
        self._waiting: _Waiting = []
        self._threads = ThreadPoolExecutor(_THREADS, "endcap-lists")

    async def respond(self, shop: Shop, request: Request) -> Recommendations:
        loop = asyncio.get_running_loop()
        if request.n > MAX_PUBLIC_N or request.chosen_placement == "rank":
            return (await loop.run_in_executor(self._threads, shop.serve, [request]))[0]
        if not self._waiting:
            loop.call_soon(self._gather, shop, 0)
        self._waiting.append((request, mine := loop.create_future()))
        if isinstance(outcome := await mine, Exception):
            raise outcome
        return outcome

    async def alone(self, shop: Shop, work: Callable[[], Result]) -> Result:
        """Do work that cannot join a batch, such as a page."""
        if shop.live.link.is_remote:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        return work()

    def close(self) -> None:
        self._threads.shutdown()

    def _gather(self, shop: Shop, counted: int) -> None:
        """A call takes several turns from its socket to here, so those that came together are a turn or two apart."""
        if counted < len(self._waiting) < _MOST:
            asyncio.get_running_loop().call_soon(self._gather, shop, len(self._waiting))
        else:
            self._answer(shop)

    def _answer(self, shop: Shop) -> None:
        loop = asyncio.get_running_loop()
        batch, self._waiting = self._waiting[:_MOST], self._waiting[_MOST:]
        work = partial(_outcomes, shop, [request for request, _ in batch])
        if shop.live.link.is_remote:
            running = loop.run_in_executor(self._threads, work)
            running.add_done_callback(lambda done: _deliver(batch, done.result()))
        else:
            _deliver(batch, work())
        if self._waiting:
            loop.call_soon(self._answer, shop)


def _deliver(batch: _Waiting, outcomes: list[Outcome]) -> None:
    for (_, future), outcome in zip(batch, outcomes, strict=True):
        if not future.cancelled():
            future.set_result(outcome)


def _outcomes(shop: Shop, requests: list[Request]) -> list[Outcome]:
    """Return each request's list, or its own error. After a failure they are asked again, one by one."""
    try:
        return list(shop.serve(requests))
    except Exception as error:
        if len(requests) == 1:
            return [error]
    return [outcome for request in requests for outcome in _outcomes(shop, [request])]
