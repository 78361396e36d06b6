"""Clients that are generated from the OpenAPI document, used against a running service."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

TOOLS = Path(__file__).parent / "clients"

pytestmark = pytest.mark.slow


def tool(path):
    if not (TOOLS / path).exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"Run {TOOLS / 'install.sh'}")
    return TOOLS / path


@pytest.fixture(scope="module")
def server(_plain_shop, serve, tmp_path_factory):
    with serve(shutil.copytree(_plain_shop, tmp_path_factory.mktemp("clients") / "shop")) as server:
        yield server


@pytest.fixture
def run(server, tmp_path):
    (tmp_path / "openapi.json").write_bytes(server.http.get("/openapi.json").content)
    environment = {**os.environ, "PATH": f"{TOOLS / '.venv/bin'}{os.pathsep}{os.environ['PATH']}"}

    def run(program, arguments):
        command = [program, *arguments.split()]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def check(printed, server):
    seen = json.loads(printed)
    assert (seen["accepted"], seen["error"]) == (1, "invalid")
    assert seen["listed"] == server.ids(n=3)
    assert seen["blocked"] not in seen["listed"]


def test_the_python_client_has_every_call_and_works(server, run, tmp_path):
    options = "--path openapi.json --meta none --output-path shop_client --fail-on-warning"
    run(tool(".venv/bin/openapi-python-client"), f"generate {options}")
    shutil.copy(TOOLS / "use_client.py", tmp_path)

    paths = server.http.get("/openapi.json").json()["paths"]
    calls = {operation["operationId"] for path in paths.values() for operation in path.values()}
    assert {file.stem for file in tmp_path.glob("shop_client/api/*/[!_]*.py")} == calls
    check(run(tool(".venv/bin/python"), f"use_client.py {server.url} {server.key('secret')}"), server)


def test_the_typescript_client_compiles_and_works(server, run, tmp_path):
    (tmp_path / "node_modules").symlink_to(tool("node_modules"))
    shutil.copy(TOOLS / "use_client.mts", tmp_path)
    run(
        tool("node_modules/.bin/openapi-typescript"),
        "openapi.json -o endcap.d.ts --default-non-nullable false",
    )
    run(
        tool("node_modules/.bin/tsc"),
        "--strict --skipLibCheck --module nodenext --target es2022 use_client.mts",
    )

    check(run("node", f"use_client.mjs {server.url} {server.key('secret')}"), server)
