"""Loops that Arrow has no kernel for: plain Python, compiled once there is enough work.

A loop takes numpy arrays and integers, writes its results into arrays, and checks its own bounds.
It keeps its integers within 64 bits, so that it means the same compiled or not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from avpath.kernels import kernel

# Interpreting a loop over this many elements takes about as long as loading its machine code.
_PATIENCE = 100_000


class Loop:
    """A decorator. The length of the first argument measures the work of a call."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._compiled = kernel(function)
        self._work = 0

    def __call__(self, *arguments: Any) -> None:
        self._work += len(arguments[0])
        if self._work > _PATIENCE:
            self._compiled(*arguments)
        else:  # a memoryview gives Python's own numbers, which are quicker than numpy's and do not wrap
            self._function(*(each.data if isinstance(each, np.ndarray) else each for each in arguments))
