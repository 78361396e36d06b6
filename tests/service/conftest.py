import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from threading import Thread
from uuid import uuid4

import httpx
import pytest
from fastapi.testclient import TestClient

from endcap import Shop
from endcap.service.app import create_app
from endcap.service.settings import ServiceSettings


@pytest.fixture(scope="package", autouse=True)
def clean_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ENDCAP_")]:
            patch.delenv(name)
        yield


class Api:
    """Calls with the secret key, or with `public=True` as a browser."""

    def __init__(self, http, folder):
        self.http, self.folder = http, folder

    def key(self, name):
        return (self.folder / "keys" / f"{name}.key").read_text()

    def call(self, method, path, body=None, *, public=False, **more):
        headers = {"Authorization": f"Bearer {self.key('public' if public else 'secret')}"}
        return self.http.request(method, path, json=body, headers=headers | more.pop("headers", {}), **more)

    def ok(self, method, path, body=None, **more):
        answer = self.call(method, path, body, **more)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def list(self, public=False, **body):
        return self.ok("POST", "/v1/recommend", body, public=public)

    def ids(self, public=False, **body):
        return [item["item_id"] for item in self.list(public, **body)["items"]]

    def send(self, *events, public=False, **body):
        return self.ok("POST", "/v1/events", {"events": events, **body}, public=public)

    def token(self, user):
        return self.ok("POST", "/v1/tokens", {"user_id": user})["user_token"]


class Server(Api):
    """`endcap serve` in a process group of its own, on a free loopback port."""

    def __init__(self, folder, *flags, **environment):
        command = [sys.executable, "-m", "endcap", "serve", folder, "--port=0", *flags]
        environment = {**os.environ, "ENDCAP_RETRAIN_AT": "off", **environment}
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=environment, start_new_session=True
        )
        self.lines = []
        for line in self.process.stderr:
            self.lines.append(line)
            if found := re.search(r"http://127\.0\.0\.1:\d+", line):
                break
        else:
            pytest.fail("".join(self.lines))
        self.url = found[0]
        self._reader = Thread(
            target=lambda: [self.lines.append(line) for line in self.process.stderr], daemon=True
        )
        self._reader.start()
        super().__init__(httpx.Client(base_url=self.url, timeout=120, trust_env=False), folder)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait(60)
        self._reader.join(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def _in_process(folder, **settings):
    settings = {"retrain_at": None, "public_burst": 10**6} | settings
    with TestClient(create_app(folder, ServiceSettings(**settings))) as http:
        yield Api(http, folder)


@pytest.fixture(scope="package")
def in_process():
    return _in_process


@pytest.fixture(scope="package")
def serve():
    return Server


@pytest.fixture(scope="package")
def api(engine, tmp_path_factory):
    """The default engine, shared: a test uses people and rules of its own."""
    folder = tmp_path_factory.mktemp("service")
    engine.save(folder)
    with _in_process(folder) as api:
        yield api


@pytest.fixture(scope="package")
def _plain_shop(synthetic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain") / "shop"
    Shop.train(folder, synthetic.events, synthetic.items, model="cooccurrence").close()
    return folder


@pytest.fixture
def folder(_plain_shop, tmp_path):
    """A shop of the test's own, with a model that trains quickly."""
    return shutil.copytree(_plain_shop, tmp_path / "shop")


@pytest.fixture
def visitor():
    return uuid4().hex


@pytest.fixture(scope="package")
def eventually():
    def wait(check, seconds=60):
        deadline = time.monotonic() + seconds
        while not (found := check()):
            assert time.monotonic() < deadline, "It never happened."
            time.sleep(0.1)
        return found

    return wait
