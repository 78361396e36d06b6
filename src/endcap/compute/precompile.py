"""On a first run, compiles the default engine's kernels on every core.

numba compiles one kernel at a time in a process, so other processes fill its cache. They take the argument types
from kernels/signatures.json, which `python tests/compute/record_signatures.py` writes. A kernel that is missing
there, or that they fail on, is compiled at its first call as usual.
"""

import gc
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name

from numba import types
from numba.core import event
from numba.core.dispatcher import Dispatcher

from endcap import kernels, progress
from endcap.compute.threads import thread_count

# "int64", "float32[2]" or "const float32[2]"; a tuple is a list, and a named tuple {its class: that list}
WrittenType = str | list["WrittenType"] | dict[str, list["WrittenType"]]
Group = dict[str, list[list[WrittenType]]]  # the signatures of kernels that share a cache file

SIGNATURES = Path(kernels.__file__).with_name("signatures.json")
_MOST_PROCESSES = 8  # each takes about 200 MB, and with more the longest kernel sets the time


@contextmanager
def compiling_on_all_cores(wanted: bool = True) -> Iterator[None]:
    """Compile every listed kernel at once, if one of them turns out not to be in the cache."""
    processes = min(thread_count(), _MOST_PROCESSES) if wanted else 0
    with event.install_listener("numba:compile", _FirstMiss(processes)):
        yield


def compile_listed() -> None:
    """Fill the cache now, before several processes would each compile the same kernels."""
    _compile_groups(listed(), min(thread_count(), _MOST_PROCESSES))


class _FirstMiss(event.Listener):
    def __init__(self, processes: int) -> None:
        self._processes = processes

    def on_start(self, compiling: event.Event) -> None:
        if self._processes < 2:
            return
        groups, missed = listed(), name_of(compiling.data["dispatcher"])
        others = [group for group in groups if missed not in group]  # this process has begun on that one
        if len(others) == len(groups):
            return
        processes, self._processes = self._processes, 0
        progress.report(f"Compiling kernels on {processes} cores")
        with suppress(OSError):
            _compile_groups(others, processes)

    def on_end(self, _: event.Event) -> None:
        pass


def _compile_groups(groups: list[Group], processes: int) -> None:
    """The processes take the groups from one pipe, a byte each, so that all of them finish together."""
    queue, filling = os.pipe()
    os.write(filling, bytes(range(len(groups))))
    os.close(filling)
    with os.fdopen(queue, "rb") as waiting_groups, ExitStack() as running:
        for _ in range(processes):
            command = [sys.executable, "-P", "-m", __name__, json.dumps(groups)]
            running.enter_context(subprocess.Popen(command, stdin=waiting_groups, stderr=subprocess.DEVNULL))


def listed() -> list[Group]:
    """The groups of kernels, the slowest first. numba's cache has no lock, so a group stays in one process."""
    return json.loads(SIGNATURES.read_text())


def name_of(kernel: Dispatcher) -> str:
    return f"{kernel.py_func.__module__}:{kernel.py_func.__name__}".removeprefix("endcap.kernels.")


def type_of(written: WrittenType) -> types.Type:
    if isinstance(written, list):
        return types.Tuple([type_of(each) for each in written])
    if isinstance(written, dict):
        ((named, fields),) = written.items()
        return types.BaseTuple.from_types([type_of(each) for each in fields], resolve_name(named))
    name, _, dimensions = written.removeprefix("const ").removesuffix("]").partition("[")
    if not dimensions:
        return getattr(types, name)
    return types.Array(getattr(types, name), int(dimensions), "C", readonly=written.startswith("const "))


def compile_group(group: Group) -> None:
    for name, signatures in group.items():
        for signature in signatures:
            resolve_name(f"endcap.kernels.{name}").compile(tuple(map(type_of, signature)))


if __name__ == "__main__":
    gc.disable()  # the compiler keeps nearly all that it makes
    while taken := os.read(sys.stdin.fileno(), 1):
        with suppress(Exception):  # the first call compiles it, and reports any error
            compile_group(json.loads(sys.argv[1])[taken[0]])
    os._exit(0)  # freeing it all would take half a second
