"""Who should hear about a product: customers ranked for it, less those whom it may not be suggested to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from endcap.arrays import Array, Floats, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE, DataSettings
from endcap.data.histories import Histories
from endcap.data.placements import Excludes, Seeds, exclusions
from endcap.data.ragged import Ragged
from endcap.engine.indexing import indexed
from endcap.engine.requests import Ids, Request, id_list
from endcap.errors import ConfigError, NotFoundError, did_you_mean
from endcap.merchandising.merchandiser import Restrictions
from endcap.merchandising.reasons import plain_reason, reason_for
from endcap.models.base import Why
from endcap.ranking.audience import AudienceRanker, AudienceTarget, telling_events
from endcap.shop.batch_requests import RequestTable, read_customers
from endcap.shop.live.overlay import Overlay
from endcap.store.email_hashes import holds_hashes
from endcap.store.link import StoreLink

MAX_PRODUCTS, MAX_CUSTOMERS = 100, 1_000_000
COLUMNS = pl.Schema({"user_id": pl.String, "rank": pl.Int32, "score": pl.Float32, "reason": pl.String})

_SMALLEST_BLOCK, _LARGEST_BLOCK = 256, 10_000  # of the best customers, checked at once


class _Customers(NamedTuple):
    """Those of the last training, and then those who have come since."""

    ids: pl.Series
    histories: Histories
    recent: Histories | None = None  # what each has done since; kept apart, so that `histories` stay mapped

    def take(self, rows: Indices) -> Histories:
        stored = self.histories.take(rows)
        return stored if self.recent is None else stored.followed_by(self.recent.take(rows))


class _Member(NamedTuple):
    row: int
    own_id: str  # one customer may be known by several
    reason: str


class _Learned(NamedTuple):
    training: tuple[float, int, DataSettings]  # when it was, how many names had been erased, and its settings
    imports: set[int]
    ranker: AudienceRanker


_learned: WeakKeyDictionary[StoreLink, _Learned] = WeakKeyDictionary()  # a shop keeps its link through a swap


class Audience:
    """`customers` has a row for each, best first. `notes` say what the sender should know."""

    def __init__(
        self,
        overlay: Overlay,
        items: Ids,
        n: int,
        *,
        include_buyers: bool = False,
        among: RequestTable | None = None,
        placement: str = "home",
    ) -> None:
        if not isinstance(n, (int, Integral)) or not 1 <= n <= MAX_CUSTOMERS:
            raise ConfigError(f"n must be a whole number from 1 to {MAX_CUSTOMERS:,}, not {n!r}.")
        self._overlay, self._include_buyers = overlay, include_buyers
        self._pipeline = pipeline = overlay.current(strict=True)[placement]
        self._shelf, self._data = pipeline.shelf, overlay.data
        if pipeline.policy.seeds is not Seeds.HISTORY or not pipeline.policy.guards_sensitive:
            raise ConfigError(
                f"An audience takes the rules of a personal list such as home, not {placement!r}."
            )
        self.notes: list[str] = []
        self._items = self._checked(id_list(items))
        self.customers = self._best(n, None if among is None else read_customers(among))
        if self.customers.height < n:
            self.notes.append(
                f"Only {self.customers.height:,} of the {n:,} customers asked for are eligible."
            )
        if holds_hashes(self.customers["user_id"]):
            self.notes.append(
                "Customers known only by e-mail address are listed by its hash. To get the addresses back, "
                "give your mailing list as --among, with the addresses in `user_id`."
            )

    def _checked(self, names: list[str]) -> Indices:
        shelf, rules = self._shelf, self._pipeline.rules
        if not 1 <= len(names) <= MAX_PRODUCTS:
            raise ConfigError(f"An audience is for 1 to {MAX_PRODUCTS} products, not {len(names):,}.")
        for name in names:
            if (item := shelf.find(name)) < 0:
                hint = did_you_mean(name[:100], shelf.ids) or " Add a new one to the catalogue first."
                raise NotFoundError(f"There is no product {name[:100]!r}.{hint}")
            if not shelf.offered[item]:
                self.notes.append(f"{name} is not on sale now.")
            if topics := rules.products.sensitive.topics_of(item):
                self.notes.append(
                    f"{name} is sensitive, so only those who have chosen {topics[0]} are listed."
                )
            for gate in rules.gates(rules.restrictions_of_anyone()):
                if not gate.passing[item]:
                    raise ConfigError(
                        f"The rule {gate.name!r} keeps {name} out of {self._pipeline.placement}, so nobody may "
                        "be told of it. Change the rule, or name a placement that it does not act on."
                    )
        return np.unique(np.array(shelf.known(names), np.int32))

    def _best(self, n: int, listed: pl.Series | None) -> pl.DataFrame:
        shelf, data = self._shelf, self._data
        customers = self._with_live_events()
        if not len(customers.ids):
            raise ConfigError(
                "This shop has no customer ids, so it has nobody to list. Export orders with them."
            )
        ranker = shelf.of_data(partial(_ranker_for, self._overlay), AudienceRanker)
        described = [name for name in data.catalogue.frame.columns if name in shelf]
        products = pl.DataFrame([shelf.series(name).gather(self._items) for name in described])
        target = ranker.target(self._as_trained(self._items), products)
        lifts, nearness = ranker.score(customers.histories, target, customers.recent)

        names = customers.ids if listed is None else self._as_listed(customers.ids, listed)
        is_candidate = (lifts > 0) & names.is_not_null().to_numpy() & self._may_qualify(customers)
        members: dict[str, _Member] = {}
        for rows in _best_first(lifts, is_candidate, n):
            for member in self._admitted(customers, rows, target, nearness):
                members.setdefault(member.own_id, member)
            if len(members) >= n:
                break
        chosen = list(members.values())[:n]
        rows = np.array([member.row for member in chosen], np.int64)
        columns = (
            names.gather(rows),
            np.arange(1, len(rows) + 1),
            lifts[rows],
            [each.reason for each in chosen],
        )
        return pl.DataFrame(dict(zip(COLUMNS, columns, strict=True)), COLUMNS)

    def _as_trained(self, items: Indices) -> Indices:
        return np.minimum(items, self._data.n_items)

    def _with_live_events(self) -> _Customers:
        """Return every customer's history, with what they have done since the training."""
        data, link = self._data, self._overlay.link
        ids, histories = data.users.ids, data.histories.between(0, len(data.users))
        if not link.exists:
            return _Customers(ids, histories)
        codes = {
            name: code for name, code in data.settings.kind_codes().items() if name in data.settings.weights
        }
        columns = "user_id", "item_id", "event", "rating", "dwell", "quantity"
        live = link.store.scan_events(link.store.position_of(data.origin and data.origin.log), columns)
        events = live.drop_nulls(["user_id", "item_id"]).filter(pl.col("event").is_in(list(codes))).collect()
        products = {name: self._shelf.find(name) for name in events["item_id"].unique()}
        item = pl.col("item")
        events = events.with_columns(item=pl.col("item_id").replace_strict(products).cast(pl.Int32))
        events = events.filter(item.is_between(0, data.n_items - 1) | item.is_in(self._items.tolist()))
        if events.is_empty():
            return _Customers(ids, histories)

        active = events["user_id"].unique(maintain_order=True)
        rows = data.users.encode(active)
        is_new = rows < 0
        rows[is_new] = len(ids) + np.arange(np.count_nonzero(is_new))
        ids = pl.concat([ids, active.filter(is_new)])
        events = events.with_columns(row=pl.col("user_id").replace_strict(active, pl.Series(rows)))
        events = events.sort("row", maintain_order=True)
        recent = Histories(
            offsets=np.searchsorted(events["row"].to_numpy(), np.arange(len(ids) + 1)),
            items=self._as_trained(events["item"].to_numpy()),
            times=np.full(events.height, data.end),
            kinds=events["event"].replace_strict(codes, return_dtype=pl.UInt8).to_numpy(writable=True),
            values=events.select(pl.coalesce(columns[3:]).cast(pl.Float32))
            .to_series()
            .to_numpy(writable=True),
            baskets=np.zeros(events.height, np.int32),
            weights=np.zeros(events.height, np.float32),
        )
        padded = replace(histories, offsets=np.pad(histories.offsets, (0, len(ids) - len(histories)), "edge"))
        return _Customers(ids, padded, data.weigh(recent))

    def _as_listed(self, ids: pl.Series, listed: pl.Series) -> pl.Series:
        """Return each customer's id as a mailing list spells it, and a blank for those who are not on it."""
        users, stored_name = self._data.users, self._overlay.people.name
        rows = users.encode(listed)
        new_customers = {name: row for row, name in enumerate(ids[len(users) :], len(users))}
        for at in np.flatnonzero(rows < 0).tolist():
            rows[at] = new_customers.get(stored_name(listed[at]), -1)
        if unknown := np.count_nonzero(rows < 0):
            self.notes.append(f"{unknown:,} of the {len(listed):,} listed customers have no history here.")
        known, first = np.unique(rows[rows >= 0], return_index=True)
        return ids.clear(len(ids)).scatter(known, listed.filter(rows >= 0).gather(first))

    def _may_qualify(self, customers: _Customers) -> Mask:
        """Rule out at once those who have never come near a sensitive product's topic, who are most people."""
        bits = self._pipeline.rules.products.sensitive.bits
        if not (needed := np.bitwise_or.reduce(bits[self._items])):
            return np.ones(len(customers.ids), np.bool_)
        near = np.append(bits[: self._data.n_items] & needed != 0, True)
        both = (each for each in (customers.histories, customers.recent) if each is not None)
        return np.logical_or.reduce([_holding(each, near[each.items]) for each in both])

    def _admitted(
        self, customers: _Customers, rows: Indices, target: AudienceTarget, nearness: Floats
    ) -> Iterator[_Member]:
        """Yield those to whom a list could show every one of the products, as they are at this moment."""
        shelf, pipeline, ids = self._shelf, self._pipeline, customers.ids.gather(rows).to_list()
        requests = self._overlay.enrich([Request(name) for name in ids], strict=True)
        policy = replace(pipeline.policy, excludes=Excludes.NOTHING)
        batch = indexed(shelf, policy, requests)
        is_out = np.array([_is_withheld(request) for request in requests])
        for _, excluded in (*batch.excluded, *exclusions(policy, batch.queries, self._data)):
            is_out |= _holding(excluded, np.isin(excluded.items, self._items))
        if not self._include_buyers:
            is_out |= self._have_bought(requests, batch.queries.history)

        restrictions = [each.restrictions for each in pipeline.rules.contexts(batch.queries, requests)]
        passes = {
            each: all(gate.passing[self._items].all() for gate in pipeline.rules.gates(each))
            for each in set(restrictions)
        }
        histories = customers.take(rows)
        for at, event in enumerate(telling_events(histories, target, nearness).tolist()):
            if not is_out[at] and passes[restrictions[at]]:
                reason = self._reason(histories, event, target, restrictions[at])
                yield _Member(int(rows[at]), str(requests[at].user), reason)

    def _have_bought(self, requests: Sequence[Request], history: Histories) -> Mask:
        bought = _holding(history, np.isin(history.items, self._items) & (history.kinds == PURCHASE))
        # A query has no place for a product that was added since training.
        if added := set(self._items[self._items >= self._data.n_items].tolist()):
            for at, request in enumerate(requests):
                purchases = (event.item for event in request.events if event.kind == "purchase")
                bought[at] |= not added.isdisjoint(self._shelf.known(purchases))
        return bought

    def _reason(
        self, histories: Histories, event: int, target: AudienceTarget, restrictions: Restrictions
    ) -> str:
        """Word it for the customer, since it may be printed in their message."""
        templates = self._pipeline.wording.templates_for(None)
        if event >= 0:
            source = int(histories.items[event])
            why = Why.AGAIN if source in target.items else Why.ALSO_LIKED
            source = int(self._items[-1]) if source == self._data.n_items else source
            if self._pipeline.rules.nameable(restrictions)[source]:
                kind = int(histories.kinds[event])
                return reason_for(source, why.value, source, kind, self._shelf.assortment, templates).text
        return plain_reason("suggested", templates).text


