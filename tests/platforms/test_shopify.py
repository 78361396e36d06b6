import itertools

import pytest
from stand_ins.store import Reply

from endcap import Shop
from endcap.errors import SyncError
from endcap.platforms.shopify import bulk
from endcap.platforms.sync import running
from endcap.platforms.sync.connection import Connection

pytestmark = pytest.mark.slow


def test_markets_translations_and_locations(shopify):
    store = shopify.store
    shopify.mug.german_title, shopify.tea.not_sold_in = "Becher", ("DE",)
    shopify.pot.variants[0].stock["High Street"] = 2
    voucher = store.add_product("Voucher", stock=None, days_ago=3)
    shopify.sync()

    with Shop(shopify.path) as shop:
        assert sorted(shop.engine.shelf.catalogue.markets) == ["de", "depot", "germany", "high street"]
        german = {each["item_id"]: each for each in shop.respond(market="de")["items"]}
    assert (german["mug"]["title"], german["pot"]["title"]) == ("Becher", "Pot")
    assert german["mug"]["url"] == "/de/products/mug"
    assert shopify.offered(market="germany", filter="price = 20") == {"mug", "pot", "jug", "voucher"}
    assert shopify.offered(market="High Street") == shopify.ids(shopify.pot, voucher)

    store.wait(900)
    for product, stock in ((shopify.jug, {"High Street": 1}), (shopify.pot, {"Depot": 0, "High Street": 0})):
        product.variants[0].stock, product.variants[0].counted_at = (
            stock,
            store.now(),
        )  # the product's date stays
    assert shopify.sync().counts.products == 2
    assert shopify.offered(market="High Street") == shopify.ids(shopify.jug, voucher)
    shopify.assert_same_as_store()


def test_it_says_what_the_app_may_not_read_and_pulls_old_orders_once_it_may(shopify, tmp_path):
    store = shopify.store
    store.scopes = {"read_products"}
    with pytest.raises(SyncError, match="read_orders, read_customers"):
        shopify.connect()
    store.scopes, store.version = {"write_products", "read_orders", "read_customers"}, "2027-04"
    notes = " ".join(shopify.sync().notes)

    assert "only the last 60 days" in notes and "read_markets" in notes and "answers as 2027-04" in notes
    assert str(shopify.old.id) not in {row[0] for row in shopify.events()}
    store.scopes.add("read_all_orders")
    assert "60 days" not in " ".join(shopify.sync().notes)
    shopify.assert_same_as_store()
    store.scopes.remove("read_all_orders")
    shopify.sync(full=True)  # an order that is too old to see is not a deleted one
    shopify.assert_same_as_store()


def test_it_waits_for_the_cost_limit_and_reads_long_refunds_whole(shopify):
    store = shopify.store
    orders = [store.add_order(4, shopify.mug, shopify.tea, quantity=2, days_ago=5) for _ in range(70)]
    for order, at in itertools.product(orders, (0, 1)):
        store.refund(order, {at: 1})
    long = store.add_order(5, *(store.add_product(f"Part {at}") for at in range(12)), quantity=3)
    for _ in range(2):
        store.refund(long, dict.fromkeys(range(12), 1))
    shopify.connect()
    store.available, store.restore_rate = 0, 10.0

    shopify.sync()
    shopify.assert_same_as_store()
    assert 0 < store.throttled < 10 and sum(shopify.waits) > 100


def test_an_expired_token_is_renewed_and_a_lasting_one_is_not(shopify):
    store, calls = shopify.store, itertools.count()
    store.server.interfere = lambda _: store.tokens.clear() if next(calls) % 5 == 4 else None
    shopify.sync()
    shopify.assert_same_as_store()

    store.server.interfere, store.tokens = None, {"shpat_lasting"}
    running.connect(shopify.folder, Connection.parse("shopify", store.url, {"token": "shpat_lasting"}))
    assert shopify.sync().counts.import_id is None
    store.tokens.clear()
    with pytest.raises(SyncError, match="refuses the credentials"):
        shopify.sync()


def test_a_bulk_operation_that_fails_or_comes_in_part_is_not_taken(shopify):
    store = shopify.store

    def in_part(request):
        lines = store.operations[int(request.path[1:])].file.splitlines(keepends=True)
        return {0: Reply(b"".join(lines[:-1])), 1: Reply(b"".join(lines), is_cut=True)}.get(
            len(store.files.requests) % 3
        )

    store.bulk_failures = ["TIMEOUT"] * 3
    with pytest.raises(SyncError, match="TIMEOUT"):
        shopify.sync()
    store.bulk_failures, store.files.interfere = ["INTERNAL_SERVER_ERROR"], in_part
    shopify.sync()

    shopify.assert_same_as_store()
    assert not any("shpat" in str(each.headers) for each in store.files.requests)


def test_a_pull_starts_again_if_its_result_has_expired(shopify, monkeypatch):
    monkeypatch.setattr(bulk, "PAGE_SIZE", 2)
    store = shopify.store
    for at in (0, 1):
        store.refund(shopify.orders[-1], {at: 1})
    store.server.interfere = lambda request: Reply(b"", 500) if b"Refund" in request.body else None
    with pytest.raises(SyncError):
        shopify.sync()
    store.server.interfere, store.operations = None, {}

    shopify.sync()
    shopify.assert_same_as_store()


def test_a_webhook_that_shopify_has_dropped_is_made_again(shopify):
    shopify.sync()
    running.switch_on(shopify.folder, webhooks_to="http://127.0.0.1:8000")
    assert "http:// is not supported" in shopify.sync().notes[0]
    running.switch_on(shopify.folder, webhooks_to="https://recs.shop.example")
    shopify.sync()
    dropped = shopify.store.webhooks.pop(0)

    assert shopify.sync().counts.webhooks == 1 and dropped in shopify.store.webhooks
    assert dropped.uri == "https://recs.shop.example/v1/webhooks/shopify"


def test_a_deleted_customer_is_erased_unless_they_may_have_been_merged(shopify, cli):
    def held(user):
        found = shopify.http.get(f"/v1/users/{user}/export").json()
        return len(found["live"]["events"]) + len(found["imported"]["events"])

    shopify.sync()
    shopify.http.post("/v1/events", json={"events": [{"event": "view", "user_id": "9", "item_id": "mug"}]})
    assert held(9) == 1
    for number in (9, 2):
        message = {
            "id": number,
            "tax_exemptions": [],
            "admin_graphql_api_id": f"gid://shopify/Customer/{number}",
        }
        assert shopify.deliver("customers/delete", message).is_success
    assert (
        shopify.deliver(
            "customers/delete", {"id": 3, "admin_graphql_api_id": "gid://shopify/Order/3"}
        ).status_code
        == 422
    )

    assert (held(9), held(2)) == (0, 2)
    assert "Customer 2 is gone from the store" in cli("sync", "status", shopify.path).out
    shopify.http.delete("/v1/users/2?wait=true")
    assert cli("sync", "status", shopify.path).code == 0


def test_a_request_for_a_copy_waits_for_the_owner(shopify, cli):
    shopify.sync()
    message = {"shop_id": 1, "customer": {"id": 3, "email": "buyer3@mail.example"}, "data_request": {"id": 9}}
    for _ in range(2):
        assert shopify.deliver("customers/data_request", message).is_success

    waiting = cli("sync", "status", shopify.path)
    assert waiting.code == 1 and waiting.out.count("Customer 3 has asked for a copy") == 1
    assert [cli("sync", "answered", shopify.path, user).code for user in (4, 3)] == [2, 0]
    assert cli("sync", "status", shopify.path).code == 0
    shopify.assert_same_as_store()
