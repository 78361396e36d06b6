"""The service as it is deployed: real processes, and what goes wrong around them."""

import json
import re
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, time
from itertools import count
from threading import Event

import httpx
import pytest

from endcap import ConfigError, Shop
from endcap.service.server import run
from endcap.service.worker import Nightly

pytestmark = pytest.mark.slow


@contextmanager
def load(work, threads=3):
    """Repeats `work` on several threads until the block ends, or until it returns False."""
    done = Event()

    def repeat():
        while not done.is_set() and work() is not False:
            pass

    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(repeat) for _ in range(threads)]
        try:
            yield
        finally:
            done.set()
    for each in running:
        each.result()


def views(batch, product, size=20):
    return [
        {"event_id": f"{batch}-{at}", "visitor_id": f"v{batch}", "item_id": product, "event": "view"}
        for at in range(size)
    ]


def test_sigkill_under_load_loses_no_acknowledged_event(folder, serve, in_process, eventually):
    acknowledged, batches = [], count()
    with serve(folder) as server:
        product = server.ids()[0]

        def send():
            events = views(next(batches), product)
            try:
                assert server.send(*events)["accepted"] == len(events)
            except httpx.TransportError:
                return False
            return acknowledged.append(events)

        with load(send):
            eventually(lambda: len(acknowledged) > 30)
            server.stop(signal.SIGKILL)

    with in_process(folder) as restarted:
        assert {restarted.send(*events)["accepted"] for events in acknowledged} == {0}


def test_two_workers_share_events_and_metrics_and_stop_cleanly(folder, serve, eventually):
    with serve(folder, "--workers=2") as server:
        eventually(lambda: sum('"started"' in line for line in server.lines) == 2)
        fresh = {"headers": {"Connection": "close"}}  # so that either worker may answer
        asked, bought, shown = {"user_id": "C0001", "placement": "discover", "n": 1}, [], set()
        for _ in range(30):
            body = server.ok("POST", "/v1/recommend", asked, **fresh)
            shown.add(body["recommendation_id"])
            bought.append(body["items"][0]["item_id"])
            server.ok(
                "POST", "/v1/events", {"events": [{"user_id": "C0001", "item_id": bought[-1]}]}, **fresh
            )
        metrics = server.call("GET", "/metrics").text
        server.stop()

    assert len(set(bought)) == 30
    assert re.search(r'endcap_events_total\{outcome="accepted"\} 30\.0', metrics)
    logged = [json.loads(line) for line in server.lines if line.startswith("{")]
    assert [line["event"] for line in logged].count("stopped") == 2
    assert "Traceback" not in "".join(server.lines) and "C0001" not in "".join(server.lines)
    assert set(Shop(folder).store.served()["recommendation_id"]) == shown


def test_a_full_disk_refuses_events_serves_lists_and_recovers(folder, serve, eventually):
    with serve(folder) as server:
        product = server.ids()[0]
        server.send(*views("before", product))
        # No file may grow, which is what a full disk comes to.
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))

        refused = server.call("POST", "/v1/events", {"events": views("during", product)})
        assert refused.status_code == 503
        assert "disk" in refused.json()["error"]["message"]
        assert server.ids(user_id="C0001")

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        eventually(lambda: server.call("POST", "/v1/events", {"events": views("after", product)}).is_success)
        assert [server.send(*views(batch, product))["accepted"] for batch in ("before", "during")] == [0, 20]


def test_with_postgresql_down_lists_are_served_and_events_wait(
    folder, in_process, postgres, monkeypatch, eventually
):
    monkeypatch.setenv("ENDCAP_DATABASE_URL", postgres.new_database())
    with in_process(folder) as api:
        asked = {"user_id": "C0001", "placement": "discover"}
        sold_out = api.ids(**asked)[0]
        api.ok("PATCH", "/v1/items", {"items": [{"item_id": sold_out, "stock": 0}]})
        before = api.ids(**asked)
        assert sold_out not in before
        bought = {"events": [{"user_id": "C0001", "item_id": before[0]}]}

        postgres.stop()
        try:
            assert api.ids(**asked) == before
            refused = api.call("POST", "/v1/events", bought)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
            view = {"events": [{"event": "view", "visitor_id": "v", "item_id": before[0]}]}
            unsaid = api.call("POST", "/v1/events", view, public=True)
            assert unsaid.status_code == 503
            assert str(postgres.port) in refused.text and str(postgres.port) not in unsaid.text
            assert api.ok("GET", "/readyz")["store"] == "unavailable"
            assert api.call("GET", "/v1/rules/any/history").status_code == 503
        finally:
            postgres.start()

        eventually(lambda: api.call("POST", "/v1/events", bought).is_success)
        assert before[0] not in api.ids(**asked)


