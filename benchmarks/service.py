"""The HTTP service under wrk on loopback, beside an empty FastAPI endpoint. The shop is simulated. Linux only.

Without --shop, a small shop is trained. The targets are for the large one, which takes a while to train once:

    python benchmarks/service.py --shop big-shop --products 120000 --customers 500000 --events 5000000
"""

import argparse
import itertools
import json
import os
import random
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple
from uuid import uuid4

import httpx
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

import endcap
from endcap.simulation.synthetic import SyntheticShop
from endcap.store.folder import Folder
from endcap.store.records import NewEvent
from endcap.store.store import Store

KEY = uuid4().hex
SCRIPT = Path(__file__).with_suffix(".lua")
# The placement, its mode, its share of the empty endpoint's rate, and its p99 in milliseconds at half load.
MODES = (
    ("home", "live", 0.3, 4),
    ("home_hybrid", "hybrid", 0.2, 3),
    ("home_precomputed", "precomputed", 0.4, None),
)
CONNECTIONS = 16
EVENTS_A_SECOND = 200  # that arrive while lists are measured
SETTLING_SECONDS = 10  # for the server to count a filled log into its trends
ROWS = ("lists", "events", "memory")
EMPTY_APP = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.get("/readyz")
async def empty(): return {}
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False, server_header=False)
"""


class Server(NamedTuple):
    url: str
    pid: int


class Load(NamedTuple):
    requests: int
    rate: float
    p50: float  # milliseconds
    p99: float


@contextmanager
def running(*arguments: object, **variables: str) -> Iterator[Server]:
    """A Python process whose last argument is a free port. It trains nothing unless `variables` say so."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ENDCAP_")}
    environment |= {"ENDCAP_SECRET_KEY": KEY, "ENDCAP_RETRAIN_AT": "off", "ENDCAP_LOG_LEVEL": "warning"}
    environment |= {"ENDCAP_UPDATE_MINUTES": "off"} | variables
    with subprocess.Popen([sys.executable, *map(str, arguments), str(port)], env=environment) as process:
        try:
            server = Server(f"http://127.0.0.1:{port}", process.pid)
            while not is_ready(server):
                if process.poll() is not None:
                    sys.exit("The server did not start.")
                time.sleep(0.2)
            yield server
        finally:
            process.terminate()


def serving(folder: Path, workers: int = 1, **variables: str):
    return running("-m", "endcap", "serve", folder, "--workers", workers, "--port", **variables)


def forget_own_settings() -> None:
    """Simulated events must never reach a real shop's store."""
    for name in [name for name in os.environ if name.startswith("ENDCAP_")]:
        del os.environ[name]


def client(server: Server) -> httpx.Client:
    return httpx.Client(
        base_url=server.url, headers={"Authorization": f"Bearer {KEY}"}, timeout=300, trust_env=False
    )


def is_ready(server: Server) -> bool:
    try:
        return httpx.get(f"{server.url}/readyz", timeout=300, trust_env=False).is_success
    except httpx.TransportError:
        return False


