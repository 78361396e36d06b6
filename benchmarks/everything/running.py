"""Runs cases in a worker process, which is replaced when a case crashes it or hangs."""

import gc
import multiprocessing
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import NamedTuple

import psutil
from everything.bench import Bench, Skip
from everything.cases import Case, all_cases
from everything.stopwatch import stopwatch

_SECONDS_OF_CALLS = 0.5  # of CPU time, after which a case is not called again
# What these cost to import counts in the commands' times, and not in that of the first case to need them.
_LIBRARIES = ("lightgbm", "optuna")


class Result(NamedTuple):
    shop: str
    case: int  # its place in `all_cases`
    size: int = 0
    wall: float = 0  # seconds for one call
    cpu: float = 0
    slowest: float = 0  # wall seconds of one call
    failed: str = ""
    skipped: str = ""


def run(plan: Sequence[tuple[str, int]], options: Namespace) -> Iterator[Result]:
    """A result for each (shop, case)."""
    context, left = multiprocessing.get_context("spawn"), list(plan)
    while left:
        results, sending = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(left, options, sending))
        worker.start()
        sending.close()
        try:
            while left:
                if not results.poll(options.limit):
                    yield Result(*left.pop(0), failed=f"stopped after {options.limit} s")
                    break
                yield results.recv()
                left.pop(0)
            else:
                worker.join(options.limit)
        except EOFError:
            worker.join()
            yield Result(*left.pop(0), failed=f"the process died with status {worker.exitcode}")
        finally:
            _stop(worker)


def _stop(worker: multiprocessing.Process) -> None:
    """With the servers and commands that it started."""
    if worker.is_alive():
        for child in psutil.Process(worker.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        worker.kill()
    worker.join()


def _work(plan: Sequence[tuple[str, int]], options: Namespace, results: Connection) -> None:
    cases, bench = all_cases(), None
    for library in _LIBRARIES:
        import_module(library)
    gc.freeze()
    for shop, at in plan:
        if bench is None or bench.name != shop:
            if bench:
                bench.close()
            bench = Bench(shop, options.keep, options.data, options.events)
        try:
            results.send(Result(shop, at, bench.size, *_measure(cases[at], bench)))
        except Skip as reason:
            results.send(Result(shop, at, skipped=str(reason)))
        except Exception as error:
            results.send(Result(shop, at, failed=f"{type(error).__name__}: {error}"))
    if bench:
        bench.close()


def _measure(case: Case, bench: Bench) -> tuple[float, float, float]:
    """The mean wall and CPU time of a call, and the longest wall time. Over HTTP, the CPU is the server's."""
    server = psutil.Process(bench.server.pid) if case.way == "http" and bench.http else None

    def cpu() -> float:
        return sum(server.cpu_times()[:4]) if server else stopwatch.read()[1]

    walls, start = [], cpu()
    while len(walls) < case.calls and cpu() - start < _SECONDS_OF_CALLS:
        before = stopwatch.read()[0]
        case.work(bench)
        walls.append(stopwatch.read()[0] - before)
    return sum(walls) / len(walls), (cpu() - start) / len(walls), max(walls)