def _ranker_for(overlay: Overlay, data: Dataset) -> AudienceRanker:
    """Learning takes seconds, so it holds through the updates of one training, unless the models have to forget."""
    manifest, erasures = overlay.engine.manifest, len(overlay.people.ledger.erased)
    training, imports, ranker = (overlay.trained_at, erasures, data.settings), set(manifest.imports), None
    if (last := _learned.get(overlay.link)) and last.training == training and last.imports <= imports:
        ranker = last.ranker.extended_to(data)
    _learned[overlay.link] = last = _Learned(training, imports, ranker or AudienceRanker(data))
    return last.ranker


def _is_withheld(request: Request) -> bool:
    """Whether an enriched request's customer has opted out, or their history has been erased."""
    return request.opted_out or request.user is None or (request.who is not None and request.who.user is None)


def _holding(rows: Ragged, marked: Mask) -> Mask:
    """Return, for each row, whether any of its entries is marked."""
    found = np.zeros(len(rows), np.bool_)
    found[np.searchsorted(rows.offsets, np.flatnonzero(marked), "right") - 1] = True
    return found


def _best_first(scores: Array, is_candidate: Mask, wanted: int) -> Iterator[Indices]:
    """Yield the candidates' rows in blocks, each about as long as the audience."""
    rows = np.flatnonzero(is_candidate).astype(np.int32)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    size = min(max(wanted, _SMALLEST_BLOCK), _LARGEST_BLOCK)
    for start in range(0, len(rows), size):
        yield rows[start : start + size]
