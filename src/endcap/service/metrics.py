"""Prometheus metrics. With several workers, each writes to a shared folder, and any of them can report all."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_LATENCIES = (0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_LAGS = (0.01, 0.1, 1, 5, 15, 60, 300, 3600, 86_400)

Gauges = Mapping[str, tuple[str, float | None]]  # by name: what it means, and its value if there is one


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        latency = Histogram(
            "endcap_request_seconds",
            "Time to answer a call.",
            ("method", "route", "status"),
            buckets=_LATENCIES,
            registry=registry,
        )
        lists = Counter("endcap_lists", "Lists served.", ("placement", "fallback"), registry=registry)
        self._events = Counter("endcap_events", "Events received.", ("outcome",), registry=registry)
        self._lag = Histogram(
            "endcap_event_lag_seconds",
            "For the first event of each batch, the time from its timestamp until it was stored.",
            buckets=_LAGS,
            registry=registry,
        )
        self._latency, self._lists = cache(latency.labels), cache(lists.labels)

    def answered(self, method: str, route: str, status: int, seconds: float) -> None:
        self._latency(method, route, status).observe(seconds)

    def served(self, body: Mapping[str, Any]) -> None:
        self._lists(body["placement"], "true" if body["fallback"] else "false").inc()

    def received(self, accepted: int, duplicates: int, rejected: int, happened_at: float) -> None:
        for outcome, count in (("accepted", accepted), ("duplicate", duplicates), ("rejected", rejected)):
            if count:
                self._events.labels(outcome).inc(count)
        if accepted:
            self._lag.observe(max(time.time() - happened_at, 0))

    def report(self, gauges: Gauges) -> bytes:
        """`gauges` are read at the moment of asking, and are alike in every worker."""
        counted = self._registry
        if os.environ.get(FOLDER_VARIABLE):
            MultiProcessCollector(counted := CollectorRegistry())
        return generate_latest(counted) + generate_latest(_Now(gauges.items()))


class _Now:
    def __init__(self, gauges: Iterable[tuple[str, tuple[str, float | None]]]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, (meaning, value) in self._gauges:
            if value is not None:
                yield GaugeMetricFamily(name, meaning, value)
