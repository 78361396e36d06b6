"""Lists, pools and item vectors in Redis, for readers in any language. docs/precomputed.md has the layout.

The service answers from the model's own files, so it does not need Redis to be up.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from os import PathLike
from secrets import token_hex
from time import time
from typing import Any

import numpy as np
import orjson

from endcap import progress
from endcap.arrays import Floats
from endcap.data.identities import Names
from endcap.engine.engine import Engine
from endcap.engine.parts import with_parts
from endcap.engine.requests import Request
from endcap.errors import ConfigError
from endcap.models.registry import create
from endcap.models.stored import ABOUT_PRODUCTS
from endcap.people.controls import opted_out_of
from endcap.people.ledger import Ledger
from endcap.shop.live.loader import Loader
from endcap.shop.live.overlay import Overlay
from endcap.shop.redis.keyspace import MARKER, UNWITHDRAWN, Keyspace, connected, options_of
from endcap.store.files import replace_text
from endcap.store.folder import Folder
from endcap.store.link import StoreLink

LAYOUT_VERSION = 1
_USUAL = ("home", "similar")
_ROWS_PER_WRITE = 2000

Fields = dict[str, bytes]


def publish(
    path: str | PathLike[str], placements: Sequence[str] = (), n: int = 20, database_url: str | None = None
) -> dict[str, Any]:
    """Write a new version beside the current one, then switch. Returns what its `meta` key holds.

    With no placements named: those that are precomputed or hybrid, or else home and similar.
    """
    Request(n=n)
    with connected() as redis:
        folder = Folder(path)
        folder.current()
        obeyed = Ledger.of(folder).finished()  # by any model that is loaded after this line
        with closing(StoreLink(folder, database_url)) as link:
            return _publish(folder, Loader(folder, link).connected(), redis, placements, n, obeyed)


def republish(folder: Folder, database_url: str | None = None) -> None:
    """Bring Redis up to the model that serves, if the shop has ever published."""
    if options := options_of(folder):
        publish(folder.path, **options, database_url=database_url)


def _publish(
    folder: Folder, live: Overlay, redis: Keyspace, placements: Sequence[str], n: int, obeyed: Ledger
) -> dict[str, Any]:
    engine = live.live_engine
    settings = engine.settings
    stored = {name: own for name, own in settings.placements.items() if own.mode != "live"}
    names = list(dict.fromkeys(placements or stored or _USUAL))
    if "search" in map(settings.kind_of, names):
        raise ConfigError("A search cannot be published, since it needs its query. Name another placement.")
    with folder.locked():
        # From here on, an erasure looks in Redis too.
        replace_text(folder.path / MARKER, json.dumps({"placements": list(placements), "n": n}))
    version, hashes = f"{live.version}-{token_hex(4)}", {}
    for name in names:
        pooled = name in stored and stored[name].mode == "hybrid"
        key = f"{'pools' if pooled else 'lists'}:{name}"
        hashes[key] = redis.write(
            version, key, _lists(engine, name, stored[name].depth if pooled else n, pooled)
        )
    vectors = _item_vectors(engine)
    hashes["vectors"] = redis.write(version, "vectors", _vector_fields(engine, vectors))
    meta = {
        "layout_version": LAYOUT_VERSION,
        "prefix": redis.prefix,
        "version": version,
        "model": live.version,
        "published_at": time(),
        "hashes": hashes,
        "dimensions": vectors.shape[1],
    }
    with folder.locked():
        redis.withdraw(_opted_out(folder, live) | Ledger.of(folder).since(obeyed).in_data(engine.data))
        redis.switch(version, meta)
    return meta


def finish_withdrawals(folder: Folder, live: Overlay) -> None:
    """Delete the lists of those who opted out while Redis could not be reached."""
    if (note := folder.path / UNWITHDRAWN).exists() and options_of(folder):
        with connected() as redis:
            note.unlink(missing_ok=True)  # first, so that a failure in another worker meanwhile is not lost
            try:
                redis.withdraw(_opted_out(folder, live))
            except BaseException:
                note.touch()
                raise


def _opted_out(folder: Folder, live: Overlay) -> Names:
    live.catch_up(strict=True)
    listed = opted_out_of(folder, live.link.store, live.data)
    return Names(listed.users.union(*map(live.people.names, listed.users)), listed.visitors)


def _lists(engine: Engine, placement: str, n: int, with_scores: bool) -> Iterator[Fields]:
    """From the live engine, so that they obey today's stock, rules and dismissals."""
    data = engine.data
    kind = engine.settings.kind_of(placement)
    about: dict[str, Sequence[str]] = {"user": data.users.names, "visitor": data.visitors.names}
    if kind in (*ABOUT_PRODUCTS, "trending"):
        about = {} if kind == "trending" else {"item": engine.shelf.ids}
    subjects: Iterator[tuple[str, dict[str, Any]]] = chain(
        [("default", {})],
        ((f"{field}:{name}", {field: name}) for field, ids in about.items() for name in ids if name),
    )
    done = 0
    while block := dict(islice(subjects, _ROWS_PER_WRITE)):
        progress.report(f"Publishing {placement}: {done:,} lists")
        lists = engine.lists([Request(placement=placement, n=n, **asked) for asked in block.values()])
        ids, fields = engine.shelf.ids, {}
        for field, (items, scores) in zip(block, lists, strict=True):
            listed = [ids[item] for item in items.tolist()]
            fields[field] = orjson.dumps(
                [*zip(listed, scores.tolist(), strict=True)] if with_scores else listed
            )
        yield fields
        done += len(block)


def _item_vectors(engine: Engine) -> Floats:
    """Those of the model behind `home`, if it has any; else a quick factorisation of the same history."""
    for each in with_parts([engine.models.get("home", engine.fallback)]):
        for name in ("item_factors", "outputs_0"):
            if name in each.state:
                return each.state[name]
    model = create("truncated-svd")
    if model.obstacle(engine.data):
        return np.empty((0, 0), np.float32)
    return model.fit(engine.data).state["item_factors"]


def _vector_fields(engine: Engine, vectors: Floats) -> Iterator[Fields]:
    known = np.flatnonzero(vectors.any(axis=1)).tolist()
    for start in range(0, len(known), _ROWS_PER_WRITE):
        block = known[start : start + _ROWS_PER_WRITE]
        yield {engine.data.items[item]: vectors[item].astype("<f4").tobytes() for item in block}
