"""Requests of every shape, asked once so that no customer's waits for a compiler or an index."""

from itertools import chain
from typing import Any

import numpy as np

from endcap import progress
from endcap.data.placements import PLACEMENTS, Seeds
from endcap.data.queries import Event
from endcap.engine.engine import Engine
from endcap.engine.new_products import nearest
from endcap.engine.requests import Request

_KINDS = ("view", "purchase", "return", "rating", "dismiss")


def warm(engine: Engine) -> None:
    progress.report("Trying every placement")
    data = engine.data
    products = np.flatnonzero(data.offered)[:2].tolist() or [0]
    items = [data.items[at] for at in products]
    word = engine.shelf.titles[products[0]].strip().split(" ")[0]
    visits: list[dict[str, Any]] = [
        {},
        {"visitor": "?", "viewed": items, "exclude": items[:1], "n": 200},
        {"cart": items},
        {"item": items[0]},
        {"events": [Event(item, kind, value=1) for kind in _KINDS for item in items]},
        {"events": [Event("", "search", query=word)]},
    ]
    busiest = None
    if len(data.users):
        busiest = data.users[int(data.histories.lengths[: len(data.users)].argmax())]
    pipelines = engine.live.current()
    for placement in filter(pipelines.can_serve, dict.fromkeys([*PLACEMENTS, *engine.settings.placements])):
        with_typo = f"{word}x"
        for query in (word, with_typo) if pipelines[placement].policy.seeds is Seeds.QUERY else (None,):
            for visit in visits:
                engine.recommend(placement=placement, query=query, **visit)
            engine.recommend(busiest, placement=placement, query=query)
            engine.recommend(busiest, placement=placement, query=query, cart=items[:1], viewed=items)
    for row in chain.from_iterable(engine.settings.pages.values()):
        if row.filter:
            engine.answer([Request(placement="home", shop_filters=[row.filter])])
    engine.warm_filters()
    nearest(engine.shelf, list(engine.models.values()), products)
