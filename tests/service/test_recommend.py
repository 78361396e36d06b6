import re
import signal
import socket
import stat
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient

from endcap import ConfigError, Shop
from endcap.service.app import MAX_BODY_BYTES, create_app
from endcap.service.server import run


@pytest.fixture(scope="module")
def shop(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    engine.save(folder)
    return Shop(folder)


@pytest.fixture(scope="module")
def client(shop):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENDCAP_SECRET_KEY", "sesame")
        return TestClient(create_app(shop))


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", "Basic sesame", "Bearer sésame".encode()])
def test_lists_need_the_key(client, header):
    headers = {"Authorization": header} if header else {}

    assert client.post("/v1/recommend", json={}, headers=headers).status_code == 401


@pytest.mark.parametrize(
    ("body", "status", "word"),
    [
        ('{"n": 0}', 422, "n: "),
        ('{"n": NaN}', 422, "n: "),
        ('{"user": "C0001"}', 422, "user: "),
        ('{"placement": "hom"}', 422, "Did you mean 'home'"),
        ("{", 422, "JSON"),
        pytest.param(" " * (MAX_BODY_BYTES + 1), 413, "at most", id="large"),
    ],
)
def test_a_bad_request_is_explained(client, body, status, word):
    answer = client.post("/v1/recommend", content=body, headers={"Authorization": "Bearer sesame"})

    assert answer.status_code == status
    assert word in answer.json()["error"]["message"]


def test_a_busy_port_is_named(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match="--port"):
        run(shop.folder.path, "127.0.0.1", taken.getsockname()[1], 1, print)


@pytest.mark.parametrize("workers", [1, 2])
def test_serve_answers_on_loopback_with_a_key_of_its_own(shop, monkeypatch, workers):
    monkeypatch.delenv("ENDCAP_SECRET_KEY", raising=False)
    command = [sys.executable, "-m", "endcap", "serve", shop.folder.path, "--port=0", f"--workers={workers}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(
                found[0] for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", line))
            )
            key_file = shop.folder.key_file("secret")
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
                assert [http.get(path).status_code for path in ("/readyz", "/healthz")] == [200, 200]
                headers = {"Authorization": f"Bearer {key_file.read_text()}"}
                body = http.post("/v1/recommend", json={"user_id": "C0001"}, headers=headers).json()
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.stderr.read()

    assert [item["item_id"] for item in body["items"]] == shop.recommend("C0001").item_ids
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
