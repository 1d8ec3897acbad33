"""Memory that is kept from chunk to chunk, because fresh memory costs a page fault for every 4 kB."""

import threading

import numpy as np

from avpath.kernels.machine import Bytes


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.areas: dict[str, Bytes] = {}

    def area(self, name: str, size: int) -> Bytes:
        """Ask by the worst case: only the part that is written to takes up room."""
        if len(self.areas.get(name, ())) < size:
            self.areas[name] = np.empty(size + size // 8, np.uint8)
        return self.areas[name][:size]


scratch = _Scratch()
