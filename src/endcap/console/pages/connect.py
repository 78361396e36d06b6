"""Connect a Shopify or WooCommerce store, follow its sync, and answer the requests that it passes on."""

import json

from fastapi import Response

from endcap.console.web.calls import Call, TheCall, address
from endcap.console.web.routing import page_router
from endcap.errors import ConflictError
from endcap.platforms.sync import running, state
from endcap.platforms.sync.connection import PLATFORMS, Connection, is_refused_by_wordpress, service_address
from endcap.platforms.sync.state import SyncState
from endcap.shop.offload import offloaded
from endcap.shop.privacy import erasure, personal_data, requests

router = page_router("connect")


@router.get("")
def show_store(call: TheCall) -> Response:
    folder = call.service.folder
    if folder.is_trained:
        call.service.open_shop()
    origin = str(call.request.base_url).rstrip("/")
    return call.render(
        "connect.html",
        platforms=PLATFORMS,
        connection=Connection.of(folder),
        sync=(sync := SyncState.of(folder)),
        activity=state.activity(folder),
        problems=list(state.problems(folder)),
        last_webhook_at=state.last_webhook_at(folder),
        public_address=sync.webhooks_to or ("" if is_refused_by_wordpress(origin) else origin),
        waiting=requests.waiting(call.shop.store) if call.service.is_ready else [],
    )


@router.get("/progress")
def show_progress(call: TheCall) -> Response:
    if activity := state.activity(call.service.folder):
        return call.render("parts/syncing.html", activity=activity)
    return call.go(address("connect"))


@router.post("/store")
def connect_store(call: TheCall) -> Response:
    """The credentials are always those of the form, so that none that are held can be sent to a new address."""
    folder = call.service.folder
    given = {name: call.text(name) for name in call.fields}
    connection = Connection.parse(call.text("platform"), call.text("address"), given)
    webhooks_to = call.text("webhooks_to") and service_address(call.text("webhooks_to"))
    running.connect(folder, connection)
    running.switch_on(folder, webhooks_to=webhooks_to)
    return _start(call)


@router.post("/sync")
def sync_now(call: TheCall) -> Response:
    if state.activity(call.service.folder):
        raise ConflictError("A sync is under way.")
    running.connection_of(call.service.folder)
    running.switch_on(call.service.folder)
    return _start(call, force=bool(call.text("force")))


@router.post("/webhooks")
def register_webhooks(call: TheCall) -> Response:
    running.connection_of(call.service.folder)
    running.switch_on(call.service.folder, webhooks_to=call.text("webhooks_to"))
    return _start(call)


@router.post("/off")
def switch_off(call: TheCall) -> Response:
    running.switch_off(call.service.folder, forget := bool(call.text("forget")))
    return call.go(address("connect"), "The store is disconnected." if forget else "Sync is off.")


@router.post("/copy")
def download_copy(call: TheCall) -> Response:
    held = offloaded(personal_data.export, call.shop, user=call.text("user"))
    headers = {"Content-Disposition": 'attachment; filename="customer-data.json"'}
    return Response(json.dumps(held, indent=1), media_type="application/json", headers=headers)


@router.post("/erase")
def erase_customer(call: TheCall) -> Response:
    erasure.begin_erasure(call.shop, call.text("user"))
    requests.close(call.shop.store, call.text("user"))
    call.service.finish_erasures()
    return call.go(address("connect"), "The customer is erased.")


@router.post("/answered")
def close_request(call: TheCall) -> Response:
    requests.close(call.shop.store, call.text("user"))
    return call.go(address("connect"), "The request is closed.")


def _start(call: Call, force: bool = False) -> Response:
    call.service.sync(force)
    return call.go(address("connect"))
