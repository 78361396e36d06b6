"""Erasure in a large shop, and what the public key can store, cost and move. The shops are simulated."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from fastapi.testclient import TestClient
from harness import parser
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.people.sources import Browser, BrowserLimits
from endcap.service.app import create_app
from endcap.service.settings import ServiceSettings
from endcap.shop.privacy.erasure import begin_erasure
from endcap.shop.shop import Shop
from endcap.simulation.synthetic import SyntheticShop

Row = tuple[str, str]
Call = Callable[..., Any]


@contextmanager
def serving(folder: Path) -> Iterator[Call]:
    """Yield a way to call the service in this process, with one of its keys."""
    with TestClient(create_app(folder, ServiceSettings(retrain_at=None, public_burst=10**6))) as http:

        def call(method: str, path: str, body: Any = None, key: str = "secret") -> Any:
            secret = (folder / "keys" / f"{key}.key").read_text()
            answer = http.request(method, path, json=body, headers={"Authorization": f"Bearer {secret}"})
            return answer.raise_for_status().json()

        yield call


def erasure(folder: Path, events: int) -> Iterator[Row]:
    made = SyntheticShop(5000, max(events // 50, 100), events)
    Shop.train(folder, made.events, made.items, model="popular", settings={"backtest": False}).close()
    busiest = made.events["user_id"].drop_nulls().value_counts(sort=True)["user_id"][0]
    size = f"{made.events.height:,} events"
    del made
    with serving(folder) as call:
        start = time.perf_counter()
        call("DELETE", f"/v1/users/{busiest}")
        yield f"An erasure is acknowledged, at {size}", f"{time.perf_counter() - start:.2f} s"
        is_stranger = (
            call("POST", "/v1/recommend", {"user_id": busiest, "placement": "buy_again"})["items"] == []
        )
        yield "The next request finds a stranger", str(is_stranger)
        while call("GET", "/v1/erasures")["pending"]:
            time.sleep(0.2)
        yield "It is finished", f"{time.perf_counter() - start:.1f} s"


def milliseconds(work: Callable[[], object], repeats: int = 30) -> str:
    spans = []
    for _ in range(repeats):
        start = time.thread_time()
        work()
        spans.append(time.thread_time() - start)
    return f"{median(spans) * 1000:.1f} ms"


def flood(folder: Path) -> Iterator[Row]:
    made = SyntheticShop()
    with Shop.train(folder, made.events, made.items) as shop:
        shop.warm()
        items, visitor = shop.engine.shelf.ids, "0" * 16
        yield "A stranger's list", milliseconds(lambda: shop.recommend(trusted=False))
        for kind, count in (("dismiss", 100_000), ("view", 1000), ("cart", 2000)):
            names = [f"none{n}" if kind == "dismiss" else items[n % len(items)] for n in range(count)]
            for start in range(0, count, 100):
                events = [
                    {"event": kind, "visitor_id": visitor, "item_id": each} for each in names[start:][:100]
                ]
                shop.record(events, trusted=False, browser=Browser("192.0.2.1"))
            # A worker that has just started has a whole allowance for this visitor.
            shop.browser_limits = BrowserLimits(shop.folder, lambda: shop.settings.browsers)
            label = f"A visitor's list, after {count:,} more {kind} events"
            yield label, milliseconds(lambda: shop.recommend(visitor=visitor, trusted=False))
        longest = [items[n % len(items)] for n in range(5000)]
        for field in ("cart", "viewed", "exclude"):
            asked: dict[str, Any] = {field: longest, "n": 200, "trusted": False}
            yield (
                f"A list with 5,000 ids in `{field}`",
                milliseconds(lambda asked=asked: shop.recommend(**asked), 5),
            )
        words = " ".join(f"wrod{n}" for n in range(1000))[:5000]
        yield (
            "A search of 5,000 characters",
            milliseconds(lambda: shop.recommend(query=words, trusted=False), 5),
        )

        def stored_bytes() -> int:
            shop.store.scrub()
            return sum(file.stat().st_size for file in (folder / "store").iterdir())

        before = stored_bytes()
        for start in range(0, 60_000, 100):
            padded = [
                {"event": "search", "query": "x" * 1000, "visitor_id": f"{n:016}"}
                for n in range(start, start + 100)
            ]
            shop.record(padded, trusted=False, browser=Browser("192.0.2.2"))
        yield (
            "Stored of 60 MB of padded searches from one address",
            f"{(stored_bytes() - before) / 1e6:.1f} MB",
        )


def recording(folder: Path) -> Iterator[Row]:
    """Once somebody has opted out or been erased, every event is checked against them."""
    with Shop(folder) as shop:
        item = shop.engine.shelf.ids[0]
        for turn, label in enumerate(("Durable events", "With an opt-out and an erasure")):
            start = time.process_time()
            for batch in range(100):
                names = (f"{turn}-{batch}-{n}" for n in range(100))
                shop.record(
                    [{"event": "view", "item_id": item, "user_id": each, "event_id": each} for each in names]
                )
            yield f"{label}, in batches of 100", f"{10_000 / (time.process_time() - start):,.0f} a CPU second"
            shop.set_controls("private", opted_out=True)
            begin_erasure(shop, "gone")


def rigging(folder: Path) -> Iterator[Row]:
    with Shop(folder) as shop:
        anchor = shop.recommend().item_ids[0]
        asked: list[dict[str, Any]] = [{"placement": "trending"}, {}, {"item": anchor}, {"cart": [anchor]}]
        shown = {item for each in asked for item in shop.recommend(**each).item_ids}
        *_, rigged, rising = (item for item in shop.recommend(n=1000).item_ids if item not in shown)

        def top_tens(of: Shop) -> str:
            return f"{sum(rigged in of.recommend(**each).item_ids for each in asked)} of {len(asked)}"

        def view(n: int, item: str) -> dict[str, str]:
            return {"event": "view", "item_id": item, "visitor_id": f"{n:016}"}

        flooding = [
            view(n, item) for n in range(10_000) for item in ([rigged, anchor] if n < 1000 else [rigged])
        ]
        stored = shop.record(flooding, trusted=False, browser=Browser("192.0.2.3")).accepted
        yield (
            f"Top tens that a product enters by {stored:,} views of 10,000 visitors at one address",
            top_tens(shop),
        )
        with Shop.train(folder) as later:
            yield "And after a training", top_tens(later)
        shop.refresh()
        shop.start()
        start = time.perf_counter()
        for n in range(40):
            shop.record([view(10**6 + n, rising)], trusted=False, browser=Browser(f"198.51.100.{n}"))
        while (
            rising not in shop.recommend(placement="trending").item_ids and time.perf_counter() < start + 300
        ):
            time.sleep(0.1)
        yield (
            "A product that 40 addresses viewed is in the trending ten after",
            f"{time.perf_counter() - start:.1f} s",
        )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--events", type=int, default=10_000_000, help="of the shop in which one is erased")
    options.add_argument("--only", choices=("erasure", "public"))
    given, table = options.parse_args(), Table("", "", box=box.SIMPLE, show_header=False)
    with tempfile.TemporaryDirectory() as scratch:
        rows: list[Row] = []
        if given.only != "erasure":
            rows += [*flood(Path(scratch, "small")), *rigging(Path(scratch, "small"))]
            rows += recording(Path(scratch, "small"))
        if given.only != "public":
            rows += erasure(Path(scratch, "large"), given.events)
    for row in rows:
        table.add_row(*row)
    Console(width=110).print(table)


if __name__ == "__main__":
    main()
