"""Many lists at once: a frame of requests in, frames of lists out, a block at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from tempfile import TemporaryFile
from typing import Any, TypedDict

import numpy as np
import polars as pl

from endcap import compute, progress
from endcap.arrays import Array
from endcap.data.availability import Status
from endcap.data.placements import POLICIES, Policy, Seeds
from endcap.engine.engine import Engine
from endcap.engine.indexing import market_of
from endcap.engine.requests import Request
from endcap.errors import ConfigError
from endcap.shop.batch_requests import IDS, RequestRows, RequestTable, headers_of, read_requests, requests_of
from endcap.shop.live.overlay import Overlay
from endcap.shop.mailing import Mailing, PackedLists
from endcap.store.email_hashes import holds_hashes

_SHOWN_ACROSS = ("title", "price", "url", "image_url")  # what an e-mail template needs
_SLOTS_PER_BLOCK = 200_000
_BLOCKS_PER_WORKER = 4
_SMALLEST_BLOCK = 256  # requests


class BatchOptions(TypedDict, total=False):
    """The keywords of `Shop.batch`, which describes them."""

    placement: str | None
    n: int
    filter: str | None
    market: str | None
    context: Mapping[str, Any] | None
    wide: bool
    keep: str | Sequence[str]
    mailing: str | None
    due_within: float | None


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
        market: str | None = None,
        context: Mapping[str, Any] | None = None,
        wide: bool = False,
        keep: str | Sequence[str] = (),
        mailing: str | None = None,
        due_within: float | None = None,
    ) -> None:
        if due_within is not None:
            if mailing is None:
                raise ConfigError("--due-within chooses whom a mailing reminds. Name one with --mailing.")
            placement = placement or "buy_again"
        overlay.catch_up(strict=True)
        engine = overlay.engine
        self._engine = self._kept_engine = engine
        self._sent_as: object = None  # the engine and the catalogue's version that `_kept_engine` stands for
        self._data, self._shelf = engine.data, engine.shelf
        self._overlay, self._n, self._wide = overlay, n, wide
        self._common: dict[str, Any] = {
            "placement": placement,
            "n": n,
            "filter": filter,
            "market": market,
            "context": context,
        }
        self._shelf.catalogue.at(market)  # refuses one that the shop lacks
        Request(**self._common)
        policy = POLICIES[engine.settings.kind_of(placement or "home")]
        self.mailing = None if mailing is None else Mailing(overlay, mailing, placement or "home", due_within)
        self.notes: list[str] = []
        keep = [keep] if isinstance(keep, str) else keep
        self.requests, self._kept = (
            self._everyone(policy, keep) if requests is None else read_requests(requests, keep)
        )
        self.cold_users = self.empty = 0  # counted as the blocks are made

    def blocks(self) -> Iterator[pl.DataFrame]:
        """Yield the lists, in the requests' order. A mailing is logged once the last block has been taken."""
        size = _SLOTS_PER_BLOCK // self._n
        if workers := compute.worker_count():
            size = min(size, -(-self.requests.height // (_BLOCKS_PER_WORKER * workers)))
        slices = list(self.requests.iter_slices(max(_SMALLEST_BLOCK, size)))
        progress.report(f"Making lists for {self.requests.height:,} requests")
        if (mailing := self.mailing) is None:
            yield from self._framed(slices, compute.spread(_packed_lists, map(self._task, slices)))
            return
        with TemporaryFile() as spool:  # so that a mailing which fails halfway logs nothing
            yield from self._framed(slices, (mailing.lists(self._requests(each), spool) for each in slices))
            progress.report("Logging the mailing")
            mailing.log(spool)

    def _framed(self, slices: list[pl.DataFrame], answers: Iterable[PackedLists]) -> Iterator[pl.DataFrame]:
        done = 0
        for asked, lists in zip(slices, answers, strict=True):
            self.empty += int(np.count_nonzero(lists.counts == 0))
            rows = np.repeat(np.arange(asked.height), lists.counts)
            ranks = np.arange(len(rows)) - (lists.counts.cumsum() - lists.counts)[rows]
            ids = ("request_id", *IDS) if self._wide else ("request_id", "user_id")
            echoed = [asked[name] for name in ids if name in asked.columns]
            kept = [column.slice(done, asked.height) for column in self._kept]
            names = [name for name in _SHOWN_ACROSS if self._wide and name in self._shelf]
            shown = self._shown(["item_id", *names], asked, lists.items, rows)
            made = (self._across if self._wide else self._down)(lists, shown, rows, ranks)
            frame = _beside(echoed, kept, made, None if self._wide else rows)
            # Whoever has no list must not be sent an empty message.
            yield frame.filter(lists.counts > 0) if self._wide and self.mailing else frame
            done += asked.height
            progress.report(f"Making lists: {done:,} of {self.requests.height:,}")

    def _requests(self, asked: pl.DataFrame) -> list[Request]:
        requests = requests_of(asked, self._shelf, **self._common)
        self.cold_users += sum(r.user is not None and self._data.users.find(r.user) < 0 for r in requests)
        return requests

    def _task(self, asked: pl.DataFrame) -> tuple[Sequence[Request], Engine]:
        """Live state is added here, so workers need no store. They keep the engine until a product changes."""
        requests = self._requests(asked)
        pipelines = self._overlay.current(strict=True)
        models = {key: self._overlay.with_trends(model) for key, model in pipelines.models.items()}
        if models != self._engine.models or pipelines.settings is not self._engine.settings:
            self._engine = Engine(
                self._data, models, pipelines.fallback, pipelines.settings, shelf=self._shelf
            )
        if self._sent_as != (state := (self._engine, self._shelf.version)):
            self._sent_as, self._kept_engine = state, compute.keep(self._engine)
        return _Requests(self._overlay.enrich(requests, strict=True)), self._kept_engine

    def _down(self, lists: PackedLists, shown: list[pl.Series], rows: Array, ranks: Array) -> list[pl.Series]:
        """Return the columns of a row for each slot."""
        columns = [
            pl.Series("rank", ranks + 1, pl.Int32),
            *shown,
            pl.Series("score", lists.scores, pl.Float32),
        ]
        if lists.of_slots is not None and lists.of_lists is not None:
            columns += [*lists.of_slots, lists.of_lists["recommendation_id"].gather(rows)]
        return columns

    def _across(
        self, lists: PackedLists, shown: list[pl.Series], rows: Array, ranks: Array
    ) -> list[pl.Series]:
        """Return the columns of a row for each list."""
        columns = []
        if lists.of_slots is not None and lists.of_lists is not None:
            shown += lists.of_slots.drop("fallback").get_columns()
            columns += lists.of_lists.get_columns()
        slots = np.full((self._n, len(lists.counts)), -1, np.int32)
        slots[ranks, rows] = np.arange(len(rows))
        for rank, slot in enumerate(slots, 1):
            picks = pl.Series(slot).replace(-1, None)
            columns += [column.gather(picks).alias(f"{column.name}_{rank}") for column in shown]
        return columns

    def _shown(self, names: list[str], asked: pl.DataFrame, items: Array, rows: Array) -> list[pl.Series]:
        """Return these attributes of each slot's product, as its request's market has them."""
        columns = [self._column(name).gather(items) for name in names]
        if self._shelf.catalogue.markets:
            requests = requests_of(asked, self._shelf, **self._common)
            markets = pl.Series([market_of(self._shelf, each) for each in requests], dtype=pl.String).gather(
                rows
            )
            for market in markets.drop_nulls().unique():
                there, is_there = self._shelf.catalogue.at(market), markets.eq_missing(market)
                columns = [there.series(each.name).gather(items).zip_with(is_there, each) for each in columns]
        return columns

    def _column(self, name: str) -> pl.Series:
        return self._shelf.catalogue.at(self._common["market"]).series(name)

    def _everyone(self, policy: Policy, keep: Sequence[str]) -> RequestRows:
        """`keep` names columns of the product list, or of the customer list."""
        data = self._data
        if policy.seeds is Seeds.QUERY:
            raise ConfigError("A search needs its queries. Give --requests with a `query` column.")
        if policy.is_about_products:
            products = self._column("item_id")
            added = np.ones(len(products) - data.n_items, np.bool_)
            is_product = np.append(data.status != Status.NOT_A_PRODUCT.value, added)
            names = headers_of(keep, self._shelf.names, "The products have")
            return RequestRows(
                pl.DataFrame({"request_id": products, "item_id": products}).filter(is_product),
                pl.DataFrame([self._column(name).filter(is_product) for name in names]),
            )
        if not len(data.users):
            raise ConfigError(
                "This shop has no customer ids to list. Give --requests, or --placement similar."
            )
        if holds_hashes(data.users.ids):
            self.notes.append(
                "Customers known only by e-mail address are listed by its hash. To get the addresses back, "
                "give your mailing list as --requests, with the addresses in `user_id`."
            )
        users, attributes = data.users.ids, data.user_attributes.frame
        is_named = users.is_not_null()  # an erased customer keeps a row, with no id
        names = headers_of(
            keep, attributes.columns, "With no --requests, --keep reads the customers, who have"
        )
        return RequestRows(
            pl.DataFrame({"request_id": users, "user_id": users}).filter(is_named),
            pl.DataFrame([attributes[name].filter(is_named) for name in names]),
        )


def _beside(
    echoed: list[pl.Series], kept: list[pl.Series], made: list[pl.Series], rows: Array | None
) -> pl.DataFrame:
    """Join the requests' own columns, at these `rows` if any are given, to those of their lists."""
    if clashes := {column.name for column in kept} & {column.name for column in made}:
        raise ConfigError(f"The lists have a column {min(clashes)!r} of their own. Rename yours to keep it.")
    own = pl.DataFrame({column.name: column for column in (*echoed, *kept)})
    return (own if rows is None else own[rows]).hstack(made)


class _Requests(list[Request]):
    """They travel as tuples, which pickle many times faster."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_tuples, (list(map(Request.astuple, self)),)


def _from_tuples(rows: Iterable[tuple[Any, ...]]) -> list[Request]:
    return list(starmap(Request, rows))


def _packed_lists(requests: Sequence[Request], engine: Engine) -> PackedLists:
    items, scores = zip(*engine.lists(requests), strict=True)
    return PackedLists(np.array([len(each) for each in items]), np.concatenate(items), np.concatenate(scores))
