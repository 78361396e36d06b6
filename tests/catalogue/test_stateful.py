"""Whatever news a shop gets, in any order, its catalogue is what one dictionary says: the later value stays.

`pytest --hypothesis-profile=thorough` runs many more sequences.
"""

import os
import shutil
import time
from contextlib import suppress
from typing import NamedTuple

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from endcap import Shop
from endcap.catalogue import changes, snapshot, versions
from endcap.errors import ConflictError
from endcap.platforms.shopify.products import take_product, take_product_deletion
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.lifecycle.rollback import rollback

pytestmark = pytest.mark.slow

NUMBERS = {"cap": 11, "tee": 12, "vest": 13, "sock": 14}
SIZES = "SML"
STEP_SECONDS = 100
HEADER = (
    "Handle,Title,Option1 Name,Option1 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,"
    "Variant Inventory Policy,Variant Price,Status"
)


class Offer(NamedTuple):
    stock: int
    price: int


class Product(NamedTuple):
    """As the platform has it at one moment."""

    status: str
    offers: dict  # by size


FIRST = dict.fromkeys(NUMBERS, Product("active", dict.fromkeys("SM", Offer(1, 10))))

handles, first_sizes = st.sampled_from(list(NUMBERS)), st.sampled_from("SM")
stocks, prices = st.sampled_from([0, 1, 2]), st.integers(5, 20)
statuses = st.sampled_from(["active", "active", "draft", "archived"])
offers = st.dictionaries(st.sampled_from(SIZES), st.builds(Offer, stocks, prices), min_size=1)
products = st.builds(Product, statuses, offers)
picks = st.integers(0, 99)  # of something that there is by then


def as_csv(listed):
    rows = [
        f"{handle},{handle},Size,{size},{handle}-{size},shopify,{stock},deny,{price},{product.status}"
        for handle, product in listed.items()
        for size, (stock, price) in product.offers.items()
    ]
    return "\n".join([HEADER, *rows])


def as_message(handle, product):
    number = NUMBERS[handle]
    variants = [
        {"id": number * 10 + SIZES.index(size), "title": size, "sku": f"{handle}-{size}", "price": str(price)}
        | {"inventory_quantity": stock, "inventory_policy": "deny"}
        for size, (stock, price) in product.offers.items()
    ]
    return {"id": number, "handle": handle, "title": handle, "status": product.status, "variants": variants}


class Told:
    """The plain model."""

    def __init__(self, opened_at):
        self._values = {}  # by product, size and field: the time and the value
        self._imported_at, self._numbered, self._deleted_at = {}, set(), {}
        self.listed(FIRST, opened_at)

    def set(self, at, handle, size=None, **values):
        for field, value in values.items():
            if at >= self._values.get((handle, size, field), (0, None))[0]:
                self._values[handle, size, field] = at, value

    def get(self, handle, size, field):
        return self._values.get((handle, size, field), (0, None))[1]

    def _described(self, handle, product, at):
        self.set(at, handle, status=product.status, is_listed=True)
        for size in SIZES:
            self.set(at, handle, size, is_listed=size in product.offers)
        for size, offer in product.offers.items():
            self.set(at, handle, size, **offer._asdict(), sale=None)

    def listed(self, listed, saved_at):
        at = self._imported_at.setdefault(as_csv(listed), saved_at)
        known = {each for each in NUMBERS if self.get(each, None, "is_listed")}
        known -= {each for each in NUMBERS if self.get(each, None, "status") == "deleted"}
        for handle, product in listed.items():
            self._described(handle, product, at)
        if not known or 2 * len(known & listed.keys()) > len(known):
            for handle in NUMBERS.keys() - listed.keys():
                self.set(at, handle, is_listed=False)

    def sent(self, handle, product, at):
        """No product means a deletion, which names only a number that a message has yet to tie to its handle."""
        if product:
            self._described(handle, product, at)
            self._numbered.add(handle)
        else:
            self._deleted_at[handle] = max(at, self._deleted_at.get(handle, 0))
        if handle in self._numbered and handle in self._deleted_at:
            self.set(self._deleted_at.pop(handle), handle, status="deleted")

    def on_sale(self, handle, now):
        """The offer in each size that can be bought."""
        if self.get(handle, None, "status") != "active" or not self.get(handle, None, "is_listed"):
            return {}
        found = {}
        for size in SIZES:
            if self.get(handle, size, "is_listed") and (stock := self.get(handle, size, "stock")):
                reduced, ends = self.get(handle, size, "sale") or (None, 0)
                found[size] = Offer(stock, reduced if now < ends else self.get(handle, size, "price"))
        return found


class Clock:
    def __init__(self, now):
        self.now, self.error = now, 0

    def __call__(self):
        return self.now + self.error

    def tick(self):
        self.now += STEP_SECONDS
        return self.now


