"""Runs the API under uvicorn."""

import shlex
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from endcap.errors import ConfigError
from endcap.service.app import create_app
from endcap.service.keys import SECRET_VARIABLE, Keys
from endcap.shop.shop import Shop


def run(path: Path, host: str, port: int, workers: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. A damaged folder or a busy port is reported before any worker starts."""
    shop = Shop(path)
    app = create_app(shop)
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        announce(_greeting(listener, Keys(shop.folder)))
        # Access logs would print customers' ids.
        configure = partial(uvicorn.Config, log_level="warning", access_log=False, server_header=False)
        if workers == 1:
            uvicorn.Server(configure(app)).run([listener])
        else:
            del app, shop
            config = configure(partial(_worker_app, path), factory=True, workers=workers)
            Multiprocess(config, sockets=[listener]).run()


def _worker_app(path: Path) -> FastAPI:
    return create_app(Shop(path))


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


def _greeting(listener: socket.socket, keys: Keys) -> str:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    key = f"$(cat {shlex.quote(str(keys.secret_file))})" if keys.secret_file else f"${SECRET_VARIABLE}"
    return (
        f"Serving at {url}; Ctrl+C stops it. Try:\n"
        f"""  curl {url}/v1/recommend -H "Authorization: Bearer {key}" """
        """-H 'Content-Type: application/json' -d '{"n": 3}'"""
    )
