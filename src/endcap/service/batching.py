"""Requests for lists that arrive together are answered together, which costs each of them much less."""

import asyncio

from endcap.engine.requests import Recommendations, Request
from endcap.shop.shop import Shop

_MOST = 16  # a larger batch gains little, and its first answer waits for its last


class ListBatcher:
    """Nobody waits for company: a batch is what one turn of the event loop has brought."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Request, asyncio.Future[Recommendations | Exception]]] = []

    async def respond(self, shop: Shop, request: Request) -> Recommendations:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer, shop)
        self._waiting.append((request, mine := loop.create_future()))
        if isinstance(outcome := await mine, Exception):
            raise outcome
        return outcome

    def _answer(self, shop: Shop) -> None:
        batch, self._waiting = self._waiting[:_MOST], self._waiting[_MOST:]
        outcomes = _outcomes(shop, [request for request, _ in batch])
        for (_, future), outcome in zip(batch, outcomes, strict=True):
            if not future.cancelled():
                future.set_result(outcome)
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._answer, shop)


def _outcomes(shop: Shop, requests: list[Request]) -> list[Recommendations | Exception]:
    """Return each request's list, or its own error. After a failure they are asked again, one by one."""
    try:
        return list(shop.serve(requests))
    except Exception as error:
        if len(requests) == 1:
            return [error]
    return [outcome for request in requests for outcome in _outcomes(shop, [request])]
