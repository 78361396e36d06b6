"""A real Dask scheduler and workers, as processes of our own with every port on 127.0.0.1."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class LocalCluster:
    """`options` go to the scheduler and to each worker."""

    def __init__(self, folder: Path, options: Sequence[str] = ()) -> None:
        self._folder, self._options = folder, options
        self._started: list[psutil.Popen] = []
        about = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(about))
        while self.scheduler.poll() is None:
            with suppress(FileNotFoundError, ValueError):
                self.address = json.loads(about.read_text())["address"]
                return
            time.sleep(0.05)
        raise RuntimeError(f"The scheduler did not start. See {folder / '0.log'}.")

    def add_worker(self, *options: str, threads: int = 1) -> psutil.Popen:
        place = "--local-directory", str(self._folder)
        return self._start("worker", self.address, "--nthreads", str(threads), *place, *options)

    def processes(self) -> list[psutil.Process]:
        """Nannies' children too."""
        alive = [each for each in self._started if each.poll() is None]
        return [*alive, *(child for each in alive for child in each.children(recursive=True))]

    def close(self) -> None:
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self._started:
            process.wait()

    def _start(self, *arguments: str) -> psutil.Popen:
        command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK, *self._options]
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)}
        with (self._folder / f"{len(self._started)}.log").open("wb") as log:
            self._started.append(
                psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
            )
        return self._started[-1]
