import hmac
import os
from base64 import b64encode
from contextlib import ExitStack, closing

import orjson
import pytest
from fastapi.testclient import TestClient
from stand_ins.shopify import Shopify
from stand_ins.woocommerce import WooCommerce

from endcap import Shop
from endcap.platforms.sync import running
from endcap.platforms.sync.connection import Connection
from endcap.platforms.sync.http import StoreHttp
from endcap.service.app import create_app
from endcap.service.settings import ServiceSettings
from endcap.store.folder import Folder

_HEADERS = {
    "shopify": ("X-Shopify-Hmac-Sha256", "X-Shopify-Topic"),
    "woocommerce": ("X-WC-Webhook-Signature", "X-WC-Webhook-Topic"),
}


class Synced:
    """A small store, and a shop folder that has yet to be connected to it."""

    def __init__(self, store, path, stack):
        self.store, self.folder, self.path, self._stack = store, Folder(path), path, stack
        self.waits, self._http = [], None
        path.mkdir()
        self.folder.settings.write_text('model = "popular"')
        self.mug, self.tea, self.pot, self.jug = (
            store.add_product(name, days_ago=100) for name in ("Mug", "Tea", "Pot", "Jug")
        )
        self.shirt = store.add_product("Linen Shirt", ("S", "M"), price=25.0, days_ago=100)
        self.old = store.add_order(1, self.mug, self.tea, days_ago=90)
        self.orders = [
            store.add_order(customer, product, self.shirt, quantity=2, days_ago=1)
            for customer, product in ((1, self.pot), (2, self.mug), (3, self.tea), (None, self.jug))
        ]

    def connect(self):
        running.connect(
            self.folder, Connection.parse(self.store.platform, self.store.url, self.store.credentials)
        )
        running.switch_on(self.folder)

    def sync(self, **options):
        if Connection.of(self.folder) is None:
            self.connect()
        return running.sync(self.folder, **options)

    def events(self):
        with Shop(self.path) as shop:
            rows = shop.history.events().select("order_id", "event", "item_id", "quantity").collect().rows()
            return sorted((order, kind, shop.item(item).item_id, count) for order, kind, item, count in rows)

    def ids(self, *products):
        return {self.store.item_id(each) for each in products}

    def offered(self, **asked):
        with Shop(self.path) as shop:
            return set(shop.recommend(n=1000, **asked).item_ids)

    def assert_same_as_store(self):
        assert self.events() == self.store.expected_events()
        sold = [
            product
            for product in self.store.products.values()
            if not product.is_draft
            and any(each.stock is None or any(each.stock.values()) for each in product.variants)
        ]
        assert self.offered() == self.ids(*sold)

    @property
    def http(self):
        if self._http is None:
            self._http = self._stack.enter_context(
                TestClient(create_app(self.path, ServiceSettings(retrain_at=None)))
            )
            self._http.headers["Authorization"] = f"Bearer {self.folder.key('secret')}"
        return self._http

    def deliver(self, topic, message, secret=None):
        """Send a webhook, signed as the store would sign one that sync has registered."""
        platform, body = self.store.platform, orjson.dumps(message)
        secret = secret or self.store.credentials.get("client_secret") or self.folder.key("woocommerce")
        headers = zip(
            _HEADERS[platform], (b64encode(hmac.digest(secret.encode(), body, "sha256")), topic), strict=True
        )
        return self.http.post(f"/v1/webhooks/{platform}", content=body, headers=dict(headers))


@pytest.fixture
def synced_with(tmp_path, monkeypatch):
    """No time passes in a wait, but on the store's clock."""
    for name in [name for name in os.environ if name.startswith("ENDCAP_")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:

        def make(kind):
            made = Synced(stack.enter_context(closing(kind())), tmp_path / "shop", stack)
            monkeypatch.setattr(
                StoreHttp, "pause", lambda _, seconds: (made.waits.append(seconds), made.store.wait(seconds))
            )
            return made

        yield make


@pytest.fixture(params=[Shopify, WooCommerce], ids=["shopify", "woocommerce"])
def synced(request, synced_with):
    return synced_with(request.param)


@pytest.fixture
def shopify(synced_with):
    return synced_with(Shopify)


@pytest.fixture
def woocommerce(synced_with):
    return synced_with(WooCommerce)
