from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.store import Reply
from stand_ins.woocommerce import WooCommerce

from endcap.errors import SyncError
from endcap.platforms.sync import running
from endcap.platforms.sync.connection import is_refused_by_wordpress
from endcap.platforms.sync.http import StoreHttp
from endcap.platforms.woocommerce import rest

pytestmark = pytest.mark.slow


def test_paging_misses_nothing_that_stays_while_other_records_go(monkeypatch):
    monkeypatch.setattr(rest, "PAGE_SIZE", 4)
    with closing(WooCommerce()) as store, closing(StoreHttp(store.url, [])) as http:
        products = [store.add_product(str(at)) for at in range(25)]

        @given(st.lists(st.sets(st.sampled_from([each.id for each in products]), max_size=8), max_size=6))
        def check(deletions):
            def delete(_):
                for number in deletions.pop() if deletions else ():
                    store.products.pop(number, None)

            store.products, store.server.interfere = {each.id: each for each in products}, delete
            listed = [
                each["id"]
                for each in rest.RestClient(http, store.credentials).every("products", _fields="id")
            ]
            assert listed == sorted(set(listed)) and set(store.products) <= set(listed)

        check()


def test_a_cache_that_repeats_a_page_is_noticed(woocommerce, monkeypatch):
    monkeypatch.setattr(rest, "PAGE_SIZE", 2)
    store = woocommerce.store
    store.server.interfere = lambda request: store.answer(
        request._replace(query=request.query | {"offset": 0})
    )
    with pytest.raises(SyncError, match="does not page"):
        woocommerce.sync()
    assert not woocommerce.folder.is_trained


def test_a_product_stays_on_sale_if_its_variations_do_not_come(woocommerce):
    woocommerce.sync()
    woocommerce.store.touch(woocommerce.shirt)
    empty = Reply([], headers=(("X-WP-Total", 0),))
    woocommerce.store.server.interfere = lambda request: empty if "variations" in request.path else None

    assert "left as it was" in woocommerce.sync().notes[0]
    woocommerce.assert_same_as_store()


def test_the_bin_and_the_refunds_of_a_store_older_than_version_9(woocommerce):
    store, binned = woocommerce.store, woocommerce.old
    store.lists_refunds = False
    store.refund(woocommerce.orders[0], {0: 1, 1: 2})
    woocommerce.sync()
    for is_trashed in (True, False):
        store.touch(binned).is_trashed = is_trashed
        woocommerce.sync()
        woocommerce.assert_same_as_store()


def test_a_disabled_webhook_is_reported_or_switched_on_and_a_paused_one_is_left(woocommerce):
    store = woocommerce.store
    woocommerce.sync()
    running.switch_on(woocommerce.folder, webhooks_to="https://recs.shop.example")
    store.may_write = False
    assert "does not have write permissions" in woocommerce.sync().notes[0]
    store.may_write = True
    assert not woocommerce.sync().notes
    disabled, paused, *_ = store.webhooks
    disabled.status, paused.status = "disabled", "paused"

    running.switch_on(woocommerce.folder, webhooks_to="")
    assert "disabled the webhooks for order.created" in woocommerce.sync().notes[0]
    running.switch_on(woocommerce.folder, webhooks_to="https://recs.shop.example")
    woocommerce.sync()
    assert (disabled.status, paused.status, len(store.webhooks)) == ("active", "paused", 8)
    assert woocommerce.deliver(*store.order_webhook(woocommerce.old), secret=disabled.secret).is_success
    running.switch_on(woocommerce.folder, webhooks_to="https://recs.shop.example:8443")
    assert "ports other than" in woocommerce.sync().notes[0]


def test_which_addresses_wordpress_refuses():
    hosts = (
        "recs.shop.example",
        "recs.shop.example:8080",
        "recs.shop.example:8000",
        "10.0.0.5",
        "endcap",
        "a.local",
    )
    assert [is_refused_by_wordpress(f"https://{host}") for host in hosts] == [
        False,
        False,
        True,
        True,
        True,
        True,
    ]
