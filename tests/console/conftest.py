import os
import shutil
import socket
import time
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from threading import Thread

import pytest
import uvicorn

from endcap import Shop
from endcap.console.app import make_served_app

_PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="package", autouse=True)
def clean_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ENDCAP_")]:
            patch.delenv(name)
        patch.setenv("ENDCAP_RETRAIN_AT", "off")
        yield


@pytest.fixture(scope="package")
def browsers():
    """Launches a browser when first named. Closed with the package, since it holds this thread's event loop."""
    if not find_spec("playwright"):
        _missing("playwright")
    from playwright.sync_api import expect, sync_playwright

    @cache
    def launched(name):
        program = next(filter(None, map(shutil.which, _PROGRAMS[name])), None) or _missing(name)
        if name == "chromium":
            return playwright.chromium.launch(executable_path=program, args=_FLAGS)
        return playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs={"network.dns.disabled": True}
        )

    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield launched


def _missing(name):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is missing")


@pytest.fixture
def browser(browsers, request):
    """Chromium, unless the test has `browser` as an indirect parameter or TEST_BROWSER names another."""
    return browsers(getattr(request, "param", os.environ.get("TEST_BROWSER", "chromium")))


@pytest.fixture
def page(browser):
    """A fresh profile. A script's error, or a breach of the content security policy, fails the test."""
    context, faults = browser.new_context(viewport={"width": 1360, "height": 900}), []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield page
    context.close()
    assert not faults


@pytest.fixture(scope="package")
def assert_accessible():
    from axe_playwright_python.sync_playwright import Axe

    def check(page):
        found = Axe().run(page).response["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert not [(each["id"], [node["html"] for node in each["nodes"][:3]]) for each in serious]

    return check


@contextmanager
def _serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=2))
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.02)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="package")
def serving():
    """`with serving(app) as url`: on a thread, at a free loopback port."""
    return _serving


@pytest.fixture(scope="package")
def plain_shop(synthetic, tmp_path_factory):
    """A folder with a model that trains quickly. Shared: copy it."""
    folder = tmp_path_factory.mktemp("console") / "shop"
    Shop.train(folder, synthetic.events, synthetic.items, synthetic.users, model="cooccurrence").close()
    return folder


class Console:
    """A served shop, and a browser that has signed in to it."""

    def __init__(self, app, url):
        self.app, self.url, self.service = app, url, app.state.service

    @property
    def shop(self):
        return self.service.shop

    def open(self, page, path=""):
        if not page.context.cookies():
            fields = {
                "key": self.service.keys.current("secret"),
                "name": "Merchandiser",
                "zone": "Europe/Paris",
            }
            page.request.post(f"{self.url}/console/sign-in", form=fields, max_redirects=0)
        page.goto(f"{self.url}/console/{path}".rstrip("/"))
        return page


@contextmanager
def _console_of(folder):
    app = make_served_app(folder)
    with _serving(app) as url:
        yield Console(app, url)


@pytest.fixture(scope="package")
def console_of():
    return _console_of


@pytest.fixture(scope="module")
def console(plain_shop, tmp_path_factory):
    with _console_of(shutil.copytree(plain_shop, tmp_path_factory.mktemp("served") / "shop")) as served:
        yield served