class Bench:
    def __init__(self, shop: Path, scratch: Path, seconds: int) -> None:
        self.scratch, self.seconds = scratch, seconds
        self.folder = Path(shutil.copytree(shop, scratch / "shop"))
        with closing(endcap.Shop(self.folder)) as opened:
            data, self.placements = opened.engine.data, opened.settings.placements
            self.found = opened.store.events(columns=["position"]).height
        self.users, self.items = data.users.names, [data.items[at] for at in np.flatnonzero(data.offered)]
        for name, ids in (("users", self.users), ("items", self.items)):
            (scratch / name).write_text("".join(f"{json.dumps(each)}\n" for each in ids))
        title = f"The service: {data.n_items:,} products, {data.n_people:,} people (simulated), one worker"
        self.table = Table("Work", "Measured", "Target", "", title=title, box=box.MARKDOWN)

    def row(self, work: str, measured: str, target: str = "", met: bool | None = None) -> None:
        cells = work, measured, target, {None: "", True: "met", False: "MISSED"}[met]
        self.table.add_row(*cells)
        Console(stderr=True, width=200).print("  ".join(cells), style="dim", highlight=False)

    def wrk(
        self, url: str, work: object, *, seconds: int = 0, rate: float = 0, connections: int = CONNECTIONS
    ) -> Load:
        """`work` is a placement, a batch size or "empty". With a `rate`, each connection pauses between calls."""
        pause = connections / rate * 1000 if rate else 0
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{seconds or self.seconds}s",
            "--timeout=30s",
            "-s",
            SCRIPT,
            url,
        ]
        given = [work, KEY, self.scratch, random.getrandbits(30), pause]
        printed = subprocess.run(
            [*command, "--", *map(str, given)], capture_output=True, text=True, check=True
        )
        requests, microseconds, failed, p50, p99 = json.loads(printed.stdout.splitlines()[-1])
        if failed:
            sys.exit(f"{failed} of {requests} requests failed.")
        return Load(requests, requests / microseconds * 1e6, p50 / 1000, p99 / 1000)

    @contextmanager
    def events_arriving(self, server: Server) -> Iterator[None]:
        done = Event()

        def send() -> None:
            with client(server) as http:
                while not done.wait(10 / EVENTS_A_SECOND):
                    pairs = zip(
                        random.choices(self.users, k=10), random.choices(self.items, k=10), strict=True
                    )
                    views = [
                        {"event_id": uuid4().hex, "event": "view", "user_id": u, "item_id": i}
                        for u, i in pairs
                    ]
                    http.post("/v1/events", json={"events": views}).raise_for_status()

        (sender := Thread(target=send)).start()
        try:
            yield
            if not sender.is_alive():
                sys.exit("Events were refused.")
        finally:
            done.set()
            sender.join()

    def lists(self, server: Server) -> None:
        with running("-c", EMPTY_APP) as empty:
            ceiling = self.wrk(f"{empty.url}/readyz", "empty").rate
        self.row("Empty FastAPI endpoint", f"{ceiling:,.0f} a second")
        url = f"{server.url}/v1/recommend"
        for placement, mode, share, p99 in MODES:
            if mode != "live" and placement not in self.placements:
                self.row(f"Lists, {mode}", f"not measured: the shop has no placement {placement}")
                continue
            with self.events_arriving(server):
                full = self.wrk(url, placement)
                # Half of the load that the target names, and half of what the server can do.
                rates = (share * ceiling / 2, full.rate / 2) if p99 else (full.rate / 2,)
                halves = [self.wrk(url, placement, rate=rate) for rate in rates]
            measured = f"{full.rate:,.0f} a second, {full.rate / ceiling:.1%}"
            self.row(f"Lists, {mode}", measured, f"{share:.0%}", full.rate >= share * ceiling)
            for half, of in zip(halves, ("the target", "its rate")[-len(halves) :], strict=True):
                verdict = (f"p99 under {p99} ms", half.p99 < p99) if p99 else ()
                latency = f"p50 {half.p50:.2f} ms, p99 {half.p99:.2f} ms"
                self.row(f"  at half of {of}, {half.rate:,.0f} a second", latency, *verdict)

    def events(self, server: Server, stored: int) -> None:
        url = f"{server.url}/v1/events"
        if (lacking := stored - self.found - accepted(server)) > 0:
            fill(self.folder, self.users, self.items, lacking)
            self.found += lacking
            time.sleep(SETTLING_SECONDS)
        before, load = accepted(server), self.wrk(url, 100, connections=4)
        if accepted(server) - before < load.requests * 100:
            sys.exit("Some events were acknowledged as rejected or duplicate.")
        ours, bare = load.rate * 100, bare_inserts(self.scratch / "bare.db", stored)
        measured = f"{ours:,.0f} a second, {ours / bare:.0%} of bare sqlite3's {bare:,.0f}"
        self.row(
            f"Durable events, {self.found + before:,} stored",
            measured,
            "70%",
            ours >= 0.7 * bare,
        )

    def further_worker(self) -> None:
        """What a worker does not share with the others: the model's arrays are mapped from the same files."""
        with serving(self.folder, workers=2) as server:
            for _ in range(2):
                self.wrk(f"{server.url}/v1/recommend", "home", seconds=2)
            children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
            own = max(megabytes(int(pid), "Private_Clean", "Private_Dirty") for pid in children)
            unmapped = max(megabytes(int(pid), "Anonymous") for pid in children)
            parent = megabytes(server.pid, "Private_Clean", "Private_Dirty")
        self.row(
            "A further worker",
            f"{own:.0f} MB, and {parent:.0f} MB once for their parent",
            "under 300 MB",
            own < 300,
        )
        self.row("  its own", f"{unmapped:.0f} MB; the rest is mapped files that only it has read so far")