def test_two_replicas_share_postgresql_and_one_retrains(
    folder, in_process, postgres_url, monkeypatch, eventually
):
    monkeypatch.setenv("ENDCAP_DATABASE_URL", postgres_url)
    with in_process(folder, retrain_at="3:00") as one, in_process(folder, retrain_at="3:00") as other:
        replicas, asked = (one, other), {"user_id": "C0001", "placement": "discover"}
        bought, sold_out, blocked = gone = one.ids(**asked)[:3]
        with ThreadPoolExecutor(2) as pool:
            for batch in range(5):  # a retry reaches the other replica while the first still writes
                receipts = pool.map(lambda api, sent: api.send(*sent), replicas, [views(batch, bought)] * 2)
                assert sorted(receipt["accepted"] for receipt in receipts) == [0, 20]
        one.send({"user_id": "C0001", "item_id": bought})
        other.ok("PATCH", "/v1/items", {"items": [{"item_id": sold_out, "stock": 0}]})
        one.ok("PUT", "/v1/rules/recall", {"action": "block", "where": f"item_id = '{blocked}'"})
        assert not any({*gone} & {*api.ids(**asked)} for api in replicas)

        services, night = [api.http.app.state.service for api in replicas], datetime.now().timestamp()
        for service in services:
            service.nightly.next = night
        eventually(lambda: all(service.shop.version == "v000002" for service in services), seconds=240)
        eventually(lambda: not any(service._trainings for service in services))

        assert len(one.ok("GET", "/v1/models")["versions"]) == 2
        assert not any({*gone} & {*api.ids(**asked)} for api in replicas)


def test_with_redis_down_lists_are_served(folder, in_process, redis_server, monkeypatch):
    monkeypatch.setenv("ENDCAP_REDIS_URL", redis_server.url)
    with in_process(folder) as api:
        asked = {"user_id": "C0001", "placement": "discover"}
        before = api.ids(**asked)
        redis_server.stop()
        try:
            assert api.ids(**asked) == before
            api.send({"user_id": "C0001", "item_id": before[0]})
            assert before[0] not in api.ids(**asked)
        finally:
            redis_server.start()


def test_the_nightly_retraining_and_a_rollback_drop_no_request(folder, in_process, eventually):
    with in_process(folder, retrain_at="3:00") as api:
        first, answered = api.ok("GET", "/v1/models")["serving"], []

        def serving():
            models = api.ok("GET", "/v1/models")
            assert models["retraining"]["state"] in ("never", "running", "switched"), models
            return models["serving"]

        with load(
            lambda: answered.append(len(api.ids(user_id="C0001"))) or Event().wait(0.005) or None, threads=2
        ):
            api.http.app.state.service.nightly.next = datetime.now().timestamp()
            eventually(lambda: serving() != first, seconds=240)
            eventually(lambda: api.ok("GET", "/v1/models")["retraining"]["state"] == "switched")
            assert len(api.ok("GET", "/v1/models")["versions"]) == 2
            assert api.ok("POST", "/v1/models/rollback") == {"serving": first}
            assert api.ok("GET", "/readyz")["model_version"] == first
            assert api.ok("GET", "/v1/models")["updates"]["paused"]

        assert set(answered) == {10}
        assert api.ok("POST", "/v1/models/retrain")["state"] == "running"
        assert api.call("POST", "/v1/models/retrain").status_code == 409
        eventually(lambda: api.ok("GET", "/v1/models")["retraining"]["state"] == "switched", seconds=240)


def test_each_night_comes_once_and_a_restart_is_not_one():
    def at(day, hour):
        return datetime(2026, 3, day, hour, tzinfo=UTC).timestamp()

    nightly = Nightly(time(3, tzinfo=UTC), at(1, 4))

    assert [nightly.due(now) for now in (at(1, 5), at(2, 3), at(2, 4), at(5, 9))] == [
        None,
        at(2, 3),
        None,
        at(3, 3),
    ]
    assert nightly.next == at(6, 3)


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match="--port"):
        run(tmp_path, "127.0.0.1", taken.getsockname()[1], 1, print)
