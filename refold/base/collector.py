"""Python's garbage collector, which looks through every object again and again while many are made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """For code that makes many objects and no circle among them."""
    if was_enabled := gc.isenabled():  # else another thread may enable it meanwhile, and that must last
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
