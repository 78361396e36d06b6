"""A first day's use, on a machine with no zone database and nowhere that numba looks to keep its cache.

`make test-lowest` also runs this file.
"""

import os
import socket
import stat
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pytest

from endcap.kernels.cache_folder import private_folder
from endcap.simulation.synthetic import SyntheticShop

pytestmark = pytest.mark.slow

ENDCAP = [sys.executable, "-m", "endcap"]
WAIT_SECONDS = 600  # the server may have kernels to compile


def environment(**settings):
    return {name: value for name, value in os.environ.items() if not name.startswith("ENDCAP_")} | settings


def test_a_shop_trains_and_serves_on_two_workers_with_no_zone_database(tmp_path):
    orders, products, _ = SyntheticShop(events=24_000).write(tmp_path)
    shop, bare = tmp_path / "shop", environment(PYTHONTZPATH="", ENDCAP_SECRET_KEY="s" * 32)
    train = ["train", orders, "--items", products, "--out", shop, "--set", "read.timezone=Europe/Paris"]
    subprocess.run([*ENDCAP, *train], env=bare, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    server = subprocess.Popen([*ENDCAP, "serve", shop, "--port", str(port), "--workers", "2"], env=bare)
    http = httpx.Client(
        base_url=f"http://127.0.0.1:{port}",
        headers={"Authorization": f"Bearer {bare['ENDCAP_SECRET_KEY']}"},
        timeout=WAIT_SECONDS,
        trust_env=False,
    )
    try:
        wait_until_ready(http, server)
        first = http.post("/v1/recommend", json={"n": 3}).json()["items"][0]
        click = {"event": "click", "visitor_id": "v" * 16, "item_id": first["item_id"]}
        assert http.post("/v1/events", json={"events": [click]}).json()["accepted"] == 1
        rule = {"name": "Gone", "action": "block", "where": f"item_id = '{first['item_id']}'"}
        http.post("/v1/rules", json=rule).raise_for_status()
        found = http.post("/v1/recommend", json={"query": first["title"].split()[-1]}).json()["items"]
        assert found
        assert first["item_id"] not in [each["item_id"] for each in found]
        for path in ("/v1/metrics", "/metrics", "/openapi.json", "/docs", "/console/sign-in"):
            http.get(path).raise_for_status()
    finally:
        http.close()
        server.terminate()
        server.wait()


def wait_until_ready(http, server):
    deadline = time.monotonic() + WAIT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if http.get("/readyz").is_success:
                return
        time.sleep(0.1)
    pytest.fail("The server did not become ready.")


def test_kernels_are_kept_in_a_temporary_folder_when_no_other_can_be_written(tmp_path):
    # Root can write anywhere, so numba is told to try neither the install nor the home.
    settings = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    program = "import numpy; from endcap.kernels.rows import group_order; group_order(numpy.int32([1, 0]), 2)"

    subprocess.run(
        [sys.executable, "-c", program], env=environment(TMPDIR=str(tmp_path), **settings), check=True
    )

    assert list(private_folder(tmp_path).rglob("rows.group_order*.nbc"))


@pytest.mark.skipif(os.name != "posix", reason="Windows gives each user a temporary folder of their own")
@pytest.mark.parametrize("flaw", ["open to others", "a link"])
def test_a_folder_that_others_could_have_filled_is_not_used(tmp_path, flaw):
    usual = private_folder(tmp_path)
    assert private_folder(tmp_path) == usual
    if flaw == "a link":
        usual.symlink_to(usual.rename(tmp_path / "elsewhere"))
    else:
        usual.chmod(0o777)

    instead = private_folder(tmp_path)

    assert instead != usual
    assert stat.S_IMODE(instead.stat().st_mode) == 0o700
