"""Whatever happens to a shop, in any order, its history is what a few plain lists say.

`pytest --hypothesis-profile=thorough` runs many more sequences.
"""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from time import time
from typing import NamedTuple

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from endcap import Shop
from endcap.data.events import PURCHASE
from endcap.history import upkeep
from endcap.shop.backup import backup, restore
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.privacy.erasure import begin_erasure, erase, finish_pending
from endcap.shop.undoing import undo_import
from endcap.store.records import OrderVersion

pytestmark = pytest.mark.slow

CUSTOMERS = ["ann", "bob", "cat", "dan", "eve"]
customers = st.sampled_from(CUSTOMERS)
baskets = st.frozensets(st.sampled_from("ABCDE"), min_size=1, max_size=3)
picks = st.integers(0, 99)  # of something that there is by then
deaths = st.none() | st.integers(0, 60)  # the write at which a job is killed


class Order(NamedTuple):
    """One version of it. With no `items`, it has been cancelled."""

    number: str
    customer: str
    placed: float
    items: frozenset

    def lines(self, **more):
        line = {"order_id": self.number, "user_id": self.customer, "timestamp": self.placed, **more}
        if not self.items:
            return [{"event": "cancel", "order_id": self.number}]
        return [line | {"item_id": item} for item in sorted(self.items)]


@dataclass
class Told:
    """The plain model: what the shop has been told, and a backup would hold."""

    versions: list = field(default_factory=list)  # each with its source: "api", "webhook" or an import's id
    imports: dict = field(default_factory=lambda: {"1": False})  # those not undone: did it replace?
    views: list = field(default_factory=list)  # the browser's owner, and whether it is known to be theirs
    dismissed: set = field(default_factory=set)  # customers and products

    def standing_imports(self):
        last_replacement = max((int(name) for name, replaces in self.imports.items() if replaces), default=0)
        return [name for name in self.imports if int(name) >= last_replacement]

    def purchases(self):
        sources = {"api", "webhook", *self.standing_imports()}
        versions = [order for source, order in self.versions if source in sources]
        cancelled = {order.number for order in versions if not order.items}
        newest = {order.number: order for order in versions if order.number not in cancelled}
        return [(order.customer, order.number, item) for order in newest.values() for item in order.items]


