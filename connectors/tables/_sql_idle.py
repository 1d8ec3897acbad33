"""Keeps a connection for a moment after its use. A run asks a server much, and each sign-in is slow."""

import atexit
import os
import threading
from contextlib import suppress
from typing import Any

import adbc_driver_manager as adbc

_SECONDS = 1.0

_lock = threading.Lock()
_idle: dict[tuple[int, str], tuple[Any, threading.Timer]] = {}  # by process, as a fork must not use them


def take(address: str) -> Any:
    """None if there is none. The server may have closed it meanwhile."""
    with _lock:
        connection, timer = _idle.pop((os.getpid(), address), (None, None))
    if timer:
        timer.cancel()
    return connection


def keep(address: str, connection: Any) -> None:
    timer = threading.Timer(_SECONDS, drop, [address])
    timer.daemon = True
    with _lock:
        kept, _ = _idle.setdefault((os.getpid(), address), (connection, timer))
    if kept is connection:
        timer.start()
    else:
        close(connection)


def drop(address: str) -> None:
    if connection := take(address):
        close(connection)


def close(connection: Any) -> None:
    with suppress(adbc.Error):
        connection.close()


@atexit.register
def drop_all() -> None:
    for _, address in list(_idle):
        drop(address)
