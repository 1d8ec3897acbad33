"""The files that define a pipeline besides its own, which a deployment reads as they were deployed."""

from collections.abc import Callable
from contextvars import ContextVar

Read = Callable[[], bytes]

PINS: ContextVar[Callable[[str, Read], bytes]] = ContextVar("pins", default=lambda _, read: read())


def pinned(place: str, read: Read) -> bytes:
    """What `read` gives, or once gave. `place` is a local path, or a URL without secrets."""
    return PINS.get()(place, read)