class Trading(RuleBasedStateMachine):
    def __init__(self, template, scratch, new_database, jobs):
        super().__init__()
        self._new_database, self._jobs = new_database, jobs
        self._paths = (scratch / str(number) for number in itertools.count())
        self.shop = Shop(shutil.copytree(template, next(self._paths)), new_database())
        self.orders = []  # as they now are at the shop's platform
        self.told, self.backups = Told(), []
        self.erased, self.opted_out = set(), set()
        self.are_lists_current = True

    def teardown(self):
        self.shop.close()

    @property
    def path(self):
        return self.shop.folder.path

    def killed(self, job, *arguments, at):
        """Return whether the job was killed before it could end."""
        asked = {"job": job, "arguments": [self.path, *arguments], "dies_at": at}
        print(
            json.dumps(asked | {"database_url": self.shop.database_url}, default=str), file=self._jobs.stdin
        )
        self._jobs.stdin.flush()
        code = int(self._jobs.stdout.readline())
        assert code in (0, -signal.SIGKILL)
        return bool(code)

    def tell(self, order, way):
        if way == "api":
            self.shop.record(order.lines())
        elif way == "webhook":
            self.shop.record(order.lines(), whole_order=OrderVersion(order.number, time()))
        if way:
            self.told.versions.append((way, order))

    def new_order(self, customer, items):
        self.orders.append(Order(str(2000 + len(self.orders)), customer, time(), items))
        return self.orders[-1]

    @initialize(first=st.lists(st.tuples(customers, baskets), min_size=2, max_size=4))
    def open_for_trade(self, first):
        for customer, items in first:
            self.tell(self.new_order(customer, items), "webhook")

    @rule(customer=customers, items=baskets, way=st.sampled_from(["api", "webhook", None]))
    def place_an_order(self, customer, items, way):
        if customer not in self.erased:
            self.tell(self.new_order(customer, items), way)

    @rule(customer=customers, items=baskets, dies_at=st.integers(0, 2))
    def place_an_order_with_a_worker_that_dies(self, customer, items, dies_at):
        if customer not in self.erased:
            order = self.new_order(customer, items)
            is_unsure = self.killed("record", order.lines(), at=dies_at)
            if not is_unsure or order.number in self.shop.history.events().collect()["order_id"]:
                self.told.versions.append(("api", order))

    @rule(pick=picks, items=baskets, way=st.sampled_from(["webhook", None]))
    def edit_an_order(self, pick, items, way):
        if (order := self.orders[at := pick % len(self.orders)]).items:
            self.orders[at] = order._replace(items=items)
            self.tell(self.orders[at], way)

    @rule(pick=picks, way=st.sampled_from(["api", "webhook", None]))
    def cancel_an_order(self, pick, way):
        at = pick % len(self.orders)
        self.orders[at] = self.orders[at]._replace(items=frozenset())
        self.tell(self.orders[at], way)

    @rule(pick=picks)
    def send_an_old_webhook_again(self, pick):
        sent = [order for source, order in self.told.versions if source == "webhook"]
        order = sent[pick % len(sent)]
        self.shop.record(order.lines(), whole_order=OrderVersion(order.number, order.placed - 5))
        self.are_lists_current = False  # only the history knows every newer version

    @rule(skipped=st.integers(0, 3), replace=st.sampled_from([False, False, True]), dies_at=deaths)
    def import_an_export(self, skipped, replace, dies_at):
        exported, as_of = self.orders[skipped:], time()
        rows = [("regular", "u0", "A", as_of - 60, "paid")] + [
            (f"#{order.number}", order.customer, item, order.placed, "paid" if order.items else "cancelled")
            for order in exported
            for item in order.items or "A"
        ]
        rows = [(*row[:3], datetime.fromtimestamp(row[3], UTC), row[4]) for row in rows]
        export = pl.DataFrame(rows, ["order_id", "user_id", "item_id", "timestamp", "status"], orient="row")
        export.write_csv(file := next(self._paths).with_suffix(".csv"))
        before = len(self.shop.history.imports())
        if dies_at is None:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("ENDCAP_DATABASE_URL", self.shop.database_url or "")
                Shop.train(self.path, file, replace=replace, as_of=as_of, force=True).close()
        self.are_lists_current = dies_at is None or not self.killed(
            "import", file, replace, as_of, at=dies_at
        )
        if added := self.shop.history.imports()[before:]:
            self.told.imports[added[0].id] = replace
            self.told.versions += [(added[0].id, order) for order in exported]
        assert added or not self.are_lists_current

    @precondition(lambda self: len(self.told.imports) > 1)
    @rule(pick=picks, dies_at=deaths)
    def undo_an_import(self, pick, dies_at):
        name = list(self.told.imports)[1:][pick % (len(self.told.imports) - 1)]
        if dies_at is None:
            undo_import(self.path, name, self.shop.database_url)
        self.are_lists_current = dies_at is None or not self.killed("undo", name, at=dies_at)
        if self.are_lists_current or self.shop.history.imports()[int(name) - 1].state == "undone":
            del self.told.imports[name]

    @rule(customer=customers, signs_in=st.booleans())
    def browse(self, customer, signs_in):
        if customer not in self.erased | self.opted_out:
            view = {"event": "view", "visitor_id": f"browser of {customer}", "item_id": "A"}
            assert self.shop.record([view | {"user_id": customer if signs_in else None}]).accepted
            self.told.views.append((customer, False))
            if signs_in:
                self.told.views = [(who, is_known or who == customer) for who, is_known in self.told.views]

    @rule(customer=customers)
    def opt_out(self, customer):
        self.shop.set_controls(customer, opted_out=True)
        self.opted_out.add(customer)

    @rule(customer=customers)
    def opt_in_again(self, customer):
        self.shop.set_controls(customer, opted_out=False)
        if customer in self.opted_out:
            self.opted_out.remove(customer)
            self.are_lists_current = False  # a training may have left them out

    @precondition(lambda self: self.opted_out)
    @rule(pick=picks)
    def browse_after_opting_out(self, pick):
        customer = sorted(self.opted_out)[pick % len(self.opted_out)]
        assert not self.shop.record([{"event": "view", "user_id": customer, "item_id": "A"}]).accepted

    @rule(customer=customers, item=st.sampled_from("ABCDE"), is_restored=st.booleans())
    def dismiss_or_restore(self, customer, item, is_restored):
        if customer not in self.erased:
            self.shop.set_controls(customer, **{"restore" if is_restored else "dismiss": {"items": [item]}})
            (self.told.dismissed.discard if is_restored else self.told.dismissed.add)((customer, item))

    @rule(customer=customers, dies_at=deaths)
    def erase_in_the_background(self, customer, dies_at):
        begin_erasure(self.shop, customer)
        self.erased.add(customer)
        if dies_at is not None:
            self.killed("finish", at=dies_at)

    @rule()
    def finish_the_erasures(self):
        finish_pending(self.path, self.shop.database_url)
        assert not set(self.shop.store.events()["user_id"]) & self.erased

    @rule(pick=picks, names_buyer=st.booleans())
    def refund_an_erased_order(self, pick, names_buyer):
        if theirs := [order for order in self.orders if order.customer in self.erased]:
            order = theirs[pick % len(theirs)]
            refund = {"event": "return", "order_id": order.number, "item_id": "A"}
            receipt = self.shop.record([refund | {"user_id": order.customer if names_buyer else None}])
            assert not (names_buyer and receipt.accepted)

    @rule(customer=customers, dies_at=deaths)
    def erase_a_customer(self, customer, dies_at):
        if dies_at is None or self.killed("erase", customer, at=dies_at):
            erase(self.path, customer, database_url=self.shop.database_url)
        self.erased.add(customer)

    @rule(dies_at=deaths)
    def seal_and_shorten_the_tail(self, dies_at):
        if dies_at is not None:
            self.killed("seal", at=dies_at % 8)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(upkeep, "TAIL_DAYS", 0)
            upkeep.tidy_logs(self.shop.folder, self.shop.store)

    @rule(dies_at=deaths)
    def train_again(self, dies_at):
        if dies_at is None:
            retrain(self.path, force=True, database_url=self.shop.database_url)
        self.are_lists_current |= dies_at is None or not self.killed("retrain", at=dies_at)

    @rule(dies_at=deaths)
    def back_up(self, dies_at):
        out = next(self._paths)
        if dies_at is None:
            backup(self.path, out, self.shop.database_url)
        else:
            self.killed("backup", out, at=dies_at)
        if out.exists():
            self.backups.append((out, deepcopy(self.told), self.are_lists_current))
        self.shop.refresh()
        assert not list(out.parent.glob(".endcap-*"))

    @precondition(lambda self: self.backups)
    @rule(pick=picks)
    def restore_a_backup(self, pick):
        source, told, self.are_lists_current = self.backups[pick % len(self.backups)]
        path, database_url = next(self._paths), self._new_database()
        self.shop.close()
        restore(source, path, database_url=database_url)
        self.shop, self.told = Shop(path, database_url), deepcopy(told)
        # The other backups are the old folder's, and hear of nothing that happens in this one.
        self.backups = []

    @invariant()
    def the_history_is_what_was_told(self):
        events = (
            self.shop.history.events().filter(pl.col("user_id").fill_null("ann").is_in(CUSTOMERS)).collect()
        )
        bought = events.filter(event="purchase").select("user_id", "order_id", "item_id").rows()
        assert sorted(bought) == sorted(line for line in self.told.purchases() if line[0] not in self.erased)
        browser = pl.col("visitor_id").str.strip_prefix("browser of ")
        views = events.filter(event="view").select(
            pl.coalesce("user_id", browser), pl.col("user_id").is_not_null().alias("is_known")
        )
        # Whether a browser's visits went with its erased or opted-out owner depends on what was known then.
        certain = set(CUSTOMERS) - self.erased - self.opted_out
        assert Counter(view for view in views.rows() if view[0] in certain) == Counter(
            view for view in self.told.views if view[0] in certain
        )
        assert not set(events["user_id"]) & self.erased

    @invariant()
    def requests_see_the_same(self):
        self.shop.refresh()
        data = self.shop.engine.data
        for customer in CUSTOMERS:
            controls = self.shop.controls(customer)
            dismissed = {
                item for who, item in self.told.dismissed if who == customer and who not in self.erased
            }
            assert (controls.opted_out, set(controls.items)) == (customer in self.opted_out, dismissed)
            if customer in self.erased | self.opted_out:
                lists = [
                    self.shop.recommend(who, placement="discover", exclude=dismissed).item_ids
                    for who in (customer, "nobody")
                ]
                assert lists[0] == lists[1], customer
            elif self.are_lists_current:
                history = data.queries([self.shop.enriched(customer)]).history
                seen = [data.items[item] for item in history.items[history.kinds == PURCHASE]]
                told = [item for who, _, item in self.told.purchases() if who == customer]
                assert sorted(seen) == sorted(told), customer


@pytest.fixture(scope="module")
def jobs():
    command = [sys.executable, Path(__file__).with_name("killed_jobs.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


@pytest.mark.skipif(os.name != "posix", reason="It forks, and sends SIGKILL.")
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_any_sequence_leaves_every_order_once(kind, folder, jobs, request, tmp_path_factory):
    new_database = request.getfixturevalue("postgres").new_database if kind == "postgres" else lambda: None
    run_state_machine_as_test(
        lambda: Trading(folder, tmp_path_factory.mktemp("trading"), new_database, jobs),
        settings=settings(
            max_examples=settings().max_examples // 13,
            stateful_step_count=25,
            phases=[Phase.generate],  # a step takes too long to shrink a failure
            suppress_health_check=list(HealthCheck),
        ),
    )
