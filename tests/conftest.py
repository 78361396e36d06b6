import gc
import itertools
import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections import Counter
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
from hypothesis import settings

import endcap
from endcap.cli import main
from endcap.simulation import SyntheticShop

# No deadline: an example may be the one that compiles a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=400)
settings.load_profile("seeded")

gc.set_threshold(50_000)  # by default, a twelfth of the time goes to looking over the libraries' objects


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files that are mostly slow go first, so that no process is left with one at the end."""
    tests = Counter(item.path for item in items)
    slow = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: (-slow[item.path] / tests[item.path], item.path))


@pytest.fixture(scope="session")
def synthetic():
    return SyntheticShop()


@pytest.fixture(scope="session")
def data(synthetic):
    return synthetic.dataset()


@pytest.fixture(scope="session")
def engine(data):
    """The default engine on the synthetic shop. Shared: do not change it."""
    from endcap.training.train import train

    return train(data)


class Run(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(each) for each in arguments])
        return Run(stopped.value.code, *capsys.readouterr())

    return run


class Ways:
    """One shop folder, open to every way in."""

    def __init__(self, folder, shop, cli):
        self.folder, self.shop, self.cli = folder, shop, cli
        from fastapi.testclient import TestClient

        from endcap.service.app import create_app

        key = os.environ.get("ENDCAP_SECRET_KEY") or shop.folder.key("secret")
        self.http = TestClient(create_app(shop), headers={"Authorization": f"Bearer {key}"})

    @staticmethod
    def body(asked):
        fields = {"user": "user_id", "item": "item_id"}
        return {fields.get(name, name): value for name, value in asked.items()}

    def ask(self, **asked):
        """The one answer that they all give."""
        answer = self.shop.recommend(**asked)
        body = self.body(asked)
        flags = [
            f"--{name}={each}"
            for name, value in asked.items()
            for each in (value if isinstance(value, list) else [value])
        ]
        served = self.http.post("/v1/recommend", json=body).json()
        printed = json.loads(self.cli("recommend", self.folder, *flags, "--json").out)
        assert served.pop("recommendation_id") != printed.pop("recommendation_id")
        assert served == printed == answer.to_dict()

        shape = {name: body.pop(name) for name in ("placement", "n") if name in body}
        batch = self.shop.batch(pl.DataFrame([{"request_id": 1, **body}]), **shape)
        assert batch["item_id"].to_list() == answer.item_ids
        return answer

    def ids(self, **asked):
        return self.ask(**asked).item_ids


@pytest.fixture
def opened(cli):
    with ExitStack() as stack:
        yield lambda folder: Ways(folder, stack.enter_context(endcap.Shop(folder)), cli)


class Server:
    """A real server of the tests' own, on loopback, which a test may stop and start again."""

    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]


class Postgres(Server):
    _numbers = itertools.count()

    def __init__(self, folder, programs):
        super().__init__(folder)
        self._programs = programs
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root
        self.url = f"postgresql://shop:hunter2@127.0.0.1:{self.port}/postgres"
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=shop", "--encoding=UTF8")

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, *arguments, "-D", self.folder / "data"]
        return subprocess.run(command, check=check, user=self.user, cwd=self.folder, capture_output=True)

    def start(self):
        if self._run("pg_ctl", "status", check=False).returncode:
            options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync=off"
            self._run("pg_ctl", "start", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate", check=False)

    def new_database(self):
        import psycopg

        name = f"shop{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name


class PgBouncer(Server):
    """In transaction mode, with fewer server connections than a shop has clients."""

    def __init__(self, folder, program, postgres):
        super().__init__(folder)
        self._program, self._postgres = program, postgres
        (folder / "users").write_text('"shop" "hunter2"')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\nlog_connections = 0\nlog_disconnections = 0\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
        )
        if postgres.user:
            shutil.chown(folder, postgres.user)

    def start(self):
        command, user = [self._program, "pgbouncer.ini"], self._postgres.user
        self._process = subprocess.Popen(
            command, cwd=self.folder, user=user, stderr=subprocess.PIPE, text=True
        )
        assert any("process up" in line for line in self._process.stderr)

    def stop(self):
        self._process.kill()
        self._process.communicate()

    def new_database(self):
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")


class Redis(Server):
    _process = None

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        if self._process is None:
            command = ["redis-server", "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
            assert any("Ready to accept" in line for line in self._process.stdout)

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


def _required(program, module):
    """A test that needs a server is skipped without it, except in CI."""
    debian = os.pathsep.join(map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)))
    found = shutil.which(program) or shutil.which(program, path=os.pathsep.join([debian, "/usr/sbin"]))
    if not found or not find_spec(module):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} or {module} is missing")
    return Path(found).resolve()


def _running(make):
    with tempfile.TemporaryDirectory() as folder:
        server = make(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def _postgres():
    programs = _required("initdb", "psycopg").parent
    yield from _running(lambda folder: Postgres(folder, programs))


@pytest.fixture
def postgres(_postgres):
    _postgres.start()
    return _postgres


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture
def pgbouncer_url(postgres):
    program = _required("pgbouncer", "psycopg")
    for pooler in _running(lambda folder: PgBouncer(folder, program, postgres)):
        yield pooler.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
def redis_server():
    _required("redis-server", "redis")
    yield from _running(Redis)


@pytest.fixture(scope="session", autouse=True)
def _no_outside_servers():
    """A developer's own settings must not send the tests to a real shop's database."""
    for name in ("ENDCAP_DATABASE_URL", "ENDCAP_REDIS_URL", *(n for n in os.environ if n.startswith("AWS_"))):
        os.environ.pop(name, None)
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
    )
