"""Runs the app on a port."""

import os
import secrets
import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from refold.errors import RunError
from refold.streams.service import Streams

_SHUTDOWN_SECONDS = 5


def server_token() -> tuple[str, bool]:
    """The token, and whether it was made just now."""
    given = os.environ.get("REFOLD_TOKEN", "").strip()
    return given or secrets.token_urlsafe(32), not given


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """The socket and its URL. Port 0 takes a free one."""
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise RunError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener, f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, streams: Streams) -> None:
        super().__init__(config)
        self._streams = streams

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """It waits for the answers in hand, and a live tail would never end."""
        self._streams.is_stopping = True
        await super().shutdown(sockets)


def serve_until_stopped(app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    with listener, suppress(KeyboardInterrupt):
        _Server(config, app.state.streams).run([listener])
