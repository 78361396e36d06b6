import hashlib
import hmac
import json
import shutil
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from endcap import Shop
from endcap.shop.lifecycle.retraining import retrain

SECRET = "hush"
HEADERS = {
    "shopify": ("X-Shopify-Hmac-Sha256", "X-Shopify-Topic"),
    "woocommerce": ("X-WC-Webhook-Signature", "X-WC-Webhook-Topic"),
}
LINE = {
    "id": 1,
    "product_id": 901,
    "variant_id": 9011,
    "sku": "MUG-R",
    "name": "Mug - Red",
    "price": "4.50",
    "quantity": 1,
}
ORDER = {
    "id": 5001,
    "name": "#1001",
    "email": "ada@mail.example",
    "customer": {"id": 7},
    "created_at": "2026-03-01T10:00:00-05:00",
    "financial_status": "paid",
    "cancelled_at": None,
    "line_items": [LINE],
    "refunds": [],
}
REFUND = {
    "id": 6001,
    "order_id": 5001,
    "created_at": "2026-03-02T10:00:00-05:00",
    "refund_line_items": [{"quantity": 1, "line_item": LINE}],
}
WOO_ORDER = {
    "id": 727,
    "status": "processing",
    "customer_id": 0,
    "billing": {"email": "bo@mail.example"},
    "date_created_gmt": "2026-03-01T10:00:00",
    "line_items": [
        {"product_id": 11, "variation_id": 0, "sku": "", "name": "Jug", "quantity": 2, "price": 3}
    ],
}
WOO_PRODUCT = {
    "id": 11,
    "name": "Jug",
    "type": "simple",
    "parent_id": 0,
    "status": "publish",
    "stock_status": "instock",
    "stock_quantity": None,
    "regular_price": "5",
    "price": "4",
}


