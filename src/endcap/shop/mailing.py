"""A batch that is sent to customers: its lists have reasons and ids, take part in A/B tests, and are logged."""

import os
from collections.abc import Sequence
from datetime import datetime
from time import time
from typing import IO, NamedTuple

import numpy as np
import orjson
import polars as pl

from endcap.arrays import Array, Floats, Indices
from endcap.data.events import DAY, PURCHASE
from endcap.engine.indexing import indexed
from endcap.engine.pipeline import Pipeline
from endcap.engine.requests import Recommendations, Request, Who
from endcap.engine.serving import Purpose, Served, serve, serve_answers
from endcap.errors import ConfigError
from endcap.experiments.assignment import Membership, store_memberships
from endcap.experiments.plans import checked_name
from endcap.experiments.serving import log_record, membership_of
from endcap.shop.live.overlay import Overlay
from endcap.store.records import ServedList

OF_SLOTS = pl.Schema({"reason": pl.String(), "fallback": pl.Boolean(), "due_at": pl.Datetime("us", "UTC")})
OF_LISTS = pl.Schema({"recommendation_id": pl.String, "fallback": pl.Boolean})

_LOGGED_AT_ONCE = 2000  # so that no event waits long for the store
_LONGEST_WINDOW_DAYS = 366


class PackedLists(NamedTuple):
    """The length of each list, and all their slots in a row."""

    counts: Array
    items: Indices
    scores: Floats
    of_slots: pl.DataFrame | None = None  # only a mailing has these two
    of_lists: pl.DataFrame | None = None


class Mailing:
    """One sending. With `due_within`, a list holds only what falls due in that many days from now."""

    def __init__(self, overlay: Overlay, name: str, placement: str, due_within: float | None) -> None:
        self._overlay, self._name = overlay, checked_name(name, "a mailing")
        self._window: tuple[float, float] | None = None
        self.held_out = self.none_due = 0
        if due_within is not None:
            if not 0 < due_within <= _LONGEST_WINDOW_DAYS:
                raise ConfigError(f"--due-within takes days, above 0 and up to {_LONGEST_WINDOW_DAYS}.")
            if not overlay.pipelines[placement].policy.only_bought:
                raise ConfigError(
                    f"Only buy_again knows when products fall due, and {placement!r} is not it."
                )
            if not overlay.data.has_time:
                raise ConfigError(
                    "The shop's orders have no dates, so nothing falls due. Export them with dates."
                )
            self._window = (now := time()), now + due_within * DAY

    def lists(self, requests: Sequence[Request], spool: IO[bytes]) -> PackedLists:
        """Make some of its lists, and write what is to be logged of them to `spool`."""
        named = [self._named(request) for request in self._overlay.enrich(requests, strict=True)]
        # Who is reminded is settled before any experiment, so that its variants compare like with like.
        rows = self._with_something_due(named) if self._window else list(range(len(named)))
        served = serve_answers(self._overlay, [named[row] for row in rows], Purpose.MAILING)
        answers = [Recommendations("", [])] * len(named)
        for row, each in zip(rows, served, strict=True):
            answers[row] = answer = each.result
            answer.recommendation_id = os.urandom(16).hex()
            if self._window:  # a rule may have placed something else
                answer.items = [item for item in answer.items if self._is_due(item.due_at)]
            self.held_out += each.assignment.request.held_out
        # An empty list is logged if it is an exposure, or variants would differ in who is counted.
        self._spool([each for each in served if each.result.items or each.result.experiment], spool)
        return self._packed(answers)

    def log(self, spool: IO[bytes]) -> None:
        """Log the lists that wait in `spool`, and store each person's variant."""
        spool.seek(0)
        for line in spool:
            lists, memberships = orjson.loads(line)
            records = map(ServedList._make, lists)
            with self._overlay.writing() as (store, is_erased):
                store.log_served(
                    [each for each in records if not is_erased(each.user_id, each.visitor_id, each.time)]
                )
                store_memberships(store, map(Membership._make, memberships), is_erased)

    def _named(self, request: Request) -> Request:
        """A batch looks up only the people of whom the store knows something, and leaves the others unnamed."""
        if request.who is None:
            stored_name = self._overlay.people.name
            request.who = Who(stored_name(request.user), stored_name(request.visitor))
        return request

    def _with_something_due(self, requests: list[Request]) -> list[int]:
        """Return the requests that have a product due, and make each exclude its person's other products."""
        rows = []
        for row, each in enumerate(serve(self._overlay, requests, self._not_due, Purpose.BATCH)):
            if each.result is not None:
                requests[row].exclude = [*requests[row].exclude, *each.result]
                rows.append(row)
        self.none_due += len(requests) - len(rows)
        return rows

    def _not_due(self, pipeline: Pipeline, requests: Sequence[Request]) -> list[list[str] | None]:
        """Return the products that each person has bought and that are not due, or None if none is."""
        assert self._window and pipeline.repurchases
        (start, end), ids = self._window, pipeline.shelf.ids
        batch = indexed(pipeline.shelf, pipeline.policy, requests)
        found: list[list[str] | None] = []
        for row, visit in enumerate(batch.visits or ()):
            query = batch.queries.between(row, row + 1)
            bought = np.unique(query.history.items[query.history.kinds == PURCHASE])
            due = pipeline.repurchases.due_times(bought, query, visit)
            is_due = (start <= due) & (due < end)
            found.append([ids[item] for item in bought[~is_due].tolist()] if is_due.any() else None)
        return found

    def _is_due(self, due_at: datetime | None) -> bool:
        assert self._window
        return due_at is not None and round(self._window[0]) <= due_at.timestamp() <= round(self._window[1])

    def _spool(self, served: Sequence[Served[Recommendations]], spool: IO[bytes]) -> None:
        version = self._overlay.version
        for start in range(0, len(served), _LOGGED_AT_ONCE):
            run = served[start : start + _LOGGED_AT_ONCE]
            records = [log_record(each, str(each.result.recommendation_id), version) for each in run]
            lists = [tuple(record._replace(mailing=self._name)) for record in records]
            memberships = [tuple(joined) for each in run if (joined := membership_of(each.assignment))]
            spool.write(orjson.dumps([lists, memberships], option=orjson.OPT_APPEND_NEWLINE))

    def _packed(self, answers: Sequence[Recommendations]) -> PackedLists:
        slots = [item for answer in answers for item in answer.items]
        find = self._overlay.engine.shelf.find
        of_slots = {
            "reason": [item.reason.text for item in slots],
            "fallback": [item.fallback for item in slots],
            "due_at": [item.due_at for item in slots],
        }
        of_lists = [(answer.recommendation_id, answer.fallback) for answer in answers]
        return PackedLists(
            counts=np.array([len(answer) for answer in answers]),
            items=np.array([find(item.item_id) for item in slots], np.int32),
            scores=np.array([item.score for item in slots], np.float32),
            of_slots=pl.DataFrame(of_slots, OF_SLOTS),
            of_lists=pl.DataFrame(of_lists, OF_LISTS, orient="row"),
        )
