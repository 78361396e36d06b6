"""Runs the API under uvicorn."""

import gc
import os
import shlex
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from endcap import progress
from endcap.errors import ConfigError
from endcap.service import logs
from endcap.service.app import create_app
from endcap.service.keys import Keys, variable
from endcap.service.metrics import FOLDER_VARIABLE
from endcap.service.settings import ServiceSettings
from endcap.shop.shop import Shop
from endcap.store.folder import Folder

AppFactory = Callable[[Path], FastAPI]

_SHUTDOWN_SECONDS = 25  # within the 30 that container runtimes usually allow
# Longer than a proxy keeps an idle connection (60 s is usual), or it would now and then send a call down a closed one.
_IDLE_SECONDS = 75
# A request gives up the interpreter at every kernel, and by default waits 5 ms to have it back from a busy thread.
_SWITCH_SECONDS = 0.0002
# A collection would mostly look over the lists and events that wait to be written.
_OBJECTS_PER_COLLECTION = 10_000


def run(
    path: Path,
    host: str,
    port: int,
    workers: int,
    announce: Callable[[str], None],
    make_app: AppFactory = create_app,
) -> None:
    """Serve until interrupted. A damaged folder or a busy port is reported before any worker starts.

    `make_app` is a module-level function, since each worker is a fresh process that imports it.
    """
    folder, settings = Folder(path), ServiceSettings.from_environment()
    if folder.path.is_file():
        raise ConfigError(
            f"{path} is a file. Train first: `endcap train {path} --out shop`, then `endcap serve shop`."
        )
    if not folder.path.is_dir():
        raise ConfigError(
            f"{path} is not a folder. Make a shop with `endcap train ORDERS --out {path}`, or make an empty folder."
        )
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        configure = partial(
            uvicorn.Config,
            log_config=logs.configuration(settings.log_level),
            access_log=False,  # it would print customers' ids
            server_header=False,
            ws="none",
            timeout_keep_alive=_IDLE_SECONDS,
            lifespan="on",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        if workers == 1:
            app = _worker_app(make_app, folder.path)
            app.state.service.open_shop()
            announce(_greeting(listener, folder, settings))
            with progress.listening(None):  # from here on, standard error is the log
                uvicorn.Server(configure(app)).run([listener])
            return
        if folder.is_trained:
            Shop(path).close()
        announce(_greeting(listener, folder, settings))
        with TemporaryDirectory(prefix="endcap-metrics-") as counts:
            os.environ[FOLDER_VARIABLE] = counts
            factory = partial(_worker_app, make_app, folder.path)
            config = configure(factory, factory=True, workers=workers, timeout_worker_healthcheck=60)
            Multiprocess(config, sockets=[listener]).run()


def _worker_app(make_app: AppFactory, path: Path) -> FastAPI:
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    return make_app(path)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).split(" (while")[0]
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another with --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _greeting(listener: socket.socket, folder: Folder, settings: ServiceSettings) -> str:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    file = Keys(folder).file("secret")
    opening = (
        f"Serving at {url}, with the console at /console and the API's manual at /docs; Ctrl+C stops it."
    )
    if not settings.cors_origins:
        opening += (
            "\nNo web page may call yet: name your site in ENDCAP_CORS_ORIGINS, as in https://shop.example."
        )
    if not folder.is_trained:
        return f"{opening}\n{folder.path} has no model yet. Upload an export in the console, or train one into it."
    key = f"$(cat {shlex.quote(str(file))})" if file else f"${variable('secret')}"
    return f"""{opening}\nTry:\n  curl {url}/v1/recommend -H "Authorization: Bearer {key}" -d '{{"n": 3}}'"""
