import json
from contextlib import closing

import pytest
from stand_ins.woocommerce import KEY, SECRET, WooCommerce

from endcap.platforms.sync.connection import Connection
from endcap.shop.privacy import requests

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow


def test_a_new_shop_connects_its_store_and_answers_a_request(console_of, page, tmp_path, assert_accessible):
    (tmp_path / "endcap.toml").write_text('model = "popular"')
    with closing(WooCommerce()) as store, console_of(tmp_path) as console:
        mug, tea = store.add_product("Mug"), store.add_product("Tea")
        store.add_order(7, mug, tea, days_ago=1)
        console.open(page).get_by_role("link", name="connect your store").click()
        assert_accessible(page)
        form = page.get_by_role("form", name="WooCommerce")
        form.get_by_label("Store address").fill(store.url)
        form.get_by_label("public address").fill("https://recs.shop.example")
        form.get_by_label("Consumer key").fill(KEY)
        form.get_by_label("Consumer secret").fill("cs_mistyped")
        form.get_by_role("button", name="Connect").click()
        expect(page.locator("#notices")).to_contain_text("Check the consumer key")
        assert Connection.of(console.service.folder) is None

        form.get_by_label("Consumer secret").fill(SECRET)
        form.get_by_role("button", name="Connect").click()
        expect(page.get_by_text("2 products new or changed, 1 order new")).to_be_visible(timeout=180_000)
        expect(page.get_by_role("link", name="See the lists")).to_be_visible()
        assert len(store.webhooks) == 8 and SECRET not in page.content()

        requests.add(console.shop.store, "7", requests.COPY)
        console.open(page).get_by_role("link", name="Go to Connect").click()
        assert_accessible(page)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download their data").click()
        assert len(json.loads(download.value.path().read_bytes())["imported"]["events"]) == 2
        page.get_by_role("button", name="Close 7").click()
        expect(page.get_by_text("asked for a copy")).to_have_count(0)
        page.get_by_role("button", name="Switch sync off").click()
        expect(page.get_by_role("button", name="Switch sync on")).to_be_visible()