def product(handle="mug", number=901, sku="MUG-R", stock=3, **more):
    variant = {
        "id": number * 10 + 1,
        "sku": sku,
        "title": "Red",
        "price": "4.50",
        "inventory_quantity": stock,
    }
    return {
        "id": number,
        "handle": handle,
        "title": handle.title(),
        "status": "active",
        "variants": [variant],
        **more,
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A catalogue as Shopify exports it, by handle; "11" is a WooCommerce product."""
    tmp_path = tmp_path_factory.mktemp("webhooks")
    rows = [("mug", "Mug", "MUG-R"), ("tea", "Tea", "TEA"), ("pot", "Pot", "POT"), ("11", "Jug", "JUG")]
    lines = [f"{handle},{title},{sku},4.50" for handle, title, sku in rows]
    (tmp_path / "products.csv").write_text("\n".join(["Handle,Title,Variant SKU,Variant Price", *lines]))
    (tmp_path / "orders.csv").write_text("user_id,item_id\na,mug\na,tea\nb,tea\nb,pot\nb,11\n")
    Shop.train(tmp_path / "shop", tmp_path / "orders.csv", tmp_path / "products.csv", model="popular").close()
    return tmp_path / "shop"


@pytest.fixture
def api(trained, tmp_path, in_process):
    folder = shutil.copytree(trained, tmp_path / "shop")
    with in_process(folder, shopify_secret=SECRET, woocommerce_secret=SECRET) as api:
        yield api


def post(api, platform, topic, message, secret=SECRET, **more):
    body = json.dumps(message, indent=1).encode()
    signature = b64encode(hmac.new(secret.encode(), body, hashlib.sha256).digest())
    headers = dict(zip(HEADERS[platform], (signature, topic), strict=True))
    return api.http.post(f"/v1/webhooks/{platform}", content=body, headers=headers | more)


def deliver(*delivery):
    answer = post(*delivery)
    assert answer.status_code == 200 and not answer.json()["rejected"], answer.text
    return answer.json()


@pytest.mark.slow
def test_a_shopify_order_and_its_refund_count_once_however_often_they_come(api):
    assert deliver(api, "shopify", "orders/create", ORDER)["accepted"] == 1
    assert deliver(api, "shopify", "orders/paid", ORDER)["duplicates"] == 1
    for name in ("7", "ada@mail.example"):
        assert set(api.ids(user_id=name, placement="discover")) == {"tea", "pot", "11"}

    assert deliver(api, "shopify", "refunds/create", REFUND)["accepted"] == 1
    updated = ORDER | {"financial_status": "partially_refunded", "refunds": [REFUND]}
    assert deliver(api, "shopify", "orders/updated", updated)["accepted"] == 0
    assert (
        "returned"
        in api.ok("POST", "/v1/explain", {"item_id": "mug", "request": {"user_id": "7"}})["verdict"]
    )
    assert not any(b"ada@mail" in path.read_bytes() for path in api.folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("noted", "joined"), [("1234567890123456789-987654321098765432", True), ("1-2", False)]
)
def test_a_guests_order_joins_the_browser_that_the_theme_noted(api, noted, joined):
    note = [{"key": "endcap_visitor", "value": noted}]
    deliver(api, "woocommerce", "order.created", WOO_ORDER | {"meta_data": note})
    (event,) = api.ok("GET", "/v1/users/bo@mail.example/export")["live"]["events"]
    assert (event.get("visitor_id") == noted) == joined


def test_a_cancelled_woocommerce_order_is_no_purchase(api):
    asked = {"user_id": "bo@mail.example", "placement": "discover"}

    deliver(api, "woocommerce", "order.created", WOO_ORDER)
    assert "11" not in api.ids(**asked)
    deliver(api, "woocommerce", "order.updated", WOO_ORDER | {"status": "cancelled"})
    assert "11" in api.ids(**asked)


def woo_order(day, quantities, **more):
    lines = [
        WOO_ORDER["line_items"][0] | {"product_id": name, "name": name, "quantity": count}
        for name, count in quantities.items()
    ]
    return WOO_ORDER | {"date_modified_gmt": f"2026-03-{day:02}T10:00:00", "line_items": lines, **more}


def bought(api, user="bo@mail.example"):
    """As the next list sees it, and as the next training does."""
    with Shop(api.folder) as shop:
        data = shop.engine.data
        history = data.queries([shop.enriched(user)]).history
        assert len(set(history.items)) == len(history.items)
        now = {data.items[item]: value for item, value in zip(history.items, history.values, strict=True)}
        lines = shop.history.events().collect()
    assert sorted(lines["quantity"].drop_nulls()) == sorted(now.values())
    return now


@pytest.mark.slow
def test_an_edited_order_counts_as_it_is_now_whatever_the_sequence_of_messages(api):
    first, edited = woo_order(2, {"11": 2, "pot": 1}), woo_order(3, {"11": 5, "tea": 1})

    deliver(api, "woocommerce", "order.created", woo_order(1, {}))
    deliver(api, "woocommerce", "order.updated", first)
    assert bought(api) == {"11": 2, "pot": 1}
    for message in (edited, first, edited):
        deliver(api, "woocommerce", "order.updated", message)
        assert bought(api) == {"11": 5, "tea": 1}


@pytest.mark.slow
def test_an_edit_after_training_is_not_a_second_purchase(api):
    deliver(api, "woocommerce", "order.created", woo_order(2, {"11": 2}))
    retrain(api.folder, force=True)
    deliver(api, "woocommerce", "order.updated", woo_order(3, {"11": 5}))

    assert bought(api) == {"11": 5}


def test_an_edit_does_not_take_the_visit_of_whoever_has_the_browser_now(api):
    visitor = "1234567890123456789-987654321098765432"
    noted = {"meta_data": [{"key": "endcap_visitor", "value": visitor}]}
    deliver(api, "woocommerce", "order.created", woo_order(2, {"11": 2}, **noted))
    api.send({"event": "view", "visitor_id": visitor, "item_id": "mug"})
    deliver(api, "woocommerce", "order.updated", woo_order(3, {"11": 2, "tea": 1}, **noted))

    assert bought(api) == {"11": 2, "tea": 1}


@pytest.mark.slow
@pytest.mark.parametrize("status", ["cancelled", "failed", "deleted"])
def test_a_void_order_counts_again_once_it_is_reopened(api, status):
    void = woo_order(3, {"11": 2}, status=status)
    deliver(api, "woocommerce", "order.created", woo_order(2, {"11": 2}, status="pending"))

    if status == "deleted":
        deliver(api, "woocommerce", "order.deleted", {"id": WOO_ORDER["id"]})
    else:
        deliver(api, "woocommerce", "order.updated", void)
    assert bought(api) == {}
    deliver(api, "woocommerce", "order.updated", woo_order(2, {"11": 2}))  # a late retry
    assert bought(api) == {}
    reopening = "order.restored" if status == "deleted" else "order.updated"
    for topic, message in ((reopening, woo_order(4, {"11": 2})), ("order.updated", void)):
        deliver(api, "woocommerce", topic, message)
        assert bought(api) == {"11": 2}


def test_a_shopify_order_is_edited_and_then_deleted(api):
    deliver(api, "shopify", "orders/create", ORDER)
    deliver(api, "shopify", "orders/updated", ORDER | {"line_items": [LINE | {"quantity": 3}]})
    assert bought(api, "7") == {"mug": 3}
    deliver(api, "shopify", "orders/delete", {"id": ORDER["id"]})
    assert bought(api, "7") == {}


@pytest.mark.slow
def test_a_deleted_shopify_order_is_not_learned_though_it_was_imported_or_names_nobody(api, tmp_path):
    export = tmp_path / "orders.json"
    export.write_text(json.dumps({"orders": [ORDER, ORDER | {"id": 5002, "name": "#1002"}]}))
    Shop.train(api.folder, export, replace=True).close()
    at_the_till = ORDER | {"id": 5003, "name": "#1003", "email": None, "customer": None}
    assert deliver(api, "shopify", "orders/create", at_the_till)["accepted"] == 1

    for number in (5002, 5003):
        deliver(api, "shopify", "orders/delete", {"id": number})

    with Shop(api.folder) as shop:
        lines = shop.history.events().collect()
    assert lines["order_id"].to_list() == ["1001"]


def test_shopifys_request_to_erase_a_customer_is_obeyed(api):
    deliver(api, "shopify", "orders/create", ORDER)
    asking_for_a_copy = {"shop_id": 1, "customer": {"id": 7}, "data_request": {"id": 9}}
    for other in (ORDER, asking_for_a_copy):
        assert post(api, "shopify", "customers/redact", other).status_code == 422
    assert bought(api, "7") == {"mug": 1}

    deliver(
        api, "shopify", "customers/redact", {"shop_id": 1, "customer": {"id": 7, "email": ORDER["email"]}}
    )
    assert not api.ok("GET", "/v1/users/7/export")["live"]["events"]


def test_a_later_refund_does_not_bring_an_erased_customer_back(api):
    deliver(api, "shopify", "orders/create", ORDER)
    api.ok("DELETE", "/v1/users/7?wait=true")
    refund = REFUND | {"created_at": (datetime.now(UTC) + timedelta(seconds=1)).isoformat()}
    updated = ORDER | {"financial_status": "partially_refunded", "refunds": [refund]}

    for topic, message in (("refunds/create", refund), ("orders/updated", updated)):
        assert post(api, "shopify", topic, message).json()["accepted"] == 0
    with Shop(api.folder) as shop:
        assert shop.store.events().is_empty() and shop.store.people() == ([], [])


def test_the_product_of_a_test_notification_is_not_recommended(api):
    answer = post(
        api, "shopify", "products/create", product("bowl", 902, "BOWL"), **{"X-Shopify-Test": "true"}
    )
    assert answer.json()["ignored"] and "bowl" not in api.ids()


@pytest.mark.parametrize(
    ("amount", "returned"),
    [
        ("-3.60", [("11", 1)]),
        ("-9.00", [("pot", 1)]),
        ("-7.20", []),
        ("-5.00", []),
        ("-10.80", []),
        ("NaN", []),
    ],
    ids=["a jug", "the pot", "two jugs or the tea", "postage", "more jugs than were bought", "no amount"],
)
def test_a_partial_woocommerce_refund_returns_the_one_line_that_it_fits(api, amount, returned):
    jugs = WOO_ORDER["line_items"][0] | {"total": "6.00", "total_tax": "1.20"}
    others = [
        {"product_id": name, "variation_id": 0, "name": name, "quantity": 1, "total": total}
        for name, total in (("pot", "9.00"), ("tea", "7.20"))
    ]
    order = WOO_ORDER | {"line_items": [jugs, *others], "refunds": [{"id": 9, "total": amount}]}

    for moment in ("2026-03-05T10:00:00", "2026-03-06T10:00:00"):
        deliver(api, "woocommerce", "order.updated", order | {"date_modified_gmt": moment})

    events = api.ok("GET", "/v1/users/bo@mail.example/export")["live"]["events"]
    assert [(each["item_id"], each["quantity"]) for each in events if each["event"] == "return"] == returned


def test_shopify_products_sell_out_return_arrive_and_go(api):
    deliver(api, "shopify", "products/update", product(stock=0))
    assert "mug" not in api.ids()
    deliver(api, "shopify", "products/update", product())
    assert "mug" in api.ids()
    deliver(api, "shopify", "products/update", product(status="draft"))
    assert "mug" not in api.ids()
    deliver(api, "shopify", "products/create", product("bowl", 902, "BOWL"))
    assert "bowl" in api.ids()
    deliver(api, "shopify", "products/delete", {"id": 902})
    assert set(api.ids()) == {"tea", "pot", "11"}


def test_one_woocommerce_variation_does_not_speak_for_its_product(api):
    def variation(number, status):
        return WOO_PRODUCT | {
            "id": number,
            "parent_id": 11,
            "type": "variation",
            "name": "Jug - Red",
            "stock_status": status,
        }

    deliver(api, "woocommerce", "product.updated", variation(12, "instock"))
    deliver(api, "woocommerce", "product.updated", variation(13, "outofstock"))

    assert {item["item_id"]: item["title"] for item in api.list()["items"]}["11"] == "Jug"


def test_woocommerce_products_sell_out_return_and_go(api):
    deliver(
        api,
        "woocommerce",
        "product.updated",
        WOO_PRODUCT | {"stock_status": "outofstock", "stock_quantity": 0},
    )
    assert "11" not in api.ids()
    deliver(api, "woocommerce", "product.updated", WOO_PRODUCT)
    assert api.ids(filter="price = 4") == ["11"]
    assert deliver(api, "woocommerce", "product.deleted", {"id": 404})["updated"] == 0
    deliver(api, "woocommerce", "product.deleted", {"id": 11})
    assert set(api.ids()) == {"mug", "tea", "pot"}


def test_a_late_retry_does_not_undo_a_newer_message(api):
    now = datetime.now(UTC)
    sold_out = WOO_PRODUCT | {"stock_status": "outofstock", "date_modified_gmt": now.isoformat()[:-6]}
    earlier = WOO_PRODUCT | {"date_modified_gmt": (now - timedelta(hours=1)).isoformat()[:-6]}

    for message in (sold_out, earlier):
        deliver(api, "woocommerce", "product.updated", message)

    assert "11" not in api.ids()


def test_what_is_not_signed_or_not_wanted_changes_nothing(api, tmp_path_factory, in_process):
    assert post(api, "shopify", "orders/create", ORDER, secret="guess").status_code == 401
    assert post(api, "woocommerce", "order.created", WOO_ORDER, secret="guess").status_code == 401
    assert post(api, "shopify", "orders/create", {"id": 1}).status_code == 422
    assert post(api, "shopify", "orders/create", [1]).status_code == 422
    assert deliver(api, "shopify", "carts/create", ORDER)["ignored"]
    assert api.http.post("/v1/webhooks/woocommerce", content="webhook_id=12").json()["ignored"]
    assert api.list(user_id="7")["fallback"]
    with in_process(tmp_path_factory.mktemp("closed")) as closed:
        assert "ENDCAP_SHOPIFY_SECRET" in post(closed, "shopify", "orders/create", ORDER, secret="").text