class Keeping(RuleBasedStateMachine):
    def __init__(self, template, scratch, clock):
        super().__init__()
        self.path, self.clock = shutil.copytree(template, scratch / "shop"), clock
        self.shop, self.worker = Shop(self.path), Shop(self.path)
        self.told = Told(opened_at=1)
        self.exports, self.messages = [(FIRST, 1)], []

    def teardown(self):
        self.shop.close()
        self.worker.close()

    @rule(listed=st.dictionaries(handles, products, min_size=2), is_late=st.booleans())
    def export(self, listed, is_late):
        self.exports.append((listed, self.clock.tick()))
        if not is_late:
            self.import_a_file(-1, is_copy=False)

    @rule(pick=picks, is_copy=st.booleans())
    def import_a_file(self, pick, is_copy):
        (listed, saved_at), now = self.exports[pick % len(self.exports)], self.clock.tick()
        file = self.path.with_name("products.csv")
        file.write_text(as_csv(listed))
        os.utime(file, (now if is_copy else saved_at,) * 2)
        Shop.train(self.path, items=file, force=True).close()
        self.told.listed(listed, now if is_copy else saved_at)

    @rule(handle=handles, product=st.none() | products | products, is_late=st.booleans())
    def edit_at_the_platform(self, handle, product, is_late):
        self.messages.append((handle, product, self.clock.tick()))
        if not is_late:
            self.deliver_a_message(-1)

    @precondition(lambda self: self.messages)
    @rule(pick=picks)
    def deliver_a_message(self, pick):
        handle, product, at = self.messages[pick % len(self.messages)]
        self.clock.tick()
        if product:
            take_product(self.shop, as_message(handle, product), at)
        else:
            take_product_deletion(self.shop, {"id": NUMBERS[handle]}, at)
        self.told.sent(handle, product, at)

    @rule(handle=handles, size=first_sizes, stock=stocks)
    def patch_stock(self, handle, size, stock):
        self.told.set(self.clock.tick(), handle, size, stock=stock)
        self.shop.update_items([{"item_id": f"{handle}-{size}", "stock": stock}])

    @rule(handle=handles, size=first_sizes, price=prices)
    def patch_a_price(self, handle, size, price):
        self.told.set(self.clock.tick(), handle, size, price=price, sale=None)
        self.worker.update_items([{"item_id": handle, "sku": f"{handle}-{size}", "price": price}])

    @rule(handle=handles, size=first_sizes, steps=st.integers(1, 6))
    def start_a_sale(self, handle, size, steps):
        ends = self.clock.tick() + (steps + 0.5) * STEP_SECONDS
        self.told.set(self.clock.now, handle, size, sale=(3, ends))
        self.shop.update_items([{"item_id": f"{handle}-{size}", "sale_price": 3, "sale_ends": ends}])

    @rule(handle=handles, status=statuses)
    def patch_a_status(self, handle, status):
        self.told.set(
            self.clock.tick(), handle, status=status, **{"is_listed": True} if status == "active" else {}
        )
        self.shop.update_items([{"item_id": handle, "status": status}])

    @rule(handle=handles, size=first_sizes, sent=st.tuples(stocks, stocks, stocks))
    def patch_while_the_clock_runs_fast_and_after(self, handle, size, sent):
        for self.clock.error, stock in zip((0, 3600, 0), sent, strict=True):
            self.patch_stock(handle, size, stock)

    @rule(hours=st.sampled_from([1, 24 * 8]))
    def wait(self, hours):
        self.clock.now += hours * 3600

    @rule()
    def train_again(self):
        before = [self.shop.item(handle) for handle in NUMBERS]
        retrain(self.path, force=True)
        self.shop.refresh()
        assert [self.shop.item(handle) for handle in NUMBERS] == before

    @rule()
    def roll_back(self):
        with suppress(ConflictError):  # there is no earlier model
            rollback(self.path)

    @rule()
    def restart(self):
        self.shop.close()
        self.shop = Shop(self.path)

    @invariant()
    def every_worker_offers_what_the_model_does(self):
        expected = {handle: self.told.on_sale(handle, self.clock.now) for handle in NUMBERS}
        cheapest = {
            handle: min(each.price for each in own.values()) for handle, own in expected.items() if own
        }
        for shop in (self.shop, self.worker):
            shop.refresh()
            found = {
                handle: {
                    each.options: Offer(each.stock, each.price)
                    for each in shop.item(handle).variants
                    if each.on_sale
                }
                for handle in NUMBERS
            }
            assert found == expected
            assert {
                each.item_id: each.fields["price"] for each in shop.recommend(fields=["price"])
            } == cheapest
            in_medium = shop.recommend(filter="size = 'M'").item_ids
            assert set(in_medium) == {handle for handle, own in expected.items() if "M" in own}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    root = tmp_path_factory.mktemp("catalogue")
    (root / "products.csv").write_text(as_csv(FIRST))
    orders = pl.DataFrame({"user_id": list("aabb"), "item_id": list(NUMBERS)})
    Shop.train(root / "shop", orders, root / "products.csv", model="popular", as_of=1).close()
    return root / "shop"


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_any_sequence_leaves_the_latest_word_on_each_field(
    kind, template, request, tmp_path_factory, monkeypatch
):
    clock = Clock(int(time.time()))
    for module in (changes, snapshot, versions):
        monkeypatch.setattr(module, "time", clock)

    def opened():
        if kind == "postgres":
            monkeypatch.setenv("ENDCAP_DATABASE_URL", request.getfixturevalue("postgres").new_database())
        return Keeping(template, tmp_path_factory.mktemp("keeping"), clock)

    run_state_machine_as_test(
        opened,
        settings=settings(
            max_examples=settings().max_examples // 10,
            stateful_step_count=30,
            phases=[Phase.generate],  # a step takes too long to shrink a failure
            suppress_health_check=list(HealthCheck),
        ),
    )
