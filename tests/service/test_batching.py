"""Calls that arrive together share one pass."""

import asyncio
from contextlib import closing

import pytest

import endcap
from endcap.engine.requests import Request
from endcap.service.batching import ListBatcher


@pytest.fixture(scope="module")
def shop(synthetic, tmp_path_factory):
    with endcap.Shop.train(tmp_path_factory.mktemp("shop"), synthetic.events, model="item-knn") as trained:
        yield trained


def answers(shop, requests):
    """Each call reaches the batcher one turn of the event loop after the last."""

    async def ask(batcher, turns, request):
        for _ in range(turns):
            await asyncio.sleep(0)
        return await batcher.respond(shop, request)

    async def ask_all():
        with closing(ListBatcher()) as batcher:
            calls = (ask(batcher, turns, request) for turns, request in enumerate(requests))
            return await asyncio.gather(*calls)

    return asyncio.run(ask_all())


def test_calls_in_successive_turns_share_a_pass_up_to_its_limit(shop, monkeypatch):
    users, sizes, serve = list(shop.engine.data.users)[:20], [], shop.serve
    monkeypatch.setattr(shop, "serve", lambda requests: sizes.append(len(requests)) or serve(requests))

    found = answers(shop, [Request.of(user) for user in users])

    assert (max(sizes), sum(sizes)) == (16, 20)
    assert [each.item_ids for each in found] == [shop.recommend(user).item_ids for user in users]
