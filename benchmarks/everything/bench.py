"""One shop's files, trained folder, server and sample ids. Each is made on first use, and is not timed."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, wraps
from itertools import count, pairwise
from pathlib import Path
from random import Random
from typing import Any
from uuid import uuid4

import httpx
import metrics
import numpy as np
import polars as pl
import service
from everything import shops
from everything.stopwatch import stopwatch

import endcap


class Skip(Exception):
    """The case does not apply to this shop."""


def fixture(make: Callable[["Bench"], Any]) -> Any:
    return cached_property(wraps(make)(stopwatch.paused()(make)))


class Bench:
    def __init__(self, name: str, scratch: Path, public: Path, events: int) -> None:
        self.name, self._public, self._events = name, public, events
        self.kept = scratch / f"{name}-{events}"  # outlives a worker that is stopped
        self._scratch = self.kept / uuid4().hex
        self._scratch.mkdir(parents=True)
        self._open, self._random, self.numbers = ExitStack(), Random(0), count(1)
        self.empty_cache = self.new_path()
        self.fitted: tuple[str, Any] = "", None  # the latest model, under its name

    def close(self) -> None:
        self._open.close()
        shutil.rmtree(self._scratch)

    def new_path(self, suffix: str = "") -> Path:
        return self._scratch / f"{next(self.numbers)}{suffix}"

    @fixture
    def export(self) -> shops.Export:
        if self.name in shops.SYNTHETIC:
            return shops.SYNTHETIC[self.name](self._events)
        return shops.real(self._public / self.name, self._events)

    @fixture
    def size(self) -> int:
        return shops.size_of(self.export)

    @fixture
    def files(self) -> dict[str, Path]:
        """The export as CSV."""
        paths = {name: self.kept / f"{name}.csv" for name in self.export}
        for name, frame in self.export.items():
            frame.with_columns(pl.col(pl.List(pl.String)).list.join(", ")).write_csv(paths[name])
        return paths

    @fixture
    def parquet(self) -> dict[str, Path]:
        paths = {name: self.new_path(".parquet") for name in self.export}
        for name, frame in self.export.items():
            frame.write_parquet(paths[name])
        return paths

    @property
    def file_flags(self) -> list[object]:
        named = [f"--{name}={path}" for name, path in self.files.items() if name != "events"]
        return [self.files["events"], *named]

    @fixture
    def data(self) -> endcap.Dataset:
        return endcap.read(**self.files)

    def train(self) -> None:
        unfinished = self.kept / "unfinished"
        unfinished.touch()
        shutil.rmtree(self.kept / "shop", ignore_errors=True)
        endcap.Shop.train(self.kept / "shop", **self.files).close()
        unfinished.unlink()

    @fixture
    def trained(self) -> Path:
        """The default engine's folder, which no case changes."""
        if (self.kept / "unfinished").exists():
            raise Skip("training did not finish")
        if not (self.kept / "shop").exists():
            self.train()
        return self.kept / "shop"

    def copy(self) -> Path:
        with stopwatch.paused():
            return shutil.copytree(self.trained, self.new_path())

    def _opened(self) -> endcap.Shop:
        shop = self._open.enter_context(endcap.Shop(self.copy()))
        shop.warm()
        return shop

    @fixture
    def shop(self) -> endcap.Shop:
        """Warm, as a server's is."""
        return self._opened()

    @fixture
    def live(self) -> endcap.Shop:
        """Another, for the cases that write."""
        shop = self._opened()
        shop.record(self.views(1))
        return shop

    @fixture
    def logged(self) -> endcap.Shop:
        """Another, with a month's log as long as the shop is large, and an experiment named "test"."""
        shop = self._open.enter_context(endcap.Shop(self.copy()))
        metrics.fill(shop, self.size)
        return shop

    @fixture
    def tuned(self) -> endcap.Shop:
        """Another, with a market, synonyms, curated pairs, logged searches and a rule on behaviour."""
        shop = self._opened()
        shop.update_items(
            [{"item_id": item, "market": "de", "price": 9, "currency": "EUR"} for item in self.items(1000)]
        )
        for at in range(20):
            shop.synonyms.save(str(at), {"words": [f"word{at}"], "finds": [self.word()]})
        shop.pairs.replace(self.pairs())
        shop.rules.save("lately", {"action": "bury", "where": "days_since_bought < 30"})
        shop.record([each | {"event": "search", "query": self.word()} for each in self.views(1000)])
        return shop

    @fixture
    def ruled(self) -> endcap.Engine:
        cheap, ids = f"price < {self.price}", [self.item() for _ in range(40)]
        rules = [
            {"action": "block", "items": [each for each in ids[10:] if each not in ids[:10]]},
            {"action": "filter", "where": "price <= 20 * anchor.price"},
            {"action": "boost", "where": f"title LIKE '%{self.word()}%'"},
            {"action": "bury", "where": cheap},
            {"action": "pin", "items": ids[:10], "position": 2},
            {"action": "sponsored", "where": "price_tier = 'mid'", "positions": [4]},
            {"action": "cap", "where": "price_tier = 'high'", "max": 5},
            {"action": "quota", "where": cheap, "min": 2},
        ]
        return self.shop.engine.with_rules({"name": str(at), **rule} for at, rule in enumerate(rules))

    @fixture
    def server(self) -> service.Server:
        self.logged.close()
        return self._open.enter_context(service.serving(self.logged.folder.path))

    @fixture
    def http(self) -> httpx.Client:
        """With the secret key, and signed in to the console."""
        http = self._open.enter_context(service.client(self.server))
        page = http.post("/console/sign-in", data={"key": service.KEY}, follow_redirects=True).text
        http.headers["X-CSRF-Token"] = re.findall(r'name="csrf" value="([^"]+)"', page)[0]
        return http

    def call(self, method: str, path: str, **sent: Any) -> None:
        answer = self.http.request(method, path, **sent)
        if not answer.is_success:
            raise RuntimeError(f"{answer.status_code} {answer.text[:200]}")

    def command(self, *arguments: object) -> None:
        command = [sys.executable, "-m", "endcap", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"exit {done.returncode}: {done.stderr.strip()[-200:]}")

    @fixture
    def _known(self) -> endcap.Dataset:
        return self.shop.engine.data

    @fixture
    def _users(self) -> list[str]:
        """Longest history first."""
        data = self._known
        if not len(data.users):
            raise Skip("no customers")
        return data.users.ids.gather(np.argsort(-data.histories.lengths[: len(data.users)])).to_list()

    @fixture
    def _items(self) -> list[str]:
        return self._known.items.ids.filter(self._known.offered).to_list()

    @fixture
    def _words(self) -> list[str]:
        titles = self.column("title").drop_nulls().head(1000)
        return titles.str.extract("([A-Za-z]{4,})").drop_nulls().to_list()

    @fixture
    def price(self) -> float:
        """The median."""
        return round(self.column("price").median(), 2)

    @fixture
    def lowest_price(self) -> float:
        """Of the cheapest hundredth."""
        return self.column("price").quantile(0.01)

    def column(self, name: str) -> pl.Series:
        if name not in self.export.get("items", ()):
            raise Skip(f"no {name}")
        return self.export["items"][name]

    def user(self) -> str:
        return self._random.choice(self._users)

    def busiest(self) -> str:
        return self._users[0]

    def item(self) -> str:
        return self._random.choice(self._items)

    def items(self, count: int) -> list[str]:
        return self._random.choices(self._items, k=count)

    def word(self) -> str:
        return self._random.choice(self._words)

    def pairs(self) -> list[dict[str, str]]:
        """Up to 1,000."""
        return [
            {"item_id": item, "related_id": other}
            for item, other in pairwise(dict.fromkeys(self.items(1000)))
        ]

    def orders(self) -> Path:
        """A later export of 1,000 lines."""
        with stopwatch.paused():
            events = self.export["events"].tail(1000).with_columns(item_id=pl.Series(self.items(1000)))
            if "order_id" in events.columns:
                events = events.with_columns(pl.format("later-{}", "order_id").alias("order_id"))
            if "timestamp" in events.columns:
                events = events.with_columns(
                    timestamp=pl.lit(self.export["events"]["timestamp"].max()) + pl.duration(days=1)
                )
            events.write_csv(path := self.new_path(".csv"))
            return path

    def views(self, count: int) -> list[dict[str, str]]:
        with stopwatch.paused():
            return [
                {"event_id": uuid4().hex, "event": "view", "visitor_id": f"{at:016}", "item_id": item}
                for at, item in enumerate(self.items(count), next(self.numbers))
            ]
