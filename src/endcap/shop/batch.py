"""Many lists at once: a frame of requests in, frames of lists out, a block at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import Any, TypedDict

import numpy as np
import polars as pl

from endcap import compute, progress
from endcap.arrays import Array, Floats, Indices
from endcap.data.availability import Status
from endcap.data.placements import POLICIES, Policy, Seeds
from endcap.engine.engine import Engine
from endcap.engine.requests import Request
from endcap.errors import ConfigError
from endcap.shop.batch_requests import IDS, RequestTable, read_requests, requests_of
from endcap.shop.live.overlay import Overlay
from endcap.store.email_hashes import holds_hashes

_SHOWN_ACROSS = ("title", "price", "url", "image_url")  # what an e-mail template needs
_SLOTS_PER_BLOCK = 200_000
_BLOCKS_PER_WORKER = 4
_SMALLEST_BLOCK = 256  # requests


class BatchOptions(TypedDict, total=False):
    """The keywords of `Shop.batch`."""

    placement: str | None
    n: int
    filter: str | None
    wide: bool


class Batch:
    """With no requests, `similar` and `cart` list every product, and the rest every customer."""

    def __init__(
        self,
        overlay: Overlay,
        requests: RequestTable | None,
        *,
        placement: str | None = None,
        n: int = 10,
        filter: str | None = None,
        wide: bool = False,
    ) -> None:
        overlay.catch_up(strict=True)
        engine = overlay.engine
        self._engine = engine
        self._data, self._shelf = engine.data, engine.shelf
        self._overlay, self._n, self._wide = overlay, n, wide
        self._common: dict[str, Any] = {"placement": placement, "n": n, "filter": filter}
        Request(**self._common)
        policy = POLICIES[engine.settings.kind_of(placement or "home")]
        self.notes: list[str] = []
        self.requests = self._everyone(policy) if requests is None else read_requests(requests)
        self.cold_users = self.empty = 0  # counted as the blocks are made

    def blocks(self) -> Iterator[pl.DataFrame]:
        done, total = 0, self.requests.height
        size = _SLOTS_PER_BLOCK // self._n
        if workers := compute.worker_count():
            size = min(size, -(-total // (_BLOCKS_PER_WORKER * workers)))
        slices = list(self.requests.iter_slices(max(_SMALLEST_BLOCK, size)))
        progress.report(f"Making lists for {total:,} requests")
        answers = compute.spread(_packed_lists, map(self._task, slices))
        for asked, (counts, items, scores) in zip(slices, answers, strict=True):
            self.empty += int(np.count_nonzero(counts == 0))
            rows = np.repeat(np.arange(len(counts)), counts)
            ranks = np.arange(len(items)) - (counts.cumsum() - counts)[rows]
            if self._wide:
                yield self._across(asked, rows, ranks, items)
            else:
                echoed = asked.select(name for name in ("request_id", "user_id") if name in asked.columns)
                yield echoed[rows].with_columns(
                    rank=pl.Series(ranks + 1, dtype=pl.Int32),
                    item_id=self._column("item_id").gather(items),
                    score=pl.Series(scores, dtype=pl.Float32),
                )
            done += asked.height
            progress.report(f"Making lists: {done:,} of {total:,}")

    def _task(self, asked: pl.DataFrame) -> tuple[Sequence[Request], Engine]:
        """Live state is added here, so workers need no store. They keep the engine until a product changes."""
        requests = requests_of(asked, self._shelf, **self._common)
        self.cold_users += sum(r.user is not None and self._data.users.find(r.user) < 0 for r in requests)
        pipelines = self._overlay.current(strict=True)
        models = {key: self._overlay.with_trends(model) for key, model in pipelines.models.items()}
        if models != self._engine.models or pipelines.settings is not self._engine.settings:
            self._engine = Engine(
                self._data, models, pipelines.fallback, pipelines.settings, shelf=self._shelf
            )
        enriched = self._overlay.enrich(requests, strict=True)
        return _Requests(enriched), compute.keep(self._engine, self._shelf.version)

    def _across(self, asked: pl.DataFrame, rows: Array, ranks: Array, items: Indices) -> pl.DataFrame:
        shown = [self._column(name) for name in ("item_id", *_SHOWN_ACROSS) if name in self._shelf]
        grid = np.full((self._n, asked.height), -1, np.int32)
        grid[ranks, rows] = items
        columns = [asked[name] for name in ("request_id", *IDS) if name in asked.columns]
        for rank, slot in enumerate(grid, 1):
            picks = pl.Series(slot).replace(-1, None)
            columns += [column.gather(picks).alias(f"{column.name}_{rank}") for column in shown]
        return pl.DataFrame(columns)

    def _column(self, name: str) -> pl.Series:
        with self._shelf.steady:
            return self._shelf.series(name)

    def _everyone(self, policy: Policy) -> pl.DataFrame:
        data = self._data
        if policy.seeds is Seeds.QUERY:
            raise ConfigError("A search needs its queries. Give --requests with a `query` column.")
        if policy.is_about_products:
            products = self._column("item_id")
            added = np.ones(len(products) - data.n_items, np.bool_)
            products = products.filter(np.append(data.status != Status.NOT_A_PRODUCT.value, added))
            return pl.DataFrame({"request_id": products, "item_id": products})
        if not len(data.users):
            raise ConfigError(
                "This shop has no customer ids to list. Give --requests, or --placement similar."
            )
        if holds_hashes(data.users.ids):
            self.notes.append(
                "Customers known only by e-mail address are listed by its hash. To get the addresses back, "
                "give your mailing list as --requests, with the addresses in `user_id`."
            )
        users = data.users.ids.drop_nulls()  # an erased customer keeps a row, with no id
        return pl.DataFrame({"request_id": users, "user_id": users})


class _Requests(list[Request]):
    """They travel as tuples, which pickle many times faster."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_tuples, (list(map(Request.astuple, self)),)


def _from_tuples(rows: Iterable[tuple[Any, ...]]) -> list[Request]:
    return list(starmap(Request, rows))


def _packed_lists(requests: Sequence[Request], engine: Engine) -> tuple[Array, Indices, Floats]:
    """The length of each list, and all their items and scores."""
    items, scores = zip(*engine.lists(requests), strict=True)
    return np.array([len(each) for each in items]), np.concatenate(items), np.concatenate(scores)
