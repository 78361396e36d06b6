"""A real Dask scheduler, its workers and an S3 server, as processes of our own with every port on 127.0.0.1."""

import json
import os
import socket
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


class LocalObjectStore:
    """moto's S3 server, with one bucket. A process reaches it, and no other store, under `environment`."""

    def __init__(self, bucket: str) -> None:
        import boto3

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
        endpoint, key, region = f"http://127.0.0.1:{port}", "local", "us-east-1"
        self.environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": key,
            "AWS_DEFAULT_REGION": region,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
        }
        self._process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | self.environment
        )
        while self._process.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                self.client = boto3.Session(key, key, region_name=region).client("s3", endpoint_url=endpoint)
                self.client.create_bucket(Bucket=bucket)
                return
            time.sleep(0.05)
        raise RuntimeError("moto's server did not start. Install it with `pip install 'endcap[dev]'`.")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