def fill(folder: Path, users: list[str], items: list[str], count: int) -> None:
    """Views by random customers, straight into the store, which is then as compact as a running shop's."""
    with closing(Store.of(Folder(folder))) as store:
        for done in range(0, count, 100_000):
            size, now = min(100_000, count - done), time.time()
            pairs = zip(random.choices(users, k=size), random.choices(items, k=size), strict=True)
            store.append(
                [
                    NewEvent("view", now, True, random.randbytes(10).hex(), user, item_id=item)
                    for user, item in pairs
                ]
            )
        store.seal()


def accepted(server: Server) -> int:
    with client(server) as http:
        found = re.search(r'endcap_events_total\{outcome="accepted"\} (\S+)', http.get("/metrics").text)
    return int(float(found[1])) if found else 0


def megabytes(pid: int, *fields: str) -> float:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(int(text.split(f"\n{field}:")[1].split()[0]) for field in fields) / 1024


def bare_inserts(path: Path, stored: int) -> float:
    """Rows a second, in transactions of 100 that survive a power cut, with random ids under a unique index."""
    rows = (
        (f"{random.getrandbits(60):016x}", "view", "C000001", "P000001", time.time())
        for _ in itertools.count()
    )
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-64000;"
            "CREATE TABLE events (event_id TEXT UNIQUE, event TEXT, user_id TEXT, item_id TEXT, time REAL)"
        )

        def insert(batch: list[tuple[object, ...]]) -> None:
            with database:
                database.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)", batch)

        insert(sorted(itertools.islice(rows, stored)))
        batches = [list(itertools.islice(rows, 100)) for _ in range(300)]
        start = time.perf_counter()
        for batch in batches:
            insert(batch)
        return 100 * len(batches) / (time.perf_counter() - start)


def train(folder: Path, scratch: Path, options: argparse.Namespace) -> None:
    files = SyntheticShop(options.products, options.customers, options.events).write(
        scratch / "export", "parquet"
    )
    modes = {f"placements.{name}": {"kind": "home", "mode": mode} for name, mode, *_ in MODES[1:]}
    endcap.Shop.train(folder, *files, settings=modes).close()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--shop", type=Path, help="a trained folder, which is copied; or a new one, to train and keep"
    )
    for name, default in (("products", 2000), ("customers", 5000), ("events", 80_000)):
        parser.add_argument(f"--{name}", type=int, default=default, help="of a shop that is trained here")
    parser.add_argument("--seconds", type=int, default=4, help="of each measurement")
    parser.add_argument(
        "--stored", type=int, default=1_000_000, help="events stored before their rate is measured"
    )
    parser.add_argument("--only", choices=ROWS, action="append")
    options = parser.parse_args()
    forget_own_settings()
    rows = options.only or ROWS
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk. Install it with your system's package manager.")
    with tempfile.TemporaryDirectory(prefix="endcap-") as scratch:
        shop = options.shop or Path(scratch, "trained")
        if not shop.exists():
            train(shop, Path(scratch), options)
        bench = Bench(shop, Path(scratch), options.seconds)
        if "memory" in rows:
            bench.further_worker()
        with serving(bench.folder) as server:
            bench.wrk(f"{server.url}/v1/recommend", "home", seconds=1)
            if "lists" in rows:
                bench.lists(server)
            size = megabytes(server.pid, "Rss")
            bench.row("Memory of one worker", f"{size:.0f} MB resident", "under 1,000 MB", size < 1000)
            own = megabytes(server.pid, "Anonymous")
            bench.row(
                "  its own",
                f"{own:.0f} MB; the rest is mapped files, which workers share",
                "200 MB",
                own <= 200,
            )
            if "events" in rows:
                bench.events(server, options.stored)
                bench.row("  memory afterwards", f"{megabytes(server.pid, 'Rss'):.0f} MB resident")
        Console(width=200).print(bench.table)


if __name__ == "__main__":
    main()
